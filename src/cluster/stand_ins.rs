//! Keeps the stand-ins in step with workloads, their events and Kueue's Workloads.

use internment::ArcIntern;
use jiff::{SignedDuration, Timestamp};

use super::absent::Absent;
use super::change::{Change, change_if};
use super::complaints::Complaint;
use super::model::Cluster;
use super::pending::{Absence, PendingPod, WorkloadId};
use super::witness::to_the_second;
use crate::name::Name;
use crate::objects::{Conditions, Event, Key, Kind, Meta, Owner, Pod, PodTemplate, QueueEntry, Workload};

/// Kueue holds these kinds' pods by a gate, so the pods exist.
const HELD_BY_GATE: [&str; 4] = ["Pod", "Deployment", "StatefulSet", "LeaderWorkerSet"];
/// The watch of events may be this far ahead of that of a workload.
const EVENT_GRACE: SignedDuration = SignedDuration::from_mins(1);

fn stand_in(owner: Owner, namespace: &Name, template: &PodTemplate, since: Timestamp, absence: Absence) -> PendingPod {
    let metadata = Meta {
        name: WorkloadId::new(namespace, &owner.kind, &owner.name).key_of_stand_in().name,
        namespace: namespace.clone(),
        uid: owner.uid.clone(),
        labels: ArcIntern::new(template.metadata.labels.clone()),
        creation_timestamp: to_the_second(since),
        owner_references: vec![owner],
        ..Meta::default()
    };
    let pod = Pod { metadata, spec: template.spec.clone(), ..Pod::default() };
    PendingPod { absence: Some(Box::new(absence)), ..PendingPod::new(pod) }
}

/// A Job's CronJob, or else the workload itself.
fn top_owner(kind: Kind, meta: &Meta) -> Owner {
    let parent = meta.owner().filter(|owner| kind == Kind::Job && owner.kind == "CronJob" && owner.could_exist());
    parent.cloned().unwrap_or_else(|| Owner {
        api_version: kind.api_version().into(),
        kind: kind.name().into(),
        name: meta.name.clone(),
        uid: meta.uid.clone(),
        controller: true,
    })
}

fn queued(owner: Owner, entry: &QueueEntry) -> Option<PendingPod> {
    let (meta, largest) = (&entry.metadata, entry.spec.pod_sets.iter().max_by_key(|set| set.count)?);
    // Pods that Kueue evicted for not becoming ready are in the same trouble as before.
    let requeued = entry.condition("Evicted").filter(|_| entry.evictions_while_unready() == 0);
    let since = requeued.and_then(|evicted| evicted.last_transition_time).or(meta.creation_timestamp);
    let absence = Absence { missing: entry.pods(), entry: Some(meta.name.clone()), ..Absence::default() };
    entry.is_held().then(|| stand_in(owner, &meta.namespace, &largest.template, since.unwrap_or_default(), absence))
}

impl Cluster {
    /// A pending pod, or the stand-in of a workload.
    pub fn waiter(&self, key: &Key) -> Option<&PendingPod> {
        self.pending.get(key).or_else(|| self.absent.stand_ins.get(key)).map(Box::as_ref)
    }

    /// A StatefulSet that has no gap among its pods, and makes no more until they are ready, whatever refused one before.
    pub fn awaits_readiness(&self, id: &WorkloadId) -> bool {
        let Some((kind, set)) = Kind::find(None, &id.kind).zip(self.workload(id)) else { return false };
        let exists = |position: u32| {
            let key = Key::new(
                &id.namespace,
                &format!("{}-{}", id.name, set.spec.ordinals.start.saturating_add(position)).into(),
            );
            self.placed.contains(&key) || self.pending.contains_key(&key)
        };
        set.is_ordered_and_unready(kind) && (0..set.status.replicas).all(exists)
    }

    /// What had pods refused lately and has no stand-in, because it is paused or was not read.
    pub fn refused_without_stand_in(&self, now: Timestamp) -> Vec<&(Kind, Key)> {
        let is_passed_over = |at: &(Kind, Key)| {
            let is_refused =
                |own: &Workload| own.spec.paused && own.status.conditions.named("ReplicaFailure").is_some();
            self.workloads.get(at).is_none_or(|own| is_refused(own))
        };
        let mut all: Vec<_> = self.absent.complaints.lately(now).filter(|at| is_passed_over(at)).collect();
        all.sort();
        all
    }

    /// Kueue's Workload for a pod, its group or its owner.
    pub fn entry_of(&self, pod: &Meta) -> Option<&QueueEntry> {
        if self.absent.entries.is_empty() {
            return None;
        }
        let of = |kind: &str, name: &str| self.absent.entries.get(&WorkloadId::new(&pod.namespace, kind, name));
        let name = (pod.label("kueue.x-k8s.io/pod-group-name").or_else(|| of("Pod", &pod.name)))
            .or_else(|| pod.owner().and_then(|owner| of(&owner.kind, &owner.name)));
        self.optional.entries.get(&pod.namespace, name?)
    }

    pub(super) fn apply_complaint(&mut self, workload: (Kind, Key), event: &Event, now: Timestamp) -> Change {
        if !self.from_files && self.absent.complaints.is_full() && !self.workloads.contains_key(&workload) {
            return Change::Nothing;
        }
        self.absent.complaints.note(workload.clone(), event, now);
        self.review_workload(&workload, None, now)
    }

    /// Call it after the entry was put or removed, with each owner that it has or had.
    pub(super) fn review_entry(&mut self, entry: &Key, owner: &Owner, now: Timestamp) -> Change {
        let id = WorkloadId::new(&entry.namespace, &owner.kind, &owner.name);
        let current = self.optional.entries.get(&entry.namespace, &entry.name).and_then(|own| own.metadata.owner());
        if current.is_some_and(|current| (&current.kind, &current.name) == (&owner.kind, &owner.name)) {
            self.absent.entries.insert(id.clone(), entry.name.clone());
        } else if self.absent.entries.get(&id) == Some(&entry.name) {
            self.absent.entries.remove(&id);
        }

        let job = (Kind::Job, Key::new(&id.namespace, &id.name));
        let is_a_job = Kind::find(Some(&owner.api_version), &owner.kind) == Some(Kind::Job);
        if is_a_job && (self.is_watched || self.workloads.contains_key(&job)) {
            return self.review_workload(&job, None, now);
        }
        let has_no_pods = owner.could_exist() && !HELD_BY_GATE.contains(&owner.kind.as_str());
        let part = self.entry_for(&id).filter(|_| has_no_pods).and_then(|entry| queued(owner.clone(), entry));
        self.set_part(id.clone(), id.name, part)
    }

    fn entry_for(&self, owner: &WorkloadId) -> Option<&QueueEntry> {
        self.optional.entries.get(&owner.namespace, self.absent.entries.get(owner)?)
    }

    /// Call it after the workload was put or removed, with the one that it replaced.
    pub(super) fn review_workload(&mut self, at: &(Kind, Key), old: Option<&Workload>, now: Timestamp) -> Change {
        let ((kind, key), current) = (at, self.workloads.get(at).map(Box::as_ref));
        let Some(owner) = current.or(old).map(|workload| top_owner(*kind, &workload.metadata)) else {
            return Change::Nothing;
        };
        let lacks = |workload: Option<&Workload>| workload.is_some_and(|workload| workload.lacking(*kind) > 0);
        if lacks(old) && !lacks(current) {
            self.absent.complaints.forget(at);
        }

        let own = WorkloadId::new(&key.namespace, kind.name(), &key.name);
        let top = WorkloadId::new(&key.namespace, &owner.kind, &owner.name);
        let part = current.and_then(|workload| match self.entry_for(&own).filter(|_| workload.spec.suspend) {
            Some(entry) => queued(owner, entry),
            None => self.unmade(at, workload, owner, now),
        });
        if top != own {
            // Its Workload may have been read first.
            self.set_part(own, key.name.clone(), None);
        }
        let former = old.map(|old| top_owner(*kind, &old.metadata));
        let former = former.map(|own| WorkloadId::new(&key.namespace, &own.kind, &own.name)).filter(|own| *own != top);
        let left = former.map_or(Change::Nothing, |former| self.set_part(former, key.name.clone(), None));
        left.and(self.set_part(top, key.name.clone(), part))
    }

    fn unmade(&self, at: &(Kind, Key), workload: &Workload, owner: Owner, now: Timestamp) -> Option<PendingPod> {
        let (meta, status) = (&workload.metadata, &workload.status);
        let is_of_this_wait =
            |told: &&Complaint| told.last_seen >= meta.creation_timestamp.max(status.last_schedule_time);
        let of_event = self.absent.complaints.of(at).filter(is_of_this_wait).cloned();
        let of_condition = status.conditions.named("ReplicaFailure").map(Complaint::of_condition);
        let began = of_condition.as_ref().or(of_event.as_ref()).map(|told| told.first_seen);
        let complaint = of_event.or(of_condition);

        let (lacking, surge) = match &complaint {
            Some(_) => workload.lacking_when_refused(at.0),
            None => (workload.lacking(at.0), 0),
        };
        let last_written =
            meta.stamps.first().map(|stamp| stamp.time).max(status.start_time).max(meta.creation_timestamp);
        let since = began.or(last_written.filter(|_| !self.is_watched)).unwrap_or(now);
        let absence = Absence { missing: lacking.max(surge), is_surge: lacking == 0, complaint, entry: None };
        (absence.missing > 0).then(|| stand_in(owner, &meta.namespace, workload.spec.pod_template(), since, absence))
    }

    fn set_part(&mut self, top: WorkloadId, name: Name, part: Option<PendingPod>) -> Change {
        let (Absent { parts, stand_ins, .. }, place) = (&mut self.absent, (top.clone(), name));
        let before = parts.remove(&place);
        if before.is_none() && part.is_none() {
            return Change::Nothing;
        }
        if let Some(mut part) = part {
            // A wait that goes on keeps its beginning.
            let is_same_wait =
                |old: &PendingPod| old.pod.metadata.uid == part.pod.metadata.uid && old.entry() == part.entry();
            let began = before.filter(is_same_wait).map_or(part.since(), |old| old.since().min(part.since()));
            part.pod.metadata.creation_timestamp = Some(began);
            parts.insert(place, part);
        }

        let key = top.key_of_stand_in();
        let own = || {
            parts.range((top.clone(), Name::default())..).take_while(|((id, _), _)| *id == top).map(|(_, part)| part)
        };
        let Some(mut whole) = own().min_by_key(|part| part.since()).cloned() else {
            return change_if(stand_ins.remove(&key).is_some(), Change::Pod(key));
        };
        whole.absence.iter_mut().for_each(|absence| absence.missing = own().map(PendingPod::pods).sum());
        change_if(super::change::put(stand_ins, key.clone(), Box::new(whole)), Change::Pod(key))
    }

    /// Drops what was said of workloads that lack nothing.
    pub(super) fn prune_complaints(&mut self, now: Timestamp) {
        let is_refused =
            |at: &(Kind, Key)| self.workloads.get(at).is_some_and(|own| own.lacking_when_refused(at.0) != (0, 0));
        let is_recent = |told: &Complaint| told.last_seen.is_some_and(|last| now.duration_since(last) < EVENT_GRACE);
        self.absent.complaints.retain(|at, told| is_recent(told) || is_refused(at));
    }
}
