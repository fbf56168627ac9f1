//! Why a NodePool that admits a pod has made no claim for it.

use jiff::{SignedDuration, Timestamp};

use crate::api::{Confidence, Reason};
use crate::cluster::{Failure, Origin};
use crate::engine::causes::Cause;
use crate::engine::causes::launch::LaunchFailing;
use crate::engine::causes::provisioner::{KarpenterRefuses, OnItsWay, Silent, Stalled};
use crate::engine::causes::supply::{NothingOnOffer, Shortage};
use crate::engine::pod::history::{PodHistory, STILL_CURRENT};
use crate::engine::pool_fit::PoolFit;
use crate::engine::world::World;
use crate::engine::world::node_pool::NodePoolModel;
use crate::messages::karpenter::Refusal;
use crate::objects::NodeClaim;

/// Karpenter's next round starts within ten seconds, so one failure that leaves other offerings is no answer yet.
const NEXT_ROUND: SignedDuration = SignedDuration::from_secs(20);
/// A healthy claim gets its provider ID well within this.
const USUAL_LAUNCH: SignedDuration = SignedDuration::from_secs(45);

pub fn follow_pool(world: &World, pool: &NodePoolModel, fit: &PoolFit, history: &PodHistory) -> Cause {
    if let Some(shortage) = &fit.shortage {
        return shortage.clone();
    }
    let marks = world.supply.marks.iter().filter(|mark| mark.touches(pool.name(), &fit.choices));
    let mut failures: Vec<&Failure> = marks.map(|mark| mark.failure).collect();

    let is_news = |at: Timestamp| Some(at) >= world.configured_at && !world.clock.elapsed(at, STILL_CURRENT);
    let is_pool_emptied = world.cluster.events.emptied(pool.name()).is_some_and(|note| is_news(note.last_seen))
        || failures
            .iter()
            .any(|failure| failure.reason() == Reason::OfferingsUnavailable && is_news(failure.last_seen));
    let refusal = history.refusal.as_ref().map(|text| Refusal::parse(text, pool.name()));
    let finds_nothing =
        is_pool_emptied || matches!(refusal, Some(Refusal::TooLarge | Refusal::NoInstanceType | Refusal::Other));

    failures.retain(|failure| bears_on_pod(failure, pool, fit, history, finds_nothing));
    if let Some(failed) = after_failures(world, fit, history, &failures, finds_nothing) {
        return failed;
    }

    // All that is left in `blockers` rests on a size that the catalog lacks.
    let doubtful = fit.blockers.first();
    if let Some(doubtful) = doubtful.filter(|_| finds_nothing) {
        return doubtful.clone();
    }
    if let Some(claim) = halting_claim(world) {
        return Stalled::by(world.cluster, claim.name()).into();
    }
    if let Some(refusal) = refusal.filter(|_| !finds_nothing || fit.is_opaque) {
        return KarpenterRefuses(refusal).into();
    }
    if finds_nothing {
        let example = fit.choices.first().and_then(|choice| world.catalog.example(&choice.sizes));
        return Shortage::NothingOnOffer(NothingOnOffer {
            example: example.map(|size| size.name.clone()),
            is_pool_emptied,
        })
        .into();
    }

    let has_settled = world.configured_at.is_none_or(|at| world.clock.elapsed(at, world.timing.silent_after));
    match doubtful {
        Some(doubtful) => doubtful.clone(),
        None if history.overdue && has_settled => Silent::Karpenter.into(),
        None => OnItsWay::Expected.into(),
    }
}

/// `finds_nothing` says that Karpenter has lately found no size for the pod in this pool.
fn bears_on_pod(
    failure: &Failure,
    pool: &NodePoolModel,
    fit: &PoolFit,
    history: &PodHistory,
    finds_nothing: bool,
) -> bool {
    match failure.reason() {
        Reason::OfferingsUnavailable => false,
        _ if !failure.marks_offerings() => true,
        // Without sizes to go by, only the pool's own failures can be tied to the pod.
        _ if fit.choices.is_empty() => failure.pool == *pool.name(),
        // Sizes remain for the pod, so what another pool failed to get is not what holds it up.
        _ if !failure.pool.is_empty() && failure.pool != *pool.name() => history.was_nominated_to(&failure.object),
        _ => finds_nothing || history.waited_through(failure),
    }
}

fn after_failures(
    world: &World,
    fit: &PoolFit,
    history: &PodHistory,
    failures: &[&Failure],
    finds_nothing: bool,
) -> Option<Cause> {
    if let [only] = failures
        && (only.origin, only.count) == (Origin::Operation, 1)
        && !finds_nothing
        && !world.clock.elapsed(only.last_seen, NEXT_ROUND)
    {
        return Some(OnItsWay::Retry(Box::new((*only).clone())).into());
    }
    let was_nominated = failures.iter().any(|failure| history.was_nominated_to(&failure.object));
    let link = if was_nominated { Confidence::Confirmed } else { Confidence::Derived };
    Some(LaunchFailing::new(failures.iter().copied(), link)?.needing(&world.catalog, &fit.choices).into())
}

fn halting_claim<'c>(world: &World<'c>) -> Option<&'c NodeClaim> {
    let halts =
        |claim: &&NodeClaim| claim.launch_error().is_some() || world.clock.elapsed(claim.created(), USUAL_LAUNCH);
    world.launches.unlaunched.iter().copied().filter(halts).min_by_key(|claim| claim.created())
}
