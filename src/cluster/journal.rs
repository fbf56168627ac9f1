//! The latest change to each field that bears on placement, as the controller saw it happen.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::pending::WorkloadId;
use super::settings::{Field, Value};
use crate::name::Name;
use crate::objects::{Area, Key, Kind};
use crate::scheduling::keys;

const MOST_ALTERATIONS: usize = 200;
/// Of one alteration. A larger one keeps its field and loses its values.
const MOST_BYTES: usize = 1500;

/// How long before a wait a change may have caused it: one whose old value is known, and any other.
const LEAD: SignedDuration = SignedDuration::from_hours(6);
const LEAD_OF_GUESS: SignedDuration = SignedDuration::from_hours(1);
/// A write's time is noted by one clock, and its effects by others.
pub const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectId {
    pub kind: Name,
    #[serde(default, skip_serializing_if = "crate::slim::is_default")]
    pub namespace: Name,
    pub name: Name,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Alteration {
    pub object: ObjectId,
    /// `None` where all that is known is that the object was written to.
    pub field: Option<Field>,
    pub from: Value,
    pub to: Value,
    pub time: Option<Timestamp>,
    pub manager: Option<Name>,
}

/// Oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Journal(Vec<Alteration>);

impl ObjectId {
    pub fn new(kind: Kind, key: &Key) -> Self {
        Self { kind: kind.name().into(), namespace: key.namespace.clone(), name: key.name.clone() }
    }

    pub fn named(kind: Kind, name: &Name) -> Self {
        Self::new(kind, &Key::new(&Name::default(), name))
    }

    pub fn agent_pool(name: &str) -> Self {
        Self { kind: "AgentPool".into(), namespace: Name::default(), name: name.into() }
    }

    pub fn is(&self, kind: Kind) -> bool {
        self.kind == kind.name()
    }
}

impl From<&WorkloadId> for ObjectId {
    fn from(id: &WorkloadId) -> Self {
        Self { kind: id.kind.clone(), namespace: id.namespace.clone(), name: id.name.clone() }
    }
}

impl Alteration {
    /// Of no known time or manager.
    pub fn new(object: &ObjectId, (field, from, to): (Field, Value, Value)) -> Self {
        Self { object: object.clone(), field: Some(field), from, to, time: None, manager: None }
    }

    pub fn area(&self) -> Option<Area> {
        self.field.as_ref().map(|field| field.area)
    }

    /// Whether it could take a place from a pod. Raising a limit or dropping a selector cannot.
    pub fn may_harm(&self) -> bool {
        use Value::{Allowed, Amount, Unknown, Unset};
        let Some(Field { area, key }) = &self.field else { return true };
        match (area, &self.from, &self.to) {
            (Area::Existence, _, to) => (*to == Unset) != self.object.is(Kind::DaemonSet),
            (_, Unknown, _) => true,
            (Area::Requests | Area::Replicas, Amount(from), Amount(to)) => to > from,
            (_, Amount(from), Amount(to)) => to < from,
            (_, Allowed(from), Allowed(to)) => from.intersection(to) != *from,
            (Area::Labels | Area::Tolerations | Area::Capacity, from, _) => *from != Unset,
            (Area::Requirements, _, Unset) => !keys::is_well_known(key),
            (Area::OsDisk | Area::Subnet | Area::Image, ..) => true,
            (_, _, to) => *to != Unset,
        }
    }

    /// Whether its time suits a wait that began then. A pod that already waits can be given a new cause.
    pub fn is_timely_for(&self, since: Timestamp) -> bool {
        let Some(lead) = self.time.map(|time| since.duration_since(time)) else { return true };
        let is_known = self.from != Value::Unknown;
        let may_follow = is_known && self.area() != Some(Area::Replicas);
        lead <= if is_known { LEAD } else { LEAD_OF_GUESS } && (may_follow || lead >= -CLOCK_SLACK)
    }
}

impl Journal {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Alteration> {
        self.0.iter()
    }

    pub fn record(&mut self, mut new: Alteration) {
        if serde_json::to_vec(&new).is_ok_and(|json| json.len() > MOST_BYTES) {
            new.from = if new.area() == Some(Area::Existence) { Value::Exists } else { Value::Unknown };
            new.to = if new.to == Value::Unset { Value::Unset } else { Value::Unknown };
        }
        if let Some(position) = self.0.iter().position(|old| (&old.object, &old.field) == (&new.object, &new.field)) {
            // Two replicas, or the autoscaler and Azure, may each report one change.
            let old = &self.0[position];
            let is_repeat = (&old.from, &old.to) == (&new.from, &new.to) && new.to != Value::Unknown;
            if if is_repeat && old.area() == Some(Area::MaxCount) { old.time <= new.time } else { old.time > new.time }
            {
                return;
            }
            self.0.remove(position);
        }
        let place =
            self.0.partition_point(|old| (old.time, &old.object, &old.field) <= (new.time, &new.object, &new.field));
        self.0.insert(place, new);
        if self.0.len() > MOST_ALTERATIONS {
            self.evict();
        }
    }

    /// The oldest of the namespace that has the most, so that a busy tenant pushes out only its own.
    fn evict(&mut self) {
        let mut counts: BTreeMap<&Name, usize> = BTreeMap::new();
        self.0.iter().for_each(|entry| *counts.entry(&entry.object.namespace).or_default() += 1);
        let busiest = counts.into_iter().max_by_key(|(_, count)| *count).map(|(namespace, _)| namespace);
        self.0.remove(self.0.iter().position(|entry| Some(&entry.object.namespace) == busiest).unwrap_or(0));
    }

    pub fn merge(&mut self, saved: Self) {
        saved.0.into_iter().for_each(|alteration| self.record(alteration));
    }

    pub(super) fn forget_before(&mut self, oldest: Timestamp) {
        self.0.retain(|alteration| alteration.time >= Some(oldest));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scheduling::Quantity;

    fn lowered(namespace: &str, name: usize, second: i64) -> Alteration {
        let object = ObjectId { kind: "Any".into(), namespace: namespace.into(), name: name.to_string().into() };
        let (from, to) = (Value::Amount(Quantity::whole(second + 1)), Value::Amount(Quantity::whole(second)));
        let time = Timestamp::from_second(second).ok();
        Alteration { time, ..Alteration::new(&object, (Field::new(Area::Limits, "cpu"), from, to)) }
    }

    #[test]
    fn a_busy_namespace_pushes_out_only_its_own_and_each_field_keeps_its_latest_change() {
        let mut journal = Journal::default();
        [2, 3, 1].into_iter().for_each(|second| journal.record(lowered("", 0, second)));
        (0..1000).for_each(|name| journal.record(lowered("busy", name, 10)));
        assert_eq!((journal.0.len(), &journal.0[0]), (MOST_ALTERATIONS, &lowered("", 0, 3)));
    }
}
