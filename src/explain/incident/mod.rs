//! Incidents: one for each cause, with who waits on it.

mod description;
mod naming;
mod record;
mod waiters;

use std::collections::BTreeMap;

pub use description::Description;
pub use naming::{cause_id, free_name, subject_of};
pub use record::{Ending, new_incident, note_waiters, resolve, with_timeline};
pub use waiters::{Waiter, Waiters};

use super::explainer::Explainer;
use super::report::PodReport;
use crate::api::ProvisioningIncident;
use crate::engine::CauseKey;

/// The open incidents of these pods, most urgent first, for where no controller keeps them.
pub fn work_out(
    explainer: &mut Explainer,
    reports: &[PodReport],
    name_of: impl Fn(&CauseKey) -> String,
) -> Vec<ProvisioningIncident> {
    let mut causes: BTreeMap<CauseKey, Waiters> = BTreeMap::new();
    for (report, key) in reports.iter().filter_map(|report| Some((report, report.incident_key()?))) {
        let one = Waiter {
            pods: report.pods() as u32,
            priority: report.explanation.priority,
            ..Waiter::one(&report.workload, &report.pod, report.since)
        };
        causes.entry(key).or_default().add(one);
    }
    let mut causes: Vec<(CauseKey, Vec<Waiter>)> = causes.into_iter().map(|(key, all)| (key, all.in_order())).collect();
    causes.sort_by_key(|(_, all)| std::cmp::Reverse((all[0].priority, all.iter().map(|own| own.pods).sum::<u32>())));

    let now = explainer.world().clock.now();
    let incident = |(key, waiters): &(CauseKey, Vec<Waiter>)| {
        let (mut incident, mut status) = (new_incident(&name_of(key), cause_id(key)), Default::default());
        note_waiters(&mut status, Some(key), waiters, now);
        let shared = explainer.fixes_of_cause(key);
        Description::of(explainer, key, waiters, &shared)
            .into_iter()
            .for_each(|description| description.write_into(&mut status));
        incident.status = Some(with_timeline(status, None, None, now));
        incident
    };
    causes.iter().map(incident).collect()
}
