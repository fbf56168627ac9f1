//! What a pod takes of its namespace's ResourceQuotas.

use crate::cluster::Cluster;
use crate::name::Name;
use crate::objects::{PodAffinityTerm, PodSpec, ResourceNeeds, ResourceQuota};
use crate::scheduling::{CPU, Expression, MEMORY, PODS, Quantity, ResourceList, STORAGE};

/// Those whose scopes take in such a pod.
pub fn quotas_over<'a>(cluster: &'a Cluster, namespace: &Name, spec: &PodSpec) -> Vec<&'a ResourceQuota> {
    let all = cluster.optional.quotas.in_namespace(namespace);
    all.filter(|quota| quota.scope_rules().all(|rule| is_in_scope(spec, &rule))).collect()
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
