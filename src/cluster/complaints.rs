//! What workloads' controllers said when the API server refused their pods.

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};

use crate::messages::admission::{Refusal, without_preamble};
use crate::name::Message;
use crate::objects::{Condition, Event, Key, Kind};

/// Past this, events about workloads that we do not know are dropped. A tenant can make up any number.
const MOST_COMPLAINTS: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub struct Complaint {
    pub refusal: Refusal,
    pub words: Message,
    pub first_seen: Timestamp,
    /// `None` for a Deployment's condition, which keeps its first message whatever refuses the pods later.
    pub last_seen: Option<Timestamp>,
}

impl Complaint {
    /// A controller tries again within 17 minutes, and its event may wait 5 more.
    pub const REPEATED_WITHIN: SignedDuration = SignedDuration::from_mins(25);

    fn new(message: &str, first_seen: Timestamp, last_seen: Option<Timestamp>) -> Self {
        let words = without_preamble(message);
        Self { refusal: Refusal::parse(words), words: words.into(), first_seen, last_seen }
    }

    pub(super) fn of_condition(condition: &Condition) -> Self {
        Self::new(&condition.message, condition.last_transition_time.unwrap_or_default(), None)
    }
}

impl Event {
    /// The workload whose pod or Job was refused. An Event counts only for one of its own namespace.
    pub fn refused_workload(&self) -> Option<(Kind, Key)> {
        let subject = &self.involved_object;
        if self.reason != "FailedCreate" || subject.namespace != self.metadata.namespace {
            return None;
        }
        let (kind, name) = match subject.kind.as_str() {
            "ReplicaSet" => (Kind::Deployment, subject.name.rsplit_once('-')?.0),
            other => (Kind::find(None, other).filter(|kind| kind.is_workload())?, subject.name.as_str()),
        };
        Some((kind, Key::new(&subject.namespace, &name.into())))
    }
}

/// Each workload's latest.
#[derive(Clone, Default)]
pub(super) struct Complaints(HashMap<(Kind, Key), Complaint>);

impl Complaints {
    pub fn note(&mut self, workload: (Kind, Key), event: &Event, now: Timestamp) {
        let new = Complaint::new(event.text(), event.first_seen().min(now), Some(event.last_seen().min(now)));
        let known = self.0.entry(workload).or_insert_with(|| new.clone());
        let first_seen = known.first_seen.min(new.first_seen);
        if new.last_seen >= known.last_seen {
            *known = new;
        }
        known.first_seen = first_seen;
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= MOST_COMPLAINTS
    }

    pub fn of(&self, workload: &(Kind, Key)) -> Option<&Complaint> {
        self.0.get(workload)
    }

    pub fn lately(&self, now: Timestamp) -> impl Iterator<Item = &(Kind, Key)> {
        let is_recent = move |last: Timestamp| now.duration_since(last) < Complaint::REPEATED_WITHIN;
        self.0.iter().filter(move |(_, told)| told.last_seen.is_some_and(is_recent)).map(|(workload, _)| workload)
    }

    pub fn forget(&mut self, workload: &(Kind, Key)) {
        self.0.remove(workload);
    }

    pub fn retain(&mut self, is_wanted: impl Fn(&(Kind, Key), &Complaint) -> bool) {
        self.0.retain(|workload, complaint| is_wanted(workload, complaint));
    }
}
