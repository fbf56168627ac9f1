//! Turns edits that were tried into a JSON Patch for an object that the API server lets one change.

use serde_json::{Value, json};

use super::diff::{Operations, changed_lines};
use super::draft::Draft;
use super::edit::Edit;
use super::workload::PodEdit;
use crate::engine::scene::Scene;
use crate::engine::world::World;
use crate::name::Name;
use crate::objects::{Key, Kind, PodSpec};

const TEMPLATE: &str = "/spec/template/spec";

#[derive(Clone)]
pub struct Patch {
    pub kind: Kind,
    pub key: Key,
    /// The tests come first.
    pub operations: Vec<Value>,
    /// The same change, as part of a manifest.
    pub lines: Value,
}

impl Patch {
    /// For the object of the last edit, since a pool that is made comes before the workload's toleration of it.
    pub(super) fn of(at: &Scene, draft: &Draft) -> Option<Self> {
        let named = |name: &Name| Key::new(&Name::default(), name);
        let of_pods = draft.edits.iter().filter_map(|edit| match edit {
            Edit::Pod(edit) | Edit::Daemon(_, edit) => Some(edit),
            _ => None,
        });
        match draft.edits.last()? {
            Edit::Pod(_) => of_workload(at, of_pods.collect()),
            Edit::Daemon(key, _) => {
                let daemon_set = at.world.cluster.workloads.get(&(Kind::DaemonSet, key.clone()))?;
                of_template(
                    Kind::DaemonSet,
                    key.clone(),
                    TEMPLATE,
                    &daemon_set.spec.pod_template().spec,
                    of_pods.collect(),
                )
            }
            Edit::Pool(name, _) => {
                let spec = |world: &World| {
                    let mut spec = json!(world.node_pool(name)?.pool.spec);
                    // The CRD requires the list even when it is empty.
                    spec["template"]["spec"].as_object_mut()?.entry("requirements").or_insert(json!([]));
                    Some(spec)
                };
                Self::between(Kind::NodePool, named(name), "/spec", &spec(at.world)?, &spec(&draft.world)?)
            }
            Edit::Class(name, _) => {
                let spec = |world: &World| {
                    Some(json!(world.node_pools.iter().find(|pool| pool.class_name() == name)?.class.spec))
                };
                Self::between(Kind::NodeClass, named(name), "/spec", &spec(at.world)?, &spec(&draft.world)?)
            }
            _ => None,
        }
    }

    /// `root` is where `before` and `after` are in the object.
    fn between(kind: Kind, key: Key, root: &str, before: &Value, after: &Value) -> Option<Self> {
        let mut operations = Operations::default();
        operations.compare(root, before, after);
        // An addition replaces nothing, so it can only make sure of the object.
        if operations.tests.is_empty() {
            let anchors = ["/containers/0/name", "/template/spec/nodeClassRef/name"];
            match anchors.into_iter().find_map(|anchor| Some((anchor, before.pointer(anchor)?))) {
                Some((anchor, value)) => operations.test(&format!("{root}{anchor}"), value),
                None => operations.test("/metadata/name", &json!(key.name)),
            }
        }
        let fields = root.rsplit('/').filter(|field| !field.is_empty());
        let lines = fields.fold(changed_lines(before, after), |inner, field| json!({field: inner}));
        let Operations { tests, changes } = operations;
        (!changes.is_empty()).then(|| Self { kind, key, operations: [tests, changes].concat(), lines })
    }
}

/// `None` where nothing mutable owns the pod's spec, as with a Job or another controller's custom resource.
fn of_workload(at: &Scene, edits: Vec<&PodEdit>) -> Option<Patch> {
    let shape = &at.demand.shape;
    let kind = Kind::find(None, &shape.workload.kind)?;
    let root = match kind {
        Kind::Deployment | Kind::DaemonSet | Kind::StatefulSet => TEMPLATE,
        Kind::CronJob => "/spec/jobTemplate/spec/template/spec",
        Kind::Pod if shape.is_bare && edits.iter().all(|edit| matches!(edit, PodEdit::Tolerate(_))) => "/spec",
        _ => return None,
    };
    let before = match at.world.cluster.workload(&shape.workload) {
        Some(workload) => (*workload.spec.pod_template().spec).clone(),
        None if kind == Kind::Pod => (*shape.spec).clone(),
        None => template_behind(&shape.spec, kind)?,
    };
    of_template(kind, Key::new(&shape.workload.namespace, &shape.workload.name), root, &before, edits)
}

fn of_template(kind: Kind, key: Key, root: &str, before: &PodSpec, edits: Vec<&PodEdit>) -> Option<Patch> {
    let mut after = before.clone();
    for edit in edits {
        let was = after.clone();
        edit.apply(&mut after)?;
        // What admission added to the pod cannot be changed in the template.
        (after != was).then_some(())?;
    }
    Patch::between(kind, key, root, &json!(before), &json!(after))
}

/// A stand-in for a template that we have not seen. A DaemonSet's controller rewrites too much of its pods for that.
fn template_behind(pod: &PodSpec, kind: Kind) -> Option<PodSpec> {
    let mut template = pod.clone();
    template.tolerations.retain(|toleration| !toleration.is_added_by_admission());
    (kind != Kind::DaemonSet).then_some(template)
}
