//! How far workloads get, what stops them then and later, and the figures that would do.

use std::collections::{BTreeMap, BTreeSet};

use super::gate::{Admitted, admit};
use super::ledger::Ceiling;
use super::packer::{Packer, Request};
use super::replicas::Batch;
use super::site::NewNode;
use super::uncounted::Uncounted;
use super::wall::Wall;
use crate::engine::world::World;
use crate::scheduling::Quantity;

/// Each is one more pass over the pods that still wait.
const MOST_WALLS: usize = 12;
const MOST_CORRECTIONS: usize = 4;

/// What becomes of one workload's missing pods, as things are.
pub struct Reach {
    pub on_todays_nodes: usize,
    pub on_new_nodes: usize,
    /// A new node that several workloads share is counted for the first on it.
    pub nodes: BTreeMap<NewNode, usize>,
    pub wall: Option<Wall>,
    pub uncounted: Vec<Uncounted>,
}

pub struct Outlook {
    pub reach: Reach,
    /// What would stop it once the walls before are raised.
    pub later_walls: Vec<Wall>,
    /// How many of the missing pods the walls' figures are for.
    pub placed_at_last: usize,
}

impl Reach {
    /// For each workload, all placed together.
    pub fn of(world: &World, asked: &[Vec<Batch>]) -> Vec<Self> {
        Self::of_admitted(world, &[], admit(world.cluster, asked.iter().map(Vec::as_slice)))
    }

    fn of_admitted(world: &World, ahead: &[Batch], admitted: Vec<Admitted>) -> Vec<Self> {
        let (asked, closed): (Vec<_>, Vec<_>) = admitted.into_iter().map(|own| (own.batches, own.closed)).unzip();
        let packer = Packer::pack(world, Request { ahead, asked: &asked }, BTreeMap::new());
        let reach = |(workload, closed): (usize, Option<_>)| {
            let reach = Self::in_plan(world, &packer, workload);
            Self { wall: reach.wall.or(closed.map(Wall::Admission)), ..reach }
        };
        closed.into_iter().enumerate().map(reach).collect()
    }

    fn in_plan(world: &World, packer: &Packer, workload: usize) -> Self {
        let (members, wall, nodes) = (packer.members(workload), packer.wall(workload), packer.nodes(workload));
        Self {
            on_todays_nodes: members.iter().map(|member| member.on_todays_nodes).sum(),
            on_new_nodes: members.iter().map(|member| member.on_new_nodes).sum(),
            uncounted: Uncounted::all(world, members, wall.as_ref()),
            nodes,
            wall,
        }
    }

    pub fn placed(&self) -> usize {
        self.on_todays_nodes + self.on_new_nodes
    }
}

impl Outlook {
    /// For each workload that is `asked` about, all placed together after those `ahead`.
    pub fn of(world: &World, ahead: &[Batch], asked: &[Vec<Batch>]) -> Vec<Self> {
        let mut admitted = admit(world.cluster, [ahead].into_iter().chain(asked.iter().map(Vec::as_slice)));
        let ahead = &admitted.remove(0).batches;
        let mut outlooks = Self::on_nodes(world, Request { ahead, asked });
        let closed: Vec<Option<Wall>> = admitted.iter().map(|own| own.closed.clone().map(Wall::Admission)).collect();
        if closed.iter().all(Option::is_none) {
            return outlooks;
        }
        for ((outlook, today), closed) in
            outlooks.iter_mut().zip(Reach::of_admitted(world, ahead, admitted)).zip(closed)
        {
            // The walls among the nodes keep the figures that would do for all.
            let mut walls: Vec<Wall> =
                outlook.reach.wall.take().into_iter().chain(outlook.later_walls.drain(..)).collect();
            let is_first = matches!(today.wall, Some(Wall::Admission(_)));
            closed.into_iter().for_each(|wall| walls.insert(usize::from(!is_first).min(walls.len()), wall));
            let mut walls = walls.into_iter().skip_while(|_| today.wall.is_none());
            let wall = walls.next();
            (outlook.later_walls, outlook.reach) = (walls.collect(), Reach { wall, ..today });
        }
        outlooks
    }

    /// As if the API server admitted them all.
    fn on_nodes(world: &World, request: Request) -> Vec<Self> {
        let asked = request.asked;
        let mut packer = Packer::pack(world, request, BTreeMap::new());
        let reaches: Vec<Reach> = (0..asked.len()).map(|workload| Reach::in_plan(world, &packer, workload)).collect();
        let (walls, figures) = lift_walls(world, request, &mut packer, BTreeSet::new());

        let outlook = |(workload, (reach, mut walls)): (usize, (Reach, Vec<Wall>))| {
            // Where raising every ceiling would place no more, none is put first, or given a figure.
            let is_futile = packer.placed(workload) == reach.placed();
            if is_futile {
                walls.sort_by_key(|wall| wall.ceiling().is_some());
            }
            for wall in &mut walls {
                if let Wall::Ceiling { ceiling, needed, .. } = wall {
                    *needed = figures.get(ceiling).copied().filter(|_| !is_futile);
                }
            }
            let mut walls = walls.into_iter();
            let reach = Reach { wall: walls.next(), ..reach };
            Self { reach, later_walls: walls.collect(), placed_at_last: packer.placed(workload) }
        };
        reaches.into_iter().zip(walls).enumerate().map(outlook).collect()
    }
}

/// Lifts each ceiling as it is met, beyond those already `lifted`. Returns each workload's walls, and the figures.
pub(super) fn lift_walls<'w>(
    world: &'w World<'w>,
    request: Request,
    packer: &mut Packer<'w>,
    mut lifted: BTreeSet<Ceiling>,
) -> (Vec<Vec<Wall>>, BTreeMap<Ceiling, Quantity>) {
    let mut walls: Vec<Vec<Wall>> = vec![Vec::new(); request.asked.len()];
    for _ in 0..MOST_WALLS {
        let known = lifted.len();
        for (workload, own) in walls.iter_mut().enumerate() {
            let is_final = own.last().is_some_and(|last| last.ceiling().is_none());
            let Some(wall) = (!is_final).then(|| packer.wall(workload)).flatten() else { continue };
            lifted.extend(wall.ceiling().cloned());
            own.push(wall);
        }
        if lifted.len() == known {
            break;
        }
        packer.lift(lifted.clone());
    }

    // Under other figures Karpenter packs differently, so they are tried from the start, and raised until they do.
    let figures_in = |packer: &Packer| -> BTreeMap<Ceiling, Quantity> {
        lifted.iter().map(|ceiling| (ceiling.clone(), ceiling.figure(world, packer.total(ceiling)))).collect()
    };
    let mut figures = figures_in(packer);
    for _ in (0..MOST_CORRECTIONS).take_while(|_| !lifted.is_empty()) {
        let mut trial = Packer::pack(world, request, figures.clone());
        if (0..walls.len()).all(|workload| trial.placed(workload) >= packer.placed(workload)) {
            break;
        }
        trial.lift(lifted.clone());
        figures.iter_mut().zip(figures_in(&trial)).for_each(|((_, figure), (_, more))| *figure = more.max(*figure));
    }
    (walls, figures)
}
