//! What a pod takes of its namespace's ResourceQuotas.

use crate::cluster::Cluster;
use crate::name::Name;
use crate::objects::{Kind, Pod, PodAffinityTerm, PodSpec, ResourceNeeds, ResourceQuota};
use crate::scheduling::{CPU, Expression, MEMORY, PODS, Quantity, ResourceList, STORAGE};

/// Whether the quota's scopes take in such a pod.
fn covers(quota: &ResourceQuota, spec: &PodSpec) -> bool {
    quota.scope_rules().all(|rule| is_in_scope(spec, &rule))
}

pub fn quotas_over<'a>(cluster: &'a Cluster, namespace: &Name, spec: &PodSpec) -> Vec<&'a ResourceQuota> {
    cluster.optional.quotas.in_namespace(namespace).filter(|quota| covers(quota, spec)).collect()
}

fn is_in_scope(spec: &PodSpec, rule: &Expression) -> bool {
    let states_any = |needs: &ResourceNeeds| {
        let mut stated = needs.requests.iter().chain(&needs.limits);
        stated.any(|(resource, amount)| (*resource == CPU || *resource == MEMORY) && *amount > Quantity::ZERO)
    };
    let is_best_effort = || !spec.all_containers().map(|own| &own.resources).chain([&spec.resources]).any(states_any);
    let reaches_out = |term: &PodAffinityTerm| !term.namespaces.is_empty() || term.namespace_selector.is_some();
    match rule.key.as_str() {
        "Terminating" => spec.active_deadline_seconds.is_some(),
        "NotTerminating" => spec.active_deadline_seconds.is_none(),
        "BestEffort" => is_best_effort(),
        "NotBestEffort" => !is_best_effort(),
        "PriorityClass" => rule.accepts(spec.priority_class_name.non_empty()),
        "CrossNamespacePodAffinity" => [&spec.affinity.pod_affinity, &spec.affinity.pod_anti_affinity]
            .iter()
            .flat_map(|rules| rules.required.iter().chain(rules.preferred.iter().map(|own| &own.pod_affinity_term)))
            .any(reaches_out),
        _ => false,
    }
}

/// The resource of a quota's entry, and whether the entry counts limits.
pub fn resource_of(entry: &str) -> Option<(&str, bool)> {
    let is_standard = |resource: &&str| [CPU, MEMORY, STORAGE].contains(resource);
    match entry {
        PODS | "count/pods" => Some((PODS, false)),
        _ if is_standard(&entry) || entry.starts_with("hugepages-") => Some((entry, false)),
        _ => (entry.strip_prefix("requests.").map(|resource| (resource, false)))
            .or_else(|| entry.strip_prefix("limits.").filter(is_standard).map(|resource| (resource, true))),
    }
}

/// What one pod adds to each of the quota's entries, where that is anything.
pub fn charge(quota: &ResourceQuota, spec: &PodSpec) -> ResourceList {
    let (requests, limits) = (spec.requests(), spec.limits());
    let of_entry = |entry: &Name| {
        let (resource, is_limit) = resource_of(entry)?;
        let amount = if is_limit { &limits } else { &requests }.get(resource);
        (amount > Quantity::ZERO).then(|| (entry.clone(), amount))
    };
    quota.spec.hard.keys().filter_map(of_entry).collect()
}

pub fn add_up(sums: &mut ResourceList, charge: ResourceList, times: usize) {
    for (entry, amount) in charge {
        let sum = sums.entry(entry).or_default();
        *sum = *sum + amount * times;
    }
}

/// Of so many pods of each spec. Those outside the quota's scopes cost nothing.
pub fn total_charge<'a>(quota: &ResourceQuota, pods: impl IntoIterator<Item = (&'a PodSpec, usize)>) -> ResourceList {
    let mut sums = ResourceList::new();
    for (spec, count) in pods.into_iter().filter(|(spec, _)| covers(quota, spec)) {
        add_up(&mut sums, charge(quota, spec), count);
    }
    sums
}

/// The charge of each pod that was admitted and has no node. One from a manifest has yet to be admitted.
pub fn pending_charges(cluster: &Cluster, quota: &ResourceQuota) -> Vec<ResourceList> {
    let pods = cluster.pending_in(&quota.metadata.namespace).map(|pending| &pending.pod);
    let is_admitted = |pod: &Pod| !cluster.is_proposal || pod.metadata.creation_timestamp.is_some();
    let admitted = pods.filter(|pod| is_admitted(pod) && covers(quota, &pod.spec));
    admitted.map(|pod| charge(quota, &pod.spec)).collect()
}

/// What the quota would count if every running pod were like its workload's template.
pub fn use_by_templates(cluster: &Cluster, quota: &ResourceQuota) -> ResourceList {
    let namespace = &quota.metadata.namespace;
    // A CronJob's pods are its Jobs'.
    let owners = cluster.workloads_in(namespace).filter(|(id, _)| id.kind != Kind::CronJob.name());
    let running: Vec<(PodSpec, usize)> = owners
        .map(|(_, own)| {
            let pods = cluster.placed.count_replicas(namespace, &own.spec);
            (cluster.as_admitted(namespace, (*own.spec.pod_template().spec).clone()), pods)
        })
        .collect();

    let mut used = total_charge(quota, running.iter().map(|(spec, pods)| (spec, *pods)));
    pending_charges(cluster, quota).into_iter().for_each(|charge| add_up(&mut used, charge, 1));
    used
}

/// The Pending pods that take some of what a refused pod needs.
pub struct PendingShare {
    pub pods: usize,
    pub held: ResourceList,
    /// Whether the refused pod would have room without them.
    pub is_enough: bool,
}

impl PendingShare {
    pub fn of(cluster: &Cluster, quota: &ResourceQuota, needs: &ResourceList) -> Self {
        let mut charges = pending_charges(cluster, quota);
        charges.iter_mut().for_each(|charge| charge.retain(|entry, _| needs.contains_key(entry)));
        charges.retain(|charge| !charge.is_empty());

        let (pods, mut held) = (charges.len(), needs.keys().map(|entry| (entry.clone(), Quantity::ZERO)).collect());
        charges.into_iter().for_each(|charge| add_up(&mut held, charge, 1));
        let is_enough =
            needs.iter().all(|(entry, need)| quota.left(entry).is_some_and(|left| left + held[entry] >= *need));
        Self { pods, held, is_enough }
    }
}

/// The part of a charge for which the quota has no room.
pub fn exceeded(quota: &ResourceQuota, mut charge: ResourceList) -> ResourceList {
    charge.retain(|entry, amount| quota.left(entry).is_some_and(|left| left < *amount));
    charge
}

/// A quota on cpu or memory wants that figure of every container. Returns the first that lacks any, with the entries.
pub fn unstated(quota: &ResourceQuota, spec: &PodSpec) -> Option<(Name, Vec<Name>)> {
    if spec.resources != ResourceNeeds::default() {
        return None;
    }
    spec.all_containers().find_map(|container| {
        let ResourceNeeds { requests, limits } = &container.resources;
        let is_lacking = |entry: &&Name| match resource_of(entry) {
            Some((resource @ (CPU | MEMORY), is_limit)) => {
                !limits.contains_key(resource) && (is_limit || !requests.contains_key(resource))
            }
            _ => false,
        };
        let entries: Vec<Name> = quota.spec.hard.keys().filter(is_lacking).cloned().collect();
        (!entries.is_empty()).then(|| (container.name.clone(), entries))
    })
}
