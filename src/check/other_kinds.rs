//! Manifests of kinds that we do not watch, and that run pods.

use serde::Deserialize;
use serde_json::{Value, json};

use super::finding::Subject;
use crate::objects::{Kind, Workload};

/// A spec that has one of these fields, at any depth, describes pods.
const OF_PODS: [&str; 8] =
    ["containers", "container", "image", "podTemplate", "podSpec", "nodeSelector", "tolerations", "workloadRef"];
/// Kinds that end so speak of pods, and run none.
const ABOUT_PODS: [&str; 4] = ["Policy", "Definition", "Constraint", "Config"];

pub enum OtherKind {
    /// It has a pod template in the usual place, as an Argo Rollout does.
    Usual(Box<Workload>),
    Unusual,
}

impl OtherKind {
    /// `None` for what runs no pods, or runs them for an owner that is tried in its place.
    pub fn recognise(manifest: &Value, subject: &Subject) -> Option<Self> {
        let (spec, kind) = (&manifest["spec"], &subject.kind);
        let owners = manifest["metadata"]["ownerReferences"].as_array();
        if Kind::find(manifest["apiVersion"].as_str(), kind).is_some()
            || owners.into_iter().flatten().any(|owner| owner["controller"] == true)
            || ABOUT_PODS.iter().any(|ending| kind.ends_with(ending))
        {
            return None;
        }
        let is_usual = spec["template"]["spec"]["containers"].is_array() && !kind.ends_with("DaemonSet");
        let fields = ["replicas", "parallelism", "suspend", "selector", "template", "volumeClaimTemplates"];
        let known: Value = fields.into_iter().filter_map(|field| Some((field, spec.get(field)?.clone()))).collect();
        let usual = json!({"metadata": {"name": subject.key.name, "namespace": subject.key.namespace}, "spec": known});
        match Workload::deserialize(usual).ok().filter(|_| is_usual) {
            Some(workload) => Some(Self::Usual(Box::new(workload))),
            None => describes_pods(spec).then_some(Self::Unusual),
        }
    }
}

fn describes_pods(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.iter().any(|(key, own)| OF_PODS.contains(&key.as_str()) || describes_pods(own)),
        Value::Array(items) => items.iter().any(describes_pods),
        _ => false,
    }
}
