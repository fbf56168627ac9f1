//! Volumes, their claims and classes, and each node's attachments and their limit.

use super::meta::{Meta, Named};
use crate::name::Name;
use crate::scheduling::{Expression, NodeSelector};
use crate::slim::slim;

slim! {
    pub struct VolumeClaim {
        pub metadata: Meta,
        pub spec: VolumeClaimSpec,
        pub status: Phase,
    }

    pub struct VolumeClaimSpec {
        pub volume_name: Name,
        pub storage_class_name: Option<Name>,
        pub access_modes: Vec<Name>,
    }

    pub struct Phase {
        pub phase: Name,
    }

    pub struct PersistentVolume {
        pub metadata: Meta,
        pub spec: VolumeSpec,
        pub status: Phase,
    }

    pub struct VolumeSpec {
        pub node_affinity: VolumeAffinity,
        pub storage_class_name: Name,
        pub csi: CsiSource,
        pub claim_ref: Option<Named>,
    }

    pub struct VolumeAffinity {
        pub required: NodeSelector,
    }

    pub struct CsiSource {
        pub driver: Name,
    }

    pub struct StorageClass {
        pub metadata: Meta,
        pub provisioner: Name,
        pub volume_binding_mode: Name,
        pub allowed_topologies: Vec<TopologyTerm>,
    }

    pub struct TopologyTerm {
        pub match_label_expressions: Vec<Expression>,
    }

    pub struct CsiNode {
        pub metadata: Meta,
        pub spec: CsiNodeSpec,
    }

    pub struct CsiNodeSpec {
        pub drivers: Option<Vec<CsiDriver>>,
    }

    pub struct CsiDriver {
        pub name: Name,
        pub allocatable: AttachLimit,
    }

    pub struct AttachLimit {
        pub count: Option<usize>,
    }

    pub struct VolumeAttachment {
        pub metadata: Meta,
        pub spec: AttachmentSpec,
    }

    pub struct AttachmentSpec {
        pub attacher: Name,
        pub node_name: Name,
        pub source: AttachmentSource,
    }

    pub struct AttachmentSource {
        pub persistent_volume_name: Name,
    }
}

impl VolumeClaim {
    pub fn is_bound(&self) -> bool {
        !self.spec.volume_name.is_empty()
    }

    /// The node that the scheduler has chosen, while the claim waits for a volume there.
    pub fn selected_node(&self) -> Option<&Name> {
        self.metadata.annotations.selected_node.as_ref()?.non_empty().filter(|_| !self.is_bound())
    }
}

impl CsiNodeSpec {
    pub fn attach_limit(&self, driver: &Name) -> Option<usize> {
        self.drivers.iter().flatten().find(|known| known.name == *driver)?.allocatable.count
    }
}
