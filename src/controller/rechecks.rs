//! Decides when stuck pods are evaluated again for changes to other objects. After a quiet time that is at once. Under
//! constant churn each pass waits in proportion to what the last one cost, which caps the CPU that churn can take.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::ledger::{Ledger, Pending};
use crate::name::Name;

/// How many times its cost a pass waits, after a change that may alter an answer.
const REST: u32 = 4;
const LONGEST_SHARED_REST: Duration = Duration::from_secs(30);
/// How many times its cost a pass waits after a change to free room and counts, which rarely alters one.
const REST_AFTER_LOAD: u32 = 100;
const LEAST_REST_AFTER_LOAD: Duration = Duration::from_secs(3);

/// The pods that a change most likely touches.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Scope {
    Pool(Name),
    Namespace(Name),
}

impl Scope {
    fn of(pending: &Pending) -> impl Iterator<Item = Self> {
        pending.pool.clone().map(Self::Pool).into_iter().chain([Self::Namespace(pending.workload.namespace.clone())])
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

    pub fn queue_due(&mut self, ledger: &mut Ledger, now: Instant, time: Timestamp) {
        self.resting_until.retain(|_, until| *until > now);
        let due = self.touched.extract_if(|scope| !self.resting_until.contains_key(scope));
        let mut costs: HashMap<Scope, Duration> = due.map(|scope| (scope, Duration::ZERO)).collect();
        if !costs.is_empty() {
            ledger.requeue(true, time, |pending| Scope::of(pending).any(|scope| costs.contains_key(&scope)));
            for (_, pending) in ledger.stuck().filter(|(_, pending)| !pending.is_costly()) {
                Scope::of(pending).for_each(|scope| _ = costs.entry(scope).and_modify(|cost| *cost += pending.cost));
            }
            costs.retain(|_, cost| !cost.is_zero());
            // The scopes that are busy at one time share one allowance.
            let busy = (self.resting_until.len() + costs.len()) as u32;
            let rest = |cost: Duration| (cost * REST * busy).min(LONGEST_SHARED_REST).max(cost * REST);
            self.resting_until.extend(costs.into_iter().map(|(scope, cost)| (scope, now + rest(cost))));
        }
        if ledger.sweep.is_empty() && self.sweep_due().is_some_and(|due| due <= now) {
            (self.is_all_touched, self.is_load_touched) = (false, false);
            (self.sweep_ended, self.sweep_cost) = (now, Duration::ZERO);
            ledger.requeue(false, time, |_| true);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::ledger::Fingerprint;
    use super::*;
    use crate::cluster::WorkloadId;
    use crate::objects::Key;

    #[test]
    fn a_busy_pool_rests_between_passes_and_a_costly_pod_holds_up_no_other() {
        let (start, mut ledger) = (Instant::now(), Ledger::default());
        for (name, pool, millis) in [("slow", "a", 100), ("quick", "b", 1), ("costly", "b", 1000)] {
            let key = Key::new(&"shop".into(), &name.into());
            ledger.track(
                &key,
                &name.into(),
                WorkloadId { namespace: "shop".into(), kind: "Pod".into(), name: name.into() },
            );
            let pending = ledger.pending_mut(&key).unwrap();
            (pending.pool, pending.cost) = (Some(pool.into()), Duration::from_millis(millis));
            pending.stuck = Some(Fingerprint { headline: 0, shared: 0, details: 0 });
        }
        ledger.urgent = Default::default();
        let mut rechecks = Rechecks::new(start);
        let queued_at = |millis: u64| {
            let since = Duration::from_millis(millis);
            ["a", "b"].into_iter().for_each(|pool| rechecks.touch(Scope::Pool(pool.into())));
            ledger.ring_alarms(Timestamp::UNIX_EPOCH + since);
            rechecks.queue_due(&mut ledger, start + since, Timestamp::UNIX_EPOCH + since);
            let mut names: Vec<String> =
                std::iter::from_fn(|| ledger.urgent.pop()).map(|pod| pod.name.to_string()).collect();
            names.sort();
            names.join(" ")
        };
        assert_eq!([0, 700, 900, 100_000].map(queued_at), ["quick slow", "quick", "quick slow", "costly quick slow"]);
    }
}
