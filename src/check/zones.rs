//! Whether like agent pools cover the zones evenly, which spread and zonal disks depend on.

use std::collections::BTreeSet;

use super::finding::{Finding, Subject};
use crate::engine::World;
use crate::engine::world::agent_pool::AgentPool;
use crate::phrases::all_of;
use crate::scheduling::keys;

pub fn examine(world: &World) -> Vec<Finding> {
    let is_zonal = |pool: &&AgentPool| !pool.name.is_empty() && pool.zones.iter().any(|zone| *zone != keys::NO_ZONE);
    let mut families: Vec<Vec<&AgentPool>> = Vec::new();
    for pool in world.agent_pools.iter().filter(is_zonal) {
        let vcpus = |pool: &AgentPool| world.size_of(pool).map(|size| (size.vcpus, size.memory_mib));
        match families.iter_mut().find(|family| {
            family[0].taints == pool.taints && vcpus(family[0]) == vcpus(pool) && family[0].is_system == pool.is_system
        }) {
            Some(family) => family.push(pool),
            None => families.push(vec![pool]),
        }
    }
    families.iter().flat_map(|family| examine_family(world, family)).collect()
}

fn examine_family(world: &World, family: &[&AgentPool]) -> Vec<Finding> {
    let (single, multiple): (Vec<&AgentPool>, Vec<&AgentPool>) = family.iter().partition(|pool| pool.zones.len() == 1);
    let covered: BTreeSet<&str> = single.iter().map(|pool| pool.zones[0].as_str()).collect();
    // One pool in one zone is no attempt at a pool for each zone.
    if covered.len() < 2 && (single.is_empty() || multiple.is_empty()) {
        return Vec::new();
    }
    let (object, names) =
        (|| Subject::named("AgentPool", &single[0].name), all_of(single.iter().map(|pool| &pool.name)));
    let each = |figure: &dyn Fn(&AgentPool) -> u32| {
        all_of(single.iter().map(|pool| format!("{} for {}", figure(pool), pool.name)))
    };
    let spread = |figure: &dyn Fn(&AgentPool) -> u32| {
        single.iter().map(|pool| figure(pool)).max().unwrap_or(0)
            - single.iter().map(|pool| figure(pool)).min().unwrap_or(0)
    };
    let ceiling = |pool: &AgentPool| pool.max_count().unwrap_or(pool.count());
    let zones =
        world.catalog.offerings.iter().map(|offering| offering.zone.as_str()).filter(|zone| *zone != keys::NO_ZONE);
    let uncovered: BTreeSet<&str> = zones.filter(|zone| !covered.contains(zone) && covered.len() > 1).collect();
    let faults = [
        (spread(&ceiling) > 0).then(|| format!("Zonal pools can reach different sizes: {}", each(&ceiling))),
        // Scaling leaves level pools one node apart.
        (spread(&ceiling) == 0 && spread(&|pool| pool.count()) > 1)
            .then(|| format!("Zonal pools have different counts: {}", each(&|pool| pool.count()))),
        (!uncovered.is_empty()).then(|| format!("Zonal pools {names} leave {} without one", all_of(&uncovered))),
        multiple.first().map(|pool| {
            format!("Pool {} spans zones beside zonal {names}, and the autoscaler cannot steer it to a zone", pool.name)
        }),
    ];
    let mut findings: Vec<Finding> =
        faults.into_iter().flatten().map(|fault| Finding::warning("AsymmetricZones", object(), &fault)).collect();
    let is_off = world.cluster.azure.cluster.as_ref().is_some_and(|cluster| !cluster.balances_similar_groups);
    if is_off && single.iter().filter(|pool| pool.is_autoscaled()).count() > 1 {
        let message = format!(
            "{names} are scaled without it; run az aks update --cluster-autoscaler-profile balance-similar-node-groups=true"
        );
        findings.push(Finding::warning("BalanceSimilarNodeGroupsOff", object(), &message));
    }
    findings
}
