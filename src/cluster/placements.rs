//! Pods that have a node, reduced to what they take from it. Replicas share one footprint, and every count that a
//! diagnosis needs is kept up to date here, so that no diagnosis scans all pods.

use std::collections::BTreeSet;

use foldhash::HashMap;
use internment::ArcIntern;
use jiff::Timestamp;

use crate::name::Name;
use crate::objects::{HostPort, Key, Pod, PodAffinityTerm};
use crate::scheduling::{Labels, Resources, Toleration};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Footprint {
    pub namespace: Name,
    pub labels: ArcIntern<Labels>,
    pub requests: ArcIntern<Resources>,
    pub ports: Vec<HostPort>,
    pub volume_claims: Vec<Name>,
    pub anti_affinity: ArcIntern<Vec<PodAffinityTerm>>,
    /// Kept only beside anti-affinity, where Karpenter goes by them.
    pub tolerations: Vec<Toleration>,
    pub daemon_set: Option<Name>,
    pub terminating: bool,
    pub asks_more_at_pod_level: bool,
}

impl Footprint {
    pub fn of(pod: &Pod) -> ArcIntern<Self> {
        let spec = &pod.spec;
        // A selector that was cut short selects more than it should, and would repel other tenants' pods.
        let anti_affinity = if spec.truncated { &[][..] } else { &spec.affinity.pod_anti_affinity.required };
        ArcIntern::new(Self {
            namespace: pod.metadata.namespace.clone(),
            labels: pod.metadata.labels.clone(),
            requests: ArcIntern::new(pod.requests()),
            ports: spec.host_ports(),
            volume_claims: spec.claim_names(&pod.metadata.name),
            tolerations: if anti_affinity.is_empty() { Vec::new() } else { spec.tolerations.clone() },
            anti_affinity: ArcIntern::new(anti_affinity.to_vec()),
            daemon_set: pod.daemon_set().cloned(),
            terminating: pod.metadata.is_deleting(),
            asks_more_at_pod_level: spec.asks_more_at_pod_level(),
        })
    }
}

/// What runs on one node.
#[derive(Clone, Default)]
pub struct Load {
    pub pods: Vec<ArcIntern<Footprint>>,
    pub requested: Resources,
    /// Of volume claims, where a shared one counts for each pod.
    pub mounts: usize,
}

impl Load {
    pub fn add(&mut self, pod: &ArcIntern<Footprint>) {
        self.requested.add(&pod.requests);
        self.mounts += pod.volume_claims.len();
        self.pods.push(pod.clone());
    }

    pub fn daemons(&self) -> Self {
        let mut daemons = Self::default();
        self.pods.iter().filter(|pod| pod.daemon_set.is_some()).for_each(|pod| daemons.add(pod));
        daemons
    }
}

#[derive(Clone, PartialEq)]
struct Placement {
    node: Name,
    footprint: ArcIntern<Footprint>,
}

/// The node of each pod that has a given footprint.
type NodesByFootprint = HashMap<ArcIntern<Footprint>, Vec<Name>>;

#[derive(Clone, Default)]
pub struct Placements {
    /// By namespace, then by name. Pod names are unique, so interning them would only cost.
    pods: HashMap<Name, HashMap<Box<str>, Placement>>,
    loads: HashMap<Name, Load>,
    by_namespace: HashMap<Name, NodesByFootprint>,
    with_anti_affinity: NodesByFootprint,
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
                (Key::new(namespace, &Name::from(&**name)), Placement { node: node.clone(), footprint })
            }));
        }
        evicted.into_iter().for_each(|(key, placement)| _ = self.place(key, placement, None));
    }

    /// Returns how many there were.
    pub fn remove_where(&mut self, namespace: &Name, is_doomed: impl Fn(&Footprint) -> bool) -> usize {
        let doomed = self.pods.get(namespace).into_iter().flatten().filter(|(_, pod)| is_doomed(&pod.footprint));
        let keys: Vec<Key> = doomed.map(|(name, _)| Key::new(namespace, &Name::from(&**name))).collect();
        keys.iter().filter(|key| self.remove(key)).count()
    }

    fn place(&mut self, key: Key, placement: Placement, created: Option<Timestamp>) -> bool {
        if self.pods.get(&key.namespace).and_then(|pods| pods.get(key.name.as_str())) == Some(&placement) {
            return false;
        }
        self.remove(&key);
        let Placement { node, footprint } = &placement;
        self.loads.entry(node.clone()).or_default().add(footprint);
        self.by_namespace
            .entry(key.namespace.clone())
            .or_default()
            .entry(footprint.clone())
            .or_default()
            .push(node.clone());
        if !footprint.anti_affinity.is_empty() {
            self.with_anti_affinity.entry(footprint.clone()).or_default().push(node.clone());
        }
        if let Some(daemon_set) = &footprint.daemon_set {
            let this = (created, footprint.clone());
            let newest =
                self.newest_daemon_pods.entry(Key::new(&key.namespace, daemon_set)).or_insert_with(|| this.clone());
            if this.0 >= newest.0 {
                *newest = this;
            }
        }
        self.pods.entry(key.namespace).or_default().insert(key.name.as_str().into(), placement);
        true
    }

    /// Returns whether the pod was there.
    pub fn remove(&mut self, key: &Key) -> bool {
        let removed = self.pods.get_mut(&key.namespace).and_then(|pods| pods.remove(key.name.as_str()));
        let Some(Placement { node, footprint }) = removed else { return false };
        if let Some(load) = self.loads.get_mut(&node) {
            load.requested.subtract(&footprint.requests);
            load.mounts -= footprint.volume_claims.len();
            remove_one(&mut load.pods, &footprint);
            if load.pods.is_empty() {
                self.loads.remove(&node);
            }
        }
        forget(&mut self.with_anti_affinity, &footprint, &node);
        let last_of_footprint =
            self.by_namespace.get_mut(&key.namespace).is_some_and(|index| forget(index, &footprint, &node));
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

    pub fn keys(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        self.pods.iter().flat_map(|(namespace, pods)| pods.keys().map(move |name| (namespace.as_str(), &**name)))
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.pods.get(&key.namespace).is_some_and(|pods| pods.contains_key(key.name.as_str()))
    }

    pub fn load(&self, node: &Name) -> &Load {
        self.loads.get(node).unwrap_or(&self.idle)
    }

    pub fn idle(&self) -> &Load {
        &self.idle
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &Name> {
        self.by_namespace.keys()
    }

    /// Each footprint in a namespace, with the node of every pod that has it.
    pub fn in_namespace(&self, namespace: &Name) -> impl Iterator<Item = (&Footprint, &[Name])> + use<'_> {
        self.by_namespace
            .get(namespace)
            .into_iter()
            .flatten()
            .map(|(footprint, nodes)| (&**footprint, nodes.as_slice()))
    }

    pub fn with_anti_affinity(&self) -> impl Iterator<Item = (&Footprint, &[Name])> {
        self.with_anti_affinity.iter().map(|(footprint, nodes)| (&**footprint, nodes.as_slice()))
    }

    /// Karpenter sizes a DaemonSet by its newest pod, so that what admission adds is counted.
    pub fn newest_daemon_pod(&self, daemon_set: &Key) -> Option<&ArcIntern<Footprint>> {
        self.newest_daemon_pods.get(daemon_set).map(|(_, footprint)| footprint)
    }
}

fn remove_one<T: PartialEq>(list: &mut Vec<T>, item: &T) {
    if let Some(position) = list.iter().position(|found| found == item) {
        list.swap_remove(position);
    }
}

/// Returns whether that was the footprint's last pod.
fn forget(index: &mut NodesByFootprint, footprint: &ArcIntern<Footprint>, node: &Name) -> bool {
    let Some(nodes) = index.get_mut(footprint) else { return false };
    remove_one(nodes, node);
    nodes.is_empty() && index.remove(footprint).is_some()
}
