//! Nothing blocks the pod: a node is coming, the provisioner is idle or halted, or we cannot tell.

use serde::{Deserialize, Serialize};

use super::launch::{ClaimLink, LaunchFailing};
use crate::api::{Confidence, Reason, Stage};
use crate::cluster::{Cluster, Failure};
use crate::engine::pod::scaling::Delay;
use crate::messages::karpenter::Refusal;
use crate::name::{Message, Name};
use crate::objects::NodeClaim;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum OnItsWay {
    Claim {
        claim: ClaimLink,
        size: Option<Name>,
        progress: LaunchProgress,
    },
    /// One launch failed a moment ago, and other offerings remain.
    Retry(Box<Failure>),
    ScaleUp,
    /// This node of an agent pool has joined, is not fit for pods yet, and would have room.
    Starting(Name),
    Delayed(Delay),
    /// This node has just become Ready, and has room.
    Joined(Name),
    /// A pool fits, and the provisioner has not had its usual time yet.
    Expected,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum LaunchProgress {
    Requested,
    Launched,
    Registered,
}

impl OnItsWay {
    pub fn of_claim(claim: &NodeClaim, link: ClaimLink) -> Self {
        let progress = match (claim.registered(), claim.launched()) {
            (Some(_), _) => LaunchProgress::Registered,
            (None, Some(_)) => LaunchProgress::Launched,
            (None, None) => LaunchProgress::Requested,
        };
        Self::Claim { claim: link, size: claim.size().cloned(), progress }
    }

    pub fn reason(&self) -> Reason {
        match self {
            // So long a delay is a way to opt out.
            Self::Delayed(delay) if delay.length.as_mins() > 60 => Reason::IgnoredByProvisioner,
            _ => Reason::NodeOnItsWay,
        }
    }

    pub fn confidence(&self) -> Confidence {
        match self {
            Self::Claim { claim, .. } => claim.confidence(),
            Self::Retry(_) | Self::ScaleUp | Self::Starting(_) | Self::Delayed(_) | Self::Joined(_) => {
                Confidence::Derived
            }
            Self::Expected => Confidence::Suspected,
        }
    }

    pub fn stage(&self) -> Stage {
        match self {
            Self::Retry(_) | Self::Delayed(_) | Self::Expected => Stage::CapacityAvailable,
            Self::Claim { progress: LaunchProgress::Registered, .. } | Self::Starting(_) | Self::Joined(_) => {
                Stage::NodeInitialized
            }
            Self::Claim { .. } | Self::ScaleUp => Stage::NodeRegistered,
        }
    }
}

/// Another pod's unlaunched NodeClaim has halted Karpenter.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stalled {
    pub claim: Name,
    pub root: Option<Box<LaunchFailing>>,
}

impl Stalled {
    pub fn by(cluster: &Cluster, claim: &Name) -> Self {
        let latest = cluster.memory.failures.iter().rfind(|failure| failure.object == *claim);
        Self { claim: claim.clone(), root: LaunchFailing::new(latest, Confidence::Derived) }
    }

    pub fn reason(&self) -> Reason {
        Reason::ProvisioningStalled
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Silent {
    Karpenter,
    ClaimIdle(Name),
    Autoscaler,
    /// Its last word is from when more groups were at their maximum, in backoff or unready.
    OutdatedRefusal,
    Restarting,
    StaleStatus,
    AutoscalerHalted,
    ClusterCap,
}

impl Silent {
    pub fn reason(&self) -> Reason {
        if matches!(self, Self::ClusterCap) { Reason::AgentPoolAtMaxCount } else { Reason::ProvisionerSilent }
    }

    pub fn confidence(&self) -> Confidence {
        match self {
            Self::Karpenter
            | Self::ClaimIdle(_)
            | Self::Autoscaler
            | Self::OutdatedRefusal
            | Self::Restarting
            | Self::StaleStatus => Confidence::Suspected,
            Self::AutoscalerHalted | Self::ClusterCap => Confidence::Derived,
        }
    }
}

/// Our model finds no blocker, and Karpenter refuses the pod all the same. All that we have is its word.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KarpenterRefuses(pub Refusal);

impl KarpenterRefuses {
    pub fn reason(&self) -> Reason {
        match self.0 {
            Refusal::Limits => Reason::NodePoolLimitReached,
            Refusal::Spread => Reason::TopologySpreadUnsatisfiable,
            Refusal::Affinity => Reason::PodAffinityUnsatisfiable,
            Refusal::TooLarge => Reason::PodTooLarge,
            Refusal::NoInstanceType => Reason::NoMatchingInstanceType,
            Refusal::Other => Reason::Unknown,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Unexplained {
    SchedulerError(Message),
    NodeHasRoom(Name),
    /// The scheduler places this gang's pods together or not at all, which is not modelled.
    Gang(Name),
    /// The scheduler has chosen this node, and waits for something that is no volume.
    BindingWaits(Name),
    NodePoolsUnreadable,
    NoPools,
    /// An agent pool at zero whose labels, taints or size we do not know.
    EmptyPool,
    /// The autoscaler keeps adding nodes for the pod, and it gets none of them.
    PassedOver,
}

impl Unexplained {
    pub fn reason(&self) -> Reason {
        Reason::Unknown
    }
}
