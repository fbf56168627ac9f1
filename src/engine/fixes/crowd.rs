//! The pods that a fix is sized for.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use jiff::Timestamp;

use super::slips::wrong_unit;
use crate::cluster::PendingPod;
use crate::engine::packing::MOST_REPLICAS;
use crate::engine::pod::demand::Demand;
use crate::engine::pod::shape::Shape;
use crate::engine::scheduler::{Faults, faults_of_all};
use crate::engine::world::World;
use crate::objects::Key;
use crate::scheduling::{CPU, MEMORY};

/// Each is simulated in every trial, and packed beside all the others.
const MOST_SHAPES: usize = 200;

#[derive(Clone)]
pub(super) struct Like {
    pub shape: Rc<Shape>,
    pub count: usize,
    /// Nodes that look free. The scheduler has refused the pods, so those do not take them.
    pub passed_over: Vec<usize>,
}

pub struct Crowd<'p> {
    /// The largest pod, from whose diagnosis the search starts.
    pub lead: &'p PendingPod,
    /// The lead's comes first.
    pub(super) likes: Vec<Like>,
    /// With those of the shapes that were left out.
    pub(super) waiting: usize,
    pub(super) since: Timestamp,
}

impl<'p> Crowd<'p> {
    /// Nothing is sized for a request that is an evident slip. `None` if that leaves no pod.
    pub fn sharing_a_cause(world: &World, pods: impl IntoIterator<Item = &'p PendingPod>) -> Option<Self> {
        let mut groups = in_groups(pods);
        groups.retain(|group| wrong_unit(world, &group[0].pod.spec).is_none());
        groups.sort_by_cached_key(|group| {
            let requests = group[0].pod.spec.requests();
            Reverse((requests.get(CPU), requests.get(MEMORY)))
        });
        Some(Self::new(world, groups.first()?[0], &groups))
    }

    /// The pods of this one's owner. One that has yet to be made stands for all its replicas.
    pub fn of_workload<'c: 'p>(world: &World<'c>, pending: &'p PendingPod) -> Self {
        let mut groups = in_groups(world.siblings_of(&pending.pod));
        groups.sort_by_key(|group| group[0].pod.spec != pending.pod.spec);
        if !groups.is_empty() {
            return Self::new(world, pending, &groups);
        }
        let like = Like::new(world, pending, 0);
        let count = like.shape.replicas.max(1);
        Self { lead: pending, likes: vec![Like { count, ..like }], waiting: count, since: pending.since() }
    }

    fn new(world: &World, lead: &'p PendingPod, groups: &[Vec<&PendingPod>]) -> Self {
        Self {
            likes: groups.iter().take(MOST_SHAPES).map(|group| Like::new(world, group[0], pods_in(group))).collect(),
            waiting: groups.iter().map(|group| pods_in(group)).sum(),
            since: groups.iter().flatten().map(|pending| pending.since()).fold(lead.since(), Timestamp::min),
            lead,
        }
    }
}

impl Like {
    fn new(world: &World, pending: &PendingPod, count: usize) -> Self {
        let shape = Rc::new(Shape::of_waiter(world, pending));
        let judged = pending.pod.scheduled().map(|_| faults_of_all(world, &Demand::new(world, shape.clone())));
        let faults = judged.unwrap_or_default();
        Self { shape, count, passed_over: (0..faults.len()).filter(|node| faults[*node] == Faults::NONE).collect() }
    }
}

fn pods_in(group: &[&PendingPod]) -> usize {
    group.iter().map(|pending| pending.pods()).fold(0, usize::saturating_add).min(MOST_REPLICAS)
}

/// By owner and spec, in an order that does not depend on the one given.
fn in_groups<'p>(pods: impl IntoIterator<Item = &'p PendingPod>) -> Vec<Vec<&'p PendingPod>> {
    let mut by_owner: BTreeMap<Key, Vec<&PendingPod>> = BTreeMap::new();
    pods.into_iter().for_each(|pending| by_owner.entry(pending.pod.metadata.owner_key()).or_default().push(pending));
    let mut groups = Vec::new();
    for mut own in by_owner.into_values() {
        own.sort_by_key(|pending| &pending.pod.metadata.name);
        groups.extend(own.chunk_by(|a, b| a.pod.spec == b.pod.spec).map(<[_]>::to_vec));
    }
    groups
}
