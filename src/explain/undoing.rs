//! Advice that comes from what is going on, whatever the reason: a change that no patch takes back, or a rollout.

use super::advice::{Advice, Rank};
use super::changes::path_of;
use super::commands::{kubectl, kubectl_patch};
use super::notes::Notes;
use crate::api::Fix;
use crate::cluster::{Alteration, ObjectId, Value, WorkloadId};
use crate::engine::Cause;
use crate::engine::causes::rollout::held_by_surge;
use crate::engine::scene::Scene;
use crate::objects::{Area, Key, Kind};

/// For a change that lies in the cause's very field.
pub fn advice_on_change(change: &Alteration) -> Option<Advice> {
    let (ObjectId { kind, namespace, name }, field) = (&change.object, change.field.as_ref()?);
    let object = if namespace.is_empty() { format!("{kind} \"{name}\"") } else { format!("{kind} {namespace}/{name}") };
    let has_revisions = [Kind::Deployment, Kind::StatefulSet, Kind::DaemonSet].iter().any(|own| change.object.is(*own));
    let (summary, command) = match field.area {
        Area::Existence if change.to == Value::Unset => {
            (format!("Create {object} again, unless it was deleted on purpose"), None)
        }
        Area::Existence => (
            format!("Decide whether the new {object} must run on these nodes as it is, and correct or delete it"),
            None,
        ),
        _ if has_revisions => {
            let undo = kubectl(&["-n", namespace, "rollout", "undo", &format!("{}/{name}", kind.to_lowercase())]);
            (format!("Roll {object} back, unless its new {} was meant", path_of(field)), Some(undo))
        }
        _ => (format!("Put {} of {object} back as it was, unless the change was meant", path_of(field)), None),
    };
    Some(Advice { rank: Rank::Decide, repeats: Some(Rank::Amend), fix: Fix { summary, command, ..Fix::default() } })
}

pub fn advise_on_surge(cause: &Cause, at: &Scene, notes: &mut Notes) {
    let (workload, Some(replicas)) = (&at.demand.shape.workload, held_by_surge(cause, at)) else { return };
    notes.step("All the Deployment's replicas run. Only its rollout's extra pod has no room, until an old one goes");
    notes.offer(without_surge(workload, replicas, Rank::Repair));
}

/// `rank` is for a Deployment that has a replica to spare.
pub fn without_surge(workload: &WorkloadId, replicas: usize, rank: Rank) -> Advice {
    let strategy = r#"{"spec":{"strategy":{"rollingUpdate":{"maxSurge":0,"maxUnavailable":1}}}}"#;
    let patch = kubectl_patch(Kind::Deployment, &Key::new(&workload.namespace, &workload.name), "merge", strategy);
    let (rank, caution) = match replicas {
        1 => (Rank::Weaken, "It has one replica, so it is down until the new one is ready."),
        _ => (rank, "It has one replica fewer during each rollout."),
    };
    let advice = Advice::new("Let the rollout stop an old pod first: set maxSurge to 0 and maxUnavailable to 1");
    advice.with(patch).minding(caution).ranked(rank)
}
