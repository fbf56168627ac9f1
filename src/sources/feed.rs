//! The list and the watch of one source, which yield objects still as JSON.

use futures::Stream;
use kube::api::{ApiResource, DynamicObject, ListParams, VersionMatch, WatchParams};
use kube::core::{Request, WatchEvent};
use kube::{Client, Error, Resource};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::kubernetes::{Source, WATCH_SECONDS};
use super::listing::{Body, Listing};
use crate::api::ProvisioningDiagnosis;
use crate::objects::{Key, Kind, Object};
use crate::text::one_line;

const PAGE_SIZE: u32 = 500;

pub struct Feed {
    pub source: Source,
    client: Client,
    requests: Request,
}

impl Feed {
    pub fn new(client: &Client, source: Source, controller_namespace: &str) -> Self {
        let resource =
            source.kind().map_or_else(|| ApiResource::erase::<ProvisioningDiagnosis>(&()), Kind::api_resource);
        let namespace = match source {
            Source::Kind(Kind::ConfigMap) => Some("kube-system"),
            Source::Memory => Some(controller_namespace),
            _ => None,
        };
        Self { source, client: client.clone(), requests: Request::new(DynamicObject::url_path(&resource, namespace)) }
    }

    pub fn list_in_pages(&self) -> Listing<'_> {
        Listing::new(self, ListParams::default().limit(PAGE_SIZE).fields(&self.source.field_selector()))
    }

    /// From the API server's cache, which spares etcd and may lag, though not behind `known`. It comes as one answer,
    /// within the API server's time limit for a request. Events have no such cache.
    pub fn list_from_cache(&self, known: Option<&str>) -> Listing<'_> {
        if self.source == Source::Kind(Kind::Event) {
            return self.list_in_pages();
        }
        let params = ListParams::default().at(known.unwrap_or("0")).matching(VersionMatch::NotOlderThan);
        Listing::new(self, params.fields(&self.source.field_selector()))
    }

    pub(super) async fn page(&self, params: &ListParams) -> kube::Result<Body> {
        Ok(Box::pin(self.client.request_stream(self.requests.list(params).map_err(Error::BuildRequest)?).await?))
    }

    pub async fn watch(
        &self,
        version: &str,
    ) -> kube::Result<impl Stream<Item = kube::Result<WatchEvent<Raw>>> + use<>> {
        let params = WatchParams::default().fields(&self.source.field_selector()).timeout(WATCH_SECONDS);
        self.client.request_events(self.requests.watch(&params, version).map_err(Error::BuildRequest)?).await
    }
}

/// An object left as JSON, so that one that cannot be read fails alone and not with its whole list.
#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub struct Raw(Box<RawValue>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Identity {
    name: String,
    namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
}

impl Identity {
    pub fn key(&self) -> Key {
        Key { namespace: self.namespace.as_str().into(), name: self.name.as_str().into() }
    }
}

impl Raw {
    pub fn json(&self) -> &str {
        self.0.get()
    }

    /// Scans the whole object.
    pub fn identity(&self) -> Identity {
        #[derive(Default, Deserialize)]
        struct Outline {
            metadata: Identity,
        }
        serde_json::from_str::<Outline>(self.json()).unwrap_or_default().metadata
    }

    pub fn read(&self, kind: Kind) -> Result<Object, String> {
        let object = kind.read(&mut serde_json::Deserializer::from_str(self.json()));
        object
            .map_err(|error| one_line(&format!("{} {} is left out: {error}", kind.name(), self.identity().key()), 600))
    }
}
