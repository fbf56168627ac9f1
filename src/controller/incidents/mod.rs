//! Keeps one incident for each cause that pods wait on, and its record afterwards.

mod tracked;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};

use tracked::Describe;
pub use tracked::{Request, StoredIncident, Written};

use super::digest::digest;
use super::listed_keys::ListedKeys;
use super::metrics::Metrics;
use super::stuck_pods::StuckPods;
use super::turns::in_turns;
use crate::cluster::Journal;
use crate::engine::CauseKey;
use crate::explain::incident::{Ending, Waiter, Waiters, cause_id, free_name};
use crate::name::Name;
use tracked::Tracked;

const MOST_OPEN: usize = 200;
const MOST_RESOLVED: usize = 500;
/// Between two counts of the stuck pods, unless a new cause needs a name.
const BETWEEN_COUNTS: SignedDuration = SignedDuration::from_secs(1);

/// A cause that pods wait on, and its incident if it has one.
struct Cause<'a> {
    key: &'a CauseKey,
    waiters: Vec<Waiter>,
    said: u64,
    name: Option<String>,
}

pub struct Incidents {
    all: BTreeMap<String, Tracked>,
    /// `None` for a cause that is beyond the cap.
    names: HashMap<CauseKey, Option<Name>>,
    keep: SignedDuration,
    counted_at: Timestamp,
    next_count: Option<Timestamp>,
    /// Kept, because finding it compares every status with the stored one.
    next_write: Option<Timestamp>,
}

impl Incidents {
    pub fn new(keep: SignedDuration) -> Self {
        let (all, names, counted_at) = Default::default();
        Self { all, names, keep, counted_at, next_count: Some(counted_at), next_write: None }
    }

    pub fn name_of(&self, key: Option<&CauseKey>) -> Option<&Name> {
        self.names.get(key?)?.as_ref()
    }

    /// Notes that the stuck pods or the stored incidents have changed. `key` is the cause of a pod that has.
    pub fn touch(&mut self, key: Option<&CauseKey>) {
        let is_new = key.is_some_and(|key| !self.names.contains_key(key));
        self.count_by(if is_new { self.counted_at } else { self.counted_at + BETWEEN_COUNTS });
    }

    fn count_by(&mut self, time: Timestamp) {
        self.next_count = Some(self.next_count.map_or(time, |due| due.min(time)));
    }

    pub fn next_count(&self) -> Option<Timestamp> {
        self.next_count
    }

    pub fn next_write(&self) -> Option<Timestamp> {
        self.next_write
    }

    fn plan_writes(&mut self) {
        self.next_write = self.all.values().filter_map(Tracked::due).min();
    }

    pub fn ending_of(&mut self, key: Option<&CauseKey>) -> Option<&mut Ending> {
        let name = self.name_of(key)?.clone();
        self.all.get_mut(name.as_str()).map(|incident| &mut incident.ending)
    }

    pub fn observe(&mut self, stored: StoredIncident) {
        self.all.entry(stored.name.clone()).or_default().observe(stored);
        self.touch(None);
    }

    pub fn observe_deletion(&mut self, name: &str, uid: &str) {
        if let Some(incident) = self.all.get_mut(name) {
            incident.version.take_if(|version| version.uid == uid);
        }
        self.all.retain(|known, incident| known != name || !incident.is_void());
        self.touch(None);
    }

    pub fn observe_list(&mut self, listed: &ListedKeys) {
        self.all.iter_mut().filter(|(name, _)| !listed.contains("", name)).for_each(|(_, own)| own.version = None);
        self.all.retain(|_, incident| !incident.is_void());
        self.touch(None);
    }

    /// Gives each cause its incident. Until every pod has been judged, the counts would be too low to act on.
    pub fn count(&mut self, pods: &StuckPods, journal: &Journal, is_whole: bool, now: Timestamp) {
        (self.counted_at, self.next_count) = (now, (!is_whole).then_some(now + BETWEEN_COUNTS));
        self.names.clear();
        let mut claimed = BTreeSet::new();
        for (place, Cause { key, waiters, said, name }) in self.causes(pods, now).into_iter().enumerate() {
            if place >= MOST_OPEN {
                // To resolve it would be a false all-clear.
                let displaced = name.and_then(|name| self.all.get_mut(&name)).filter(|own| own.resolved_at().is_none());
                displaced.into_iter().for_each(|incident| incident.is_unwanted = is_whole);
                self.names.insert(key.clone(), None);
                continue;
            }
            let name = name.unwrap_or_else(|| free_name(key, |name| self.all.contains_key(name)));
            let incident = self.all.entry(name.clone()).or_insert_with(|| Tracked::new(cause_id(key)));
            if is_whole {
                incident.take_waiters(key, waiters, said, now);
            }
            self.names.insert(key.clone(), Some(name.as_str().into()));
            claimed.insert(name);
        }
        if is_whole {
            let unclaimed = self.all.iter_mut().filter(|(name, _)| !claimed.contains(*name));
            let resolves = unclaimed.filter_map(|(_, incident)| incident.go_without_waiters(journal, now)).min();
            resolves.into_iter().for_each(|time| self.count_by(time));
            self.drop_the_oldest(now);
            self.plan_writes();
        }
    }

    /// In the order in which they get an incident.
    fn causes<'a>(&self, pods: &'a StuckPods, now: Timestamp) -> Vec<Cause<'a>> {
        let mut by_key: HashMap<&CauseKey, (Waiters, u64)> = HashMap::default();
        for (pod, stuck, key) in
            pods.pods.iter().filter_map(|(pod, stuck)| Some((pod, stuck, stuck.incident.as_ref()?)))
        {
            let ((waiters, said), one) =
                (by_key.entry(key).or_default(), Waiter::one(&stuck.workload, pod, stuck.since));
            waiters.add(Waiter {
                pods: stuck.missing.unwrap_or(1),
                priority: stuck.priority,
                lead: one.lead.filter(|_| !stuck.is_recovering),
                ..one
            });
            *said = said.wrapping_add(digest(stuck.said));
        }
        let mut current: Vec<(&String, &Tracked)> = self.all.iter().filter(|(_, own)| own.may_take_pods(now)).collect();
        current.sort_by_key(|(_, own)| (own.resolved_at().is_none(), own.version.is_some(), own.resolved_at()));
        let current: HashMap<&str, &String> =
            current.into_iter().map(|(name, own)| (own.cause.as_str(), name)).collect();

        let cause = |(key, (waiters, said)): (&'a CauseKey, (Waiters, u64))| {
            let name = current.get(cause_id(key).as_str()).map(|name| (*name).clone());
            Cause { key, waiters: waiters.in_order(), said, name }
        };
        let mut causes: Vec<Cause> = by_key.into_iter().map(cause).collect();
        causes.sort_by_key(|cause| (cause.name.is_none(), cause.waiters[0].since, cause.key));
        in_turns(causes, |cause| cause.key.subject.namespace().map(Name::as_str))
    }

    fn drop_the_oldest(&mut self, now: Timestamp) {
        let mut resolved: Vec<&mut Tracked> = self.all.values_mut().filter(|own| own.resolved_at().is_some()).collect();
        resolved.sort_by_key(|incident| Reverse(incident.resolved_at()));
        let in_order = in_turns(resolved, |incident| incident.status.subject.namespace.as_deref());
        for (place, incident) in in_order.into_iter().enumerate() {
            let is_too_old = incident.resolved_at().is_some_and(|resolved| now.duration_since(resolved) >= self.keep);
            incident.is_unwanted |= place >= MOST_RESOLVED || is_too_old;
        }
        self.all.retain(|_, incident| !incident.is_void());
    }

    pub fn export(&self, metrics: &Metrics) {
        metrics.incident_pods.reset();
        for (name, Tracked { status, key, .. }) in
            self.all.iter().filter(|(_, own)| own.resolved_at().is_none() && !own.is_unwanted)
        {
            let Some(reason) = key.as_ref().map(|key| key.reason) else { continue };
            let labels = [name.as_str(), reason.into(), reason.category().into()];
            metrics.incident_pods.with_label_values(&labels).set(status.pods.into());
        }
    }

    /// Looks at the incident whose turn it is, which may turn out to need no write. Namespaces take turns.
    pub fn next_request(&mut self, describe: Describe, now: Timestamp) -> Option<Request> {
        let request = self.whose_turn(now).and_then(|name| self.all.get_mut(&name)?.request(name, describe, now));
        self.plan_writes();
        request
    }

    fn whose_turn(&self, now: Timestamp) -> Option<String> {
        let mut last_turns: HashMap<&Option<String>, Timestamp> = HashMap::default();
        for incident in self.all.values() {
            let last = last_turns.entry(&incident.status.subject.namespace).or_default();
            *last = incident.looked_at.max(*last);
        }
        let due = self.all.iter().filter_map(|(name, own)| Some((name, own, own.due().filter(|due| *due <= now)?)));
        let (name, ..) =
            due.min_by_key(|(_, own, due)| (last_turns[&own.status.subject.namespace], *due, own.looked_at))?;
        Some(name.clone())
    }

    pub fn end_write(&mut self, name: &str, outcome: Written) {
        let Some(incident) = self.all.get_mut(name) else { return };
        incident.is_being_written = false;
        match outcome {
            Written::Stored(version, sent) => {
                (incident.status.timeline, incident.status.omitted) = (sent.timeline.clone(), sent.omitted.clone());
                (incident.version, incident.agreed) = (Some(version), Some(*sent));
            }
            Written::Gone => incident.version = None,
            Written::Failed => {}
        }
        self.plan_writes();
        self.touch(None);
    }
}
