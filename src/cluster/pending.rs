//! Pods that have no node, and the workloads that they belong to.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::complaints::Complaint;
use crate::name::Name;
use crate::objects::{Key, Pod};

const LONGEST_NAME: usize = 253;

#[derive(Clone, PartialEq)]
pub struct PendingPod {
    pub pod: Pod,
    /// The scheduler leaves its condition's time alone when gates lift, so we note that moment ourselves.
    pub ungated_at: Option<Timestamp>,
    /// Set where it stands in for the pods that a workload lacks.
    pub absence: Option<Box<Absence>>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Absence {
    pub missing: usize,
    /// It has all its replicas, and lacks only the extra pods of a rollout.
    pub is_surge: bool,
    pub complaint: Option<Complaint>,
    /// Kueue's Workload, where that holds it.
    pub entry: Option<Name>,
}

impl PendingPod {
    pub fn new(pod: Pod) -> Self {
        Self { pod, ungated_at: None, absence: None }
    }

    /// How many it stands for.
    pub fn pods(&self) -> usize {
        self.absence.as_ref().map_or(1, |absence| absence.missing)
    }

    pub fn entry(&self) -> Option<&Name> {
        self.absence.as_ref()?.entry.as_ref()
    }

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

impl WorkloadId {
    pub fn new(namespace: &Name, kind: &str, name: &str) -> Self {
        Self { namespace: namespace.clone(), kind: kind.into(), name: name.into() }
    }

    pub(super) fn key_of_stand_in(&self) -> Key {
        let name: String = format!("{}.{}", self.kind, self.name).to_lowercase().chars().take(LONGEST_NAME).collect();
        Key::new(&self.namespace, &name.trim_end_matches(['-', '.']).into())
    }
}
