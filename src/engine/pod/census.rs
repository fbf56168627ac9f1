//! Counts running pods by node, and sums the counts by topology domain.

use foldhash::HashMap;

use crate::cluster::Footprint;
use crate::cluster::NodeSet;
use crate::engine::world::World;
use crate::name::Name;
use crate::scheduling::LabelSelector;

/// Looking up one node's label takes about as long as passing this many nodes in the index.
const COST_OF_LOOKUP: usize = 20;

pub struct Census {
    /// For each of `World::nodes`.
    counts: Vec<u32>,
    /// The nodes that have any.
    hosts: Vec<usize>,
}

impl Census {
    pub fn of<'a>(world: &World, pods: impl IntoIterator<Item = (&'a Footprint, &'a [Name])>) -> Self {
        let (mut counts, mut hosts) = (vec![0; world.nodes.len()], Vec::new());
        for node in pods.into_iter().flat_map(|(_, nodes)| nodes).filter_map(|name| world.node_position(name)) {
            hosts.extend((counts[node] == 0).then_some(node));
            counts[node] += 1;
        }
        Self { counts, hosts }
    }

    /// Of a namespace's pods that are selected and not terminating.
    pub fn of_staying(world: &World, namespace: &Name, selector: &Option<LabelSelector>) -> Self {
        let count = || {
            let selected = world.cluster.placed.selected(namespace, selector.as_ref());
            Self::of(world, selected.into_iter().filter(|(pod, _)| !pod.terminating)).counts
        };
        let counts = world.counted_once(namespace, selector, count);
        Self { hosts: (0..counts.len()).filter(|node| counts[*node] > 0).collect(), counts }
    }

    /// The pods on these nodes, for each domain that has one of the nodes.
    pub fn by_domain<'w>(
        &self,
        world: &'w World,
        key: &Name,
        nodes: &NodeSet,
    ) -> impl Iterator<Item = (&'w Name, u32)> {
        world.node_labels.domains(key).filter_map(|(domain, members)| {
            let counts = members.filter(|node| nodes.contains(*node)).map(|node| self.counts[node]);
            Some((domain, counts.reduce(|sum, count| sum + count)?))
        })
    }

    /// The domains that have any of the pods.
    pub fn occupied(&self, world: &World, key: &Name) -> HashMap<Name, u32> {
        if self.hosts.len() * COST_OF_LOOKUP < self.counts.len() {
            let mut domains: HashMap<Name, u32> = HashMap::default();
            for node in &self.hosts {
                let Some(domain) = world.nodes[*node].node.metadata.labels.get(key) else { continue };
                *domains.entry(domain.clone()).or_default() += self.counts[*node];
            }
            return domains;
        }
        let all = world.node_labels.all();
        self.by_domain(world, key, &all)
            .filter(|(_, count)| *count > 0)
            .map(|(domain, count)| (domain.clone(), count))
            .collect()
    }
}
