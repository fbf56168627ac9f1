//! The incident's fields. Their doc comments become the CRD's descriptions.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::parts::{Definition, parts, without_subresources};
use super::resource::{Change, Fix};

/// The cause that this incident is about.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "provdiag.dev", version = "v1alpha1", kind = "ProvisioningIncident")]
#[kube(plural = "provisioningincidents", shortname = "pinc", status = "IncidentStatus", derive = "PartialEq")]
#[kube(
    doc = "One cause for which pods get no node, and its record afterwards. Only the provdiag controller writes it."
)]
#[kube(printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#)]
#[kube(printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.reason"}"#)]
#[kube(printcolumn = r#"{"name":"Pods","type":"integer","jsonPath":".status.pods"}"#)]
#[kube(printcolumn = r#"{"name":"Workloads","type":"integer","jsonPath":".status.workloads"}"#)]
#[kube(printcolumn = r#"{"name":"Since","type":"date","jsonPath":".status.openedAt"}"#)]
#[kube(printcolumn = r#"{"name":"Confidence","type":"string","jsonPath":".status.confidence","priority":1}"#)]
#[kube(printcolumn = r#"{"name":"Summary","type":"string","jsonPath":".status.summary"}"#)]
#[kube(selectable = ".status.phase", selectable = ".status.reason", selectable = ".status.category")]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct IncidentSpec {
    /// The reason and its subject. No two open incidents have the same.
    pub cause: String,
}

impl ProvisioningIncident {
    /// The CRD.
    pub fn definition() -> Definition {
        without_subresources(<Self as kube::CustomResourceExt>::crd())
    }
}

parts! {
    /// The cause, who waits on it, what changed, and what to do.
    pub struct IncidentStatus {
        /// Open or Resolved.
        pub phase: String,
        /// When the first of its pods began to wait.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub opened_at: Option<Time>,
        /// When the last of its pods stopped waiting on it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub resolved_at: Option<Time>,
        /// The cause, such as QuotaExceeded. Recovery never overwrites it.
        pub reason: String,
        /// Who has to act, as in a diagnosis.
        pub category: String,
        /// Confirmed, Derived or Suspected, as in a diagnosis.
        pub confidence: String,
        /// The cause in one sentence, as the first affected workload meets it.
        pub summary: String,
        /// The thing that someone would change.
        pub subject: IncidentSubject,
        /// How many pods wait; once resolved, the most that did.
        pub pods: u32,
        /// How many workloads wait; once resolved, the most that did.
        pub workloads: u32,
        /// The most pods that have waited at once.
        pub most_pods: u32,
        /// The most workloads that have waited at once.
        pub most_workloads: u32,
        /// Those that wait come first; then the highest priority, then the longest wait.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub affected: Vec<Affected>,
        /// Changes that bear on the cause and came shortly before it, newest first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub changes: Vec<Change>,
        /// What to change, best first. Limits, counts and quotas are sized for all who wait.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub fixes: Vec<Fix>,
        /// What could not be seen, and how to see it.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub unknowns: Vec<String>,
        /// How it opened, grew, changed and ended, oldest first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub timeline: Vec<Moment>,
        /// How many entries each list left out, by the list's name.
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        pub omitted: BTreeMap<String, u32>,
    }

    pub struct IncidentSubject {
        /// Quota, Subnet, Zone, AKSNodeClass, NodePool, AgentPool, NodeClaim, DaemonSet, Label, Cluster, a workload's kind, or the kind of what refuses or queues its pods.
        pub kind: String,
        /// Its name.
        pub name: String,
        /// The namespace of a workload, of a DaemonSet, or of the pods that select a label.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub namespace: Option<String>,
    }

    pub struct Affected {
        /// The workload's namespace.
        pub namespace: String,
        /// Its kind.
        pub kind: String,
        /// Its name.
        pub name: String,
        /// How many of its pods wait; once none does, the most that did.
        pub pods: u32,
        /// The most of its pods that have waited at once.
        pub most_pods: u32,
        /// The highest priority among its waiting pods.
        pub priority: i64,
        /// When its first pod began to wait.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub since: Option<Time>,
        /// When its last pod stopped waiting.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub until: Option<Time>,
    }

    pub struct Moment {
        /// When it happened.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub time: Option<Time>,
        /// What happened.
        pub message: String,
    }
}
