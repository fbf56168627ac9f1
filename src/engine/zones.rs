//! For each zone, what is there and what keeps the pod out.

use std::collections::BTreeSet;

use super::causes::Cause;
use super::causes::zone_down::{Tie, ZoneDown};
use super::karpenter::shortage_of;
use super::pod::demand::Demand;
use super::pod::topology::{Rule, RuleKind};
use super::pod::volumes::VolumeFault;
use super::pool_fit::PoolFit;
use super::scene::{PoolId, Scene};
use super::simulation::Simulation;
use super::world::World;
use super::world::node_pool::Choice;
use crate::api::{Reason, Stage, State};
use crate::name::Name;
use crate::scheduling::keys;

pub struct ZoneRow {
    pub name: Name,
    /// Those that the pod's first rule over zones counts.
    pub matching_pods: u32,
    /// Positions in `World::nodes` of those whose labels and taints suit the pod.
    pub nodes: Vec<usize>,
    /// Those that admit the pod and reach the zone.
    pub pools: Vec<PoolId>,
    pub blocker: Option<ZoneBlocker>,
}

pub enum ZoneBlocker {
    NotSelected,
    OutOfReachOfClaim(Name),
    Rule(RuleKind),
    NoPool,
    /// What stops the first pool in every zone.
    Pool(Reason),
    /// What stops it in this zone. The cloud may sell a NodePool's sizes in some zones only.
    Shortage(PoolId, Cause),
}

/// Empty where zones do not matter to the pod.
pub fn zone_rows(world: &World, simulation: &Simulation) -> Vec<ZoneRow> {
    if !simulation.demand.cares_about_zones() {
        return Vec::new();
    }
    let of_region = world.catalog.zones().map(Name::as_str).filter(|zone| *zone != keys::NO_ZONE);
    let of_nodes = world.node_groups.iter().map(|group| world.nodes[group[0]].zone);
    let zones: BTreeSet<&str> = of_region.chain(of_nodes).collect();
    zones.into_iter().map(|zone| row(world, simulation, zone.into())).collect()
}

fn row(world: &World, simulation: &Simulation, zone: Name) -> ZoneRow {
    let reaches = |fit: &&PoolFit| match fit.pool {
        PoolId::Karpenter(position) => world.node_pools[position].requirements.allows(keys::ZONE, &zone),
        PoolId::Agent(position) => world.agent_pools[position].zones.contains(&zone),
    };
    let fits: Vec<&PoolFit> = simulation.fits.iter().filter(|fit| fit.admits()).filter(reaches).collect();
    let suits = |node: &usize| simulation.node_faults[*node].admits() && zone == world.nodes[*node].zone;
    let demand = &simulation.demand;

    ZoneRow {
        matching_pods: rules_over_zones(demand).next().and_then(|rule| rule.counts.get(&zone)).copied().unwrap_or(0),
        nodes: (0..world.nodes.len()).filter(suits).collect(),
        pools: fits.iter().map(|fit| fit.pool).collect(),
        blocker: of_pod(demand, &zone).or_else(|| of_pools(world, demand, &fits, &zone)),
        name: zone,
    }
}

/// An outage, where the pod may go to no other zone and it is a node that it lacks.
pub(super) fn in_outage(at: &Scene, cause: &Cause) -> Option<ZoneDown> {
    let (world, demand, reason) = (at.world, at.demand, cause.reason());
    let lacks_only_a_node = match cause {
        Cause::RuleUnmet(_) | Cause::SeesNoFit(_) | Cause::Volume(VolumeFault::Elsewhere { .. }) => true,
        Cause::PoolSkipped(_) => false,
        _ => reason.stage() >= Stage::PoolReady && reason.state() != State::Waiting,
    };
    let outage = world.outages.iter().find(|outage| lacks_only_a_node && of_pod(demand, &outage.zone).is_none())?;
    let is_down = |zone: &str| world.outages.iter().any(|outage| outage.zone == zone);
    let of_nodes = world.node_groups.iter().map(|group| world.nodes[group[0]].zone);
    let live: BTreeSet<&str> = of_nodes.filter(|zone| !is_down(zone) && *zone != keys::NO_ZONE).collect();

    let tie = |blocker: ZoneBlocker| match blocker {
        ZoneBlocker::OutOfReachOfClaim(claim) => Tie::Claim(claim),
        ZoneBlocker::Rule(RuleKind::Spread { .. }) => Tie::Spread,
        ZoneBlocker::Rule(_) => Tie::Affinity,
        _ => Tie::Selector,
    };
    let ties: Option<Vec<Tie>> = live.iter().map(|zone| of_pod(demand, &(*zone).into()).map(tie)).collect();
    let by_rule = ties.and_then(|ties| ties.into_iter().min_by_key(|tie| *tie == Tie::Selector));
    let only_its_nodes_suit = || {
        let mut suitable = world.nodes.iter().zip(at.node_faults).filter(|(_, faults)| faults.admits()).peekable();
        at.agent_pool().is_some_and(|pool| pool.zones.iter().all(|zone| is_down(zone)))
            && suitable.peek().is_some()
            && suitable.all(|(view, _)| is_down(view.zone))
    };
    Some(ZoneDown {
        zone: outage.zone.clone(),
        tie: by_rule.or_else(|| only_its_nodes_suit().then_some(Tie::Selector))?,
    })
}

fn rules_over_zones(demand: &Demand) -> impl Iterator<Item = &Rule> {
    demand.topology.hard_rules().filter(|rule| keys::is_zone(&rule.key))
}

fn of_pod(demand: &Demand, zone: &Name) -> Option<ZoneBlocker> {
    if !demand.terms.iter().any(|term| term.allows(keys::ZONE, zone)) {
        return Some(ZoneBlocker::NotSelected);
    }
    if let Some(need) = demand.volumes.needs.iter().find(|need| need.zones().is_some_and(|zones| !zones.contains(zone)))
    {
        return Some(ZoneBlocker::OutOfReachOfClaim(need.claim.clone()));
    }
    let broken = rules_over_zones(demand).find(|rule| !demand.topology.permits(rule, Some(zone), true))?;
    Some(ZoneBlocker::Rule(broken.kind))
}

/// `None` if any of the pools could add a node in the zone.
fn of_pools(world: &World, demand: &Demand, fits: &[&PoolFit], zone: &Name) -> Option<ZoneBlocker> {
    let blockers: Vec<ZoneBlocker> = fits.iter().map(|fit| of_pool(world, demand, fit, zone)).collect::<Option<_>>()?;
    Some(blockers.into_iter().next().unwrap_or(ZoneBlocker::NoPool))
}

fn of_pool(world: &World, demand: &Demand, fit: &PoolFit, zone: &Name) -> Option<ZoneBlocker> {
    let (pool, catalog) = match fit.pool {
        PoolId::Karpenter(position) if fit.blockers.is_empty() => (&world.node_pools[position], &world.catalog),
        _ => return fit.causes().next().map(|cause| ZoneBlocker::Pool(cause.reason())),
    };
    let sizes = match fit.choices.first() {
        Some(choice) => choice.sizes.clone(),
        None => pool.sizes_holding(catalog, &demand.requests, &pool.sizes),
    };
    let offerings = pool.offerings & catalog.offerings_where(|offering| offering.zone == *zone);
    let cause = shortage_of(world, pool, &[Choice { sizes, offerings }])?;
    Some(ZoneBlocker::Shortage(fit.pool, cause))
}
