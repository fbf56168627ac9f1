//! Decides when one of the memory's ConfigMaps is written.

use std::time::{Duration, Instant};

use super::digest::digest;
use super::writer::Writer;
use crate::cluster::Memory;
use crate::sources::kubernetes::Source;

const INTERVAL: Duration = Duration::from_secs(2);
/// A large memory is saved less often, since etcd keeps every version for a while.
const BYTES_PER_SECOND: u64 = 20_000;
const AFTER_FAILURE: Duration = Duration::from_secs(20);

pub struct Saver {
    pub place: Source,
    /// What the ConfigMap holds, as far as we know.
    held: u64,
    /// Our latest writes, whose echoes are no news.
    own: [u64; 2],
    is_saving: bool,
    /// It cannot be read, or a later release wrote it. Writing would destroy what it holds.
    pub is_off_limits: bool,
    pub may_have_changed: bool,
    not_before: Instant,
}

impl Saver {
    pub fn new(place: Source) -> Self {
        Self {
            place,
            held: empty(),
            own: [0; 2],
            is_saving: false,
            is_off_limits: false,
            may_have_changed: false,
            not_before: Instant::now(),
        }
    }

    /// Returns whether someone else wrote this content.
    pub fn observe(&mut self, json: Option<&str>) -> bool {
        let seen = json.map_or_else(empty, digest);
        self.is_off_limits = json.is_some_and(Memory::is_newer);
        let is_foreign = json.is_none() || !self.own.contains(&seen);
        if is_foreign {
            (self.held, self.own, self.may_have_changed) = (seen, [0; 2], true);
        }
        is_foreign
    }

    pub fn due_in(&self) -> Option<Duration> {
        (self.may_have_changed && !self.is_saving && !self.is_off_limits)
            .then(|| self.not_before.saturating_duration_since(Instant::now()))
    }

    /// The JSON to write, if the ConfigMap does not hold it already.
    pub fn unsaved(&self, memory: &Memory) -> Option<String> {
        let json = if self.place == Source::Changes { memory.changes_alone().to_json() } else { memory.to_json() };
        Some(json).filter(|json| digest(json.as_str()) != self.held && !self.is_off_limits)
    }

    pub fn save(&mut self, memory: &Memory, writer: &Writer) {
        (self.may_have_changed, self.not_before) = (false, Instant::now() + INTERVAL);
        if let Some(json) = self.unsaved(memory) {
            (self.own, self.is_saving) = ([digest(json.as_str()), self.own[0]], true);
            self.not_before =
                self.not_before.max(Instant::now() + Duration::from_secs(json.len() as u64 / BYTES_PER_SECOND));
            writer.save(self.place, json);
        }
    }

    pub fn finished(&mut self, succeeded: bool) {
        self.is_saving = false;
        if succeeded {
            self.held = self.own[0];
        } else {
            (self.may_have_changed, self.not_before) = (true, Instant::now() + AFTER_FAILURE);
        }
    }
}

/// With nothing to remember, no ConfigMap is needed.
fn empty() -> u64 {
    digest(Memory::default().to_json().as_str())
}
