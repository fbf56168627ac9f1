//! What `check` asks beyond one pod's diagnosis: whether a NodePool would ever take it, and whether a pool can launch at all.

use std::rc::Rc;

use internment::ArcIntern;

use super::causes::Cause;
use super::causes::sizes::{NoSizeMatches, SizeGap};
use super::pod::shape::Shape;
use super::pod::topology::{Rule, RuleKind};
use super::pool_fit::PoolFit;
use super::scene::PoolId;
use super::simulation::Simulation;
use super::world::World;
use super::world::node_pool::NodePoolModel;
use crate::api::Reason;
use crate::objects::{Pod, PodSpec};
use crate::scheduling::{Resources, Toleration, keys};

pub struct Prospects {
    pub has_node_pool: bool,
    /// It must be near another pod, and we have seen none such.
    pub lacks_companion: bool,
}

impl Prospects {
    pub fn of(world: &World, simulation: &Simulation) -> Self {
        let could_launch = |fit: &PoolFit| {
            let never_helps = |blocker: &Cause| !blocker.concerns_pool() || blocker.reason() == Reason::PodTooLarge;
            matches!(fit.pool, PoolId::Karpenter(_)) && fit.admits() && !fit.blockers.iter().any(never_helps)
        };
        Self {
            has_node_pool: simulation.fits.iter().any(could_launch),
            lacks_companion: simulation.demand.topology.hard_rules().any(|rule| lacks_companion(world, rule)),
        }
    }
}

/// Tries a pod that asks for nothing and tolerates everything.
pub fn simulate_any_pod(world: &World) -> Simulation {
    let tolerations = vec![Toleration { operator: "Exists".into(), ..Toleration::default() }];
    let pod = Pod { spec: ArcIntern::new(PodSpec { tolerations, ..PodSpec::default() }), ..Pod::default() };
    Simulation::new(world, Rc::new(Shape::of(world, &pod)))
}

/// `fit` is the pool's in `simulate_any_pod`.
pub fn why_pool_launches_nothing(world: &World, pool: &NodePoolModel, fit: &PoolFit) -> Vec<Cause> {
    let is_its_fault = |cause: &&Cause| match cause.reason() {
        // A limit that nodes have used up is a pool at work, and is only warned about.
        Reason::NodePoolLimitReached => pool.usage == Resources::default(),
        reason => reason != Reason::PodAffinityUnsatisfiable,
    };
    let with_its_like = |cause: &Cause| match cause {
        Cause::NoSizeMatches(first) if first.gap == SizeGap::NoSuchValue => {
            let others = NoSizeMatches::all_impossible(world, pool).into_iter().filter(|own| own.key != first.key);
            [cause.clone()].into_iter().chain(others.map(|own| Box::new(own).into())).collect()
        }
        _ => vec![cause.clone()],
    };
    fit.causes().filter(is_its_fault).flat_map(with_its_like).filter(Cause::is_certain).collect()
}

/// With a key that no node has or would have, another pod would not help.
fn lacks_companion(world: &World, rule: &Rule) -> bool {
    let has_domains = rule.key == keys::HOSTNAME
        || world.node_labels.domains(&rule.key).next().is_some()
        || !rule.karpenter_counts(0).is_empty();
    rule.kind == RuleKind::Affinity && rule.counts.is_empty() && has_domains
}
