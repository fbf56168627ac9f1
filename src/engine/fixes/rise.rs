//! A higher figure for a limit, a pool's count, a quota or a subnet.

use crate::api::Reason;
use crate::cloud::Size;
use crate::cluster::ObjectId;
use crate::engine::packing::Ceiling;
use crate::engine::world::World;
use crate::engine::world::agent_pool::MOST_PER_POOL;
use crate::name::Name;
use crate::objects::Kind;
use crate::scheduling::Quantity;

#[derive(Clone, Debug, PartialEq)]
pub enum Rise {
    Limit {
        pool: Name,
        resource: Name,
        to: Quantity,
    },
    Count(CountRise),
    Quota(QuotaRise),
    /// `lacking` is known only with the subnet's use.
    Subnet {
        name: Option<Name>,
        lacking: Option<(Name, i64)>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct CountRise {
    pub pool: Name,
    /// Where each size of the pool is scaled on its own.
    pub size: Option<Name>,
    pub is_autoscaled: bool,
    pub min_count: Option<u32>,
    pub to: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct QuotaRise {
    /// As the cloud's API spells it.
    pub name: Option<Name>,
    pub by: i64,
    pub to: Option<i64>,
    /// A size that it has refused.
    pub(super) refused: Option<Size>,
}

impl Rise {
    pub(super) fn of(world: &World, ceiling: &Ceiling, to: Quantity) -> Self {
        let by = (to - ceiling.balance(world).1).units();
        match ceiling {
            Ceiling::Limit { pool, resource } => {
                Self::Limit { pool: world.node_pools[*pool].name().clone(), resource: resource.clone(), to }
            }
            Ceiling::Count(position) => {
                let pool = &world.agent_pools[*position];
                Self::Count(CountRise {
                    pool: pool.name.clone(),
                    size: pool.size.clone().filter(|_| pool.is_one_size),
                    is_autoscaled: pool.is_autoscaled(),
                    min_count: pool.min_count(),
                    to: to.units().clamp(0, MOST_PER_POOL.into()) as u32,
                })
            }
            Ceiling::Quota(name) => {
                Self::Quota(QuotaRise { name: Some(name.clone()), by, to: Some(to.units()), refused: None })
            }
            Ceiling::Subnet(id) => {
                Self::Subnet { name: id.rsplit('/').next().map(Name::from), lacking: Some((id.clone(), by)) }
            }
        }
    }

    pub(super) fn object(&self) -> ObjectId {
        let of_the_cloud = |kind: &str, name: &Option<Name>| ObjectId {
            kind: kind.into(),
            namespace: Name::default(),
            name: name.clone().unwrap_or_default(),
        };
        match self {
            Self::Limit { pool, .. } => ObjectId::named(Kind::NodePool, pool),
            Self::Count(rise) => ObjectId::agent_pool(&rise.pool),
            Self::Quota(rise) => of_the_cloud("Quota", &rise.name),
            Self::Subnet { name, .. } => of_the_cloud("Subnet", name),
        }
    }

    /// `None` where the packer does not count it.
    pub(super) fn ceiling(&self, world: &World) -> Option<(Ceiling, Quantity)> {
        match self {
            Self::Limit { .. } => None,
            Self::Count(rise) => {
                let mut pools = world.agent_pools.iter();
                let position =
                    pools.position(|pool| pool.name == rise.pool && (!pool.is_one_size || pool.size == rise.size))?;
                Some((Ceiling::Count(position), Quantity::whole(rise.to.into())))
            }
            Self::Quota(rise) => {
                let quota = world.cloud().quota(rise.name.as_ref()?)?;
                Some((Ceiling::Quota(quota.name.clone()), Quantity::whole(rise.to?.max(quota.limit))))
            }
            Self::Subnet { lacking, .. } => {
                let (id, lacking) = lacking.as_ref()?;
                Some((Ceiling::Subnet(id.clone()), Quantity::whole(world.cloud().subnet(id)?.free + lacking)))
            }
        }
    }

    /// Without the failures that it would end.
    pub(super) fn forgiving<'c>(&self, world: &World<'c>) -> World<'c> {
        match self {
            Self::Limit { .. } | Self::Count(_) => world.clone(),
            Self::Quota(rise) => world.forgiving(Reason::QuotaExceeded, rise.refused.as_ref()),
            Self::Subnet { .. } => world.forgiving(Reason::SubnetFull, None),
        }
    }
}
