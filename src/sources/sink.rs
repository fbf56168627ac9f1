//! What a source that is read once yields, and who takes it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::snapshot::SnapshotHeader;
use crate::cloud::azure::{AzureData, Record};
use crate::cluster::Sight;
use crate::name::Name;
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

/// Where an object begins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Location {
    /// As it was given; `-` is standard input.
    pub path: Arc<str>,
    pub line: usize,
}

pub trait Sink {
    /// An error is reported with the item's place, and reading goes on.
    fn take(&mut self, found: Found) -> Result<(), String>;

    /// Sees an object of any kind as it was written. Returns whether it had a use for it.
    fn inspect(&mut self, _manifest: &Value, _at: &Location) -> bool {
        false
    }

    /// For one that takes files as manifests to be applied: the namespace of those that name none.
    fn applies_in(&self) -> Option<Name> {
        None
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
