//! What events say of a pod whose pools are out of sight. None of it can be checked.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::api::Reason;
use crate::engine::pod::history::PodHistory;
use crate::messages::scheduler::{self, Filter};
use crate::messages::{autoscaler, karpenter};
use crate::name::{Message, Name};

/// Karpenter may plan twice for a healthy pod, but hardly three times.
const TOO_MANY_CLAIMS: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Reported {
    /// Karpenter's refusal, or the part of it that tells the most.
    ByKarpenter(Reason, Message),
    Nominated {
        claim: Name,
        is_overdue: bool,
    },
    /// The pod was nominated to one claim after another.
    ClaimsKeepFailing,
    AtMaxCount,
    InBackoff,
    /// What the autoscaler's templates were rejected for.
    NoGroupFits(Reason, Message),
    /// No provisioner has spoken. This is the scheduler's verdict, if any.
    ByScheduler(Message),
}

impl Reported {
    pub fn by_karpenter(history: &PodHistory) -> Option<Self> {
        let refusal = history.refusal.as_ref().map(|text| karpenter::most_telling_part(text));
        let claims: BTreeSet<&Name> = history.nominated_claims().collect();
        match refusal {
            Some((reason, part)) if reason != Reason::Unknown || claims.len() < TOO_MANY_CLAIMS => {
                Some(Self::ByKarpenter(reason, part.into()))
            }
            _ if claims.len() >= TOO_MANY_CLAIMS => Some(Self::ClaimsKeepFailing),
            _ => Some(Self::Nominated {
                claim: history.nominated_claims().next()?.clone(),
                is_overdue: history.scaling.has_waited_for_a_vm,
            }),
        }
    }

    pub fn by_autoscaler(refusal: &autoscaler::Refusal) -> Option<Self> {
        if refusal.in_backoff > 0 {
            return Some(Self::InBackoff);
        }
        if refusal.at_max > 0 || refusal.hit_cluster_cap {
            return Some(Self::AtMaxCount);
        }
        // Filters run in order, so the group that failed last came closest.
        let closest = refusal.misfits.iter().max_by_key(|misfit| misfit.filter)?;
        let reason = match closest.filter? {
            Filter::Devices => Reason::DeviceClaimUnsatisfiable,
            Filter::Taint => Reason::TaintNotTolerated,
            Filter::Selector => Reason::RequirementsConflict,
            Filter::HostPort => Reason::HostPortConflict,
            Filter::Resources => Reason::PodTooLarge,
            Filter::VolumeTopology => Reason::VolumeZoneConflict,
            Filter::Spread => Reason::TopologySpreadUnsatisfiable,
            Filter::PodAffinity | Filter::PodAntiAffinity => Reason::PodAffinityUnsatisfiable,
            Filter::Cordoned | Filter::VolumeInUse | Filter::AttachLimit | Filter::VolumeUnbound => Reason::Unknown,
        };
        Some(Self::NoGroupFits(reason, closest.text.clone()))
    }

    pub fn by_scheduler(history: &PodHistory) -> Self {
        Self::ByScheduler(scheduler::verdict(history.scheduler_message()).into())
    }

    pub fn reason(&self) -> Reason {
        match self {
            Self::ByKarpenter(reason, _) | Self::NoGroupFits(reason, _) => *reason,
            Self::Nominated { is_overdue: false, .. } => Reason::NodeOnItsWay,
            Self::ClaimsKeepFailing | Self::InBackoff => Reason::LaunchFailed,
            Self::AtMaxCount => Reason::AgentPoolAtMaxCount,
            Self::Nominated { .. } | Self::ByScheduler(_) => Reason::Unknown,
        }
    }
}
