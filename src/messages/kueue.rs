//! What Kueue says of a Workload that has no quota reserved, in the wordings of 0.17.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::name::Name;
use crate::text::pattern;

/// What keeps a Workload from one flavor.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Obstacle {
    /// Others hold the quota of this resource.
    InUse(Name),
    /// It asks for more of this resource than the queue could ever give.
    TooLarge(Name),
    Taint,
    Affinity,
    FlavorMissing,
    /// Today's nodes have no room for it in one topology domain.
    Topology,
}

impl Obstacle {
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::InUse(_) | Self::Topology)
    }
}

/// For each flavor that the message names, its worst obstacle. The parts hold commas, so markers are searched for.
pub fn obstacles(message: &str) -> BTreeMap<Name, Obstacle> {
    let mut found = BTreeMap::new();
    for part in pattern!(r"insufficient unused quota for (\S+) in flavor ([\w.-]+)").captures_iter(message) {
        found.entry(part[2].into()).or_insert(Obstacle::InUse(part[1].into()));
    }
    if pattern!(r#"topology "[^"]*" (allows|doesn't allow) to fit|no topology domains at level"#).is_match(message) {
        found.insert(Name::default(), Obstacle::Topology);
    }
    for part in pattern!(r"insufficient quota for (\S+) in flavor ([\w.-]+)").captures_iter(message) {
        found.insert(part[2].into(), Obstacle::TooLarge(part[1].into()));
    }
    let of_flavor = [
        (pattern!(r"untolerated taint .*? in flavor ([\w.-]+)"), Obstacle::Taint),
        (pattern!(r"flavor ([\w.-]+) doesn't match node affinity"), Obstacle::Affinity),
        (pattern!(r"flavor ([\w.-]+) not found"), Obstacle::FlavorMissing),
    ];
    for (marker, obstacle) in of_flavor {
        found.extend(marker.captures_iter(message).map(|part| (part[1].into(), obstacle.clone())));
    }
    found
}

/// What stops a Workload whatever the flavor.
#[derive(Clone, Debug, PartialEq)]
pub enum Objection {
    LocalQueueMissing,
    ClusterQueueMissing(Name),
    LocalQueueStopped,
    ClusterQueueInactive(Name),
    Uncovered(Name),
    Namespace,
    /// Its requests break a LimitRange, or exceed their limits.
    Requests,
}

pub fn objection(message: &str) -> Option<Objection> {
    let name = |pattern: &regex::Regex| Some(Name::from(&pattern.captures(message)?[1]));
    let said = |pattern: &regex::Regex, objection: Objection| pattern.is_match(message).then_some(objection);
    (said(pattern!(r"^LocalQueue \S+ doesn't exist"), Objection::LocalQueueMissing))
        .or_else(|| said(pattern!(r"^LocalQueue \S+ is (inactive|stopped)"), Objection::LocalQueueStopped))
        .or_else(|| {
            name(pattern!(r"^ClusterQueue (\S+) (?:doesn't exist|not found)")).map(Objection::ClusterQueueMissing)
        })
        .or_else(|| name(pattern!(r"^ClusterQueue (\S+) is (?:inactive|stopped)")).map(Objection::ClusterQueueInactive))
        .or_else(|| name(pattern!(r"resource (\S+) unavailable in ClusterQueue")).map(Objection::Uncovered))
        .or_else(|| said(pattern!("namespace doesn't match ClusterQueue selector"), Objection::Namespace))
        .or_else(|| said(pattern!("^resources (didn't satisfy LimitRange|validation failed)"), Objection::Requests))
}

pub fn is_preempting(message: &str) -> bool {
    message.contains("Pending the preemption of")
}
