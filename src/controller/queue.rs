//! A queue of pods that serves namespaces in turn, and workloads in turn within each, so one storm hides no one else.

use std::collections::VecDeque;
use std::hash::Hash;

use foldhash::{HashMap, HashSet};

use crate::cluster::WorkloadId;
use crate::name::Name;
use crate::objects::Key;

/// Groups that take turns. A newcomer goes first, since it has had no turn yet.
struct Rotation<K, V> {
    order: VecDeque<K>,
    groups: HashMap<K, V>,
}

impl<K, V> Default for Rotation<K, V> {
    fn default() -> Self {
        Self { order: VecDeque::new(), groups: HashMap::default() }
    }
}

impl<K: Clone + Eq + Hash, V: Default> Rotation<K, V> {
    fn group(&mut self, key: &K) -> &mut V {
        if !self.groups.contains_key(key) {
            self.order.push_front(key.clone());
        }
        self.groups.entry(key.clone()).or_default()
    }

    /// `serve` also says whether the group has more to give.
    fn turn<T>(&mut self, serve: impl FnOnce(&mut V) -> Option<(T, bool)>) -> Option<(T, bool)> {
        let key = self.order.pop_front()?;
        let (served, has_more) = serve(self.groups.get_mut(&key)?)?;
        if has_more {
            self.order.push_back(key);
        } else {
            self.groups.remove(&key);
        }
        Some((served, !self.order.is_empty()))
    }
}

#[derive(Default)]
pub struct FairQueue {
    namespaces: Rotation<Name, Rotation<WorkloadId, VecDeque<Key>>>,
    queued: HashSet<Key>,
}

impl FairQueue {
    pub fn push(&mut self, workload: &WorkloadId, pod: &Key) {
        if self.queued.insert(pod.clone()) {
            self.namespaces.group(&workload.namespace).group(workload).push_back(pod.clone());
        }
    }

    /// Up to `most` pods of the workload whose turn it is.
    pub fn pop(&mut self, most: usize) -> Vec<Key> {
        let take = |pods: &mut VecDeque<Key>| {
            Some((pods.drain(..most.min(pods.len())).collect::<Vec<Key>>(), !pods.is_empty()))
        };
        let (pods, _) = self.namespaces.turn(|workloads| workloads.turn(take)).unwrap_or_default();
        pods.iter().for_each(|pod| _ = self.queued.remove(pod));
        pods
    }

    pub fn contains(&self, pod: &Key) -> bool {
        self.queued.contains(pod)
    }

    pub fn len(&self) -> usize {
        self.queued.len()
    }

    pub fn is_empty(&self) -> bool {
        self.queued.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_storm_shares_with_its_neighbours_and_they_with_other_namespaces() {
        let mut queue = FairQueue::default();
        for (namespace, workload, pods) in [("a", "storm", 5), ("a", "calm", 1), ("b", "other", 2), ("a", "storm", 5)] {
            let id = WorkloadId { namespace: namespace.into(), kind: "Job".into(), name: workload.into() };
            (0..pods)
                .for_each(|number| queue.push(&id, &Key::new(&id.namespace, &format!("{workload}{number}").into())));
        }
        let served: Vec<String> = std::iter::from_fn(|| queue.pop(1).pop()).map(|pod| pod.name.to_string()).collect();
        assert_eq!(served, ["other0", "calm0", "other1", "storm0", "storm1", "storm2", "storm3", "storm4"]);
    }
}
