//! A Deployment whose replicas all run, and whose rollout waits for room for one more.

use super::Cause;
use crate::api::Reason;
use crate::cluster::Footprint;
use crate::engine::scene::Scene;
use crate::engine::scheduler::Faults;
use crate::messages::scheduler::Filter;
use crate::name::Name;
use crate::objects::Kind;

const REVISION: &str = "pod-template-hash";

/// Returns the Deployment's replicas, if the pod would fit once an older one has gone.
pub fn held_by_surge(cause: &Cause, at: &Scene) -> Option<usize> {
    let lacks_room = cause.is_ceiling()
        || matches!(cause, Cause::Shortage(_) | Cause::LaunchFailing(_))
        || cause.reason() == Reason::PodAffinityUnsatisfiable;
    let (cluster, shape) = (at.world.cluster, &at.demand.shape);
    let is_deployment = shape.workload.kind == Kind::Deployment.name();
    let workload = cluster.workload(&shape.workload).filter(|_| lacks_room && is_deployment)?;

    let own = cluster.placed.replicas_of(at.demand.namespace(), &workload.spec);
    let own: Vec<(&Footprint, &[Name])> = own.filter(|(pod, _)| !pod.terminating).collect();
    let makes_way = |old: &Footprint, node: &Name| {
        let Some((view, faults)) = at.node(node) else { return false };
        let mut room = view.free.clone();
        room.add(&old.requests);
        let freed = [Filter::Resources, Filter::HostPort, Filter::PodAntiAffinity];
        faults.without(&freed) == Faults::NONE && at.demand.requests.fits(&room)
    };
    let mut older = own.iter().filter(|(pod, _)| pod.labels.get(REVISION) != shape.labels.get(REVISION));
    let (running, wanted) = (own.iter().map(|(_, nodes)| nodes.len()).sum(), workload.spec.wanted_pods() as usize);
    let would_fit = older.any(|(pod, nodes)| nodes.iter().any(|node| makes_way(pod, node)));
    (would_fit && wanted <= running).then_some(wanted)
}
