//! One round of Karpenter's: it plans every waiting pod, launches the claims, and leaves the binding to the scheduler.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::board::Board;
use super::claim::{Applicant, Claim};
use super::ledger::Ceiling;
use super::market::{Budget, Market};
use super::shelves::{Domains, Shelves};
use super::site::{Room, Site};
use crate::cloud::SizeSet;
use crate::engine::pod::recount::Counted;
use crate::scheduling::{Quantity, Requirement, Requirements, Resources, keys};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Site(usize),
    Claim(usize),
}

/// What is still worth trying for one member at one stage.
struct Options {
    sites: Shelves<usize>,
    /// By the number of their pods, since Karpenter fills the emptiest first.
    claims: Shelves<(usize, usize)>,
    pools: Vec<usize>,
}

/// One member's pods, planned one after another.
struct Turn {
    member: usize,
    /// For each stage that has been reached.
    options: Vec<Options>,
    /// The shelf of each claim.
    domains: Vec<Domains>,
}

#[derive(Default)]
pub(super) struct Round {
    claims: Vec<Claim>,
    /// Each pod's member and place, in the order that they were planned.
    plan: Vec<(usize, Place)>,
    /// What is left on the sites that have planned pods.
    rooms: HashMap<usize, Room>,
    /// The planned pods that a member's rule by hostname counts in a place.
    on_host: HashMap<(Place, usize, usize), u32>,
    /// Karpenter charges a limit with the largest size that a claim could still have when it is opened.
    reserved: BTreeMap<Ceiling, Quantity>,
    largest: HashMap<(Ceiling, SizeSet), Quantity>,
}

impl Round {
    pub fn run<'w>(board: &mut Board<'w>, market: &mut Market<'w>) {
        let is_served = |member: &usize| !board.members[*member].node_pools.is_empty();
        let mut waiting: Vec<(usize, usize)> = board
            .order
            .iter()
            .copied()
            .filter(is_served)
            .map(|member| (member, board.members[member].waiting))
            .collect();
        waiting.retain(|(_, pods)| *pods > 0);
        if waiting.is_empty() {
            return;
        }

        market.look_at_quota();
        let before: Vec<Counted> = board.members.iter().map(|member| member.counts.counted()).collect();
        let mut round = Self::default();
        loop {
            let planned = round.plan.len();
            waiting.iter_mut().for_each(|(member, pods)| *pods -= round.plan_pods(board, market, *member, *pods));
            waiting.retain(|(_, pods)| *pods > 0);
            if round.plan.len() == planned {
                break;
            }
        }
        board.members.iter_mut().zip(before).for_each(|(member, counted)| member.counts.restore(counted));
        round.launch(board, market);
    }

    /// Returns how many it planned.
    fn plan_pods<'w>(&mut self, board: &mut Board<'w>, market: &Market<'w>, member: usize, most: usize) -> usize {
        let domains = self.claims.iter().map(|claim| claim.domains_for(board.world, &board.members[member])).collect();
        let (mut turn, stages) = (Turn { member, options: Vec::new(), domains }, board.members[member].stages.clone());
        for planned in 0..most {
            let own = &board.members[member];
            let place = stages.iter().enumerate().find_map(|(number, stage)| {
                let applicant =
                    Applicant { world: board.world, market, budget: Budget::WhatIsLeft, member: own, stage };
                if number == turn.options.len() {
                    turn.options.push(self.options(applicant, &turn.domains));
                }
                (self.on_a_site(board, applicant, member, &mut turn.options[number].sites))
                    .or_else(|| self.on_a_claim(applicant, &mut turn, number))
                    .or_else(|| self.on_a_new_claim(applicant, &mut turn, number))
            });
            let Some(place) = place else { return planned };
            self.count(board, member, place);
        }
        most
    }

    fn options(&self, applicant: Applicant, domains: &[Domains]) -> Options {
        let (member, mut claims) = (applicant.member, Shelves::default());
        for (position, claim) in
            self.claims.iter().enumerate().filter(|(_, claim)| member.node_pools.contains(&claim.pool))
        {
            claims.insert(domains[position].clone(), (claim.pods, position));
        }
        Options { sites: member.open.clone(), claims, pools: member.node_pools.clone() }
    }

    fn planned_on(&self, place: Place, member: usize, rule: usize) -> u32 {
        self.on_host.get(&(place, member, rule)).copied().unwrap_or(0)
    }

    fn on_a_site(
        &mut self,
        board: &Board,
        applicant: Applicant,
        member: usize,
        sites: &mut Shelves<usize>,
    ) -> Option<Place> {
        let own = applicant.member;
        loop {
            let (domains, position) = sites.first(|domains| applicant.may_go_to(domains))?;
            let (site, place) = (&board.sites[position], Place::Site(position));
            let count_of = |rule: usize| {
                let bound =
                    site.hostname.as_deref().and_then(|name| own.demand().topology.rules[rule].counts.get(name));
                bound.unwrap_or(&0) + self.planned_on(place, member, rule)
            };
            if own.fits_in(board.world, site, self.rooms.get(&position).unwrap_or(&site.room))
                && site.meets(&applicant.stage.requirements)
                && applicant.may_share_host(count_of)
            {
                own.take_from(self.rooms.entry(position).or_insert_with(|| site.room.clone()));
                return Some(place);
            }
            sites.remove(&domains, position);
        }
    }

    fn on_a_claim(&mut self, applicant: Applicant, turn: &mut Turn, stage: usize) -> Option<Place> {
        loop {
            let (domains, (pods, position)) =
                turn.options[stage].claims.first(|domains| applicant.may_go_to(domains))?;
            let place = Place::Claim(position);
            if applicant.may_share_host(|rule| self.planned_on(place, turn.member, rule))
                && self.claims[position].join(applicant)
            {
                let moved = self.claims[position].domains_for(applicant.world, applicant.member);
                for Options { claims, .. } in &mut turn.options {
                    if claims.remove(&domains, (pods, position)) {
                        claims.insert(moved.clone(), (pods + 1, position));
                    }
                }
                turn.domains[position] = moved;
                return Some(place);
            }
            turn.options[stage].claims.remove(&domains, (pods, position));
        }
    }

    fn on_a_new_claim(&mut self, applicant: Applicant, turn: &mut Turn, stage: usize) -> Option<Place> {
        let (world, ledger) = (applicant.world, &applicant.market.ledger);
        let open = |pool: usize| {
            let (model, mut sizes) = (&world.node_pools[pool], world.node_pools[pool].sizes.clone());
            for (limit, resource) in Ceiling::limits_of(world, pool) {
                let left = ledger.left(world, &limit) - self.reserved.get(&limit).copied().unwrap_or_default();
                sizes.difference_with(&model.costing_over(&world.catalog, &resource, left));
            }
            Claim::open(applicant, pool, sizes)
        };
        // Only spread and affinity can make a pool that refused one pod take the next.
        let may_change = applicant.member.rules(false).any(|(rule, _)| applicant.holds_to(rule));
        let pools = &mut turn.options[stage].pools;
        let found = pools.iter().enumerate().find_map(|(refused, pool)| Some((refused, open(*pool)?)));
        if !may_change {
            pools.drain(..found.as_ref().map_or(pools.len(), |(refused, _)| *refused));
        }
        let (_, claim) = found?;

        for (limit, resource) in Ceiling::limits_of(world, claim.pool) {
            let cost = |size: usize| world.node_pools[claim.pool].cost_to_limit(&world.catalog, size, &resource);
            let largest = || claim.planned.sizes.ones().map(cost).max().unwrap_or_default();
            let largest = *self.largest.entry((limit.clone(), claim.planned.sizes.clone())).or_insert_with(largest);
            let reserved = self.reserved.entry(limit).or_default();
            *reserved = *reserved + largest;
        }
        let (domains, position) = (claim.domains_for(world, applicant.member), self.claims.len());
        turn.options.iter_mut().for_each(|options| options.claims.insert(domains.clone(), (1, position)));
        turn.domains.push(domains);
        self.claims.push(claim);
        Some(Place::Claim(position))
    }

    fn count(&mut self, board: &mut Board, member: usize, place: Place) {
        self.plan.push((member, place));
        for watcher in 0..board.members[member].watchers.len() {
            let (watcher, watch) = board.members[member].watchers[watcher];
            let counts = &mut board.members[watcher].counts;
            let key = counts.demand.topology.rules[watch.rule].canonical_key.clone();
            if key == keys::HOSTNAME {
                *self.on_host.entry((place, watcher, watch.rule)).or_default() += 1;
            }
            match place {
                Place::Site(position) => {
                    let site = &board.sites[position];
                    let domain = Requirement::one_of(site.labels.get(&key).cloned());
                    counts.plan_pod(watch, Some(&domain), &site.taints, |term| site.meets(term));
                }
                Place::Claim(position) => {
                    let (claim, world) = (&self.claims[position], board.world);
                    let suits = |term: &Requirements| watcher == member || claim.narrowed(world).accepts_all(term);
                    counts.plan_pod(watch, claim.required(world, &key), world.node_pools[claim.pool].taints(), suits);
                }
            }
        }
    }

    fn launch<'w>(self, board: &mut Board<'w>, market: &mut Market<'w>) {
        let (world, mut resources) = (board.world, Resources::default());
        board.members.iter().for_each(|member| resources.raise_to(&member.demand().requests));
        let mut like: HashMap<(usize, usize, usize), (&Requirements, Site)> = HashMap::default();
        let mut launched = Vec::new();
        for claim in &self.claims {
            let bought =
                claim.keeps_min_values(world).then(|| market.buy(claim.pool, &claim.planned.sizes, claim.offerings));
            launched.push(bought.flatten().map(|(size, bit)| {
                let (key, changed) = ((claim.pool, size, bit), &claim.planned.changed);
                if like.get(&key).is_none_or(|(required, _)| *required != changed) {
                    let (pool, offering) = (&world.node_pools[claim.pool], &world.catalog.offerings[bit]);
                    like.insert(key, (changed, Site::in_node_pool(world, pool, (size, offering), changed, &resources)));
                }
                board.add_site(like[&key].1.clone())
            }));
        }
        for (member, place) in self.plan {
            let site = match place {
                Place::Site(site) => Some(site),
                Place::Claim(claim) => launched[claim],
            };
            site.into_iter().for_each(|site| board.bind_if_allowed(member, site));
        }
    }
}
