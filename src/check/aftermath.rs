//! What follows an edit: a workload's pods are made again, and Karpenter replaces the nodes that have drifted.

use std::collections::BTreeMap;

use foldhash::HashSet;
use jiff::Timestamp;

use super::quota_use::{count_new_entries, refund};
use crate::cluster::{Cluster, Footprint, WorkloadId};
use crate::name::Name;
use crate::objects::{ClaimTemplate, Node, PodSpec, WorkloadSpec};

/// Each object as it was before a manifest first replaced or removed it.
#[derive(Clone, Default)]
pub struct Replaced {
    pub pools: BTreeMap<Name, ClaimTemplate>,
    pub workloads: BTreeMap<WorkloadId, WorkloadSpec>,
}

pub struct Aftermath {
    /// On drifted nodes and of no workload that we hold, so they cannot be tried.
    pub unowned_pods: usize,
    pub rollouts: BTreeMap<WorkloadId, OldPods>,
}

/// Those that a rollout replaces. They are gone from the model, and from what the quotas count.
pub struct OldPods {
    pub spec: PodSpec,
    pub count: usize,
}

impl Replaced {
    pub fn play_out(&self, cluster: &mut Cluster, now: Timestamp) -> Aftermath {
        let drifted = self.close_drifted_nodes(cluster);
        let unowned_pods = unowned_pods(cluster, &drifted);
        let rollouts = self
            .workloads
            .iter()
            .filter_map(|(id, old)| Some((id.clone(), stop_pods(cluster, id, old, now)?)))
            .collect();
        count_new_entries(cluster, now);
        Aftermath { unowned_pods, rollouts }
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
fn stop_pods(cluster: &mut Cluster, id: &WorkloadId, old: &WorkloadSpec, now: Timestamp) -> Option<OldPods> {
    let (was, new) = (&old.pod_template().spec, cluster.workload(id).map(|new| &new.spec));
    let kept = new.filter(|new| !is_placed_otherwise(was, &new.pod_template().spec)).map(WorkloadSpec::wanted_pods);
    let most = kept.map_or(usize::MAX, |kept| old.wanted_pods().saturating_sub(kept) as usize);
    if most == 0 || old.selector.is_none() || matches!(id.kind.as_str(), "Job" | "DaemonSet") {
        return None;
    }

    let count = cluster.placed.remove_where(&id.namespace, most, |pod| !pod.terminating && old.selects(&pod.labels));
    let spec = cluster.as_admitted(&id.namespace, (**was).clone());
    refund(cluster, &id.namespace, &spec, count, now);
    (kept.is_none() && count > 0).then_some(OldPods { spec, count })
}

fn has_drifted(node: &Node, old: &ClaimTemplate, new: &ClaimTemplate) -> bool {
    let mut added = new.spec.requirements.iter().filter(|rule| !old.spec.requirements.contains(rule));
    old.hashed() != new.hashed() || added.any(|rule| !rule.matches(&node.metadata.labels))
}

fn is_placed_otherwise(old: &PodSpec, new: &PodSpec) -> bool {
    (&old.node_selector, &old.affinity, &old.tolerations) != (&new.node_selector, &new.affinity, &new.tolerations)
        || old.topology_spread_constraints != new.topology_spread_constraints
        || (&old.priority_class_name, &old.runtime_class_name) != (&new.priority_class_name, &new.runtime_class_name)
        || (old.host_ports(), old.requests(), old.limits()) != (new.host_ports(), new.requests(), new.limits())
}
