//! What pods that wait would get once something is changed, and the figures that they need.

use std::collections::{BTreeMap, BTreeSet};

use super::ledger::Ceiling;
use super::outlook::lift_walls;
use super::packer::{Packer, Request};
use super::replicas::Batch;
use super::site::NewNode;
use crate::engine::world::World;
use crate::scheduling::Quantity;

pub struct Plan {
    pub placed: usize,
    pub nodes: BTreeMap<NewNode, usize>,
    /// The figures that would place more, and how many in all.
    pub further: BTreeMap<Ceiling, Quantity>,
    pub placed_at_last: usize,
}

impl Plan {
    /// `raised` is a figure in place of today's; `None` for one that is never reached.
    pub fn of(world: &World, batches: Vec<Batch>, raised: Option<(Ceiling, Option<Quantity>)>) -> Self {
        let (request, own) = (Request { ahead: &[], asked: &[batches] }, raised.clone().map(|(ceiling, _)| ceiling));
        let raised = raised.map(|(ceiling, figure)| (ceiling, figure.unwrap_or(Ceiling::NONE)));
        let mut packer = Packer::pack(world, request, raised.into_iter().collect());
        let (placed, nodes) = (packer.placed(0), packer.nodes(0));

        let mut further = BTreeMap::new();
        if packer.wall(0).is_some_and(|wall| wall.ceiling().is_some()) {
            further = lift_walls(world, request, &mut packer, own.iter().cloned().collect()).1;
            further.retain(|ceiling, figure| Some(ceiling) != own.as_ref() && *figure > ceiling.balance(world).1);
        }
        Self { placed, nodes, further, placed_at_last: packer.placed(0) }
    }
}

/// The figure at which the ceiling holds back none of these pods, whatever else is raised after it.
pub fn figure_needed(world: &World, batches: Vec<Batch>, ceiling: &Ceiling) -> Quantity {
    let request = Request { ahead: &[], asked: &[batches] };
    let mut packer = Packer::pack(world, request, BTreeMap::from([(ceiling.clone(), Ceiling::NONE)]));
    lift_walls(world, request, &mut packer, BTreeSet::from([ceiling.clone()])).1[ceiling]
}
