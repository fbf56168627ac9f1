//! The diagnosis's fields. Their doc comments become the CRD's descriptions, which `kubectl explain` prints.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::parts::{Definition, parts, without_subresources};

/// The pod that this diagnosis is about.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "provdiag.dev", version = "v1alpha1", kind = "ProvisioningDiagnosis", namespaced)]
#[kube(plural = "provisioningdiagnoses", shortname = "pdiag", status = "DiagnosisStatus", derive = "PartialEq")]
#[kube(doc = "Why a pod is Pending and no node comes. Only the provdiag controller writes it.")]
#[kube(printcolumn = r#"{"name":"State","type":"string","jsonPath":".status.state"}"#)]
#[kube(printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.reason"}"#)]
#[kube(printcolumn = r#"{"name":"Pool","type":"string","jsonPath":".status.pool"}"#)]
#[kube(printcolumn = r#"{"name":"Pending","type":"date","jsonPath":".status.pendingSince"}"#)]
#[kube(printcolumn = r#"{"name":"Confidence","type":"string","jsonPath":".status.confidence","priority":1}"#)]
#[kube(printcolumn = r#"{"name":"Workload","type":"string","jsonPath":".spec.workload.name","priority":1}"#)]
#[kube(printcolumn = r#"{"name":"Summary","type":"string","jsonPath":".status.summary"}"#)]
#[kube(selectable = ".status.reason", selectable = ".status.state")]
#[kube(selectable = ".status.category", selectable = ".spec.workload.name")]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DiagnosisSpec {
    /// The stuck pod, in this namespace. Its fields are empty where the workload's pods have yet to be made.
    pub pod_ref: PodRef,
    /// The pod's top owner, or the pod itself.
    pub workload: WorkloadRef,
}

impl ProvisioningDiagnosis {
    /// Of the pod, or of the workload whose pods have yet to be made.
    pub(crate) fn subject_uid(&self) -> &str {
        let owner = self.metadata.owner_references.iter().flatten().find(|_| self.spec.pod_ref.name.is_empty());
        owner.map_or(&self.spec.pod_ref.uid, |owner| &owner.uid)
    }

    /// The CRD.
    pub fn definition() -> Definition {
        without_subresources(<Self as kube::CustomResourceExt>::crd())
    }
}

parts! {
    pub struct PodRef {
        /// The pod's name.
        pub name: String,
        /// The pod's UID, which tells it from an earlier pod of the same name.
        pub uid: String,
    }

    pub struct WorkloadRef {
        /// Such as Deployment, StatefulSet, CronJob or Pod.
        pub kind: String,
        /// The workload's name.
        pub name: String,
    }

    /// What blocks the pod, how that is known, and what to change.
    pub struct DiagnosisStatus {
        /// The cause, such as QuotaExceeded.
        pub reason: String,
        /// Who has to act: Workload, Storage, NodePool, AgentPool, Azure, Node or Provisioner.
        pub category: String,
        /// Blocked (someone must act), Retrying (may clear unaided) or Waiting (on its way, or held on purpose).
        pub state: String,
        /// Confirmed (the provisioner or Azure said so), Derived (follows from the objects) or Suspected.
        pub confidence: String,
        /// The answer in one sentence of at most 200 characters.
        pub summary: String,
        /// The pool that the answer is about.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub pool: Option<String>,
        /// When the wait began.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub pending_since: Option<Time>,
        /// The name of the ProvisioningIncident that this pod is part of.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub incident: Option<String>,
        /// Changes that bear on the cause and came shortly before it, newest first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub changes: Vec<Change>,
        /// The steps from the pod to the cause.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub chain: Vec<String>,
        /// Provisionable, then one condition for each stage: False where it blocks, Unknown where not reached.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub conditions: Vec<Condition>,
        /// Whether each pool could give the pod a new node, closest first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub pools: Vec<PoolVerdict>,
        /// Why the existing nodes do not take the pod, by pool and zone, closest first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub nodes: Vec<NodesVerdict>,
        /// Each zone's part, where zones matter to the pod.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub zones: Vec<ZoneVerdict>,
        /// What was observed, including on objects that are gone.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub evidence: Vec<Evidence>,
        /// What to change, best first. provdiag never applies a fix.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub fixes: Vec<Fix>,
        /// What could not be seen, and how to see it.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub unknowns: Vec<String>,
        /// How many entries each list left out, by the list's name.
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        pub omitted: BTreeMap<String, u32>,
    }

    pub struct Condition {
        /// Provisionable, or the name of a stage.
        #[serde(rename = "type")]
        pub type_: String,
        /// True, False or Unknown.
        pub status: String,
        /// The blocker's reason, else Passed, InProgress or NotReached.
        pub reason: String,
        /// The blocker in a sentence.
        pub message: String,
        /// When the status last changed.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub last_transition_time: Option<Time>,
    }

    pub struct PoolVerdict {
        /// The pool's name.
        pub name: String,
        /// NodePool or AgentPool.
        pub kind: String,
        /// Fits, Excluded or Unknown.
        pub verdict: String,
        /// Everything that stands in the way, the deciding one first.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub blockers: Vec<Blocker>,
    }

    pub struct Blocker {
        /// One of the reasons that status.reason takes.
        pub reason: String,
        /// The blocker in a sentence.
        pub message: String,
    }

    pub struct NodesVerdict {
        /// The NodePool or agent pool of these nodes.
        pub pool: String,
        /// Their zone.
        pub zone: String,
        /// How many there are.
        pub count: u32,
        /// How many pass every scheduler filter.
        pub fitting: u32,
        /// Every filter that they fail, with how many nodes fail it.
        pub message: String,
    }

    pub struct ZoneVerdict {
        /// The zone's name.
        pub name: String,
        /// The pods there that the pod's spread or affinity rule counts.
        pub matching_pods: u32,
        /// The nodes there whose labels and taints suit the pod.
        pub nodes: u32,
        /// The pools that admit the pod and reach this zone.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub pools: Vec<String>,
        /// The most room on one suitable node, and how far the pools can grow.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub headroom: String,
        /// What keeps the pod out of this zone.
        #[serde(skip_serializing_if = "String::is_empty")]
        pub blocker: String,
    }

    pub struct Evidence {
        /// Who said it: kube-apiserver, kueue, kube-scheduler, karpenter, cluster-autoscaler or azure.
        pub source: String,
        /// The object that it was said about, as Kind/name.
        pub object: String,
        /// What was said, with ids masked.
        pub message: String,
        /// When it was first said.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub first_seen: Option<Time>,
        /// How often it was said.
        pub count: u32,
    }

    pub struct Change {
        /// What changed, in a sentence.
        pub summary: String,
        /// The object that changed, as Kind/name.
        pub object: String,
        /// Its namespace, if it has one.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub namespace: Option<String>,
        /// When, if that is known.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub time: Option<Time>,
        /// The program that wrote it, such as helm, if that is known.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub manager: Option<String>,
        /// The field, such as limits.cpu. Absent where it is unknown, or the object was created or deleted.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub field: Option<String>,
        /// Its old value, or unset, if that is known.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub from: Option<String>,
        /// Its new value, or unset, if that is known.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub to: Option<String>,
    }

    pub struct Fix {
        /// What to do.
        pub summary: String,
        /// A shell command that does it, or that shows what to change.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub command: Option<String>,
        /// The object that the patch is for.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub target: Option<Target>,
        /// A JSON Patch for the target.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub patch: Option<String>,
        /// True only if, in a model of the cluster, the command gets every waiting pod a node and takes none from a
        /// running workload. It cannot know what Azure will grant, or what the workload needs in order to work.
        pub verified: bool,
        /// What else the change may do.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub caution: Option<String>,
        /// How many of the waiting pods it places. Absent for advice that was not tried.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub pods: Option<PodsPlaced>,
        /// The nodes that it would launch, at most 9 kinds.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        pub nodes: Vec<NewNodes>,
        /// The list price of all that it would launch, in US dollars an hour. Absent where a size has no price.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub hourly_cost: Option<String>,
        /// How many existing nodes would drift and be replaced.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub replaces_nodes: Option<u32>,
        /// What would put the old value back.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub managed_by: Option<ManagedBy>,
        /// The changed lines, to commit. A null stands for a line to delete.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub yaml: Option<String>,
    }

    pub struct PodsPlaced {
        /// Those that would get a node.
        pub placed: u32,
        /// Those that the fix is sized for.
        pub waiting: u32,
    }

    pub struct NewNodes {
        /// The NodePool or agent pool.
        pub pool: String,
        /// The VM size.
        pub size: String,
        /// The zone, as a node's label has it.
        pub zone: String,
        /// How many such nodes.
        pub count: u32,
    }

    pub struct ManagedBy {
        /// Helm, Argo CD, Flux, AKS, or the kind of the object that owns the target.
        pub tool: String,
        /// The release, application or owner.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub name: Option<String>,
    }

    pub struct Target {
        /// The object's group and version.
        pub api_version: String,
        /// The object's kind.
        pub kind: String,
        /// The object's namespace, if it has one.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub namespace: Option<String>,
        /// The object's name.
        pub name: String,
    }
}
