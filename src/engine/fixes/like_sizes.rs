//! Sizes that are like a pool's own in scale, local disks, GPU and architecture.

use std::ops::RangeInclusive;

use super::platform::PoolEdit;
use crate::cloud::{Size, SizeSet};
use crate::engine::scene::Scene;
use crate::engine::world::node_pool::Choice;
use crate::name::Name;
use crate::scheduling::Requirements;

/// How many times the largest size's cores a new one may have.
const MOST_GROWTH: u32 = 2;
/// For a pool that has no size to go by.
const ORDINARY_CORES: RangeInclusive<u32> = 4..=32;

/// A test for sizes that could stand beside these.
fn likeness<'a>(at: &'a Scene, own: Vec<&'a Size>) -> impl Fn(&Size) -> bool {
    let cloud = at.cloud();
    let (fewest, most) =
        own.iter().fold((u32::MAX, 0), |(fewest, most), size| (size.vcpus.min(fewest), size.vcpus.max(most)));
    let needs_disk = own.iter().all(|size| cloud.appeal(size).has_local_disk);
    let least_per_core = own.iter().map(|size| size.memory_mib / size.vcpus.max(1)).min().unwrap_or_default();
    move |size| {
        let appeal = cloud.appeal(size);
        if own.is_empty() {
            return !size.arm && !appeal.is_exotic && !appeal.is_for_storage && ORDINARY_CORES.contains(&size.vcpus);
        }
        let is_same_kind = |other: &&Size| {
            let theirs = cloud.appeal(other);
            (other.arm, theirs.is_exotic, theirs.is_for_storage) == (size.arm, appeal.is_exotic, appeal.is_for_storage)
                && theirs.accelerator == appeal.accelerator
        };
        (fewest..=most.saturating_mul(MOST_GROWTH)).contains(&size.vcpus)
            && size.memory_mib / size.vcpus.max(1) >= least_per_core
            && (appeal.has_local_disk || !needs_disk)
            && own.iter().any(is_same_kind)
    }
}

/// Lets the NodePool launch one more size that would hold the pod: a current one, with the fewest changes, cheap.
pub(super) fn one_more_size(at: &Scene, is_wanted: impl Fn(&Size) -> bool) -> Option<PoolEdit> {
    let (catalog, demand) = (&at.world.catalog, at.demand);
    let pool = at.node_pool().filter(|pool| pool.has_known_sizes)?;
    let beyond_pool = |term: &Requirements| {
        let selected = pool.sizes_meeting(catalog, term, pool.class_sizes.clone());
        let mut sizes = pool.sizes_holding(catalog, &demand.requests, &selected);
        sizes.difference_with(&pool.sizes);
        Choice { sizes, offerings: pool.offerings & catalog.offerings_meeting(term) }
    };
    let choices: Vec<Choice> = demand.terms.iter().map(beyond_pool).collect();
    let mut candidates = catalog.likely_sold(&at.world.supply.available(catalog, pool.name(), &choices));
    let is_like = likeness(at, catalog.members(&pool.sizes).collect());
    candidates
        .clone()
        .ones()
        .for_each(|size| candidates.set(size, is_like(&catalog.sizes[size]) && is_wanted(&catalog.sizes[size])));

    let allowed_by_key: Vec<(&Name, SizeSet)> =
        pool.requirements.iter().filter_map(|(key, allowed)| Some((key, catalog.matching(key, allowed)?))).collect();
    let keys_to_widen =
        |size: usize| allowed_by_key.iter().filter(move |(_, allowed)| !allowed[size]).map(|(key, _)| *key);
    let best = catalog
        .by_price(&candidates)
        .min_by_key(|size| (at.cloud().appeal(&catalog.sizes[*size]).is_dated, keys_to_widen(*size).count()))?;
    let labels = keys_to_widen(best).filter_map(|key| Some((key.clone(), catalog.value_of(best, key)?.into())));
    Some(PoolEdit::Allow(labels.collect()))
}

/// Current sizes that a new agent pool could have beside one of this size, the cheapest first.
pub(super) fn like(at: &Scene, own: &Size) -> Vec<Name> {
    let catalog = &at.world.catalog;
    let sizes =
        catalog.current(&(&catalog.select(likeness(at, vec![own])) & catalog.listed.as_ref().unwrap_or(&catalog.all)));
    let mut sizes: Vec<&Size> = catalog.by_price(&sizes).map(|size| &catalog.sizes[size]).collect();
    sizes.sort_by_key(|size| (size.quota_family != own.quota_family, at.cloud().appeal(size).is_dated));
    sizes.into_iter().map(|size| size.name.clone()).collect()
}
