//! Decides when stuck pods are evaluated again for changes to other objects. After a quiet time that is at once. Under
//! constant churn each pass waits in proportion to what the last one cost, which caps the CPU that churn can take.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::entry::Pending;
use super::queue::Lane;
use super::worklist::Worklist;
use crate::name::Name;

/// How many times its cost a pass waits, after a change that may alter an answer.
const REST: u32 = 4;
const LONGEST_SHARED_REST: Duration = Duration::from_secs(30);
/// How many times its cost a pass waits after a change to free room and counts, which rarely alters one.
const REST_AFTER_LOAD: u32 = 200;
const LEAST_REST_AFTER_LOAD: Duration = Duration::from_secs(3);

/// The pods that a change most likely touches.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Scope {
    Pool(Name),
    /// Those of a pool's pods that only wait for it to add a node. A claim rarely matters to the others.
    Launches(Name),
    Namespace(Name),
}

impl Scope {
    fn of(pending: &Pending) -> impl Iterator<Item = Self> {
        let (pool, namespace) = (pending.pool.clone(), pending.workload.namespace.clone());
        let launches = pool.clone().filter(|_| pending.is_admitted).map(Self::Launches);
        [pool.map(Self::Pool), launches, Some(Self::Namespace(namespace))].into_iter().flatten()
    }
}

pub struct Rechecks {
    touched: HashSet<Scope>,
    resting_until: HashMap<Scope, Instant>,
    is_all_touched: bool,
    is_load_touched: bool,
    sweep_ended: Instant,
    sweep_cost: Duration,
}

impl Rechecks {
    pub fn new(now: Instant) -> Self {
        let (touched, resting_until, is_all_touched, is_load_touched, sweep_cost) = Default::default();
        Self { touched, resting_until, is_all_touched, is_load_touched, sweep_ended: now, sweep_cost }
    }

    pub fn touch(&mut self, scope: Scope) {
        self.touched.insert(scope);
    }

    pub fn touch_all(&mut self) {
        self.is_all_touched = true;
    }

    pub fn touch_load(&mut self) {
        self.is_load_touched = true;
    }

    pub fn note_sweep_turn(&mut self, took: Duration, now: Instant) {
        (self.sweep_ended, self.sweep_cost) = (now, self.sweep_cost + took);
    }

    fn sweep_due(&self) -> Option<Instant> {
        let rest = match (self.is_all_touched, self.is_load_touched) {
            (true, _) => self.sweep_cost * REST,
            (false, true) => LEAST_REST_AFTER_LOAD.max(self.sweep_cost * REST_AFTER_LOAD),
            (false, false) => return None,
        };
        Some(self.sweep_ended + rest)
    }

    pub fn next_due(&self, now: Instant) -> Option<Instant> {
        let scopes = self.touched.iter().map(|scope| self.resting_until.get(scope).copied().unwrap_or(now));
        scopes.chain(self.sweep_due()).min()
    }

    pub fn queue_due(&mut self, worklist: &mut Worklist, now: Instant, time: Timestamp) {
        self.resting_until.retain(|_, until| *until > now);
        let due = self.touched.extract_if(|scope| !self.resting_until.contains_key(scope));
        let mut costs: HashMap<Scope, Duration> = due.map(|scope| (scope, Duration::ZERO)).collect();
        if !costs.is_empty() {
            worklist.requeue(Lane::Urgent, time, |pending| {
                let (share, mut is_due) = (if pending.is_costly() { Duration::ZERO } else { pending.cost }, false);
                for scope in Scope::of(pending) {
                    is_due |= costs.get_mut(&scope).map(|cost| *cost += share).is_some();
                }
                is_due
            });
            costs.retain(|_, cost| !cost.is_zero());
            // The scopes that are busy at one time share one allowance.
            let busy = (self.resting_until.len() + costs.len()) as u32;
            let rest = |cost: Duration| (cost * REST * busy).min(LONGEST_SHARED_REST).max(cost * REST);
            self.resting_until.extend(costs.into_iter().map(|(scope, cost)| (scope, now + rest(cost))));
        }
        if worklist.to_evaluate[Lane::Sweep].is_empty() && self.sweep_due().is_some_and(|due| due <= now) {
            (self.is_all_touched, self.is_load_touched) = (false, false);
            (self.sweep_ended, self.sweep_cost) = (now, Duration::ZERO);
            worklist.requeue(Lane::Sweep, time, |_| true);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::WorkloadId;
    use crate::controller::entry::Fingerprint;
    use crate::objects::Key;

    /// Stuck pods, each with its pool and its cost in milliseconds.
    fn worklist_of(pods: &[(&str, &str, u64)]) -> Worklist {
        let mut worklist = Worklist::default();
        for &(name, pool, millis) in pods {
            let key = Key::new(&"shop".into(), &name.into());
            let workload = WorkloadId { namespace: "shop".into(), kind: "Pod".into(), name: name.into() };
            worklist.track(&key, &name.into(), workload);
            let pending = worklist.pending_mut(&key).unwrap();
            (pending.pool, pending.cost) = (Some(pool.into()), Duration::from_millis(millis));
            pending.stuck = Some(Fingerprint::default());
            pending.is_admitted = name != "misspelt";
        }
        worklist.to_evaluate = Default::default();
        worklist
    }

    /// For each of these times in milliseconds, the pods that are queued when these scopes are touched again.
    fn queued<const N: usize>(mut worklist: Worklist, scopes: &[Scope], times: [u64; N]) -> [String; N] {
        let start = Instant::now();
        let mut rechecks = Rechecks::new(start);
        times.map(Duration::from_millis).map(|since| {
            scopes.iter().for_each(|scope| rechecks.touch(scope.clone()));
            worklist.ring_alarms(Timestamp::UNIX_EPOCH + since);
            rechecks.queue_due(&mut worklist, start + since, Timestamp::UNIX_EPOCH + since);
            let pods = std::iter::from_fn(|| worklist.to_evaluate[Lane::Urgent].pop());
            let mut names: Vec<String> = pods.map(|pod| pod.name.to_string()).collect();
            names.sort();
            names.join(" ")
        })
    }

    #[test]
    fn a_busy_pool_rests_between_passes_and_a_costly_pod_holds_up_no_other() {
        let worklist = worklist_of(&[("slow", "a", 100), ("quick", "b", 1), ("costly", "b", 1000)]);
        assert_eq!(
            queued(worklist, &["a", "b"].map(|pool| Scope::Pool(pool.into())), [0, 700, 900, 100_000]),
            ["quick slow", "quick", "quick slow", "costly quick slow"]
        );
    }

    #[test]
    fn a_launch_does_not_wait_for_pods_that_their_own_spec_blocks() {
        let worklist = worklist_of(&[("misspelt", "a", 100), ("waiting", "a", 1), ("elsewhere", "b", 1)]);
        assert_eq!(queued(worklist, &[Scope::Launches("a".into())], [0, 1, 10]), ["waiting", "", "waiting"]);
    }
}
