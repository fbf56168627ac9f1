//! Karpenter deletes a claim at once when the cloud has nothing for it. The pool then looks idle, or about to launch.

use super::doubt::may_know_better;
use crate::api::{Confidence, Reason};
use crate::cluster::{Failure, PendingPod};
use crate::engine::causes::Cause;
use crate::engine::causes::launch::LaunchFailing;
use crate::engine::causes::overlay::OverlayFails;
use crate::engine::causes::provisioner::{LaunchProgress, OnItsWay, Silent};
use crate::engine::causes::supply::{NothingOnOffer, Shortage};
use crate::engine::pod::history::PodHistory;
use crate::engine::pool_fit::PoolFit;
use crate::engine::scene::{PoolId, Scene};
use crate::engine::world::World;
use crate::engine::world::supply::{Mark, is_in_effect};

/// Oldest first.
pub fn failures_on_pod(world: &World, pending: &PendingPod) -> Vec<Failure> {
    let mut failures = world.cluster.failures_on_pod(&pending.pod.metadata);
    failures.retain(|failure| is_in_effect(world.cluster, &world.clock, failure));
    failures
}

/// A deeper cause than `found`, and its pool. `on_pod` are the failures that only the pod's own events tell of.
pub fn behind_vanished_claims(
    at: &Scene,
    fits: &[PoolFit],
    found: &Cause,
    history: &PodHistory,
    on_pod: &[Failure],
) -> Option<(Cause, PoolId)> {
    if let Some(failing) = of_unlisted_size(at, found, history, on_pod) {
        return Some((failing.into(), at.pool?));
    }
    let is_idle = matches!(
        found,
        Cause::Silent(Silent::Karpenter)
            | Cause::OnItsWay(OnItsWay::Expected)
            | Cause::Shortage(Shortage::NothingOnOffer(_))
            | Cause::KarpenterRefuses(_)
    );
    let is_trying = matches!(found, Cause::OnItsWay(OnItsWay::Claim { progress: LaunchProgress::Requested, .. }));
    if !is_idle && !is_trying && found.reason() != Reason::OfferingsUnavailable {
        return None;
    }

    let (world, catalog) = (at.world, &at.world.catalog);
    let last_failed = on_pod.last().and_then(|latest| PoolId::of_node_pool(world, &latest.pool));
    let pool = last_failed.filter(|_| !is_trying).or(at.pool)?;
    let fit = fits.iter().find(|fit| fit.pool == pool && fit.blockers.iter().all(|blocker| !blocker.is_certain()))?;
    let at = &at.before(Some(pool));
    let name = at.node_pool()?.name();
    let bears = |failure: &&Failure| Mark::new(catalog, failure).touches(name, &fit.choices);
    let (empty_handed, errors): (Vec<&Failure>, Vec<&Failure>) =
        on_pod.iter().filter(bears).partition(|failure| failure.reason() == Reason::OfferingsUnavailable);

    // After one failure that leaves other offerings, the next attempt is progress.
    let may_pass = is_trying && matches!(errors[..], [only] if only.marks_offerings());
    if let Some(mut failing) = LaunchFailing::new(errors, Confidence::Confirmed).filter(|_| !may_pass) {
        failing.is_only_on_pod = true;
        return Some((failing.needing(catalog, &fit.choices).into(), pool));
    }

    let mut shared = world.supply.marks.iter().map(|mark| mark.failure);
    let finds_no_size = !empty_handed.is_empty()
        || shared.any(|failure| {
            failure.pool == *name && failure.reason() == Reason::OfferingsUnavailable && history.waited_through(failure)
        });
    if finds_no_size && let Some(overlay) = OverlayFails::not_at_launch(at) {
        return Some((overlay.into(), pool));
    }
    let example = fit.choices.first().and_then(|choice| catalog.example(&choice.sizes));
    let nothing = NothingOnOffer { example: example.map(|size| size.name.clone()), is_pool_emptied: false };
    (!empty_handed.is_empty()).then(|| (Shortage::NothingOnOffer(nothing).into(), pool))
}

/// The catalog has no size for the pod, and the pool has failed to launch one that the catalog lacks.
fn of_unlisted_size(at: &Scene, found: &Cause, history: &PodHistory, on_pod: &[Failure]) -> Option<Box<LaunchFailing>> {
    if !matches!(found, Cause::NoSizeMatches(_) | Cause::TooLarge(_)) || !may_know_better(found, at, history) {
        return None;
    }
    let (world, pool) = (at.world, at.pool_name()?);
    let is_unlisted = |failure: &&Failure| {
        failure.pool == *pool && failure.size.as_ref().is_some_and(|size| world.catalog.size(size).is_none())
    };
    let shared = world.supply.marks.iter().map(|mark| mark.failure);
    let mut failing = LaunchFailing::new(shared.chain(on_pod).filter(is_unlisted), Confidence::Derived)?;
    failing.is_only_on_pod = on_pod.contains(&failing.lead);
    Some(failing)
}
