//! What new nodes are charged against.

use std::collections::BTreeMap;

use crate::cloud::{Measure, Size};
use crate::engine::world::World;
use crate::name::Name;
use crate::scheduling::{PODS, Quantity};

/// A figure that someone could raise. Pools go by their position in the world.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Ceiling {
    Limit {
        pool: usize,
        resource: Name,
    },
    /// An agent pool's max-count, or its count if nothing scales it.
    Count(usize),
    Quota(Name),
    Subnet(Name),
}

pub(super) type Charges = Vec<(Ceiling, Quantity)>;

impl Ceiling {
    /// A figure that is never reached.
    pub(super) const NONE: Quantity = Quantity::whole(i64::MAX);

    /// What to set it to, for this much in all.
    pub(super) fn figure(&self, world: &World, total: Quantity) -> Quantity {
        let total = if let Self::Limit { resource, .. } = self { total.tidy_ceiling(resource) } else { total };
        total.max(self.balance(world).1)
    }

    /// What is in use today, and the most that may be. A subnet counts from the addresses that are free today.
    pub fn balance(&self, world: &World) -> (Quantity, Quantity) {
        let whole = |(used, most): (i64, i64)| (Quantity::whole(used), Quantity::whole(most));
        match self {
            Self::Limit { pool, resource } => {
                let pool = &world.node_pools[*pool];
                (pool.usage.get(resource), pool.pool.spec.limits[resource])
            }
            Self::Count(pool) => {
                let pool = &world.agent_pools[*pool];
                whole((pool.count().into(), pool.max_count().unwrap_or(pool.count()).into()))
            }
            Self::Quota(name) => whole(world.cloud().quota(name).map_or((0, 0), |quota| (quota.used, quota.limit))),
            Self::Subnet(id) => whole((0, world.cloud().subnet(id).map_or(0, |subnet| subnet.free))),
        }
    }

    pub(super) fn limits_of(world: &World, pool: usize) -> impl Iterator<Item = (Self, Name)> {
        let resources = world.node_pools[pool].pool.spec.limits.keys();
        resources.map(move |resource| (Self::Limit { pool, resource: resource.clone() }, resource.clone()))
    }
}

/// For one node of a NodePool, of the size at this position in the catalog.
pub(super) fn charges_in_node_pool(world: &World, position: usize, size: usize, spot: bool) -> Charges {
    let (pool, catalog) = (&world.node_pools[position], &world.catalog);
    let limits = Ceiling::limits_of(world, position);
    let limits = limits.map(|(limit, resource)| (limit, pool.cost_to_limit(catalog, size, &resource)));
    let max_pods = pool.amount(catalog, size, PODS, Measure::Capacity).units();
    let addresses = addresses(world, &pool.class.spec.subnet, None, max_pods);
    limits.chain(vcpus(world, &catalog.sizes[size], spot)).chain(addresses).collect()
}

pub(super) fn charges_in_agent_pool(world: &World, position: usize, max_pods: i64) -> Charges {
    let pool = &world.agent_pools[position];
    let mut charges = vec![(Ceiling::Count(position), Quantity::whole(1))];
    charges.extend(world.size_of(pool).into_iter().flat_map(|size| vcpus(world, size, pool.is_spot())));
    if let Some(record) = &pool.record {
        charges.extend(addresses(world, &record.subnet, record.pod_subnet.non_empty(), max_pods));
    }
    charges
}

fn vcpus(world: &World, size: &Size, spot: bool) -> impl Iterator<Item = (Ceiling, Quantity)> {
    let quotas = world.cloud().quotas_of(size, spot).into_iter();
    quotas.map(|quota| (Ceiling::Quota(quota.name.clone()), Quantity::whole(size.vcpus.into())))
}

fn addresses(world: &World, subnet: &str, pod_subnet: Option<&Name>, max_pods: i64) -> Charges {
    let taken = world.cloud().addresses_of(subnet, pod_subnet, max_pods).into_iter();
    taken.map(|taken| (Ceiling::Subnet(taken.subnet.id), Quantity::whole(taken.needed))).collect()
}

pub(super) struct Ledger {
    spent: BTreeMap<Ceiling, Quantity>,
    /// In place of today's figures.
    raised: BTreeMap<Ceiling, Quantity>,
}

impl Ledger {
    pub fn with(raised: BTreeMap<Ceiling, Quantity>) -> Self {
        Self { spent: BTreeMap::new(), raised }
    }

    pub fn lift(&mut self, ceiling: Ceiling) {
        self.raised.insert(ceiling, Ceiling::NONE);
    }

    /// What is in use with the plan so far.
    pub fn total(&self, world: &World, ceiling: &Ceiling) -> Quantity {
        ceiling.balance(world).0 + self.spent.get(ceiling).copied().unwrap_or_default()
    }

    pub fn left(&self, world: &World, ceiling: &Ceiling) -> Quantity {
        let (used, most) = ceiling.balance(world);
        self.raised.get(ceiling).copied().unwrap_or(most) - used - self.spent.get(ceiling).copied().unwrap_or_default()
    }

    /// The first ceiling that these would pass.
    pub fn bar<'a>(&self, world: &World, charges: &'a Charges) -> Option<&'a Ceiling> {
        charges.iter().find(|(ceiling, amount)| self.left(world, ceiling) < *amount).map(|(ceiling, _)| ceiling)
    }

    pub fn charge(&mut self, charges: &Charges) {
        for (ceiling, amount) in charges {
            let spent = self.spent.entry(ceiling.clone()).or_default();
            *spent = *spent + *amount;
        }
    }
}
