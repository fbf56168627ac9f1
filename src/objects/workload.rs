//! The kinds that own pods: Deployments, StatefulSets, DaemonSets, Jobs and CronJobs share one projection.

use internment::ArcIntern;

use super::karpenter::TemplateMeta;
use super::meta::{Condition, Conditions, Meta};
use super::pod_spec::PodSpec;
use super::storage::VolumeClaim;
use crate::name::Name;
use crate::scheduling::{LabelSelector, Labels, keys};
use crate::slim::slim;

slim! {
    pub struct Workload {
        #[serde(deserialize_with = "super::meta::stamped")]
        pub metadata: Meta,
        pub spec: WorkloadSpec,
        pub status: WorkloadStatus,
    }

    pub struct WorkloadStatus {
        pub completion_time: Option<jiff::Timestamp>,
        pub conditions: Vec<Condition>,
        pub start_time: Option<jiff::Timestamp>,
        pub last_schedule_time: Option<jiff::Timestamp>,
        pub observed_generation: u32,
        pub replicas: u32,
        pub ready_replicas: u32,
        pub updated_replicas: u32,
        pub desired_number_scheduled: u32,
        pub current_number_scheduled: u32,
        pub updated_number_scheduled: u32,
        #[serde(deserialize_with = "count")]
        pub active: u32,
        pub terminating: u32,
        pub succeeded: u32,
    }

    pub struct WorkloadSpec {
        pub suspend: bool,
        pub paused: bool,
        pub replicas: Option<u32>,
        pub parallelism: Option<u32>,
        pub completions: Option<u32>,
        pub pod_management_policy: Name,
        pub ordinals: Ordinals,
        pub strategy: Strategy,
        pub selector: Option<Box<LabelSelector>>,
        pub template: PodTemplate,
        pub job_template: Option<Box<JobTemplate>>,
        pub volume_claim_templates: Vec<VolumeClaim>,
    }

    pub struct Ordinals {
        pub start: u32,
    }

    pub struct Strategy {
        #[serde(rename = "type")]
        pub kind: Name,
        pub rolling_update: RollingUpdate,
    }

    /// Each is a number of pods or a percentage.
    pub struct RollingUpdate {
        pub max_surge: Name,
        pub max_unavailable: Name,
    }

    pub struct JobTemplate {
        pub spec: WorkloadSpec,
    }

    pub struct PodTemplate {
        pub metadata: TemplateMeta,
        #[serde(deserialize_with = "super::bounds::pod_spec")]
        pub spec: ArcIntern<PodSpec>,
    }
}

/// A Job counts its active pods, and a CronJob lists its active Jobs.
fn count<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    let active: serde_json::Value = serde::Deserialize::deserialize(deserializer)?;
    Ok(active.as_u64().and_then(|count| count.try_into().ok()).unwrap_or_default())
}

impl Workload {
    /// The queue that the manifest of a Job names.
    pub fn queue_asked_for(&self) -> Option<&Name> {
        self.metadata.label(keys::QUEUE).filter(|_| self.metadata.uid.is_empty())
    }

    /// The queue in which it will wait once it is applied.
    pub fn queue_ahead(&self) -> Option<&Name> {
        self.queue_asked_for().filter(|_| self.spec.suspend)
    }

    /// A finished or suspended Job makes no more pods.
    pub fn is_over(&self) -> bool {
        self.spec.suspend
            || self.status.completion_time.is_some()
            || self.status.conditions.true_since("Failed").is_some()
    }
}

impl WorkloadSpec {
    /// The spec that holds the pod template, which a CronJob keeps one level down.
    fn inner(&self) -> &Self {
        self.job_template.as_ref().map_or(self, |job| &job.spec)
    }

    pub fn pod_template(&self) -> &PodTemplate {
        &self.inner().template
    }

    /// Whether a pod with these labels is a replica. The selector outlasts an edit to the template's labels.
    pub fn selects(&self, labels: &Labels) -> bool {
        let of_template = &self.pod_template().metadata.labels;
        match &self.selector {
            Some(selector) => !selector.is_empty() && selector.matches(labels),
            None => !of_template.is_empty() && of_template.iter().all(|(key, value)| labels.get(key) == Some(value)),
        }
    }

    /// How many pods a Deployment's rollout may add, and how many it may take away first.
    pub fn rollout_room(&self) -> (u32, u32) {
        let (wanted, RollingUpdate { max_surge, max_unavailable }) =
            (self.wanted_pods(), &self.strategy.rolling_update);
        let pods = |written: &Name, rounding: u32| {
            let written = written.non_empty().map_or("25%", Name::as_str);
            let number: u32 = written.trim_end_matches('%').parse().unwrap_or_default();
            if written.ends_with('%') { number.saturating_mul(wanted).saturating_add(rounding) / 100 } else { number }
        };
        if self.strategy.kind == "Recreate" { (0, wanted) } else { (pods(max_surge, 99), pods(max_unavailable, 0)) }
    }

    pub fn wanted_pods(&self) -> u32 {
        self.replicas.or(self.inner().parallelism).unwrap_or(1).min(self.inner().completions.unwrap_or(u32::MAX))
    }
}
