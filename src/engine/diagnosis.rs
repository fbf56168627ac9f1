//! Diagnoses pods against one moment of one cluster, evaluating each shape of pod once.

use std::rc::Rc;

use foldhash::HashMap;
use jiff::Timestamp;

use super::blind_spots::BlindSpot;
use super::cause_key::CauseKey;
use super::causes::Cause;
use super::changes::Changes;
use super::clock::later;
use super::fixes::search::{TriedFix, search_fixes};
use super::karpenter;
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
    /// Best first. Each was tried, and left nothing in the pod's way.
    pub fixes: Vec<TriedFix>,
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
    fixes: HashMap<(CauseKey, Option<PoolId>), Vec<TriedFix>>,
    diagnoses: HashMap<Past, (Rc<Diagnosis>, Option<Timestamp>)>,
}

/// A pod's history, and the failures that only its own events tell of.
type Past = (PodHistory, Vec<Failure>);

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

    /// It is on unless turned off.
    pub fn set_fix_search(&mut self, enabled: bool) {
        if std::mem::replace(&mut self.world.searches_fixes, enabled) != enabled {
            self.shapes.values_mut().for_each(|cache| cache.diagnoses.clear());
        }
    }

    pub fn world(&self) -> &World<'c> {
        &self.world
    }

    /// When the pod counts as stuck.
    pub fn stuck_from(&self, pending: &PendingPod) -> Timestamp {
        later(pending.since(), self.world.timing.pending_after)
    }

    /// The first pod's diagnosis, with fixes that are sized for each of these pods and the number of its like.
    pub fn diagnose_for_all(&mut self, crowd: &[(&'c PendingPod, usize)]) -> Option<PodDiagnosis> {
        let (first, _) = crowd.first()?;
        self.set_fix_search(true);
        self.world.crowd = crowd.iter().map(|(pending, count)| (&pending.pod, *count)).collect();
        self.shapes.clear();
        let diagnosis = self.diagnose(first);
        self.shapes.clear();
        Some(diagnosis)
    }

    /// Call it once that diagnosis has been worded.
    pub fn dismiss_crowd(&mut self) {
        self.world.crowd.clear();
    }

    pub fn diagnose(&mut self, pending: &PendingPod) -> PodDiagnosis {
        let world = &self.world;
        let shape = Rc::new(Shape::of(world, &pending.pod));
        if self.shapes.len() >= MOST_CACHED_SHAPES && !self.shapes.contains_key(&shape) {
            self.shapes.clear();
        }
        let ShapeCache { simulation, expires: shape_expires, fixes, diagnoses } =
            self.shapes.entry(shape.clone()).or_insert_with(|| ShapeCache {
                simulation: Rc::new(Simulation::new(world, shape)),
                expires: world.clock.take_next(),
                fixes: HashMap::default(),
                diagnoses: HashMap::default(),
            });

        let past = (PodHistory::of(world, pending), karpenter::failures_on_pod(world, pending));
        let history_expires = world.clock.take_next();
        let (shared, cause_expires) = diagnoses.entry(past).or_insert_with_key(|past| {
            let mut diagnosis = without_fixes(world, simulation, past);
            let expires = world.clock.take_next();
            if world.searches_fixes {
                let search = || search_fixes(world, simulation, &diagnosis.cause, diagnosis.pool);
                diagnosis.fixes = fixes.entry((diagnosis.key(world), diagnosis.pool)).or_insert_with(search).clone();
                // The deadlines of edited worlds are not this pod's.
                world.clock.take_next();
            }
            (Rc::new(diagnosis), expires)
        });

        let deadlines = [self.world_expires, *shape_expires, history_expires, *cause_expires];
        PodDiagnosis { shared: shared.clone(), expires: deadlines.into_iter().flatten().min() }
    }
}

fn without_fixes(world: &World, simulation: &Rc<Simulation>, (history, on_pod): &Past) -> Diagnosis {
    let RootCause { cause, pool } = RootCause::find_with(world, simulation, history, on_pod);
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
        fixes: Vec::new(),
        changes: Changes::behind(&cause, at, simulation),
        blind_spots,
        cause,
        pool,
    }
}
