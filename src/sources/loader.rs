//! Fills a model once, for the commands that do not watch.

use jiff::Timestamp;

use super::sink::{Found, Sink};
use crate::cluster::Cluster;
use crate::objects::Object;

#[derive(Clone)]
pub struct Loader {
    pub cluster: Cluster,
    fixed_time: Option<Timestamp>,
    started: Timestamp,
    /// The time of the newest event, which tells roughly when files were saved.
    pub newest_event: Option<Timestamp>,
}

impl Loader {
    pub fn new(now: Option<Timestamp>, from_files: bool) -> Self {
        Self {
            cluster: Cluster { from_files, ..Cluster::default() },
            fixed_time: now,
            started: Timestamp::now(),
            newest_event: None,
        }
    }

    pub fn now(&self) -> Timestamp {
        self.fixed_time.unwrap_or(self.started)
    }

    pub fn has_fixed_time(&self) -> bool {
        self.fixed_time.is_some()
    }

    /// The error is for one object that cannot be used. The model stays good.
    pub fn take(&mut self, found: Found) -> Result<(), String> {
        match found {
            Found::Object(object) => {
                if let Object::Event(event) = &object {
                    self.newest_event = self.newest_event.max(Some(event.last_seen()));
                }
                self.cluster.apply(object, self.now())?;
            }
            Found::Sight(kind, sight) => drop(self.cluster.sight.insert(kind, sight)),
            Found::Azure(record) => self.cluster.azure.add(record),
            Found::Revision(revision) => self.cluster.add_revision(*revision),
            Found::Snapshot(header) => {
                self.fixed_time = self.fixed_time.or(Some(header.time));
                self.cluster.sight.extend(header.sight);
                self.cluster.azure.overlay(&header.azure);
                self.cluster.from_files = header.from_files;
                header.revisions.into_iter().for_each(|revision| self.cluster.add_revision(revision));
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> (Cluster, Timestamp) {
        let now = self.now();
        // An object that is given twice was not edited just now.
        self.cluster.edited_at = None;
        self.cluster.settle(now);
        (self.cluster, now)
    }
}

impl Sink for Loader {
    fn take(&mut self, found: Found) -> Result<(), String> {
        Self::take(self, found)
    }
}
