//! How far each autoscaled workload could scale, worked out a little at a time while nothing else is to be done.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::metrics::Metrics;
use super::turns::in_turns;
use crate::api::Reason;
use crate::cluster::{Cluster, WorkloadId};
use crate::engine::packing::{Reach, Replicas, Uncounted};
use crate::engine::{Engine, Timing, World};

const MOST_WORKLOADS: usize = 500;
/// One plan cannot be interrupted, so this bounds how long a diagnosis can be held up.
const MOST_NEW_REPLICAS: usize = 10_000;
const SLICE: Duration = Duration::from_millis(50);
/// So that it takes at most a two-hundredth of a core.
const PAUSE_PER_WORK: u32 = 200;
const BETWEEN_SWEEPS: Duration = Duration::from_secs(10);

pub struct Forecast {
    /// Still to do in this sweep, last first.
    queue: Vec<WorkloadId>,
    exported: BTreeSet<WorkloadId>,
    next_slice: Instant,
}

fn labels(id: &WorkloadId) -> [&str; 3] {
    [&id.namespace, &id.kind, &id.name]
}

impl Forecast {
    pub fn new() -> Self {
        Self { queue: Vec::new(), exported: BTreeSet::new(), next_slice: Instant::now() }
    }

    pub fn next_due(&self, cluster: &Cluster) -> Option<Instant> {
        (!cluster.scalers.is_empty() || !self.exported.is_empty()).then_some(self.next_slice)
    }

    pub fn work(&mut self, cluster: &Cluster, timing: &Timing, metrics: &Metrics, now: Timestamp) {
        let (began, mut maxima) = (Instant::now(), cluster.max_replicas());
        maxima.retain(|id, _| cluster.workload(id).is_some());
        if self.queue.is_empty() {
            self.queue = queue_of(&maxima);
            let kept: BTreeSet<WorkloadId> = self.queue.iter().cloned().collect();
            for gone in std::mem::replace(&mut self.exported, kept).iter().filter(|id| !self.exported.contains(id)) {
                metrics.wanted_replicas.remove_label_values(&labels(gone)).ok();
                metrics.reachable_replicas.remove_label_values(&labels(gone)).ok();
            }
        }

        let engine = Engine::new(cluster, timing, now);
        let until = Instant::now() + SLICE;
        while let Some(id) = self.queue.pop_if(|_| Instant::now() < until) {
            let Some(&wanted) = maxima.get(&id) else { continue };
            metrics.wanted_replicas.with_label_values(&labels(&id)).set(wanted.into());
            match reachable(engine.world(), &id, wanted as usize, now) {
                Some(count) => metrics.reachable_replicas.with_label_values(&labels(&id)).set(count as i64),
                None => drop(metrics.reachable_replicas.remove_label_values(&labels(&id))),
            }
        }
        let least = if self.queue.is_empty() { BETWEEN_SWEEPS } else { Duration::ZERO };
        self.next_slice = Instant::now() + (began.elapsed() * PAUSE_PER_WORK).max(least);
    }
}

/// Each namespace's first workload, then each one's second, so that no tenant crowds the others out. Last first.
fn queue_of(maxima: &BTreeMap<WorkloadId, u32>) -> Vec<WorkloadId> {
    let ordered = in_turns(maxima.keys().collect(), |id| Some(&id.namespace));
    ordered.into_iter().take(MOST_WORKLOADS).rev().cloned().collect()
}

/// `None` where it cannot be known.
fn reachable(world: &World, id: &WorkloadId, wanted: usize, now: Timestamp) -> Option<usize> {
    let replicas = Replicas::of(world.cluster, (id.clone(), world.cluster.workload(id)?), wanted, |_| true, now);
    let mut batches = replicas.batches(world);
    batches.iter_mut().for_each(|batch| batch.count = batch.count.min(MOST_NEW_REPLICAS));
    let reach = Reach::of(world, &[batches]).pop()?;

    let reachable = wanted - replicas.lacking() + reach.placed();
    let is_known = reach.wall.as_ref().map_or(reachable == wanted, |wall| wall.reason() != Reason::Unknown);
    (is_known && !reach.uncounted.iter().any(Uncounted::may_remove_wall)).then_some(reachable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_with_too_many_autoscalers_crowds_out_no_other() {
        let id = |namespace: &str, number: usize| WorkloadId {
            namespace: namespace.into(),
            kind: "Deployment".into(),
            name: number.to_string().into(),
        };
        let all = (0..2 * MOST_WORKLOADS).map(|number| id("a", number)).chain([id("z", 0)]);
        let queue = queue_of(&all.map(|id| (id, 1)).collect());
        assert_eq!((queue.len(), &queue[MOST_WORKLOADS - 2]), (MOST_WORKLOADS, &id("z", 0)));
    }
}
