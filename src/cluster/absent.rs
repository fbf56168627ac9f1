//! Workloads that lack pods. Each gets one stand-in for all of them, which waits as a pending pod does.

use std::collections::BTreeMap;

use super::complaints::Complaints;
use super::pending::{Absence, PendingPod, WorkloadId};
use crate::name::Name;
use crate::objects::Key;

#[derive(Clone, Default)]
pub struct Absent {
    /// By the name of the workload's diagnosis.
    pub stand_ins: BTreeMap<Key, Box<PendingPod>>,
    /// By top owner and then by the object's own name, because a CronJob's Jobs each lack their own.
    pub(super) parts: BTreeMap<(WorkloadId, Name), PendingPod>,
    pub(super) complaints: Complaints,
    /// Kueue's Workload for each object that has one.
    pub(super) entries: BTreeMap<WorkloadId, Name>,
}

impl Absent {
    pub fn of(&self, workload: &WorkloadId) -> Option<&Absence> {
        self.stand_ins.get(&workload.key_of_stand_in())?.absence.as_deref()
    }

    pub fn in_namespace<'a>(&'a self, namespace: &'a Name) -> impl Iterator<Item = &'a PendingPod> {
        let from_first = self.stand_ins.range(Key::new(namespace, &Name::default())..);
        from_first.take_while(move |(key, _)| key.namespace == *namespace).map(|(_, stand_in)| &**stand_in)
    }
}
