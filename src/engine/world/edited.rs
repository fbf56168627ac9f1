//! Copies of the world with one thing changed, on which fixes are tried.

use std::rc::Rc;

use super::World;
use super::agent_pool::AgentPool;
use super::blueprints::Surroundings;
use crate::api::Reason;
use crate::cloud::{AgentPoolRecord, Size};
use crate::name::Name;
use crate::objects::{Key, NodeClass, NodePool, PodSpec};

impl World<'_> {
    /// What the provisioners said before speaks of another configuration.
    fn reconfigured(&self) -> Self {
        Self { configured_at: Some(self.clock.now()), ..self.clone() }
    }

    /// In place of the one of its name, if there is one.
    pub(in crate::engine) fn with_pool(&self, pool: NodePool) -> Self {
        let mut world = self.reconfigured();
        world.node_pools.retain(|model| *model.name() != pool.metadata.name);
        world.node_pools.push(self.model(pool, None));
        world.sort_pools();
        world
    }

    pub(in crate::engine) fn with_class(&self, class: &NodeClass) -> Self {
        let mut world = self.reconfigured();
        for model in world.node_pools.iter_mut().filter(|model| *model.class_name() == class.metadata.name) {
            *model = self.model(model.pool.clone(), Some(class));
        }
        world
    }

    pub(in crate::engine) fn with_daemon(&self, daemon_set: &Key, spec: PodSpec) -> Self {
        let mut world = Self { daemons: Rc::new(self.daemons.with(daemon_set, spec)), ..self.reconfigured() };
        world.node_pools = self.node_pools.iter().map(|model| world.model(model.pool.clone(), None)).collect();
        world
    }

    /// It comes last.
    pub(in crate::engine) fn with_agent_pool(&self, record: &AgentPoolRecord) -> Self {
        let first_nodes = self.agent_pools.iter().filter_map(|pool| Some(self.nodes[*pool.nodes.first()?].node));
        let (cluster, cloud, catalog) = (self.cluster, self.cloud(), &*self.catalog);
        let around = Surroundings { cluster, cloud, catalog, first_nodes: first_nodes.collect() };
        let mut world = self.clone();
        Rc::make_mut(&mut world.agent_pools).push(AgentPool::planned(record, &around));
        world
    }

    pub(in crate::engine) fn with_uncordoned(&self, nodes: &[Name]) -> Self {
        let mut world = self.clone();
        for position in nodes.iter().filter_map(|node| self.node_position(node)) {
            Rc::make_mut(&mut world.nodes)[position].uncordon();
        }
        world
    }

    /// As if the cloud no longer refused this size, or any, for this reason.
    pub(in crate::engine) fn forgiving(&self, reason: Reason, size: Option<&Size>) -> Self {
        let size = size.and_then(|size| self.catalog.position(&size.name));
        Self { forgiven: Some(reason), supply: Rc::new(self.supply.forgiving(reason, size)), ..self.reconfigured() }
    }
}
