//! What follows an edit: a workload's pods are made again, and Karpenter replaces the nodes that have drifted.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::cluster::{Cluster, WorkloadId};
use crate::engine::admission::quota::{charge, quotas_over};
use crate::name::Name;
use crate::objects::{ClaimTemplate, Node, Object, PodSpec, ResourceQuota, WorkloadSpec};

/// Each object as it was before a manifest first replaced or removed it.
#[derive(Clone, Default)]
pub struct Replaced {
    pub pools: BTreeMap<Name, ClaimTemplate>,
    pub workloads: BTreeMap<WorkloadId, WorkloadSpec>,
}

impl Replaced {
    pub fn play_out(&self, cluster: &mut Cluster, now: Timestamp) {
        // Their pods stay for now, so that the room that they take is not asked for twice.
        for node in cluster.nodes.edit().values_mut().map(|known| &mut known.node) {
            let Some((pool, old)) = node.node_pool().and_then(|pool| self.pools.get_key_value(pool)) else { continue };
            node.spec.unschedulable |=
                cluster.node_pools.get(pool).is_none_or(|new| has_drifted(node, old, &new.spec.template));
        }
        for (id, old) in &self.workloads {
            let was = &old.pod_template().spec;
            let moves = cluster.workload(id).is_some_and(|new| is_placed_otherwise(was, &new.spec.pod_template().spec));
            // A Job's pods run on as they are.
            if moves && old.selector.is_some() && !matches!(id.kind.as_str(), "Job" | "DaemonSet") {
                let pods =
                    cluster.placed.remove_where(&id.namespace, |pod| !pod.terminating && old.selects(&pod.labels));
                refund(cluster, &id.namespace, was, pods, now);
            }
        }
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
