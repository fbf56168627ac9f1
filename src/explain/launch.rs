//! Azure refused or failed a launch or a scale-up.

use std::collections::BTreeSet;

use super::cloud_errors::advise_on_error;
use super::commands::ACTIVITY_LOG;
use super::names::{in_region, the_pool, zone_name};
use super::notes::{Notes, Wording};
use crate::api::Reason;
use crate::cloud::{Quota, Reach};
use crate::cluster::{Failure, Origin};
use crate::engine::causes::launch::{ClaimLink, LaunchFailing};
use crate::engine::scene::Scene;
use crate::name::Name;
use crate::phrases::{counted, either};

impl Wording for LaunchFailing {
    fn summary(&self, at: &Scene) -> String {
        let (error, pool) = (&self.lead.error, the_pool(at));
        if let Some(quota) = &error.quota {
            return self.spent_quota(at).map_or_else(|| quota_summary(self, at, quota), |spent| spent.summary(at));
        }
        match self.reason() {
            Reason::CapacityUnavailable => format!("Azure has no capacity for {}", offering(self, at)),
            Reason::SkuNotAvailable if error.is_capacity_restriction() => {
                format!("Azure has restricted {} for lack of capacity", offering(self, at))
            }
            Reason::SkuNotAvailable => format!("Azure does not offer {} to this subscription", offering(self, at)),
            Reason::SubnetFull => {
                let subnet = self.subnet(at).map_or_else(|| "The subnet".to_owned(), |name| format!("Subnet {name}"));
                let prefix = error.address_prefix().map(|prefix| format!(" ({prefix})")).unwrap_or_default();
                format!("{subnet}{prefix} has no addresses left for another node of {pool}")
            }
            Reason::AuthorizationFailed => match (error.missing_action(), error.subnet()) {
                (Some(action), Some(subnet)) => format!("The cluster's identity lacks {action} on subnet {subnet}"),
                (Some(action), None) => format!("The cluster's identity lacks {action}"),
                (None, _) => format!("Azure refused the cluster's identity: {}", error.detail()),
            },
            Reason::PolicyDenied => {
                let policy = error.policy().map(|policy| format!(": {policy}")).unwrap_or_default();
                format!("Azure Policy refuses new nodes of {pool}{policy}")
            }
            Reason::Throttled => format!("Azure is rate-limiting the requests for new nodes of {pool}"),
            Reason::NodeNotRegistered => match error.exit_status() {
                Some(status) => {
                    format!("New VMs of {pool} fail to bootstrap: exit status {status}{}", bootstrap_failure(status))
                }
                None if self.lead.origin == Origin::Autoscaler && error.is_timeout() => {
                    format!("A scale-up of {pool} timed out: its new VMs did not join the cluster")
                }
                None => format!("New VMs of {pool} do not join the cluster"),
            },
            _ => format!("Adding a node to {pool} failed: {}", error.detail()),
        }
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        note_attempts(self, at, notes);
        if self.lead.marks_offerings() {
            notes.step("Karpenter then avoids that offering and larger ones of its family, while its events blame requirements");
        }
        // The pod's own events are cited with every answer.
        if !self.is_only_on_pod {
            cite_failures(&self.lead, &self.alike, notes);
        }
        match self.spent_quota(at) {
            Some(spent) => spent.explain(at, notes),
            None => advise_on_error(at, &self.lead.error, notes),
        }
        if self.is_only_on_pod {
            notes.unknown("Only an event on the pod tells of this failure, so it is held against no other pod");
        }
        if self.may_hide_cause() {
            notes.unknown(format!(
                "The autoscaler's message may hide a quota, capacity or subnet error. Azure's own is in: {ACTIVITY_LOG}"
            ));
        }
    }
}

fn quota_summary(failing: &LaunchFailing, at: &Scene, quota: &Quota) -> String {
    let name = match (quota, failing.quota_family(at)) {
        (Quota::Regional, _) => "total regional vCPU quota".to_owned(),
        (Quota::Spot, _) => "spot vCPU quota".to_owned(),
        (Quota::Family(_), Some(family)) => format!("vCPU quota {family}"),
        (Quota::Family(_), None) => "VM family's vCPU quota".to_owned(),
    };
    let what = failing.size_name(at).map_or_else(|| format!("a node for {}", the_pool(at)), Name::to_string);
    let Some([limit, used, asked]) = failing.lead.error.quota_figures() else {
        return format!("Azure refused {what}: the {name}{} is used up", in_region(at));
    };

    let is_for_several = failing.size(at).is_some_and(|size| asked > size.vcpus.into());
    let request =
        if is_for_several { format!("several {what} at once: they need") } else { format!("{what}: it needs") };
    let left = limit.saturating_sub(used).max(0);
    format!("Azure refused {request} {asked} vCPUs, and the {name}{} has {left} of {limit} left", in_region(at))
}

/// Such as `spot Standard_D8s_v5 in eastus-2`.
fn offering(failing: &LaunchFailing, at: &Scene) -> String {
    let capacity = if failing.lead.spot == Some(true) { "spot " } else { "" };
    let size = failing.size_name(at).map_or_else(|| format!("VMs for {}", the_pool(at)), Name::to_string);
    let zones: BTreeSet<&str> = failing.zones().map(|zone| zone_name(zone)).collect();
    let is_zonal = failing.lead.error.reach == Reach::Zone && !zones.is_empty();
    let place = if is_zonal { format!(" in {}", either(zones)) } else { in_region(at) };
    format!("{capacity}{size}{place}")
}

/// The meanings of the node bootstrap script's exit codes.
fn bootstrap_failure(status: u32) -> &'static str {
    match status {
        34 => ", the kubelet did not start",
        50 => ", no outbound connection",
        51 => ", the API server is unreachable",
        52 | 53 => ", the API server's name does not resolve",
        83..=87 => ", GPU set-up failed",
        _ => "",
    }
}

fn note_attempts(failing: &LaunchFailing, at: &Scene, notes: &mut Notes) {
    let lead = &failing.lead;
    let attempts = failing.alike.iter().filter(|failure| failure.origin != Origin::PoolCondition).count();
    if lead.origin == Origin::Autoscaler {
        notes.step("The autoscaler's scale-up failed, and it backs off for 5 to 30 minutes between attempts");
    } else if attempts > 0 {
        let elsewhere = (at.pool_name() != Some(&lead.pool)).then(|| format!(" of NodePool \"{}\"", lead.pool));
        let earlier = (attempts > 1).then(|| format!(", as did {}", counted(attempts - 1, "other attempt")));
        let (elsewhere, earlier) = (elsewhere.unwrap_or_default(), earlier.unwrap_or_default());
        notes.step(format!("NodeClaim {}{elsewhere} failed this way{earlier}", lead.object));
    }

    match &failing.attempt {
        Some(claim) if !claim.is_nominated => note_link(claim, notes),
        Some(ClaimLink { name, .. }) if *name != lead.object => {
            notes.step(format!("NodeClaim {name} is the next attempt, and is no progress until its node joins"));
        }
        _ => {}
    }
}

pub fn note_link(ClaimLink { name, is_nominated }: &ClaimLink, notes: &mut Notes) {
    notes.step(if *is_nominated {
        format!("Karpenter nominated NodeClaim {name} for the pod")
    } else {
        format!("NodeClaim {name} suits the pod and is inferred to be its own; no nomination was seen")
    });
}

/// Cites the leading failure, then the latest others.
pub fn cite_failures(lead: &Failure, all: &[Failure], notes: &mut Notes) {
    let others = all.iter().rev().filter(|other| *other != lead);
    for failure in [lead].into_iter().chain(others).take(3) {
        let (source, kind) = match failure.origin {
            Origin::Autoscaler => ("cluster-autoscaler", "NodeGroup"),
            Origin::PoolCondition => ("karpenter", "NodePool"),
            Origin::Request | Origin::Operation => ("karpenter", "NodeClaim"),
        };
        let object = format!("{kind}/{}", failure.object);
        notes.cite(source, object, &failure.error.detail(), Some(failure.first_seen), failure.count);
    }
}
