//! Whether the cloud would sell what a pool needs: what it offers, what quota allows, and what has lately failed.

use super::node_pool::Choice;
use crate::api::Reason;
use crate::cloud::{Catalog, Cloud, Offerings, SizeSet};
use crate::cluster::{Cluster, Failure, Origin};
use crate::engine::clock::Clock;

/// A failure that is still in effect, with the sizes and offerings that it applies to.
#[derive(Clone)]
pub struct Mark<'c> {
    pub failure: &'c Failure,
    sizes: SizeSet,
    offerings: Offerings,
}

impl<'c> Mark<'c> {
    pub fn new(catalog: &Catalog, failure: &'c Failure) -> Self {
        Self {
            failure,
            sizes: catalog.select(failure.size_test(|name| catalog.size(name))),
            offerings: catalog.offerings_where(|offering| failure.reaches_offering(offering)),
        }
    }

    pub fn touches(&self, pool: &str, choices: &[Choice]) -> bool {
        self.failure.reaches_pool(pool)
            && (choices.is_empty()
                || choices
                    .iter()
                    .any(|choice| choice.offerings & self.offerings != 0 && !choice.sizes.is_disjoint(&self.sizes)))
    }
}

pub fn is_in_effect(cluster: &Cluster, clock: &Clock, failure: &Failure) -> bool {
    !failure.cleared && (cluster.is_ongoing(failure) || !clock.reached(failure.expires()))
}

pub struct Supply<'c> {
    /// Oldest first.
    pub marks: Vec<Mark<'c>>,
    /// The sizes of which quota allows one more VM, on demand and as spot.
    within_quota: [SizeSet; 2],
}

impl<'c> Supply<'c> {
    pub fn new(cluster: &'c Cluster, cloud: &dyn Cloud, catalog: &Catalog, clock: &Clock) -> Self {
        let in_effect =
            |failure: &&Failure| failure.origin != Origin::Autoscaler && is_in_effect(cluster, clock, failure);
        let mark = |failure: &'c Failure| Mark::new(catalog, failure);
        let within_quota = [false, true]
            .map(|spot| catalog.select(|size| !cloud.knows_quotas() || cloud.spent_quota(size, spot).is_none()));
        Self { marks: cluster.memory.failures.iter().filter(in_effect).map(mark).collect(), within_quota }
    }

    pub(super) fn forgiving(&self, reason: Reason, size: Option<usize>) -> Self {
        let stands = |mark: &&Mark| mark.failure.reason() != reason || size.is_some_and(|size| !mark.sizes[size]);
        Self { marks: self.marks.iter().filter(stands).cloned().collect(), within_quota: self.within_quota.clone() }
    }

    /// The sizes of a choice that are left in at least one offering, after what `removed` takes from each.
    fn remaining(catalog: &Catalog, choices: &[Choice], removed: impl Fn(usize, &mut SizeSet)) -> SizeSet {
        let mut left = catalog.none.clone();
        for choice in choices {
            for (bit, _) in catalog.offerings_in(choice.offerings) {
                let mut sizes = &choice.sizes & &catalog.offered[bit];
                removed(bit, &mut sizes);
                left.union_with(&sizes);
            }
        }
        left
    }

    fn remove_over_quota(&self, catalog: &Catalog, bit: usize, sizes: &mut SizeSet) {
        sizes.intersect_with(&self.within_quota[usize::from(catalog.offerings[bit].spot)]);
    }

    /// The failures for which Karpenter avoids offerings of this pool.
    pub fn avoided(&self, pool: &str) -> impl Iterator<Item = &Mark<'c>> {
        self.marks.iter().filter(move |mark| mark.failure.marks_offerings() && mark.failure.reaches_pool(pool))
    }

    /// The sizes that nothing we know of would stop.
    pub fn available(&self, catalog: &Catalog, pool: &str, choices: &[Choice]) -> SizeSet {
        Self::remaining(catalog, choices, |bit, sizes| {
            self.remove_over_quota(catalog, bit, sizes);
            self.remove_avoided(pool, bit, sizes);
        })
    }

    pub fn remove_avoided(&self, pool: &str, bit: usize, sizes: &mut SizeSet) {
        let marks = self.avoided(pool).filter(|mark| mark.offerings >> bit & 1 == 1);
        marks.for_each(|mark| sizes.difference_with(&mark.sizes));
    }

    /// The sizes that are sold in one of the chosen ways.
    pub fn offered(catalog: &Catalog, choices: &[Choice]) -> SizeSet {
        Self::remaining(catalog, choices, |_, _| {})
    }

    /// Those of them that quota has room for.
    pub fn affordable(&self, catalog: &Catalog, choices: &[Choice]) -> SizeSet {
        Self::remaining(catalog, choices, |bit, sizes| self.remove_over_quota(catalog, bit, sizes))
    }
}
