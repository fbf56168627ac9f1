//! Kueue holds a workload.

use super::advice::{Advice, Rank};
use super::commands::{kubectl, kubectl_beside};
use super::notes::{Notes, Wording};
use crate::cluster::Cluster;
use crate::engine::Cause;
use crate::engine::causes::labels::{Conflict, Pinned, Undefined};
use crate::engine::causes::queue::{Hold, Never, Queued, Wait, kueues_word, most_from, need_of, request_of};
use crate::engine::scene::Scene;
use crate::messages::kueue::Obstacle;
use crate::name::Name;
use crate::objects::{Conditions, Kind, QueueEntry};
use crate::phrases::{counted, did_you_mean};
use crate::text::one_line;

fn the_queue(cluster: &Cluster, entry: &QueueEntry) -> String {
    match cluster.queue_of(entry) {
        Some(queue) => format!("ClusterQueue \"{}\"", queue.metadata.name),
        None => format!("queue \"{}\"", entry.spec.queue_name),
    }
}

fn describe_obstacle(cluster: &Cluster, entry: &QueueEntry, (flavor, obstacle): &(Name, Obstacle)) -> String {
    match obstacle {
        Obstacle::TooLarge(resource) | Obstacle::InUse(resource) => {
            let need = need_of(&entry.spec.pod_sets, resource);
            let most = cluster.queue_of(entry).and_then(|queue| {
                let mut flavors = queue.spec.resource_groups.iter().flat_map(|group| &group.flavors);
                most_from(
                    queue,
                    flavors.find(|own| own.name == *flavor)?.resources.iter().find(|own| own.name == *resource)?,
                )
            });
            let gives = most
                .filter(|most| *most < need)
                .map_or_else(|| "less".to_owned(), |most| format!("at most {}", most.of(resource)));
            format!("it needs {} {resource}, and flavor \"{flavor}\" gives {gives}", need.of(resource))
        }
        Obstacle::Taint => format!("it does not tolerate a taint of flavor \"{flavor}\""),
        Obstacle::Affinity => format!("its selectors rule out flavor \"{flavor}\""),
        Obstacle::FlavorMissing => format!("flavor \"{flavor}\" does not exist"),
        Obstacle::Topology => "no topology domain has room".to_owned(),
    }
}

pub fn describe_never(never: &Never, cluster: &Cluster, entry: &QueueEntry) -> String {
    let queue = the_queue(cluster, entry);
    match never {
        Never::Missing { kind, name, meant } => {
            let hint = did_you_mean(meant.as_deref());
            format!("Kueue cannot admit it, because {} \"{name}\" does not exist{hint}", kind.name())
        }
        Never::Stopped { kind, name } => {
            format!("Kueue cannot admit it, because {} \"{name}\" is stopped", kind.name())
        }
        Never::Inactive(name) => {
            let active =
                cluster.optional.cluster_queues.named(name).and_then(|own| own.status.conditions.named("Active"));
            let why = active.map(|active| {
                format!(": {}", active.message.trim_start_matches("Can't admit new workloads: ").trim_end_matches('.'))
            });
            format!("Kueue cannot admit it, because ClusterQueue \"{name}\" is inactive{}", why.unwrap_or_default())
        }
        Never::Uncovered(resource) => {
            format!("Kueue can never admit it: it asks for {resource}, for which {queue} has no quota")
        }
        Never::Namespace => {
            format!("Kueue can never admit it: the namespaceSelector of {queue} leaves out its namespace")
        }
        Never::Requests => format!("Kueue can never admit it: {}", kueues_word(entry)),
        Never::NoFlavor(all) => {
            let parts: Vec<String> = all.iter().take(3).map(|own| describe_obstacle(cluster, entry, own)).collect();
            format!("Kueue can never admit it to {queue}: {}", parts.join("; "))
        }
        Never::BehindHopeless { head, .. } => {
            let head = head
                .as_ref()
                .map_or_else(|| "another namespace's Workload".to_owned(), |name| format!("Workload \"{name}\""));
            format!("{queue} is StrictFIFO, and its head, {head}, can never be admitted")
        }
        Never::GivenUp => {
            format!("Kueue has given up on it: {}", entry.given_up().map_or("", |evicted| &evicted.message))
        }
        Never::RequestUnserved(check) => {
            format!(
                "Admission check \"{check}\" waits for a ProvisioningRequest, which node auto-provisioning (Karpenter) never serves"
            )
        }
        Never::RequestUntaken(check) => {
            format!("Admission check \"{check}\" waits for a ProvisioningRequest that no autoscaler has taken up")
        }
    }
}

fn describe_wait(wait: &Wait, at: &Scene, entry: &QueueEntry) -> String {
    let queue = the_queue(at.world.cluster, entry);
    match wait {
        Wait::Quota { flavor, resource } => {
            format!("It waits in {queue} until others free {resource} quota in flavor \"{flavor}\"")
        }
        Wait::Topology => {
            format!("It waits in {queue} for room on today's nodes in one topology domain; no node is added for that")
        }
        Wait::Preempting => format!("It waits in {queue} while Kueue preempts others to make room"),
        Wait::Check(name) => {
            let said = entry
                .status
                .admission_checks
                .iter()
                .find(|check| check.name == *name)
                .map_or("", |check| &check.message);
            let said =
                if said.is_empty() { String::new() } else { format!(", which says \"{}\"", one_line(said, 110)) };
            format!("It has its quota, and waits for admission check \"{name}\"{said}")
        }
        Wait::OthersUnready => format!("It waits in {queue} until another admitted workload's pods are ready"),
        Wait::Annotation => format!("It waits in {queue} until its admission gate is lifted"),
        Wait::Requeued => {
            let reason = entry.condition("Evicted").map_or("", |evicted| &evicted.reason);
            format!("Kueue evicted it ({reason}), and it waits in {queue} again")
        }
        Wait::Turn => format!("It waits for its turn in {queue}"),
    }
}

impl Wording for Queued {
    fn summary(&self, at: &Scene) -> String {
        match (&self.hold, at.demand.entry(at.world.cluster)) {
            (Hold::Never(never), Some(entry)) => describe_never(never, at.world.cluster, entry),
            (Hold::Wait(wait), Some(entry)) => describe_wait(wait, at, entry),
            (_, None) => "Kueue holds it".to_owned(),
        }
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        let (cluster, Some(entry)) = (at.world.cluster, at.demand.entry(at.world.cluster)) else { return };
        let (name, queue) = (&self.entry, &entry.spec.queue_name);
        let lead = format!(
            "Kueue holds its {} as Workload \"{name}\" of LocalQueue \"{queue}\"",
            counted(entry.pods(), "pod")
        );
        notes.chain.insert(0, lead);
        let said = ["QuotaReserved", "Evicted"].into_iter().filter_map(|kind| entry.condition(kind));
        for condition in said.filter(|own| own.is_true() == (own.kind == "Evicted")) {
            notes.cite("kueue", format!("Workload/{name}"), &condition.message, condition.last_transition_time, 1);
        }
        for request in
            entry.status.admission_checks.iter().filter_map(|check| request_of(cluster, entry, &check.name)).take(2)
        {
            let (object, latest) =
                (&request.metadata.name, request.status.conditions.iter().max_by_key(|own| own.last_transition_time));
            let state = latest.map_or_else(
                || "no answer".to_owned(),
                |own| format!("{}={} ({}): {}", own.kind, own.status, own.reason, &*own.message),
            );
            notes.step(format!("ProvisioningRequest \"{object}\" has {state}"));
        }

        let describe = kubectl_beside(at, &["describe", &format!("workloads.kueue.x-k8s.io/{name}")]);
        match &self.hold {
            Hold::Never(never) => advise(never, at, entry, notes, describe),
            Hold::Wait(Wait::Turn) if kueues_word(entry).is_empty() => notes.advise_with(
                "Kueue has not tried it yet. If nothing is ahead of it, check that Kueue's controller runs",
                describe,
            ),
            Hold::Wait(_) => notes.advise_with("Waiting helps. To see how it stands", describe),
        }
    }
}

fn advise(never: &Never, at: &Scene, entry: &QueueEntry, notes: &mut Notes, describe: String) {
    let queue = at
        .world
        .cluster
        .queue_of(entry)
        .map(|queue| kubectl(&["describe", &format!("clusterqueue/{}", queue.metadata.name)]));
    let queue = queue.unwrap_or_else(|| "kubectl get clusterqueues -o wide".to_owned());
    let (summary, command) = match never {
        Never::Missing { kind: Kind::LocalQueue, meant, .. } => {
            let name = meant.as_ref().map_or_else(|| "a LocalQueue of this namespace".to_owned(), |meant| format!("\"{meant}\""));
            (format!("Set its label kueue.x-k8s.io/queue-name to {name}"), kubectl_beside(at, &["get", "localqueues"]))
        }
        Never::Missing { name, .. } => {
            (format!("Create ClusterQueue \"{name}\", or make LocalQueue \"{}\" again for one that exists", entry.spec.queue_name), queue)
        }
        Never::Stopped { .. } => ("Ask whoever stopped the queue; a stopPolicy of None resumes it".to_owned(), queue),
        Never::Inactive(_) => ("Create or mend what the ClusterQueue's Active condition names".to_owned(), queue),
        Never::Uncovered(resource) => (format!("Submit it to a queue that covers {resource}, or ask this one's owner to add it"), queue),
        Never::Namespace => ("Use a queue that is meant for this namespace, or ask this one's owner to select it".to_owned(), queue),
        Never::Requests => ("Bring its requests and limits within the namespace's LimitRange".to_owned(), describe),
        Never::NoFlavor(_) => {
            ("Submit it with fewer or smaller pods, or so that it suits a flavor; or ask the queue's owner for the quota".to_owned(), queue)
        }
        Never::BehindHopeless { .. } => ("Have the head's owner mend or withdraw it, or make the queue BestEffortFIFO".to_owned(), queue),
        Never::GivenUp => ("Mend what kept it from running, then set the Workload's spec.active to true".to_owned(), describe),
        Never::RequestUnserved(check) => {
            notes.step("Only the Cluster Autoscaler serves ProvisioningRequests, so the check stays Pending for good");
            (format!("Take check \"{check}\" off the ClusterQueue; Karpenter then adds nodes for the admitted pods, one pod at a time"), queue)
        }
        Never::RequestUntaken(check) => {
            notes.unknown("Whether the autoscaler runs with --enable-provisioning-requests is in no object");
            (format!("Check that the autoscaler serves ProvisioningRequests; if not, take check \"{check}\" off the ClusterQueue"), queue)
        }
    };
    notes.advise_with(summary, command);
}

/// For a pod that is out of the queue, or a Job that is back in it.
pub fn note_evictions(at: &Scene, notes: &mut Notes) {
    let evictions = at.demand.entry(at.world.cluster).map_or(0, QueueEntry::evictions_while_unready);
    if evictions > 0 {
        let times = counted(evictions, "time");
        notes.step(format!(
            "Kueue has evicted it {times} as its pods did not become ready (PodsReadyTimeout), and queued it again"
        ));
    }
}

/// The workload's own manifest does not show such a selector.
pub fn note_flavor(cause: &Cause, at: &Scene, notes: &mut Notes) {
    let key = match cause {
        Cause::Conflict(Conflict { key, .. })
        | Cause::Undefined(Undefined { key, .. })
        | Cause::Pinned(Pinned { key, .. }) => key,
        Cause::NoSizeMatches(sizes) => &sizes.key,
        _ => return,
    };
    let Some(flavor) = at.demand.flavor_setting(at.world.cluster, key).map(|flavor| &flavor.metadata.name) else {
        return;
    };
    notes.step(format!("Kueue gave the pod its selector on {key}, from ResourceFlavor \"{flavor}\""));
    let advice = Advice::new(format!(
        "Check {key} in the nodeLabels of ResourceFlavor \"{flavor}\"; no edit to the workload reaches it"
    ));
    notes.offer(
        advice
            .with(kubectl(&["get", &format!("resourceflavor/{flavor}"), "-o", "yaml"]))
            .ranked(Rank::Decide)
            .unless(Rank::Amend),
    );
}
