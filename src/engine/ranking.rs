//! Which pool a pod was meant for. The whole ordering is the order of variants and fields in this file.

use strum::EnumCount;

use super::causes::Cause;
use super::pod::demand::Demand;
use super::pool_fit::PoolFit;
use super::scene::{PoolId, Scene};
use crate::api::Reason;
use crate::scheduling::{Taint, keys};

/// Pools beyond this many nearer ones get no look at their sizes.
pub const POOLS_EXAMINED: usize = 6;

/// Of two pools, the one that is less in the first field that differs comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    standing: Standing,
    distance: Distance,
    lacks_tolerated_taint: bool,
    is_system_pool: bool,
    /// How far the pod outgrows the largest node.
    excess: Option<usize>,
    /// Karpenter's own order, by weight, and then the agent pools.
    pool: PoolId,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    /// Karpenter would launch from it.
    Chosen,
    /// Its labels and taints let the pod in, or would but for one toleration that was written for it.
    Admits,
    /// An agent pool with no node to show its labels, which may be the very one.
    Unseen,
    Excludes,
    /// So far off that we did not look at its sizes.
    Unexamined,
}

/// How far a set of causes puts a pool from a pod. Fields count in order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Distance {
    is_barred: bool,
    exclusions: u32,
    /// It excludes the pod, and no toleration of the pod's points at it.
    is_unwanted: bool,
    /// A taint is narrower than an unmet selector, so this finds the pool that the pod's selectors point at.
    widest_exclusion: Option<Gap>,
    /// The smallest change.
    causes: u32,
    /// How many causes leave each gap, widest first.
    gaps: [u8; Gap::COUNT],
}

/// What one cause says about whether the pod was meant for a pool, nearest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumCount)]
enum Gap {
    // The pool admits the pod.
    /// Nothing in the configuration: the cloud, the node or the provisioner fails.
    Launch,
    Limit,
    BrokenPool,
    Full,
    /// A toleration written for this pool is all that is wrong. Nearer than a pool whose nodes are too small.
    OnlyToleration,
    TooLarge,
    NoSize,
    Port,
    Refused,
    Volume,
    Topology,
    /// A fixed pool is full, which is what Karpenter is there for.
    LeftToKarpenter,

    // Exclusions.
    MisspeltToleration,
    TolerationOfOtherValue,
    Taint,
    /// A NodePool with a fixed number of replicas.
    Static,
    MisspeltSelector,
    MisspeltSelectorOfOtherValue,
    OtherValue,
    UndefinedLabel,
    ResourceNotOffered,

    // Bars: the pod was plainly not meant for the pool.
    ReservedForSystem,
    /// The pod names an agent pool, or misspells this pool's name.
    NearlyNamed,
    NamesOtherPool,
    NamesNodePool,
}

impl Gap {
    const FIRST_EXCLUSION: Self = Self::MisspeltToleration;
    const FIRST_BAR: Self = Self::ReservedForSystem;

    /// Its position in a list of all gaps, widest first.
    fn place(self) -> usize {
        Self::COUNT - 1 - self as usize
    }

    /// The facts refine what the reason alone says.
    fn of(cause: &Cause) -> Self {
        match cause {
            Cause::Untolerated(taint) if taint.has_right_value() => Self::MisspeltToleration,
            Cause::Untolerated(taint) if taint.attempt.is_some() => Self::TolerationOfOtherValue,
            taint if taint.is_system_taint() => Self::ReservedForSystem,

            Cause::Conflict(label) if label.meant.is_some() && label.names_pool() => Self::NearlyNamed,
            Cause::Conflict(label) if label.meant.is_some() => Self::MisspeltSelector,
            Cause::Conflict(label) if label.names_pool() || label.key == keys::MODE => Self::NamesOtherPool,

            Cause::Undefined(label) if label.key == keys::NODE_POOL => Self::NamesNodePool,
            Cause::Undefined(label) if label.would_match => Self::MisspeltSelector,
            Cause::Undefined(label) if label.meant.is_some() => Self::MisspeltSelectorOfOtherValue,

            Cause::NoSizeMatches(sizes) if sizes.is_pod_against_pool() => Self::OtherValue,
            Cause::Crowded(crowded) if crowded.is_beside_karpenter => Self::LeftToKarpenter,
            plain => Self::of_reason(plain.reason()),
        }
    }

    fn of_reason(reason: Reason) -> Self {
        use Reason::*;
        match reason {
            AgentPoolAtMaxCount | NodePoolLimitReached => Self::Limit,
            NodePoolInvalid | NodeClassNotFound | NodeClassNotReady => Self::BrokenPool,
            MinValuesNotMet | NodesFull | NodesUnavailable => Self::Full,
            PodTooLarge => Self::TooLarge,
            NoMatchingInstanceType => Self::NoSize,
            HostPortConflict => Self::Port,
            InvalidPodConstraints | IgnoredByProvisioner => Self::Refused,
            VolumeZoneConflict => Self::Volume,
            TopologySpreadUnsatisfiable | PodAffinityUnsatisfiable | ZoneWithoutPool => Self::Topology,
            TaintNotTolerated => Self::Taint,
            NoNodePools => Self::Static,
            RequirementsConflict => Self::OtherValue,
            LabelNotDefined => Self::UndefinedLabel,
            ResourceNotOffered | DeviceClaimUnsatisfiable => Self::ResourceNotOffered,
            PinnedToFixedPool => Self::NearlyNamed,

            AutoscalerSeesNoFit | QuotaExceeded | CapacityUnavailable | SkuNotAvailable | OfferingsUnavailable
            | SubnetFull | AuthorizationFailed | PolicyDenied | Throttled | LaunchFailed | NodeNotRegistered
            | NodeNotInitialized | NodeDoesNotFitPod | ProvisioningStalled | ProvisionerSilent | NodeOnItsWay
            | Unknown => Self::Launch,
            // These hold for every pool alike, so they tell no two apart.
            SchedulingGated
            | NotSeenByScheduler
            | DaemonSetPodDoesNotFit
            | VolumeClaimUnbound
            | VolumeInUse
            | VolumeProvisioning
            | NamespaceQuotaExceeded
            | PodCreationRefused
            | WaitingInQueue
            | QueueCannotAdmit
            | Preempting => Self::Launch,
        }
    }
}

impl Distance {
    pub fn of<'a>(causes: impl IntoIterator<Item = &'a Cause>) -> Self {
        Self::of_gaps(causes.into_iter().map(Gap::of))
    }

    fn of_gaps(gaps: impl IntoIterator<Item = Gap>) -> Self {
        let mut counts = [0_u8; Gap::COUNT];
        let (mut causes, mut exclusions, mut widest) = (0, 0, None);
        for gap in gaps {
            counts[gap.place()] = counts[gap.place()].saturating_add(1);
            causes += 1;
            exclusions += u32::from(gap >= Gap::FIRST_EXCLUSION);
            widest = widest.max(Some(if gap == Gap::UndefinedLabel { Gap::OtherValue } else { gap }));
        }

        // A selector counts the same in whichever way it is not met, and one that no size meets points at no pool.
        if widest < Some(Gap::MisspeltSelector) && counts[Gap::NoSize.place()] > 0 {
            widest = Some(Gap::OtherValue);
        }
        let is_excluded = exclusions > 0;
        Self {
            is_barred: widest >= Some(Gap::FIRST_BAR),
            exclusions,
            is_unwanted: is_excluded,
            widest_exclusion: widest.filter(|_| is_excluded),
            // The limit of a pool that the pod could not use anyway is beside the point.
            causes: if is_excluded { causes - u32::from(counts[Gap::Limit.place()]) } else { causes },
            gaps: counts,
        }
    }

    fn given_toleration(self, is_tolerated: bool) -> Self {
        Self { is_unwanted: self.is_unwanted && !is_tolerated, ..self }
    }
}

/// Whether the cause keeps the pod out of the pool whatever the pool's state.
pub fn excludes(cause: &Cause) -> bool {
    Gap::of(cause) >= Gap::FIRST_EXCLUSION
}

/// A pod that names one of a pool's taints in a toleration was written for that pool. Many tolerate the system's.
fn has_tolerated_taint(demand: &Demand, taints: &[Taint]) -> bool {
    let tolerations = &demand.spec().tolerations;
    let mut own_taints = taints.iter().filter(|taint| !taint.reserves_for_system());
    own_taints.any(|taint| tolerations.iter().any(|own| own.key == taint.key && own.tolerates(taint)))
}

impl PoolFit {
    pub fn admits(&self) -> bool {
        !self.blockers.iter().any(excludes)
    }

    pub fn is_off_limits(&self) -> bool {
        Distance::of(self.causes()).is_barred
    }
}

impl Rank {
    fn of(at: &Scene, fit: &PoolFit, chosen: Option<PoolId>) -> Self {
        let taints = at.before(Some(fit.pool)).pool_taints();
        let is_tolerated = has_tolerated_taint(at.demand, taints);
        let distance = Distance::of(fit.causes()).given_toleration(is_tolerated);
        let (standing, distance) = match &fit.blockers[..] {
            _ if Some(fit.pool) == chosen => (Standing::Chosen, distance),
            _ if fit.is_unseen_agent_pool() => (Standing::Unseen, distance),
            _ if fit.admits() => (Standing::Admits, distance),
            [Cause::Untolerated(only)] if only.attempt.is_some() => {
                (Standing::Admits, Distance::of_gaps([Gap::OnlyToleration]))
            }
            _ if fit.is_partial => (Standing::Unexamined, distance),
            _ => (Standing::Excludes, distance),
        };
        let excess = |cause: &Cause| if let Cause::TooLarge(large) = cause { Some(large.excess()) } else { None };
        Self {
            standing,
            distance,
            lacks_tolerated_taint: !is_tolerated,
            is_system_pool: taints.iter().any(Taint::reserves_for_system),
            excess: fit.blockers.iter().find_map(excess),
            pool: fit.pool,
        }
    }
}

/// Puts the pool that the pod was meant for first.
pub fn sort(at: &Scene, fits: &mut [PoolFit], chosen: Option<PoolId>) {
    fits.sort_by_cached_key(|fit| Rank::of(at, fit, chosen));
}

/// The nearest pools so far.
#[derive(Default)]
pub struct Shortlist(Vec<Distance>);

impl Shortlist {
    pub fn add(&mut self, fit: &PoolFit) {
        self.0.push(Distance::of(fit.causes()));
        self.0.sort_unstable();
        self.0.truncate(POOLS_EXAMINED);
    }

    /// Whether a pool with these taints and at least these blockers is too far off to make the list.
    pub fn is_closed_to(&self, demand: &Demand, taints: &[Taint], blockers: &[Cause]) -> bool {
        let distance = || Distance::of(blockers).given_toleration(has_tolerated_taint(demand, taints));
        self.0.get(POOLS_EXAMINED - 1).is_some_and(|last| distance() >= *last)
    }
}

#[cfg(test)]
mod tests;
