//! What a pod that is refused, queued or gated would meet once that is over.

use super::blind_spots::BlindSpot;
use super::causes::Cause;
use super::pod::history::PodHistory;
use super::pool_fit::PoolFit;
use super::root_cause::RootCause;
use super::scene::PoolId;
use super::simulation::Simulation;
use super::world::World;
use crate::api::Reason;

pub struct Next {
    pub cause: Cause,
    pub pool: Option<PoolId>,
    /// It lies in the pod or the pools, and not in how full they are.
    pub is_for_good: bool,
    pub blind_spots: Vec<BlindSpot>,
}

impl Next {
    pub fn after(world: &World, simulation: &Simulation, held: &Cause) -> Option<Self> {
        let demand = &simulation.demand;
        if simulation.fitting_node().is_some()
            || simulation.fits.is_empty()
            || demand.shape.workload.kind == "DaemonSet"
        {
            return None;
        }
        let RootCause { cause, pool } = RootCause::before_creation(world, simulation)?;
        // Whoever lifts a gate may add tolerations first.
        let may_get_tolerations = match held {
            Cause::Queued(_) => {
                demand.entry(world.cluster).is_none_or(|entry| world.cluster.flavors_of(entry).is_empty())
            }
            _ => held.reason() == Reason::SchedulingGated,
        };
        let lasts = |cause: &Cause| match cause.reason() {
            Reason::TaintNotTolerated => !may_get_tolerations || cause.is_system_taint(),
            reason => LASTING.contains(&reason),
        };
        let is_shut = |fit: &PoolFit| fit.blockers.iter().any(lasts);
        let (cause, pool, is_for_good) = match simulation.fits.iter().all(is_shut) {
            true if !lasts(&cause) => (
                simulation.fits[0].blockers.iter().find(|own| lasts(own))?.clone(),
                Some(simulation.fits[0].pool),
                true,
            ),
            is_shut => (cause.clone(), pool, is_shut || (pool.is_none() && lasts(&cause))),
        };
        let blind_spots = BlindSpot::all(&simulation.scene(world, pool), simulation, &PodHistory::fresh(), &cause);
        (is_for_good || cause.reason() != Reason::TaintNotTolerated).then_some(Self {
            cause,
            pool,
            is_for_good,
            blind_spots,
        })
    }

    pub fn is_sure(&self) -> bool {
        self.cause.is_certain() && self.blind_spots.iter().all(|spot| !spot.casts_doubt)
    }
}

const LASTING: [Reason; 8] = [
    Reason::InvalidPodConstraints,
    Reason::RequirementsConflict,
    Reason::LabelNotDefined,
    Reason::PodTooLarge,
    Reason::ResourceNotOffered,
    Reason::NoMatchingInstanceType,
    Reason::VolumeZoneConflict,
    Reason::DeviceClaimUnsatisfiable,
];
