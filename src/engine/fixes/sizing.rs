//! More of the same: the figure of a limit, a pool's count, a quota or a subnet that would do for all who wait.

use super::draft::Draft;
use super::edit::{Proposal, Step};
use super::rise::{CountRise, QuotaRise, Rise};
use crate::api::Reason;
use crate::cloud::{Quota, Size, Usage};
use crate::engine::causes::Cause;
use crate::engine::causes::agent_pool::higher_max_of_siblings;
use crate::engine::causes::launch::LaunchFailing;
use crate::engine::causes::supply::{QuotaSpent, Shortage};
use crate::engine::packing::{Batch, Ceiling, figure_needed};
use crate::engine::scene::{PoolId, Scene};
use crate::name::Name;

const PODS_PER_SPARE: usize = 8;

pub(super) fn propose(cause: &Cause, at: &Scene, draft: &Draft) -> Option<Proposal> {
    let rise = match (cause, at.pool?) {
        (Cause::LimitReached(limit), PoolId::Karpenter(pool)) => {
            sized(draft, &Ceiling::Limit { pool, resource: limit.resource.clone() })
        }
        (Cause::Crowded(_), PoolId::Agent(pool)) if !at.world.agent_pools[pool].is_autoscaled() => {
            sized(draft, &Ceiling::Count(pool))
        }
        (Cause::AtMaxCount(full), PoolId::Agent(pool)) if full.is_max_known => {
            let Rise::Count(rise) = sized(draft, &Ceiling::Count(pool))? else { return None };
            // Spread workloads grow only as far as the lowest of the zones' pools.
            let level = higher_max_of_siblings(at.world, &at.world.agent_pools[pool]).unwrap_or(0);
            Some(Rise::Count(CountRise { to: rise.to.max(level), ..rise }))
        }
        (Cause::Shortage(Shortage::Quota(spent)), _) => of_known_quota(draft, spent),
        (Cause::Shortage(Shortage::Subnet(short)), _) => {
            sized(&forgiving(draft, Reason::SubnetFull, None), &Ceiling::Subnet(short.subnet.id.clone()))
        }
        (Cause::LaunchFailing(failing), _) if failing.reason() == Reason::SubnetFull => {
            Some(Rise::Subnet { name: failing.subnet(at).map(Name::from), lacking: None })
        }
        (Cause::LaunchFailing(failing), _) => match failing.spent_quota(at) {
            Some(spent) => of_known_quota(draft, &spent),
            None => of_refusal(draft, failing, at),
        },
        _ => None,
    };
    Some(Step::More.by(rise?))
}

fn forgiving<'c>(draft: &Draft<'c>, reason: Reason, size: Option<&Size>) -> Draft<'c> {
    Draft::new(draft.world.forgiving(reason, size), &draft.likes)
}

/// kube-scheduler does not follow the provisioner's plan, and leaves gaps between pods of several sizes.
fn with_slack(draft: &Draft) -> Vec<Batch> {
    let mut batches = draft.batches();
    if batches.iter().any(|batch| batch.shape.spec.requests() != batches[0].shape.spec.requests()) {
        batches[0].count += batches.iter().map(|batch| batch.count).sum::<usize>().div_ceil(PODS_PER_SPARE);
    }
    batches
}

/// `None` if no higher figure would be used.
fn sized(draft: &Draft, ceiling: &Ceiling) -> Option<Rise> {
    let to = figure_needed(&draft.world, with_slack(draft), ceiling);
    (to > ceiling.balance(&draft.world).1).then(|| Rise::of(&draft.world, ceiling, to))
}

fn of_known_quota(draft: &Draft, spent: &QuotaSpent) -> Option<Rise> {
    let draft = forgiving(draft, Reason::QuotaExceeded, Some(&spent.size));
    let Rise::Quota(rise) = sized(&draft, &Ceiling::Quota(spent.quota.name.clone()))? else { return None };
    Some(Rise::Quota(QuotaRise { refused: Some(spent.size.clone()), ..rise }))
}

/// Without the cloud's figures, the vCPUs of the nodes that the refusal holds back.
fn of_refusal(draft: &Draft, failing: &LaunchFailing, at: &Scene) -> Option<Rise> {
    let (error, refused) = (&failing.lead.error, failing.size(at));
    let (name, family) = match error.quota.as_ref()? {
        Quota::Regional => (Some(Usage::REGIONAL.into()), None),
        Quota::Spot => (Some(Usage::SPOT.into()), None),
        Quota::Family(_) => {
            let family = refused.and_then(|size| size.quota_family.non_empty()).or(failing.quota_family(at));
            (family.cloned(), family)
        }
    };
    let plan = forgiving(draft, Reason::QuotaExceeded, refused).plan();
    let sizes = plan.nodes.iter().filter_map(|(node, count)| Some((at.world.cloud().size(&node.size)?, *count)));
    let drawing = sizes.filter(|(size, _)| family.is_none_or(|family| size.is_of_family(family)));
    let vcpus: i64 = drawing.map(|(size, count)| i64::from(size.vcpus) * count as i64).sum();

    let (by, to) = match error.quota_figures() {
        Some([limit, used, asked]) => {
            let to = used.saturating_add(vcpus.max(asked));
            (to.saturating_sub(limit), Some(to))
        }
        None => (vcpus, None),
    };
    (vcpus > 0 && by > 0).then(|| Rise::Quota(QuotaRise { name, by, to, refused: refused.cloned() }))
}
