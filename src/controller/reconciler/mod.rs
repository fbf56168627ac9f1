//! The reconcile loop: take in changes, evaluate the pods that they may touch, write what is due.
//!
//! Work is cut into short rounds, so that new evidence never waits behind a storm. Between rounds only fingerprints
//! are kept: a diagnosis is worked out in full, with its fixes, at the moment that it is written.

mod chronicle;
mod cures;
mod evaluate;
mod model;
mod publish;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::mpsc;

use super::azure::Pollers;
use super::forecast::Forecast;
use super::history::History;
use super::incidents::{Incidents, StoredIncident};
use super::input::Input;
use super::options::Options;
use super::shared::Shared;
use super::stored::Stored;
use super::writer::Writer;
use crate::engine::Timing;
use crate::explain::Explainer;
use crate::objects::{Key, Kind};
use crate::sources::kubernetes::Source;
use crate::sources::watch::Update;
use chronicle::Chronicler;
use evaluate::Evaluator;
use model::Model;
use publish::Publisher;

/// How long a round goes on evaluating before it looks for new input.
const ROUND: Duration = Duration::from_millis(50);
/// Changes come in bursts, and each round has to index the model anew. The larger the model, the longer the rest.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(50);
const LONGEST_BETWEEN_ROUNDS: Duration = Duration::from_millis(250);
const HOUSEKEEPING: Duration = Duration::from_secs(60);

pub struct Reconciler {
    model: Model,
    evaluator: Evaluator,
    publisher: Publisher,
    chronicler: Chronicler,
    forecast: Forecast,
    writer: Writer,
    shared: Arc<Shared>,
    timing: Timing,
    started: Timestamp,
    is_synced: bool,
    is_headroom_stale: bool,
    next_round: Instant,
    next_housekeeping: Instant,
}

impl Reconciler {
    pub fn new(options: &Options, shared: Arc<Shared>, writer: Writer, azure: Pollers) -> Self {
        Self {
            model: Model::new(shared.clone(), azure),
            evaluator: Evaluator::new(
                shared.clone(),
                History::new(writer.clone()),
                Incidents::new(options.keep_incidents),
                options.max_diagnoses,
            ),
            publisher: Publisher::new(writer.clone(), options.write_qps),
            chronicler: Chronicler::new(writer.clone(), options.write_qps),
            forecast: Forecast::new(),
            writer,
            shared,
            timing: Timing::from(&options.timing),
            started: Timestamp::now(),
            is_synced: false,
            is_headroom_stale: true,
            next_round: Instant::now(),
            next_housekeeping: Instant::now(),
        }
    }

    pub fn run(mut self, mut inputs: mpsc::Receiver<Input>) {
        while !self.shared.stopping.load(Ordering::Relaxed) {
            let batch = self.await_inputs(&mut inputs);
            let now = Timestamp::now();
            batch.into_iter().for_each(|input| self.take(input, now));
            self.take_backlog(&mut inputs, now);

            if self.has_synced() && Instant::now() >= self.next_round {
                self.round(now);
            }
        }

        self.model.gather_memory(Timestamp::now());
        for saver in [&self.model.saver, &self.model.changes_saver] {
            let may_save = self.may_save() && self.model.health.trusts(saver.place);
            if let Some(json) = saver.unsaved(&self.model.cluster.memory).filter(|_| may_save) {
                self.writer.runtime.block_on(self.writer.save_now(saver.place, json));
            }
        }
    }

    /// Returns none if other work falls due first.
    fn await_inputs(&self, inputs: &mut mpsc::Receiver<Input>) -> Vec<Input> {
        let mut batch = Vec::new();
        let waiting = async { tokio::time::timeout(self.idle_time(), inputs.recv_many(&mut batch, 1024)).await };
        self.writer.runtime.block_on(waiting).ok();
        batch
    }

    /// A long round leaves a backlog, which is read first so that a flood of changes is not taken a sip at a time.
    fn take_backlog(&mut self, inputs: &mut mpsc::Receiver<Input>, now: Timestamp) {
        let until = Instant::now() + ROUND;
        while Instant::now() < until
            && let Ok(input) = inputs.try_recv()
        {
            self.take(input, now);
        }
    }

    fn take(&mut self, input: Input, now: Timestamp) {
        match input {
            Input::Model(Source::Kind(kind), update) => {
                for change in self.model.take_object(kind, update, now) {
                    self.evaluator.note(change, &self.model.cluster, now);
                }
            }
            Input::Model(source, update) => {
                let change = match source {
                    Source::Changes => self.model.take_changes(update),
                    _ => self.model.take_memory(update, now),
                };
                self.evaluator.note(change, &self.model.cluster, now);
            }
            Input::Diagnoses(update) => self.take_diagnosis(update, now),
            Input::Incidents(update) => self.take_incident(update),
            Input::IncidentWritten(name, outcome) => {
                self.chronicler.end_write(&mut self.evaluator.incidents, &name, outcome, now);
            }
            Input::Azure(call, answer) => {
                self.model.take_azure_answer(call, answer, now);
                self.adopt_azure_data(now);
            }
            Input::AzureFiles(read) => {
                self.model.take_azure_files(read);
                self.adopt_azure_data(now);
            }
            Input::Written(key, outcome) => self.publisher.end_write(&mut self.evaluator.worklist, &key, outcome, now),
            Input::Saved(Source::Changes, succeeded) => self.model.changes_saver.finished(succeeded),
            Input::Saved(_, succeeded) => self.model.saver.finished(succeeded),
            Input::Wake => self.model.saver.may_have_changed = true,
        }
    }

    fn take_diagnosis(&mut self, update: Update<(Key, Stored)>, now: Timestamp) {
        let worklist = &mut self.evaluator.worklist;
        let key = if let Update::Seen((key, _)) = &update { Some(key) } else { None };
        if let Some(listed) = self.model.track(Source::Diagnoses, &update, key) {
            worklist.observe_list(&listed, now);
        }

        match update {
            Update::Seen((key, stored)) => worklist.observe(&key, stored, now),
            Update::Gone(identity) => worklist.observe_deletion(&identity.key(), Some(&identity.uid), now),
            _ => {}
        }
    }

    fn take_incident(&mut self, update: Update<Box<StoredIncident>>) {
        let incidents = &mut self.evaluator.incidents;
        let key_of = |stored: &StoredIncident| Key { name: stored.name.as_str().into(), ..Key::default() };
        let key = if let Update::Seen(stored) = &update { Some(key_of(stored)) } else { None };
        if let Some(listed) = self.model.track(Source::Incidents, &update, key.as_ref()) {
            incidents.observe_list(&listed);
        }

        match update {
            Update::Seen(stored) => incidents.observe(*stored),
            Update::Gone(identity) => incidents.observe_deletion(&identity.key().name, &identity.uid),
            Update::Down(Some(_)) => self.shared.metrics.incident_pods.reset(),
            Update::Up => incidents.touch(None),
            Update::Listing | Update::Listed | Update::Down(None) => {}
        }
    }

    fn adopt_azure_data(&mut self, now: Timestamp) {
        if self.model.adopt_azure_data(now) {
            self.evaluator.rechecks.touch_all();
            self.is_headroom_stale = true;
            if self.is_synced {
                self.model.update_azure_coordinates();
            }
        }
    }

    /// Until every source has spoken, any diagnosis could be wrong and any stored one could look orphaned.
    fn has_synced(&mut self) -> bool {
        if !self.is_synced && self.model.has_heard_from_all() {
            let cluster = &self.model.cluster;
            tracing::info!(nodes = cluster.nodes.len(), pending = cluster.pending.len(), "the cluster is read");
            self.is_synced = true;
            self.recover_clocks();
        }
        self.is_synced
    }

    /// Only a stored diagnosis still knows when a pod's gates were lifted.
    fn recover_clocks(&mut self) {
        for (key, pending) in &mut self.model.cluster.pending {
            let stored = self.evaluator.worklist.entries.get(key).and_then(|entry| entry.stored.as_ref());
            let of_this_pod = stored.filter(|stored| stored.pod_uid == pending.pod.metadata.uid);
            let since = of_this_pod.and_then(|stored| stored.since).filter(|since| *since <= self.started);
            pending.ungated_at = pending.ungated_at.max(since);
        }
    }

    /// Without the pods, every diagnosis would look orphaned. Without the diagnoses, every write would be blind.
    fn may_write(&self) -> bool {
        self.shared.leadership.is_held()
            && self.model.health.trusts(Source::Diagnoses)
            && self.model.health.trusts(Source::Kind(Kind::Pod))
            && self.model.health.recovering_until().is_none()
    }

    /// When the incidents are next counted, and when one is next written.
    fn incidents_due(&self) -> [Option<Timestamp>; 2] {
        let (incidents, is_whole) = (&self.evaluator.incidents, self.shared.ready.load(Ordering::Relaxed));
        let may_keep = self.may_write() && self.model.health.trusts(Source::Incidents);
        [incidents.next_count(), self.chronicler.next_due(incidents).filter(|_| is_whole)]
            .map(|due| due.filter(|_| may_keep))
    }

    fn may_save(&self) -> bool {
        self.shared.ready.load(Ordering::Relaxed)
            && self.shared.leadership.is_held()
            && self.model.health.trusts(Source::Memory)
    }

    fn idle_time(&self) -> Duration {
        if !self.is_synced {
            return HOUSEKEEPING;
        }
        let (worklist, now) = (&self.evaluator.worklist, Instant::now());
        let time_until = |due: Instant| due.saturating_duration_since(now);

        let has_work = self.evaluator.has_pods_to_evaluate()
            || self.is_headroom_stale
            || worklist.writes_due() > 0
            || !self.evaluator.history.announcer.is_idle()
            || worklist.is_writing() != self.may_write();
        let alarm = self.incidents_due().into_iter().flatten().chain(worklist.next_alarm()).min();
        let alarm = alarm.map(|time| time.duration_since(Timestamp::now()));
        let waits = [
            has_work.then_some(Duration::ZERO),
            alarm.map(|wait| Duration::try_from(wait).unwrap_or_default()),
            self.evaluator.rechecks.next_due(now).map(time_until),
            self.model.health.recovering_until().map(time_until),
            self.model.saver.due_in().filter(|_| self.may_save()),
            self.next_forecast().map(time_until),
            Some(time_until(self.next_housekeeping)),
        ];

        let shortest = waits.into_iter().flatten().min().unwrap_or_default();
        shortest.max(time_until(self.next_round))
    }

    fn round(&mut self, now: Timestamp) {
        let began = Instant::now();
        if began >= self.next_housekeeping {
            self.next_housekeeping = began + HOUSEKEEPING;
            self.keep_house(now);
        }
        self.model.count_launch_failures(self.started, now);
        self.queue_due_work(began, now);

        let [count, write] = self.incidents_due().map(|due| due.is_some_and(|due| due <= now));
        if count && !self.evaluator.has_pods_to_evaluate() {
            self.evaluator.count_incidents(&self.model.cluster, self.shared.ready.load(Ordering::Relaxed), now);
        }
        let needs_explainer = std::mem::take(&mut self.is_headroom_stale)
            || write
            || self.evaluator.has_pods_to_evaluate()
            || self.publisher.can_publish(&self.evaluator.worklist);
        let rest = if needs_explainer { self.evaluate_and_publish(began, now) } else { BETWEEN_ROUNDS };

        self.evaluator.enforce_cap(now);
        self.evaluator.close_cases(now);
        self.note_readiness();
        self.publisher.may_refresh = self.shared.ready.load(Ordering::Relaxed);
        self.save_memory_if_due(now);
        self.export_queue_depths();
        if self.next_forecast().is_some_and(|due| due <= began) {
            self.model.cluster.settle(now);
            self.forecast.work(&self.model.cluster, &self.timing, &self.shared.metrics, now);
        }

        let rest = if self.evaluator.has_pods_to_evaluate() { Duration::ZERO } else { rest };
        self.next_round = Instant::now() + rest;
    }

    /// Pods that are stuck now come first.
    fn next_forecast(&self) -> Option<Instant> {
        let is_idle = !self.evaluator.has_pods_to_evaluate() && self.evaluator.worklist.writes_due() == 0;
        self.forecast.next_due(&self.model.cluster).filter(|_| is_idle && self.shared.leadership.is_held())
    }

    fn keep_house(&mut self, now: Timestamp) {
        self.model.update_azure_coordinates();
        self.model.prune(now);
        self.publisher.forget_answers();
        self.evaluator.cures.forget_the_ended(&self.shared.stuck_pods.lock());
        self.evaluator.incidents.touch(None);
        self.is_headroom_stale |= !self.model.cluster.azure.usages.is_empty();
        super::heap::give_back();
    }

    fn queue_due_work(&mut self, began: Instant, now: Timestamp) {
        let may_write = self.may_write();
        let Evaluator { worklist, rechecks, .. } = &mut self.evaluator;
        worklist.set_writing(may_write, now);
        worklist.purge_departed(now);
        worklist.ring_alarms(now);
        rechecks.queue_due(worklist, began, now);
    }

    /// Returns how long to rest afterwards.
    fn evaluate_and_publish(&mut self, began: Instant, now: Timestamp) -> Duration {
        self.model.cluster.settle(now);
        let mut explainer = Explainer::new(&self.model.cluster, &self.timing, now);
        let indexing = began.elapsed();
        self.export_headroom(&explainer);

        self.evaluator.evaluate(&mut explainer, Instant::now() + ROUND, now);
        self.evaluator.enforce_cap(now);
        self.note_readiness();
        // First, so that a diagnosis names its incident from the start.
        if self.incidents_due()[0].is_some_and(|due| due <= now) {
            self.evaluator.count_incidents(&self.model.cluster, self.shared.ready.load(Ordering::Relaxed), now);
        }

        let until = Instant::now() + ROUND;
        self.publisher.publish(&mut self.evaluator, &mut explainer, until, now);
        let is_behind = Instant::now() >= until;
        if self.incidents_due()[1].is_some_and(|due| due <= now) {
            self.chronicler.write_next(&mut self.evaluator, &mut explainer, now);
        }

        self.shared.metrics.reconcile_duration.observe(began.elapsed().as_secs_f64());
        if is_behind { Duration::ZERO } else { (indexing * 10).clamp(BETWEEN_ROUNDS, LONGEST_BETWEEN_ROUNDS) }
    }

    fn note_readiness(&self) {
        let ready = &self.shared.ready;
        if !ready.load(Ordering::Relaxed) && self.evaluator.worklist.pending().all(|(_, pending)| pending.is_evaluated)
        {
            ready.store(true, Ordering::Relaxed);
        }
    }

    fn save_memory_if_due(&mut self, now: Timestamp) {
        if self.may_save() && self.model.saver.due_in() == Some(Duration::ZERO) {
            self.model.gather_memory(now);
            let Model { cluster, health, saver, changes_saver, .. } = &mut self.model;
            saver.save(&cluster.memory, &self.writer);
            changes_saver.may_have_changed = health.trusts(Source::Changes);
            if changes_saver.due_in() == Some(Duration::ZERO) {
                changes_saver.save(&cluster.memory, &self.writer);
            }
        }
    }

    fn export_queue_depths(&self) {
        let (worklist, depth) = (&self.evaluator.worklist, &self.shared.metrics.queue_depth);
        depth.with_label_values(&["diagnose"]).set(worklist.to_evaluate.len() as i64);
        depth.with_label_values(&["write"]).set(worklist.writes_due() as i64);
    }

    fn export_headroom(&self, explainer: &Explainer) {
        let (metrics, world) = (&self.shared.metrics, explainer.world());
        metrics.quota_remaining.reset();
        for quota in world.quotas_in_reach() {
            metrics.quota_remaining.with_label_values(&[quota.name.as_str()]).set(quota.left());
        }

        metrics.subnet_addresses.reset();
        for subnet in world.subnets_in_use() {
            metrics.subnet_addresses.with_label_values(&[subnet.name()]).set(subnet.free);
        }
    }
}
