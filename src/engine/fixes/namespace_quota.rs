//! The figures at which a namespace's ResourceQuotas admit all the pods that they refuse, and what those meet then.

use std::collections::BTreeMap;

use super::crowd::{Crowd, Like};
use super::owner::Owner;
use crate::cluster::Cluster;
use crate::engine::admission::quota::{add_up, charge, quotas_over, resource_of, use_by_templates};
use crate::engine::causes::admission::{Bar, Barred};
use crate::engine::packing::{Batch, Outlook};
use crate::engine::world::World;
use crate::name::Name;
use crate::objects::{Kind, ResourceQuota};
use crate::scheduling::{Quantity, ResourceList};

/// Replicas that are refused cost a tenant nothing, so there may be any number.
const MOST_PLANNED: usize = 10_000;

pub struct QuotaRaise<'c> {
    /// Each with the entries that must rise, and how far.
    pub quotas: Vec<(&'c ResourceQuota, ResourceList)>,
    pub pods: usize,
    /// One for each workload that needs nodes, where there is a pool to try it on.
    pub outlooks: Vec<Outlook>,
    pub owner: Option<Owner>,
}

impl<'c> QuotaRaise<'c> {
    pub fn for_crowd(world: &World<'c>, crowd: &Crowd) -> Option<Self> {
        let mut more: BTreeMap<_, (&ResourceQuota, ResourceList)> = BTreeMap::new();
        for (quota, needs) in crowd.likes.iter().flat_map(|like| needs_of(world, like)) {
            add_up(&mut more.entry(&quota.metadata.name).or_insert((quota, ResourceList::new())).1, needs, 1);
        }
        let figures =
            |(quota, more): (&'c ResourceQuota, ResourceList)| (quota, figures_for(world.cluster, quota, more, crowd));
        let quotas: Vec<_> = more.into_values().map(figures).filter(|(_, figures)| !figures.is_empty()).collect();

        let has_pools = !world.node_pools.is_empty() || !world.agent_pools.is_empty();
        let needing_nodes =
            crowd.likes.iter().filter(|like| has_pools && like.shape.workload.kind != Kind::DaemonSet.name());
        let batches: Vec<Vec<Batch>> =
            needing_nodes.map(|like| vec![Batch::of_made(like.shape.clone(), like.count)]).collect();
        let owner = Owner::of(&quotas.first()?.0.metadata);
        let pods = crowd.likes.iter().map(|like| like.count).sum();
        let outlooks = if batches.len() == crowd.likes.len() && pods <= MOST_PLANNED {
            Outlook::of(world, &[], &batches)
        } else {
            Vec::new()
        };
        Some(Self { quotas, pods, outlooks, owner })
    }
}

/// The entries that have no room for `more`, each with the figure that would.
fn figures_for(cluster: &Cluster, quota: &ResourceQuota, more: ResourceList, crowd: &Crowd) -> ResourceList {
    let grown = |entry: &Name| {
        let each = |like: &Like| growth(cluster, like, entry, *charge(quota, &like.shape.spec).get(entry)?);
        crowd.likes.iter().filter_map(each).fold(quota.used(entry), |sum, growth| sum + growth)
    };
    // Only the quota's own count shows that old pods have lower limits beside the same requests.
    let is_rolling = |like: &Like| cluster.absent.of(&like.shape.workload).is_some_and(|absence| absence.is_surge);
    let rolled_out =
        if crowd.likes.iter().any(is_rolling) { use_by_templates(cluster, quota) } else { ResourceList::new() };

    let figure = |(entry, more): (Name, Quantity)| {
        let to = grown(&entry).max(rolled_out.get(&entry).copied().unwrap_or_default()) + more;
        (*quota.spec.hard.get(&entry)? < to).then_some((entry, to))
    };
    more.into_iter().filter_map(figure).collect()
}

/// What one workload's missing pods would add to each quota.
fn needs_of<'c>(world: &World<'c>, like: &Like) -> Vec<(&'c ResourceQuota, ResourceList)> {
    let (cluster, workload, spec) = (world.cluster, &like.shape.workload, &like.shape.spec);
    let complaint = cluster.absent.of(workload).and_then(|absence| absence.complaint.as_ref());
    let mut charges: Vec<_> =
        quotas_over(cluster, &workload.namespace, spec).into_iter().map(|quota| (quota, charge(quota, spec))).collect();

    // Only the API server's figures have injected containers, claims and Jobs in them.
    if let Some(Barred { bar: Bar::OverQuota { quota: name, needs }, .. }) =
        Barred::find(world, workload, spec, complaint)
    {
        charges
            .iter_mut()
            .filter(|(quota, _)| quota.metadata.name == name)
            .for_each(|(_, own)| own.extend(needs.clone()));
    }
    for (entry, amount) in charges.iter_mut().flat_map(|(_, own)| own) {
        let times = if entry.ends_with("jobs.batch") || entry.ends_with("replicasets.apps") { 1 } else { like.count };
        *amount = *amount * times;
    }
    charges
}

/// What a rollout adds as it replaces smaller pods. Their limits are not kept, and are taken to be in proportion.
fn growth(cluster: &Cluster, like: &Like, entry: &str, of_new: Quantity) -> Option<Quantity> {
    let (id, requests) = (&like.shape.workload, like.shape.spec.requests());
    let (workload, (resource, _)) = cluster.workload(id).zip(resource_of(entry))?;
    let new = requests.get(resource);
    let running = cluster.placed.replicas_of(&id.namespace, &workload.spec).filter(|(pod, _)| !pod.terminating);
    let gaps = running.map(|(pod, nodes)| (new - pod.requests.get(resource)).max(Quantity::ZERO) * nodes.len());
    let in_requests = gaps.fold(Quantity::ZERO, |sum, gap| sum + gap);
    let is_of_requests = of_new == new || in_requests == Quantity::ZERO;
    Some(if is_of_requests { in_requests } else { of_new * (in_requests.times_holding(new) + 1) })
}
