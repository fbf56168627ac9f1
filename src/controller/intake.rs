//! Applies the watches' updates to the model, and keeps track of which sources can be trusted.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use jiff::Timestamp;

use super::digest;
use super::metrics::Metrics;
use crate::cluster::{Change, Cluster, Sight};
use crate::objects::{Key, Kind, Object};
use crate::sources::kubernetes::Source;
use crate::sources::watch::Update;

/// Sources come back from one outage up to a pause between retries apart.
const RECOVERY: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Intake {
    /// For each list under way, the hashed keys that it has brought. The model is updated in place, so a relist needs
    /// no second copy of it.
    listing: BTreeMap<Source, HashSet<u64>>,
    /// Listed once, or known to be unreadable or absent.
    heard_from: BTreeSet<Source>,
    /// Listed once, and not failing for long.
    trusted: BTreeSet<Source>,
    failing: BTreeSet<Source>,
    /// When a source last came back from a lasting outage.
    recovered_at: Option<Instant>,
}

fn key_digest(namespace: &str, name: &str) -> u64 {
    digest((namespace, name))
}

impl Intake {
    pub fn has_heard_from_all(&self) -> bool {
        self.heard_from.len() == Source::of_model().count() + 1
    }

    pub fn trusts(&self, source: Source) -> bool {
        self.trusted.contains(&source)
    }

    /// Until when it is worth waiting for the other sources. Writing now would mark every diagnosis as unsure, only to
    /// write them all again.
    pub fn recovering_until(&self) -> Option<Instant> {
        let until = self.recovered_at? + RECOVERY;
        (!self.failing.is_empty() && Instant::now() < until).then_some(until)
    }

    fn trust(&mut self, source: Source) {
        let is_first_word = self.heard_from.insert(source);
        if self.trusted.insert(source) && !is_first_word {
            self.recovered_at = Some(Instant::now());
        }
    }

    /// Keeps the books on any source. When a list ends, returns a test for the keys that it held.
    pub fn track<T>(
        &mut self,
        source: Source,
        update: &Update<T>,
        key: Option<&Key>,
        metrics: &Metrics,
    ) -> Option<impl Fn(&str, &str) -> bool + use<T>> {
        let mut held = None;
        match update {
            Update::Listing => drop(self.listing.insert(source, HashSet::default())),
            Update::Seen(_) | Update::Gone(_) => {
                if let Some((seen, key)) = self.listing.get_mut(&source).zip(key) {
                    seen.insert(key_digest(&key.namespace, &key.name));
                }
                return None;
            }
            Update::Listed => {
                held = self.listing.remove(&source);
                self.trust(source);
            }
            Update::Up => {
                self.failing.remove(&source);
                self.trust(source);
            }
            // Karpenter being absent is no failure. Our own CRD being absent is one.
            Update::Down(Some(Sight::NotInstalled)) if source != Source::Diagnoses => {
                held = Some(HashSet::default());
                self.failing.remove(&source);
                self.heard_from.insert(source);
            }
            Update::Down(sight) => {
                self.failing.insert(source);
                if sight.is_some() {
                    self.heard_from.insert(source);
                    self.trusted.remove(&source);
                }
            }
        }
        if self.heard_from.contains(&source) || self.failing.contains(&source) {
            metrics.source_up.with_label_values(&[source.name()]).set((!self.failing.contains(&source)).into());
        }
        held.map(|held| move |namespace: &str, name: &str| held.contains(&key_digest(namespace, name)))
    }

    pub fn apply(
        &mut self,
        cluster: &mut Cluster,
        kind: Kind,
        update: Update<Result<Object, (Key, String)>>,
        metrics: &Metrics,
        now: Timestamp,
    ) -> Vec<Change> {
        let source = Source::Kind(kind);
        let key = if let Update::Seen(Ok(object)) = &update { Some(object.meta().key()) } else { None };
        let mut changes = Vec::new();
        if let Some(was_listed) = self.track(source, &update, key.as_ref(), metrics) {
            let gone = cluster.keys(kind).filter(|(namespace, name)| !was_listed(namespace, name));
            let gone: Vec<Key> =
                gone.map(|(namespace, name)| Key { namespace: namespace.into(), name: name.into() }).collect();
            changes.extend(gone.iter().map(|key| cluster.remove(kind, key, now)));
        }
        let malformed = |problem: String| {
            tracing::warn!(source = source.name(), problem, "an object cannot be read");
            metrics.malformed.with_label_values(&[source.name()]).inc();
        };
        let mut set_sight = |sight: Sight| {
            // One outage has many wordings, and each new one would rewrite every diagnosis.
            let is_same = cluster
                .sight
                .get(&kind)
                .is_some_and(|old| std::mem::discriminant(old) == std::mem::discriminant(&sight));
            if is_same {
                return Change::Nothing;
            }
            cluster.sight.insert(kind, sight);
            Change::Everything
        };
        changes.push(match update {
            Update::Listing | Update::Down(None) => Change::Nothing,
            Update::Listed | Update::Up => set_sight(Sight::Complete),
            Update::Down(Some(sight)) => set_sight(sight),
            Update::Gone(identity) => cluster.remove(kind, &identity.key(), now),
            Update::Seen(Ok(object)) => cluster.apply(object, now).unwrap_or_else(|problem| {
                malformed(problem);
                Change::Nothing
            }),
            Update::Seen(Err((key, problem))) => {
                malformed(problem);
                cluster.remove(kind, &key, now)
            }
        });
        changes
    }
}
