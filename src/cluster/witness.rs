//! Notes what changes while the cluster is watched, and keeps the earlier templates of one that is read once.

use jiff::Timestamp;

use super::journal::{Alteration, CLOCK_SLACK, ObjectId};
use super::model::Cluster;
use super::pending::WorkloadId;
use super::settings::{Field, Settings, Value};
use crate::cloud::azure::AzureData;
use crate::messages::autoscaler::{self, pool_of_group};
use crate::objects::{Area, Key, Kind, Meta, Object, Revision};

const MOST_REVISIONS: usize = 5;

/// Autoscalers scale all day. Only a leap is news.
fn is_routine((field, from, to): &(Field, Value, Value), kind: Kind) -> bool {
    let (Value::Amount(from), Value::Amount(to)) = (from, to) else { return false };
    kind.is_workload() && field.area == Area::Replicas && to.units() < (2 * from.units()).max(from.units() + 10)
}

pub(super) fn to_the_second(time: Timestamp) -> Option<Timestamp> {
    Timestamp::from_second(time.as_second()).ok()
}

impl Cluster {
    /// The metadata of an object whose changes are followed.
    pub fn meta_of(&self, object: &ObjectId) -> Option<&Meta> {
        match Kind::find(None, &object.kind)? {
            Kind::NodePool => self.node_pools.get(&object.name).map(|pool| &pool.metadata),
            Kind::NodeClass => self.node_classes.get(&object.name).map(|class| &class.metadata),
            Kind::NodeOverlay => self.overlays.get(&object.name).map(|overlay| &overlay.metadata),
            kind => self.workloads.get(&(kind, Key::new(&object.namespace, &object.name))).map(|own| &own.metadata),
        }
    }

    pub fn settings_of(&self, object: &ObjectId) -> Option<Settings> {
        Some(match Kind::find(None, &object.kind)? {
            Kind::NodePool => Settings::of_pool(&self.node_pools.get(&object.name)?.spec),
            Kind::NodeClass => Settings::of_class(&self.node_classes.get(&object.name)?.spec),
            Kind::NodeOverlay => Settings::of_overlay(&self.overlays.get(&object.name)?.spec),
            kind => {
                Settings::of_workload(&self.workloads.get(&(kind, Key::new(&object.namespace, &object.name)))?.spec)
            }
        })
    }

    /// The new version's settings, if its spec is not the one that we hold.
    fn edited_settings(&self, new: &Object) -> Option<Settings> {
        let name = &new.meta().name;
        match new {
            Object::NodePool(pool) => {
                (self.node_pools.get(name)?.spec != pool.spec).then(|| Settings::of_pool(&pool.spec))
            }
            Object::NodeClass(class) => {
                (self.node_classes.get(name)?.spec != class.spec).then(|| Settings::of_class(&class.spec))
            }
            Object::NodeOverlay(overlay) => {
                (self.overlays.get(name)?.spec != overlay.spec).then(|| Settings::of_overlay(&overlay.spec))
            }
            Object::DaemonSet(own) | Object::Deployment(own) | Object::StatefulSet(own) | Object::CronJob(own) => {
                let old = self.workloads.get(&(new.kind(), new.meta().key()))?;
                (old.spec != own.spec).then(|| Settings::of_workload(&own.spec))
            }
            _ => None,
        }
    }

    /// Call it before the object is applied.
    pub(super) fn witness(&mut self, new: &mut Object, now: Timestamp) {
        let kind = new.kind();
        if !self.is_watched || !(kind.is_workload() || kind.is_karpenters()) || kind == Kind::NodeClaim {
            return;
        }
        let object = ObjectId::new(kind, &new.meta().key());
        let Some(old) = self.meta_of(&object) else { return self.witness_return(&object, new.meta()) };
        // A write that was seen needs no guesswork from its stamp.
        let (stamps, known) = (std::mem::take(&mut new.meta_mut().stamps), old.stamps.clone());
        new.meta_mut().stamps = known;

        let Some(after) = self.edited_settings(new) else { return };
        let before = self.settings_of(&object).unwrap_or_default();
        for difference in before.differences(&after).into_iter().filter(|difference| !is_routine(difference, kind)) {
            // Whoever removes a field owns nothing of it afterwards.
            let by = stamps.iter().find(|stamp| stamp.covers(difference.0.area)).filter(|stamp| {
                let is_fresh = now.duration_since(stamp.time) < CLOCK_SLACK;
                is_fresh && (difference.2 != Value::Unset || stamp.time == stamps[0].time)
            });
            let (time, manager) = (by.map(|stamp| stamp.time).or(to_the_second(now)), by.map(|by| by.manager.clone()));
            self.memory.changes.record(Alteration { time, manager, ..Alteration::new(&object, difference) });
        }
    }

    fn witness_return(&mut self, object: &ObjectId, meta: &Meta) {
        let field = Field::new(Area::Existence, "");
        let is_its_deletion = |old: &Alteration| old.object == *object && old.field.as_ref() == Some(&field);
        if self.memory.changes.iter().any(is_its_deletion) {
            let (time, manager) = (meta.creation_timestamp, meta.stamps.last().map(|stamp| stamp.manager.clone()));
            let creation = Alteration::new(object, (field, Value::Unset, Value::Exists));
            self.memory.changes.record(Alteration { time, manager, ..creation });
        }
    }

    /// Call it before the object is removed. A workload's deletion takes its pods along, and so explains no wait.
    pub(super) fn witness_deletion(&mut self, kind: Kind, key: &Key, now: Timestamp) {
        if !self.is_watched || !matches!(kind, Kind::NodePool | Kind::NodeClass | Kind::NodeOverlay | Kind::DaemonSet) {
            return;
        }
        let object = ObjectId::new(kind, key);
        let Some(meta) = self.meta_of(&object) else { return };
        let was = match kind {
            Kind::NodePool => Value::Pool(Box::new(self.node_pools[&key.name].spec.clone())),
            Kind::NodeClass => Value::Class(Box::new(self.node_classes[&key.name].spec.clone())),
            _ => Value::Exists,
        };
        let deletion = Alteration::new(&object, (Field::new(Area::Existence, ""), was, Value::Unset));
        self.memory.changes.record(Alteration { time: meta.deletion_timestamp.or(to_the_second(now)), ..deletion });
    }

    pub(super) fn witness_groups(&mut self, status: &autoscaler::Status, now: Timestamp) {
        let known = self.autoscaler.iter().flat_map(|old| &old.groups).filter(|_| self.is_watched);
        let with_new = |old: &autoscaler::Group| {
            let new = status.groups.iter().find(|new| new.name == old.name)?;
            Some((ObjectId::agent_pool(pool_of_group(&old.name)), old.max, new.max))
        };
        self.witness_max_counts(known.filter_map(with_new).collect(), now);
    }

    /// Replaces Azure's data. A pool that nothing scales has its count for a maximum.
    pub fn adopt_azure(&mut self, data: AzureData, now: Timestamp) {
        let pairs = self.azure.pools.values().filter_map(|old| Some((old, data.pools.get(&old.name)?)));
        let bounds = pairs.filter(|(old, new)| !old.lacks_counts && !new.lacks_counts).map(|(old, new)| {
            (ObjectId::agent_pool(&old.name), old.max_count.unwrap_or(old.count), new.max_count.unwrap_or(new.count))
        });
        self.witness_max_counts(bounds.collect(), now);
        self.azure = data;
    }

    fn witness_max_counts(&mut self, bounds: Vec<(ObjectId, u32, u32)>, now: Timestamp) {
        for (pool, old, new) in bounds.into_iter().filter(|(_, old, new)| old != new) {
            for difference in Settings::of_max_count(old).differences(&Settings::of_max_count(new)) {
                self.memory
                    .changes
                    .record(Alteration { time: to_the_second(now), ..Alteration::new(&pool, difference) });
            }
        }
    }

    pub fn add_revision(&mut self, revision: Revision) {
        let Some(owner) = revision.owner() else { return };
        let (namespace, kind, name) = (revision.metadata.namespace.clone(), owner.kind.clone(), owner.name.clone());
        let own = self.revisions.entry(WorkloadId { namespace, kind, name }).or_default();
        if let Err(place) = own.binary_search_by(|known| revision.number().cmp(&known.number())) {
            own.insert(place, revision);
            own.truncate(MOST_REVISIONS);
        }
    }
}
