//! What each input does to the model and the books.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use super::Reconciler;
use crate::cluster::Change;
use crate::controller::Input;
use crate::controller::rechecks::Scope;
use crate::controller::writer::Outcome;
use crate::objects::{Key, Object};
use crate::sources::arm::Coordinates;
use crate::sources::kubernetes::Source;
use crate::sources::watch::Update;

const LONGEST_PAUSE: Duration = Duration::from_secs(15);
const LONGEST_RETRY: SignedDuration = SignedDuration::from_mins(2);

impl Reconciler {
    pub(super) fn take(&mut self, input: Input, now: Timestamp) {
        let shared = self.books.shared.clone();
        match input {
            Input::Model(Source::Kind(kind), update) => {
                for change in self.intake.apply(&mut self.cluster, kind, update, &shared.metrics, now) {
                    self.note(change, now);
                }
            }
            Input::Model(_, update) => self.take_memory(update, now),
            Input::Diagnoses(update) => {
                let ledger = &mut self.books.ledger;
                let key = if let Update::Seen((key, _)) = &update { Some(key) } else { None };
                if let Some(was_listed) = self.intake.track(Source::Diagnoses, &update, key, &shared.metrics) {
                    let gone: Vec<Key> =
                        ledger.entries.keys().filter(|key| !was_listed(&key.namespace, &key.name)).cloned().collect();
                    gone.iter().for_each(|key| ledger.observe_deletion(key, None, now));
                }
                match update {
                    Update::Seen((key, stored)) => ledger.observe(&key, stored, now),
                    Update::Gone(identity) => ledger.observe_deletion(&identity.key(), Some(&identity.uid), now),
                    _ => {}
                }
            }
            Input::Azure(call, answer) => {
                shared.metrics.source_up.with_label_values(&[<&str>::from(call)]).set(answer.is_ok().into());
                self.azure.take_answer(call, answer, now);
                self.adopt_azure_data();
            }
            Input::AzureFiles(read) => {
                shared.metrics.source_up.with_label_values(&["azure-data"]).set(read.is_ok().into());
                match read {
                    Ok(data) => self.azure.take_files(*data),
                    Err(error) => {
                        tracing::warn!(error, "--azure-data cannot be read again, so what it held stays in use")
                    }
                }
                self.adopt_azure_data();
            }
            Input::Written(key, outcome) => self.take_outcome(&key, outcome, now),
            Input::Saved(succeeded) => self.saver.finished(succeeded),
            Input::Wake => self.saver.may_have_changed = true,
        }
    }

    fn note(&mut self, change: Change, now: Timestamp) {
        self.saver.may_have_changed |= !matches!(change, Change::Nothing | Change::Load);
        match change {
            Change::Nothing => {}
            Change::Load => self.books.rechecks.touch_load(),
            Change::Everything => self.books.rechecks.touch_all(),
            Change::Namespace(namespace) => self.books.rechecks.touch(Scope::Namespace(namespace)),
            Change::Pool(pool) => {
                self.books.rechecks.touch(Scope::Pool(pool));
                self.books.rechecks.touch_all();
            }
            Change::Launches(pool) => {
                self.books.rechecks.touch(Scope::Launches(pool));
                self.books.rechecks.touch_all();
            }
            Change::Pod(key) => {
                let current = self.cluster.pending.get(&key).map(|pending| &pending.pod.metadata);
                if self
                    .books
                    .ledger
                    .pending_mut(&key)
                    .is_some_and(|tracked| current.is_none_or(|meta| meta.uid != tracked.uid))
                {
                    self.books.end_wait(&key, self.cluster.placed.contains(&key), now);
                }
                match current {
                    Some(meta) => self.books.ledger.track(&key, &meta.uid, self.cluster.workload_of(meta)),
                    None => self.books.rechecks.touch_load(),
                }
            }
        }
    }

    fn take_memory(&mut self, update: Update<Result<Object, (Key, String)>>, now: Timestamp) {
        let shared = &self.books.shared;
        self.intake.track(Source::Memory, &update, None, &shared.metrics);
        match update {
            Update::Gone(_) => _ = self.saver.observe(None),
            Update::Seen(Ok(Object::ConfigMap(memory))) if self.saver.observe(Some(&memory.data.memory)) => {
                if let Err(problem) = self.cluster.apply(Object::ConfigMap(memory), now) {
                    tracing::warn!(problem, "the memory cannot be used");
                    shared.metrics.malformed.with_label_values(&[Source::Memory.name()]).inc();
                    return;
                }
                shared.board.lock().restore(std::mem::take(&mut self.cluster.memory.clocks), now);
                self.books.rechecks.touch_all();
            }
            _ => {}
        }
    }

    fn adopt_azure_data(&mut self) {
        let data = self.azure.data();
        if data != self.cluster.azure {
            self.cluster.azure = data;
            self.books.rechecks.touch_all();
            self.books.is_headroom_stale = true;
            if self.is_synced {
                self.azure.set_coordinates(|| Coordinates::of(&self.cluster));
            }
        }
    }

    fn take_outcome(&mut self, key: &Key, outcome: Outcome, now: Timestamp) {
        let books = &mut self.books;
        books.writes_under_way -= 1;
        let has_failed = matches!(outcome, Outcome::Refused | Outcome::Unavailable);
        if let Some(entry) = books.ledger.entries.get_mut(key) {
            entry.is_being_written = false;
            entry.failed_writes = if has_failed { entry.failed_writes + 1 } else { 0 };
            entry.retry_at = has_failed
                .then(|| now + SignedDuration::from_millis(250 << entry.failed_writes.min(10)).min(LONGEST_RETRY));
        }
        match outcome {
            Outcome::Stored(stored) => books.ledger.observe_own_write(key, stored, now),
            Outcome::Gone(uid) => books.ledger.observe_deletion(key, uid.as_deref(), now),
            Outcome::Unavailable if Instant::now() >= books.pause.0 => {
                let length = (books.pause.1 * 2).clamp(Duration::from_millis(500), LONGEST_PAUSE);
                books.pause = (Instant::now() + length, length);
            }
            Outcome::Unavailable | Outcome::Refused => {}
        }
        if !has_failed {
            books.pause.1 = Duration::ZERO;
        }
        books.ledger.review(key, now);
    }
}
