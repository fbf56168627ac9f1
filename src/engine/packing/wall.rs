//! What stops a batch's next pod.

use std::rc::Rc;

use super::claim::{Applicant, Claim};
use super::gate::Closed;
use super::ledger::{Ceiling, charges_in_node_pool};
use super::market::{Budget, Market};
use super::member::{Grower, Member};
use super::scale_up::ScaleSets;
use crate::api::Reason;
use crate::engine::causes::Cause;
use crate::engine::causes::agent_pool::{SeesNoFit, TemplateFlaw};
use crate::engine::causes::sizes::TooFewValues;
use crate::engine::root_cause::RootCause;
use crate::engine::scene::PoolId;
use crate::engine::simulation::Simulation;
use crate::engine::world::World;
use crate::name::Name;
use crate::scheduling::Quantity;

#[derive(Clone)]
pub enum Wall {
    /// The API server would not make the pod.
    Admission(Closed),
    Ceiling {
        ceiling: Ceiling,
        reason: Reason,
        /// The figure that would do, once it has been worked out.
        needed: Option<Quantity>,
    },
    /// No figure would help. The simulation has the counts of the plan at that point.
    Cause { cause: Cause, pool: Option<PoolId>, simulation: Rc<Simulation> },
    /// All replicas name this ReadWriteOncePod claim.
    OneUser(Name),
    /// More pods are wanted than are planned.
    TooMany,
    /// A pool might take the pod, and we do not know its machines.
    Unseen(PoolId),
    /// Karpenter would plan the pod where the scheduler refuses it.
    Disagreement,
}

impl Wall {
    pub fn reason(&self) -> Reason {
        match self {
            Self::Admission(closed) => closed.reason(),
            Self::Ceiling { reason, .. } => *reason,
            Self::Cause { cause, .. } => cause.reason(),
            Self::OneUser(_) => Reason::VolumeInUse,
            Self::Disagreement => Reason::NodeDoesNotFitPod,
            Self::TooMany | Self::Unseen(_) => Reason::Unknown,
        }
    }

    pub fn ceiling(&self) -> Option<&Ceiling> {
        if let Self::Ceiling { ceiling, .. } = self { Some(ceiling) } else { None }
    }

    /// For a member that has not placed all of its batch.
    pub(super) fn before(world: &World, market: &Market, scale_sets: &ScaleSets, member: &Member) -> Self {
        if member.waiting == 0 {
            return member.exclusive_claim.clone().map_or(Self::TooMany, Self::OneUser);
        }
        let may_take_it = member.lasting.fits.iter().find(|fit| match fit.pool {
            PoolId::Agent(pool) if world.agent_pools[pool].may_be_autoscaled => fit.blockers.is_empty(),
            _ => fit.is_unsure(),
        });
        if let Some(fit) = may_take_it.filter(|fit| fit.is_opaque || fit.blockers.is_empty()) {
            return Self::Unseen(fit.pool);
        }

        let in_agent_pools = || {
            member
                .growers
                .iter()
                .find_map(|grower| market.ledger.bar(world, &scale_sets.charges_for(world, grower, member)?).cloned())
        };
        // More nodes in a fixed pool are no answer for a pod that Karpenter is there for.
        let ceiling =
            in_node_pools(world, market, member).or_else(|| member.node_pools.is_empty().then(in_agent_pools)?);
        match ceiling {
            Some(ceiling) => Self::Ceiling { reason: reason_of(&ceiling, world, member), ceiling, needed: None },
            None => Self::of_cause(world, member),
        }
    }

    fn of_cause(world: &World, member: &Member) -> Self {
        if member.node_pools.is_empty() && member.growers.is_empty() {
            let simulation = member.lasting.clone();
            let found = RootCause::before_creation(world, &simulation);
            return found.map_or(Self::Disagreement, |RootCause { cause, pool }| Self::Cause {
                cause,
                pool,
                simulation,
            });
        }
        let simulation = Rc::new(Simulation::of(world, member.demand().clone()));
        let is_own = |pool: PoolId| match pool {
            PoolId::Karpenter(pool) => member.node_pools.contains(&pool),
            PoolId::Agent(pool) => member.node_pools.is_empty() && member.growers.iter().any(|own| own.pool == pool),
        };
        let found = simulation.fits.iter().filter(|fit| is_own(fit.pool)).find_map(|fit| {
            let cause = fit.causes().find(|cause| !matches!(cause, Cause::LimitReached(_)))?;
            Some((cause.clone(), Some(fit.pool)))
        });
        // No ceiling stops a pool that would take the pod, so the autoscaler does not see that it would.
        let unseen = |grower: &Grower| {
            let (pool, flaw) = (Some(PoolId::Agent(grower.pool)), Some(TemplateFlaw::OtherZone));
            let zones: Vec<Name> = grower.taking(member).map(|site| site.zone().into()).collect();
            (!zones.is_empty()).then(|| (SeesNoFit::new(&simulation.scene(world, pool), &zones, flaw).into(), pool))
        };
        let unseen = member.growers.iter().filter(|_| member.node_pools.is_empty()).find_map(unseen);
        unseen.or(found).map_or(Self::Disagreement, |(cause, pool)| Self::Cause { cause, pool, simulation })
    }
}

/// The ceiling before the claim that Karpenter would open if there were none.
fn in_node_pools(world: &World, market: &Market, member: &Member) -> Option<Ceiling> {
    let mut tries = member.stages.iter().flat_map(|stage| member.node_pools.iter().map(move |pool| (stage, *pool)));
    tries.find_map(|(stage, pool)| {
        let (model, catalog) = (&world.node_pools[pool], &world.catalog);
        let applicant = Applicant { world, market, budget: Budget::Unlimited, member, stage };
        let claim = Claim::open(applicant, pool, model.sizes.clone())?;

        let mut sizes = claim.planned.sizes.clone();
        for (limit, resource) in Ceiling::limits_of(world, pool) {
            sizes.difference_with(&model.costing_over(catalog, &resource, market.ledger.left(world, &limit)));
            if sizes.is_clear() || TooFewValues::find(world, &claim.narrowed(world), &sizes).is_some() {
                return Some(limit);
            }
        }
        // With quota left for some size, it is the subnet that stops that one.
        let cheapest = |budget| market.cheapest(pool, &sizes, claim.offerings, budget);
        let current = catalog.current(&sizes);
        let (size, bit) = cheapest(Budget::WhatIsLeft)
            .or_else(|| market.cheapest(pool, &current, claim.offerings, Budget::Unlimited))?;
        market.ledger.bar(world, &charges_in_node_pool(world, pool, size, catalog.offerings[bit].spot)).cloned()
    })
}

fn reason_of(ceiling: &Ceiling, world: &World, member: &Member) -> Reason {
    match ceiling {
        Ceiling::Limit { .. } => Reason::NodePoolLimitReached,
        Ceiling::Quota(_) => Reason::QuotaExceeded,
        Ceiling::Subnet(_) => Reason::SubnetFull,
        Ceiling::Count(pool) if world.agent_pools[*pool].is_autoscaled() => Reason::AgentPoolAtMaxCount,
        Ceiling::Count(pool) => {
            let mut causes = member.lasting.fit(PoolId::Agent(*pool)).into_iter().flat_map(|fit| fit.causes());
            let pinned = causes.find(|cause| cause.reason() == Reason::PinnedToFixedPool);
            pinned.map_or(Reason::NodesFull, Cause::reason)
        }
    }
}
