//! Pods that have a node. Every count that a diagnosis needs is kept up to date here, so that none scans all pods.

use std::collections::BTreeSet;

use foldhash::HashMap;
use internment::ArcIntern;
use jiff::Timestamp;

use super::footprint::{Footprint, Load};
use super::pod_labels::Hosted;
use super::pod_name::PodName;
use crate::name::Name;
use crate::objects::{Key, Pod, WorkloadSpec};
use crate::scheduling::{LabelSelector, Labels};

#[derive(Clone, PartialEq)]
struct Placement {
    node: Name,
    footprint: ArcIntern<Footprint>,
}

#[derive(Clone, Default)]
pub struct Placements {
    /// By namespace, then by name.
    pods: HashMap<Name, HashMap<PodName, Placement>>,
    /// By the address of the node's name, which its placements keep alive.
    loads: HashMap<usize, Load>,
    by_namespace: HashMap<Name, Hosted>,
    with_anti_affinity: Hosted,
    newest_daemon_pods: HashMap<Key, (Option<Timestamp>, ArcIntern<Footprint>)>,
    idle: Load,
}

impl Placements {
    /// Returns whether anything changed.
    pub fn insert(&mut self, pod: &Pod) -> bool {
        let placement = Placement { node: pod.spec.node_name.clone(), footprint: Footprint::of(pod) };
        self.place(pod.metadata.key(), placement, pod.metadata.creation_timestamp)
    }

    /// Has the pods on these nodes terminate, DaemonSets' aside.
    pub fn evict_from(&mut self, nodes: &BTreeSet<Name>) {
        let mut evicted = Vec::new();
        for (namespace, pods) in &self.pods {
            let there = pods.iter().filter(|(_, pod)| nodes.contains(&pod.node) && pod.footprint.daemon_set.is_none());
            evicted.extend(there.map(|(name, Placement { node, footprint })| {
                let footprint = ArcIntern::new(Footprint { terminating: true, ..(**footprint).clone() });
                (Key::new(namespace, &name.whole().into()), Placement { node: node.clone(), footprint })
            }));
        }
        evicted.into_iter().for_each(|(key, placement)| _ = self.place(key, placement, None));
    }

    /// Removes at most `most`, the last by name first, and returns how many.
    pub fn remove_where(&mut self, namespace: &Name, most: usize, is_doomed: impl Fn(&Footprint) -> bool) -> usize {
        let doomed = self.pods.get(namespace).into_iter().flatten().filter(|(_, pod)| is_doomed(&pod.footprint));
        let mut keys: Vec<Key> = doomed.map(|(name, _)| Key::new(namespace, &name.whole().into())).collect();
        keys.sort();
        keys.iter().rev().take(most).filter(|key| self.remove(key)).count()
    }

    fn place(&mut self, key: Key, placement: Placement, created: Option<Timestamp>) -> bool {
        if self.pods.get(&key.namespace).and_then(|pods| pods.get(&PodName::of(&key.name))) == Some(&placement) {
            return false;
        }
        self.remove(&key);
        let Placement { node, footprint } = &placement;
        self.loads.entry(node.address()).or_default().add(footprint);
        self.by_namespace.entry(key.namespace.clone()).or_default().add(footprint, node);
        if !footprint.anti_affinity.is_empty() {
            self.with_anti_affinity.add(footprint, node);
        }
        if let Some(daemon_set) = &footprint.daemon_set {
            let this = (created, footprint.clone());
            let newest =
                self.newest_daemon_pods.entry(Key::new(&key.namespace, daemon_set)).or_insert_with(|| this.clone());
            if this.0 >= newest.0 {
                *newest = this;
            }
        }
        self.pods.entry(key.namespace).or_default().insert(PodName::of(&key.name), placement);
        true
    }

    /// Returns whether the pod was there.
    pub fn remove(&mut self, key: &Key) -> bool {
        let removed = self.pods.get_mut(&key.namespace).and_then(|pods| pods.remove(&PodName::of(&key.name)));
        let Some(Placement { node, footprint }) = removed else { return false };
        if let Some(load) = self.loads.get_mut(&node.address()) {
            load.requested.subtract(&footprint.requests);
            load.mounts -= footprint.volume_claims.len();
            load.pods.iter().position(|own| *own == footprint).map(|position| load.pods.swap_remove(position));
            if load.pods.is_empty() {
                self.loads.remove(&node.address());
            }
        }
        self.with_anti_affinity.remove(&footprint, &node);
        let last_of_footprint =
            self.by_namespace.get_mut(&key.namespace).is_some_and(|index| index.remove(&footprint, &node));
        if let Some(daemon_set) = footprint.daemon_set.as_ref().filter(|_| last_of_footprint) {
            let daemon_set = Key::new(&key.namespace, daemon_set);
            if self.newest_daemon_pods.get(&daemon_set).is_some_and(|(_, newest)| *newest == footprint) {
                self.newest_daemon_pods.remove(&daemon_set);
            }
        }
        if self.pods.get(&key.namespace).is_some_and(HashMap::is_empty) {
            self.pods.remove(&key.namespace);
            self.by_namespace.remove(&key.namespace);
        }
        true
    }

    pub fn keys(&self) -> impl Iterator<Item = (&str, String)> + Clone {
        self.pods.iter().flat_map(|(namespace, pods)| pods.keys().map(move |name| (namespace.as_str(), name.whole())))
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.pods.get(&key.namespace).is_some_and(|pods| pods.contains_key(&PodName::of(&key.name)))
    }

    pub fn load(&self, node: &Name) -> &Load {
        self.loads.get(&node.address()).unwrap_or(&self.idle)
    }

    pub fn idle(&self) -> &Load {
        &self.idle
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &Name> {
        self.by_namespace.keys()
    }

    /// Each footprint in a namespace, with the node of every pod that has it.
    pub fn in_namespace(&self, namespace: &Name) -> impl Iterator<Item = (&Footprint, &[Name])> + use<'_> {
        self.by_namespace.get(namespace).into_iter().flat_map(Hosted::all)
    }

    pub fn selected(&self, namespace: &Name, selector: Option<&LabelSelector>) -> Vec<(&Footprint, &[Name])> {
        let Some((hosted, selector)) = self.by_namespace.get(namespace).zip(selector) else { return Vec::new() };
        hosted.near(selector.required()).into_iter().filter(|(pod, _)| selector.matches(&pod.labels)).collect()
    }

    pub fn replicas_of<'a, 's>(
        &'a self,
        namespace: &Name,
        spec: &'s WorkloadSpec,
    ) -> impl Iterator<Item = (&'a Footprint, &'a [Name])> + use<'a, 's> {
        let near = |hosted: &'a Hosted| match &spec.selector {
            Some(selector) => hosted.near(selector.required()),
            None => hosted.near(spec.pod_template().metadata.labels.iter()),
        };
        self.by_namespace.get(namespace).map(near).into_iter().flatten().filter(|(pod, _)| spec.selects(&pod.labels))
    }

    pub fn count_replicas(&self, namespace: &Name, spec: &WorkloadSpec) -> usize {
        self.replicas_of(namespace, spec).map(|(_, nodes)| nodes.len()).sum()
    }

    /// All whose anti-affinity selects these labels, and maybe more.
    pub fn may_repel(&self, labels: &Labels) -> Vec<(&Footprint, &[Name])> {
        self.with_anti_affinity.near_repelling(labels)
    }

    /// Karpenter sizes a DaemonSet by its newest pod, so that what admission adds is counted.
    pub fn newest_daemon_pod(&self, daemon_set: &Key) -> Option<&ArcIntern<Footprint>> {
        self.newest_daemon_pods.get(daemon_set).map(|(_, footprint)| footprint)
    }
}
