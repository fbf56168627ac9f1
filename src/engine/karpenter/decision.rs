//! Karpenter's whole decision for one pod: validation, then relaxation over the pools in order.

use super::attempt::{Attempt, Tried};
use super::relaxation::{stages, with_first_preference};
use super::shortage::shortage_of;
use crate::engine::causes::Cause;
use crate::engine::causes::pod::{PreferenceMisleads, Refused};
use crate::engine::pod::demand::Demand;
use crate::engine::pool_fit::PoolFit;
use crate::engine::ranking::{Distance, Shortlist};
use crate::engine::scene::PoolId;
use crate::engine::world::World;
use crate::engine::world::node_pool::NodePoolModel;
use crate::name::Name;
use crate::scheduling::{Requirement, Requirements, Taint, keys};

pub struct Decision {
    /// One for each NodePool, in order.
    pub fits: Vec<PoolFit>,
    /// The pool that Karpenter would launch from.
    pub chosen: Option<PoolId>,
    /// Why a node from that pool would be of no use.
    pub misreading: Option<Cause>,
}

pub fn decide(world: &World, demand: &Demand) -> Decision {
    let pools = 0..world.node_pools.len();
    if let Some(refusal) = refusal(world, demand) {
        let fits = pools.map(|position| PoolFit::new(PoolId::Karpenter(position), vec![refusal.clone()])).collect();
        return Decision { fits, chosen: None, misreading: None };
    }

    let mut shortlist = Shortlist::default();
    let fit_next = |position: usize| {
        let fit = fit_without_preferences(world, demand, position, &shortlist);
        shortlist.add(&fit);
        fit
    };
    let mut fits: Vec<PoolFit> = pools.map(fit_next).collect();
    if !has_something_to_relax(world, demand) {
        let chosen =
            fits.iter().find(|fit| fit.surely_fits() || fails_after_planning(&fit.blockers)).map(|fit| fit.pool);
        return Decision { fits, chosen, misreading: None };
    }

    let Some((position, tried)) = relax(world, demand, &fits) else {
        for fit in fits.iter_mut().filter(|fit| fit.surely_fits()) {
            fit.blockers.push(PreferenceMisleads::HidesTerm.into());
        }
        return Decision { fits, chosen: None, misreading: None };
    };
    let (chosen, mut misreading) = (PoolId::Karpenter(position), None);
    if fails_after_planning(&tried.blockers) || fails_after_planning(&fits[position].blockers) {
        fits[position] = PoolFit { choices: tried.choices, ..PoolFit::new(chosen, tried.blockers) };
    } else if !fits[position].blockers.is_empty() {
        misreading = Some(PreferenceMisleads::ErasesSelector(world.node_pools[position].name().clone()).into());
        fits[position] = PoolFit { choices: tried.choices, ..PoolFit::new(chosen, Vec::new()) };
    }
    Decision { fits, chosen: Some(chosen), misreading }
}

/// Karpenter cuts a claim to its cheapest sizes once the pod is planned, and then tries no other pool.
fn fails_after_planning(blockers: &[Cause]) -> bool {
    matches!(blockers, [Cause::TooFewValues(too_few)] if too_few.is_among_cheapest)
}

/// Karpenter's checks before it tries any pool.
fn refusal(world: &World, demand: &Demand) -> Option<Cause> {
    let cloud = world.cloud_of(world.node_pools.first()?);
    let opts_out = |term: &Requirements| term.get(keys::NODE_POOL).is_some_and(Requirement::is_empty);
    if opts_out(&with_first_preference(&demand.terms[0], &demand.preferences)) {
        return Some(if opts_out(&demand.terms[0]) {
            Refused::OptedOut.into()
        } else {
            PreferenceMisleads::OptsOut.into()
        });
    }
    Refused::by_validation(cloud, demand.spec()).map(Cause::from)
}

fn has_something_to_relax(world: &World, demand: &Demand) -> bool {
    demand.terms.len() > 1
        || !demand.preferences.is_empty()
        || demand.topology.rules.iter().any(|rule| rule.preference.is_some())
        || world.node_pools.iter().any(|pool| pool.taints().iter().any(Taint::is_preference))
}

/// The pool's fit for the OR-ed term that comes nearest.
fn fit_without_preferences(world: &World, demand: &Demand, position: usize, shortlist: &Shortlist) -> PoolFit {
    let pool = &world.node_pools[position];
    let mut fit = PoolFit::new(PoolId::Karpenter(position), Vec::new());
    for (term, requirements) in demand.terms.iter().enumerate() {
        let attempt = Attempt {
            world,
            demand,
            term,
            requirements,
            soft_rules: &[],
            tolerates_preferences: true,
            count: term,
            shortlist,
            onto: None,
        };
        let mut tried = by_either_count(&attempt, pool);
        if tried.blockers.is_empty() {
            fit.choices.append(&mut tried.choices);
        }
        if term == 0 || Distance::of(&tried.blockers) < Distance::of(&fit.blockers) {
            fit.is_partial = tried.is_partial;
            std::mem::swap(&mut fit.blockers, &mut tried.blockers);
        }
        fit.by_other_terms.append(&mut tried.blockers);
    }

    fit.is_opaque = !pool.has_known_sizes;
    if fit.blockers.is_empty() {
        fit.shortage = shortage_of(world, pool, &fit.choices);
    }
    fit
}

/// Karpenter counts spread anew once the pod tolerates `PreferNoSchedule`, and only then tries pools with such taints.
fn by_either_count(attempt: &Attempt, pool: &NodePoolModel) -> Tried {
    let (demand, terms) = (attempt.demand, attempt.demand.terms.len());
    let first = attempt.on(pool);
    if attempt.term + 1 < terms || !demand.topology.recounts_after(terms) {
        return first;
    }
    let comes_last =
        pool.taints().iter().any(|taint| taint.is_preference() && !taint.is_tolerated(&demand.spec().tolerations));
    if first.blockers.is_empty() && !comes_last { first } else { Attempt { count: terms, ..*attempt }.on(pool) }
}

/// Returns the first pool that works.
fn relax(world: &World, demand: &Demand, fits: &[PoolFit]) -> Option<(usize, Tried)> {
    let shortlist = Shortlist::default();
    stages(demand).find_map(|stage| first_that_works(&stage.attempt(world, demand, &shortlist), fits))
}

fn first_that_works(attempt: &Attempt, fits: &[PoolFit]) -> Option<(usize, Tried)> {
    // A preference only narrows, so a blocked pool stays blocked, unless it turns a selector into "unset".
    let term = &attempt.demand.terms[attempt.term];
    let is_erased = |(key, narrowed): (&Name, &Requirement)| {
        narrowed.allows_absence() && term.get(key).is_some_and(|own| !own.allows_absence())
    };
    let loosens = attempt.requirements.iter().any(is_erased);

    let may_work = |fit: &PoolFit| fit.is_clear() || fails_after_planning(&fit.blockers);

    let pools = attempt.world.node_pools.iter().enumerate();
    pools.filter(|(position, pool)| pool.has_known_sizes && (loosens || may_work(&fits[*position]))).find_map(
        |(position, pool)| {
            let tried = attempt.on(pool);
            let works = tried.blockers.is_empty() && shortage_of(attempt.world, pool, &tried.choices).is_none();
            (works || fails_after_planning(&tried.blockers)).then_some((position, tried))
        },
    )
}

#[cfg(test)]
mod tests {
    use crate::api::Reason;
    use crate::engine::testing::*;

    #[test]
    fn too_few_values_among_the_cheapest_sizes_end_the_search_at_that_pool() {
        let outcome = |families: u32, pod: Value| {
            let rule = json!({"key": "karpenter.azure.com/sku-family", "operator": "Exists", "minValues": families});
            let first = node_pool("first", &[rule, one_of("kubernetes.io/arch", &["amd64", "arm64"])])
                .with_spec(json!({"weight": 10}));
            diagnose([system_node(), first, node_pool("second", &[])], pod)
        };
        let preference = json!([{"weight": 1, "preference": {"matchExpressions": [one_of(ZONE, &["eastus-1"])]}}]);
        let preference = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preference}});
        for pod in [pod("web", "1"), pod("web", "1").with_spec(json!({"affinity": preference}))] {
            assert_eq!(outcome(5, pod.clone()).headline(), (Reason::ProvisionerSilent, "first"));
            assert_eq!(outcome(10, pod.clone()).headline(), (Reason::MinValuesNotMet, "first"));
            assert_eq!(outcome(40, pod).headline(), (Reason::ProvisionerSilent, "second"));
        }
    }
}
