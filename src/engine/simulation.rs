//! What the scheduler would do with one shape of pod on every node, and each provisioner with every pool.

use std::rc::Rc;

use super::causes::Cause;
use super::causes::pod::PodFault;
use super::pod::demand::Demand;
use super::pod::shape::Shape;
use super::pool_fit::PoolFit;
use super::scene::{PoolId, Scene};
use super::scheduler::{Faults, faults_of_all};
use super::world::World;
use super::world::node_view::NodeView;
use super::{agent, karpenter, ranking};

pub struct Simulation {
    pub demand: Demand,
    /// What is wrong with the pod itself, whatever the pool.
    pub defect: Option<Cause>,
    /// The pool that the pod was meant for comes first.
    pub fits: Vec<PoolFit>,
    /// For each of `World::nodes`.
    pub node_faults: Vec<Faults>,
}

impl Simulation {
    pub fn new(world: &World, shape: Rc<Shape>) -> Self {
        Self::of(world, Demand::new(world, shape))
    }

    pub fn of(world: &World, demand: Demand) -> Self {
        let node_faults = faults_of_all(world, &demand);
        let scene = Scene { world, demand: &demand, node_faults: &node_faults, pool: None };

        let karpenter::Decision { mut fits, chosen, misreading } = karpenter::decide(world, &demand);
        let rules_out_node_pools =
            !fits.is_empty() && fits.iter().all(|fit| fit.blockers.iter().any(Cause::is_about_labels));
        let is_pinned = world.has_karpenter && (demand.names_agent_pool() || rules_out_node_pools);
        fits.extend((0..world.agent_pools.len()).map(|position| agent::fit(&scene, position, is_pinned)));
        ranking::sort(&scene, &mut fits, chosen);

        let defect = PodFault::contradiction(&demand).map(Cause::from).or(misreading);
        Self { demand, defect, fits, node_faults }
    }

    pub fn scene<'a>(&'a self, world: &'a World<'a>, pool: Option<PoolId>) -> Scene<'a> {
        Scene { world, demand: &self.demand, node_faults: &self.node_faults, pool }
    }

    pub fn fit(&self, pool: PoolId) -> Option<&PoolFit> {
        self.fits.iter().find(|fit| fit.pool == pool)
    }

    pub fn fitting_node(&self) -> Option<usize> {
        self.node_faults.iter().position(|faults| *faults == Faults::NONE)
    }

    /// The nodes by pool and zone, each with the filters that it fails. The groups that come closest are first.
    pub fn closest_node_groups<'a>(
        &'a self,
        world: &'a World,
    ) -> impl Iterator<Item = Vec<(&'a NodeView<'a>, Faults)>> {
        let members = |group: &'a Vec<usize>| group.iter().map(|node| (&world.nodes[*node], self.node_faults[*node]));
        let mut groups: Vec<&Vec<usize>> = world.node_groups.iter().collect();
        groups.sort_by_cached_key(|group| members(group).map(|(_, faults)| (!faults.admits(), faults.count())).min());
        groups.into_iter().map(move |group| members(group).collect())
    }
}
