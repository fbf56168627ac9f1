//! Pods that have no node, and the workloads that they belong to.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Cluster;
use crate::name::Name;
use crate::objects::{Key, Kind, Meta, Pod, Workload};
use crate::text::pattern;

pub struct PendingPod {
    pub pod: Pod,
    /// The scheduler leaves its condition's time alone when gates lift, so we note that moment ourselves.
    pub ungated_at: Option<Timestamp>,
}

impl PendingPod {
    pub fn since(&self) -> Timestamp {
        let unscheduled = self.pod.scheduled().filter(|condition| condition.is_false());
        let turned_false = unscheduled.and_then(|condition| condition.last_transition_time);
        turned_false.or(self.pod.metadata.creation_timestamp).max(self.ungated_at).unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct WorkloadId {
    pub namespace: Name,
    pub kind: Name,
    pub name: Name,
}

impl Cluster {
    /// The pod's top owner. A ReplicaSet's name gives its Deployment, which saves watching ReplicaSets.
    pub fn workload_of(&self, pod: &Meta) -> WorkloadId {
        let id = |kind: &str, name: &str| WorkloadId {
            namespace: pod.namespace.clone(),
            kind: kind.into(),
            name: name.into(),
        };
        let Some(owner) = pod.owner() else { return id("Pod", &pod.name) };
        let without_hash = |label: &str| owner.name.strip_suffix(pod.label(label)?.as_str())?.strip_suffix('-');
        let parent = match owner.kind.as_str() {
            "ReplicaSet" => without_hash("pod-template-hash")
                .map(|name| id("Deployment", name))
                .or_else(|| without_hash("rollouts-pod-template-hash").map(|name| id("Rollout", name))),
            "Job" => match self.workloads.get(&(Kind::Job, Key::new(&pod.namespace, &owner.name))) {
                Some(job) => job.metadata.owner().map(|parent| id(&parent.kind, &parent.name)),
                // A CronJob names its Jobs after the minute that they were due, counted from 1970.
                None => pattern!(r"^(.+)-[23]\d{7}$").captures(&owner.name).map(|parts| id("CronJob", &parts[1])),
            },
            _ => None,
        };
        parent.unwrap_or_else(|| id(&owner.kind, &owner.name))
    }

    pub fn workload(&self, id: &WorkloadId) -> Option<&Workload> {
        self.workloads.get(&(Kind::find(None, &id.kind)?, Key::new(&id.namespace, &id.name))).map(Box::as_ref)
    }
}
