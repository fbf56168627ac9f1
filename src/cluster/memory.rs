//! What the cluster itself forgets. The controller saves it to one ConfigMap; `docs/reference.md` has the format.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::failure::Failure;
use super::journal::Journal;
use super::pending::WorkloadId;
use crate::api::Reason;
use crate::cloud::Size;
use crate::name::Name;
use crate::objects::Node;

const VERSION: u32 = 1;
/// For each pool and reason, so that one pool's churn evicts nothing else.
const MOST_ALIKE: usize = 16;
const MOST_FAILURES: usize = 200;
const MOST_SHAPES: usize = 100;
const MOST_SIZES: usize = 200;
/// The API server refuses a ConfigMap of more than 1 MiB.
const MOST_BYTES: usize = 900_000;

/// When a workload's trouble began, and when it last had a stuck pod if it has none now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadClock {
    #[serde(flatten)]
    pub workload: WorkloadId,
    pub since: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clear_since: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Memory {
    version: u32,
    /// Oldest first.
    pub failures: Vec<Failure>,
    /// The last node that each agent pool had in each zone.
    pub shapes: Vec<Node>,
    /// What nodes and claims have shown of their sizes.
    pub sizes: BTreeMap<Name, Size>,
    pub clocks: Vec<WorkloadClock>,
    #[serde(skip_serializing_if = "Journal::is_empty")]
    pub changes: Journal,
    /// Failures not yet counted in the metrics.
    #[serde(skip)]
    pub uncounted: Vec<(Name, Reason, Timestamp)>,
}

impl Memory {
    /// The longest that Karpenter avoids an offering, rounded up.
    pub const RETENTION: SignedDuration = SignedDuration::from_hours(24);

    pub fn parse(json: &str) -> Result<Self, String> {
        let memory: Self =
            serde_json::from_str(json).map_err(|error| format!("its memory.json is corrupt: {error}"))?;
        match memory.version {
            VERSION => Ok(memory),
            other => Err(format!("its memory.json has version {other}, and this release reads version {VERSION}")),
        }
    }

    /// Whether a later release wrote it, in which case it must be left as it is.
    pub fn is_newer(json: &str) -> bool {
        serde_json::from_str::<serde_json::Value>(json)
            .is_ok_and(|memory| memory["version"].as_u64() > Some(VERSION.into()))
    }

    /// Over the size limit, the clocks that started last go first, then shapes, then the oldest failures.
    pub fn to_json(&self) -> String {
        let mut saved = Self { version: VERSION, ..self.clone() };
        saved.clocks.sort_by(|a, b| (a.since, &a.workload).cmp(&(b.since, &b.workload)));
        loop {
            let json = serde_json::to_string(&saved).expect("memory has only string keys");
            match (saved.clocks.len(), saved.shapes.len()) {
                _ if json.len() <= MOST_BYTES => return json,
                (clocks @ 1.., _) => saved.clocks.truncate(clocks * 3 / 4),
                (0, shapes @ 1..) => drop(saved.shapes.drain(..shapes.div_ceil(2))),
                (0, 0) => drop(saved.failures.drain(..saved.failures.len().div_ceil(2))),
            }
        }
    }

    pub fn changes_alone(&self) -> Self {
        Self { changes: self.changes.clone(), ..Self::default() }
    }

    /// Adds what an earlier run, or the leader, remembered.
    pub fn merge(&mut self, saved: Self) {
        let uncounted = std::mem::take(&mut self.uncounted);
        saved.failures.into_iter().for_each(|failure| _ = self.record(failure));
        self.uncounted = uncounted;
        let own = std::mem::take(&mut self.shapes);
        saved.shapes.into_iter().chain(own).for_each(|node| self.remember_shape(node));
        for size in saved.sizes.into_values() {
            if !self.sizes.contains_key(&size.name) {
                self.remember_size(size);
            }
        }
        self.changes.merge(saved.changes);
        self.clocks = saved.clocks;
    }

    /// Returns whether the failure was news.
    pub fn record(&mut self, failure: Failure) -> bool {
        if failure.reason() == Reason::Unknown {
            return false;
        }
        let tally = (failure.pool.clone(), failure.reason(), failure.last_seen);
        let (object, text) = (failure.object.clone(), failure.error.text.clone());
        let is_same = |old: &Failure| old.object == object && old.error.text == text;
        let latest = match self.failures.iter().position(is_same) {
            None => failure,
            Some(position) => {
                let old = &mut self.failures[position];
                if failure.last_seen <= old.last_seen && failure.count <= old.count {
                    old.cleared |= failure.cleared && failure.last_seen == old.last_seen;
                    old.first_seen = old.first_seen.min(failure.first_seen);
                    return false;
                }
                (old.last_seen, old.count) = (failure.last_seen.max(old.last_seen), failure.count.max(old.count));
                old.cleared = failure.cleared;
                self.failures.remove(position)
            }
        };
        // A claim's new error begins at the moment that its last one ends, and must sort after it.
        self.failures.push(latest);
        self.failures.sort_by(|a, b| (a.last_seen, &a.object).cmp(&(b.last_seen, &b.object)));
        let alike = |old: &Failure| old.pool == tally.0 && old.reason() == tally.1;
        if self.failures.iter().filter(|old| alike(old)).count() > MOST_ALIKE {
            self.failures.remove(self.failures.iter().position(alike).unwrap_or(0));
        }
        self.failures.drain(..self.failures.len().saturating_sub(MOST_FAILURES));
        // One that is too old to keep comes again with every list of the events.
        let is_kept = self.failures.iter().any(is_same);
        self.uncounted.extend(is_kept.then_some(tally));
        is_kept
    }

    pub fn remember_shape(&mut self, node: Node) {
        self.shapes.retain(|old| (old.agent_pool(), old.zone()) != (node.agent_pool(), node.zone()));
        self.shapes.push(node);
        self.shapes.drain(..self.shapes.len().saturating_sub(MOST_SHAPES));
    }

    pub fn remember_size(&mut self, size: Size) {
        if self.sizes.len() < MOST_SIZES || self.sizes.contains_key(&size.name) {
            self.sizes.insert(size.name.clone(), size);
        }
    }

    pub(super) fn forget_old(&mut self, now: Timestamp) {
        self.failures.retain(|failure| now.duration_since(failure.last_seen) < Self::RETENTION);
        self.changes.forget_before(now.saturating_sub(Self::RETENTION).unwrap_or(now));
    }
}
