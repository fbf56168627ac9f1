//! Who is stuck and since when, for each pod and each workload. The metrics are read from here.

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};

use crate::api::{Reason, State};
use crate::cluster::{WorkloadClock, WorkloadId};
use crate::name::Name;
use crate::objects::Key;

/// A workload whose pods are stuck again within this time is in the same trouble as before.
const LONGEST_GAP: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone)]
pub struct Row {
    pub workload: WorkloadId,
    pub reason: Reason,
    /// The last reason that was not merely waiting, which is what the wait is finally put down to.
    pub cause: Reason,
    pub pool: Name,
    pub since: Timestamp,
    pub has_diagnosis: bool,
}

impl Row {
    /// A gated pod is held on purpose, and pages no one.
    fn counts(&self) -> bool {
        self.reason != Reason::SchedulingGated
    }
}

pub struct Trouble {
    pub pods: usize,
    pub since: Timestamp,
    clear_since: Option<Timestamp>,
}

#[derive(Default)]
pub struct Board {
    pub rows: HashMap<Key, Row>,
    pub troubles: HashMap<WorkloadId, Trouble>,
}

impl Board {
    /// Returns the row that it replaces.
    pub fn set(&mut self, pod: &Key, mut row: Row, now: Timestamp) -> Option<Row> {
        if row.counts() {
            let fresh = || Trouble { pods: 0, since: row.since, clear_since: None };
            let trouble = self.troubles.entry(row.workload.clone()).or_insert_with(fresh);
            if trouble.clear_since.take().is_some_and(|cleared| row.since.duration_since(cleared) >= LONGEST_GAP) {
                *trouble = fresh();
            }
            trouble.pods += 1;
            trouble.since = trouble.since.min(row.since);
        }
        let old = self.remove(pod, now);
        if let Some(old) = old.as_ref().filter(|_| row.reason.state() == State::Waiting) {
            row.cause = if old.cause.state() == State::Waiting { row.reason } else { old.cause };
        }
        self.rows.insert(pod.clone(), row);
        old
    }

    pub fn remove(&mut self, pod: &Key, now: Timestamp) -> Option<Row> {
        let row = self.rows.remove(pod)?;
        if let Some(trouble) = self.troubles.get_mut(&row.workload).filter(|_| row.counts()) {
            trouble.pods -= 1;
            trouble.clear_since = (trouble.pods == 0).then_some(now);
        }
        Some(row)
    }

    /// Takes over the clocks that an earlier run or the leader saved.
    pub fn restore(&mut self, clocks: Vec<WorkloadClock>, now: Timestamp) {
        for WorkloadClock { workload, since, clear_since } in clocks {
            let trouble = self.troubles.entry(workload).or_insert(Trouble {
                pods: 0,
                since,
                clear_since: clear_since.or(Some(now)),
            });
            if clear_since.is_none_or(|cleared| trouble.since.duration_since(cleared) < LONGEST_GAP) {
                trouble.since = trouble.since.min(since);
            }
        }
    }

    /// The clocks worth saving. Those whose gap has grown too long are forgotten.
    pub fn clocks(&mut self, now: Timestamp) -> Vec<WorkloadClock> {
        self.troubles
            .retain(|_, trouble| trouble.clear_since.is_none_or(|cleared| now.duration_since(cleared) < LONGEST_GAP));
        let clock = |(workload, trouble): (&WorkloadId, &Trouble)| WorkloadClock {
            workload: workload.clone(),
            since: trouble.since,
            clear_since: trouble.clear_since,
        };
        self.troubles.iter().map(clock).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workloads_clock_survives_replaced_pods_and_short_gaps_only() {
        let minute = |count: i64| Timestamp::from_second(count * 60).unwrap();
        let workload = WorkloadId { namespace: "shop".into(), kind: "Deployment".into(), name: "web".into() };
        let pod = Key::new(&"shop".into(), &"web-1".into());
        let mut board = Board::default();
        let mut since_after = |reason, from, until| {
            let row = Row {
                workload: workload.clone(),
                reason,
                cause: reason,
                pool: Name::default(),
                since: minute(from),
                has_diagnosis: true,
            };
            board.set(&pod, row, minute(from));
            let since = board.troubles.get(&workload).map(|trouble| trouble.since);
            board.remove(&pod, minute(until));
            since
        };
        assert_eq!(since_after(Reason::SchedulingGated, 0, 1), None);
        assert_eq!(since_after(Reason::QuotaExceeded, 2, 5), Some(minute(2)));
        assert_eq!(since_after(Reason::NodeOnItsWay, 14, 20), Some(minute(2)));
        assert_eq!(since_after(Reason::QuotaExceeded, 30, 31), Some(minute(30)));
    }
}
