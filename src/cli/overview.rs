//! The text form of many stuck pods: totals, and then one block for each incident.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::brief::{self, who_waits};
use super::report;
use super::terminal::{Page, Style};
use crate::api::{ProvisioningDiagnosis, ProvisioningIncident};
use crate::explain::PodReport;
use crate::phrases::counted;

/// `incidents` are those of the reports, most urgent first.
pub fn write(page: &mut Page, reports: &[PodReport], incidents: &[ProvisioningIncident], now: Timestamp) {
    let (held, ordinary): (Vec<&PodReport>, Vec<&PodReport>) =
        reports.iter().partition(|report| report.incident_key().is_some());
    let who = |reports: &[&PodReport]| {
        who_waits(
            reports.iter().map(|report| report.pods()).sum(),
            reports.iter().map(|report| &report.workload).collect::<BTreeSet<_>>().len(),
        )
    };
    let of_incidents =
        (!held.is_empty()).then(|| format!("Stuck: {}, on {}.", who(&held), counted(incidents.len(), "cause")));
    let of_the_rest = (!ordinary.is_empty()).then(|| format!("On an ordinary wait: {}.", who(&ordinary)));
    page.item(0, "", Style::Bold, &of_incidents.into_iter().chain(of_the_rest).collect::<Vec<_>>().join(" "));

    for (incident, status) in incidents.iter().filter_map(|incident| Some((incident, incident.status.as_ref()?))) {
        page.blank();
        brief::incident(page, incident, status, now);
    }
    if !ordinary.is_empty() {
        page.blank();
        report::write(
            page,
            &ordinary.iter().map(|report| report.to_resource()).collect::<Vec<ProvisioningDiagnosis>>(),
            false,
            now,
        );
    }
}
