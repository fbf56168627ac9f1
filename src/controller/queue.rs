//! A queue of pods that serves namespaces in turn, and workloads in turn within each, so one storm hides no one else.

use std::collections::VecDeque;
use std::hash::Hash;
use std::ops::{Index, IndexMut};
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

    /// Lets a group go on, if it had the last turn. `serve` and the result are as for `turn`.
    fn prolong(&mut self, key: &K, serve: impl FnOnce(&mut V) -> bool) -> bool {
        let group = self.groups.get_mut(key).filter(|_| self.order.back() == Some(key));
        if group.is_some_and(|group| !serve(&mut group.members)) {
            self.order.pop_back();
            self.groups.remove(key);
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

    /// A pod of the workload whose turn it is.
    pub fn pop(&mut self) -> Option<Key> {
        let mut next = None;
        self.namespaces.turn(|workloads| workloads.turn(take_into(&mut next)));
        next.inspect(|pod| _ = self.queued.remove(pod))
    }

    /// Another pod of the workload that has just had its turn.
    pub fn pop_replica(&mut self, workload: &WorkloadId) -> Option<Key> {
        let mut next = None;
        self.namespaces.prolong(&workload.namespace, |workloads| workloads.prolong(workload, take_into(&mut next)));
        next.inspect(|pod| _ = self.queued.remove(pod))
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

fn take_into(slot: &mut Option<Key>) -> impl FnOnce(&mut VecDeque<Key>) -> bool {
    |pods| {
        *slot = pods.pop_front();
        !pods.is_empty()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Lane {
    /// Pods whose own evidence or whose pool has changed.
    Urgent,
    /// Pods that some change elsewhere may have touched.
    Sweep,
}

#[derive(Default)]
pub struct Lanes {
    queues: [FairQueue; 2],
    turns: u64,
}

impl Lanes {
    /// One turn in four goes to the sweep, so that a stream of urgent changes cannot starve it.
    pub fn pop(&mut self) -> Option<(Lane, Key)> {
        self.turns += 1;
        let order =
            if self.turns.is_multiple_of(4) { [Lane::Sweep, Lane::Urgent] } else { [Lane::Urgent, Lane::Sweep] };
        order.into_iter().find_map(|lane| Some((lane, self[lane].pop()?)))
    }

    pub fn len(&self) -> usize {
        self.queues.iter().map(FairQueue::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl Index<Lane> for Lanes {
    type Output = FairQueue;
    fn index(&self, lane: Lane) -> &FairQueue {
        &self.queues[lane as usize]
    }
}

impl IndexMut<Lane> for Lanes {
    fn index_mut(&mut self, lane: Lane) -> &mut FairQueue {
        &mut self.queues[lane as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(namespace: &str, name: &str) -> WorkloadId {
        WorkloadId { namespace: namespace.into(), kind: "Job".into(), name: name.into() }
    }

    fn queue_of(workloads: &[(&str, &str, usize)]) -> FairQueue {
        let mut queue = FairQueue::default();
        for &(namespace, workload, pods) in workloads {
            let id = job(namespace, workload);
            (0..pods)
                .for_each(|number| queue.push(&id, &Key::new(&id.namespace, &format!("{workload}{number}").into())));
        }
        queue
    }

    /// The order in which these workloads' pods are served, where those named `costly` take three turns' time.
    fn served(workloads: &[(&str, &str, usize)]) -> String {
        let (mut queue, mut order) = (queue_of(workloads), Vec::new());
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
    fn only_the_workload_that_had_the_turn_may_prolong_it() {
        let mut queue = queue_of(&[("a", "web", 2), ("b", "db", 2)]);
        let (web, db) = (job("a", "web"), job("b", "db"));
        let pods = [queue.pop(), queue.pop_replica(&web), queue.pop_replica(&db), queue.pop_replica(&db), queue.pop()];
        assert_eq!(pods.map(|pod| pod.unwrap_or_default().name), ["db0", "", "db1", "", "web0"]);
        assert_eq!(queue.len(), 1);
    }

    #[test]
    fn costly_pods_get_fewer_turns() {
        assert_eq!(served(&[("a", "web", 5), ("b", "costly", 3)]), "costly0 web0 web1 web2 web3 costly1 web4 costly2");
    }
}
