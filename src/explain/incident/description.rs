//! The costly part of an incident: its words, changes and fixes, from the diagnoses of its workloads.

use std::cmp::Reverse;

use super::waiters::Waiter;
use crate::api::{Change, Fix, IncidentStatus};
use crate::engine::CauseKey;
use crate::engine::changes::Changes;
use crate::explain::changes::word_change;
use crate::explain::explainer::{Explainer, SharedFixes};
use crate::phrases::counted;

/// Each is diagnosed.
const MOST_WORKLOADS: usize = 50;
const MOST_CHANGES: usize = 5;
const MOST_FIXES: usize = 3;

pub struct Description {
    confidence: String,
    summary: String,
    changes: Vec<Change>,
    fixes: Vec<Fix>,
    unknowns: Vec<String>,
    /// To know the change that mends it.
    pub blamed: Changes,
}

impl Description {
    /// `None` if no pod has this cause any more.
    pub fn of(explainer: &mut Explainer, key: &CauseKey, waiters: &[Waiter], shared: &SharedFixes) -> Option<Self> {
        let cluster = explainer.world().cluster;
        let leads = waiters.iter().filter_map(|own| cluster.waiter(&own.lead.as_ref()?.1));
        let (mut first, mut changes, mut blamed) = (None, Vec::new(), Changes::default());
        for report in leads.take(MOST_WORKLOADS).map(|lead| explainer.diagnose(lead)).filter(|own| own.key() == *key) {
            changes.extend(report.changes().map(|alteration| word_change(alteration, None)));
            blamed.extend(&report.explanation.changes);
            first.get_or_insert(report);
        }
        let mut report = first?;
        explainer.add_fixes(&mut report, shared);
        let mut status = report.explanation.status.clone();

        status.fixes.truncate(MOST_FIXES);
        let others = counted(waiters.len() - 1, "other workload");
        for fix in status.fixes.iter_mut().filter(|fix| waiters.len() > 1 && !shared.includes(fix)) {
            let Some(pods) = &mut fix.pods else { continue };
            (pods.waiting, fix.verified) = (waiters.iter().map(|waiter| waiter.pods).sum(), false);
            let reach = format!("It mends this workload alone; see the diagnoses of the {others}.");
            fix.caution = Some(fix.caution.take().into_iter().chain([reach]).collect::<Vec<_>>().join(" "));
        }
        if waiters.len() > MOST_WORKLOADS {
            status.unknowns.push(format!("Changes were looked for in the first {MOST_WORKLOADS} workloads"));
        }
        let (confidence, summary, fixes, unknowns) = (status.confidence, status.summary, status.fixes, status.unknowns);
        Some(Self { confidence, summary, changes, fixes, unknowns, blamed })
    }

    /// A change stays in the record after it has been undone or forgotten.
    pub fn write_into(self, status: &mut IncidentStatus) {
        (status.confidence, status.summary) = (self.confidence, self.summary);
        (status.fixes, status.unknowns) = (self.fixes, self.unknowns);
        for change in self.changes {
            let is_told = |known: &Change| {
                (&known.object, &known.namespace, &known.time) == (&change.object, &change.namespace, &change.time)
                    && (known.field == change.field || change.field.is_none())
            };
            if !status.changes.iter().any(is_told) {
                status.changes.push(change);
            }
        }
        // What is shared comes before any one workload's own.
        status.changes.sort_by_key(|change| (change.namespace.is_some(), Reverse(change.time.clone())));
        status.changes.truncate(MOST_CHANGES);
        status.changes.sort_by_key(|change| Reverse(change.time.clone()));
    }
}
