//! The pod can run only in a zone that is down.

use serde::{Deserialize, Serialize};

use crate::api::Reason;
use crate::name::Name;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ZoneDown {
    pub zone: Name,
    pub tie: Tie,
}

/// What keeps the pod out of the other zones.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Tie {
    Spread,
    Affinity,
    Claim(Name),
    Selector,
}

impl ZoneDown {
    pub fn reason(&self) -> Reason {
        Reason::NodesUnavailable
    }
}
