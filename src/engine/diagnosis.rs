//! Diagnoses pods against one moment of one cluster, evaluating each shape of pod once.

use std::rc::Rc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::blind_spots::BlindSpot;
use super::cause_key::CauseKey;
use super::causes::Cause;
use super::changes::Changes;
use super::clock::later;
use super::held::{behind_evictions, what_holds};
use super::karpenter;
use super::next::Next;
use super::pod::history::PodHistory;
use super::pod::shape::Shape;
use super::root_cause::RootCause;
use super::scene::{PoolId, Scene};
use super::simulation::Simulation;
use super::timing::Timing;
use super::world::World;
use super::zones::in_outage;
use crate::api::Confidence;
use crate::cluster::{Cluster, Failure, PendingPod};

/// Each holds a blocker for every pool. Replicas come together, so a few are enough, and those stay in the CPU's cache.
const MOST_CACHED_SHAPES: usize = 4;

/// What replicas with the same history share.
pub struct Diagnosis {
    pub simulation: Rc<Simulation>,
    pub cause: Cause,
    pub pool: Option<PoolId>,
    pub confidence: Confidence,
    pub blind_spots: Vec<BlindSpot>,
    pub changes: Changes,
    /// For a pod that has yet to reach the scheduler.
    pub next: Option<Next>,
}

impl Diagnosis {
    pub fn scene<'a>(&'a self, world: &'a World<'a>) -> Scene<'a> {
        self.simulation.scene(world, self.pool)
    }

    pub fn key(&self, world: &World) -> CauseKey {
        CauseKey::of(&self.cause, &self.scene(world))
    }
}

pub struct PodDiagnosis {
    pub shared: Rc<Diagnosis>,
    /// When it may change although nothing else does.
    pub expires: Option<Timestamp>,
}

/// What replicas of one shape share.
struct ShapeCache {
    simulation: Rc<Simulation>,
    expires: Option<Timestamp>,
    diagnoses: HashMap<Past, (Rc<Diagnosis>, Option<Timestamp>)>,
}

/// A pod's history, the failures that only its own events tell of, and what keeps it from the scheduler.
type Past = (PodHistory, Vec<Failure>, Option<Cause>);

pub struct Engine<'c> {
    world: World<'c>,
    world_expires: Option<Timestamp>,
    shapes: HashMap<Rc<Shape>, ShapeCache>,
}

impl<'c> Engine<'c> {
    pub fn new(cluster: &'c Cluster, timing: &Timing, now: Timestamp) -> Self {
        let world = World::new(cluster, timing, now);
        Self { world_expires: world.clock.take_next(), world, shapes: HashMap::default() }
    }

    pub fn world(&self) -> &World<'c> {
        &self.world
    }

    /// When the pod counts as stuck. `None` for a workload that lacks pods, and that nothing holds.
    pub fn stuck_from(&self, pending: &PendingPod) -> Option<Timestamp> {
        let waits = pending.absence.is_none() || what_holds(&self.world, pending).is_some();
        // `diagnose` comes upon the same deadlines.
        self.world.clock.take_next();
        waits.then(|| later(pending.since(), self.world.timing.pending_after))
    }

    pub fn diagnose(&mut self, pending: &PendingPod) -> PodDiagnosis {
        let world = &self.world;
        let shape = Rc::new(Shape::of_waiter(world, pending));
        if self.shapes.len() >= MOST_CACHED_SHAPES && !self.shapes.contains_key(&shape) {
            self.shapes.clear();
        }
        let ShapeCache { simulation, expires: shape_expires, diagnoses } =
            self.shapes.entry(shape.clone()).or_insert_with(|| ShapeCache {
                simulation: Rc::new(Simulation::new(world, shape)),
                expires: world.clock.take_next(),
                diagnoses: HashMap::default(),
            });

        let past =
            (PodHistory::of(world, pending), karpenter::failures_on_pod(world, pending), what_holds(world, pending));
        let history_expires = world.clock.take_next();
        let (shared, cause_expires) = diagnoses
            .entry(past)
            .or_insert_with_key(|past| (Rc::new(diagnosis_of(world, simulation, past)), world.clock.take_next()));

        let deadlines = [self.world_expires, *shape_expires, history_expires, *cause_expires];
        PodDiagnosis { shared: shared.clone(), expires: deadlines.into_iter().flatten().min() }
    }
}

fn diagnosis_of(world: &World, simulation: &Rc<Simulation>, (history, on_pod, held): &Past) -> Diagnosis {
    let RootCause { cause, pool } = match held {
        Some(held) => {
            behind_evictions(world, simulation, history, held).unwrap_or(RootCause { cause: held.clone(), pool: None })
        }
        None => RootCause::find_with(world, simulation, history, on_pod),
    };
    if cause.reason().is_before_scheduling() {
        return before_scheduling(world, simulation, cause);
    }
    let deeper =
        karpenter::behind_vanished_claims(&simulation.scene(world, pool), &simulation.fits, &cause, history, on_pod);
    let (cause, pool) = deeper.map_or((cause, pool), |(cause, pool)| (cause, Some(pool)));

    let cause = in_outage(&simulation.scene(world, pool), &cause).map_or(cause, Cause::from);

    let at = &simulation.scene(world, pool);
    let blind_spots = BlindSpot::all(at, simulation, history, &cause);
    let is_doubted = blind_spots.iter().any(|spot| spot.casts_doubt) || karpenter::may_know_better(&cause, at, history);
    Diagnosis {
        simulation: simulation.clone(),
        confidence: if is_doubted { Confidence::Suspected } else { cause.confidence() },
        changes: Changes::behind(&cause, at, simulation),
        next: None,
        blind_spots,
        cause,
        pool,
    }
}

fn before_scheduling(world: &World, simulation: &Rc<Simulation>, cause: Cause) -> Diagnosis {
    let blind_spots = BlindSpot::before_scheduling(&simulation.scene(world, None), &cause);
    let is_doubted = blind_spots.iter().any(|spot| spot.casts_doubt);
    Diagnosis {
        simulation: simulation.clone(),
        confidence: if is_doubted { Confidence::Suspected } else { cause.confidence() },
        changes: Changes::default(),
        next: Next::after(world, simulation, &cause),
        pool: None,
        blind_spots,
        cause,
    }
}
