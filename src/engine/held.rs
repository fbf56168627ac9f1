//! What keeps a pod from the scheduler altogether.

use super::causes::Cause;
use super::causes::admission::Barred;
use super::causes::queue::Queued;
use super::pod::history::PodHistory;
use super::pod::shape::Shape;
use super::root_cause::RootCause;
use super::simulation::Simulation;
use super::world::World;
use crate::api::{Reason, State};
use crate::cluster::PendingPod;
use crate::objects::QueueEntry;

const KUEUES_GATE: &str = "kueue.x-k8s.io/admission";

/// `None` for a pod that the scheduler may look at, and for a stand-in whose pods nothing refuses now.
pub fn what_holds(world: &World, pending: &PendingPod) -> Option<Cause> {
    let (cluster, pod) = (world.cluster, &pending.pod);
    let queued = |entry: Option<&QueueEntry>| Some(Queued::find(world, entry.filter(|entry| entry.is_held())?).into());
    match &pending.absence {
        Some(_) if pending.entry().is_some() => {
            queued(cluster.optional.entries.get(&pod.metadata.namespace, pending.entry()?))
        }
        Some(absence) => {
            let shape = Shape::of_waiter(world, pending);
            if cluster.awaits_readiness(&shape.workload) {
                return None;
            }
            Barred::find(world, &shape.workload, &shape.spec, absence.complaint.as_ref())
                .map(|barred| Box::new(barred).into())
        }
        None if pod.spec.scheduling_gates.iter().any(|gate| gate.name == KUEUES_GATE) => {
            queued(cluster.entry_of(&pod.metadata))
        }
        None => None,
    }
}

/// Kueue deletes pods that do not become ready, and queues their Job again. What held them holds the Job still.
pub fn behind_evictions(
    world: &World,
    simulation: &Simulation,
    history: &PodHistory,
    held: &Cause,
) -> Option<RootCause> {
    let found = (simulation.demand.was_evicted_unready(world.cluster) && held.reason() == Reason::WaitingInQueue)
        .then(|| RootCause::find(world, simulation, history))?;
    let reason = found.cause.reason();
    (reason.state() != State::Waiting && !matches!(reason, Reason::Unknown | Reason::ProvisionerSilent))
        .then_some(found)
}
