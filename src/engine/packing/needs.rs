//! The figure at which all the waiting replicas of a diagnosed pod would get a node.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::ledger::Ceiling;
use super::outlook::lift_walls;
use super::packer::{Packer, Request};
use super::replicas::Batch;
use crate::engine::causes::limits::LimitReached;
use crate::engine::causes::supply::QuotaSpent;
use crate::engine::pod::shape::Shape;
use crate::engine::scene::{PoolId, Scene};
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
    if at.waiting() <= 1 || !world.searches_fixes {
        return least;
    }
    // They wait, so none of today's nodes takes them, whatever room it seems to have.
    let batch =
        |shape, count| Batch { shape, count, new_claims: Vec::new(), passed_over: (0..world.nodes.len()).collect() };
    let batches = match &world.crowd[..] {
        [] => vec![batch(shape.clone(), shape.replicas)],
        crowd => crowd.iter().map(|(pod, count)| batch(Rc::new(Shape::of(world, pod)), *count)).collect(),
    };
    let request = Request { ahead: &[], asked: &[batches] };

    let mut packer = Packer::pack(world, request, BTreeMap::from([(ceiling.clone(), Ceiling::NONE)]));
    let (_, figures) = lift_walls(world, request, &mut packer, BTreeSet::from([ceiling.clone()]));
    figures[&ceiling].max(least)
}
