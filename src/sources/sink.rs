//! What a source that is read once yields, and who takes it.

use serde_json::Value;

use super::snapshot::SnapshotHeader;
use super::yaml::Scalars;
use crate::cloud::azure::{AzureData, Record};
use crate::cluster::Sight;
use crate::objects::{Kind, Object, Revision};

/// One thing that a source has read.
pub enum Found {
    Object(Object),
    /// Whether a kind's objects are all there are.
    Sight(Kind, Sight),
    Azure(Record),
    Revision(Box<Revision>),
    Snapshot(Box<SnapshotHeader>),
}

pub trait Sink {
    /// An error is reported with the item's place, and reading goes on.
    fn take(&mut self, found: Found) -> Result<(), String>;

    /// Sees an object of any kind as it was written. Returns whether it had a use for it.
    fn inspect(&mut self, _manifest: &Value) -> bool {
        false
    }

    fn scalars(&self) -> Scalars {
        Scalars::AsWritten
    }
}

impl Sink for AzureData {
    fn take(&mut self, found: Found) -> Result<(), String> {
        if let Found::Azure(record) = found {
            self.add(record);
        }
        Ok(())
    }
}
