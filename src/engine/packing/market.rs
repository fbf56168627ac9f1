//! The machines that Karpenter could buy, at one point of a plan.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::ledger::{Ceiling, Ledger, charges_in_node_pool};
use crate::cloud::{Measure, Offerings, SizeSet};
use crate::engine::world::World;
use crate::name::Name;
use crate::scheduling::{CPU, Quantity, keys};

/// Whether quota is taken into account.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Budget {
    WhatIsLeft,
    Unlimited,
}

pub(super) struct Market<'w> {
    world: &'w World<'w>,
    pub ledger: Ledger,
    /// For each NodePool and offering, the sizes that are sold and have not lately failed.
    on_offer: Vec<OnceCell<Vec<SizeSet>>>,
    /// The sizes that draw on each quota, on demand or as spot.
    by_quota: BTreeMap<(Ceiling, bool), SizeSet>,
    /// The sizes of which quota allowed one more when it was last looked at, on demand and as spot.
    affordable: [SizeSet; 2],
    bought_in: HashMap<Name, usize>,
}

impl<'w> Market<'w> {
    pub fn new(world: &'w World<'w>, ledger: Ledger) -> Self {
        let (catalog, mut by_quota) = (&world.catalog, BTreeMap::new());
        let has_quotas = world.cloud().knows_quotas() && !world.node_pools.is_empty();
        for (position, size) in catalog.sizes.iter().enumerate().filter(|_| has_quotas) {
            for (spot, quota) in [false, true].into_iter().flat_map(|spot| {
                world.cloud().quotas_of(size, spot).into_iter().map(move |quota| (spot, quota.name.clone()))
            }) {
                by_quota.entry((Ceiling::Quota(quota), spot)).or_insert_with(|| catalog.none.clone()).insert(position);
            }
        }
        Self {
            on_offer: world.node_pools.iter().map(|_| OnceCell::new()).collect(),
            affordable: [catalog.all.clone(), catalog.all.clone()],
            bought_in: HashMap::default(),
            by_quota,
            ledger,
            world,
        }
    }

    pub fn look_at_quota(&mut self) {
        let catalog = &self.world.catalog;
        self.affordable = [catalog.all.clone(), catalog.all.clone()];
        for ((quota, spot), sizes) in &self.by_quota {
            let left = self.ledger.left(self.world, quota).max(Quantity::ZERO);
            let too_large = catalog.at_least(CPU, Measure::Capacity, left + Quantity::millis(1));
            self.affordable[usize::from(*spot)].difference_with(&(sizes & too_large));
        }
    }

    fn on_offer(&self, pool: usize) -> &[SizeSet] {
        self.on_offer[pool].get_or_init(|| {
            let without_failed = |(bit, offered): (usize, &SizeSet)| {
                let mut sizes = offered.clone();
                self.world.supply.remove_avoided(self.world.node_pools[pool].name(), bit, &mut sizes);
                sizes
            };
            self.world.catalog.offered.iter().enumerate().map(without_failed).collect()
        })
    }

    /// Those of the sizes that can be had in one of these ways.
    pub fn for_sale(&self, pool: usize, sizes: &SizeSet, offerings: Offerings, budget: Budget) -> SizeSet {
        let catalog = &self.world.catalog;
        let mut by_type = [catalog.none.clone(), catalog.none.clone()];
        for (bit, offering) in catalog.offerings_in(offerings) {
            by_type[usize::from(offering.spot)].union_with(&self.on_offer(pool)[bit]);
        }
        if budget == Budget::WhatIsLeft {
            by_type.iter_mut().zip(&self.affordable).for_each(|(sizes, affordable)| sizes.intersect_with(affordable));
        }
        let [mut any, spot] = by_type;
        any.union_with(&spot);
        any.intersect_with(sizes);
        any
    }

    /// A size and an offering's bit. The provider prefers spot, then a zone, and draws among the zones: we take turns.
    pub fn cheapest(
        &self,
        pool: usize,
        sizes: &SizeSet,
        offerings: Offerings,
        budget: Budget,
    ) -> Option<(usize, usize)> {
        let catalog = &self.world.catalog;
        let size = catalog.by_price(&self.for_sale(pool, sizes, offerings, budget)).next()?;
        let ways = catalog.offerings_in(offerings).filter(|(bit, offering)| {
            self.on_offer(pool)[*bit][size]
                && (budget == Budget::Unlimited || self.affordable[usize::from(offering.spot)][size])
        });
        let turn = |zone: &Name| (*zone == keys::NO_ZONE, self.bought_in.get(zone).copied());
        ways.min_by_key(|(_, offering)| (!offering.spot, turn(&offering.zone))).map(|(bit, _)| (size, bit))
    }

    pub fn buy(&mut self, pool: usize, sizes: &SizeSet, offerings: Offerings) -> Option<(usize, usize)> {
        loop {
            let (size, bit) = self.cheapest(pool, sizes, offerings, Budget::WhatIsLeft)?;
            let offering = &self.world.catalog.offerings[bit];
            let charges = charges_in_node_pool(self.world, pool, size, offering.spot);
            match self.ledger.bar(self.world, &charges) {
                Some(Ceiling::Quota(_)) => self.look_at_quota(),
                Some(_) => return None,
                None => {
                    self.ledger.charge(&charges);
                    *self.bought_in.entry(offering.zone.clone()).or_default() += 1;
                    return Some((size, bit));
                }
            }
        }
    }
}
