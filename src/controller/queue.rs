//! A queue of pods that serves namespaces in turn, and workloads in turn within each, so one storm hides no one else.

use std::collections::VecDeque;
use std::hash::Hash;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use crate::cluster::WorkloadId;
use crate::name::Name;
use crate::objects::Key;

/// How long a turn should take at most.
pub const TURN: Duration = Duration::from_millis(10);

#[derive(Default)]
struct Group<V> {
    members: V,
    turns_owed: u32,
}

/// Groups that take turns. A newcomer goes first, since it has had no turn yet.
struct Rotation<K, V> {
    order: VecDeque<K>,
    groups: HashMap<K, Group<V>>,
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
        &mut self.groups.entry(key.clone()).or_default().members
    }

    /// `serve` says whether the group has more to give. The result says whether any group has.
    fn turn(&mut self, serve: impl FnOnce(&mut V) -> bool) -> bool {
        while let Some(key) = self.order.pop_front() {
            let Some(group) = self.groups.get_mut(&key) else { continue };
            if group.turns_owed > 0 {
                group.turns_owed -= 1;
                self.order.push_back(key);
                continue;
            }
            if serve(&mut group.members) {
                self.order.push_back(key);
            } else {
                self.groups.remove(&key);
            }
            break;
        }
        !self.order.is_empty()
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

    /// Gives `work` the pods of the workload whose turn it is, for as long as it returns true.
    pub fn serve(&mut self, mut work: impl FnMut(Key) -> bool) {
        let take = |pods: &mut VecDeque<Key>| {
            while let Some(pod) = pods.pop_front() {
                self.queued.remove(&pod);
                if !work(pod) {
                    break;
                }
            }
            !pods.is_empty()
        };
        self.namespaces.turn(|workloads| workloads.turn(take));
    }

    /// A turn of one pod.
    pub fn pop(&mut self) -> Option<Key> {
        let mut next = None;
        self.serve(|pod| {
            next = Some(pod);
            false
        });
        next
    }

    /// A namespace sits out a turn for each that its pod took, so that costly pods gain it no more time.
    pub fn charge(&mut self, namespace: &Name, took: Duration) {
        if let Some(group) = self.namespaces.groups.get_mut(namespace) {
            group.turns_owed += took.div_duration_f32(TURN) as u32;
        }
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

    /// The order in which these workloads' pods are served, where those named `costly` take three turns' time.
    fn served(workloads: &[(&str, &str, usize)]) -> String {
        let (mut queue, mut order) = (FairQueue::default(), Vec::new());
        for &(namespace, workload, pods) in workloads {
            let id = WorkloadId { namespace: namespace.into(), kind: "Job".into(), name: workload.into() };
            (0..pods)
                .for_each(|number| queue.push(&id, &Key::new(&id.namespace, &format!("{workload}{number}").into())));
        }
        while let Some(pod) = queue.pop() {
            order.push(pod.name.to_string());
            queue.charge(&pod.namespace, if pod.name.starts_with("costly") { TURN * 7 / 2 } else { Duration::ZERO });
        }
        order.join(" ")
    }

    #[test]
    fn a_storm_shares_with_its_neighbours_and_they_with_other_namespaces() {
        assert_eq!(
            served(&[("a", "storm", 5), ("a", "calm", 1), ("b", "other", 2), ("a", "storm", 5)]),
            "other0 calm0 other1 storm0 storm1 storm2 storm3 storm4"
        );
    }

    #[test]
    fn costly_pods_get_fewer_turns() {
        assert_eq!(served(&[("a", "web", 5), ("b", "costly", 3)]), "costly0 web0 web1 web2 web3 costly1 web4 costly2");
    }
}
