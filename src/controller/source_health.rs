//! Which sources have answered, which can be trusted, and which are failing.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::metrics::Metrics;
use crate::cluster::Sight;
use crate::objects::Kind;
use crate::sources::kubernetes::Source;
use crate::sources::watch::Update;

/// Sources come back from one outage up to a pause between retries apart.
const RECOVERY: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct SourceHealth {
    /// Listed once, or known to be unreadable or absent.
    heard_from: BTreeSet<Source>,
    /// Listed once, and not failing for long.
    trusted: BTreeSet<Source>,
    failing: BTreeSet<Source>,
    /// When a source last came back from a lasting outage.
    recovered_at: Option<Instant>,
}

impl SourceHealth {
    pub fn has_heard_from_all(&self) -> bool {
        self.heard_from.len() == Source::of_model().count() + Source::OWN.len()
    }

    pub fn trusts(&self, source: Source) -> bool {
        self.trusted.contains(&source)
    }

    /// Until when it is worth waiting for the other sources. Writing now would mark every diagnosis as unsure, only to
    /// write them all again.
    pub fn recovering_until(&self) -> Option<Instant> {
        let bears_on_diagnoses = |source: &Source| {
            !source.is_optional() && !matches!(source, Source::Kind(Kind::Scaler) | Source::Incidents)
        };
        let until = self.recovered_at? + RECOVERY;
        (self.failing.iter().any(bears_on_diagnoses) && Instant::now() < until).then_some(until)
    }

    fn trust(&mut self, source: Source) {
        let is_first_word = self.heard_from.insert(source);
        if self.trusted.insert(source) && !is_first_word && !source.is_optional() {
            self.recovered_at = Some(Instant::now());
        }
    }

    pub fn note<T>(&mut self, source: Source, update: &Update<T>, metrics: &Metrics) {
        match update {
            Update::Listing | Update::Seen(_) | Update::Gone(_) => return,
            Update::Listed => self.trust(source),
            Update::Up => {
                self.failing.remove(&source);
                self.trust(source);
            }
            // Karpenter being absent is no failure. Our own CRD being absent is one.
            Update::Down(Some(Sight::NotInstalled)) if !Source::OWN.contains(&source) => {
                self.failing.remove(&source);
                self.heard_from.insert(source);
            }
            Update::Down(sight) => {
                if source == Source::Incidents
                    && sight.is_some()
                    && (self.trusts(source) || !self.heard_from.contains(&source))
                {
                    tracing::warn!(
                        "incidents are not kept, and diagnoses go on; they need the CRD provisioningincidents.provdiag.dev and this release's ClusterRole"
                    );
                }
                self.failing.insert(source);
                if sight.is_some() {
                    self.heard_from.insert(source);
                    self.trusted.remove(&source);
                }
            }
        }

        let is_up = !self.failing.contains(&source);
        // A 0 would raise the alert for a blind controller.
        if source.is_optional() && !(is_up && self.trusts(source)) {
            return drop(metrics.source_up.remove_label_values(&[source.name()]));
        }
        metrics.source_up.with_label_values(&[source.name()]).set(is_up.into());
    }
}
