//! How many pods a workload's controller is trying to make, by its own counts.

use super::kind::Kind;
use super::meta::Conditions;
use super::workload::Workload;

impl Workload {
    /// Paused, suspended, finished or being deleted.
    fn is_at_rest(&self) -> bool {
        let is_ending =
            ["FailureTarget", "SuccessCriteriaMet"].iter().any(|end| self.status.conditions.true_since(end).is_some());
        self.is_over() || is_ending || self.spec.paused || self.metadata.is_deleting()
    }

    fn short_of_its_count(&self, kind: Kind) -> usize {
        let (spec, status, wanted) = (&self.spec, &self.status, self.spec.wanted_pods());
        let (wanted, made) = match kind {
            _ if self.is_at_rest() => (0, 0),
            Kind::Deployment => (wanted, status.replicas),
            Kind::StatefulSet => (wanted, status.replicas),
            Kind::DaemonSet => (status.desired_number_scheduled, status.current_number_scheduled),
            Kind::Job => {
                let until_one_succeeds = if status.succeeded > 0 { 0 } else { wanted };
                let left = spec.completions.map_or(until_one_succeeds, |all| all.saturating_sub(status.succeeded));
                (wanted.min(left), status.active.saturating_add(status.terminating))
            }
            _ => (0, 0),
        };
        wanted.saturating_sub(made) as usize
    }

    /// Such a StatefulSet makes a pod only once those of lower ordinals are ready.
    pub fn is_ordered_and_unready(&self, kind: Kind) -> bool {
        let is_ordered = kind == Kind::StatefulSet && self.spec.pod_management_policy != "Parallel";
        is_ordered && self.status.ready_replicas < self.status.replicas
    }

    /// None for a manifest, which no controller has counted.
    pub fn lacking(&self, kind: Kind) -> usize {
        let is_counted = self.status.observed_generation > 0 || self.status.start_time.is_some();
        if is_counted && !self.is_ordered_and_unready(kind) { self.short_of_its_count(kind) } else { 0 }
    }

    /// Given that a try was refused: those that it lacks, and the extra ones that its rollout waits for.
    pub fn lacking_when_refused(&self, kind: Kind) -> (usize, usize) {
        let (status, wanted) = (&self.status, self.spec.wanted_pods());
        let surge = match kind {
            _ if self.is_at_rest() => 0,
            Kind::CronJob => return (wanted as usize, 0),
            Kind::Deployment if status.conditions.named("ReplicaFailure").is_some() => {
                let allowed = wanted.saturating_add(self.spec.rollout_room().0).saturating_sub(status.replicas);
                allowed.max(1).min(wanted.saturating_sub(status.updated_replicas))
            }
            Kind::DaemonSet => u32::from(status.updated_number_scheduled < status.desired_number_scheduled),
            _ => 0,
        };
        (self.short_of_its_count(kind), surge as usize)
    }
}
