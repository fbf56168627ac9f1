//! Keeps each cause's shared fixes, so that all its diagnoses and its incident give the same ones.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};

use crate::controller::stuck_pods::StuckPods;
use crate::controller::worklist::Worklist;
use crate::engine::CauseKey;
use crate::explain::{Explainer, SharedFixes};
use crate::objects::Key;

/// How many times its cost a search is followed by rest.
const REST: u32 = 10;
/// A cause's diagnoses follow a new fix after this for each pod, or a tenth of the cause's age while pods still arrive.
const PER_POD: SignedDuration = SignedDuration::from_millis(500);
const DELAYS: [SignedDuration; 2] = [SignedDuration::from_secs(2), SignedDuration::from_mins(5)];

struct Cure {
    fixes: SharedFixes,
    /// Of the diagnoses that it was worked out from.
    said: u64,
    rests_until: Instant,
    since: Timestamp,
}

#[derive(Default)]
pub(super) struct Cures {
    by_cause: HashMap<CauseKey, Cure>,
    /// How often a fix has changed.
    pub revision: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Freshness {
    Exact,
    /// A costly search is not repeated at once.
    Recent,
}

/// What a search reads, and the diagnoses that a new fix outdates.
pub(super) struct Waiting<'a> {
    pub pods: &'a parking_lot::Mutex<StuckPods>,
    pub worklist: &'a mut Worklist,
}

impl Cures {
    pub fn of(
        &mut self,
        key: &CauseKey,
        freshness: Freshness,
        explainer: &mut Explainer,
        waiting: Waiting,
        now: Timestamp,
    ) -> SharedFixes {
        let (began, said) = (Instant::now(), waiting.pods.lock().said_of(key));
        if said == 0 {
            return SharedFixes::default();
        }
        let is_good = |cure: &&Cure| cure.said == said || (freshness == Freshness::Recent && began < cure.rests_until);
        if let Some(cure) = self.by_cause.get(key).filter(is_good) {
            return cure.fixes.clone();
        }

        let (cluster, pods): (_, Vec<Key>) =
            (explainer.world().cluster, waiting.pods.lock().held_by(key).cloned().collect());
        let pending = pods.iter().filter_map(|pod| cluster.waiter(pod));
        let fixes = catch_unwind(AssertUnwindSafe(|| explainer.shared_fixes(pending))).unwrap_or_else(|_| {
            tracing::error!("the search for fixes failed; please report it with `provdiag snapshot`");
            SharedFixes::default()
        });
        let rest: Duration = began.elapsed() * REST;
        let since = self.by_cause.get(key).map_or(now, |cure| cure.since);
        let before = self
            .by_cause
            .insert(key.clone(), Cure { fixes: fixes.clone(), said, rests_until: Instant::now() + rest, since });
        if before.is_some_and(|before| before.fixes != fixes) {
            self.revision += 1;
            let delay = PER_POD
                .saturating_mul(pods.len() as i32)
                .min(now.duration_since(since) / 10)
                .clamp(DELAYS[0], DELAYS[1]);
            pods.iter().for_each(|pod| waiting.worklist.outdate_fix(pod, delay, now));
        }
        fixes
    }

    pub fn forget_the_ended(&mut self, pods: &StuckPods) {
        self.by_cause.retain(|key, _| pods.said_of(key) != 0);
    }
}
