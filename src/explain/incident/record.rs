//! Keeps an incident's record: who waits and waited, and its timeline.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::naming::subject_of;
use super::waiters::Waiter;
use crate::api::{Affected, IncidentSpec, IncidentStatus, Moment, ProvisioningIncident};
use crate::cluster::Alteration;
use crate::engine::CauseKey;
use crate::explain::changes::word_change;
use crate::explain::notes::{tidy, to_time};
use crate::phrases::{all_of, counted};

const MOST_AFFECTED: usize = 50;
const MOST_MOMENTS: usize = 20;

/// What was seen of an incident's end.
#[derive(Default)]
pub struct Ending {
    pub scheduled: usize,
    pub deleted: usize,
    /// Workloads whose pods nothing holds back any more.
    pub released: usize,
    /// Pods that went on to wait for another cause.
    pub moved: usize,
    /// The latest change that eased the cause.
    pub remedy: Option<Alteration>,
}

pub fn new_incident(name: &str, cause: String) -> ProvisioningIncident {
    let mut incident = ProvisioningIncident::new(name, IncidentSpec { cause });
    incident.metadata.labels = Some([("velero.io/exclude-from-backup".to_owned(), "true".to_owned())].into());
    incident
}

/// Makes it an open incident on which these wait. The key is unknown for a stored one that no pod has claimed.
pub fn note_waiters(status: &mut IncidentStatus, key: Option<&CauseKey>, waiters: &[Waiter], now: Timestamp) {
    if let Some(key) = key {
        (status.reason, status.category) = (key.reason.to_string(), key.reason.category().to_string());
        status.subject = subject_of(key);
    }
    (status.phase, status.resolved_at) = ("Open".to_owned(), None);
    status.opened_at = status.opened_at.take().into_iter().chain(waiters.iter().map(|own| to_time(own.since))).min();
    (status.pods, status.workloads) =
        (waiters.iter().map(|own| own.pods).fold(0, u32::saturating_add), waiters.len() as u32);
    status.most_pods = status.most_pods.max(status.pods);
    status.most_workloads = status.most_workloads.max(status.workloads);

    let mut earlier = std::mem::take(&mut status.affected);
    for (place, Waiter { workload: id, pods, priority, since, .. }) in waiters.iter().enumerate() {
        let is_it = |old: &Affected| id.name == *old.name && id.namespace == *old.namespace && id.kind == *old.kind;
        let old = earlier.iter().position(is_it).map(|position| earlier.remove(position)).unwrap_or_default();
        status.affected.extend((place < MOST_AFFECTED).then(|| Affected {
            namespace: id.namespace.to_string(),
            kind: id.kind.to_string(),
            name: id.name.to_string(),
            pods: *pods,
            most_pods: old.most_pods.max(*pods),
            priority: *priority,
            since: old.since.into_iter().chain([to_time(*since)]).min(),
            until: None,
        }));
    }
    for past in &mut earlier {
        (past.pods, past.until) = (past.most_pods, past.until.take().or(Some(to_time(now))));
    }
    status.affected.append(&mut earlier);
    status.affected.sort_by_cached_key(|own| {
        (own.until.is_some(), Reverse(own.priority), own.since.clone(), own.namespace.clone(), own.name.clone())
    });
    status.affected.truncate(MOST_AFFECTED);
    let left_out = status.most_workloads.saturating_sub(status.affected.len() as u32);
    status.omitted.extend((left_out > 0).then(|| ("affected".to_owned(), left_out)));
}

pub fn resolve(status: &mut IncidentStatus, at: Timestamp) {
    (status.phase, status.resolved_at) = ("Resolved".to_owned(), Some(to_time(at)));
    (status.pods, status.workloads) = (status.most_pods, status.most_workloads);
}

/// Adds what has happened since the status was last written.
pub fn with_timeline(
    mut status: IncidentStatus,
    written: Option<&IncidentStatus>,
    ending: Option<&Ending>,
    now: Timestamp,
) -> IncidentStatus {
    let who = format!("{} of {}", counted(status.pods as usize, "pod"), counted(status.workloads as usize, "workload"));
    let (mut moments, now) = (Vec::new(), Some(to_time(now)));
    match written {
        None => moments.push((status.opened_at.clone(), format!("Opened with {who}: {}", status.summary))),
        Some(old) if old.resolved_at.is_some() && status.resolved_at.is_none() => {
            moments.push((now, format!("Opened again, with {who}")));
        }
        Some(old) => {
            let has_doubled = status.most_pods.checked_ilog2() > old.most_pods.checked_ilog2();
            moments.extend(
                has_doubled.then(|| (now.clone(), format!("Grew to {}", counted(status.most_pods as usize, "pod")))),
            );
            let changes = status.changes.iter().filter(|change| !old.changes.contains(change));
            moments.extend(changes.map(|change| (change.time.clone().or(now.clone()), change.summary.clone())));
            let is_surer = status.confidence != old.confidence;
            moments.extend(is_surer.then(|| (now, format!("Now {}: {}", status.confidence, status.summary))));
        }
    }
    if status.resolved_at.is_some() && written.is_none_or(|old| old.resolved_at != status.resolved_at) {
        let remedy = ending.and_then(|ending| ending.remedy.as_ref()).map(|remedy| word_change(remedy, None));
        moments.extend(remedy.map(|change| {
            (
                change.time,
                format!("{}{}", change.summary, change.manager.map(|by| format!(", by {by}")).unwrap_or_default()),
            )
        }));
        moments.push((status.resolved_at.clone(), format!("Resolved: {}", how_it_ended(ending))));
    }

    for (time, mut message) in moments {
        tidy(&mut message, 300);
        status.timeline.push(Moment { time, message });
    }
    status.timeline.sort_by_key(|moment| moment.time.clone());
    // The opening stays, with the latest.
    let excess = status.timeline.len().saturating_sub(MOST_MOMENTS);
    if excess > 0 {
        status.timeline.drain(1..=excess);
        *status.omitted.entry("timeline".to_owned()).or_default() += excess as u32;
    }
    status
}

fn how_it_ended(ending: Option<&Ending>) -> String {
    let fates = ending.into_iter().flat_map(|ending| {
        [(ending.scheduled, "got a node"), (ending.deleted, "went without one"), (ending.moved, "met another cause")]
    });
    let mut fates: Vec<String> =
        fates.filter(|(pods, _)| *pods > 0).map(|(pods, fate)| format!("{} {fate}", counted(pods, "pod"))).collect();
    let released = ending.map(|ending| ending.released).filter(|count| *count > 0);
    fates.extend(released.map(|count| format!("{} no longer held back", counted(count, "workload"))));
    if fates.is_empty() { "no pod waits on it; the controller did not see them go".to_owned() } else { all_of(fates) }
}
