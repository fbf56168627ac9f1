//! The world and the pods that wait, with some edits made.

use std::rc::Rc;

use internment::ArcIntern;

use super::crowd::Like;
use super::edit::Edit;
use super::workload::PodEdit;
use crate::engine::packing::{Batch, Ceiling, Plan};
use crate::engine::pod::shape::Shape;
use crate::engine::world::World;
use crate::objects::PodSpec;
use crate::scheduling::Quantity;

#[derive(Clone)]
pub(super) struct Draft<'c> {
    pub world: World<'c>,
    /// The lead's comes first.
    pub likes: Vec<Like>,
    pub edits: Vec<Edit>,
    /// A figure that is in no object of the model; `None` for one that is never reached.
    raised: Option<(Ceiling, Option<Quantity>)>,
}

impl<'c> Draft<'c> {
    pub fn new(world: World<'c>, likes: &[Like]) -> Self {
        Self { world, likes: likes.to_vec(), edits: Vec::new(), raised: None }
    }

    /// `None` if it cannot be made, or changes nothing.
    pub fn with(mut self, edit: &Edit) -> Option<Self> {
        let world = &self.world;
        match edit {
            Edit::Pod(edit) => {
                let with_edit = |like: &Like| {
                    let spec = ArcIntern::new(edited(&like.shape.spec, edit)?);
                    Some(Like { shape: Rc::new(Shape { spec, ..(*like.shape).clone() }), ..like.clone() })
                };
                with_edit(&self.likes[0])?;
                self.likes = self.likes.iter().map(|like| with_edit(like).unwrap_or_else(|| like.clone())).collect();
            }
            Edit::Daemon(key, edit) => {
                let daemon = world.daemons.iter().find(|daemon| daemon.key() == *key)?;
                self.world = world.with_daemon(key, edited(&daemon.spec, edit)?);
            }
            Edit::Pool(name, edit) => {
                let before = &world.node_pool(name)?.pool;
                let mut pool = before.clone();
                edit.apply(&mut pool)?;
                self.world = (pool.spec != before.spec).then(|| world.with_pool(pool))?;
            }
            Edit::Class(name, edit) => {
                let before = &world.node_pools.iter().find(|pool| pool.class.metadata.name == *name)?.class;
                let mut class = before.clone();
                edit.apply(&mut class)?;
                self.world = (class.spec != before.spec).then(|| world.with_class(&class))?;
            }
            Edit::CreatePool(pool) => self.world = world.with_pool((**pool).clone()),
            Edit::CreateClass(class) => self.world = world.with_class(class),
            Edit::AddAgentPool(record) => {
                self.raised = Some((Ceiling::Count(world.agent_pools.len()), None));
                self.world = world.with_agent_pool(record);
            }
            Edit::Uncordon(nodes) => self.world = world.with_uncordoned(nodes),
            Edit::Raise(rise) => {
                self.raised = rise.ceiling(world).map(|(ceiling, figure)| (ceiling, Some(figure)));
                self.world = rise.forgiving(world);
            }
        }
        self.edits.retain(|earlier| !edit.overwrites(earlier));
        self.edits.push(edit.clone());
        Some(self)
    }

    /// Whether only the packer can see what the edits do.
    pub fn has_figures(&self) -> bool {
        self.raised.is_some() || self.world.forgiven.is_some()
    }

    pub fn batches(&self) -> Vec<Batch> {
        let batch = |Like { shape, count, passed_over }| Batch { passed_over, ..Batch::of_made(shape, count) };
        self.likes.iter().cloned().map(batch).collect()
    }

    pub fn plan(&self) -> Plan {
        Plan::of(&self.world, self.batches(), self.raised.clone())
    }
}

fn edited(spec: &PodSpec, edit: &PodEdit) -> Option<PodSpec> {
    let mut edited = spec.clone();
    edit.apply(&mut edited)?;
    (edited != *spec).then_some(edited)
}
