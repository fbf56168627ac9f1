//! The figure at which all the waiting replicas of a diagnosed pod would get a node.

use std::collections::{BTreeMap, BTreeSet};

use super::ledger::Ceiling;
use super::outlook::lift_walls;
use super::packer::{Packer, Request};
use super::replicas::Batch;
use crate::engine::causes::limits::LimitReached;
use crate::engine::causes::supply::QuotaSpent;
use crate::engine::scene::{PoolId, Scene};
use crate::engine::scheduler::Faults;
use crate::scheduling::Quantity;

pub fn limit_needed(at: &Scene, limit: &LimitReached) -> Option<Quantity> {
    let (catalog, Some(PoolId::Karpenter(pool))) = (&at.world.catalog, at.pool) else { return None };
    let one_node = at.node_pool()?.cost_to_limit(catalog, limit.size(catalog)?, &limit.resource);
    Some(figure(at, Ceiling::Limit { pool, resource: limit.resource.clone() }, one_node))
}

pub fn quota_needed(at: &Scene, spent: &QuotaSpent) -> i64 {
    figure(at, Ceiling::Quota(spent.quota.name.clone()), Quantity::whole(spent.size.vcpus.into())).units()
}

pub fn count_needed(at: &Scene) -> i64 {
    let Some(PoolId::Agent(pool)) = at.pool else { return 0 };
    figure(at, Ceiling::Count(pool), Quantity::whole(1)).units()
}

fn figure(at: &Scene, ceiling: Ceiling, one_node: Quantity) -> Quantity {
    let (world, shape) = (at.world, &at.demand.shape);
    let least = ceiling.figure(world, ceiling.balance(world).0 + one_node);
    if shape.replicas <= 1 || !world.searches_fixes {
        return least;
    }
    let passed_over = (0..at.node_faults.len()).filter(|node| at.node_faults[*node] == Faults::NONE).collect();
    let batch = Batch { shape: shape.clone(), count: shape.replicas, new_claims: Vec::new(), passed_over };
    let request = Request { ahead: &[], asked: &[vec![batch]] };

    let mut packer = Packer::pack(world, request, BTreeMap::from([(ceiling.clone(), Ceiling::NONE)]));
    let (_, figures) = lift_walls(world, request, &mut packer, BTreeSet::from([ceiling.clone()]));
    figures[&ceiling].max(least)
}
