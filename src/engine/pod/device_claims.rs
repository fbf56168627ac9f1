//! A pod's ResourceClaims, without the names that would tell replicas apart.

use internment::ArcIntern;

use crate::cluster::Cluster;
use crate::name::Name;
use crate::objects::{DeviceClaim, Kind, Pod, PodDeviceClaim, WantedDevices};
use crate::scheduling::NodeSelector;

/// As the API server allows.
pub const MOST_USERS: usize = 256;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum ClaimUse {
    /// We hold no such claim or template.
    Unknown(Kind, Name),
    Deleting(Name),
    Full(Name),
    Allocated(Name, Option<NodeSelector>),
    Wanted(ArcIntern<WantedDevices>),
}

impl ClaimUse {
    pub fn all(cluster: &Cluster, pod: &Pod) -> Vec<Self> {
        let mut entries: Vec<&PodDeviceClaim> = pod.spec.resource_claims.iter().collect();
        entries.dedup_by(|a, b| !a.resource_claim_name.is_empty() && a.resource_claim_name == b.resource_claim_name);
        entries.into_iter().filter_map(|entry| Self::of_entry(cluster, pod, entry)).collect()
    }

    /// `None` where the pod's status says that it needs no claim.
    fn of_entry(cluster: &Cluster, pod: &Pod, entry: &PodDeviceClaim) -> Option<Self> {
        let (all, namespace) = (&cluster.optional, &pod.metadata.namespace);
        let name = match pod.status.resource_claim_statuses.iter().find(|made| made.name == entry.name) {
            Some(made) => made.resource_claim_name.non_empty()?,
            None => &entry.resource_claim_name,
        };
        let template = &entry.resource_claim_template_name;
        Some(match (all.device_claims.get(namespace, name), all.device_templates.get(namespace, template)) {
            (Some(claim), _) => Self::of_claim(claim, pod),
            (None, Some(template)) => Self::Wanted(template.spec.spec.devices.clone()),
            (None, None) if name.is_empty() => Self::Unknown(Kind::DeviceClaimTemplate, template.clone()),
            (None, None) => Self::Unknown(Kind::DeviceClaim, name.clone()),
        })
    }

    fn of_claim(claim: &DeviceClaim, pod: &Pod) -> Self {
        let (name, users) = (claim.metadata.name.clone(), &claim.status.reserved_for);
        match &claim.status.allocation {
            _ if claim.metadata.is_deleting() => Self::Deleting(name),
            None => Self::Wanted(claim.spec.devices.clone()),
            Some(_) if users.len() >= MOST_USERS && users.iter().all(|user| user.name != pod.metadata.name) => {
                Self::Full(name)
            }
            Some(allocation) => Self::Allocated(name, allocation.node_selector.clone()),
        }
    }
}
