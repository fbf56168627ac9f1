//! Runs the scheduler and both provisioners, round after round, until nothing changes.

use std::collections::BTreeMap;
use std::ops::Range;

use super::board::Board;
use super::ledger::{Ceiling, Ledger};
use super::market::Market;
use super::member::Member;
use super::replicas::Batch;
use super::round::Round;
use super::scale_up::ScaleSets;
use super::site::NewNode;
use super::wall::Wall;
use crate::engine::world::World;
use crate::scheduling::Quantity;

/// The batches of several workloads.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    /// These take what they can first, and are then forgotten.
    pub ahead: &'a [Batch],
    pub asked: &'a [Vec<Batch>],
}

pub(super) struct Packer<'w> {
    board: Board<'w>,
    market: Market<'w>,
    scale_sets: ScaleSets,
    /// The members of each workload that was asked about.
    groups: Vec<Range<usize>>,
    /// The count of each member's batch.
    wanted: Vec<usize>,
}

impl<'w> Packer<'w> {
    pub fn pack(world: &'w World<'w>, request: Request, raised: BTreeMap<Ceiling, Quantity>) -> Self {
        let (batches, ahead) = (request.ahead.iter().chain(request.asked.iter().flatten()), request.ahead.len());
        let ranges = request.asked.iter().scan(ahead, |end, own| {
            *end += own.len();
            Some(*end - own.len()..*end)
        });
        let mut packer = Self {
            board: Board::new(world, batches.clone()),
            market: Market::new(world, Ledger::with(raised)),
            scale_sets: ScaleSets::new(world),
            groups: ranges.collect(),
            wanted: batches.map(|batch| batch.count).collect(),
        };

        let held: Vec<usize> =
            packer.board.members[ahead..].iter_mut().map(|own| std::mem::take(&mut own.waiting)).collect();
        packer.run();
        let waiting = std::iter::repeat_n(0, ahead).chain(held);
        packer.board.members.iter_mut().zip(waiting).for_each(|(member, waiting)| member.waiting = waiting);
        packer.run();
        packer
    }

    fn run(&mut self) {
        self.board.fill_all();
        loop {
            let before = self.board.bound;
            Round::run(&mut self.board, &mut self.market);
            self.board.fill_all();
            if self.board.bound == before {
                self.scale_sets.scale_up(&mut self.board, &mut self.market.ledger);
                self.board.fill_all();
            }
            if self.board.bound == before {
                return self.market.look_at_quota();
            }
        }
    }

    /// Goes on as if there were no such ceilings.
    pub fn lift(&mut self, ceilings: impl IntoIterator<Item = Ceiling>) {
        ceilings.into_iter().for_each(|ceiling| self.market.ledger.lift(ceiling));
        self.run();
    }

    pub fn total(&self, ceiling: &Ceiling) -> Quantity {
        self.market.ledger.total(self.board.world, ceiling)
    }

    pub fn members(&self, workload: usize) -> &[Member<'w>] {
        &self.board.members[self.groups[workload].clone()]
    }

    pub fn placed(&self, workload: usize) -> usize {
        self.members(workload).iter().map(Member::placed).sum()
    }

    pub fn nodes(&self, workload: usize) -> BTreeMap<NewNode, usize> {
        let mut nodes = BTreeMap::new();
        for (node, count) in self.members(workload).iter().flat_map(|member| &member.nodes) {
            *nodes.entry(node.clone()).or_default() += count;
        }
        nodes
    }

    pub fn wall(&self, workload: usize) -> Option<Wall> {
        let members = &self.board.members;
        let short = self.groups[workload].clone().find(|member| members[*member].placed() < self.wanted[*member])?;
        Some(Wall::before(self.board.world, &self.market, &self.scale_sets, &members[short]))
    }
}
