//! Everything that the reconciler reacts to.

use super::incidents::{StoredIncident, Written};
use super::stored::Stored;
use crate::cloud::azure::{AzureData, Call};
use crate::objects::{Key, Object};
use crate::sources::kubernetes::Source;
use crate::sources::watch::Update;

/// An object that cannot be read comes as its key and the problem.
pub type ObjectUpdate = Update<Result<Object, (Key, String)>>;

pub enum Input {
    Model(Source, ObjectUpdate),
    Diagnoses(Update<(Key, Stored)>),
    Incidents(Update<Box<StoredIncident>>),
    IncidentWritten(String, Written),
    Azure(Call, Result<Box<AzureData>, String>),
    AzureFiles(Result<Box<AzureData>, String>),
    Written(Key, WriteOutcome),
    Saved(Source, bool),
    /// Leadership changed, or it is time to stop.
    Wake,
}

pub enum WriteOutcome {
    Stored(Stored),
    /// The object with this UID, or any, no longer exists.
    Gone(Option<Box<str>>),
    /// This object was refused. Others may fare better.
    Refused,
    /// The API server is overloaded or out of reach.
    Unavailable,
}
