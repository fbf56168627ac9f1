//! Who waits on one cause, by workload.

use std::cmp::Reverse;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::cluster::WorkloadId;
use crate::objects::Key;

#[derive(Clone, Hash)]
pub struct Waiter {
    pub workload: WorkloadId,
    pub pods: u32,
    pub priority: i64,
    pub since: Timestamp,
    /// The pod that speaks for the rest: the one that has waited longest, of those that are not recovering.
    pub lead: Option<(Timestamp, Key)>,
}

#[derive(Default)]
pub struct Waiters(HashMap<WorkloadId, Waiter>);

impl Waiter {
    pub fn one(workload: &WorkloadId, pod: &Key, since: Timestamp) -> Self {
        Self { workload: workload.clone(), pods: 1, priority: 0, since, lead: Some((since, pod.clone())) }
    }
}

impl Waiters {
    pub fn add(&mut self, more: Waiter) {
        let Some(known) = self.0.get_mut(&more.workload) else {
            return drop(self.0.insert(more.workload.clone(), more));
        };
        known.pods = known.pods.saturating_add(more.pods);
        (known.priority, known.since) = (known.priority.max(more.priority), known.since.min(more.since));
        known.lead = known.lead.take().into_iter().chain(more.lead).min();
    }

    /// Highest priority first, then longest wait.
    pub fn in_order(self) -> Vec<Waiter> {
        let mut all: Vec<Waiter> = self.0.into_values().collect();
        all.sort_by(|a, b| {
            (Reverse(a.priority), a.since, &a.workload).cmp(&(Reverse(b.priority), b.since, &b.workload))
        });
        all
    }
}
