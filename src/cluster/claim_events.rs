//! What provisioners said about volume claims that are still unbound.

use foldhash::HashMap;
use jiff::Timestamp;

use crate::messages::provisioning::ProvisioningError;
use crate::objects::{Event, Key, VolumeClaim};

/// Past this, events about claims that we do not know are dropped. A tenant can make up any number.
const MOST_CLAIMS: usize = 1000;

#[derive(Clone, PartialEq)]
pub enum Step {
    /// The controller manager waits for a provisioner.
    Asked,
    TakenUp,
    /// An error that usually passes. It is kept apart, so that it hides no lasting one.
    Slow(ProvisioningError),
    Failed(ProvisioningError),
}

#[derive(Clone)]
pub struct StepSeen {
    pub step: Step,
    pub first_seen: Timestamp,
    last_seen: Timestamp,
}

impl Event {
    /// A tenant can create any Event in its own namespace, so one counts only for a claim of that namespace.
    pub fn is_about_provisioning(&self) -> bool {
        let subject = &self.involved_object;
        subject.kind == "PersistentVolumeClaim"
            && subject.namespace == self.metadata.namespace
            && matches!(self.reason.as_str(), "ExternalProvisioning" | "Provisioning" | "ProvisioningFailed")
    }
}

/// For each claim, the latest event of each step.
#[derive(Clone, Default)]
pub struct ClaimEvents(HashMap<Key, Vec<StepSeen>>);

impl ClaimEvents {
    /// Returns false for a repeat.
    pub(super) fn note(&mut self, claim: Key, event: &Event, now: Timestamp) -> bool {
        let step = match event.reason.as_str() {
            "ExternalProvisioning" => Step::Asked,
            "Provisioning" => Step::TakenUp,
            _ => match ProvisioningError::parse(event.text()) {
                error if error.usually_passes() => Step::Slow(error),
                error => Step::Failed(error),
            },
        };
        let seen = StepSeen { step, first_seen: event.first_seen().min(now), last_seen: event.last_seen().min(now) };

        let steps = self.0.entry(claim).or_default();
        match steps.iter_mut().find(|old| std::mem::discriminant(&old.step) == std::mem::discriminant(&seen.step)) {
            Some(old) if old.last_seen > seen.last_seen => false,
            Some(old) => {
                let is_news = (&old.step, old.first_seen) != (&seen.step, seen.first_seen);
                *old = seen;
                is_news
            }
            None => {
                steps.push(seen);
                true
            }
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.0.len() >= MOST_CLAIMS
    }

    /// Those about this very claim, not an earlier one of the same name.
    pub fn of<'a>(&'a self, claim: &'a VolumeClaim) -> impl Iterator<Item = &'a StepSeen> + Clone {
        let steps = self.0.get(&claim.metadata.key()).map_or(&[][..], Vec::as_slice);
        steps.iter().filter(|seen| Some(seen.last_seen) >= claim.metadata.creation_timestamp)
    }

    pub(super) fn retain(&mut self, is_unbound: impl Fn(&Key) -> bool) {
        self.0.retain(|claim, _| is_unbound(claim));
    }
}
