//! The only code that changes the cluster: diagnoses, incidents, the memory ConfigMap and Events.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, ObjectReference};
use kube::api::{Api, DeleteParams, ObjectMeta, PostParams, Preconditions};
use kube::core::Request;
use kube::runtime::events::{Event, Recorder};
use kube::{Client, Resource};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::incidents::{self, StoredIncident, Written};
use super::input::{Input, WriteOutcome};
use super::refusals::{Refusals, Write};
use super::shared::Shared;
use super::stored::Stored;
use crate::api::{ProvisioningDiagnosis, ProvisioningIncident};
use crate::objects::Key;
use crate::sources::kubernetes::{Source, describe, status_code};
use crate::sources::raw::Raw;

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Writer {
    client: Client,
    namespace: String,
    refusals: Arc<Mutex<Refusals>>,
    shared: Arc<Shared>,
    inputs: mpsc::Sender<Input>,
    pub runtime: Handle,
}

/// The garbage collector often gets there first.
async fn remove<K: Clone + DeserializeOwned + Debug>(api: &Api<K>, name: &str, uid: &str) -> kube::Result<()> {
    let params =
        DeleteParams::default().preconditions(Preconditions { uid: Some(uid.to_owned()), resource_version: None });
    match api.delete(name, &params).await {
        Err(error) if status_code(&error) != 404 => Err(error),
        _ => Ok(()),
    }
}

impl Writer {
    pub fn new(client: Client, namespace: &str, shared: Arc<Shared>, inputs: mpsc::Sender<Input>) -> Self {
        Self {
            client,
            namespace: namespace.to_owned(),
            refusals: Arc::default(),
            shared,
            inputs,
            runtime: Handle::current(),
        }
    }

    /// Sends a request if we still lead.
    async fn send<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Option<kube::Result<T>> {
        if !self.shared.leadership.is_held() {
            return None;
        }
        let timed_out = |elapsed: tokio::time::error::Elapsed| Err(kube::Error::Service(elapsed.into()));
        Some(tokio::time::timeout(TIMEOUT, request).await.unwrap_or_else(timed_out))
    }

    /// Counts and logs what came of a request. The error is its HTTP status, or 0 where there was none.
    fn record<T>(&self, operation: &str, outcome: kube::Result<T>) -> Result<T, u16> {
        self.count(operation, if outcome.is_ok() { "ok" } else { "error" });
        outcome.map_err(|error| {
            let code = status_code(&error);
            // A conflict or a missing object is only our view being a moment old.
            if !matches!(code, 404 | 409) {
                tracing::warn!(operation, error = describe(&error), "a write failed");
            }
            code
        })
    }

    fn count(&self, operation: &str, result: &str) {
        self.shared.metrics.writes.with_label_values(&[operation, result]).inc();
    }

    /// A write in a pod's namespace, whose policies may well refuse it. That is no failure of ours.
    async fn attempt<T>(&self, write: Write, request: impl Future<Output = kube::Result<T>>) -> Result<T, u16> {
        let (outcome, operation) = (self.send(request).await.ok_or(0_u16)?, write.operation);
        match &outcome {
            // Webhooks and admission policies choose among these.
            Err(error) if matches!(status_code(error), 400 | 403 | 422) => {
                if self.refusals.lock().note_refusal(&write, Timestamp::now()) {
                    let (namespace, error) = (write.namespace.as_str(), describe(error));
                    tracing::warn!(namespace, operation, error, "a namespace refuses our writes");
                }
                self.count(operation, "refused");
                return Err(status_code(error));
            }
            Err(_) => {}
            Ok(_) => self.refusals.lock().note_success(&write),
        }
        self.record(operation, outcome)
    }

    fn admit(&self, operation: &'static str, namespace: &str, workload: &str) -> Result<Write, Timestamp> {
        let write = Write { operation, namespace: namespace.into(), workload: workload.into() };
        self.refusals.lock().admit(&write, Timestamp::now()).map(|()| write)
    }

    fn report(&self, key: Key, work: impl Future<Output = Result<WriteOutcome, u16>> + Send + 'static) {
        let inputs = self.inputs.clone();
        self.runtime.spawn(async move {
            let outcome = work.await.unwrap_or_else(|code| {
                if matches!(code, 0 | 401 | 429 | 500..) { WriteOutcome::Unavailable } else { WriteOutcome::Refused }
            });
            inputs.send(Input::Written(key, outcome)).await.ok();
        });
    }

    /// Creates the object, or replaces it if it carries a resource version.
    async fn store<K: Resource<DynamicType = ()> + Serialize>(&self, resource: &K) -> kube::Result<Raw> {
        let (meta, params) = (resource.meta(), PostParams::default());
        let requests = Request::new(K::url_path(&(), meta.namespace.as_deref()));
        let body = serde_json::to_vec(resource).map_err(kube::Error::SerdeError)?;
        let request = match meta.resource_version {
            Some(_) => requests.replace(meta.name.as_deref().unwrap_or_default(), &params, body),
            None => requests.create(&params, body),
        };
        self.client.request(request.map_err(kube::Error::BuildRequest)?).await
    }

    pub fn write_incident(&self, request: incidents::Request) {
        let writer = self.clone();
        self.runtime.spawn(async move {
            let (name, written) = match request {
                incidents::Request::Put(resource) => {
                    let outcome =
                        writer.send(writer.store(&*resource)).await.map(|sent| writer.record("incident", sent));
                    let ProvisioningIncident { metadata, status, .. } = *resource;
                    let written = match outcome {
                        Some(Ok(raw)) => {
                            Written::Stored(StoredIncident::read(&raw).version, status.unwrap_or_default().into())
                        }
                        Some(Err(404)) if metadata.resource_version.is_some() => Written::Gone,
                        _ => Written::Failed,
                    };
                    (metadata.name.unwrap_or_default(), written)
                }
                incidents::Request::Delete { name, uid } => {
                    let api: Api<ProvisioningIncident> = Api::all(writer.client.clone());
                    let outcome =
                        writer.send(remove(&api, &name, &uid)).await.map(|sent| writer.record("incident", sent));
                    (name, if outcome == Some(Ok(())) { Written::Gone } else { Written::Failed })
                }
            };
            writer.inputs.send(Input::IncidentWritten(name, written)).await.ok();
        });
    }

    /// Where the namespace has been refusing, nothing is sent, and the error says when to ask again.
    pub fn put(&self, key: Key, resource: ProvisioningDiagnosis) -> Result<(), Timestamp> {
        let is_update = resource.metadata.resource_version.is_some();
        let operation = if is_update { "update" } else { "create" };
        let write = self.admit(operation, &key.namespace, &resource.spec.workload.name)?;
        let writer = self.clone();
        self.report(key, async move {
            match writer.attempt(write, writer.store(&resource)).await {
                Err(404) if is_update => Ok(WriteOutcome::Gone(None)),
                outcome => outcome.map(|raw| WriteOutcome::Stored(Stored::read(&raw).1)),
            }
        });
        Ok(())
    }

    /// The error is as for `put`.
    pub fn delete(&self, key: Key, uid: Box<str>) -> Result<(), Timestamp> {
        let write = self.admit("delete", &key.namespace, &key.name)?;
        let (writer, name) = (self.clone(), key.name.clone());
        let api: Api<ProvisioningDiagnosis> = Api::namespaced(self.client.clone(), &key.namespace);
        self.report(key, async move {
            writer.attempt(write, remove(&api, &name, &uid)).await.map(|()| WriteOutcome::Gone(Some(uid)))
        });
        Ok(())
    }

    /// An Event for a namespace that has been refusing them is dropped.
    pub fn emit(&self, event: Event, regarding: ObjectReference) {
        let [namespace, workload] =
            [&regarding.namespace, &regarding.name].map(|name| name.as_deref().unwrap_or_default());
        let Ok(write) = self.admit("event", namespace, workload) else { return };
        // One that lasted would keep every Event for minutes, to count repeats that we never send.
        let (writer, recorder) = (self.clone(), Recorder::new(self.client.clone(), "provdiag".into()));
        self.runtime.spawn(async move { writer.attempt(write, recorder.publish(&event, &regarding)).await });
    }

    /// Returns whether the memory was saved.
    pub async fn save_now(&self, place: Source, json: String) -> bool {
        let api: Api<ConfigMap> = Api::namespaced(self.client.clone(), &self.namespace);
        let metadata = ObjectMeta { name: Some(place.name().to_owned()), ..ObjectMeta::default() };
        let (params, memory) = (
            PostParams::default(),
            ConfigMap { metadata, data: Some([("memory.json".to_owned(), json)].into()), ..ConfigMap::default() },
        );
        let request = async {
            match api.replace(place.name(), &params, &memory).await {
                Err(kube::Error::Api(status)) if status.code == 404 => api
                    .create(&params, &memory)
                    .await
                    .inspect_err(|error| tracing::warn!(error = describe(error), "cannot create the memory")),
                outcome => outcome,
            }
        };
        self.send(request).await.is_some_and(|outcome| self.record("memory", outcome).is_ok())
    }

    pub fn save(&self, place: Source, json: String) {
        let writer = self.clone();
        self.runtime.spawn(async move {
            writer.inputs.send(Input::Saved(place, writer.save_now(place, json).await)).await.ok()
        });
    }
}
