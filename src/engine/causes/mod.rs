//! Causes as plain data. Each family's file has its facts, how they are found, and the reason that they give.

pub mod admission;
pub mod agent_pool;
pub mod device_plugin;
pub mod devices;
pub mod labels;
pub mod launch;
pub mod limits;
pub mod node;
pub mod overlay;
pub mod pod;
pub mod pod_level;
pub mod provisioner;
pub mod queue;
pub mod reboot;
pub mod reported;
pub mod rollout;
pub mod room;
pub mod sizes;
pub mod supply;
pub mod topology;
pub mod zone_down;

use serde::{Deserialize, Serialize};

use crate::api::{Confidence, Reason, Stage};
use crate::engine::pod::provisioning::Provisioning;
use crate::engine::pod::volumes::VolumeFault;
use crate::engine::world::pool_fault::PoolFault;
use admission::Barred;
use agent_pool::{AtMaxCount, Crowded, SeesNoFit};
use devices::DeviceFault;
use labels::{Conflict, Pinned, Undefined, Untolerated};
use launch::LaunchFailing;
use limits::LimitReached;
use node::NodeFault;
use overlay::OverlayFails;
use pod::{PodFault, PreferenceMisleads, Refused};
use pod_level::PodLevelUncounted;
use provisioner::{KarpenterRefuses, OnItsWay, Silent, Stalled, Unexplained};
use queue::Queued;
use reboot::Rebooting;
use reported::Reported;
use room::{PortHeld, TooLarge};
use sizes::{NoSizeMatches, TooFewValues};
use supply::Shortage;
use topology::RuleUnmet;
use zone_down::ZoneDown;

/// Declares `Cause`, with a conversion from each family.
macro_rules! causes {
    ($($variant:ident($family:ty),)*) => {
        /// One thing that keeps a pod from a node.
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Cause {
            $($variant($family),)*
            /// Karpenter has no NodePool that provisions on demand for ordinary pods.
            NoNodePools,
        }

        $(impl From<$family> for Cause {
            fn from(family: $family) -> Self {
                Self::$variant(family)
            }
        })*

        impl Cause {
            pub fn reason(&self) -> Reason {
                match self {
                    $(Self::$variant(family) => family.reason(),)*
                    Self::NoNodePools => Reason::NoNodePools,
                }
            }
        }
    };
}

causes! {
    Barred(Box<Barred>),
    Queued(Queued),
    Devices(DeviceFault),
    Pod(PodFault),
    Refused(Refused),
    PreferenceMisleads(PreferenceMisleads),
    Volume(VolumeFault),
    Provisioning(Provisioning),
    Untolerated(Untolerated),
    Conflict(Conflict),
    Undefined(Undefined),
    Pinned(Pinned),
    RuleUnmet(RuleUnmet),
    TooLarge(Box<TooLarge>),
    Overlay(OverlayFails),
    PortHeld(PortHeld),
    NoSizeMatches(Box<NoSizeMatches>),
    TooFewValues(TooFewValues),
    LimitReached(LimitReached),
    PoolSkipped(PoolFault),
    Crowded(Crowded),
    AtMaxCount(AtMaxCount),
    SeesNoFit(SeesNoFit),
    ZoneDown(ZoneDown),
    Shortage(Shortage),
    LaunchFailing(Box<LaunchFailing>),
    NewNode(NodeFault),
    PodLevel(PodLevelUncounted),
    Rebooting(Rebooting),
    OnItsWay(OnItsWay),
    Stalled(Stalled),
    Silent(Silent),
    KarpenterRefuses(KarpenterRefuses),
    Reported(Reported),
    Unexplained(Unexplained),
}

impl Cause {
    /// How the cause is known, before anything that we could not see casts doubt on it.
    pub fn confidence(&self) -> Confidence {
        let derived_if = |is_sure: bool| if is_sure { Confidence::Derived } else { Confidence::Suspected };
        match self {
            Self::Barred(barred) => barred.confidence,
            Self::Queued(queued) => queued.confidence,
            Self::Devices(fault) => fault.confidence(),
            Self::Provisioning(volume) => volume.confidence(),
            Self::PoolSkipped(fault) => fault.confidence(),
            Self::LaunchFailing(failing) => failing.confidence(),
            Self::NewNode(fault) => fault.confidence(),
            Self::OnItsWay(coming) => coming.confidence(),
            Self::Overlay(fails) => fails.confidence(),
            Self::Rebooting(reboot) => reboot.claim.confidence(),
            Self::Silent(silent) => silent.confidence(),
            Self::TooLarge(_) | Self::NoSizeMatches(_) => derived_if(self.is_certain()),
            Self::AtMaxCount(full) => derived_if(full.is_max_known),
            Self::SeesNoFit(no_fit) => derived_if(no_fit.is_about_zones && no_fit.said_so),
            Self::Shortage(shortage) => derived_if(!matches!(shortage, Shortage::NothingOnOffer(_))),
            Self::KarpenterRefuses(_) | Self::Reported(_) | Self::Unexplained(_) => Confidence::Suspected,
            Self::Pod(_)
            | Self::Refused(_)
            | Self::PreferenceMisleads(_)
            | Self::Volume(_)
            | Self::Untolerated(_)
            | Self::Conflict(_)
            | Self::Undefined(_)
            | Self::Pinned(_)
            | Self::RuleUnmet(_)
            | Self::PortHeld(_)
            | Self::TooFewValues(_)
            | Self::LimitReached(_)
            | Self::Crowded(_)
            | Self::ZoneDown(_)
            | Self::PodLevel(_)
            | Self::Stalled(_)
            | Self::NoNodePools => Confidence::Derived,
        }
    }

    /// Where the pod has got to.
    pub fn stage(&self) -> Stage {
        match self {
            Self::PoolSkipped(PoolFault::ClassNotReady(..)) => Stage::PoolReady,
            Self::OnItsWay(coming) => coming.stage(),
            Self::Rebooting(_) => Stage::NodeInitialized,
            other => other.reason().stage(),
        }
    }

    /// False where the built-in size table may lack the size that would remove it.
    pub fn is_certain(&self) -> bool {
        match self {
            Self::TooLarge(large) => large.unlisted.is_empty(),
            Self::NoSizeMatches(sizes) => sizes.unlisted.is_empty(),
            _ => true,
        }
    }

    /// False where it would be the same for any pool.
    pub fn concerns_pool(&self) -> bool {
        match self {
            Self::Refused(refused) => *refused == Refused::Expendable,
            Self::Pinned(_) | Self::PreferenceMisleads(PreferenceMisleads::OptsOut) => false,
            _ => true,
        }
    }

    /// Whether a higher figure somewhere would remove it.
    pub fn is_ceiling(&self) -> bool {
        matches!(
            self,
            Self::LimitReached(_)
                | Self::AtMaxCount(_)
                | Self::Crowded(_)
                | Self::Shortage(Shortage::Quota(_) | Shortage::Subnet(_))
        )
    }

    pub fn is_about_labels(&self) -> bool {
        matches!(self, Self::Conflict(_) | Self::Undefined(_) | Self::Pinned(_))
    }

    /// The taint of a system pool, which the pod makes no attempt to tolerate.
    pub fn is_system_taint(&self) -> bool {
        matches!(self, Self::Untolerated(Untolerated { taint, attempt: None }) if taint.reserves_for_system())
    }
}
