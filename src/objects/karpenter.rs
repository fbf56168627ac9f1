//! Karpenter's kinds, and the Azure provider's node class.

use internment::ArcIntern;
use jiff::Timestamp;

use super::limits::Limits;
use super::meta::{Condition, Conditions, Meta};
use super::pod_spec::ResourceNeeds;
use crate::name::Name;
use crate::scheduling::{Expression, Labels, ResourceList, Taint, keys};
use crate::slim::slim;

slim! {
    pub struct NodePool {
        #[serde(deserialize_with = "super::meta::stamped")]
        pub metadata: Meta,
        pub spec: NodePoolSpec,
        pub status: NodePoolStatus,
    }

    pub struct NodePoolSpec {
        pub template: ClaimTemplate,
        pub limits: Limits,
        pub weight: i32,
        pub replicas: Option<u64>,
    }

    pub struct NodePoolStatus {
        pub conditions: Vec<Condition>,
        pub resources: ResourceList,
    }

    pub struct ClaimTemplate {
        pub metadata: TemplateMeta,
        pub spec: ClaimSpec,
    }

    pub struct TemplateMeta {
        pub labels: Labels,
    }

    pub struct ClaimSpec {
        pub node_class_ref: ClassRef,
        pub requirements: Vec<Expression>,
        pub taints: Vec<Taint>,
        pub startup_taints: Vec<Taint>,
        pub resources: ResourceNeeds,
    }

    pub struct ClassRef {
        pub group: Name,
        pub kind: Name,
        pub name: Name,
    }

    pub struct NodeClaim {
        pub metadata: Meta,
        pub spec: ClaimSpec,
        pub status: ClaimStatus,
    }

    pub struct ClaimStatus {
        pub conditions: Vec<Condition>,
        #[serde(rename = "providerID")]
        pub provider_id: Name,
        pub node_name: Name,
        pub capacity: ArcIntern<ResourceList>,
        pub allocatable: ResourceList,
    }

    pub struct NodeOverlay {
        #[serde(deserialize_with = "super::meta::stamped")]
        pub metadata: Meta,
        pub spec: OverlaySpec,
        pub status: OverlayStatus,
    }

    pub struct OverlaySpec {
        pub requirements: Vec<Expression>,
        pub capacity: ResourceList,
        pub weight: i32,
    }

    pub struct OverlayStatus {
        pub conditions: Vec<Condition>,
    }

    pub struct NodeClass {
        #[serde(deserialize_with = "super::meta::stamped")]
        pub metadata: Meta,
        pub spec: ClassSpec,
        pub status: ClassStatus,
    }

    pub struct ClassSpec {
        #[serde(rename = "vnetSubnetID")]
        pub subnet: Name,
        #[serde(rename = "osDiskSizeGB")]
        pub os_disk_size_gb: Option<u32>,
        pub image_family: Name,
        pub fips_mode: Name,
        pub max_pods: Option<u32>,
        pub security: ClassSecurity,
        pub artifact_streaming: Switch,
        pub gpu: Mode,
    }

    pub struct ClassSecurity {
        pub encryption_at_host: bool,
        pub trusted_launch: TrustedLaunch,
    }

    pub struct TrustedLaunch {
        pub vtpm: bool,
        pub secure_boot: bool,
    }

    pub struct Switch {
        pub enabled: bool,
    }

    pub struct Mode {
        pub mode: Name,
    }

    pub struct ClassStatus {
        pub conditions: Vec<Condition>,
        #[serde(rename = "localDNSState")]
        pub local_dns_state: Name,
    }
}

impl ClaimTemplate {
    /// Karpenter replaces every node when this part changes. A node need only go on meeting the requirements.
    pub fn hashed(&self) -> Self {
        let mut hashed = self.clone();
        hashed.spec.requirements.clear();
        hashed
    }
}

impl NodeClaim {
    pub fn name(&self) -> &Name {
        &self.metadata.name
    }

    pub fn pool(&self) -> &str {
        self.metadata.label(keys::NODE_POOL).map_or_else(|| pool_of_claim(self.name()), Name::as_str)
    }

    pub fn size(&self) -> Option<&Name> {
        self.metadata.label(keys::INSTANCE_TYPE)
    }

    pub fn created(&self) -> Timestamp {
        self.metadata.creation_timestamp.unwrap_or_default()
    }

    pub fn launched(&self) -> Option<Timestamp> {
        self.status.conditions.true_since("Launched")
    }

    pub fn registered(&self) -> Option<Timestamp> {
        self.status.conditions.true_since("Registered")
    }

    pub fn initialized(&self) -> Option<Timestamp> {
        self.status.conditions.true_since("Initialized")
    }

    /// Since when Karpenter has been rebooting its node, which it does from 1.15 to repair one.
    pub fn rebooting(&self) -> Option<Timestamp> {
        self.status.conditions.true_since("Rebooting")
    }

    /// When its node last joined. It initializes anew after a reboot.
    pub fn booted(&self) -> Option<Timestamp> {
        let rebooted = self.status.conditions.named("Rebooting").and_then(|reboot| reboot.last_transition_time);
        self.registered().map(|registered| rebooted.map_or(registered, |rebooted| rebooted.max(registered)))
    }

    /// A failed launch is `Launched=Unknown` with a reason of its own. Only old releases wrote False.
    pub fn launch_error(&self) -> Option<&Condition> {
        let launched = self.status.conditions.named("Launched")?;
        (!launched.is_true() && !matches!(launched.reason.as_str(), "" | "AwaitingReconciliation")).then_some(launched)
    }
}

impl NodeOverlay {
    pub fn rejection(&self) -> Option<&Condition> {
        self.status.conditions.named("ValidationSucceeded").filter(|valid| valid.is_false())
    }

    /// With its feature gate on, Karpenter gives every overlay a status. A manifest has yet to get one.
    pub fn is_unread(&self) -> bool {
        self.status.conditions.is_empty() && self.metadata.creation_timestamp.is_some()
    }
}

/// Karpenter names a claim `<pool>-<random suffix>`.
pub fn pool_of_claim(claim: &str) -> &str {
    claim.rsplit_once('-').map_or(claim, |(pool, _)| pool)
}
