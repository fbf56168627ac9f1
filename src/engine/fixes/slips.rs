//! Requests whose unit is evidently wrong, which takes no history to see.

use super::workload::PodEdit;
use crate::cloud::{Measure, Size};
use crate::engine::world::World;
use crate::objects::{Container, PodSpec};
use crate::scheduling::{CPU, MEMORY, Quantity};

const FEWEST_CORES: Quantity = Quantity::whole(100);
const LEAST_MEMORY: Quantity = Quantity::mebibytes(100 << 10);
/// Machines have between 2 and 32 GiB for each core.
const LEAST_PER_CORE: Quantity = Quantity::mebibytes(256);
const MOST_PER_CORE: Quantity = Quantity::mebibytes(64 << 10);

/// The edit that gives a container the request that was meant.
pub fn wrong_unit(world: &World, spec: &PodSpec) -> Option<PodEdit> {
    mending(spec, |memory| is_near_a_size(world, memory))
}

/// No DaemonSet is meant to fill a node.
pub fn daemons_wrong_unit(spec: &PodSpec) -> Option<PodEdit> {
    mending(spec, |_| false)
}

fn mending(spec: &PodSpec, may_be_meant: impl Fn(Quantity) -> bool) -> Option<PodEdit> {
    let mend = |container: &Container| {
        let requests = container.requests();
        let (cpu, memory) = (requests.get(CPU), requests.get(MEMORY));
        let of_memory = || Some((MEMORY, in_gigabytes(cpu, memory).filter(|_| !may_be_meant(memory))?));
        let (resource, to) = in_cores(cpu, memory).map(|to| (CPU, to)).or_else(of_memory)?;
        Some(PodEdit::SetRequest { container: container.name.clone(), resource: resource.into(), to })
    };
    spec.containers.iter().chain(&spec.init_containers).find_map(mend)
}

/// `500` or `500M` for `500m`.
fn in_cores(cpu: Quantity, memory: Quantity) -> Option<Quantity> {
    let cores = cpu.units();
    let meant = if cores % 1_000_000 == 0 { cores / 1_000_000 } else { cores };
    let is_slip = cpu >= FEWEST_CORES && meant <= 64_000 && memory < LEAST_PER_CORE * cores as usize;
    is_slip.then_some(Quantity::millis(meant))
}

/// `512Gi` for `512Mi`.
fn in_gigabytes(cpu: Quantity, memory: Quantity) -> Option<Quantity> {
    let bytes = memory.units();
    match (bytes % (1 << 30), bytes % 1_000_000_000) {
        _ if memory < LEAST_MEMORY || memory <= MOST_PER_CORE * cpu.units() as usize => None,
        (0, _) => Some(Quantity::whole(bytes >> 10)),
        (_, 0) => Some(Quantity::whole(bytes / 1000)),
        _ => None,
    }
}

/// A request near a size that the cluster uses is more likely meant, and only too large.
fn is_near_a_size(world: &World, memory: Quantity) -> bool {
    let catalog = &world.catalog;
    let capacity = |size: &Size| catalog.amount(size, MEMORY, Measure::Capacity);
    let in_use = world.node_groups.iter().filter_map(|group| world.cloud().size(world.nodes[group[0]].node.size()?));
    let largest =
        world.node_pools.iter().filter_map(|pool| catalog.members(&pool.sizes).max_by_key(|size| size.memory_mib));
    in_use.chain(largest.filter(|size| capacity(size) <= memory)).any(|size| memory < capacity(size) * 2)
}
