//! Changes that no controller saw, from what they leave behind: earlier revisions, older pods and nodes, and stamps.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::suspects::Suspect;
use crate::cluster::{Alteration, CLOCK_SLACK, Entry, Field, ObjectId, Settings, Value, WorkloadId};
use crate::engine::scene::Scene;
use crate::name::Name;
use crate::objects::{Area, Kind, Meta, Node, Revision, Stamp};
use crate::scheduling::{Labels, Quantity, Requirement, keys};

/// Of a pool's nodes in each zone.
const NODES_LOOKED_AT: usize = 20;

pub(super) fn of(suspects: &[Suspect], at: &Scene) -> Vec<Alteration> {
    let objects: BTreeSet<&ObjectId> = suspects.iter().map(|suspect| &suspect.object).collect();
    let of_object = |object: &ObjectId| {
        let suspects = suspects.iter().filter(|suspect| suspect.object == *object).collect();
        Some(Traces { at, object, meta: at.world.cluster.meta_of(object)?, suspects }.alterations())
    };
    objects.into_iter().filter_map(of_object).flatten().collect()
}

struct Traces<'a> {
    at: &'a Scene<'a>,
    object: &'a ObjectId,
    meta: &'a Meta,
    suspects: Vec<&'a Suspect>,
}

/// What older pods or nodes show of a field.
enum Earlier {
    Was(Value),
    TheSame,
    Unknown,
}

impl Traces<'_> {
    fn alterations(&self) -> Vec<Alteration> {
        let ObjectId { kind, namespace, name } = self.object.clone();
        let revisions = self.at.world.cluster.revisions.get(&WorkloadId { namespace, kind, name });
        let mut found = Vec::from_iter(self.coming_or_going());
        match revisions.filter(|all| all.len() > 1 || all[0].number() == 1) {
            Some(revisions) => found.extend(self.between(revisions)),
            None => found.extend(self.guesses()),
        }
        found.retain(|alteration| alteration.may_harm() && !self.was_seen(alteration));
        found
    }

    /// The journal has the last word on any write that the controller saw.
    fn was_seen(&self, trace: &Alteration) -> bool {
        let seen = self.at.world.cluster.memory.changes.iter().filter(|seen| seen.object == *self.object);
        seen.into_iter().any(|seen| match trace.from {
            Value::Unknown => seen.time.map(|time| time + CLOCK_SLACK) >= trace.time,
            _ => seen.field == trace.field && seen.time.map(|time| time + CLOCK_SLACK) >= trace.time,
        })
    }

    fn coming_or_going(&self) -> Option<Alteration> {
        self.suspects.iter().find(|suspect| suspect.area == Area::Existence)?;
        let change = |from, to| Alteration::new(self.object, (Field::new(Area::Existence, ""), from, to));
        let Meta { creation_timestamp, deletion_timestamp, stamps, .. } = self.meta;
        Some(match deletion_timestamp {
            Some(_) => Alteration { time: *deletion_timestamp, ..change(Value::Exists, Value::Unset) },
            None => {
                let creator = stamps.iter().find(|stamp| Some(stamp.time) == *creation_timestamp);
                let (time, manager) = (Some((*creation_timestamp)?), creator.map(|stamp| stamp.manager.clone()));
                Alteration { time, manager, ..change(Value::Unset, Value::Exists) }
            }
        })
    }

    /// The latest change to each suspected field. `revisions` are newest first.
    fn between(&self, revisions: &[Revision]) -> Vec<Alteration> {
        let (mut found, mut fields) = (Vec::new(), BTreeSet::new());
        for (step, pair) in revisions.windows(2).enumerate() {
            let [after, before] = [&pair[0], &pair[1]].map(|revision| Settings::of_template(revision.pod_spec()));
            let [made, made_before] = [&pair[0], &pair[1]].map(|revision| revision.metadata.creation_timestamp);
            // A rollback takes an old revision up again.
            let latest_write = self.meta.edits().next().filter(|_| step == 0).map(|stamp| stamp.time);
            let time = if made < made_before { latest_write.or(made_before) } else { made };
            let is_then =
                |stamp: &&Stamp| time.is_some_and(|time| stamp.time.duration_since(time).abs() <= CLOCK_SLACK);
            let manager = self.meta.edits().find(is_then).map(|stamp| stamp.manager.clone());

            let latest = before.differences(&after).into_iter().filter(|(field, ..)| fields.insert(field.clone()));
            found.extend(latest.map(|change| Alteration {
                time,
                manager: manager.clone(),
                ..Alteration::new(self.object, change)
            }));
        }
        found.retain(|alteration| self.suspects.iter().any(|suspect| suspect.covers(alteration)));
        found
    }

    fn guesses(&self) -> Vec<Alteration> {
        let mut found: Vec<Alteration> = Vec::new();
        for guess in self.suspects.iter().filter_map(|suspect| self.guess(suspect)) {
            if !found.contains(&guess) {
                found.push(guess);
            }
        }
        // One write is told once, as exactly as it can be.
        let exact: BTreeSet<Option<Timestamp>> =
            found.iter().filter(|one| one.field.is_some()).map(|one| one.time).collect();
        found.retain(|guess| guess.field.is_some() || !exact.contains(&guess.time));
        found
    }

    fn guess(&self, suspect: &Suspect) -> Option<Alteration> {
        let stamp = self.meta.edits().find(|stamp| stamp.covers(suspect.area));
        let (time, manager) = (stamp.map(|stamp| stamp.time), stamp.map(|stamp| stamp.manager.clone()));
        let field = Field::new(suspect.area, suspect.key.as_deref().unwrap_or_default());
        let now = || self.at.world.cluster.settings_of(self.object).map_or(Value::Unknown, |all| all.get(&field));

        // With stamps at hand, a field that none covers has not been written to since the object was made.
        let may_have_changed = stamp.is_some() || self.meta.stamps.is_empty();
        let earlier =
            if may_have_changed && suspect.key.is_some() { self.earlier(&field, time) } else { Earlier::Unknown };
        let guess = match earlier {
            Earlier::TheSame => return None,
            Earlier::Was(before) => Alteration::new(self.object, (field.clone(), before, now())),
            Earlier::Unknown if stamp?.areas.len() == 1 => {
                let to = if suspect.key.is_some() { now() } else { Value::Unknown };
                (to != Value::Unset).then(|| Alteration::new(self.object, (field.clone(), Value::Unknown, to)))?
            }
            Earlier::Unknown => {
                let write = Alteration::new(self.object, (field.clone(), Value::Unknown, Value::Unknown));
                return suspect.is_direct.then_some(Alteration { field: None, time, manager, ..write });
            }
        };
        (guess.from != guess.to || guess.from == Value::Unknown)
            .then_some(Alteration { time, manager, ..guess })
            .filter(|guess| suspect.covers(guess))
    }

    fn earlier(&self, field: &Field, written: Option<Timestamp>) -> Earlier {
        match field.area {
            Area::Requests => self.on_running_pods(&field.key),
            Area::Taints | Area::Labels | Area::Requirements if self.object.is(Kind::NodePool) => {
                self.on_nodes(field, written)
            }
            _ => Earlier::Unknown,
        }
    }

    /// The least that a running replica of another revision asks for.
    fn on_running_pods(&self, resource: &Name) -> Earlier {
        let (cluster, shape) = (self.at.world.cluster, &self.at.demand.shape);
        let Some(workload) = cluster.workload(&shape.workload).filter(|_| *self.object == (&shape.workload).into())
        else {
            return Earlier::Unknown;
        };
        let revision = ["pod-template-hash", "controller-revision-hash"];
        let is_older = |labels: &Labels| revision.iter().any(|key| labels.get(*key) != shape.labels.get(*key));
        let running = cluster.placed.replicas_of(&self.object.namespace, &workload.spec).map(|(pod, _)| pod);
        let older = running.filter(|pod| is_older(&pod.labels));
        // Admission adds to pods what their template lacks.
        let added = self.at.demand.requests.get(resource) - workload.spec.pod_template().spec.requests().get(resource);
        match older.map(|pod| pod.requests.get(resource)).min() {
            None => Earlier::Unknown,
            Some(before) if before == self.at.demand.requests.get(resource) => Earlier::TheSame,
            Some(before) if before <= added => Earlier::Was(Value::Unset),
            Some(before) => Earlier::Was(Value::Amount(before - added.max(Quantity::ZERO))),
        }
    }

    /// A node keeps the taints and labels that its pool had when it was made.
    fn on_nodes(&self, field: &Field, written: Option<Timestamp>) -> Earlier {
        let (world, Some(pool)) = (self.at.world, self.at.node_pool()) else { return Earlier::Unknown };
        let groups = world.node_groups.iter().filter(|group| *pool.name() == world.nodes[group[0]].pool);
        let nodes = groups.flat_map(|group| group.iter().take(NODES_LOOKED_AT)).map(|node| world.nodes[*node].node);
        let is_older = |node: &&Node| written.is_none() || node.metadata.creation_timestamp < written;
        let Some(newest) = nodes.filter(is_older).max_by_key(|node| node.metadata.creation_timestamp) else {
            return Earlier::Unknown;
        };
        if field.area == Area::Taints {
            let own = newest.spec.taints.iter().find(|taint| taint.key == field.key);
            return match own {
                Some(taint) if pool.taints().contains(taint) => Earlier::TheSame,
                _ => Earlier::Was(own.map_or(Value::Unset, |taint| Value::Entries(vec![Entry::Taint(taint.clone())]))),
            };
        }
        // A node shows one of the values that a requirement allowed, which is too little to name the old one.
        let is_required = pool.pool.spec.template.spec.requirements.iter().any(|rule| rule.key == field.key);
        if is_required || keys::is_well_known(&field.key) {
            return if field.area == Area::Labels { Earlier::TheSame } else { Earlier::Unknown };
        }
        match newest.metadata.label(&field.key).filter(|_| field.area == Area::Labels) {
            Some(value) => Earlier::Was(Value::Allowed(Requirement::one_of([value.clone()]))),
            None => Earlier::TheSame,
        }
    }
}
