//! What a pod's spec asks of a node.

use serde::{Deserialize, Serialize};

use super::devices::PodDeviceClaim;
use super::meta::Named;
use super::storage::VolumeClaim;
use crate::name::Name;
use crate::scheduling::{
    Expression, LabelSelector, Labels, NodeSelector, NodeSelectorTerm, Requirements, ResourceList, Toleration,
};
use crate::slim::slim;

slim! {
    pub struct PodSpec {
        pub node_name: Name,
        pub scheduler_name: Name,
        pub priority: i64,
        pub priority_class_name: Name,
        pub runtime_class_name: Name,
        pub service_account_name: Name,
        pub active_deadline_seconds: Option<i64>,
        pub host_network: bool,
        pub node_selector: Labels,
        pub affinity: Affinity,
        pub tolerations: Vec<Toleration>,
        pub topology_spread_constraints: Vec<SpreadConstraint>,
        pub containers: Vec<Container>,
        pub init_containers: Vec<Container>,
        pub overhead: ResourceList,
        pub resources: ResourceNeeds,
        pub volumes: Vec<Volume>,
        pub scheduling_gates: Vec<Named>,
        pub resource_claims: Vec<PodDeviceClaim>,
        /// A gang, from Kubernetes 1.36 and in 1.35.
        pub scheduling_group: Option<SchedulingGroup>,
        pub workload_ref: Option<Named>,
        /// Set where a list was cut as it was read, and kept in snapshots.
        #[serde(rename = "provdiag.dev/truncated")]
        pub truncated: bool,
    }

    pub struct SchedulingGroup {
        pub pod_group_name: Name,
    }

    pub struct Container {
        pub name: Name,
        pub resources: ResourceNeeds,
        pub ports: Vec<ContainerPort>,
        pub restart_policy: Name,
    }

    pub struct ResourceNeeds {
        pub requests: ResourceList,
        pub limits: ResourceList,
    }

    pub struct ContainerPort {
        pub container_port: u16,
        pub host_port: u16,
        #[serde(rename = "hostIP")]
        pub host_ip: Name,
        pub protocol: Name,
    }

    pub struct Volume {
        pub name: Name,
        pub persistent_volume_claim: Option<ClaimSource>,
        pub ephemeral: Option<EphemeralSource>,
    }

    pub struct ClaimSource {
        pub claim_name: Name,
    }

    pub struct EphemeralSource {
        pub volume_claim_template: VolumeClaim,
    }

    pub struct Affinity {
        pub node_affinity: NodeAffinity,
        pub pod_affinity: PodAffinity,
        pub pod_anti_affinity: PodAffinity,
    }

    pub struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub required: NodeSelector,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        pub preferred: Vec<PreferredNodeTerm>,
    }

    pub struct PreferredNodeTerm {
        pub weight: i32,
        pub preference: NodeSelectorTerm,
    }

    pub struct PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        pub required: Vec<PodAffinityTerm>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        pub preferred: Vec<PreferredPodTerm>,
    }

    pub struct PreferredPodTerm {
        pub weight: i32,
        pub pod_affinity_term: PodAffinityTerm,
    }

    pub struct PodAffinityTerm {
        pub topology_key: Name,
        pub label_selector: Option<LabelSelector>,
        pub namespaces: Vec<Name>,
        pub namespace_selector: Option<LabelSelector>,
        pub match_label_keys: Vec<Name>,
        pub mismatch_label_keys: Vec<Name>,
    }

    pub struct SpreadConstraint {
        pub topology_key: Name,
        pub max_skew: u32,
        pub when_unsatisfiable: Name,
        pub label_selector: Option<LabelSelector>,
        pub min_domains: Option<u32>,
        pub node_affinity_policy: Name,
        pub node_taints_policy: Name,
        pub match_label_keys: Vec<Name>,
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HostPort {
    pub port: u16,
    pub protocol: Name,
    /// `None` binds every address.
    pub address: Option<Name>,
}

impl HostPort {
    pub fn clashes(&self, other: &Self) -> bool {
        self.port == other.port
            && self.protocol == other.protocol
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}

impl Volume {
    pub fn claim_name(&self, pod_name: &str) -> Option<Name> {
        match &self.persistent_volume_claim {
            Some(source) => Some(source.claim_name.clone()),
            None => self.ephemeral.as_ref().map(|_| format!("{pod_name}-{}", self.name).into()),
        }
    }
}

impl Container {
    pub(super) fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

impl PodSpec {
    /// The name of the group whose pods are scheduled together or not at all.
    pub fn gang(&self) -> Option<&Name> {
        let of_workload = self.workload_ref.as_ref().map(|workload| &workload.name);
        self.scheduling_group.as_ref().map(|group| &group.pod_group_name).or(of_workload)
    }

    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(&self.init_containers)
    }

    pub fn required_terms(&self) -> &[NodeSelectorTerm] {
        &self.affinity.node_affinity.required.node_selector_terms
    }

    /// The node selector with each OR-ed term, or alone if there are none, as Karpenter reads them.
    pub fn requirements_by_term(&self) -> Vec<Requirements> {
        match self.required_terms() {
            [] => vec![Requirements::of(&self.node_selector, [])],
            terms => terms.iter().map(|term| Requirements::of(&self.node_selector, &term.match_expressions)).collect(),
        }
    }

    pub fn selector_expressions(&self) -> impl Iterator<Item = Expression> + Clone {
        self.node_selector.iter().map(|(key, value)| Expression::one_of(key.clone(), [value.clone()]))
    }

    pub fn selects(&self, node_name: &Name, labels: &Labels) -> bool {
        let terms = self.required_terms();
        self.node_selector.iter().all(|(key, value)| labels.get(key) == Some(value))
            && (terms.is_empty() || terms.iter().any(|term| term.matches(node_name, labels)))
    }

    pub fn host_ports(&self) -> Vec<HostPort> {
        let sidecars = self.init_containers.iter().filter(|container| container.is_sidecar());
        let ports = self.containers.iter().chain(sidecars).flat_map(|container| &container.ports);
        ports
            .map(|port| (if self.host_network { port.container_port } else { port.host_port }, port))
            .filter(|(number, _)| *number != 0)
            .map(|(number, port)| HostPort {
                port: number,
                protocol: port.protocol.non_empty().cloned().unwrap_or_else(|| "TCP".into()),
                address: port.host_ip.non_empty().filter(|address| **address != "0.0.0.0").cloned(),
            })
            .collect()
    }

    /// The PersistentVolumeClaims that a pod of this name mounts.
    pub fn claim_names(&self, pod_name: &str) -> Vec<Name> {
        self.volumes.iter().filter_map(|volume| volume.claim_name(pod_name)).collect()
    }
}
