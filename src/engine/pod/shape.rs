//! What replicas have in common, so that they are evaluated once.

use internment::ArcIntern;

use super::device_claims::ClaimUse;
use crate::cluster::{PendingPod, WorkloadId};
use crate::engine::world::World;
use crate::engine::world::holds::Hold;
use crate::name::Name;
use crate::objects::{Key, Pod, PodSpec};
use crate::scheduling::Labels;

/// Everything about a pod that placement depends on. Replicas have equal shapes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Shape {
    pub workload: WorkloadId,
    /// A pod without an owner is its own workload.
    pub is_bare: bool,
    pub spec: ArcIntern<PodSpec>,
    pub labels: ArcIntern<Labels>,
    pub volume_claims: Vec<Name>,
    pub device_claims: Vec<ClaimUse>,
    /// Kueue's Workload for it.
    pub entry: Option<Name>,
    /// The pod itself, if the scheduler holds room for it.
    pub holder: Option<Key>,
    /// How many such pods wait, which sizes a limit or a quota request.
    pub replicas: usize,
}

impl Shape {
    /// With what admission or Kueue has yet to add to it.
    pub fn of_waiter(world: &World, pending: &PendingPod) -> Self {
        let (cluster, mut shape) = (world.cluster, Self::of(world, &pending.pod));
        if let Some(absence) = &pending.absence {
            (shape.replicas, shape.entry) = (absence.missing, absence.entry.clone());
            shape.spec = ArcIntern::new(cluster.as_admitted(&shape.workload.namespace, (*shape.spec).clone()));
        }
        let entry = shape.entry.as_ref().and_then(|name| cluster.optional.entries.get(&shape.workload.namespace, name));
        if let Some(entry) = entry.filter(|_| pending.absence.is_some() || !shape.spec.scheduling_gates.is_empty()) {
            shape.spec = ArcIntern::new(cluster.as_released(entry, (*shape.spec).clone()));
        }
        shape
    }

    pub fn of(world: &World, pod: &Pod) -> Self {
        let workload = world.cluster.workload_of(&pod.metadata);
        let wanted = || world.cluster.workload(&workload).map_or(1, |workload| workload.spec.wanted_pods() as usize);
        Self {
            replicas: world.replicas_waiting(pod).unwrap_or_else(wanted),
            is_bare: pod.metadata.owner().is_none(),
            spec: pod.spec.clone(),
            labels: labels_that_matter(pod),
            volume_claims: pod.spec.claim_names(&pod.metadata.name),
            device_claims: ClaimUse::all(world.cluster, pod),
            entry: world.cluster.entry_of(&pod.metadata).map(|entry| entry.metadata.name.clone()),
            holder: Hold::of(world.cluster, pod).map(|(_, hold)| hold.pod),
            workload,
        }
    }
}

/// Leaves out the labels that only number a replica, unless one of the pod's own rules might read them.
fn labels_that_matter(pod: &Pod) -> ArcIntern<Labels> {
    let is_ordinal =
        |key: &Name| ["/pod-name", "/pod-index", "/job-completion-index"].iter().any(|suffix| key.ends_with(suffix));
    let (spec, labels) = (&pod.spec, &pod.metadata.labels);
    let has_rules = !spec.topology_spread_constraints.is_empty()
        || spec.affinity.pod_affinity.required.len() + spec.affinity.pod_anti_affinity.required.len() > 0;
    if has_rules || !labels.keys().any(is_ordinal) {
        return labels.clone();
    }
    ArcIntern::new(
        labels.iter().filter(|(key, _)| !is_ordinal(key)).map(|(key, value)| (key.clone(), value.clone())).collect(),
    )
}
