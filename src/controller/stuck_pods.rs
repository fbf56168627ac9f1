//! Who is stuck and since when, for each pod and each workload. The metrics are read from here.

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};

use super::digest::digest;
use crate::api::{Reason, State};
use crate::cluster::{WorkloadClock, WorkloadId};
use crate::engine::CauseKey;
use crate::name::Name;
use crate::objects::Key;

/// A workload whose pods are stuck again within this time is in the same trouble as before.
const LONGEST_GAP: SignedDuration = SignedDuration::from_mins(10);

/// On its way to a node, a pod may seem unjudged, unexplained or unserved for this long.
pub const PASSING: SignedDuration = SignedDuration::from_secs(45);

#[derive(Clone, PartialEq)]
pub struct StuckPod {
    pub workload: WorkloadId,
    pub reason: Reason,
    /// The last real cause, which is what the wait is finally put down to.
    pub cause: Reason,
    /// It stays while the pod recovers.
    pub incident: Option<CauseKey>,
    pub is_recovering: bool,
    /// Since when its reason has been one that healthy pods pass through too.
    pub vague_since: Option<Timestamp>,
    pub priority: i64,
    /// A hash of the diagnosis that it shares with its replicas.
    pub said: u64,
    pub pool: Name,
    pub since: Timestamp,
    pub has_diagnosis: bool,
    /// Where it stands in for this many pods that a workload lacks.
    pub missing: Option<u32>,
}

fn is_real(reason: Reason) -> bool {
    reason.state() != State::Waiting && reason != Reason::Unknown
}

impl StuckPod {
    pub fn new(workload: WorkloadId, key: CauseKey, since: Timestamp) -> Self {
        Self {
            reason: key.reason,
            cause: key.reason,
            incident: Some(key),
            is_recovering: false,
            vague_since: None,
            priority: 0,
            said: 0,
            pool: Name::default(),
            has_diagnosis: true,
            missing: None,
            workload,
            since,
        }
    }

    /// Whether its present reason is what holds it.
    pub fn has_real_cause(&self) -> bool {
        is_real(self.reason) && !self.is_recovering
    }

    fn held_by(&self) -> Option<&CauseKey> {
        self.incident.as_ref().filter(|_| !self.is_recovering)
    }

    fn follow(&mut self, old: Option<&Self>, now: Timestamp) {
        let earlier = old.map(|old| old.cause).filter(|cause| is_real(*cause));
        let follows_another = earlier.is_some_and(|cause| cause != self.reason);
        let is_vague = matches!(self.reason, Reason::Unknown | Reason::NotSeenByScheduler)
            || (self.reason == Reason::ProvisionerSilent && follows_another);
        self.vague_since = is_vague.then(|| old.map_or(self.since, |old| old.vague_since.unwrap_or(now)));
        self.is_recovering =
            self.reason.state() == State::Waiting || self.vague_since.is_some_and(|since| now < since + PASSING);
        if self.is_recovering {
            self.incident = old.and_then(|old| old.incident.clone());
        }
        if !self.has_real_cause() {
            self.cause = earlier.unwrap_or(self.reason);
        }
    }

    /// A gated or queued pod is held on purpose, and one that is not made is not Pending.
    fn counts(&self) -> bool {
        self.missing.is_none() && !self.reason.is_before_scheduling()
    }
}

pub struct StuckWorkload {
    pub pods: usize,
    pub since: Timestamp,
    clear_since: Option<Timestamp>,
}

#[derive(Default)]
pub struct StuckPods {
    pub pods: HashMap<Key, StuckPod>,
    pub workloads: HashMap<WorkloadId, StuckWorkload>,
    /// For each cause, the sum of what is said of the pods that it holds.
    said: HashMap<CauseKey, u64>,
}

impl StuckPods {
    /// Returns the entry that it replaces.
    pub fn set(&mut self, pod: &Key, mut stuck: StuckPod, now: Timestamp) -> Option<StuckPod> {
        // Counted before the old entry goes, so that the workload is never clear in between.
        if stuck.counts() {
            self.count_in_workload(&stuck);
        }
        let old = self.remove(pod, now);
        stuck.follow(old.as_ref(), now);
        self.tally(&stuck, u64::wrapping_add);
        self.pods.insert(pod.clone(), stuck);
        old
    }

    fn tally(&mut self, stuck: &StuckPod, combine: fn(u64, u64) -> u64) {
        let Some(key) = stuck.held_by() else { return };
        match combine(self.said_of(key), digest(stuck.said)) {
            0 => self.said.remove(key),
            sum => self.said.insert(key.clone(), sum),
        };
    }

    /// It changes whenever the cause's pods or their diagnoses do, and is 0 without any.
    pub fn said_of(&self, key: &CauseKey) -> u64 {
        self.said.get(key).copied().unwrap_or_default()
    }

    pub fn held_by(&self, key: &CauseKey) -> impl Iterator<Item = &Key> {
        self.pods.iter().filter(move |(_, stuck)| stuck.held_by() == Some(key)).map(|(pod, _)| pod)
    }

    fn count_in_workload(&mut self, stuck: &StuckPod) {
        let fresh = || StuckWorkload { pods: 0, since: stuck.since, clear_since: None };
        let workload = self.workloads.entry(stuck.workload.clone()).or_insert_with(fresh);

        let gap = workload.clear_since.take().map(|cleared| stuck.since.duration_since(cleared));
        if gap.is_some_and(|gap| gap >= LONGEST_GAP) {
            *workload = fresh();
        }
        workload.pods += 1;
        workload.since = workload.since.min(stuck.since);
    }

    pub fn remove(&mut self, pod: &Key, now: Timestamp) -> Option<StuckPod> {
        let stuck = self.pods.remove(pod)?;
        self.tally(&stuck, u64::wrapping_sub);
        if let Some(waiting) = self.workloads.get_mut(&stuck.workload).filter(|_| stuck.counts()) {
            waiting.pods -= 1;
            waiting.clear_since = (waiting.pods == 0).then_some(now);
        }
        Some(stuck)
    }

    /// Takes over the clocks that an earlier run or the leader saved.
    pub fn restore(&mut self, clocks: Vec<WorkloadClock>, now: Timestamp) {
        for WorkloadClock { workload, since, clear_since } in clocks {
            let waiting = self.workloads.entry(workload).or_insert(StuckWorkload {
                pods: 0,
                since,
                clear_since: clear_since.or(Some(now)),
            });
            if clear_since.is_none_or(|cleared| waiting.since.duration_since(cleared) < LONGEST_GAP) {
                waiting.since = waiting.since.min(since);
            }
        }
    }

    /// The clocks worth saving. Those whose gap has grown too long are forgotten.
    pub fn clocks(&mut self, now: Timestamp) -> Vec<WorkloadClock> {
        self.workloads
            .retain(|_, waiting| waiting.clear_since.is_none_or(|cleared| now.duration_since(cleared) < LONGEST_GAP));
        let clock = |(workload, waiting): (&WorkloadId, &StuckWorkload)| WorkloadClock {
            workload: workload.clone(),
            since: waiting.since,
            clear_since: waiting.clear_since,
        };
        self.workloads.iter().map(clock).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Subject;

    fn stuck(reason: Reason, since: Timestamp) -> StuckPod {
        let workload = WorkloadId { namespace: "shop".into(), kind: "Deployment".into(), name: "web".into() };
        StuckPod::new(workload, CauseKey { reason, subject: Subject::Cluster }, since)
    }

    #[test]
    fn the_cause_and_the_incident_outlast_recovery_and_give_way_to_a_lasting_silence() {
        use Reason::*;
        let (pod, mut stuck_pods) = (Key::default(), StuckPods::default());
        let mut after = |reason, second| {
            stuck_pods.set(&pod, stuck(reason, Timestamp::UNIX_EPOCH), Timestamp::from_second(second).unwrap());
            (stuck_pods.pods[&pod].cause, stuck_pods.pods[&pod].incident.as_ref().map(|key| key.reason))
        };
        assert_eq!(after(NodeOnItsWay, 30), (NodeOnItsWay, None));
        assert_eq!(after(QuotaExceeded, 60), (QuotaExceeded, Some(QuotaExceeded)));
        for (reason, second) in [(ProvisionerSilent, 70), (NodeOnItsWay, 80), (Unknown, 200)] {
            assert_eq!(after(reason, second), (QuotaExceeded, Some(QuotaExceeded)));
        }
        assert_eq!(after(Unknown, 300), (QuotaExceeded, Some(Unknown)));
        assert_eq!(after(ProvisionerSilent, 310), (ProvisionerSilent, Some(ProvisionerSilent)));
    }

    #[test]
    fn a_workloads_clock_survives_replaced_pods_and_short_gaps_only() {
        let minute = |count: i64| Timestamp::from_second(count * 60).unwrap();
        let workload = stuck(Reason::Unknown, minute(0)).workload;
        let pod = Key::new(&"shop".into(), &"web-1".into());
        let mut stuck_pods = StuckPods::default();
        let mut since_after = |reason, from, until| {
            stuck_pods.set(&pod, stuck(reason, minute(from)), minute(from));
            let since = stuck_pods.workloads.get(&workload).map(|waiting| waiting.since);
            stuck_pods.remove(&pod, minute(until));
            since
        };
        assert_eq!(since_after(Reason::SchedulingGated, 0, 1), None);
        assert_eq!(since_after(Reason::QuotaExceeded, 2, 5), Some(minute(2)));
        assert_eq!(since_after(Reason::NodeOnItsWay, 14, 20), Some(minute(2)));
        assert_eq!(since_after(Reason::QuotaExceeded, 30, 31), Some(minute(30)));
    }
}
