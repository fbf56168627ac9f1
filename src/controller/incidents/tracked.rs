//! For one incident: what we would say, what the API server holds, and so what is to be written when.

use jiff::{SignedDuration, Timestamp};

use crate::api::{IncidentStatus, ProvisioningIncident};
use crate::cluster::{Alteration, Journal};
use crate::engine::CauseKey;
use crate::engine::changes::Changes;
use crate::explain::incident::{Description, Ending, Waiter, new_incident, note_waiters, resolve, with_timeline};
use crate::sources::raw::Raw;

/// Longer than a replaced pod takes, by default, to count as stuck again.
const LINGER: SignedDuration = SignedDuration::from_mins(1);
const REOPENS_WITHIN: SignedDuration = SignedDuration::from_mins(10);
/// Counts are brought up to date ever less often, between these.
const INTERVALS: [SignedDuration; 2] = [SignedDuration::from_secs(2), SignedDuration::from_mins(5)];

pub type Describe<'a> = &'a mut dyn FnMut(&CauseKey, &[Waiter]) -> Option<Description>;

#[derive(Clone)]
pub struct Version {
    pub uid: String,
    pub resource_version: String,
    generation: i64,
}

pub struct StoredIncident {
    pub name: String,
    pub version: Version,
    cause: String,
    status: IncidentStatus,
}

pub enum Request {
    Put(Box<ProvisioningIncident>),
    Delete { name: String, uid: String },
}

pub enum Written {
    /// With the status that was sent.
    Stored(Version, Box<IncidentStatus>),
    Gone,
    Failed,
}

#[derive(Default)]
pub(super) struct Tracked {
    pub cause: String,
    /// Known once a pod has the cause.
    pub key: Option<CauseKey>,
    pub status: IncidentStatus,
    /// What we last sent or found. A CRD that lacks a newer field holds less, and that is no reason to write again.
    pub agreed: Option<IncidentStatus>,
    pub version: Option<Version>,
    pub is_being_written: bool,
    pub is_unwanted: bool,
    pub waiters: Vec<Waiter>,
    /// A hash of its pods' diagnoses, now and when it was last described.
    pub said: u64,
    pub described: u64,
    blamed: Changes,
    pub ending: Ending,
    pub looked_at: Timestamp,
    claimed_at: Timestamp,
    clear_since: Option<Timestamp>,
}

impl StoredIncident {
    pub fn read(raw: &Raw) -> Self {
        let (meta, resource) = (raw.identity(), serde_json::from_str::<ProvisioningIncident>(raw.json()).ok());
        let (cause, status) = resource.map(|own| (own.spec.cause, own.status.unwrap_or_default())).unwrap_or_default();
        let name = meta.key().name.to_string();
        let version = Version { uid: meta.uid, resource_version: meta.resource_version, generation: meta.generation };
        Self { name, version, cause, status }
    }
}

impl Tracked {
    pub fn new(cause: String) -> Self {
        Self { cause, ..Self::default() }
    }

    pub fn resolved_at(&self) -> Option<Timestamp> {
        self.status.resolved_at.as_ref().map(|time| time.0)
    }

    pub fn may_take_pods(&self, now: Timestamp) -> bool {
        !self.is_unwanted && self.resolved_at().is_none_or(|resolved| now.duration_since(resolved) < REOPENS_WITHIN)
    }

    /// A watch can still deliver what came before our own last write, and delivers that write too.
    pub fn observe(&mut self, stored: StoredIncident) {
        let known = self.version.as_ref().filter(|known| known.uid == stored.version.uid).map(|known| known.generation);
        if known < Some(stored.version.generation) && !self.is_being_written {
            (self.cause, self.described) = (stored.cause, 0);
            (self.status, self.agreed) = (stored.status.clone(), Some(stored.status));
        }
        if known <= Some(stored.version.generation) {
            self.version = Some(stored.version);
        }
    }

    pub fn take_waiters(&mut self, key: &CauseKey, waiters: Vec<Waiter>, said: u64, now: Timestamp) {
        if self.key.is_none() || self.resolved_at().is_some() {
            (self.key, self.claimed_at, self.ending) = (Some(key.clone()), now, Ending::default());
        }
        note_waiters(&mut self.status, Some(key), &waiters, now);
        (self.waiters, self.said, self.clear_since) = (waiters, said, None);
    }

    /// Returns when it resolves, if it has yet to.
    pub fn go_without_waiters(&mut self, journal: &Journal, now: Timestamp) -> Option<Timestamp> {
        self.waiters = Vec::new();
        if self.resolved_at().is_some() {
            self.shrink_if_closed(now);
            return None;
        }
        note_waiters(&mut self.status, None, &[], now);
        let clear_since = *self.clear_since.get_or_insert(now);
        if now < clear_since + LINGER {
            return Some(clear_since + LINGER);
        }
        let opened = self.status.opened_at.as_ref().map(|time| time.0);
        let eased = |change: &&Alteration| change.time >= opened && self.blamed.may_be_mended_by(change);
        self.ending.remedy = journal.iter().rev().find(eased).cloned();
        resolve(&mut self.status, clear_since);
        None
    }

    /// One that cannot open again is only waiting to be deleted.
    fn shrink_if_closed(&mut self, now: Timestamp) {
        if !self.may_take_pods(now) && !self.is_being_written && self.due().is_none() {
            let IncidentStatus { resolved_at, subject, .. } = std::mem::take(&mut self.status);
            self.status = IncidentStatus { resolved_at, subject, ..IncidentStatus::default() };
            (self.agreed, self.blamed) = (Some(self.status.clone()), Changes::default());
        }
    }

    pub fn needs_description(&self) -> bool {
        self.said != self.described && self.waiters.iter().any(|waiter| waiter.lead.is_some())
    }

    /// Whether there is nothing to keep of it, here or on the API server.
    pub fn is_void(&self) -> bool {
        let is_worthless = self.is_unwanted || (self.waiters.is_empty() && self.status.summary.is_empty());
        let was_deleted_when_over = self.agreed.as_ref().is_some_and(|agreed| agreed.resolved_at.is_some());
        self.version.is_none()
            && !self.is_being_written
            && (is_worthless || (was_deleted_when_over && self.waiters.is_empty()))
    }

    /// `None` if, described anew, it turns out to need no write.
    pub fn request(&mut self, name: String, describe: Describe, now: Timestamp) -> Option<Request> {
        self.looked_at = now;
        if let Some(version) = self.version.as_ref().filter(|_| self.is_unwanted) {
            self.is_being_written = true;
            return Some(Request::Delete { name, uid: version.uid.clone() });
        }

        if let Some(key) = self.key.as_ref().filter(|_| self.needs_description()) {
            self.described = self.said;
            if let Some(mut description) = describe(key, &self.waiters) {
                self.blamed = std::mem::take(&mut description.blamed);
                description.write_into(&mut self.status);
            }
        }
        let is_stored = self.version.is_some();
        if (is_stored && self.agreed.as_ref() == Some(&self.status)) || (!is_stored && self.status.summary.is_empty()) {
            return None;
        }
        let mut resource = new_incident(&name, self.cause.clone());
        resource.metadata.resource_version = self.version.as_ref().map(|version| version.resource_version.clone());
        resource.status = Some(with_timeline(self.status.clone(), self.agreed.as_ref(), Some(&self.ending), now));
        self.is_being_written = true;
        Some(Request::Put(Box::new(resource)))
    }

    pub fn due(&self) -> Option<Timestamp> {
        let at_once = |is_due: bool| is_due.then_some(Timestamp::UNIX_EPOCH);
        match self.agreed.as_ref().filter(|_| self.version.is_some()) {
            _ if self.is_being_written => None,
            _ if self.is_unwanted => at_once(self.version.is_some()),
            None => at_once(self.needs_description() || !self.status.summary.is_empty()),
            Some(agreed) if agreed.resolved_at != self.status.resolved_at => at_once(true),
            Some(agreed) => {
                let interval = (self.looked_at.duration_since(self.claimed_at) / 10).clamp(INTERVALS[0], INTERVALS[1]);
                (*agreed != self.status || self.needs_description()).then_some(self.looked_at + interval)
            }
        }
    }
}
