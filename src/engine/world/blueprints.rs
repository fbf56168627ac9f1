//! What a new node of an agent pool would be like where the pool has none to show it.

use internment::ArcIntern;

use crate::cloud::{AgentPoolRecord, Catalog, Cloud};
use crate::cluster::Cluster;
use crate::name::Name;
use crate::objects::Node;
use crate::scheduling::{PODS, STORAGE, keys};

pub(super) struct Surroundings<'a> {
    pub cluster: &'a Cluster,
    pub cloud: &'a dyn Cloud,
    pub catalog: &'a Catalog,
    /// One node of each pool that has any.
    pub first_nodes: Vec<&'a Node>,
}

pub(super) struct Blueprints {
    /// One for each zone.
    pub nodes: Vec<Node>,
    /// The labels that the autoscaler's template for an empty group lacks.
    pub unforeseen: Vec<Name>,
}

impl Surroundings<'_> {
    /// `size` is set for one size of a VirtualMachines pool.
    pub fn blueprints(
        &self,
        pool: &Name,
        record: Option<&AgentPoolRecord>,
        size: Option<&Name>,
        sample: Option<&Node>,
    ) -> Blueprints {
        let mut unforeseen = Vec::from_iter(size.map(|_| keys::LEGACY_AGENT_POOL.into()));
        let Some(record) = record else {
            let is_own = |shape: &&Node| shape.agent_pool() == Some(pool) && (size.is_none() || shape.size() == size);
            let mut nodes: Vec<Node> = self.cluster.memory.shapes.iter().filter(is_own).cloned().collect();
            if nodes.is_empty() && sample.is_none() {
                nodes.extend(size.map(|size| self.like_other_sizes(pool, size)).unwrap_or_default());
            }
            return Blueprints { nodes, unforeseen };
        };

        let numbered = record.zones.iter().filter(|zone| zone.parse::<u32>().is_ok());
        let mut zones: Vec<String> =
            numbered.filter_map(|zone| Some(format!("{}-{zone}", self.catalog.region.as_ref()?))).collect();
        if zones.is_empty() && sample.is_none() {
            zones.push(keys::NO_ZONE.to_owned());
        }
        let model = sample.cloned().unwrap_or_else(|| {
            let mut node = self.cloud.agent_node(record);
            let mut labels = (*node.metadata.labels).clone();
            for (key, value) in self.cluster_wide_labels().filter(|(key, _)| !node.metadata.labels.contains_key(*key)) {
                labels.insert(key.clone(), value.clone());
                unforeseen.push(key.clone());
            }
            node.metadata.labels = ArcIntern::new(labels);
            node
        });
        Blueprints { nodes: zones.iter().map(|zone| in_zone(&model, zone)).collect(), unforeseen }
    }

    /// Those that the platform has put on every pool alike.
    fn cluster_wide_labels(&self) -> impl Iterator<Item = (&Name, &Name)> {
        let labels = self.first_nodes.first().into_iter().flat_map(|node| node.metadata.labels.iter());
        labels.filter(|(key, value)| {
            keys::describes_cluster(key) && self.first_nodes.iter().all(|node| node.metadata.label(key) == Some(value))
        })
    }

    /// The sizes of one pool share its labels, taints and zones.
    fn like_other_sizes(&self, pool: &Name, size: &Name) -> Vec<Node> {
        let of_pool =
            self.cluster.nodes.values().map(|known| &known.node).filter(|node| node.agent_pool() == Some(pool));
        let mut siblings: Vec<&Node> = of_pool.collect();
        siblings.sort_by_key(|node| node.zone());
        siblings.dedup_by_key(|node| node.zone());

        let resized = |sibling: &Node| {
            let (own, room) = (|size: Option<&Name>| size.cloned().unwrap_or_default(), &sibling.status.allocatable);
            let max_pods = room.get(PODS).map(|pods| pods.units() as u32);
            let bare = |size: Name| self.cloud.agent_node(&AgentPoolRecord { size, max_pods, ..Default::default() });
            let (old, mut new) = (bare(own(sibling.size())), bare(size.clone()));

            // A label that differs between the two bare nodes comes with the size.
            let mut labels = (*sibling.metadata.labels).clone();
            labels.retain(|key, _| old.metadata.label(key) == new.metadata.label(key));
            let of_size = new.metadata.labels.iter().filter(|(key, value)| old.metadata.label(key) != Some(value));
            labels.extend(of_size.map(|(key, value)| (key.clone(), value.clone())));
            new.metadata.labels = ArcIntern::new(labels);
            new.spec.taints.clone_from(&sibling.spec.taints);
            let mut allocatable = (*new.status.allocatable).clone();
            if let Some((own, disk)) = allocatable.get_mut(STORAGE).zip(room.get(STORAGE)) {
                *own = *disk;
            }
            new.status.allocatable = ArcIntern::new(allocatable);
            new
        };
        siblings.into_iter().map(resized).collect()
    }
}

fn in_zone(node: &Node, zone: &str) -> Node {
    let (mut node, mut labels) = (node.clone(), (*node.metadata.labels).clone());
    labels.insert(keys::ZONE.into(), zone.into());
    labels.insert(keys::LEGACY_ZONE.into(), zone.into());
    labels.insert(keys::DISK_ZONE.into(), if zone == keys::NO_ZONE { "" } else { zone }.into());
    node.metadata.labels = ArcIntern::new(labels);
    node
}
