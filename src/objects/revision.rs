//! A workload's earlier templates: ReplicaSets and ControllerRevisions share one projection.

use internment::ArcIntern;
use jiff::Timestamp;

use super::meta::Owner;
use super::pod_spec::PodSpec;
use super::workload::{JobTemplate, WorkloadSpec};
use crate::name::Name;
use crate::slim::slim;

/// Each with its plural. Both are in `apps/v1`.
pub const REVISION_KINDS: [(&str, &str); 2] =
    [("ReplicaSet", "replicasets"), ("ControllerRevision", "controllerrevisions")];

slim! {
    pub struct Revision {
        pub metadata: RevisionMeta,
        pub spec: WorkloadSpec,
        pub revision: u64,
        pub data: Option<JobTemplate>,
    }

    pub struct RevisionMeta {
        pub namespace: Name,
        pub annotations: RevisionNumber,
        pub owner_references: Vec<Owner>,
        pub creation_timestamp: Option<Timestamp>,
    }

    pub struct RevisionNumber {
        #[serde(rename = "deployment.kubernetes.io/revision")]
        pub number: Name,
    }
}

impl Revision {
    pub fn number(&self) -> u64 {
        self.metadata.annotations.number.parse().unwrap_or(self.revision)
    }

    /// `None` for a ReplicaSet that stands alone.
    pub fn owner(&self) -> Option<&Owner> {
        self.metadata.owner_references.first().filter(|_| self.number() > 0)
    }

    pub fn pod_spec(&self) -> &ArcIntern<PodSpec> {
        &self.data.as_ref().map_or(&self.spec, |data| &data.spec).template.spec
    }
}
