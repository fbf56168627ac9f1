//! The pods that the API server would not make, as far as objects tell. No pool is needed to see that.

use std::collections::BTreeMap;

use super::aftermath::OldPods;
use super::finding::{Finding, Severity};
use super::together::in_groups;
use super::workloads::Trial;
use crate::api::Reason;
use crate::cluster::{Cluster, WorkloadId};
use crate::engine::World;
use crate::engine::admission::quota::{charge, exceeded, quotas_over, total_charge};
use crate::engine::causes::admission::Bar;
use crate::engine::packing::{Admitted, Batch, Closed, Replicas, admit};
use crate::explain::{describe_bar, describe_spent, figures_of};
use crate::objects::{Kind, PodSpec, ResourceQuota, Workload};
use crate::phrases::all_of;
use crate::scheduling::Quantity;

const OUT_OF_QUOTA: &str = "RolloutOutOfQuota";

pub fn examine(world: &World, trials: &[Trial], rollouts: &BTreeMap<WorkloadId, OldPods>) -> Vec<Finding> {
    let cluster = world.cluster;
    let mut findings = Vec::new();
    let makes_pods = |own: &Workload| (!own.is_over() || own.queue_ahead().is_some()) && own.spec.wanted_pods() > 0;
    for (id, workload) in cluster.all_workloads().filter(|(_, own)| makes_pods(own)) {
        let spec = cluster.as_admitted(&id.namespace, (*workload.spec.pod_template().spec).clone());
        let of_quota = || match rollouts.get(&id) {
            Some(old) => hung_rollout(cluster, &id, workload, &spec, old),
            None => no_room_to_spare(cluster, &id, workload, &spec),
        };
        findings.extend(lasting_bar(cluster, &id, &spec).or_else(of_quota));
    }

    let unapplied =
        cluster.pending.values().map(|own| &own.pod).filter(|pod| pod.metadata.creation_timestamp.is_none());
    for pod in unapplied.filter(|pod| pod.metadata.owner().is_none()) {
        let spec = cluster.as_admitted(&pod.metadata.namespace, (*pod.spec).clone());
        findings.extend(lasting_bar(cluster, &cluster.workload_of(&pod.metadata), &spec));
    }

    for group in in_groups(trials.iter().map(|trial| &trial.replicas)) {
        let batches: Vec<Vec<Batch>> = group.iter().map(|own| own.batches(world)).collect();
        let admitted = admit(cluster, batches.iter().map(Vec::as_slice));
        findings.extend(group.iter().zip(admitted).filter_map(|(own, admitted)| over_quota(world, own, admitted)));
    }
    findings
}

fn over_quota(world: &World, replicas: &Replicas, Admitted { batches, closed }: Admitted) -> Option<Finding> {
    let closed = closed?;
    let Closed::Quota { quota, needed } = &closed else { return None };
    let made = replicas.wanted - replicas.lacking() + batches.iter().map(|batch| batch.count).sum::<usize>();
    let spent = describe_spent(world.cluster, quota, needed, "The namespace's workloads");
    let message = format!("Only {made} of its {} replicas can be made. {spent}", replicas.wanted);
    Some(Finding {
        replicas: Some(made),
        ..Finding::new(Severity::Error, closed.reason(), (&replicas.workload).into(), &message)
    })
}

fn lasting_bar(cluster: &Cluster, id: &WorkloadId, spec: &PodSpec) -> Option<Finding> {
    let bar = Bar::lasting(cluster, id, spec).into_iter().next()?;
    Some(Finding::new(Severity::Error, bar.reason(), id.into(), &describe_bar(cluster, &id.namespace, &bar, "")))
}

/// Whether it may not stop a pod before it has made one more.
fn must_surge(id: &WorkloadId, workload: &Workload) -> bool {
    let (surge, unavailable) = workload.spec.rollout_room();
    id.kind == Kind::Deployment.name() && surge > 0 && unavailable == 0
}

/// An edit whose new pods all fit the quota, though not beside the old ones on the way there.
fn hung_rollout(
    cluster: &Cluster,
    id: &WorkloadId,
    workload: &Workload,
    new: &PodSpec,
    old: &OldPods,
) -> Option<Finding> {
    if !must_surge(id, workload) {
        return None;
    }
    let wanted = workload.spec.wanted_pods() as usize;
    let staying = old.count.min(wanted);
    // Use changes evenly from the first step to the last, so it peaks at one of them.
    let steps = [[(&old.spec, staying), (new, wanted - staying + 1)], [(&old.spec, 1), (new, wanted)]];
    let short_of = |quota: &ResourceQuota| {
        let ([first, last], own) = (steps.map(|pods| total_charge(quota, pods)), charge(quota, new));
        let peak = own.keys().map(|entry| (entry.clone(), first[entry].max(last[entry]))).collect();
        let mut needed = exceeded(quota, peak);
        needed.iter_mut().for_each(|(entry, peak)| *peak = quota.used(entry) + *peak);
        let fits_in_the_end = exceeded(quota, total_charge(quota, [(new, wanted)])).is_empty();
        (fits_in_the_end && !needed.is_empty())
            .then(|| (quota.metadata.name.clone(), charge(quota, &old.spec), own, needed))
    };
    let (quota, before, after, needed) = quotas_over(cluster, &id.namespace, new).into_iter().find_map(short_of)?;
    let message = format!(
        "Its rollout would hang: it must add a pod before it stops one, and ResourceQuota \"{quota}\" has no room for that. \
         Raise the quota to {}, or set maxUnavailable to 1",
        figures_of(&needed)
    );
    // Otherwise any edit would hang, and the fault is not this one's.
    let asks_for_more = needed.keys().any(|entry| after.get(entry) > before.get(entry));
    let severity = if asks_for_more { Severity::Error } else { Severity::Warning };
    Some(Finding::new(severity, OUT_OF_QUOTA, id.into(), &message))
}

/// All its pods run, and the next one to be made would be refused.
fn no_room_to_spare(cluster: &Cluster, id: &WorkloadId, workload: &Workload, spec: &PodSpec) -> Option<Finding> {
    let short_of = |quota| Some((quota, exceeded(quota, charge(quota, spec)))).filter(|(_, short)| !short.is_empty());
    let (quota, mut short) = quotas_over(cluster, &id.namespace, spec).into_iter().find_map(short_of)?;
    if cluster.placed.count_replicas(&id.namespace, &workload.spec) < workload.spec.wanted_pods() as usize {
        return None;
    }

    let name = &quota.metadata.name;
    short.retain(|entry, _| quota.left(entry) < Some(Quantity::ZERO));
    if !short.is_empty() {
        let message = format!(
            "ResourceQuota \"{name}\" allows less {} than is in use, so a pod that stops would not be made again",
            all_of(short.keys())
        );
        return Some(Finding::new(Severity::Warning, Reason::NamespaceQuotaExceeded, id.into(), &message));
    }
    let message = format!(
        "ResourceQuota \"{name}\" has no room for one more of its pods, and its rollout must add one before it stops one"
    );
    must_surge(id, workload).then(|| Finding::warning(OUT_OF_QUOTA, id.into(), &message))
}
