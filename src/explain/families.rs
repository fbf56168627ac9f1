//! Finds the wording of a cause.

use super::notes::Wording;
use super::pool::NoNodePools;
use crate::engine::Cause;
use crate::engine::causes::supply::Shortage;
use crate::engine::scene::Scene;

pub fn summary_of(cause: &Cause, at: &Scene) -> String {
    wording_of(cause).summary(at)
}

pub(super) fn wording_of(cause: &Cause) -> &dyn Wording {
    match cause {
        Cause::Barred(family) => &**family,
        Cause::Queued(family) => family,
        Cause::Devices(family) => family,
        Cause::Pod(family) => family,
        Cause::Refused(family) => family,
        Cause::PreferenceMisleads(family) => family,
        Cause::Volume(family) => family,
        Cause::Provisioning(family) => family,
        Cause::Untolerated(family) => family,
        Cause::Conflict(family) => family,
        Cause::Undefined(family) => family,
        Cause::Pinned(family) => family,
        Cause::RuleUnmet(family) => family,
        Cause::TooLarge(family) => &**family,
        Cause::Overlay(family) => family,
        Cause::PortHeld(family) => family,
        Cause::NoSizeMatches(family) => &**family,
        Cause::TooFewValues(family) => family,
        Cause::LimitReached(family) => family,
        Cause::PoolSkipped(family) => family,
        Cause::Crowded(family) => family,
        Cause::AtMaxCount(family) => family,
        Cause::SeesNoFit(family) => family,
        Cause::ZoneDown(family) => family,
        Cause::Shortage(Shortage::Quota(family)) => &**family,
        Cause::Shortage(Shortage::NotOffered(family)) => family,
        Cause::Shortage(Shortage::Subnet(family)) => family,
        Cause::Shortage(Shortage::NothingOnOffer(family)) => family,
        Cause::LaunchFailing(family) => &**family,
        Cause::NewNode(family) => family,
        Cause::PodLevel(family) => family,
        Cause::Rebooting(family) => family,
        Cause::OnItsWay(family) => family,
        Cause::Stalled(family) => family,
        Cause::Silent(family) => family,
        Cause::KarpenterRefuses(family) => family,
        Cause::Reported(family) => family,
        Cause::Unexplained(family) => family,
        Cause::NoNodePools => &NoNodePools,
    }
}
