//! What one pod meets in an edited world, and how far such a trial can be trusted.

use super::crowd::Like;
use crate::api::Reason;
use crate::engine::causes::Cause;
use crate::engine::pod::history::PodHistory;
use crate::engine::pool_fit::PoolFit;
use crate::engine::root_cause::RootCause;
use crate::engine::scene::PoolId;
use crate::engine::scheduler::Faults;
use crate::engine::simulation::Simulation;
use crate::engine::world::World;
use crate::engine::world::pool_fault::PoolFault;
use crate::name::Name;
use crate::objects::PodSpec;

/// For each object that may be edited.
const MOST_TRIALS: usize = 10;
/// Each trial counts the running pods anew for each spread and affinity rule, so a pod with many gets fewer trials.
const MOST_COUNTS: usize = 40;
/// A rule that reaches into other namespaces may count every pod of the cluster.
const COUNTS_OF_WIDE_RULE: usize = 4;

pub(super) struct Outcome {
    pub simulation: Simulation,
    pub is_clear: bool,
    /// What is in the way next, in the edited pool if there is one.
    pub cause: Cause,
    pub pool: Option<PoolId>,
}

impl Outcome {
    pub fn of(world: &World, like: &Like, edited_pool: Option<&Name>) -> Self {
        let simulation = Simulation::new(world, like.shape.clone());
        let root = RootCause::find(world, &simulation, &PodHistory::fresh());
        // A size whose label we do not know is given the benefit of the doubt, which proves nothing.
        let rests_on_a_guess = |fit: &PoolFit| {
            let mut wanted = simulation.demand.terms.iter().flat_map(|term| term.iter());
            wanted.any(|(key, _)| fit.choices.iter().any(|choice| world.catalog.is_guessing(key, &choice.sizes)))
        };
        let fit = root.pool.and_then(|pool| simulation.fit(pool));
        let gets_new_node = root.cause.reason() == Reason::NodeOnItsWay
            && fit.is_some_and(|fit| fit.surely_fits() && !rests_on_a_guess(fit));
        let fits_a_node = |(node, faults)| faults == &Faults::NONE && like.passed_over.binary_search(&node).is_err();
        let is_clear = gets_new_node || simulation.node_faults.iter().enumerate().any(fits_a_node);

        let edited = edited_pool.and_then(|name| simulation.fit(PoolId::of_node_pool(world, name)?));
        let there = edited.and_then(|fit| Some((fit.causes().next()?.clone(), Some(fit.pool))));
        let (cause, pool) = there.unwrap_or((root.cause, root.pool));
        Self { simulation, is_clear, cause, pool }
    }
}

pub(super) fn sees_a_way(simulation: &Simulation, reason: Reason) -> bool {
    simulation.defect.is_none()
        && simulation.demand.volumes.fault.is_none()
        && simulation.fits.iter().any(PoolFit::surely_fits)
        && !matches!(reason, Reason::NotSeenByScheduler | Reason::DaemonSetPodDoesNotFit)
}

/// Whether only the cloud or a new node can say that an edit has removed it.
pub(super) fn is_beyond_the_model(cause: &Cause) -> bool {
    match cause {
        Cause::LaunchFailing(failing) => !failing.lead.marks_offerings(),
        Cause::NewNode(_) | Cause::PoolSkipped(PoolFault::ClassNotReady(..)) => true,
        _ => false,
    }
}

pub(super) fn trials_for(spec: &PodSpec) -> usize {
    let rules = [&spec.affinity.pod_affinity, &spec.affinity.pod_anti_affinity];
    let preferred = rules.iter().flat_map(|rules| &rules.preferred).map(|term| &term.pod_affinity_term);
    let terms = rules.iter().flat_map(|rules| &rules.required).chain(preferred);
    let is_wide = terms.map(|term| term.namespace_selector.is_some() || !term.namespaces.is_empty());
    let counts: usize = is_wide.map(|is_wide| if is_wide { COUNTS_OF_WIDE_RULE } else { 1 }).sum();
    (MOST_COUNTS / (counts + spec.topology_spread_constraints.len()).max(1)).min(MOST_TRIALS)
}
