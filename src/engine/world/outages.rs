//! Zones in which every node stopped answering at once.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::node_view::NodeView;
use crate::name::Name;
use crate::objects::Conditions;
use crate::scheduling::keys;

/// One node that fails says nothing of its zone.
const FEWEST_NODES: usize = 2;
const AT_ONCE: SignedDuration = SignedDuration::from_mins(10);

pub struct Outage {
    pub zone: Name,
    pub nodes: usize,
    pub since: Option<Timestamp>,
}

impl Outage {
    pub(super) fn all(nodes: &[NodeView]) -> Vec<Self> {
        // For each zone, when each node fell silent, or nothing once one is found that answers.
        let mut zones: BTreeMap<&str, Option<Vec<Option<Timestamp>>>> = BTreeMap::new();
        for view in nodes {
            let Some(silent) = zones.entry(view.zone).or_insert_with(|| Some(Vec::new())) else { continue };
            match view.node.status.conditions.named("Ready").filter(|ready| ready.status == "Unknown") {
                _ if view.node.is_deallocated() => {}
                Some(ready) => silent.push(ready.last_transition_time),
                None => _ = zones.insert(view.zone, None),
            }
        }
        // Where no zone answers, it is the control plane that is cut off.
        let has_live_zone = zones.values().any(Option::is_none);
        let outage = |(zone, silent): (&str, Option<Vec<Option<Timestamp>>>)| {
            let silent = silent.filter(|_| has_live_zone && zone != keys::NO_ZONE)?;
            let latest = silent.iter().flatten().max().copied();
            let is_with_latest = |time: &&Option<Timestamp>| time.map(|time| time + AT_ONCE) >= latest;
            let together: Vec<&Option<Timestamp>> = silent.iter().filter(is_with_latest).collect();
            let since = **together.iter().min()?;
            (together.len() >= FEWEST_NODES).then(|| Self { zone: zone.into(), nodes: silent.len(), since })
        };
        zones.into_iter().filter_map(outage).collect()
    }
}
