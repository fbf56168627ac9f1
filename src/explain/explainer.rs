//! The engine with its diagnoses in words, each worded once for all the replicas that share it.

use std::collections::{BTreeMap, VecDeque};
use std::rc::{Rc, Weak};
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::advice::Offer;
use super::fixes::offers;
use super::report::PodReport;
use super::status::Explanation;
use crate::api::Fix;
use crate::cluster::{Cluster, PendingPod};
use crate::engine::fixes::{Crowd, Reach};
use crate::engine::{Cause, CauseKey, Diagnosis, Engine, PodDiagnosis, Timing, World};
use crate::objects::Key;

/// Replicas come together, so only the latest few diagnoses are met again.
const MOST_REMEMBERED: usize = 8;

/// The fixes that all pods with one cause have in common.
#[derive(Clone, Default, PartialEq)]
pub struct SharedFixes(Arc<[Offer]>);

impl SharedFixes {
    pub(super) fn includes(&self, fix: &Fix) -> bool {
        self.0.iter().any(|offer| (&offer.fix.summary, &offer.fix.command) == (&fix.summary, &fix.command))
    }
}

pub struct Explainer<'c> {
    engine: Engine<'c>,
    worded: VecDeque<(Weak<Diagnosis>, Arc<Explanation>)>,
    /// By the pods' owner.
    own_fixes: HashMap<(Key, Cause), Rc<[Offer]>>,
    /// Who has each cause, once all have been diagnosed.
    crowds: BTreeMap<CauseKey, Vec<&'c PendingPod>>,
}

impl<'c> Explainer<'c> {
    pub fn new(cluster: &'c Cluster, timing: &Timing, now: Timestamp) -> Self {
        let engine = Engine::new(cluster, timing, now);
        Self { engine, worded: VecDeque::new(), own_fixes: HashMap::default(), crowds: BTreeMap::new() }
    }

    pub fn world(&self) -> &World<'c> {
        self.engine.world()
    }

    pub fn stuck_from(&self, pending: &PendingPod) -> Option<Timestamp> {
        self.engine.stuck_from(pending)
    }

    /// With advice alone. The search for fixes costs many times more.
    pub fn diagnose(&mut self, pending: &PendingPod) -> PodReport {
        let PodDiagnosis { shared, expires } = self.engine.diagnose(pending);
        let workload = shared.simulation.demand.shape.workload.clone();
        PodReport::new(self.world().cluster, pending, workload, self.word(&shared), expires)
    }

    fn word(&mut self, diagnosis: &Rc<Diagnosis>) -> Arc<Explanation> {
        if let Some((_, explanation)) = self.worded.iter().find(|(known, _)| known.as_ptr() == Rc::as_ptr(diagnosis)) {
            return explanation.clone();
        }
        let explanation = Arc::new(Explanation::of(self.world(), diagnosis));
        self.worded.truncate(MOST_REMEMBERED - 1);
        self.worded.push_front((Rc::downgrade(diagnosis), explanation.clone()));
        explanation
    }

    /// Sized for these pods, which have one cause.
    pub fn shared_fixes(&mut self, pods: impl IntoIterator<Item = &'c PendingPod>) -> SharedFixes {
        let crowd = Crowd::sharing_a_cause(self.world(), pods);
        SharedFixes(crowd.map(|crowd| offers(&mut self.engine, &crowd, Reach::Shared)).unwrap_or_default().into())
    }

    /// Adds the shared fixes, and those of the pod's own workload.
    pub fn add_fixes(&mut self, report: &mut PodReport, shared: &SharedFixes) {
        let Some(pending) = self.engine.world().cluster.waiter(&report.pod) else { return };
        let owner = pending.pod.metadata.owner_key();
        let own = self.own_fixes.entry((owner, report.explanation.cause.clone())).or_insert_with(|| {
            let crowd = Crowd::of_workload(self.engine.world(), pending);
            offers(&mut self.engine, &crowd, Reach::Own).into()
        });
        report.explanation = Arc::new(report.explanation.with_fixes(own.iter().chain(&*shared.0), report.since));
    }

    /// The wanted ones of the reports, pods' before workloads', by namespace and name. The others count towards fixes.
    pub fn diagnose_all(&mut self, wanted: impl Fn(&PendingPod) -> bool) -> Vec<PodReport> {
        let (cluster, now, mut reports) = (self.world().cluster, self.world().clock.now(), Vec::new());
        self.crowds.clear();
        for pending in cluster.pending.values().chain(cluster.absent.stand_ins.values()).map(Box::as_ref) {
            if self.stuck_from(pending).is_some_and(|from| from <= now) {
                let report = self.diagnose(pending);
                self.crowds.entry(report.key()).or_default().push(pending);
                reports.extend(wanted(pending).then_some(report));
            }
        }
        reports
    }

    /// For a cause that `diagnose_all` found.
    pub fn fixes_of_cause(&mut self, key: &CauseKey) -> SharedFixes {
        let pods = self.crowds.get(key).cloned().unwrap_or_default();
        self.shared_fixes(pods)
    }

    /// For reports from `diagnose_all`.
    pub fn add_all_fixes(&mut self, reports: &mut [PodReport]) {
        let mut by_cause: BTreeMap<CauseKey, SharedFixes> = BTreeMap::new();
        for replicas in reports.chunk_by_mut(|a, b| Arc::ptr_eq(&a.explanation, &b.explanation) && a.key() == b.key()) {
            let shared = by_cause.entry(replicas[0].key()).or_insert_with_key(|key| self.fixes_of_cause(key));
            self.add_fixes(&mut replicas[0], shared);
            let whole = replicas[0].explanation.clone();
            replicas.iter_mut().for_each(|report| report.explanation = whole.clone());
        }
    }
}
