//! Places the workloads' missing replicas together, and each autoscaled workload at its maximum.

use jiff::Timestamp;

use super::finding::{Finding, Severity, Subject};
use crate::api::{Confidence, Reason, State};
use crate::engine::World;
use crate::engine::packing::{Batch, Outlook, Replicas, Uncounted, Wall};
use crate::explain::Capacity;
use crate::objects::{Key, Kind};

/// Those that make their pods at the same time. CronJobs seldom run at once.
pub fn in_groups<'a>(workloads: impl Iterator<Item = &'a Replicas>) -> Vec<Vec<&'a Replicas>> {
    let (alone, together): (Vec<_>, Vec<_>) = workloads.partition(|own| own.workload.kind == Kind::CronJob.name());
    alone.into_iter().map(|own| vec![own]).chain([together]).collect()
}

pub fn examine(world: &World, workloads: &[&Replicas]) -> Vec<Finding> {
    let groups = in_groups(workloads.iter().copied().filter(|own| own.lacking() > 0));
    // What admission refuses is reported whether or not there is a pool.
    let stopped = groups.iter().flat_map(|group| stopped_short(world, group));
    let finding = |(reason, capacity, wall): (Reason, Capacity, String)| {
        let message = format!("Only {} of its {} replicas can run. {wall}", capacity.reachable, capacity.wanted);
        let (pool, replicas) = (capacity.nodes.first().map(|nodes| nodes.pool.clone()), Some(capacity.reachable));
        Finding { pool, replicas, ..Finding::new(Severity::Error, reason, object(&capacity), &message) }
    };
    stopped.filter(|(reason, ..)| !reason.is_before_scheduling()).map(finding).collect()
}

pub fn examine_maxima(world: &World, workloads: &[&Replicas], now: Timestamp) -> Vec<Finding> {
    let (cluster, maxima) = (world.cluster, world.cluster.max_replicas());
    let at_maximum = |today: &&Replicas| {
        let (id, most) = (today.workload.clone(), *maxima.get(&today.workload)? as usize);
        let workload = cluster.workload(&id).filter(|_| most > today.wanted)?;
        let (_, capacity, wall) =
            stopped_short(world, &[&Replicas::of(cluster, (id, workload), most, |_| true, now)]).pop()?;
        let message = format!("Its autoscaler may ask for {most} replicas, and {} can run. {wall}", capacity.reachable);
        Some(Finding::warning("MaxReplicasOutOfReach", object(&capacity), &message))
    };
    workloads.iter().filter_map(at_maximum).collect()
}

fn object(capacity: &Capacity) -> Subject {
    Subject { kind: capacity.kind.clone(), key: Key::new(&capacity.namespace, &capacity.name) }
}

/// Those that surely meet a wall, each with the words for all of its walls.
fn stopped_short(world: &World, group: &[&Replicas]) -> Vec<(Reason, Capacity, String)> {
    let batches: Vec<Vec<Batch>> = group.iter().map(|own| own.batches(world)).collect();
    let outlooks = if group.is_empty() { Vec::new() } else { Outlook::of(world, &[], &batches) };
    let judge = |(replicas, outlook): (&&Replicas, &Outlook)| {
        let wall = outlook.reach.wall.as_ref().filter(|wall| is_sure(wall))?;
        if outlook.reach.uncounted.iter().any(Uncounted::may_remove_wall) {
            return None;
        }
        let capacity = Capacity::of(world, replicas, outlook, group.len() > 1);
        let walls: Vec<&str> = capacity.wall.iter().chain(&capacity.later_walls).map(|wall| &*wall.summary).collect();
        let words = walls.join(". Next: ");
        Some((wall.reason(), capacity, words))
    };
    group.iter().zip(&outlooks).filter_map(judge).collect()
}

fn is_sure(wall: &Wall) -> bool {
    match wall {
        Wall::Cause { cause, .. } => {
            cause.reason().state() == State::Blocked && cause.confidence() != Confidence::Suspected
        }
        Wall::Admission(_) | Wall::Ceiling { .. } | Wall::OneUser(_) => true,
        Wall::TooMany | Wall::Unseen(_) | Wall::Disagreement => false,
    }
}
