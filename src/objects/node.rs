//! Nodes.

use internment::ArcIntern;
use jiff::Timestamp;

use super::meta::{Condition, Conditions, Meta};
use crate::name::Name;
use crate::scheduling::{NodeSelector, ResourceList, Taint, keys};
use crate::slim::slim;

slim! {
    pub struct Node {
        pub metadata: Meta,
        pub spec: NodeSpec,
        pub status: NodeStatus,
    }

    pub struct NodeSpec {
        #[serde(rename = "providerID")]
        pub provider_id: Name,
        pub taints: Vec<Taint>,
        pub unschedulable: bool,
    }

    pub struct NodeStatus {
        pub capacity: ResourceList,
        pub allocatable: ArcIntern<ResourceList>,
        pub conditions: Vec<Condition>,
    }
}

impl Node {
    pub fn name(&self) -> &Name {
        &self.metadata.name
    }

    pub fn is_in(&self, selector: &NodeSelector) -> bool {
        selector.node_selector_terms.iter().any(|term| term.matches(self.name(), &self.metadata.labels))
    }

    pub fn ready_since(&self) -> Option<Timestamp> {
        self.status.conditions.true_since("Ready")
    }

    /// Its VM is stopped, as the scale-down mode Deallocate leaves it.
    pub fn is_deallocated(&self) -> bool {
        self.has_taint("node.cloudprovider.kubernetes.io/shutdown")
    }

    pub fn is_leaving(&self) -> bool {
        self.spec.unschedulable || self.has_taint("ToBeDeletedByClusterAutoscaler") || self.is_deallocated()
    }

    fn has_taint(&self, key: &str) -> bool {
        self.spec.taints.iter().any(|taint| taint.key == key)
    }

    pub fn node_pool(&self) -> Option<&Name> {
        self.metadata.label(keys::NODE_POOL)
    }

    /// Karpenter's nodes may carry an agent pool's label too, and belong to none.
    pub fn agent_pool(&self) -> Option<&Name> {
        let label = self.metadata.label(keys::AGENT_POOL).or(self.metadata.label(keys::LEGACY_AGENT_POOL));
        label.filter(|_| self.node_pool().is_none())
    }

    pub fn size(&self) -> Option<&Name> {
        self.metadata.label(keys::INSTANCE_TYPE)
    }

    /// The availability zone. A node outside zones has a bare fault domain number in the same label.
    pub fn zone(&self) -> &str {
        self.metadata.label(keys::ZONE).filter(|zone| zone.parse::<u32>().is_err()).map_or(keys::NO_ZONE, Name::as_str)
    }

    pub fn scale_set(&self) -> Option<&str> {
        let mut segments = self.spec.provider_id.split('/');
        segments.find(|segment| segment.eq_ignore_ascii_case("virtualMachineScaleSets")).and(segments.next())
    }
}
