//! What we keep of a diagnosis that the API server holds: enough to tell whether it needs writing, and no more.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::digest::digest;
use crate::api::{Condition, DiagnosisStatus, ProvisioningDiagnosis};
use crate::name::Name;
use crate::objects::Key;
use crate::sources::raw::Raw;

pub struct Stored {
    pub uid: Box<str>,
    pub resource_version: Box<str>,
    pub generation: i64,
    pub pod_uid: Name,
    pub since: Option<Timestamp>,
    pub headline: u64,
    pub content: u64,
    /// Each condition's state, with the Unix time at which it took that.
    transitions: Box<[(u32, u32)]>,
}

impl Stored {
    pub fn read(raw: &Raw) -> (Key, Self) {
        let (meta, resource) = (raw.identity(), serde_json::from_str::<ProvisioningDiagnosis>(raw.json()).ok());
        let status = resource.as_ref().and_then(|resource| resource.status.as_ref());
        let conditions = status.iter().flat_map(|status| &status.conditions);
        let key = meta.key();
        let stored = Self {
            uid: meta.uid.into(),
            resource_version: meta.resource_version.into(),
            generation: meta.generation,
            pod_uid: resource.as_ref().map_or("", ProvisioningDiagnosis::subject_uid).into(),
            since: status.and_then(|status| Some(status.pending_since.as_ref()?.0)),
            headline: status.map_or(0, headline),
            transitions: conditions
                .filter_map(|condition| {
                    Some((state_of(condition), condition.last_transition_time.as_ref()?.0.as_second().try_into().ok()?))
                })
                .collect(),
            content: resource.as_ref().map_or(0, content),
        };
        (key, stored)
    }

    /// Makes `resource` an update of this object. A condition keeps its time until its status changes.
    pub fn prepare_update(&self, resource: &mut ProvisioningDiagnosis, now: Timestamp) {
        resource.metadata.resource_version = Some(self.resource_version.to_string());
        let is_same_pod = self.pod_uid == resource.subject_uid();
        for condition in resource.status.iter_mut().filter(|_| is_same_pod).flat_map(|status| &mut status.conditions) {
            let kept = self.transitions.iter().find(|(known, _)| *known == state_of(condition));
            let kept = kept.and_then(|(_, second)| Timestamp::from_second((*second).into()).ok());
            condition.last_transition_time = Some(Time(kept.unwrap_or(now)));
        }
    }
}

fn state_of(condition: &Condition) -> u32 {
    digest((&condition.type_, &condition.status)) as u32
}

/// What is written at once when it changes.
pub fn headline(status: &DiagnosisStatus) -> u64 {
    digest((&status.reason, &status.state, &status.pool, &status.confidence))
}

/// Everything that we write, except when conditions changed and how often a provisioner has repeated itself.
pub fn content(resource: &ProvisioningDiagnosis) -> u64 {
    let mut status = resource.status.clone().unwrap_or_default();
    status.conditions.iter_mut().for_each(|condition| condition.last_transition_time = None);
    let is_repetition = |object: &str| object.starts_with("Pod/") || object.starts_with("NodePool/");
    status
        .evidence
        .iter_mut()
        .filter(|evidence| is_repetition(&evidence.object))
        .for_each(|evidence| (evidence.count, evidence.first_seen) = (0, None));
    let meta = &resource.metadata;
    let label = meta.labels.as_ref().and_then(|labels| labels.get("velero.io/exclude-from-backup"));
    digest(serde_json::to_vec(&(&resource.spec, &status, label, &meta.owner_references)).unwrap_or_default())
}
