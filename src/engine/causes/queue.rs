//! Kueue holds a workload: for its turn, or for good.

use serde::{Deserialize, Serialize};

use crate::api::{Confidence, Reason};
use crate::cluster::Cluster;
use crate::engine::world::World;
use crate::messages::kueue::{self, Objection, Obstacle};
use crate::name::Name;
use crate::objects::{
    CheckState, ClusterQueue, FlavorQuota, FlavorQuotas, Key, Kind, PodSet, ProvisioningRequest, QueueEntry,
    ResourceGroup, is_stopped,
};
use crate::scheduling::Quantity;

const PROVISIONING_CHECK: &str = "kueue.x-k8s.io/provisioning-request";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Queued {
    pub entry: Name,
    pub hold: Hold,
    pub confidence: Confidence,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Hold {
    Never(Never),
    Wait(Wait),
}

/// Waiting does not help.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Never {
    Missing {
        kind: Kind,
        name: Name,
        meant: Option<Name>,
    },
    Stopped {
        kind: Kind,
        name: Name,
    },
    /// Its `Active` condition says why.
    Inactive(Name),
    Uncovered(Name),
    Namespace,
    Requests,
    NoFlavor(Vec<(Name, Obstacle)>),
    /// The head of this StrictFIFO queue can never be admitted.
    BehindHopeless {
        queue: Name,
        head: Option<Name>,
    },
    GivenUp,
    /// Karpenter has no code for this check's ProvisioningRequest.
    RequestUnserved(Name),
    RequestUntaken(Name),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Wait {
    Quota { flavor: Name, resource: Name },
    Topology,
    Preempting,
    Check(Name),
    OthersUnready,
    Annotation,
    Requeued,
    Turn,
}

impl Queued {
    pub fn reason(&self) -> Reason {
        match self.hold {
            Hold::Never(_) => Reason::QueueCannotAdmit,
            Hold::Wait(_) => Reason::WaitingInQueue,
        }
    }

    pub fn find(world: &World, entry: &QueueEntry) -> Self {
        let (hold, confidence) = if entry.is_inactive() {
            (Hold::Never(Never::GivenUp), Confidence::Confirmed)
        } else if entry.is("QuotaReserved") && !entry.is("Evicted") {
            at_the_checks(world, entry)
        } else {
            in_the_queue(world, entry)
        };
        Self { entry: entry.metadata.name.clone(), hold, confidence }
    }
}

pub fn kueues_word(entry: &QueueEntry) -> &str {
    entry.condition("QuotaReserved").filter(|reserved| !reserved.is_true()).map_or("", |reserved| &reserved.message)
}

fn in_the_queue(world: &World, entry: &QueueEntry) -> (Hold, Confidence) {
    let cluster = world.cluster;
    let by_word = by_word(cluster, entry).map(|never| (never, Confidence::Confirmed));
    let by_objects = || by_objects(cluster, entry).or_else(|| behind_hopeless(world, entry));
    if let Some((never, confidence)) = by_word.or_else(|| Some((by_objects()?, Confidence::Derived))) {
        return (Hold::Never(never), confidence);
    }

    let word = kueues_word(entry);
    let in_use = kueue::obstacles(word).into_iter().rev().find(|(_, obstacle)| obstacle.may_pass());
    let wait = match (entry.condition("QuotaReserved").map_or("", |reserved| &reserved.reason), in_use) {
        _ if kueue::is_preempting(word) => Wait::Preempting,
        (_, Some((flavor, Obstacle::InUse(resource)))) => Wait::Quota { flavor, resource },
        (_, Some(_)) => Wait::Topology,
        ("Waiting", _) => Wait::OthersUnready,
        ("AdmissionGated", _) => Wait::Annotation,
        _ if entry.is("Evicted") => Wait::Requeued,
        _ => Wait::Turn,
    };
    let is_strict = cluster.queue_of(entry).is_some_and(ClusterQueue::is_strict);
    let confidence = match wait {
        Wait::Turn if is_strict && word.is_empty() => Confidence::Derived,
        Wait::Turn => Confidence::Suspected,
        _ => Confidence::Confirmed,
    };
    (Hold::Wait(wait), confidence)
}

fn missing(cluster: &Cluster, kind: Kind, key: Key) -> Option<Never> {
    let meant = cluster.optional.meant_by(kind, &key);
    (!cluster.optional.has(kind, &key)).then_some(Never::Missing { kind, name: key.name, meant })
}

fn local_key(entry: &QueueEntry) -> Key {
    Key::new(&entry.metadata.namespace, &entry.spec.queue_name)
}

fn by_word(cluster: &Cluster, entry: &QueueEntry) -> Option<Never> {
    let word = kueues_word(entry);
    let Some(objection) = kueue::objection(word) else {
        let obstacles: Vec<(Name, Obstacle)> = kueue::obstacles(word).into_iter().collect();
        let is_hopeless = !obstacles.is_empty() && obstacles.iter().all(|(_, obstacle)| !obstacle.may_pass());
        return is_hopeless.then_some(Never::NoFlavor(obstacles));
    };
    match objection {
        Objection::LocalQueueMissing => missing(cluster, Kind::LocalQueue, local_key(entry)),
        Objection::ClusterQueueMissing(name) => missing(cluster, Kind::ClusterQueue, Key { name, ..Key::default() }),
        Objection::LocalQueueStopped => {
            Some(Never::Stopped { kind: Kind::LocalQueue, name: entry.spec.queue_name.clone() })
        }
        Objection::ClusterQueueInactive(name) => {
            cluster.optional.cluster_queues.named(&name).map_or(Some(Never::Inactive(name)), out_of_use)
        }
        Objection::Uncovered(resource) => Some(Never::Uncovered(resource)),
        Objection::Namespace => Some(Never::Namespace),
        Objection::Requests => Some(Never::Requests),
    }
}

fn out_of_use(queue: &ClusterQueue) -> Option<Never> {
    let name = queue.metadata.name.clone();
    if is_stopped(&queue.spec.stop_policy) {
        return Some(Never::Stopped { kind: Kind::ClusterQueue, name });
    }
    queue.status.conditions.iter().any(|own| own.kind == "Active" && own.is_false()).then_some(Never::Inactive(name))
}

/// Kueue tries only the head of a strict queue, and gives only the first group of resources that fails.
pub fn by_objects(cluster: &Cluster, entry: &QueueEntry) -> Option<Never> {
    let surely_missing = |kind, key| missing(cluster, kind, key).filter(|_| cluster.sees_all(kind));
    let Some(local) = cluster.optional.local_queues.get(&entry.metadata.namespace, &entry.spec.queue_name) else {
        return surely_missing(Kind::LocalQueue, local_key(entry)).filter(|_| kueues_word(entry).is_empty());
    };
    if is_stopped(&local.spec.stop_policy) {
        return Some(Never::Stopped { kind: Kind::LocalQueue, name: local.metadata.name.clone() });
    }
    let Some(queue) = cluster.queue_of(entry) else {
        let key = Key { name: local.spec.cluster_queue.clone(), ..Key::default() };
        return surely_missing(Kind::ClusterQueue, key).filter(|_| kueues_word(entry).is_empty());
    };
    let too_large = |sets: &[PodSet], group: &ResourceGroup| {
        let in_flavor = |flavor: &FlavorQuotas| {
            let is_short =
                |quota: &&FlavorQuota| most_from(queue, quota).is_some_and(|most| need_of(sets, &quota.name) > most);
            Some((flavor.name.clone(), Obstacle::TooLarge(flavor.resources.iter().find(is_short)?.name.clone())))
        };
        group.flavors.iter().map(in_flavor).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())
    };
    let in_group = |group: &ResourceGroup| {
        // Given a choice, each set of pods may take another flavor.
        let together = if group.flavors.len() == 1 { usize::MAX } else { 1 };
        entry.spec.pod_sets.chunks(together).find_map(|sets| too_large(sets, group))
    };
    out_of_use(queue).or_else(|| queue.spec.resource_groups.iter().find_map(in_group).map(Never::NoFlavor))
}

/// Of the fewest pods with which it would start.
pub fn need_of(sets: &[PodSet], resource: &str) -> Quantity {
    let of_set = |set: &PodSet| set.template.spec.requests().get(resource) * set.min_count.unwrap_or(set.count);
    sets.iter().map(of_set).fold(Quantity::ZERO, |sum, need| sum + need)
}

/// `None` where it may borrow whatever its cohort has.
pub fn most_from(queue: &ClusterQueue, quota: &FlavorQuota) -> Option<Quantity> {
    let borrowed = if queue.spec.cohort_name.is_empty() { Quantity::ZERO } else { quota.borrowing_limit? };
    Some(quota.nominal_quota + borrowed)
}

fn behind_hopeless(world: &World, entry: &QueueEntry) -> Option<Never> {
    let cluster = world.cluster;
    let queue = &cluster.queue_of(entry)?.metadata.name;
    let head = world.head_of_strict_queue(queue).filter(|head| !std::ptr::eq(*head, entry))?;
    // Kueue sets aside a head that fails for any other reason.
    let never = by_word(cluster, head).or_else(|| by_objects(cluster, head))?;
    let is_a_neighbour = head.metadata.namespace == entry.metadata.namespace;
    matches!(never, Never::NoFlavor(_) | Never::Uncovered(_)).then(|| Never::BehindHopeless {
        queue: queue.clone(),
        head: is_a_neighbour.then(|| head.metadata.name.clone()),
    })
}

/// The latest attempt's.
pub fn request_of<'a>(cluster: &'a Cluster, entry: &QueueEntry, check: &Name) -> Option<&'a ProvisioningRequest> {
    let start = format!("{}-{check}-", entry.metadata.name);
    let attempts = cluster.optional.provisioning_requests.starting(&entry.metadata.namespace, &start);
    attempts.max_by_key(|request| request.metadata.creation_timestamp)
}

fn at_the_checks(world: &World, entry: &QueueEntry) -> (Hold, Confidence) {
    let cluster = world.cluster;
    let open = || entry.status.admission_checks.iter().filter(|check| check.state != "Ready");
    let never = |check: &CheckState| {
        let request = request_of(cluster, entry, &check.name);
        let controller = cluster.optional.checks.named(&check.name).map(|own| &own.spec.controller_name);
        let is_provisioning = request.is_some() || controller.is_some_and(|name| *name == PROVISIONING_CHECK);
        if !is_provisioning || request.is_some_and(|request| !request.status.conditions.is_empty()) {
            return None;
        }
        if world.has_karpenter && cluster.autoscaler.is_none() {
            return Some((Never::RequestUnserved(check.name.clone()), Confidence::Derived));
        }
        let is_overdue = world.clock.elapsed(request?.metadata.creation_timestamp?, world.timing.silent_after);
        is_overdue.then(|| (Never::RequestUntaken(check.name.clone()), Confidence::Suspected))
    };
    match (open().find_map(never), open().next()) {
        (Some((never, confidence)), _) => (Hold::Never(never), confidence),
        (None, Some(check)) => (Hold::Wait(Wait::Check(check.name.clone())), Confidence::Confirmed),
        (None, None) => (Hold::Wait(Wait::Turn), Confidence::Suspected),
    }
}
