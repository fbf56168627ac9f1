//! The pods that the API server would not make, as far as objects tell. No pool is needed to see that.

use super::finding::{Finding, Severity};
use super::together::in_groups;
use super::workloads::Trial;
use crate::cluster::WorkloadId;
use crate::engine::World;
use crate::engine::admission::quota::{charge, exceeded, quotas_over};
use crate::engine::causes::admission::Bar;
use crate::engine::packing::{Admitted, Batch, Closed, Replicas, admit};
use crate::explain::{describe_bar, describe_spent};
use crate::objects::{Kind, PodSpec, Workload};

pub fn examine(world: &World, trials: &[Trial]) -> Vec<Finding> {
    let cluster = world.cluster;
    let mut findings = Vec::new();
    for (id, workload) in cluster.all_workloads().filter(|(_, own)| !own.is_over() && own.spec.wanted_pods() > 0) {
        let spec = cluster.as_admitted(&id.namespace, (*workload.spec.pod_template().spec).clone());
        let lasting = Bar::lasting(cluster, &id, &spec).into_iter().next().map(|bar| {
            Finding::new(Severity::Error, bar.reason(), (&id).into(), &describe_bar(cluster, &id.namespace, &bar, ""))
        });
        findings.extend(lasting.or_else(|| stalled_rollout(world, &id, workload, &spec)));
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

/// A Deployment that may not stop a pod before it has made one more.
fn stalled_rollout(world: &World, id: &WorkloadId, workload: &Workload, spec: &PodSpec) -> Option<Finding> {
    let (surge, unavailable) = workload.spec.rollout_room();
    let running = world.cluster.placed.replicas_of(&id.namespace, &workload.spec);
    let is_whole = || running.map(|(_, nodes)| nodes.len()).sum::<usize>() >= workload.spec.wanted_pods() as usize;
    let quotas = quotas_over(world.cluster, &id.namespace, spec);
    let full = quotas.into_iter().find(|quota| !exceeded(quota, charge(quota, spec)).is_empty())?;
    let message = format!(
        "ResourceQuota \"{}\" has no room for one more of its pods, and its rollout must add one before it stops one",
        full.metadata.name
    );
    (id.kind == Kind::Deployment.name() && surge > 0 && unavailable == 0 && is_whole())
        .then(|| Finding::warning("RolloutOutOfQuota", id.into(), &message))
}
