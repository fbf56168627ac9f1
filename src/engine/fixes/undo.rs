//! The edits that take a recent change back.

use super::edit::{Edit, Proposal, Step};
use super::platform::{ClassEdit, PoolEdit};
use super::rise::Rise;
use super::safeguards::is_essential;
use super::workload::PodEdit;
use crate::cluster::{Alteration, Field, ObjectId, Settings, Value, WorkloadId};
use crate::engine::packing::Ceiling;
use crate::engine::scene::{PoolId, Scene};
use crate::engine::world::agent_pool::AgentPool;
use crate::objects::{Area, Key, Kind, Meta, NodeClass, NodePool};
use crate::scheduling::{Quantity, Resources};

/// `None` where the old value is not known, or more replicas were asked for, which is no mistake.
pub(super) fn propose(change: &Alteration, at: &Scene) -> Option<Proposal> {
    let field = change.field.as_ref().filter(|field| change.from != Value::Unknown && field.area != Area::Replicas)?;
    let (object, metadata) = (&change.object, Meta { name: change.object.name.clone(), ..Meta::default() });
    let edits = match (&change.from, field.area) {
        (Value::Pool(spec), _) if at.world.node_pool(&object.name).is_none() => {
            vec![Edit::CreatePool(Box::new(NodePool { metadata, spec: (**spec).clone(), ..NodePool::default() }))]
        }
        (Value::Class(spec), _) if !at.world.cluster.node_classes.contains_key(&object.name) => {
            vec![Edit::CreateClass(Box::new(NodeClass { metadata, spec: (**spec).clone(), ..NodeClass::default() }))]
        }
        (Value::Amount(count), Area::MaxCount) => vec![restore_count(at, *count)?],
        (_, Area::Existence) => return None,
        _ => {
            let fields = [(field.clone(), change.from.clone())].into_iter().chain(removed_beside(change, field, at));
            fields.map(|(field, old)| restore(object, field, old, &change.to, at)).collect::<Option<_>>()?
        }
    };
    Some(Proposal { edits, step: Step::Revert, undoes: change.time.or(Some(at.world.clock.now())) })
}

fn restore_count(at: &Scene, count: Quantity) -> Option<Edit> {
    // A pool that is no longer autoscaled would get that many nodes at once.
    let PoolId::Agent(pool) = at.pool.filter(|_| at.agent_pool().is_some_and(AgentPool::is_autoscaled))? else {
        return None;
    };
    Some(Edit::Raise(Rise::of(at.world, &Ceiling::Count(pool), count)))
}

fn restore(object: &ObjectId, field: Field, old: Value, new: &Value, at: &Scene) -> Option<Edit> {
    let (name, is_own) = (object.name.clone(), *object == (&at.demand.shape.workload).into());
    match Kind::find(None, &object.kind)? {
        Kind::NodePool => Some(Edit::Pool(name, PoolEdit::Restore(field, old))),
        Kind::NodeClass => Some(Edit::Class(name, ClassEdit::Restore(field, old))),
        kind => {
            let key = Key::new(&object.namespace, &name);
            let template = &at.world.cluster.workloads.get(&(kind, key.clone()))?.spec.pod_template().spec;
            let edit = match (field.area, &old, new) {
                // The image probably changed with these, so only the whole revision can go back.
                (Area::NodeSelector | Area::NodeAffinity, ..) if is_essential(at, &field.key) => return None,
                (Area::Requests, Value::Unset, _) if Resources::is_extended(&field.key) => return None,
                (Area::Requests, Value::Amount(old), Value::Amount(new)) => {
                    PodEdit::lowering(template, &field.key, *new - *old)?
                }
                (Area::Requests, Value::Unset, Value::Amount(new)) => PodEdit::lowering(template, &field.key, *new)?,
                _ => PodEdit::Restore(field, old),
            };
            Some(if is_own { Edit::Pod(edit) } else { Edit::Daemon(key, edit) })
        }
    }
}

/// What the same write took from the same part of the object. A renamed key is one removal and one addition.
fn removed_beside(change: &Alteration, field: &Field, at: &Scene) -> Vec<(Field, Value)> {
    let (cluster, ObjectId { kind, namespace, name }) = (at.world.cluster, change.object.clone());
    let seen =
        cluster.memory.changes.iter().filter(|other| (&other.object, other.time) == (&change.object, change.time));
    let mut write: Vec<(Field, Value, Value)> =
        seen.filter_map(|other| Some((other.field.clone()?, other.from.clone(), other.to.clone()))).collect();
    if write.is_empty() {
        let revisions = cluster.revisions.get(&WorkloadId { namespace, kind, name }).map_or(&[][..], Vec::as_slice);
        let mut writes = revisions.windows(2).map(|pair| {
            Settings::of_template(pair[1].pod_spec()).differences(&Settings::of_template(pair[0].pod_spec()))
        });
        write = writes.find(|write| write.iter().any(|(own, ..)| own == field)).unwrap_or_default();
    }
    let is_keyed = matches!(field.area, Area::NodeSelector | Area::Requirements | Area::Spread);
    let removed = write.into_iter().filter(|(own, from, to)| {
        is_keyed && own.area == field.area && own != field && *to == Value::Unset && *from != Value::Unknown
    });
    removed.map(|(field, from, _)| (field, from)).collect()
}
