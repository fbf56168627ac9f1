//! What follows an edit: a workload's pods are made again, and Karpenter replaces the nodes that have drifted.

use std::collections::BTreeMap;

use foldhash::HashSet;
use jiff::Timestamp;

use crate::cluster::{Cluster, Footprint, WorkloadId};
use crate::engine::admission::quota::{charge, quotas_over};
use crate::name::Name;
use crate::objects::{ClaimTemplate, Node, Object, PodSpec, ResourceQuota, WorkloadSpec};
use crate::scheduling::ResourceList;

/// Each object as it was before a manifest first replaced or removed it.
#[derive(Clone, Default)]
pub struct Replaced {
    pub pools: BTreeMap<Name, ClaimTemplate>,
    pub workloads: BTreeMap<WorkloadId, WorkloadSpec>,
}

impl Replaced {
    /// Returns how many pods on drifted nodes belong to no workload that we hold, and so cannot be tried.
    pub fn play_out(&self, cluster: &mut Cluster, now: Timestamp) -> usize {
        let drifted = self.close_drifted_nodes(cluster);
        let unowned = unowned_pods(cluster, &drifted);
        self.workloads.iter().for_each(|(id, old)| stop_pods(cluster, id, old, now));
        count_new_entries(cluster, now);
        unowned
    }

    /// Their pods stay for now, so that the room that they take is not asked for twice.
    fn close_drifted_nodes(&self, cluster: &mut Cluster) -> Vec<Name> {
        let mut drifted = Vec::new();
        for node in cluster.nodes.edit().values_mut().map(|known| &mut known.node) {
            let Some((pool, old)) = node.node_pool().and_then(|pool| self.pools.get_key_value(pool)) else { continue };
            if cluster.node_pools.get(pool).is_none_or(|new| has_drifted(node, old, &new.spec.template)) {
                node.spec.unschedulable = true;
                drifted.push(node.name().clone());
            }
        }
        drifted
    }
}

fn unowned_pods(cluster: &Cluster, nodes: &[Name]) -> usize {
    let workloads = cluster.all_workloads().take_while(|_| !nodes.is_empty());
    let replicas = workloads.flat_map(|(id, own)| cluster.placed.replicas_of(&id.namespace, &own.spec));
    let owned: HashSet<&Footprint> = replicas.map(|(pod, _)| pod).collect();
    let pods = nodes.iter().flat_map(|node| &cluster.placed.load(node).pods);
    pods.filter(|pod| pod.daemon_set.is_none() && !pod.terminating && !owned.contains(&***pod)).count()
}

/// All of them if it is deleted or placed otherwise, else those that it no longer wants. A Job's run on as they are.
fn stop_pods(cluster: &mut Cluster, id: &WorkloadId, old: &WorkloadSpec, now: Timestamp) {
    let (was, new) = (&old.pod_template().spec, cluster.workload(id).map(|new| &new.spec));
    let kept = new.filter(|new| !is_placed_otherwise(was, &new.pod_template().spec)).map(WorkloadSpec::wanted_pods);
    let most = kept.map_or(usize::MAX, |kept| old.wanted_pods().saturating_sub(kept) as usize);
    if most > 0 && old.selector.is_some() && !matches!(id.kind.as_str(), "Job" | "DaemonSet") {
        let pods = cluster.placed.remove_where(&id.namespace, most, |pod| !pod.terminating && old.selects(&pod.labels));
        refund(cluster, &id.namespace, was, pods, now);
    }
}

/// A new quota, or a new entry of one, starts with what the namespace's workloads have made already.
fn count_new_entries(cluster: &mut Cluster, now: Timestamp) {
    let is_uncounted =
        |quota: &&ResourceQuota| quota.spec.hard.keys().any(|entry| !quota.status.used.contains_key(entry));
    let quotas: Vec<ResourceQuota> = cluster.optional.quotas.all().filter(is_uncounted).cloned().collect();
    for mut quota in quotas {
        let (namespace, mut used) = (&quota.metadata.namespace, ResourceList::new());
        let running = cluster.placed.in_namespace(namespace).next().into_iter().flat_map(|_| cluster.all_workloads());
        let running = running.filter(|(id, _)| id.namespace == *namespace).map(|(_, own)| {
            let pods = cluster.placed.replicas_of(namespace, &own.spec).map(|(_, nodes)| nodes.len()).sum();
            (cluster.as_admitted(namespace, (*own.spec.pod_template().spec).clone()), pods)
        });
        // A pod from a manifest has yet to be admitted.
        let pending = cluster.pending_in(namespace).filter(|own| own.pod.metadata.creation_timestamp.is_some());
        for (spec, pods) in running.chain(pending.map(|own| ((*own.pod.spec).clone(), 1))) {
            let is_in_scope =
                quotas_over(cluster, namespace, &spec).iter().any(|own| own.metadata.name == quota.metadata.name);
            for (entry, amount) in charge(&quota, &spec).into_iter().filter(|_| is_in_scope) {
                let sum = used.entry(entry).or_default();
                *sum = *sum + amount * pods;
            }
        }
        used.append(&mut quota.status.used);
        quota.status.used = used;
        cluster.apply(Object::ResourceQuota(Box::new(quota)), now).ok();
    }
}

fn has_drifted(node: &Node, old: &ClaimTemplate, new: &ClaimTemplate) -> bool {
    let mut added = new.spec.requirements.iter().filter(|rule| !old.spec.requirements.contains(rule));
    old.hashed() != new.hashed() || added.any(|rule| !rule.matches(&node.metadata.labels))
}

fn is_placed_otherwise(old: &PodSpec, new: &PodSpec) -> bool {
    (&old.node_selector, &old.affinity, &old.tolerations) != (&new.node_selector, &new.affinity, &new.tolerations)
        || old.topology_spread_constraints != new.topology_spread_constraints
        || (old.host_ports(), old.requests()) != (new.host_ports(), new.requests())
}

/// Gives the pods' share back to the namespace's quotas.
fn refund(cluster: &mut Cluster, namespace: &Name, spec: &PodSpec, pods: usize, now: Timestamp) {
    let spec = cluster.as_admitted(namespace, spec.clone());
    let quotas: Vec<ResourceQuota> = quotas_over(cluster, namespace, &spec).into_iter().cloned().collect();
    for mut quota in quotas {
        for (entry, amount) in charge(&quota, &spec) {
            quota.status.used.entry(entry).and_modify(|used| *used = *used - (amount * pods).min(*used));
        }
        cluster.apply(Object::ResourceQuota(Box::new(quota)), now).ok();
    }
}
