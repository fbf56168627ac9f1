//! The vocabulary of a diagnosis. The resource stores these as plain strings, so new ones need no new version.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};

/// Who has to act, for routing alerts.
#[derive(Clone, Copy, Debug, Display, EnumIter, EnumString, IntoStaticStr, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Category {
    Workload,
    Storage,
    NodePool,
    AgentPool,
    Azure,
    Node,
    Provisioner,
}

/// Whether waiting can help.
#[derive(Clone, Copy, Debug, Display, EnumString, IntoStaticStr, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// Someone must act.
    Blocked,
    /// Failing, and may clear unaided.
    Retrying,
    /// On its way, or held on purpose.
    Waiting,
}

/// How the answer is known, surest first.
#[derive(
    Clone, Copy, Debug, Display, EnumString, IntoStaticStr, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[non_exhaustive]
pub enum Confidence {
    /// The provisioner or Azure said so.
    Confirmed,
    /// It follows from the objects.
    Derived,
    /// Evidence is missing.
    Suspected,
}

/// The steps from a pending pod to a usable node, in order. Each is a condition type.
#[derive(Clone, Copy, Debug, Display, EnumIter, EnumString, IntoStaticStr, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Stage {
    PodEligible,
    VolumesReady,
    PoolMatched,
    PoolReady,
    WithinLimits,
    CapacityAvailable,
    NodeRegistered,
    NodeInitialized,
}

/// Why a pod has no node. `docs/runbook.md` has a section for each.
#[derive(
    Clone,
    Copy,
    Debug,
    Display,
    EnumIter,
    EnumString,
    IntoStaticStr,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
)]
#[non_exhaustive]
pub enum Reason {
    SchedulingGated,
    NotSeenByScheduler,
    InvalidPodConstraints,
    IgnoredByProvisioner,
    DaemonSetPodDoesNotFit,
    TaintNotTolerated,
    RequirementsConflict,
    LabelNotDefined,
    PinnedToFixedPool,
    PodTooLarge,
    ResourceNotOffered,
    HostPortConflict,
    TopologySpreadUnsatisfiable,
    PodAffinityUnsatisfiable,
    VolumeClaimUnbound,
    VolumeZoneConflict,
    VolumeInUse,
    NoNodePools,
    NodePoolInvalid,
    NoMatchingInstanceType,
    MinValuesNotMet,
    NodePoolLimitReached,
    NodeClassNotFound,
    NodeClassNotReady,
    NodesFull,
    NodesUnavailable,
    AgentPoolAtMaxCount,
    ZoneWithoutPool,
    AutoscalerSeesNoFit,
    QuotaExceeded,
    CapacityUnavailable,
    SkuNotAvailable,
    OfferingsUnavailable,
    SubnetFull,
    AuthorizationFailed,
    PolicyDenied,
    Throttled,
    LaunchFailed,
    NodeNotRegistered,
    NodeNotInitialized,
    NodeDoesNotFitPod,
    ProvisioningStalled,
    ProvisionerSilent,
    NodeOnItsWay,
    Preempting,
    Unknown,
    VolumeProvisioning,
    NamespaceQuotaExceeded,
    PodCreationRefused,
    WaitingInQueue,
    QueueCannotAdmit,
    DeviceClaimUnsatisfiable,
}

impl Reason {
    pub fn category(self) -> Category {
        use Reason::*;
        match self {
            SchedulingGated
            | NotSeenByScheduler
            | InvalidPodConstraints
            | IgnoredByProvisioner
            | DaemonSetPodDoesNotFit
            | TaintNotTolerated
            | RequirementsConflict
            | LabelNotDefined
            | PinnedToFixedPool
            | PodTooLarge
            | ResourceNotOffered
            | HostPortConflict
            | TopologySpreadUnsatisfiable
            | PodAffinityUnsatisfiable
            | NamespaceQuotaExceeded
            | PodCreationRefused
            | WaitingInQueue
            | QueueCannotAdmit
            | DeviceClaimUnsatisfiable => Category::Workload,
            VolumeClaimUnbound | VolumeZoneConflict | VolumeInUse | VolumeProvisioning => Category::Storage,
            NoNodePools
            | NodePoolInvalid
            | NoMatchingInstanceType
            | MinValuesNotMet
            | NodePoolLimitReached
            | NodeClassNotFound
            | NodeClassNotReady => Category::NodePool,
            NodesFull | NodesUnavailable | AgentPoolAtMaxCount | ZoneWithoutPool | AutoscalerSeesNoFit => {
                Category::AgentPool
            }
            QuotaExceeded | CapacityUnavailable | SkuNotAvailable | OfferingsUnavailable | SubnetFull
            | AuthorizationFailed | PolicyDenied | Throttled | LaunchFailed => Category::Azure,
            NodeNotRegistered | NodeNotInitialized | NodeDoesNotFitPod => Category::Node,
            ProvisioningStalled | ProvisionerSilent | NodeOnItsWay | Preempting | Unknown => Category::Provisioner,
        }
    }

    pub fn state(self) -> State {
        use Reason::*;
        match self {
            SchedulingGated | NodeOnItsWay | Preempting | VolumeProvisioning | WaitingInQueue => State::Waiting,
            CapacityUnavailable | OfferingsUnavailable | Throttled | LaunchFailed | NodeNotRegistered
            | ProvisioningStalled | ProvisionerSilent | Unknown => State::Retrying,
            NotSeenByScheduler
            | InvalidPodConstraints
            | IgnoredByProvisioner
            | DaemonSetPodDoesNotFit
            | TaintNotTolerated
            | RequirementsConflict
            | LabelNotDefined
            | PinnedToFixedPool
            | PodTooLarge
            | ResourceNotOffered
            | HostPortConflict
            | TopologySpreadUnsatisfiable
            | PodAffinityUnsatisfiable
            | VolumeClaimUnbound
            | VolumeZoneConflict
            | VolumeInUse
            | NoNodePools
            | NodePoolInvalid
            | NoMatchingInstanceType
            | MinValuesNotMet
            | NodePoolLimitReached
            | NodeClassNotFound
            | NodeClassNotReady
            | NodesFull
            | NodesUnavailable
            | AgentPoolAtMaxCount
            | ZoneWithoutPool
            | AutoscalerSeesNoFit
            | QuotaExceeded
            | SkuNotAvailable
            | SubnetFull
            | AuthorizationFailed
            | PolicyDenied
            | NodeNotInitialized
            | NodeDoesNotFitPod
            | NamespaceQuotaExceeded
            | PodCreationRefused
            | QueueCannotAdmit
            | DeviceClaimUnsatisfiable => State::Blocked,
        }
    }

    /// Whether the pod has yet to be made, or is kept from the scheduler by a gate or a queue.
    pub(crate) fn is_before_scheduling(self) -> bool {
        use Reason::*;
        matches!(
            self,
            SchedulingGated | NamespaceQuotaExceeded | PodCreationRefused | WaitingInQueue | QueueCannotAdmit
        )
    }

    /// The stage at which this reason usually stops a pod.
    pub fn stage(self) -> Stage {
        use Reason::*;
        match self {
            SchedulingGated
            | NotSeenByScheduler
            | InvalidPodConstraints
            | IgnoredByProvisioner
            | DaemonSetPodDoesNotFit
            | NamespaceQuotaExceeded
            | PodCreationRefused
            | WaitingInQueue
            | QueueCannotAdmit
            | DeviceClaimUnsatisfiable => Stage::PodEligible,
            VolumeClaimUnbound | VolumeZoneConflict | VolumeInUse | VolumeProvisioning => Stage::VolumesReady,
            TaintNotTolerated
            | RequirementsConflict
            | LabelNotDefined
            | PinnedToFixedPool
            | PodTooLarge
            | ResourceNotOffered
            | HostPortConflict
            | TopologySpreadUnsatisfiable
            | PodAffinityUnsatisfiable
            | NoNodePools
            | NoMatchingInstanceType
            | MinValuesNotMet
            | ZoneWithoutPool
            | AutoscalerSeesNoFit
            | Preempting
            | Unknown => Stage::PoolMatched,
            NodePoolInvalid | NodeClassNotFound | NodeClassNotReady | NodesUnavailable => Stage::PoolReady,
            NodePoolLimitReached | NodesFull | AgentPoolAtMaxCount => Stage::WithinLimits,
            QuotaExceeded | CapacityUnavailable | SkuNotAvailable | OfferingsUnavailable | SubnetFull
            | AuthorizationFailed | PolicyDenied | Throttled | LaunchFailed | ProvisioningStalled
            | ProvisionerSilent => Stage::CapacityAvailable,
            NodeNotRegistered | NodeOnItsWay => Stage::NodeRegistered,
            NodeNotInitialized | NodeDoesNotFitPod => Stage::NodeInitialized,
        }
    }
}
