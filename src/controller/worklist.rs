//! An entry for each pending pod and stored diagnosis, with the queues and alarms that say whose turn is next.

use std::collections::BTreeSet;

use foldhash::HashMap;
use jiff::{RoundMode, SignedDuration, Timestamp, TimestampRound, Unit};

use super::entry::{Entry, Need, Pending};
use super::listed_keys::ListedKeys;
use super::queue::{FairQueue, Lane, Lanes};
use super::stored::Stored;
use crate::cluster::WorkloadId;
use crate::name::Name;
use crate::objects::Key;

/// How many times its cost a costly pod waits for its next evaluation.
const REST_OF_COSTLY: u32 = 100;
/// A recheck further off than this may come `SECONDS_BETWEEN_DISTANT` late.
const DISTANT: SignedDuration = SignedDuration::from_mins(5);
const SECONDS_BETWEEN_DISTANT: i64 = 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Alarm {
    Recheck,
    Write,
}

#[derive(Default)]
pub struct Worklist {
    /// Boxed, because a map keeps about half of its slots empty.
    pub entries: HashMap<Key, Box<Entry>>,
    pub to_evaluate: Lanes,
    pub writes: FairQueue,
    pub refreshes: FairQueue,
    /// While false nothing takes from those two queues, so nothing is put there.
    is_writing: bool,
    alarms: BTreeSet<(Timestamp, Alarm, Key)>,
}

impl Worklist {
    /// Notes a pending pod, new or changed, for evaluation.
    pub fn track(&mut self, key: &Key, uid: &Name, workload: WorkloadId) {
        self.to_evaluate[Lane::Urgent].push(&workload, key);
        let slot = &mut self.entries.entry(key.clone()).or_default().pending;
        match slot {
            Some(pending) => pending.workload = workload,
            None => *slot = Some(Pending::new(uid.clone(), workload)),
        }
    }

    pub fn untrack(&mut self, key: &Key, now: Timestamp) {
        self.recheck_at(key, None);
        if let Some(entry) = self.entries.get_mut(key) {
            entry.pending = None;
        }
        self.review(key, now);
    }

    pub fn pending(&self) -> impl Iterator<Item = (&Key, &Pending)> {
        self.entries.iter().filter_map(|(key, entry)| Some((key, entry.pending.as_ref()?)))
    }

    pub fn pending_mut(&mut self, key: &Key) -> Option<&mut Pending> {
        self.entries.get_mut(key)?.pending.as_mut()
    }

    pub fn stuck(&self) -> impl Iterator<Item = (&Key, &Pending)> {
        self.pending().filter(|(_, pending)| pending.stuck.is_some())
    }

    /// Queues the stuck pods that `wanted` picks for another evaluation.
    pub fn requeue(&mut self, lane: Lane, now: Timestamp, mut wanted: impl FnMut(&Pending) -> bool) {
        for (key, entry) in &mut self.entries {
            let Some(pending) = entry
                .pending
                .as_mut()
                .filter(|pending| (pending.stuck.is_some() || pending.is_stand_in) && wanted(pending))
            else {
                continue;
            };
            if pending.is_costly() {
                let due = pending.recheck_at.into_iter().chain([now + pending.cost * REST_OF_COSTLY]).min();
                reset(&mut self.alarms, Alarm::Recheck, key, &mut pending.recheck_at, due);
            } else {
                self.to_evaluate[lane].push(&pending.workload, key);
            }
        }
    }

    pub fn need(&self, key: &Key, now: Timestamp) -> Need {
        self.entries.get(key).map_or(Need::Nothing, |entry| entry.need(now))
    }

    pub fn writes_due(&self) -> usize {
        self.writes.len() + self.refreshes.len()
    }

    pub fn is_writing(&self) -> bool {
        self.is_writing
    }

    pub fn set_writing(&mut self, is_writing: bool, now: Timestamp) {
        if self.is_writing != is_writing {
            self.is_writing = is_writing;
            self.rebuild_write_queues(now);
        }
    }

    /// Where pods come and go faster than we write, the queues' ends are never reached, and fill with pods long gone.
    pub fn purge_departed(&mut self, now: Timestamp) {
        if self.writes_due() > 3 * self.entries.len() {
            self.rebuild_write_queues(now);
        }
    }

    fn rebuild_write_queues(&mut self, now: Timestamp) {
        (self.writes, self.refreshes) = Default::default();
        let keys: Vec<Key> = self.entries.keys().cloned().collect();
        keys.iter().for_each(|key| self.review(key, now));
    }

    /// Has the pod's diagnosis written again, no sooner than `delay` after its last write.
    pub fn outdate_fix(&mut self, key: &Key, delay: SignedDuration, now: Timestamp) {
        if let Some(pending) = self.pending_mut(key).filter(|pending| pending.settled.is_some()) {
            pending.new_fix_due = Some(pending.settled_at + delay);
            self.review(key, now);
        }
    }

    pub fn recheck_at(&mut self, key: &Key, time: Option<Timestamp>) {
        if let Some(pending) = self.entries.get_mut(key).and_then(|entry| entry.pending.as_mut()) {
            reset(&mut self.alarms, Alarm::Recheck, key, &mut pending.recheck_at, time);
        }
    }

    /// Takes note of a stored object. A watch can still deliver what came before our own last write.
    pub fn observe(&mut self, key: &Key, stored: Stored, now: Timestamp) {
        let known = &mut self.entries.entry(key.clone()).or_default().stored;
        if !known.as_ref().is_some_and(|known| known.uid == stored.uid && known.generation > stored.generation) {
            *known = Some(stored);
        }
        self.review(key, now);
    }

    /// What the API server made of our write is as good as it gets. A webhook, or a CRD that lacks a newer field, would
    /// change the next write in the same way.
    pub fn observe_own_write(&mut self, key: &Key, stored: Stored, now: Timestamp) {
        if let Some((_, content)) = self.pending_mut(key).and_then(|pending| pending.settled.as_mut()) {
            *content = stored.content;
        }
        self.observe(key, stored, now);
    }

    pub fn observe_deletion(&mut self, key: &Key, uid: Option<&str>, now: Timestamp) {
        if let Some(entry) = self.entries.get_mut(key) {
            entry.stored.take_if(|stored| uid.is_none_or(|uid| *stored.uid == *uid));
        }
        self.review(key, now);
    }

    /// Whatever a complete list of the diagnoses lacks has been deleted.
    pub fn observe_list(&mut self, listed: &ListedKeys, now: Timestamp) {
        let is_gone = |key: &&Key| !listed.contains(&key.namespace, &key.name);
        let gone: Vec<Key> = self.entries.keys().filter(is_gone).cloned().collect();
        gone.iter().for_each(|key| self.observe_deletion(key, None, now));
    }

    /// Queues the entry's write, sets an alarm for it, or forgets an entry that has nothing left.
    pub fn review(&mut self, key: &Key, now: Timestamp) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        let need = entry.need(now);
        let write_at = if let Need::Wait(until) = need { Some(until) } else { None };
        reset(&mut self.alarms, Alarm::Write, key, &mut entry.write_at, write_at);

        match (&entry.pending, need) {
            (_, Need::Write | Need::Refresh | Need::Delete) if !self.is_writing => {}
            (Some(pending), Need::Refresh) => self.refreshes.push(&pending.workload, key),
            (Some(pending), Need::Write | Need::Delete) => self.writes.push(&pending.workload, key),
            // A namespace's deletions take their turn as if they were one workload.
            (None, Need::Delete) => {
                let deletions =
                    WorkloadId { namespace: key.namespace.clone(), kind: Name::default(), name: Name::default() };
                self.writes.push(&deletions, key);
            }
            (None, _) if entry.stored.is_none() && !entry.is_being_written => drop(self.entries.remove(key)),
            _ => {}
        }
    }

    pub fn next_alarm(&self) -> Option<Timestamp> {
        self.alarms.first().map(|(time, ..)| *time)
    }

    pub fn ring_alarms(&mut self, now: Timestamp) {
        while self.next_alarm().is_some_and(|time| time <= now) {
            let Some((_, alarm, key)) = self.alarms.pop_first() else { break };
            match (alarm, self.entries.get_mut(&key).and_then(|entry| entry.pending.as_mut())) {
                (Alarm::Recheck, Some(pending)) => {
                    pending.recheck_at = None;
                    self.to_evaluate[Lane::Urgent].push(&pending.workload, &key);
                }
                _ => self.review(&key, now),
            }
        }
    }

    /// Shares `cap` diagnoses in turn between namespaces, then workloads. Pods that have one keep it if they can.
    pub fn share_cap(&mut self, cap: usize, now: Timestamp) {
        let left_out = self.beyond_cap(cap);
        let has_changed = |(key, pending): &(&Key, &Pending)| pending.is_over_cap != left_out.contains(key);
        let changed: Vec<Key> = self.stuck().filter(has_changed).map(|(key, _)| key.clone()).collect();

        for key in changed {
            if let Some(pending) = self.pending_mut(&key) {
                pending.is_over_cap = !pending.is_over_cap;
            }
            self.review(&key, now);
        }
    }

    /// The stuck pods that are still queued once `cap` of them have had their turn.
    fn beyond_cap(&self, cap: usize) -> FairQueue {
        let (mut stuck, mut turns): (Vec<_>, _) = (self.stuck().collect(), FairQueue::default());
        if stuck.len() <= cap {
            return turns;
        }

        // Each workload's pods go in with the stored ones first, and workloads with a stored one end up in front.
        stuck.sort_by_cached_key(|(key, _)| (self.entries[*key].stored.is_none(), *key));
        let mut by_workload: Vec<Vec<(&Key, &Pending)>> = Vec::new();
        let mut positions: HashMap<&WorkloadId, usize> = HashMap::default();
        for (key, pending) in stuck {
            let position = *positions.entry(&pending.workload).or_insert(by_workload.len());
            by_workload.resize_with(by_workload.len().max(position + 1), Vec::new);
            by_workload[position].push((key, pending));
        }
        by_workload.iter().rev().flatten().for_each(|(key, pending)| turns.push(&pending.workload, key));

        (0..cap).for_each(|_| drop(turns.pop()));
        turns
    }
}

/// Each pod's events grow stale at a second of their own. Rechecks that come together share a round, and replicas an answer.
pub fn gathered(due: Timestamp, now: Timestamp) -> Timestamp {
    let tick = TimestampRound::new().smallest(Unit::Second).increment(SECONDS_BETWEEN_DISTANT).mode(RoundMode::Ceil);
    if due.duration_since(now) > DISTANT { due.round(tick).unwrap_or(due) } else { due }
}

fn reset(
    alarms: &mut BTreeSet<(Timestamp, Alarm, Key)>,
    alarm: Alarm,
    key: &Key,
    slot: &mut Option<Timestamp>,
    time: Option<Timestamp>,
) {
    if let Some(old) = std::mem::replace(slot, time) {
        alarms.remove(&(old, alarm, key.clone()));
    }
    alarms.extend(time.map(|time| (time, alarm, key.clone())));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::controller::entry::Fingerprint;

    #[test]
    fn only_distant_rechecks_are_gathered_and_none_comes_early() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let due = [31, 299, 711, 719, 720, 721].map(|second| gathered(at(second), at(0)).as_second());
        assert_eq!(due, [31, 299, 720, 720, 720, 730]);
    }

    #[test]
    fn pods_that_leave_before_their_write_do_not_pile_up_in_the_queue() {
        let (mut worklist, now) = (Worklist::default(), Timestamp::UNIX_EPOCH);
        let key = |number: usize| Key::new(&"shop".into(), &number.to_string().into());
        worklist.set_writing(true, now);
        for number in 0..100 {
            let Key { namespace, name } = key(number);
            worklist.purge_departed(now);
            worklist.track(&key(number), &name, WorkloadId { namespace, kind: "Pod".into(), name: name.clone() });
            let pending = worklist.pending_mut(&key(number)).unwrap();
            (pending.is_evaluated, pending.stuck) = (true, Some(Fingerprint::default()));
            worklist.review(&key(number), now);
            if number > 0 {
                worklist.untrack(&key(number), now);
            }
        }
        assert!(worklist.writes_due() <= 4 && worklist.writes.contains(&key(0)));
    }
}
