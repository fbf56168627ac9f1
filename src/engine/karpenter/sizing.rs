//! Filters a pool's sizes step by step, and records which step removed the last one.

use crate::cloud::{Catalog, SizeSet};
use crate::engine::causes::Cause;
use crate::engine::causes::labels::Conflict;
use crate::engine::causes::limits::LimitReached;
use crate::engine::causes::overlay::OverlayFails;
use crate::engine::causes::room::{PortHeld, TooLarge};
use crate::engine::causes::sizes::{NoSizeMatches, TooFewValues, unlisted_sizes};
use crate::engine::pod::demand::Demand;
use crate::engine::pod::volume_need::VolumeNeed;
use crate::engine::pod::volumes::VolumeFault;
use crate::engine::world::World;
use crate::engine::world::narrowed::Narrowed;
use crate::engine::world::node_pool::{Choice, NodePoolModel};
use crate::name::Name;
use crate::scheduling::{Requirement, Requirements, Resources, keys};

/// A claim as Karpenter has it while it plans a batch.
#[derive(Clone)]
pub struct Planned {
    /// As in `Narrowed`.
    pub changed: Requirements,
    pub sizes: SizeSet,
    pub requests: Resources,
}

/// Adds to `blockers`, and returns what is left if nothing removed it all. `wanted` is the pod's own part of `narrowed`.
pub(super) fn choose_sizes(
    world: &World,
    demand: &Demand,
    wanted: &Requirements,
    narrowed: &Narrowed,
    onto: Option<&Planned>,
    blockers: &mut Vec<Cause>,
) -> Option<Choice> {
    let (catalog, pool) = (&world.catalog, narrowed.pool);
    if !pool.has_known_sizes {
        blockers.extend(LimitReached::used_up(pool, &demand.requests).map(Cause::from));
        return None;
    }
    let before = blockers.len();

    let offerings = pool.offerings & catalog.offerings_meeting(&narrowed.changed);
    let mut sizes =
        pool.sizes_meeting(catalog, &narrowed.changed, onto.map_or(&pool.sizes, |claim| &claim.sizes).clone());
    if offerings == 0 || sizes.is_clear() {
        blockers.push(label_mismatch(world, demand, wanted, narrowed, offerings == 0));
    }
    if sizes.is_clear() {
        sizes.clone_from(&pool.sizes);
    }
    keep_listed(catalog, narrowed, &mut sizes);

    if !demand.ports.is_empty() {
        blockers.extend(keep_ports_free(demand, pool, &mut sizes).map(Cause::from));
    }

    if let Some(claim) = onto {
        let mut requests = claim.requests.clone();
        requests.add(&demand.requests);
        return Some(Choice { sizes: pool.sizes_holding(catalog, &requests, &sizes), offerings });
    }
    let roomy = pool.sizes_holding(catalog, &demand.requests, &sizes);
    if !roomy.is_clear() {
        sizes = roomy;
    } else if !sizes.is_clear() {
        let too_large =
            TooLarge::on_node_pool(catalog, &demand.requests, pool, &sizes, unlisted_sizes(world, narrowed));
        let place = if too_large.not_offered.is_some() { 0 } else { blockers.len() };
        let idle_overlay = OverlayFails::unapplied(world, pool, &demand.requests, &sizes, &too_large);
        blockers.insert(place, idle_overlay.map_or_else(|| too_large.into(), Cause::from));
    }

    let too_few = TooFewValues::find(world, narrowed, &sizes);
    let limit_leaves_too_few = || {
        too_few.is_none()
            && !sizes.is_subset(&pool.within_limits)
            && TooFewValues::find(world, narrowed, &(&sizes & &pool.within_limits)).is_some()
    };
    let is_over_limit = !sizes.is_clear() && (sizes.is_disjoint(&pool.within_limits) || limit_leaves_too_few());
    if blockers.len() == before {
        blockers.extend(too_few.map(Cause::from));
    }
    if is_over_limit {
        blockers.extend(LimitReached::find(catalog, pool, &sizes).map(Cause::from));
    }

    sizes.intersect_with(&pool.within_limits);
    if blockers.len() == before {
        blockers.extend(TooFewValues::among_cheapest(world, narrowed, &sizes).map(Cause::from));
    }
    (blockers.len() == before).then_some(Choice { sizes, offerings })
}

/// With the cloud's list at hand, a size that it lacks matters only if it was asked for by name or nothing else is left.
fn keep_listed(catalog: &Catalog, narrowed: &Narrowed, sizes: &mut SizeSet) {
    let Some(listed) = &catalog.listed else { return };
    if !narrowed.names_sizes() && !sizes.is_disjoint(listed) {
        sizes.intersect_with(listed);
    }
}

/// Removes the sizes on which a DaemonSet holds one of the pod's ports. Where that is all of them, returns the clash.
fn keep_ports_free(demand: &Demand, pool: &NodePoolModel, sizes: &mut SizeSet) -> Option<PortHeld> {
    let (mut free, mut held) = (sizes.clone(), None);
    for group in pool.daemon_groups.iter().filter(|group| !group.sizes.is_disjoint(sizes)) {
        if let Some(clash) = PortHeld::find(demand, &group.load) {
            free.difference_with(&group.sizes);
            held = Some(clash);
        }
    }
    if free.is_clear() {
        return held;
    }
    *sizes = free;
    None
}

/// No size or offering meets the labels. That is a plain conflict if the pod asks for what no node of the cloud has.
fn label_mismatch(
    world: &World,
    demand: &Demand,
    wanted: &Requirements,
    narrowed: &Narrowed,
    no_offering: bool,
) -> Cause {
    let (catalog, pool) = (&world.catalog, narrowed.pool);
    let offered = |key: &str| {
        let values = catalog.offerings_in(pool.offerings).map(|(_, offering)| Name::from(offering.label(key)));
        if keys::OF_OFFERINGS.contains(&key) { Some(Requirement::one_of(values)) } else { pool.given.get(key).cloned() }
    };
    let is_pool_sound = pool.offerings != 0 && !pool.sizes.is_clear();
    if is_pool_sound {
        for (key, wanted) in wanted.iter() {
            if let Some(offered) = offered(key).filter(|offered| !offered.overlaps(wanted)) {
                return Conflict::new(key, wanted, offered).into();
            }
        }
        let zones = || catalog.zones_of(pool.offerings);
        let is_elsewhere = |need: &&VolumeNeed| need.zones().is_some_and(|own| !zones().any(|zone| own.contains(zone)));
        if no_offering && let Some(need) = demand.volumes.needs.iter().find(is_elsewhere) {
            return VolumeFault::elsewhere(need, zones()).into();
        }
    }
    NoSizeMatches::new(world, wanted, narrowed, no_offering).into()
}
