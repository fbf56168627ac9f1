//! What we could not see, whatever the cause.

use super::causes::Cause;
use super::causes::admission::Bar;
use super::causes::devices::DeviceFault;
use super::pod::history::PodHistory;
use super::scene::Scene;
use super::simulation::Simulation;
use super::unsaved::{kinds_that_could_overturn, lacks_running_pods};
use crate::api::{Category, Confidence, Reason, Stage, State};
use crate::cloud::Outage;
use crate::cluster::{Cluster, Sight};
use crate::messages::admission::Refusal;
use crate::messages::scheduler;
use crate::name::{Message, Name};
use crate::objects::Kind;

pub struct BlindSpot {
    pub unseen: Unseen,
    /// It could change the answer, and not only its details.
    pub casts_doubt: bool,
}

pub enum Unseen {
    /// The pod has more of something than is evaluated.
    RestOfPod,
    Unreadable {
        kind: Kind,
        error: Message,
    },
    /// Not even nodes can be listed, as for someone with rights in one namespace.
    RestOfCluster(Message),
    /// The files hold none of this kind, or not all.
    Unsaved(Kind),
    RunningPods,
    /// The other pods of this gang.
    Gang(Name),
    /// The saved output of this command lacks fields.
    CutOutput(&'static str),
    /// The pod has volumes, and the files hold none of this kind.
    VolumeKind(Kind),
    RestOfDaemonSets,
    RestOfRepellers,
    /// The pool is another cloud's.
    Sizes,
    NodeClass(Name),
    EmptyPools(Vec<Name>),
    /// The autoscaler is starting and lists none, so its empty pools and every maximum are out of sight.
    AutoscalerGroups,
    /// This node looks to have room, and the scheduler says otherwise.
    PodsOnNode(Name),
    /// The scheduler's words for a filter that we do not model.
    SchedulerRule(Message),
    CloudCall {
        call: &'static str,
        outage: Outage,
    },
}

impl Unseen {
    pub fn of_kind(cluster: &Cluster, kind: Kind) -> Option<Self> {
        match cluster.sight_of(kind) {
            Sight::Unreadable(error) => Some(Self::Unreadable { kind, error: error.clone() }),
            _ => cluster.may_have_unsaved(kind).then_some(Self::Unsaved(kind)),
        }
    }
}

impl BlindSpot {
    fn doubt(unseen: Unseen) -> Self {
        Self { unseen, casts_doubt: true }
    }

    fn detail(unseen: Unseen) -> Self {
        Self { unseen, casts_doubt: false }
    }

    /// Only the objects that hold the pod matter then.
    pub fn before_scheduling(at: &Scene, cause: &Cause) -> Vec<Self> {
        let is_gated_by_kueue = at.demand.spec().scheduling_gates.iter().any(|gate| gate.name.starts_with("kueue."));
        let kinds: &[Kind] = match cause {
            Cause::Barred(barred) => match &barred.bar {
                Bar::Told(Refusal::OverQuota { .. } | Refusal::Unstated { .. }) => &[Kind::ResourceQuota],
                Bar::Told(Refusal::OutOfRange { .. } | Refusal::RequestOverLimit { .. }) => &[Kind::LimitRange],
                Bar::Missing { kind, .. } => std::slice::from_ref(kind),
                _ => &[],
            },
            Cause::Queued(_) => &[Kind::LocalQueue, Kind::ClusterQueue],
            _ if is_gated_by_kueue => &[Kind::QueueEntry],
            _ => &[],
        };
        let cut = at.demand.spec().truncated.then(|| Self::doubt(Unseen::RestOfPod));
        // A flavor's labels may be why its pods never became ready, and then waiting does not help.
        let may_relapse = cause.reason() == Reason::WaitingInQueue && at.demand.was_evicted_unready(at.world.cluster);
        let kinds = kinds.iter().chain(may_relapse.then_some(&Kind::ResourceFlavor));
        let unseen = kinds.filter_map(|kind| Unseen::of_kind(at.world.cluster, *kind));
        cut.into_iter().chain(unseen.map(|unseen| Self { unseen, casts_doubt: may_relapse })).collect()
    }

    pub fn all(at: &Scene, simulation: &Simulation, history: &PodHistory, cause: &Cause) -> Vec<Self> {
        let (cluster, reason) = (at.world.cluster, cause.reason());
        let mut spots = Vec::from_iter(at.demand.spec().truncated.then(|| Self::doubt(Unseen::RestOfPod)));
        if matches!(reason, Reason::NotSeenByScheduler | Reason::Preempting | Reason::VolumeProvisioning) {
            // While the scheduler waits for a volume, the pod looks unjudged or about to preempt.
            let unseen = at.demand.volumes.unseen.filter(|kind| cluster.may_have_unsaved(*kind));
            spots.extend(unseen.map(Unseen::VolumeKind).map(Self::doubt));
            return spots;
        }
        if let Sight::Unreadable(error) = cluster.sight_of(Kind::Node)
            && matches!(cluster.sight_of(Kind::Pod), Sight::Unreadable(_))
        {
            spots.push(Self::doubt(Unseen::RestOfCluster(error.clone())));
            return spots;
        }
        spots.extend(
            at.demand
                .spec()
                .gang()
                .map(|gang| Self { unseen: Unseen::Gang(gang.clone()), casts_doubt: reason.state() == State::Waiting }),
        );
        spots.extend(of_devices(at, cause));
        if matches!(
            cause,
            Cause::Devices(DeviceFault::Missing { .. } | DeviceFault::Deleting(_) | DeviceFault::Full(_))
        ) {
            return spots;
        }
        spots.extend(unread_kinds(at, history, reason).map(Self::doubt));
        let unsaved = kinds_that_could_overturn(at, history, cause);
        let is_class_named = unsaved.contains(&Kind::NodeClass);
        spots.extend(unsaved.into_iter().map(Unseen::Unsaved).map(Self::doubt));
        spots.extend(lacks_running_pods(at, history, cause).then(|| Self::doubt(Unseen::RunningPods)));
        if reason.stage() > Stage::PodEligible && reason != Reason::VolumeClaimUnbound {
            let casts_doubt = cause.confidence() != Confidence::Confirmed
                && (at.node_pool().is_none() || reason.stage() > Stage::PoolReady);
            spots.extend(cluster.cut_outputs().map(|command| Self { unseen: Unseen::CutOutput(command), casts_doubt }));
        }
        spots.extend(beyond_limits(at, reason).map(Self::doubt));
        spots.extend(
            of_node_pool(at).filter(|unseen| !is_class_named || matches!(unseen, Unseen::Sizes)).map(Self::detail),
        );
        spots.extend(empty_pools(at, simulation, reason));
        let lacks_groups = at.world.agent_pools.iter().any(|pool| pool.may_be_autoscaled);
        if lacks_groups && reason.stage() > Stage::VolumesReady && reason.state() != State::Waiting {
            spots.push(Self { unseen: Unseen::AutoscalerGroups, casts_doubt: reason.category() != Category::Azure });
        }
        spots.extend(against_the_scheduler(at, simulation, history, reason).map(Self::detail));
        if matches!(reason.category(), Category::Azure | Category::Provisioner) {
            let failing = at.world.cloud().outages().into_iter();
            spots
                .extend(failing.map(|(call, outage)| Self::detail(Unseen::CloudCall { call, outage: outage.clone() })));
        }
        spots
    }
}

fn unread_kinds(at: &Scene, history: &PodHistory, reason: Reason) -> impl Iterator<Item = Unseen> {
    let (cluster, demand) = (at.world.cluster, at.demand);
    let matters = |kind: Kind| match kind {
        Kind::VolumeClaim | Kind::PersistentVolume | Kind::StorageClass | Kind::CsiNode => {
            !demand.shape.volume_claims.is_empty()
        }
        Kind::VolumeAttachment => history.scheduler_said(scheduler::Filter::AttachLimit),
        Kind::Namespace | Kind::Deployment | Kind::StatefulSet | Kind::Job | Kind::CronJob | Kind::Scaler => false,
        _ => !kind.is_optional(),
    };
    let unreadable = cluster.sight.iter().filter_map(move |(kind, sight)| match sight {
        Sight::Unreadable(error) if matters(*kind) => Some(Unseen::Unreadable { kind: *kind, error: error.clone() }),
        _ => None,
    });
    let is_unsaved = |kind: &Kind| {
        reason != Reason::VolumeClaimUnbound && matches!(cluster.sight_of(*kind), Sight::NotSaved | Sight::Partial)
    };
    unreadable.chain(demand.volumes.unseen.filter(is_unsaved).map(Unseen::VolumeKind))
}

/// Karpenter ignores a pod with claims whatever they ask for.
fn of_devices(at: &Scene, cause: &Cause) -> Option<BlindSpot> {
    let (devices, is_the_cause) = (&at.demand.devices, matches!(cause, Cause::Devices(_)));
    let kind = match (cause, &devices.unknown) {
        _ if devices.is_empty() => return None,
        (Cause::Devices(DeviceFault::Missing { is_sure: true, .. }), _) => return None,
        (_, Some((kind, _))) => *kind,
        _ if matches!(at.world.cluster.sight_of(Kind::DeviceClaim), Sight::Unreadable(_)) => Kind::DeviceClaim,
        _ => Kind::DeviceSlice,
    };
    let casts_doubt =
        is_the_cause || (!devices.claims.is_empty() && cause.reason().category() == Category::Provisioner);
    Some(BlindSpot { unseen: Unseen::of_kind(at.world.cluster, kind)?, casts_doubt })
}

/// What other tenants made too much of can only hide a blocker, so it casts no doubt on one that was found.
fn beyond_limits(at: &Scene, reason: Reason) -> impl Iterator<Item = Unseen> {
    let found_none = matches!(reason, Reason::ProvisionerSilent | Reason::OfferingsUnavailable | Reason::Unknown);
    let cut =
        [(at.world.daemons.is_cut, Unseen::RestOfDaemonSets), (at.demand.topology.is_cut, Unseen::RestOfRepellers)];
    cut.into_iter().filter_map(move |(is_cut, unseen)| (found_none && is_cut).then_some(unseen))
}

fn of_node_pool(at: &Scene) -> Option<Unseen> {
    let pool = at.node_pool()?;
    if !pool.has_known_sizes {
        return Some(Unseen::Sizes);
    }
    (pool.class.metadata.name.is_empty() && pool.fault.is_none()).then(|| Unseen::NodeClass(pool.class_name().clone()))
}

fn empty_pools(at: &Scene, simulation: &Simulation, reason: Reason) -> Option<BlindSpot> {
    let unseen = simulation.fits.iter().filter(|fit| fit.is_unseen_agent_pool());
    let mut names: Vec<Name> = unseen.filter_map(|fit| at.before(Some(fit.pool)).pool_name().cloned()).collect();
    names.dedup();
    if names.is_empty() || reason.state() == State::Waiting {
        return None;
    }
    let might_hold_pod = matches!(reason, Reason::PodTooLarge | Reason::ResourceNotOffered);
    let is_the_answer = at.pool_name().is_none_or(|name| names.contains(name)) && reason.category() != Category::Azure;
    Some(BlindSpot { unseen: Unseen::EmptyPools(names), casts_doubt: might_hold_pod || is_the_answer })
}

fn against_the_scheduler(
    at: &Scene,
    simulation: &Simulation,
    history: &PodHistory,
    reason: Reason,
) -> impl Iterator<Item = Unseen> {
    let needs_a_node =
        !matches!(reason, Reason::Unknown | Reason::NodeOnItsWay) && reason.stage() > Stage::VolumesReady;
    let roomy = simulation.fitting_node().filter(|_| needs_a_node).map(|node| at.world.nodes[node].node.name().clone());
    let unmodelled = scheduler::rejections(history.scheduler_message()).find(|rejection| rejection.filter.is_none());
    roomy
        .map(Unseen::PodsOnNode)
        .into_iter()
        .chain(unmodelled.map(|rejection| Unseen::SchedulerRule(rejection.text.into())))
}
