//! The cluster as the controller knows it, and what each source's updates do to it.

use std::mem::discriminant;
use std::sync::Arc;

use jiff::Timestamp;

use crate::cloud::azure::{AzureData, Call};
use crate::cluster::{Change, Cluster, Memory, Sight};
use crate::controller::azure::Pollers;
use crate::controller::input::ObjectUpdate;
use crate::controller::listed_keys::{ListedKeys, OpenLists};
use crate::controller::saver::Saver;
use crate::controller::shared::Shared;
use crate::controller::source_health::SourceHealth;
use crate::objects::{Key, Kind, Object};
use crate::sources::arm::Coordinates;
use crate::sources::kubernetes::Source;
use crate::sources::watch::Update;

pub(super) struct Model {
    pub cluster: Cluster,
    pub health: SourceHealth,
    pub saver: Saver,
    /// It is tried whenever `saver` is.
    pub changes_saver: Saver,
    lists: OpenLists,
    azure: Pollers,
    shared: Arc<Shared>,
}

impl Model {
    pub fn new(shared: Arc<Shared>, azure: Pollers) -> Self {
        Self {
            cluster: Cluster { azure: azure.data(), is_watched: true, ..Cluster::default() },
            health: SourceHealth::default(),
            saver: Saver::new(Source::Memory),
            changes_saver: Saver::new(Source::Changes),
            lists: OpenLists::default(),
            azure,
            shared,
        }
    }

    /// Most of Azure's calls need the region and networks that the cluster and the first two calls tell.
    pub fn has_heard_from_all(&self) -> bool {
        if !self.health.has_heard_from_all() || !self.azure.has_heard_from(&[Call::Cluster, Call::AgentPools]) {
            return false;
        }
        self.update_azure_coordinates();
        self.azure.has_heard_from(&Call::ALL)
    }

    pub fn update_azure_coordinates(&self) {
        self.azure.set_coordinates(|| Coordinates::of(&self.cluster));
    }

    /// Follows any source's health and lists. Returns all that it holds, at the moment that this is known.
    pub fn track<T>(&mut self, source: Source, update: &Update<T>, key: Option<&Key>) -> Option<ListedKeys> {
        self.health.note(source, update, &self.shared.metrics);
        self.lists.note(source, update, key)
    }

    pub fn take_object(&mut self, kind: Kind, update: ObjectUpdate, now: Timestamp) -> Vec<Change> {
        let source = Source::Kind(kind);
        let key = if let Update::Seen(Ok(object)) = &update { Some(object.meta().key()) } else { None };
        let listed = self.track(source, &update, key.as_ref());
        let mut changes = listed.map(|listed| self.remove_unlisted(kind, &listed, now)).unwrap_or_default();

        changes.push(match update {
            Update::Listing | Update::Down(None) => Change::Nothing,
            Update::Listed | Update::Up => self.set_sight(kind, Sight::Complete),
            Update::Down(Some(sight)) => self.set_sight(kind, sight),
            Update::Gone(identity) => self.cluster.remove(kind, &identity.key(), now),
            Update::Seen(Ok(object)) => self.cluster.apply(object, now).unwrap_or_else(|problem| {
                self.report_malformed(source, &problem);
                Change::Nothing
            }),
            Update::Seen(Err((key, problem))) => {
                self.report_malformed(source, &problem);
                self.cluster.remove(kind, &key, now)
            }
        });

        self.saver.may_have_changed |= changes.iter().any(|change| !matches!(change, Change::Nothing | Change::Load));
        changes
    }

    fn remove_unlisted(&mut self, kind: Kind, listed: &ListedKeys, now: Timestamp) -> Vec<Change> {
        let gone = self.cluster.keys_where(kind, |namespace, name| !listed.contains(namespace, name));
        gone.iter().map(|key| self.cluster.remove(kind, key, now)).collect()
    }

    fn set_sight(&mut self, kind: Kind, sight: Sight) -> Change {
        // One outage has many wordings, and each new one would rewrite every diagnosis.
        if self.cluster.sight.get(&kind).map(discriminant) == Some(discriminant(&sight)) {
            return Change::Nothing;
        }
        self.cluster.sight.insert(kind, sight);
        Change::Everything
    }

    fn report_malformed(&self, source: Source, problem: &str) {
        tracing::warn!(source = source.name(), problem, "an object cannot be read");
        self.shared.metrics.malformed.with_label_values(&[source.name()]).inc();
    }

    pub fn take_memory(&mut self, update: ObjectUpdate, now: Timestamp) -> Change {
        self.track(Source::Memory, &update, None);
        match update {
            Update::Gone(_) => _ = self.saver.observe(None),
            Update::Seen(Ok(Object::ConfigMap(memory))) if self.saver.observe(Some(&memory.data.memory)) => {
                return self.adopt_memory(Object::ConfigMap(memory), now);
            }
            _ => {}
        }
        Change::Nothing
    }

    pub fn take_changes(&mut self, update: ObjectUpdate) -> Change {
        self.track(Source::Changes, &update, None);
        match update {
            Update::Gone(_) => _ = self.changes_saver.observe(None),
            Update::Seen(Ok(Object::ConfigMap(copy))) if self.changes_saver.observe(Some(&copy.data.memory)) => {
                self.cluster.memory.changes.merge(Memory::parse(&copy.data.memory).unwrap_or_default().changes);
                return Change::Everything;
            }
            _ => {}
        }
        Change::Nothing
    }

    fn adopt_memory(&mut self, memory: Object, now: Timestamp) -> Change {
        if let Err(problem) = self.cluster.apply(memory, now) {
            tracing::warn!(problem, "the memory cannot be used");
            self.shared.metrics.malformed.with_label_values(&[Source::Memory.name()]).inc();
            return Change::Nothing;
        }
        self.shared.stuck_pods.lock().restore(std::mem::take(&mut self.cluster.memory.clocks), now);
        Change::Everything
    }

    /// Brings the memory up to date, to be saved.
    pub fn gather_memory(&mut self, now: Timestamp) {
        self.cluster.settle(now);
        self.cluster.memory.clocks = self.shared.stuck_pods.lock().clocks(now);
    }

    pub fn take_azure_answer(&mut self, call: Call, answer: Result<Box<AzureData>, String>, now: Timestamp) {
        let is_up = self.azure.take_answer(call, answer, now);
        self.shared.metrics.source_up.with_label_values(&[<&str>::from(call)]).set(is_up.into());
    }

    pub fn take_azure_files(&mut self, read: Result<Box<AzureData>, String>) {
        self.shared.metrics.source_up.with_label_values(&["azure-data"]).set(read.is_ok().into());
        match read {
            Ok(data) => self.azure.take_files(*data),
            Err(error) => tracing::warn!(error, "--azure-data cannot be read again, so what it held stays in use"),
        }
    }

    /// Returns whether the cluster's copy changed.
    pub fn adopt_azure_data(&mut self, now: Timestamp) -> bool {
        let data = self.azure.data();
        let has_changed = data != self.cluster.azure;
        if has_changed {
            self.cluster.adopt_azure(data, now);
            self.saver.may_have_changed = true;
        }
        has_changed
    }

    /// What happened before this process `started` was counted by the one before it.
    pub fn count_launch_failures(&mut self, started: Timestamp, now: Timestamp) {
        let earliest = started.max(now - Memory::RETENTION).as_second();
        for (pool, reason, at) in self.cluster.memory.uncounted.drain(..) {
            if at.as_second() >= earliest {
                self.shared.metrics.launch_failures.with_label_values(&[pool.as_str(), reason.into()]).inc();
                self.azure.refresh_early();
            }
        }
    }

    /// Drops old events, and the series of pools that are long gone.
    pub fn prune(&mut self, now: Timestamp) {
        self.cluster.prune_events(now);
        self.gather_memory(now);
        self.saver.may_have_changed = true;

        let (pools, failures) = (&self.cluster.node_pools, &self.cluster.memory.failures);
        let is_known = |pool: &str| pools.contains_key(pool) || failures.iter().any(|failure| failure.pool == pool);
        self.shared.metrics.keep_launch_failures_of(is_known);
    }
}
