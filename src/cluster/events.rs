//! What provisioners said about pending pods and NodePools. Notes outlive their Events, until the pod's wait ends.

use std::collections::VecDeque;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};

use crate::name::{Message, Name};
use crate::objects::{Event, Key, Meta};

const MOST_NOTES: usize = 12;
/// Of pods that we do not know to be pending. Most have been bound since, and a tenant can make up any number.
const MOST_ORPHANS: usize = 500;
/// Provisioners repeat themselves every five minutes. After twice that, the same words are news again.
const USUAL_REPEAT: SignedDuration = SignedDuration::from_mins(10);
/// The event watch may be this far ahead of the pod watch.
const ORPHAN_GRACE: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub reason: Name,
    pub from_karpenter: bool,
    pub text: Message,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
    pub count: u32,
    subject_uid: Name,
}

impl Note {
    fn of(event: &Event, now: Timestamp) -> Self {
        Self {
            reason: event.reason.clone(),
            from_karpenter: event.is_karpenters(),
            text: crate::text::one_line(event.text(), 1200).as_str().into(),
            first_seen: event.first_seen().min(now),
            last_seen: event.last_seen().min(now),
            count: event.occurrences(),
            subject_uid: event.involved_object.uid.clone(),
        }
    }
}

#[derive(Clone, Default)]
pub struct Events {
    /// Oldest first, with the time of the latest arrival.
    on_pods: HashMap<Key, (Timestamp, Vec<Note>)>,
    orphans: VecDeque<Key>,
    /// Each NodePool's latest `NoCompatibleInstanceTypes`.
    emptied_pools: HashMap<Name, Note>,
    /// Karpenter has said something, of anything.
    pub(super) has_karpenters: bool,
}

impl Event {
    /// A tenant can create any Event in its own namespace, so one counts only for a pod of that namespace.
    pub fn is_provisioners_word_on_pod(&self) -> bool {
        let subject = &self.involved_object;
        let expected = match self.reason.as_str() {
            "Nominated" | "FailedScheduling" | "InsufficientCapacityError" => self.is_karpenters(),
            "TriggeredScaleUp" | "NotTriggerScaleUp" | "FailedScaleUp" => self.is_autoscalers(),
            _ => false,
        };
        expected && subject.kind == "Pod" && subject.namespace == self.metadata.namespace
    }

    /// What bears on everyone's pods is believed only from the namespaces that tenants do not own.
    pub fn is_shared_evidence(&self) -> bool {
        match (self.metadata.namespace.as_str(), self.involved_object.kind.as_str(), self.reason.as_str()) {
            ("default" | "kube-system", "NodeClaim", "AsyncProvisioningError" | "InsufficientCapacityError")
            | ("default" | "kube-system", "NodePool", "NoCompatibleInstanceTypes") => self.is_karpenters(),
            ("kube-system", "ConfigMap", "FailedToScaleUpGroup" | "ScaleUpFailed" | "ScaleUpTimedOut") => {
                self.is_autoscalers()
            }
            _ => false,
        }
    }
}

impl Events {
    /// Returns false for a routine repeat of the pod's latest note, with no pool changed in between. A
    /// nomination is never routine, because one that is repeated tells that its node is of no use.
    pub(super) fn note_pod(
        &mut self,
        pod: Key,
        event: &Event,
        configured_at: Option<Timestamp>,
        now: Timestamp,
    ) -> bool {
        let note = Note::of(event, now);
        let (arrived, notes) = self.on_pods.entry(pod).or_default();
        *arrived = now;
        let is_same =
            |old: &Note| (&old.reason, &old.text, &old.subject_uid) == (&note.reason, &note.text, &note.subject_uid);
        let is_routine = notes.last().is_some_and(|last| {
            is_same(last) && Some(last.last_seen) >= configured_at && now.duration_since(last.last_seen) < USUAL_REPEAT
        });
        notes.retain(|old| !is_same(old) || old.last_seen > note.last_seen);
        notes.reserve_exact(1);
        notes.push(note);
        notes.sort_by(|a, b| (a.last_seen, a.first_seen, &*a.text).cmp(&(b.last_seen, b.first_seen, &*b.text)));
        notes.drain(..notes.len().saturating_sub(MOST_NOTES));
        !is_routine || event.reason == "Nominated"
    }

    pub(super) fn note_orphan(&mut self, pod: Key, is_pending: impl Fn(&Key) -> bool) {
        self.orphans.push_back(pod);
        for oldest in self.orphans.drain(..self.orphans.len().saturating_sub(MOST_ORPHANS)) {
            if !is_pending(&oldest) {
                self.on_pods.remove(&oldest);
            }
        }
    }

    pub(super) fn note_emptied_pool(&mut self, event: &Event, now: Timestamp) {
        let note = Note::of(event, now);
        let latest = self.emptied_pools.entry(event.involved_object.name.clone()).or_insert_with(|| note.clone());
        if note.last_seen >= latest.last_seen {
            *latest = note;
        }
    }

    /// The notes on this very pod, not on an earlier one of the same name. Oldest first.
    pub fn on_pod<'a>(&'a self, pod: &'a Meta) -> impl DoubleEndedIterator<Item = &'a Note> {
        let notes = self.on_pods.get(&pod.key()).map_or(&[][..], |(_, notes)| notes);
        notes.iter().filter(move |note| match note.subject_uid.non_empty().zip(pod.uid.non_empty()) {
            Some((subject, own)) => subject == own,
            None => Some(note.last_seen) >= pod.creation_timestamp,
        })
    }

    pub fn emptied(&self, pool: &Name) -> Option<&Note> {
        self.emptied_pools.get(pool)
    }

    pub(super) fn prune(&mut self, now: Timestamp, is_pending: impl Fn(&Key) -> bool, is_pool: impl Fn(&Name) -> bool) {
        self.on_pods.retain(|pod, (arrived, _)| now.duration_since(*arrived) < ORPHAN_GRACE || is_pending(pod));
        self.emptied_pools.retain(|pool, note| now.duration_since(note.last_seen) < ORPHAN_GRACE || is_pool(pool));
    }
}
