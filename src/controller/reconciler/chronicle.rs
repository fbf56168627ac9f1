//! Takes the incidents' writes, one at a time, so that they never hold up a diagnosis for long.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::evaluate::Evaluator;
use crate::controller::incidents::{Incidents, Written};
use crate::controller::writer::Writer;
use crate::explain::Explainer;
use crate::sources::backoff::Backoff;

const MOST_PER_SECOND: u32 = 5;
/// How many times its cost a description is followed by rest.
const REST: u32 = 10;
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub(super) struct Chronicler {
    writer: Writer,
    interval: Duration,
    not_before: Timestamp,
    is_writing: bool,
    backoff: Backoff,
}

impl Chronicler {
    pub fn new(writer: Writer, writes_per_second: u32) -> Self {
        let interval = Duration::from_secs(1) / writes_per_second.min(MOST_PER_SECOND);
        Self {
            writer,
            interval,
            not_before: Timestamp::UNIX_EPOCH,
            is_writing: false,
            backoff: Backoff::up_to(LONGEST_PAUSE),
        }
    }

    pub fn next_due(&self, incidents: &Incidents) -> Option<Timestamp> {
        incidents.next_write().filter(|_| !self.is_writing).map(|due| due.max(self.not_before))
    }

    pub fn write_next(&mut self, evaluator: &mut Evaluator, explainer: &mut Explainer, now: Timestamp) {
        let began = Instant::now();
        let request = catch_unwind(AssertUnwindSafe(|| evaluator.next_incident_request(explainer, now)))
            .unwrap_or_else(|_| {
                tracing::error!("describing an incident failed; please report it with `provdiag snapshot`");
                None
            });
        self.is_writing = request.is_some();
        self.not_before = Timestamp::now() + (began.elapsed() * REST).max(self.interval);
        request.into_iter().for_each(|request| self.writer.write_incident(request));
    }

    pub fn end_write(&mut self, incidents: &mut Incidents, name: &str, outcome: Written, now: Timestamp) {
        self.is_writing = false;
        match outcome {
            Written::Failed => self.not_before = self.not_before.max(now + self.backoff.next_pause()),
            _ => self.backoff.reset(),
        }
        incidents.end_write(name, outcome);
    }
}
