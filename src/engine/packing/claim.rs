//! A NodeClaim while Karpenter plans it. A pod joins it if any size is left afterwards, whatever the price.

use super::market::{Budget, Market};
use super::member::Member;
use super::shelves::Domains;
use crate::cloud::{Offerings, SizeSet};
use crate::engine::causes::sizes::TooFewValues;
use crate::engine::karpenter::{Attempt, Planned, Stage};
use crate::engine::pod::topology::RuleKind;
use crate::engine::ranking::Shortlist;
use crate::engine::world::World;
use crate::engine::world::narrowed::Narrowed;
use crate::name::Name;
use crate::objects::HostPort;
use crate::scheduling::{Requirement, Requirements, Resources, keys};

/// One pod, at one stage of its relaxation.
#[derive(Clone, Copy)]
pub(super) struct Applicant<'a, 'w> {
    pub world: &'a World<'w>,
    pub market: &'a Market<'w>,
    pub budget: Budget,
    pub member: &'a Member<'w>,
    pub stage: &'a Stage,
}

pub(super) struct Claim {
    pub pool: usize,
    pub planned: Planned,
    pub offerings: Offerings,
    pub pods: usize,
    ports: Vec<HostPort>,
    /// Whose pod joined last, by the address of its stage. The next such pod changes no requirement.
    last_stage: usize,
}

impl Applicant<'_, '_> {
    pub fn holds_to(&self, rule: usize) -> bool {
        self.member.demand().topology.rules[rule].preference.is_none() || self.stage.soft_rules.contains(&rule)
    }

    /// Karpenter's verdict on the places of one shelf.
    pub fn may_go_to(&self, domains: &Domains) -> bool {
        let term = &self.member.demand().terms[self.stage.term];
        self.member.rules(false).zip(domains.iter()).all(|((position, rule), domain)| {
            let choice = || rule.karpenter_choice(self.stage.count(), term.get(&rule.key), domain.as_ref());
            !self.holds_to(position) || choice().is_none_or(|domains| !domains.is_empty())
        })
    }

    /// The same by hostname, given each rule's count there.
    pub fn may_share_host(&self, count_of: impl Fn(usize) -> u32) -> bool {
        self.member.rules(true).filter(|(position, _)| self.holds_to(*position)).all(|(position, rule)| {
            match rule.kind {
                RuleKind::Spread { max_skew, .. } => count_of(position) + u32::from(rule.selects_self) <= max_skew,
                RuleKind::Affinity => count_of(position) > 0 || rule.karpenter_choice(0, None, None).is_none(),
                RuleKind::AntiAffinity | RuleKind::Repelled => count_of(position) == 0,
            }
        })
    }

    /// The keys on which a claim must take one value, so that the pod can be counted there.
    fn keys_to_settle(&self) -> Vec<&Name> {
        let rules = self.member.rules(false).filter(|(position, _)| self.holds_to(*position));
        let settles = rules.filter(|(_, rule)| matches!(rule.kind, RuleKind::Spread { .. } | RuleKind::Affinity));
        settles.map(|(_, rule)| &rule.canonical_key).collect()
    }
}

impl Claim {
    pub fn open(applicant: Applicant, pool: usize, sizes: SizeSet) -> Option<Self> {
        let (world, model) = (applicant.world, &applicant.world.node_pools[pool]);
        let planned = Planned { changed: Requirements::default(), sizes, requests: Resources::default() };
        let mut claim = Self { pool, planned, offerings: model.offerings, pods: 0, ports: Vec::new(), last_stage: 0 };
        if claim.planned.sizes.is_clear() || !applicant.may_share_host(|_| 0) || !claim.join(applicant) {
            return None;
        }
        if world.catalog.listed.is_none() && !claim.narrowed(world).names_sizes() && !model.has_min_values() {
            claim.planned.sizes = world.catalog.likely_sold(&claim.planned.sizes);
        }
        Some(claim)
    }

    pub fn narrowed<'a>(&self, world: &'a World) -> Narrowed<'a> {
        Narrowed { pool: &world.node_pools[self.pool], changed: self.planned.changed.clone() }
    }

    pub fn required<'a>(&'a self, world: &'a World, key: &str) -> Option<&'a Requirement> {
        self.planned.changed.get(key).or_else(|| world.node_pools[self.pool].requirements.get(key))
    }

    pub fn domains_for(&self, world: &World, member: &Member) -> Domains {
        member.rules(false).map(|(_, rule)| self.required(world, &rule.key).cloned()).collect()
    }

    /// Returns whether the pod joined. The caller has checked its rules by hostname, and its shelf.
    pub fn join(&mut self, applicant: Applicant) -> bool {
        let (world, demand) = (applicant.world, applicant.member.demand());
        let (pool, stage) = (&world.node_pools[self.pool], std::ptr::from_ref(applicant.stage).addr());
        if demand.ports.iter().any(|port| self.ports.iter().any(|held| held.clashes(port))) {
            return false;
        }
        let mut requests = self.planned.requests.clone();
        requests.add(&demand.requests);
        let roomy = pool.sizes_holding(&world.catalog, &requests, &self.planned.sizes);
        if roomy.is_clear() {
            return false;
        }

        let (changed, sizes, offerings) = if self.last_stage == stage {
            (None, roomy, self.offerings)
        } else {
            let Some((changed, sizes, offerings)) = self.narrow_for(applicant) else { return false };
            (Some(changed), sizes, offerings)
        };
        if pool.has_min_values() && TooFewValues::find(world, &self.narrowed(world), &sizes).is_some() {
            return false;
        }
        changed.into_iter().for_each(|changed| self.planned.changed = changed);
        (self.planned.sizes, self.planned.requests, self.offerings) = (sizes, requests, offerings);
        self.ports.extend(demand.ports.iter().cloned());
        (self.pods, self.last_stage) = (self.pods + 1, stage);
        true
    }

    fn narrow_for(&self, applicant: Applicant) -> Option<(Requirements, SizeSet, Offerings)> {
        let Applicant { world, market, budget, member, stage } = applicant;
        let (pool, catalog, shortlist) = (&world.node_pools[self.pool], &world.catalog, Shortlist::default());
        let attempt = Attempt { onto: Some(&self.planned), ..stage.attempt(world, member.demand(), &shortlist) };
        let mut tried = attempt.on(pool);
        let choice = tried.choices.drain(..).next().filter(|_| tried.blockers.is_empty())?;
        let (mut changed, mut offerings) = (tried.changed?, choice.offerings);
        let mut sizes = market.for_sale(self.pool, &choice.sizes, offerings, budget);

        // Karpenter draws among equal domains, and tries again until it draws one that works.
        for key in applicant.keys_to_settle() {
            let Some(values @ [_, _, ..]) = changed.get(key).and_then(Requirement::listed) else { continue };
            let settle = |value: &Name| {
                let mut settled = Requirements::default();
                settled.add(key, &Requirement::one_of([value.clone()]));
                let offerings = offerings & catalog.offerings_meeting(&settled);
                let sizes =
                    pool.sizes_meeting(catalog, &settled, market.for_sale(self.pool, &sizes, offerings, budget));
                (!sizes.is_clear()).then_some((settled, sizes, offerings))
            };
            let mut values: Vec<&Name> = values.iter().collect();
            values.sort_by_key(|value| **value == keys::NO_ZONE);
            let settled;
            (settled, sizes, offerings) = values.into_iter().find_map(settle)?;
            changed = changed.with(&settled);
        }
        (!sizes.is_clear()).then_some((changed, sizes, offerings))
    }

    /// Whether it survives being cut to its cheapest sizes.
    pub fn keeps_min_values(&self, world: &World) -> bool {
        !world.node_pools[self.pool].has_min_values()
            || TooFewValues::among_cheapest(world, &self.narrowed(world), &self.planned.sizes).is_none()
    }
}
