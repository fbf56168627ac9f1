//! Takes the writes that are due, as fast as the rate allows.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use jiff::Timestamp;

use super::evaluate::{Evaluator, SharedPart};
use crate::controller::bucket::Bucket;
use crate::controller::entry::{Fingerprint, Need};
use crate::controller::history::Standing;
use crate::controller::input::WriteOutcome;
use crate::controller::queue::Lane;
use crate::controller::stored;
use crate::controller::worklist::Worklist;
use crate::controller::writer::Writer;
use crate::explain::{Explainer, Explanation, PodReport};
use crate::objects::Key;
use crate::sources::backoff::Backoff;

const MOST_UNDER_WAY: usize = 64;
const MOST_WHOLE_ANSWERS: usize = 1024;
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

pub(super) struct Publisher {
    writer: Writer,
    tokens: Bucket,
    /// A refresh takes one of these too, so that details never use up the rate.
    refresh_tokens: Bucket,
    writes_under_way: usize,
    /// All writes pause while the API server is unavailable.
    paused_until: Instant,
    backoff: Backoff,
    /// Whole answers by the fingerprint of their cheap part, so that fixes are searched once for each shape.
    whole_answers: HashMap<u64, Arc<Explanation>>,
    /// Of the shared fixes in those.
    cures_revision: u64,
    /// Until every pod has been evaluated, a fix is sized for too few.
    pub may_refresh: bool,
}

impl Publisher {
    pub(super) fn new(writer: Writer, writes_per_second: u32) -> Self {
        Self {
            writer,
            tokens: Bucket::new(writes_per_second),
            refresh_tokens: Bucket::new(writes_per_second.div_ceil(5)),
            writes_under_way: 0,
            paused_until: Instant::now(),
            backoff: Backoff::up_to(LONGEST_PAUSE),
            whole_answers: HashMap::default(),
            cures_revision: 0,
            may_refresh: false,
        }
    }

    pub(super) fn can_publish(&mut self, worklist: &Worklist) -> bool {
        let can_refresh = self.may_refresh && !worklist.refreshes.is_empty() && self.refresh_tokens.has_token();
        let has_room = self.writes_under_way < MOST_UNDER_WAY && Instant::now() >= self.paused_until;
        (!worklist.writes.is_empty() || can_refresh) && has_room && self.tokens.has_token()
    }

    pub(super) fn publish(
        &mut self,
        evaluator: &mut Evaluator,
        explainer: &mut Explainer,
        until: Instant,
        now: Timestamp,
    ) {
        let mut shared_part = SharedPart::default();
        while self.can_publish(&evaluator.worklist) && Instant::now() < until {
            let Some(key) = evaluator.worklist.writes.pop().or_else(|| evaluator.worklist.refreshes.pop()) else {
                break;
            };
            let began = Instant::now();
            match evaluator.worklist.need(&key, now) {
                Need::Write | Need::Refresh => self.publish_pod(evaluator, explainer, &key, &mut shared_part, now),
                Need::Delete => self.delete(&mut evaluator.worklist, &key, now),
                Need::Nothing | Need::Wait(_) => {}
            }
            evaluator.worklist.writes.charge(&key.namespace, began.elapsed());
        }

        if evaluator.worklist.writes_due() == 0 {
            self.forget_answers();
        }
    }

    pub(super) fn forget_answers(&mut self) {
        self.whole_answers.clear();
    }

    fn publish_pod(
        &mut self,
        evaluator: &mut Evaluator,
        explainer: &mut Explainer,
        key: &Key,
        shared_part: &mut SharedPart,
        now: Timestamp,
    ) {
        if let Some((report, fingerprint)) = self.as_its_replicas(evaluator, explainer, key) {
            return self.write(evaluator, explainer, &report, fingerprint, now);
        }

        let evaluated = evaluator.evaluate_pod(explainer, key, shared_part, now);
        let is_still_due = matches!(evaluator.worklist.need(key, now), Need::Write | Need::Refresh);
        if let Some((report, fingerprint)) = evaluated.filter(|_| is_still_due) {
            let report = self.with_fixes(evaluator, explainer, report, fingerprint.shared, now);
            self.write(evaluator, explainer, &report, fingerprint, now);
        }
    }

    /// Workloads take turns at writing, so without this each write in a storm would evaluate its shape anew.
    fn as_its_replicas(
        &self,
        Evaluator { worklist, cures, .. }: &Evaluator,
        explainer: &Explainer,
        key: &Key,
    ) -> Option<(PodReport, Fingerprint)> {
        let cluster = explainer.world().cluster;
        let tracked = worklist.entries.get(key)?.pending.as_ref()?;
        let fingerprint = tracked.stuck.filter(|_| !worklist.to_evaluate[Lane::Urgent].contains(key))?;
        let answer =
            self.whole_answers.get(&fingerprint.shared).filter(|_| self.cures_revision == cures.revision)?.clone();
        Some((PodReport::new(cluster, cluster.waiter(key)?, tracked.workload.clone(), answer, None), fingerprint))
    }

    fn with_fixes(
        &mut self,
        evaluator: &mut Evaluator,
        explainer: &mut Explainer,
        mut report: PodReport,
        shared: u64,
        now: Timestamp,
    ) -> PodReport {
        evaluator.add_fixes(explainer, &mut report, now);
        if self.whole_answers.len() >= MOST_WHOLE_ANSWERS || self.cures_revision != evaluator.cures.revision {
            self.whole_answers.clear();
        }
        self.cures_revision = evaluator.cures.revision;
        self.whole_answers.insert(shared, report.explanation.clone());
        report
    }

    fn write(
        &mut self,
        evaluator: &mut Evaluator,
        explainer: &Explainer,
        report: &PodReport,
        fingerprint: Fingerprint,
        now: Timestamp,
    ) {
        let (incident, has_real_cause) = evaluator.standing_of(&report.pod);
        let Some(entry) = evaluator.worklist.entries.get_mut(&report.pod) else { return };
        let Some(pending) = &mut entry.pending else { return };
        let mut resource = report.to_resource();
        resource.status.iter_mut().for_each(|status| status.incident = incident.as_ref().map(ToString::to_string));
        let content = stored::content(&resource);
        let is_news = entry.stored.as_ref().is_none_or(|stored| stored.headline != fingerprint.headline)
            || pending.settled.is_some_and(|(settled, _)| settled.mistake != fingerprint.mistake);
        (pending.settled, pending.settled_at, pending.incident) = (Some((fingerprint, content)), now, incident);
        pending.new_fix_due = None;

        if let Some(status) = &resource.status {
            evaluator.history.note(
                explainer.world().cluster,
                report,
                status,
                Standing { is_news, has_real_cause },
                now,
            );
        }

        match &entry.stored {
            Some(stored) if stored.content == content => return,
            Some(stored) => stored.prepare_update(&mut resource, now),
            None => {}
        }
        let sent = self.writer.put(report.pod.clone(), resource);
        if sent.is_ok() && !is_news {
            self.refresh_tokens.take();
        }
        self.start_write(&mut evaluator.worklist, &report.pod, sent, now);
    }

    fn delete(&mut self, worklist: &mut Worklist, key: &Key, now: Timestamp) {
        let Some(stored) = worklist.entries.get(key).and_then(|entry| entry.stored.as_ref()) else { return };
        let sent = self.writer.delete(key.clone(), stored.uid.clone());
        self.start_write(worklist, key, sent, now);
    }

    /// A write that was put off uses up none of the rate.
    fn start_write(&mut self, worklist: &mut Worklist, key: &Key, sent: Result<(), Timestamp>, now: Timestamp) {
        let Some(entry) = worklist.entries.get_mut(key) else { return };
        if let Err(until) = sent {
            entry.postpone_write(until);
            return worklist.review(key, now);
        }
        entry.is_being_written = true;
        self.tokens.take();
        self.writes_under_way += 1;
    }

    pub(super) fn end_write(&mut self, worklist: &mut Worklist, key: &Key, outcome: WriteOutcome, now: Timestamp) {
        self.writes_under_way -= 1;
        let has_failed = matches!(outcome, WriteOutcome::Refused | WriteOutcome::Unavailable);
        if let Some(entry) = worklist.entries.get_mut(key) {
            entry.end_write(has_failed, now);
        }
        if !has_failed {
            self.backoff.reset();
        }

        match outcome {
            WriteOutcome::Stored(stored) => worklist.observe_own_write(key, stored, now),
            WriteOutcome::Gone(uid) => worklist.observe_deletion(key, uid.as_deref(), now),
            // Writes that were under way together fail together, and count as one failure.
            WriteOutcome::Unavailable if Instant::now() >= self.paused_until => {
                self.paused_until = Instant::now() + self.backoff.next_pause();
            }
            WriteOutcome::Unavailable | WriteOutcome::Refused => {}
        }
        worklist.review(key, now);
    }
}
