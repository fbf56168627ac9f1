//! What a postmortem has after the pods have run: a JSON record on standard output, and an Event on the workload,
//! whenever a workload's diagnosis opens, changes or ends. A cause is told on a few of its pods too.

use std::io::Write;

use foldhash::{HashMap, HashSet};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use super::announcer::{Announcer, News};
use super::digest::digest;
use super::writer::Writer;
use crate::api::{DiagnosisStatus, State};
use crate::cluster::{Cluster, WorkloadId};
use crate::explain::PodReport;
use crate::objects::{Key, Kind};

/// Between two Events on a workload that tell of no cause.
const EVENT_INTERVAL: SignedDuration = SignedDuration::from_mins(1);
/// A cause is told once in this time, on the workload and on this many of its pods.
const RETOLD_AFTER: SignedDuration = SignedDuration::from_mins(10);
const PODS_TOLD: usize = 3;
/// Beyond this many open workloads, a closing record repeats only the reason and the summary.
const MOST_KEPT_WHOLE: usize = 1000;

struct Case {
    /// The headline of each of its pods. Replicas may differ, and only a headline that none has is a change.
    pods: HashMap<Key, u64>,
    /// That of the last real cause, if there was one.
    status: Box<RawValue>,
    has_had_cause: bool,
    regarding: ObjectReference,
    last_event: Option<Timestamp>,
    told: Vec<Told>,
}

struct Told {
    headline: u64,
    at: Timestamp,
    pods: usize,
}

/// How a pod's diagnosis stands as it is written.
#[derive(Clone, Copy)]
pub struct Standing {
    /// False for one that was found already stored, which an earlier run has announced.
    pub is_news: bool,
    pub has_real_cause: bool,
}

pub struct History {
    cases: HashMap<WorkloadId, Case>,
    /// Workloads that lost their last stuck pod in this round. A replaced pod reopens nothing.
    emptied: HashSet<WorkloadId>,
    pub announcer: Announcer,
}

impl Case {
    fn announce_cause(
        &mut self,
        announcer: &mut Announcer,
        report: &PodReport,
        status: &DiagnosisStatus,
        now: Timestamp,
    ) {
        let (workload, headline) = (&report.workload, headline(status));
        let warning = || event(EventType::Warning, &status.reason, &status.summary);
        self.told.retain(|told| now.duration_since(told.at) < RETOLD_AFTER);
        if self.told.iter().all(|told| told.headline != headline) {
            self.told.push(Told { headline, at: now, pods: 0 });
            self.last_event = Some(now);
            announcer.queue(News::CauseOnWorkload, workload, warning(), self.regarding.clone());
        }
        let on_pod = pod_reference(report);
        let has_room = |told: &&mut Told| told.headline == headline && told.pods < PODS_TOLD;
        if let Some(told) =
            self.told.iter_mut().find(has_room).filter(|_| on_pod != self.regarding && report.missing.is_none())
        {
            told.pods += 1;
            announcer.queue(News::CauseOnPod, workload, warning(), on_pod);
        }
    }
}

impl History {
    pub fn new(writer: Writer) -> Self {
        Self { cases: HashMap::default(), emptied: HashSet::default(), announcer: Announcer::new(writer) }
    }

    pub fn note(
        &mut self,
        cluster: &Cluster,
        report: &PodReport,
        status: &DiagnosisStatus,
        standing: Standing,
        now: Timestamp,
    ) {
        let (workload, headline, Standing { is_news, has_real_cause }) = (&report.workload, headline(status), standing);
        let keeps_whole = self.cases.len() <= MOST_KEPT_WHOLE;
        let is_open = self.cases.contains_key(workload);
        let case = self.cases.entry(workload.clone()).or_insert_with(|| Case {
            pods: HashMap::default(),
            status: RawValue::NULL.to_owned(),
            has_had_cause: false,
            regarding: reference(cluster, report),
            last_event: None,
            told: Vec::new(),
        });
        let is_known = case.pods.values().any(|known| *known == headline);
        let is_new_to_pod = case.pods.insert(report.pod.clone(), headline) != Some(headline);
        if is_news && is_new_to_pod && has_real_cause {
            case.announce_cause(&mut self.announcer, report, status, now);
        }
        let Some(whole) = (!is_known).then(|| to_raw_value(status).ok()).flatten() else { return };
        if is_news {
            record(
                if is_open { "changed" } else { "opened" },
                workload,
                report.missing.is_none().then_some(&report.pod),
                &whole,
                now,
            );
        }

        let is_waiting = report.explanation.reason.state() == State::Waiting;
        let is_due = case.last_event.is_none_or(|last| now.duration_since(last) >= EVENT_INTERVAL);
        if is_news && is_due && !has_real_cause && (is_waiting || !case.has_had_cause) {
            case.last_event = Some(now);
            let event =
                event(if is_waiting { EventType::Normal } else { EventType::Warning }, &status.reason, &status.summary);
            self.announcer.queue(News::Other, workload, event, case.regarding.clone());
        }
        if has_real_cause || !case.has_had_cause {
            let brief = || to_raw_value(&json!({"reason": status.reason, "summary": status.summary})).ok();
            (case.status, case.has_had_cause) = ((!keeps_whole).then(brief).flatten().unwrap_or(whole), has_real_cause);
        }
    }

    pub fn forget(&mut self, workload: &WorkloadId, pod: &Key) {
        if self.cases.get_mut(workload).is_some_and(|case| case.pods.remove(pod).is_some() && case.pods.is_empty()) {
            self.emptied.insert(workload.clone());
        }
    }

    /// Ends the cases of workloads that have no stuck pod left. Only the leader says so.
    pub fn close(&mut self, is_stuck: impl Fn(&WorkloadId) -> bool, is_leader: bool, now: Timestamp) {
        for workload in self.emptied.extract_if(|workload| !is_stuck(workload)) {
            let is_over = self.cases.get(&workload).is_some_and(|case| case.pods.is_empty());
            let Some(case) = is_over.then(|| self.cases.remove(&workload)).flatten().filter(|_| is_leader) else {
                continue;
            };
            record("ended", &workload, None, &case.status, now);
            if case.last_event.is_some() {
                let event = event(EventType::Normal, "NoLongerStuck", "No pod of this workload is waiting for a node");
                self.announcer.queue(News::Other, &workload, event, case.regarding);
            }
        }
    }
}

fn headline(status: &DiagnosisStatus) -> u64 {
    digest((&status.reason, &status.pool))
}

fn record(what: &str, workload: &WorkloadId, pod: Option<&Key>, status: &RawValue, now: Timestamp) {
    let line = json!({"timestamp": now, "message": format!("diagnosis {what}"), "workload": workload, "pod": pod.map(|pod| &pod.name), "status": status});
    writeln!(std::io::stdout().lock(), "{line}").ok();
}

fn event(kind: EventType, reason: &str, note: &str) -> Event {
    Event {
        type_: kind,
        reason: reason.to_owned(),
        note: Some(note.to_owned()),
        action: "Diagnose".to_owned(),
        secondary: None,
    }
}

fn pod_reference(report: &PodReport) -> ObjectReference {
    ObjectReference {
        api_version: Some(Kind::Pod.api_version().to_owned()),
        kind: Some(Kind::Pod.name().to_owned()),
        namespace: Some(report.pod.namespace.to_string()),
        name: Some(report.pod.name.to_string()),
        uid: report.uid.non_empty().map(ToString::to_string),
        ..ObjectReference::default()
    }
}

/// `kubectl describe` finds an object's events by its UID.
fn reference(cluster: &Cluster, report: &PodReport) -> ObjectReference {
    let workload = &report.workload;
    let owner = cluster
        .waiter(&report.pod)
        .and_then(|pending| pending.pod.metadata.owner())
        .filter(|owner| owner.name == workload.name);
    let of_pod = (workload.kind == "Pod" && workload.name == report.pod.name).then_some(&report.uid);
    let uid = cluster.workload(workload).map(|known| &known.metadata.uid).or(owner.map(|owner| &owner.uid)).or(of_pod);
    ObjectReference {
        api_version: Kind::find(None, &workload.kind)
            .map(Kind::api_version)
            .or(owner.map(|owner| owner.api_version.as_str()))
            .map(str::to_owned),
        kind: Some(workload.kind.to_string()),
        namespace: Some(workload.namespace.to_string()),
        name: Some(workload.name.to_string()),
        uid: uid.and_then(|uid| uid.non_empty()).map(ToString::to_string),
        ..ObjectReference::default()
    }
}
