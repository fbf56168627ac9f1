//! The DaemonSets, as the load that they add to a new node.

use internment::ArcIntern;

use crate::cluster::{Cluster, Footprint, Load};
use crate::name::Name;
use crate::objects::{Key, Kind, Meta, Node, Owner, Pod, PodSpec, Workload};
use crate::scheduling::{Labels, Requirements, Resources, Taint};

/// Each is tried on every pool in every round, and a tenant can make any number.
const MOST_PER_NAMESPACE: usize = 100;

#[derive(Clone)]
pub struct Daemon {
    pub name: Name,
    pub spec: ArcIntern<PodSpec>,
    pub footprint: ArcIntern<Footprint>,
    /// Its selector with each of its OR-ed terms.
    pub terms: Vec<Requirements>,
}

impl Daemon {
    fn new(cluster: &Cluster, daemon_set: &Workload) -> Self {
        let (meta, template) = (&daemon_set.metadata, daemon_set.spec.pod_template());
        let from_template = || {
            let owner = Owner { kind: "DaemonSet".into(), name: meta.name.clone(), ..Owner::default() };
            let metadata = Meta { owner_references: vec![owner], ..meta.clone() };
            Footprint::of(&Pod { metadata, spec: template.spec.clone(), ..Pod::default() })
        };
        Self {
            name: meta.name.clone(),
            spec: template.spec.clone(),
            footprint: cluster.placed.newest_daemon_pod(&meta.key()).cloned().unwrap_or_else(from_template),
            terms: template.spec.requirements_by_term(),
        }
    }

    pub fn key(&self) -> Key {
        Key::new(&self.footprint.namespace, &self.name)
    }

    fn runs_on(&self, labels: &Labels, taints: &[Taint]) -> bool {
        self.spec.selects(&Name::default(), labels) && !taints.iter().any(|taint| taint.repels(&self.spec.tolerations))
    }
}

pub struct Daemons {
    all: Vec<Daemon>,
    /// A namespace has more than are evaluated.
    pub is_cut: bool,
}

impl Daemons {
    pub(super) fn new(cluster: &Cluster) -> Self {
        let sets: Vec<&Workload> = cluster.workloads_of(Kind::DaemonSet).collect();
        let by_namespace = sets.chunk_by(|a, b| a.metadata.namespace == b.metadata.namespace);
        let kept = by_namespace.flat_map(|sets| sets.iter().take(MOST_PER_NAMESPACE));
        let all: Vec<Daemon> = kept.map(|set| Daemon::new(cluster, set)).collect();
        Self { is_cut: all.len() < sets.len(), all }
    }

    /// With one DaemonSet's template replaced.
    pub(super) fn with(&self, daemon_set: &Key, spec: PodSpec) -> Self {
        let mut all = self.all.clone();
        if let Some(daemon) = all.iter_mut().find(|daemon| daemon.key() == *daemon_set) {
            let (requests, ports) = (ArcIntern::new(spec.requests()), spec.host_ports());
            daemon.footprint = ArcIntern::new(Footprint { requests, ports, ..(*daemon.footprint).clone() });
            (daemon.terms, daemon.spec) = (spec.requirements_by_term(), ArcIntern::new(spec));
        }
        Self { all, is_cut: self.is_cut }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Daemon> {
        self.all.iter()
    }

    pub fn load_on(&self, labels: &Labels, taints: &[Taint]) -> Load {
        let mut load = Load::default();
        self.iter().filter(|daemon| daemon.runs_on(labels, taints)).for_each(|daemon| load.add(&daemon.footprint));
        load
    }

    pub fn contains(&self, name: &Name) -> bool {
        self.iter().any(|daemon| daemon.name == *name)
    }
}

/// A new node of an agent pool, which runs nothing but its DaemonSets.
pub struct EmptyNode<'a> {
    pub sample: &'a Node,
    /// Without those that tell the sample's momentary state.
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    pub daemons: Load,
}

impl<'a> EmptyNode<'a> {
    /// `load` is what runs on the sample, which shows the DaemonSets that were not read.
    pub fn like(sample: &'a Node, load: &Load, all: &Daemons) -> Self {
        let taints: Vec<Taint> = sample.spec.taints.iter().filter(|taint| !taint.is_transient()).cloned().collect();
        let unread = load.pods.iter().filter(|pod| pod.daemon_set.as_ref().is_some_and(|name| !all.contains(name)));

        let mut daemons = all.load_on(&sample.metadata.labels, &taints);
        unread.for_each(|pod| daemons.add(pod));
        Self { sample, taints, allocatable: (&*sample.status.allocatable).into(), daemons }
    }

    /// What it has for pods.
    pub fn room(&self) -> Resources {
        let mut room = self.allocatable.clone();
        room.subtract(&self.daemons.requested);
        room
    }
}
