//! Finds out which pods are stuck and why, without the search for fixes, and keeps only a fingerprint.

use std::hash::{BuildHasher, Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};

use super::cures::{Cures, Freshness, Waiting};
use crate::api::{Category, Reason, Stage};
use crate::cluster::{Change, Cluster, WorkloadId};
use crate::controller::digest::digest;
use crate::controller::entry::Fingerprint;
use crate::controller::history::History;
use crate::controller::incidents::{Incidents, Request};
use crate::controller::queue::{Lane, TURN};
use crate::controller::rechecks::{Rechecks, Scope};
use crate::controller::shared::Shared;
use crate::controller::stored;
use crate::controller::stuck_pods::{PASSING, StuckPod};
use crate::controller::worklist::{Worklist, gathered};
use crate::explain::incident::Description;
use crate::explain::{Explainer, Explanation, PodReport};
use crate::name::Name;
use crate::objects::Key;

/// How long a pod whose diagnosis panicked waits for another try.
const AFTER_PANIC: SignedDuration = SignedDuration::from_mins(1);

/// The part of a fingerprint that a pod shares with its replicas, for the answer that was seen last.
#[derive(Default)]
pub(super) struct SharedPart(Option<(Arc<Explanation>, Fingerprint)>);

impl SharedPart {
    fn fingerprint(&mut self, explainer: &Explainer, report: &PodReport) -> Fingerprint {
        self.0.take_if(|(answer, ..)| !Arc::ptr_eq(answer, &report.explanation));
        let (_, common) = self.0.get_or_insert_with(|| {
            // Fixes are left out of this answer, so what they are patches for stands in for them.
            let (cluster, status) = (explainer.world().cluster, &report.explanation.status);
            let pool =
                status.pool.as_ref().and_then(|pool| cluster.node_pools.get(pool.as_str())).map(|pool| &pool.spec);
            let class = pool
                .and_then(|pool| cluster.node_classes.get(&pool.template.spec.node_class_ref.name))
                .map(|class| &class.spec);
            let template = cluster.workload(&report.workload).map(|workload| &*workload.spec.pod_template().spec);
            let spec = cluster.waiter(&report.pod).map(|pending| &*pending.pod.spec);
            let Explanation { cause, reason, replicas, changes, .. } = &*report.explanation;
            let is_in_manifest =
                matches!(reason.category(), Category::Workload | Category::Storage | Category::NodePool);
            let common = Fingerprint {
                headline: stored::headline(status),
                mistake: digest(is_in_manifest.then_some(cause)),
                shared: digest((
                    serde_json::to_vec(status).ok(),
                    &report.workload,
                    pool,
                    class,
                    template,
                    spec,
                    replicas,
                    &changes.found,
                )),
                details: 0,
            };
            (report.explanation.clone(), common)
        });
        let mut details = foldhash::quality::FixedState::with_seed(common.shared).build_hasher();
        common.shared.hash(&mut details);
        report.hash_own_part(&mut details);
        Fingerprint { details: details.finish(), ..*common }
    }
}

/// Apart from the model, which an explainer borrows during a round.
pub(super) struct Evaluator {
    pub worklist: Worklist,
    pub rechecks: Rechecks,
    pub history: History,
    pub incidents: Incidents,
    pub cures: Cures,
    shared: Arc<Shared>,
    max_diagnoses: usize,
    /// A pod has become stuck or stopped being so since the cap was last shared out.
    is_cap_stale: bool,
}

impl Evaluator {
    pub(super) fn new(shared: Arc<Shared>, history: History, incidents: Incidents, max_diagnoses: usize) -> Self {
        let rechecks = Rechecks::new(Instant::now());
        Self {
            worklist: Worklist::default(),
            rechecks,
            history,
            incidents,
            cures: Cures::default(),
            shared,
            max_diagnoses,
            is_cap_stale: false,
        }
    }

    /// Marks the pods that a change to the model may touch.
    pub(super) fn note(&mut self, change: Change, cluster: &Cluster, now: Timestamp) {
        match change {
            Change::Nothing => {}
            Change::Load => self.rechecks.touch_load(),
            Change::Everything => self.rechecks.touch_all(),
            Change::Namespace(namespace) => self.rechecks.touch(Scope::Namespace(namespace)),
            Change::Pool(pool) => {
                self.rechecks.touch(Scope::Pool(pool));
                self.rechecks.touch_all();
            }
            Change::Launches(pool) => {
                self.rechecks.touch(Scope::Launches(pool));
                self.rechecks.touch_all();
            }
            Change::Both(both) => both.into_iter().for_each(|change| self.note(change, cluster, now)),
            Change::Pod(key) => self.note_pod(&key, cluster, now),
        }
    }

    fn note_pod(&mut self, key: &Key, cluster: &Cluster, now: Timestamp) {
        let current = cluster.waiter(key).map(|pending| &pending.pod.metadata);
        let tracked = self.worklist.pending_mut(key);
        let is_stand_in = cluster
            .waiter(key)
            .map_or(tracked.as_ref().is_some_and(|own| own.is_stand_in), |own| own.absence.is_some());
        let has_left = tracked.is_some_and(|tracked| current.is_none_or(|meta| meta.uid != tracked.uid));
        if has_left {
            self.end_wait(key, cluster.placed.contains(key), now);
        }

        if let Some(meta) = current {
            self.worklist.track(key, &meta.uid, cluster.workload_of(meta));
            self.worklist.pending_mut(key).into_iter().for_each(|tracked| tracked.is_stand_in = is_stand_in);
        }
        // A pod that is bound or nominated takes room from the others.
        if !is_stand_in
            && cluster.pending.get(key).is_none_or(|pending| !pending.pod.status.nominated_node_name.is_empty())
        {
            self.rechecks.touch_load();
        }
    }

    pub(super) fn has_pods_to_evaluate(&self) -> bool {
        !self.worklist.to_evaluate.is_empty()
    }

    pub(super) fn evaluate(&mut self, explainer: &mut Explainer, until: Instant, now: Timestamp) {
        let mut shared_part = SharedPart::default();
        while Instant::now() < until
            && let Some((lane, first)) = self.worklist.to_evaluate.pop()
        {
            let began = Instant::now();
            let workload = self.evaluate_timed(explainer, &first, &mut shared_part, now);
            // The first pod pays for its replicas, however long it takes, so the turn's time runs from its end.
            let turn_ends = Instant::now() + TURN;
            while let Some(workload) = workload.as_ref().filter(|_| Instant::now() < turn_ends)
                && let Some(replica) = self.worklist.to_evaluate[lane].pop_replica(workload)
            {
                self.evaluate_timed(explainer, &replica, &mut shared_part, now);
            }
            self.worklist.to_evaluate[lane].charge(&first.namespace, began.elapsed());
            if lane == Lane::Sweep {
                self.rechecks.note_sweep_turn(began.elapsed(), Instant::now());
            }
        }
    }

    /// Notes what the pod cost. Returns its workload, unless it has stopped waiting since it was queued.
    fn evaluate_timed(
        &mut self,
        explainer: &mut Explainer,
        key: &Key,
        shared_part: &mut SharedPart,
        now: Timestamp,
    ) -> Option<WorkloadId> {
        let began = Instant::now();
        self.evaluate_pod(explainer, key, shared_part, now);
        let pending = self.worklist.pending_mut(key)?;
        pending.cost = began.elapsed();
        Some(pending.workload.clone())
    }

    /// A bug that one pod trips must not take the other pods' diagnoses with it.
    fn diagnose(&self, explainer: &mut Explainer, key: &Key) -> Option<PodReport> {
        let pending = explainer.world().cluster.waiter(key)?;
        let report = catch_unwind(AssertUnwindSafe(|| explainer.diagnose(pending))).ok();
        if report.is_none() {
            tracing::error!(pod = %key, "diagnosing this pod failed; please report it with `provdiag snapshot`");
            self.shared.metrics.malformed.with_label_values(&["pods"]).inc();
        }
        report
    }

    /// The report keeps its advice if the search trips a bug.
    pub(super) fn add_fixes(&mut self, explainer: &mut Explainer, report: &mut PodReport, now: Timestamp) {
        let waiting = Waiting { pods: &self.shared.stuck_pods, worklist: &mut self.worklist };
        let shared = self.cures.of(&report.key(), Freshness::Recent, explainer, waiting, now);
        if catch_unwind(AssertUnwindSafe(|| explainer.add_fixes(report, &shared))).is_err() {
            tracing::error!(pod = %report.pod, "the search for fixes failed; please report it with `provdiag snapshot`");
        }
    }

    pub(super) fn next_incident_request(&mut self, explainer: &mut Explainer, now: Timestamp) -> Option<Request> {
        let mut describe = |key: &_, waiters: &_| {
            let waiting = Waiting { pods: &self.shared.stuck_pods, worklist: &mut self.worklist };
            let shared = self.cures.of(key, Freshness::Exact, explainer, waiting, now);
            Description::of(explainer, key, waiters, &shared)
        };
        self.incidents.next_request(&mut describe, now)
    }

    /// Returns the report of a stuck pod, with its fingerprint.
    pub(super) fn evaluate_pod(
        &mut self,
        explainer: &mut Explainer,
        key: &Key,
        shared_part: &mut SharedPart,
        now: Timestamp,
    ) -> Option<(PodReport, Fingerprint)> {
        let stuck_from = explainer.stuck_from(explainer.world().cluster.waiter(key)?);
        let report = stuck_from.is_some_and(|from| from <= now).then(|| self.diagnose(explainer, key)).flatten();
        let evaluated = report.map(|report| {
            let fingerprint = shared_part.fingerprint(explainer, &report);
            (report, fingerprint)
        });

        let pending = self.worklist.pending_mut(key)?;
        self.is_cap_stale |= pending.stuck.is_some() != evaluated.is_some();
        pending.is_evaluated = true;
        pending.stuck = evaluated.as_ref().map(|(_, fingerprint)| *fingerprint);

        let recheck = match &evaluated {
            Some((report, fingerprint)) => {
                self.record_stuck(key, report, fingerprint.shared, now).into_iter().chain(report.expires).min()
            }
            None => {
                self.record_not_stuck(key, now);
                stuck_from.map(|from| if from > now { from } else { now + AFTER_PANIC })
            }
        };
        self.worklist.recheck_at(key, recheck.map(|due| gathered(due, now)));
        self.worklist.review(key, now);
        evaluated
    }

    /// Returns when a vague reason will have lasted long enough to count.
    fn record_stuck(&mut self, key: &Key, report: &PodReport, said: u64, now: Timestamp) -> Option<Timestamp> {
        let pending = self.worklist.pending_mut(key)?;
        let reason = report.explanation.reason;
        pending.pool = report.explanation.status.pool.as_deref().map(Name::from);
        pending.is_admitted = reason.stage() > Stage::PoolReady || reason == Reason::Unknown;
        pending.workload = report.workload.clone();

        let stuck = StuckPod {
            pool: pending.pool.clone().unwrap_or_default(),
            has_diagnosis: !pending.is_over_cap,
            priority: report.explanation.priority,
            missing: report.missing.as_ref().map(|missing| missing.1.try_into().unwrap_or(u32::MAX)),
            said,
            ..StuckPod::new(report.workload.clone(), report.key(), report.since)
        };
        let mut stuck_pods = self.shared.stuck_pods.lock();
        let (replaced, stuck) = (stuck_pods.set(key, stuck, now), &stuck_pods.pods[key]);
        if replaced.as_ref() != Some(stuck) {
            self.incidents.touch(stuck.incident.as_ref());
        }
        if let Some(old) = replaced {
            let left = self.incidents.ending_of(old.incident.as_ref().filter(|_| old.incident != stuck.incident));
            left.into_iter().for_each(|ending| ending.moved += 1);
            if old.workload != report.workload {
                self.history.forget(&old.workload, key);
            }
        }
        stuck.vague_since.map(|since| since + PASSING).filter(|due| *due > now)
    }

    /// The name of the pod's incident, and whether its present reason is what holds it.
    pub(super) fn standing_of(&self, key: &Key) -> (Option<Name>, bool) {
        let stuck_pods = self.shared.stuck_pods.lock();
        let of_pod =
            |stuck: &StuckPod| (self.incidents.name_of(stuck.incident.as_ref()).cloned(), stuck.has_real_cause());
        stuck_pods.pods.get(key).map(of_pod).unwrap_or_default()
    }

    /// Also has the diagnoses that name the wrong incident written again.
    pub(super) fn count_incidents(&mut self, cluster: &Cluster, is_whole: bool, now: Timestamp) {
        let stuck_pods = self.shared.stuck_pods.lock();
        self.incidents.count(&stuck_pods, &cluster.memory.changes, is_whole, now);
        self.incidents.export(&self.shared.metrics);
        for (key, stuck) in &stuck_pods.pods {
            let name = self.incidents.name_of(stuck.incident.as_ref());
            let pending = self.worklist.pending_mut(key).filter(|pending| pending.incident.as_ref() != name);
            if pending.and_then(|pending| pending.settled.take()).is_some() {
                self.worklist.review(key, now);
            }
        }
    }

    /// Returns what was known of the pod, if it was stuck.
    fn record_not_stuck(&mut self, key: &Key, now: Timestamp) -> Option<StuckPod> {
        let old = self.shared.stuck_pods.lock().remove(key, now)?;
        self.history.forget(&old.workload, key);
        self.incidents.touch(None);
        let ending = self.incidents.ending_of(old.incident.as_ref()).filter(|_| old.missing.is_some());
        ending.into_iter().for_each(|ending| ending.released += 1);
        self.is_cap_stale = true;
        Some(old)
    }

    fn end_wait(&mut self, key: &Key, was_scheduled: bool, now: Timestamp) {
        if let Some(stuck) = self.record_not_stuck(key, now).filter(|stuck| stuck.missing.is_none()) {
            if let Some(ending) = self.incidents.ending_of(stuck.incident.as_ref()) {
                *(if was_scheduled { &mut ending.scheduled } else { &mut ending.deleted }) += 1;
            }
            let outcome = if was_scheduled { "scheduled" } else { "deleted" };
            let waits = self.shared.metrics.stuck_duration.with_label_values(&[stuck.cause.into(), outcome]);
            waits.observe(now.duration_since(stuck.since).as_secs_f64());
        }
        self.worklist.untrack(key, now);
    }

    pub(super) fn enforce_cap(&mut self, now: Timestamp) {
        if std::mem::take(&mut self.is_cap_stale) {
            self.worklist.share_cap(self.max_diagnoses, now);
            let mut stuck_pods = self.shared.stuck_pods.lock();
            for (key, pending) in self.worklist.pending() {
                stuck_pods.pods.entry(key.clone()).and_modify(|stuck| stuck.has_diagnosis = !pending.is_over_cap);
            }
        }
    }

    pub(super) fn close_cases(&mut self, now: Timestamp) {
        let stuck_pods = self.shared.stuck_pods.lock();
        self.history.close(
            |workload| stuck_pods.workloads.get(workload).is_some_and(|waiting| waiting.pods > 0),
            self.shared.leadership.is_held(),
            now,
        );
        self.history.announcer.send_due();
    }
}
