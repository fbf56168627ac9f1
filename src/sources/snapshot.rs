//! What marks a file as a snapshot.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cloud::azure::AzureData;
use crate::cluster::Sight;
use crate::objects::{Kind, Revision};

pub const SNAPSHOT_KIND: &str = "Snapshot";
pub const SNAPSHOT_VERSION: u32 = 1;

/// The first item of a snapshot: what the objects alone do not tell.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotHeader {
    pub version: u32,
    pub time: Timestamp,
    /// It was made from files, which may hold only part of the cluster.
    pub from_files: bool,
    pub sight: BTreeMap<Kind, Sight>,
    #[serde(default)]
    pub azure: AzureData,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revisions: Vec<Revision>,
}
