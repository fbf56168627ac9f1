//! For one pod: what we would say, what the API server holds, and so what is to be written when.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::stored::Stored;
use crate::cluster::WorkloadId;
use crate::name::Name;
use crate::sources::backoff::Backoff;

/// Counts and headroom are brought up to date no more often than this.
const DETAIL_INTERVAL: SignedDuration = SignedDuration::from_mins(5);
const LONGEST_RETRY: Duration = Duration::from_secs(120);

/// Many times what an ordinary pod takes on the largest cluster.
const COSTLY: Duration = Duration::from_millis(100);

/// What the latest evaluation of a stuck pod came to.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Fingerprint {
    pub headline: u64,
    /// Of the cause, where it lies in a manifest. Whoever mends one mistake should see the next at once.
    pub mistake: u64,
    /// Of what the pod shares with its replicas.
    pub shared: u64,
    pub details: u64,
}

pub struct Pending {
    pub uid: Name,
    pub workload: WorkloadId,
    pub is_evaluated: bool,
    /// It stands in for a workload's pods, and a change elsewhere can make it stuck.
    pub is_stand_in: bool,
    /// `None` until the pod has waited long enough.
    pub stuck: Option<Fingerprint>,
    pub pool: Option<Name>,
    /// Nothing in its own spec or in the pool's is in the way.
    pub is_admitted: bool,
    /// What its latest evaluation took.
    pub cost: Duration,
    pub is_over_cap: bool,
    /// The evaluation that the stored object is known to reflect, and the content that it then has.
    pub settled: Option<(Fingerprint, u64)>,
    pub settled_at: Timestamp,
    /// The incident that it then named.
    pub incident: Option<Name>,
    /// When it is written again, because the fix for its cause has changed.
    pub new_fix_due: Option<Timestamp>,
    pub recheck_at: Option<Timestamp>,
}

impl Pending {
    pub fn new(uid: Name, workload: WorkloadId) -> Self {
        Self {
            uid,
            workload,
            is_evaluated: false,
            is_stand_in: false,
            stuck: None,
            pool: None,
            is_admitted: false,
            cost: Duration::ZERO,
            is_over_cap: false,
            settled: None,
            settled_at: Timestamp::UNIX_EPOCH,
            incident: None,
            new_fix_due: None,
            recheck_at: None,
        }
    }

    /// Such a pod is evaluated again on a clock of its own, or everyone's passes would have to rest for it.
    pub fn is_costly(&self) -> bool {
        self.cost > COSTLY
    }
}

#[derive(Default)]
pub struct Entry {
    pub pending: Option<Pending>,
    pub stored: Option<Stored>,
    pub is_being_written: bool,
    /// Boxed, since few entries have one.
    retry: Option<Box<Retry>>,
    pub write_at: Option<Timestamp>,
}

/// When a write that failed is tried again.
struct Retry {
    at: Timestamp,
    backoff: Backoff,
}

#[derive(PartialEq)]
pub enum Need {
    Nothing,
    Write,
    /// A write that changes only details, and gives way to all others.
    Refresh,
    Delete,
    Wait(Timestamp),
}

impl Entry {
    pub fn need(&self, now: Timestamp) -> Need {
        let need = match (&self.pending, &self.stored) {
            _ if self.is_being_written => Need::Nothing,
            (Some(pending), _) if !pending.is_evaluated => Need::Nothing,
            (Some(pending @ Pending { stuck: Some(fingerprint), is_over_cap: false, .. }), stored) => {
                need_of_stuck(pending, *fingerprint, stored.as_ref(), now)
            }
            (_, Some(_)) => Need::Delete,
            (_, None) => Need::Nothing,
        };

        match &self.retry {
            Some(retry) if retry.at > now && need != Need::Nothing => Need::Wait(retry.at),
            _ => need,
        }
    }

    pub fn postpone_write(&mut self, until: Timestamp) {
        self.retry.get_or_insert_with(|| Box::new(Retry { at: until, backoff: Backoff::up_to(LONGEST_RETRY) })).at =
            until;
    }

    pub fn end_write(&mut self, has_failed: bool, now: Timestamp) {
        self.is_being_written = false;
        let earlier = self.retry.take();
        if has_failed {
            let mut backoff = earlier.map_or_else(|| Backoff::up_to(LONGEST_RETRY), |retry| retry.backoff);
            self.retry = Some(Box::new(Retry { at: now + backoff.next_pause(), backoff }));
        }
    }
}

fn need_of_stuck(pending: &Pending, fingerprint: Fingerprint, stored: Option<&Stored>, now: Timestamp) -> Need {
    let Some(stored) = stored else { return Need::Write };
    let still_settled = pending.settled.filter(|(_, content)| stored.content == *content);

    match still_settled {
        Some((settled, _)) if settled == fingerprint && pending.new_fix_due.is_none() => Need::Nothing,
        Some((settled, _)) if (settled.headline, settled.mistake) == (fingerprint.headline, fingerprint.mistake) => {
            let due = pending.new_fix_due.unwrap_or(pending.settled_at + DETAIL_INTERVAL);
            if due > now { Need::Wait(due) } else { Need::Refresh }
        }
        None if stored.headline == fingerprint.headline && stored.pod_uid == pending.uid => Need::Refresh,
        _ => Need::Write,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failing_write_waits_longer_each_time_until_one_succeeds() {
        let workload = WorkloadId { namespace: "shop".into(), kind: "Pod".into(), name: "web".into() };
        let stuck = Some(Fingerprint::default());
        let pending = Pending { is_evaluated: true, stuck, ..Pending::new("uid".into(), workload) };
        let (mut entry, now) = (Entry { pending: Some(pending), ..Entry::default() }, Timestamp::UNIX_EPOCH);

        let retries = [true, true, true, false, true].map(|has_failed| {
            entry.end_write(has_failed, now);
            if let Need::Wait(until) = entry.need(now) { until } else { now }
        });
        let [first, second, third, after_success, afresh] = retries;
        assert!(now < first && first < second && second < third, "{retries:?}");
        assert!(after_success == now && afresh < second, "{retries:?}");
    }
}
