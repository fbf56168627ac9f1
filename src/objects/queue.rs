//! Kueue's objects, and the ProvisioningRequests that its admission checks make.

use internment::ArcIntern;

use super::meta::{Condition, Conditions, Meta};
use super::workload::PodTemplate;
use crate::name::{Message, Name};
use crate::scheduling::{Labels, Quantity, Toleration};
use crate::slim::slim;

slim! {
    /// Kueue's Workload.
    pub struct QueueEntry {
        pub metadata: Meta,
        pub spec: EntrySpec,
        pub status: EntryStatus,
    }

    pub struct EntrySpec {
        pub queue_name: Name,
        pub active: Option<bool>,
        pub priority: i64,
        pub pod_sets: Vec<PodSet>,
    }

    pub struct PodSet {
        pub count: usize,
        pub min_count: Option<usize>,
        pub template: PodTemplate,
    }

    pub struct EntryStatus {
        pub conditions: Vec<Condition>,
        pub admission: Option<Admission>,
        pub admission_checks: Vec<CheckState>,
        pub scheduling_stats: SchedulingStats,
    }

    pub struct Admission {
        pub pod_set_assignments: Vec<Assignment>,
    }

    pub struct Assignment {
        /// By resource.
        pub flavors: ArcIntern<Labels>,
    }

    pub struct CheckState {
        pub name: Name,
        pub state: Name,
        pub message: Message,
    }

    pub struct SchedulingStats {
        pub evictions: Vec<Eviction>,
    }

    pub struct Eviction {
        pub reason: Name,
        pub count: usize,
    }

    pub struct LocalQueue {
        pub metadata: Meta,
        pub spec: LocalQueueSpec,
    }

    pub struct LocalQueueSpec {
        pub cluster_queue: Name,
        pub stop_policy: Name,
    }

    pub struct ClusterQueue {
        pub metadata: Meta,
        pub spec: ClusterQueueSpec,
        pub status: OnlyConditions,
    }

    pub struct ClusterQueueSpec {
        #[serde(alias = "cohort")]
        pub cohort_name: Name,
        pub queueing_strategy: Name,
        pub stop_policy: Name,
        pub resource_groups: Vec<ResourceGroup>,
    }

    pub struct ResourceGroup {
        pub covered_resources: Vec<Name>,
        pub flavors: Vec<FlavorQuotas>,
    }

    pub struct FlavorQuotas {
        pub name: Name,
        pub resources: Vec<FlavorQuota>,
    }

    pub struct FlavorQuota {
        pub name: Name,
        pub nominal_quota: Quantity,
        pub borrowing_limit: Option<Quantity>,
    }

    pub struct OnlyConditions {
        pub conditions: Vec<Condition>,
    }

    pub struct ResourceFlavor {
        pub metadata: Meta,
        pub spec: FlavorSpec,
    }

    pub struct FlavorSpec {
        pub node_labels: Labels,
        pub tolerations: Vec<Toleration>,
    }

    pub struct AdmissionCheck {
        pub metadata: Meta,
        pub spec: AdmissionCheckSpec,
    }

    pub struct AdmissionCheckSpec {
        pub controller_name: Name,
    }

    pub struct ProvisioningRequest {
        pub metadata: Meta,
        pub status: OnlyConditions,
    }
}

impl ClusterQueue {
    pub fn is_strict(&self) -> bool {
        self.spec.queueing_strategy == "StrictFIFO"
    }
}

impl QueueEntry {
    const UNREADY: &str = "PodsReadyTimeout";

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.named(kind)
    }

    pub fn is(&self, kind: &str) -> bool {
        self.condition(kind).is_some_and(Condition::is_true)
    }

    pub fn is_inactive(&self) -> bool {
        self.spec.active == Some(false)
    }

    /// Kueue's words, where it and not a person turned the entry off.
    pub fn given_up(&self) -> Option<&Condition> {
        let by_kueue = |evicted: &&Condition| evicted.message.contains(" due to ") || evicted.reason.contains("DueTo");
        self.condition("Evicted").filter(|_| self.is_inactive()).filter(by_kueue)
    }

    /// Whether Kueue keeps its pods from running, against its owner's wish.
    pub fn is_held(&self) -> bool {
        let is_wanted = !self.is_inactive() || self.given_up().is_some();
        is_wanted
            && !self.is("Finished")
            && !self.metadata.is_deleting()
            && (!self.is("Admitted") || self.is("Evicted"))
    }

    /// How often Kueue has evicted it because its pods did not become ready.
    pub fn evictions_while_unready(&self) -> usize {
        let counted = self.status.scheduling_stats.evictions.iter().filter(|eviction| eviction.reason == Self::UNREADY);
        let latest = self.condition("Evicted").is_some_and(|evicted| evicted.reason == Self::UNREADY);
        counted.map(|eviction| eviction.count).fold(latest.into(), usize::max)
    }

    pub fn pods(&self) -> usize {
        self.spec.pod_sets.iter().map(|set| set.count).fold(0, usize::saturating_add)
    }
}

pub fn is_stopped(policy: &Name) -> bool {
    policy.starts_with("Hold")
}
