//! One pod before one pool: what a cause is a fact about.

use super::pod::demand::Demand;
use super::scheduler::Faults;
use super::world::World;
use super::world::agent_pool::AgentPool;
use super::world::node_pool::NodePoolModel;
use super::world::node_view::NodeView;
use crate::cloud::Cloud;
use crate::name::Name;
use crate::scheduling::Taint;

/// A pool's position in `World::node_pools` or `World::agent_pools`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PoolId {
    Karpenter(usize),
    Agent(usize),
}

impl PoolId {
    pub fn of_node_pool(world: &World, name: &str) -> Option<Self> {
        world.node_pools.iter().position(|pool| pool.name() == name).map(Self::Karpenter)
    }
}

/// A cause holds the names and settings that make it. Figures that move with the load are looked up here.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub world: &'a World<'a>,
    pub demand: &'a Demand,
    /// For each of `World::nodes`.
    pub node_faults: &'a [Faults],
    pub pool: Option<PoolId>,
}

impl<'a> Scene<'a> {
    pub fn before(self, pool: Option<PoolId>) -> Self {
        Self { pool, ..self }
    }

    pub fn node_pool(&self) -> Option<&'a NodePoolModel> {
        match self.pool? {
            PoolId::Karpenter(position) => Some(&self.world.node_pools[position]),
            PoolId::Agent(_) => None,
        }
    }

    pub fn agent_pool(&self) -> Option<&'a AgentPool<'a>> {
        match self.pool? {
            PoolId::Agent(position) => Some(&self.world.agent_pools[position]),
            PoolId::Karpenter(_) => None,
        }
    }

    pub fn pool_name(&self) -> Option<&'a Name> {
        self.node_pool().map(NodePoolModel::name).or(self.agent_pool().map(|pool| &pool.name))
    }

    pub fn pool_taints(&self) -> &'a [Taint] {
        self.node_pool()
            .map(NodePoolModel::taints)
            .or(self.agent_pool().map(|pool| &pool.taints[..]))
            .unwrap_or_default()
    }

    /// A node, with the filters that it fails.
    pub fn node(&self, name: &Name) -> Option<(&'a NodeView<'a>, Faults)> {
        self.world.node_position(name).map(|node| (&self.world.nodes[node], self.node_faults[node]))
    }

    pub fn cloud(&self) -> &'a dyn Cloud {
        self.node_pool().map_or(self.world.cloud(), |pool| self.world.cloud_of(pool))
    }
}
