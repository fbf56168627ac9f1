//! The kinds that own pods: Deployments, StatefulSets, DaemonSets, Jobs and CronJobs share one projection.

use internment::ArcIntern;

use super::karpenter::TemplateMeta;
use super::meta::{Condition, Conditions, Meta};
use super::pod_spec::PodSpec;
use super::storage::VolumeClaim;
use crate::scheduling::{LabelSelector, Labels};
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
    }

    pub struct WorkloadSpec {
        pub suspend: bool,
        pub replicas: Option<u32>,
        pub parallelism: Option<u32>,
        pub selector: Option<Box<LabelSelector>>,
        pub template: PodTemplate,
        pub job_template: Option<Box<JobTemplate>>,
        pub volume_claim_templates: Vec<VolumeClaim>,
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

impl Workload {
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

    pub fn wanted_pods(&self) -> u32 {
        self.replicas.or(self.inner().parallelism).unwrap_or(1)
    }
}
