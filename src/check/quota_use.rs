//! Brings what ResourceQuotas count as used into line with the manifests.

use jiff::Timestamp;

use crate::cluster::Cluster;
use crate::engine::admission::quota::{charge, quotas_over, use_by_templates};
use crate::name::Name;
use crate::objects::{Object, PodSpec, ResourceQuota};

/// Gives the share of so many admitted pods back.
pub fn refund(cluster: &mut Cluster, namespace: &Name, spec: &PodSpec, pods: usize, now: Timestamp) {
    let quotas: Vec<ResourceQuota> = quotas_over(cluster, namespace, spec).into_iter().cloned().collect();
    for mut quota in quotas {
        for (entry, amount) in charge(&quota, spec) {
            quota.status.used.entry(entry).and_modify(|used| *used = *used - (amount * pods).min(*used));
        }
        cluster.apply(Object::ResourceQuota(Box::new(quota)), now).ok();
    }
}

/// A new quota, or a new entry of one, starts with what the namespace's workloads have made already.
pub fn count_new_entries(cluster: &mut Cluster, now: Timestamp) {
    let is_uncounted =
        |quota: &&ResourceQuota| quota.spec.hard.keys().any(|entry| !quota.status.used.contains_key(entry));
    let quotas: Vec<ResourceQuota> = cluster.optional.quotas.all().filter(is_uncounted).cloned().collect();
    for mut quota in quotas {
        let mut used = use_by_templates(cluster, &quota);
        used.append(&mut quota.status.used);
        quota.status.used = used;
        cluster.apply(Object::ResourceQuota(Box::new(quota)), now).ok();
    }
}
