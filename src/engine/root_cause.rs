//! Picks the one cause to answer with, from the simulation and from what has happened to the pod.

use super::agent::Progress;
use super::causes::Cause;
use super::causes::devices::DeviceFault;
use super::causes::launch::LaunchFailing;
use super::causes::pod::PodFault;
use super::causes::provisioner::{OnItsWay, Unexplained};
use super::causes::reported::Reported;
use super::devices::allocator::Standing;
use super::pod::demand::Demand;
use super::pod::history::PodHistory;
use super::pod::scaling::Attempts;
use super::pod::volumes::{ClaimFault, VolumeFault};
use super::pool_fit::PoolFit;
use super::scene::PoolId;
use super::scheduler::Faults;
use super::simulation::Simulation;
use super::world::World;
use super::{events_alone, karpenter};
use crate::api::{Confidence, Reason};
use crate::cluster::{Failure, Origin, Sight};
use crate::messages::scheduler::Filter;
use crate::objects::Kind;
use crate::scheduling::keys;

pub struct RootCause {
    pub cause: Cause,
    pub pool: Option<PoolId>,
}

impl RootCause {
    pub fn find(world: &World, simulation: &Simulation, history: &PodHistory) -> Self {
        Self::find_with(world, simulation, history, &[])
    }

    /// `on_pod` are the failures that only the pod's own events tell of.
    pub fn find_with(world: &World, simulation: &Simulation, history: &PodHistory, on_pod: &[Failure]) -> Self {
        if let Some(cause) = in_the_pod(world, simulation, history) {
            return Self::anywhere(cause);
        }
        if let Some((cause, pool)) = karpenter::follow_claim(&simulation.scene(world, None), &simulation.fits, history)
        {
            return Self { cause, pool };
        }
        if let Some(cause) = in_a_node_with_room(world, simulation, history)
            .or_else(|| events_alone::find(world, simulation, history, on_pod))
            .or_else(|| in_lack_of_node_pools(world, simulation, history))
        {
            return Self::anywhere(cause);
        }
        in_the_pools(world, simulation, history)
    }

    /// Why no pool would give a node to a pod that has yet to be made. `None` if one might.
    pub fn before_creation(world: &World, simulation: &Simulation) -> Option<Self> {
        let in_the_pod = simulation.demand.volumes.certain_fault().cloned().map(Cause::from);
        let history = PodHistory::default();
        let in_the_claims =
            DeviceFault::in_the_claims(world, &simulation.demand, &PodHistory::fresh()).map(Cause::from);
        let anywhere = (in_the_pod.or(in_the_claims).or(simulation.defect.clone()))
            .or_else(|| in_lack_of_node_pools(world, simulation, &history))
            .or(simulation.fits.is_empty().then_some(Unexplained::NoPools.into()));
        anywhere.map(Self::anywhere).or_else(|| {
            let fit = simulation.fits.first()?;
            let cause = fit.causes().next()?.clone();
            Some(Self { pool: cause.concerns_pool().then_some(fit.pool), cause })
        })
    }

    fn anywhere(cause: impl Into<Cause>) -> Self {
        Self { cause: cause.into(), pool: None }
    }
}

/// Causes that no new node would remove.
fn in_the_pod(world: &World, simulation: &Simulation, history: &PodHistory) -> Option<Cause> {
    let demand = &simulation.demand;
    let held = (PodFault::gates(demand).map(Cause::from))
        .or_else(|| in_provisioning(world, simulation, history))
        .or_else(|| in_binding(world, demand, history))
        .or_else(|| DeviceFault::in_the_claims(world, demand, history).map(Cause::from))
        .or_else(|| PodFault::before_scheduling(demand, history).map(Cause::from));
    if held.is_some() {
        return held;
    }

    // The scheduler checks claims before anything else, so a claim that we cannot see is missing only if it says so.
    let reported = demand.volumes.fault.as_ref().filter(|_| history.scheduler_said(Filter::VolumeUnbound));
    if let Some(fault) = demand.volumes.certain_fault().or(reported) {
        return Some(fault.clone().into());
    }
    if let Some(tied) = PodFault::of_daemon(demand) {
        return Some(tied.into());
    }
    if let Some(fault) = in_the_devices(world, simulation, history) {
        return Some(fault.into());
    }
    match &history.scheduled {
        Some((reason, message)) if *reason == "SchedulerError" => {
            Some(Unexplained::SchedulerError(message.clone()).into())
        }
        _ => simulation.defect.clone(),
    }
}

/// No node has the devices, and no provisioner would add one that has.
fn in_the_devices(world: &World, simulation: &Simulation, history: &PodHistory) -> Option<DeviceFault> {
    let (at, devices) = (&simulation.scene(world, None), &simulation.demand.devices);
    if devices.is_empty() || devices.is_blind {
        return None;
    }
    let is_growing = |fit: &PoolFit| match fit.pool {
        PoolId::Agent(position) if world.agent_pools[position].nodes.is_empty() => {
            Progress::new(*at, position, fit, history).is_being_tried()
        }
        PoolId::Agent(position) => fit.blockers.is_empty() && world.agent_pools[position].is_autoscaled(),
        // Karpenter launches for a plain resource as usual.
        PoolId::Karpenter(_) => devices.claims.is_empty(),
    };
    if let Some(node) = simulation.fitting_node() {
        let is_new = world.nodes[node]
            .node
            .ready_since()
            .is_some_and(|ready| !world.clock.elapsed(ready, world.timing.silent_after));
        return (history.scheduler_said(Filter::Devices) && !is_new).then_some(DeviceFault::Unexplained);
    }
    if let Some(fault) = DeviceFault::failing_selector(at).or_else(|| DeviceFault::pinned(at.demand)) {
        return Some(fault);
    }
    let fault = DeviceFault::on_suitable_nodes(at).filter(|_| !simulation.fits.iter().any(is_growing))?;
    // Where only nodes that shut the pod out have such devices, that is the thing to mend.
    let is_elsewhere = || world.nodes.iter().any(|view| devices.are_on(world, view.node, Standing::Taken));
    (fault.may_pass() || !(devices.claims.is_empty() || is_elsewhere())).then_some(fault)
}

/// While the scheduler waits for a volume it leaves `PodScheduled` stale or absent, so the claim has to tell.
fn in_provisioning(world: &World, simulation: &Simulation, history: &PodHistory) -> Option<Cause> {
    let (demand, volume) = (&simulation.demand, history.provisioning.as_ref()?);
    // The choice may be left from an earlier pod, or the node may have changed since.
    let is_usable = |node| world.node_position(node).is_none_or(|node| simulation.node_faults[node] == Faults::NONE);
    let lacks_a_node = history.scheduled.as_ref().is_some_and(|(reason, _)| *reason == "Unschedulable");
    let holds_the_pod = match demand.volumes.certain_fault() {
        Some(VolumeFault::Unusable { claim, fault: ClaimFault::BindsImmediately(_) }) => *claim == volume.claim,
        Some(_) => false,
        None => volume.node.as_ref().is_some_and(is_usable) || !lacks_a_node,
    };
    holds_the_pod.then(|| volume.clone().into())
}

/// From Kubernetes 1.35 a nominated node may only mean that binding waits, for a device or for the rest of a gang.
fn in_binding(world: &World, demand: &Demand, history: &PodHistory) -> Option<Cause> {
    let node = history.nominated_node.as_ref()?;
    let has_victims = world.node(node).is_some_and(|view| view.load.pods.iter().any(|pod| pod.terminating));
    let spec = demand.spec();
    let can_wait = history.scheduled.is_none() || !spec.resource_claims.is_empty() || spec.gang().is_some();
    (can_wait && !has_victims).then(|| Unexplained::BindingWaits(node.clone()).into())
}

/// A node that passes every filter means that the scheduler is about to retry, or applies a rule that we lack.
fn in_a_node_with_room(world: &World, simulation: &Simulation, history: &PodHistory) -> Option<Cause> {
    let node = world.nodes[simulation.fitting_node()?].node;
    if let Some(gang) = simulation.demand.spec().gang() {
        return Some(Unexplained::Gang(gang.clone()).into());
    }
    if node.ready_since().is_some_and(|ready| !world.clock.elapsed(ready, world.timing.silent_after)) {
        return Some(OnItsWay::Joined(node.name().clone()).into());
    }

    // Files may lack the pods that fill a node, or the objects that tell of devices.
    let may_be_blind = (world.cluster.from_files && history.scheduler_said(Filter::Resources))
        || (!world.cluster.sees_all(Kind::VolumeAttachment) && history.scheduler_said(Filter::AttachLimit))
        || matches!(world.cluster.sight_of(Kind::Pod), Sight::Unreadable(_))
        || (simulation.demand.devices.is_blind && !simulation.demand.devices.is_empty());
    (!may_be_blind).then(|| Unexplained::NodeHasRoom(node.name().clone()).into())
}

/// Karpenter should serve the pod, and has no pool to do it with.
fn in_lack_of_node_pools(world: &World, simulation: &Simulation, history: &PodHistory) -> Option<Cause> {
    let closest = simulation.fits.first();
    let is_agent_pools_pod = |fit: &PoolFit| match fit.pool {
        PoolId::Agent(position) if world.agent_pools[position].is_autoscaled() => fit.admits(),
        _ => fit.causes().any(|cause| cause.reason() == Reason::PinnedToFixedPool),
    };
    if simulation.demand.names_agent_pool() || closest.is_some_and(is_agent_pools_pod) {
        return None;
    }

    let sight = world.cluster.sight_of(Kind::NodePool);
    if matches!(sight, Sight::Unreadable(_)) && world.node_pools.is_empty() {
        return Some(Unexplained::NodePoolsUnreadable.into());
    }

    if world.node_pools.is_empty()
        && world.cluster.may_have_unsaved(Kind::NodePool)
        && world.cluster.has_had_node_pools()
    {
        return Some(Reported::by_scheduler(history).into());
    }

    // Its CRDs stay behind when Karpenter is turned off, so they count only where no other pool is meant for the pod.
    let expects_karpenter =
        world.has_karpenter || (*sight == Sight::Complete && closest.is_none_or(PoolFit::is_off_limits));
    (expects_karpenter && !simulation.fits.iter().any(|fit| could_serve(world, &simulation.demand, fit)))
        .then_some(Cause::NoNodePools)
}

/// Whether this is a NodePool that provisions on demand, and is not reserved for system pods unlike this one.
fn could_serve(world: &World, demand: &Demand, fit: &PoolFit) -> bool {
    let PoolId::Karpenter(position) = fit.pool else { return false };
    let is_reserved = fit.blockers.iter().any(Cause::is_system_taint);
    let is_named = demand.insists_on(|key| key == keys::NODE_POOL).is_some();
    world.node_pools[position].pool.spec.replicas.is_none() && (!is_reserved || is_named)
}

fn in_the_pools(world: &World, simulation: &Simulation, history: &PodHistory) -> RootCause {
    if history.scaling.standing_attempts_in(None) == Some(Attempts::UnderWay) {
        return RootCause::anywhere(in_a_group_of_no_known_pool(world, history));
    }
    let Some((closest, others)) = simulation.fits.split_first() else {
        return RootCause::anywhere(Unexplained::NoPools);
    };
    let first = in_pool(world, simulation, history, closest);

    // Among pools that would do, the one that a provisioner is really trying tells the most.
    let is_tried = |fit: &PoolFit| match fit.pool {
        PoolId::Agent(position) => {
            Progress::new(simulation.scene(world, None), position, fit, history).is_being_tried()
        }
        PoolId::Karpenter(_) => false,
    };
    let is_idle =
        matches!(first.cause.reason(), Reason::ProvisionerSilent | Reason::Unknown | Reason::AutoscalerSeesNoFit);
    match others.iter().find(|fit| is_tried(fit)) {
        Some(tried) if !is_tried(closest) && (is_idle || !closest.blockers.is_empty() || tried.is_clear()) => {
            in_pool(world, simulation, history, tried)
        }
        _ => first,
    }
}

fn in_a_group_of_no_known_pool(world: &World, history: &PodHistory) -> Cause {
    let is_of_such_a_group = |failure: &&Failure| {
        failure.origin == Origin::Autoscaler && !world.agent_pools.iter().any(|pool| pool.owns(&failure.object))
    };
    let failures = world.cluster.memory.failures.iter().filter(is_of_such_a_group);
    let failing = LaunchFailing::new(failures.filter(|failure| history.waited_through(failure)), Confidence::Suspected);
    failing.map_or(OnItsWay::ScaleUp.into(), Cause::from)
}

fn in_pool(world: &World, simulation: &Simulation, history: &PodHistory, fit: &PoolFit) -> RootCause {
    let certain = fit.blockers.iter().find(|blocker| blocker.is_certain()).cloned();
    let cause = match fit.pool {
        PoolId::Karpenter(position) => {
            certain.unwrap_or_else(|| karpenter::follow_pool(world, &world.node_pools[position], fit, history))
        }
        PoolId::Agent(position) => {
            let progress = Progress::new(simulation.scene(world, None), position, fit, history);
            certain.filter(|_| !progress.is_open()).unwrap_or_else(|| progress.follow(&simulation.fits))
        }
    };
    RootCause { pool: cause.concerns_pool().then_some(fit.pool), cause }
}
