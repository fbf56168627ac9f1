//! Findings about pools, whatever runs on them.

use std::collections::BTreeSet;

use super::finding::{Finding, Severity, Subject};
use crate::api::Reason;
use crate::cloud::{Size, Usage};
use crate::engine::World;
use crate::engine::prospects::{simulate_any_pod, why_pool_launches_nothing};
use crate::engine::scene::PoolId;
use crate::engine::world::narrowed::Narrowed;
use crate::engine::world::node_pool::NodePoolModel;
use crate::explain::summary_of;
use crate::name::Name;
use crate::objects::Kind;
use crate::phrases::{all_of, did_you_mean};
use crate::scheduling::{CPU, keys};
use crate::spelling::near_miss;

pub fn examine(world: &World) -> Vec<Finding> {
    let any_pod = simulate_any_pod(world);
    let mut findings = Vec::new();
    for (position, pool) in world.node_pools.iter().enumerate().filter(|(_, pool)| pool.pool.spec.replicas.is_none()) {
        let object = || Subject::named(Kind::NodePool.name(), pool.name());
        let id = PoolId::Karpenter(position);
        let faults = any_pod.fit(id).map(|fit| why_pool_launches_nothing(world, pool, fit)).unwrap_or_default();
        for cause in &faults {
            let summary = summary_of(cause, &any_pod.scene(world, Some(id)));
            findings.push(Finding::new(Severity::Error, cause.reason(), object(), &summary));
        }
        if !faults.is_empty() {
            continue;
        }
        findings.extend(misspelt_class(world, pool, object()));
        let overlapping: Vec<_> = world.node_pools[position + 1..]
            .iter()
            .filter(|other| overlap(pool, other))
            .map(|other| format!("\"{}\"", other.name()))
            .collect();
        if !overlapping.is_empty() {
            let message = format!(
                "It admits the same pods as {} at the same weight, so the name decides; give one a higher weight, or a taint",
                all_of(overlapping)
            );
            findings.push(Finding::warning("OverlappingNodePools", object(), &message));
        }
        for (resource, limit) in
            pool.pool.spec.limits.iter().filter(|(resource, limit)| pool.left_of_limit(resource) * 10 < **limit)
        {
            findings.push(Finding::warning(
                "LimitNearlyReached",
                object(),
                &format!(
                    "It uses {} of its {} {resource} limit",
                    pool.usage.get(resource).of(resource),
                    limit.of(resource)
                ),
            ));
        }
        let sizes: Vec<&Size> =
            world.catalog.members(&pool.sizes).filter(|size| world.catalog.is_listed(size)).collect();
        if pool.pool.spec.limits.contains_key(CPU) {
            findings.extend(quota_gap(
                world,
                &sizes,
                !pool.requirements.allows(keys::CAPACITY_TYPE, "on-demand"),
                pool.left_of_limit(CPU).units(),
                "cpu limit",
                object(),
            ));
        }
        let names_sizes = Narrowed::new(pool).names_sizes();
        let zones = || world.catalog.zones_of(pool.offerings).map(Name::as_str);
        findings
            .extend(sizes.iter().filter(|_| names_sizes).filter_map(|size| missing_in(world, size, zones(), object())));
    }
    for (pool, size) in world.agent_pools.iter().filter_map(|pool| Some((pool, world.size_of(pool)?))) {
        let object = || Subject::named("AgentPool", &pool.name);
        let growth = i64::from(pool.max_count().unwrap_or(0).saturating_sub(pool.count())) * i64::from(size.vcpus);
        findings.extend(quota_gap(world, &[size], pool.is_spot(), growth, "max-count", object()));
        findings.extend(missing_in(world, size, pool.zones.iter().map(|zone| zone.as_str()), object()));
        if let Some(max) = pool.max_count().filter(|max| *max > 0 && pool.count() * 10 > max * 9) {
            findings.push(Finding::warning(
                "LimitNearlyReached",
                object(),
                &format!("It has {} nodes, and its max-count is {max}", pool.count()),
            ));
        }
    }
    findings
}

/// Files need not hold a pool's class, but one whose name is a slip away is likely the one meant.
fn misspelt_class(world: &World, pool: &NodePoolModel, object: Subject) -> Option<Finding> {
    let (classes, name) = (&world.cluster.node_classes, pool.class_name());
    let meant = near_miss(name, classes.keys().map(Name::as_str)).filter(|_| !classes.contains_key(name))?;
    let message = format!("The files hold no node class \"{name}\"{}", did_you_mean(Some(meant)));
    Some(Finding::new(Severity::Warning, Reason::NodeClassNotFound, object, &message))
}

/// Whether one pod would be taken by both, with nothing in either pool that a pod would use to choose.
fn overlap(a: &NodePoolModel, b: &NodePoolModel) -> bool {
    let is_own = |key: &str| !keys::is_restricted_on_pods(key) && key != keys::NODE_POOL;
    let agree = |a: &NodePoolModel, b: &NodePoolModel| {
        let mut own = a.requirements.iter().filter(|(key, _)| is_own(key));
        own.all(|(key, wanted)| {
            b.requirements.get(key).map_or(keys::is_well_known(key), |other| other.overlaps(wanted))
        })
    };
    let same_taints = a.taints().iter().all(|taint| b.taints().contains(taint)) && a.taints().len() == b.taints().len();
    a.pool.spec.weight == b.pool.spec.weight
        && b.fault.is_none()
        && same_taints
        && !a.sizes.is_disjoint(&b.sizes)
        && agree(a, b)
        && agree(b, a)
}

fn quota_gap(world: &World, sizes: &[&Size], spot: bool, wanted: i64, cap: &str, object: Subject) -> Option<Finding> {
    let cloud = world.cloud();
    let families: BTreeSet<&str> = sizes.iter().map(|size| size.quota_family.as_str()).collect();
    // A family without a row is unknown, and may have any amount.
    let of_families: Option<i64> = families.into_iter().map(|family| cloud.quota(family).map(Usage::left)).sum();
    let left = |name: &str| cloud.quota(name).map(Usage::left);
    let left = if spot {
        left(Usage::SPOT)
    } else {
        of_families.filter(|_| !sizes.is_empty()).into_iter().chain(left(Usage::REGIONAL)).min()
    };
    let left = left.filter(|left| *left < wanted)?;
    Some(Finding::warning(
        "QuotaBelowLimit",
        object,
        &format!("Reaching its {cap} takes {wanted} more vCPUs, and quota has {left} left"),
    ))
}

fn missing_in<'a>(
    world: &World,
    size: &Size,
    zones: impl Iterator<Item = &'a str>,
    object: Subject,
) -> Option<Finding> {
    let sku = world.cloud().sku(&size.name)?;
    let missing: BTreeSet<&str> = zones.filter(|zone| !sku.is_sold_in(zone)).collect();
    (!missing.is_empty()).then(|| {
        Finding::warning(
            "SizeMissingInZone",
            object,
            &format!("{} is not offered to this subscription in {}", size.name, all_of(missing)),
        )
    })
}
