//! The engine with its diagnoses in words, each worded once for all the replicas that share it.

use std::collections::VecDeque;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use jiff::Timestamp;

use super::report::PodReport;
use super::status::Explanation;
use crate::cluster::{Cluster, PendingPod};
use crate::engine::{Diagnosis, Engine, PodDiagnosis, Timing, World};

/// Replicas come together, so only the latest few diagnoses are met again.
const MOST_REMEMBERED: usize = 8;

pub struct Explainer<'c> {
    engine: Engine<'c>,
    worded: VecDeque<(Weak<Diagnosis>, Arc<Explanation>)>,
}

impl<'c> Explainer<'c> {
    pub fn new(cluster: &'c Cluster, timing: &Timing, now: Timestamp) -> Self {
        Self { engine: Engine::new(cluster, timing, now), worded: VecDeque::new() }
    }

    /// Advice stays when the search is off, with figures for one more node.
    pub fn set_fix_search(&mut self, enabled: bool) {
        self.engine.set_fix_search(enabled);
    }

    pub fn world(&self) -> &World<'c> {
        self.engine.world()
    }

    pub fn stuck_from(&self, pending: &PendingPod) -> Timestamp {
        self.engine.stuck_from(pending)
    }

    pub fn diagnose(&mut self, pending: &PendingPod) -> PodReport {
        let diagnosis = self.engine.diagnose(pending);
        self.report(pending, diagnosis)
    }

    /// The first pod's report, with fixes that are sized for each of these pods and the number of its like.
    pub fn diagnose_for_all(&mut self, crowd: &[(&'c PendingPod, usize)]) -> Option<PodReport> {
        let diagnosis = self.engine.diagnose_for_all(crowd)?;
        let report = self.report(crowd[0].0, diagnosis);
        self.engine.dismiss_crowd();
        Some(report)
    }

    fn report(&mut self, pending: &PendingPod, PodDiagnosis { shared, expires }: PodDiagnosis) -> PodReport {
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

    /// Every stuck pod's report, in order of namespace and name.
    pub fn diagnose_all(&mut self, wanted: impl Fn(&PendingPod) -> bool) -> Vec<PodReport> {
        let now = self.world().clock.now();
        let pending = self.world().cluster.pending.values().map(Box::as_ref).filter(|pending| wanted(pending));
        let stuck: Vec<&PendingPod> = pending.filter(|pending| self.stuck_from(pending) <= now).collect();
        stuck.into_iter().map(|pending| self.diagnose(pending)).collect()
    }
}
