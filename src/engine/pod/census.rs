//! Counts running pods by node, and sums the counts by topology domain.

use foldhash::HashMap;

use crate::cluster::Footprint;
use crate::cluster::NodeSet;
use crate::engine::world::World;
use crate::name::Name;

/// For each of `World::nodes`.
pub struct Census(Vec<u32>);

impl Census {
    pub fn of<'a>(world: &World, pods: impl IntoIterator<Item = (&'a Footprint, &'a [Name])>) -> Self {
        let mut counts = vec![0; world.nodes.len()];
        let hosts = pods.into_iter().flat_map(|(_, nodes)| nodes);
        hosts.filter_map(|name| world.node_position(name)).for_each(|node| counts[node] += 1);
        Self(counts)
    }

    /// The pods on these nodes, for each domain that has one of the nodes.
    pub fn by_domain<'w>(
        &self,
        world: &'w World,
        key: &Name,
        nodes: &NodeSet,
    ) -> impl Iterator<Item = (&'w Name, u32)> {
        world.node_labels.domains(key).filter_map(|(domain, members)| {
            let counts = members.filter(|node| nodes.contains(*node)).map(|node| self.0[node]);
            Some((domain, counts.reduce(|sum, count| sum + count)?))
        })
    }

    /// The domains that have any of the pods.
    pub fn occupied(&self, world: &World, key: &Name) -> HashMap<Name, u32> {
        let all = world.node_labels.all();
        self.by_domain(world, key, &all)
            .filter(|(_, count)| *count > 0)
            .map(|(domain, count)| (domain.clone(), count))
            .collect()
    }
}
