//! What to do about each of the cloud's errors.

use super::advice::{Advice, Rank};
use super::commands::{ACTIVITY_LOG, list_skus, list_usage};
use super::names::the_pool;
use super::notes::Notes;
use super::supply::SUBNET_ADVICE;
use crate::api::Reason;
use crate::cloud::{LaunchError, Quota, Reach, Setting, Unanswered};
use crate::engine::scene::Scene;
use crate::engine::world::agent_pool::AgentPool;
use crate::phrases::either;
use crate::scheduling::keys;

pub const JOIN_ADVICE: &str = "Check that the node subnet reaches the API server and AKS's required outbound \
                               addresses: firewall, routes, network security groups and DNS";

pub fn advise_on_error(at: &Scene, error: &LaunchError, notes: &mut Notes) {
    match error.reason {
        _ if !at.cloud().is_in_catalog() => notes.advise("Read the cloud's full error in Karpenter's logs"),
        _ if error.unanswered() == Some(Unanswered::Network) => notes.advise(
            "The request never reached Azure. Check DNS, and the firewall or proxy on the way to its management and \
             sign-in endpoints",
        ),
        _ if error.unanswered() == Some(Unanswered::Credential) => notes.advise(
            "The provisioner cannot sign in, so no role would help. Check that its identity exists, and its federated \
             credential or its secret's expiry",
        ),
        Reason::QuotaExceeded => advise_on_quota(at, error, notes),
        Reason::CapacityUnavailable => advise_on_capacity(at, error, notes),
        Reason::SkuNotAvailable => notes.advise_with(
            "Use a size that the subscription may use there, or ask Azure support for this one",
            list_skus(at.world),
        ),
        Reason::SubnetFull => notes.fall_back_on(SUBNET_ADVICE),
        Reason::AuthorizationFailed => advise_on_identity(error, notes),
        Reason::PolicyDenied | Reason::LaunchFailed if let Some(setting) = error.setting() => {
            advise_on_setting(at, setting, error, notes)
        }
        Reason::PolicyDenied => notes.advise("Ask the policy's owner what it demands, and make the pool comply"),
        Reason::Throttled => {
            notes.advise("Wait, and look for other clients that use up the subscription's request limit")
        }
        Reason::NodeNotRegistered => notes.advise(JOIN_ADVICE),
        _ => notes.advise_with("Read Azure's full error in the activity log", ACTIVITY_LOG),
    }
}

fn advise_on_capacity(at: &Scene, error: &LaunchError, notes: &mut Notes) {
    let pool = at.node_pool();
    let lacks = |key: &str, value: &str| pool.is_some_and(|pool| !pool.requirements.allows(key, value));
    let is_only_spot = lacks(keys::CAPACITY_TYPE, "on-demand") || at.agent_pool().is_some_and(AgentPool::is_spot);
    let may_move = error.reach == Reach::Zone && !at.demand.cares_about_zones();
    let others = [("another VM family", true), ("another zone", may_move), ("on-demand VMs", is_only_spot)];
    let others = either(others.into_iter().filter(|(_, helps)| *helps).map(|(other, _)| other));
    notes.fall_back_on(if pool.is_some() {
        format!("Let {} and the pod use {others}", the_pool(at))
    } else {
        format!("Add a pool with {others}")
    });
    if !is_only_spot {
        notes.advise("Capacity comes and goes, so a later attempt may work. A capacity reservation prevents this");
    }
}

pub fn advise_on_setting(at: &Scene, setting: Setting, error: &LaunchError, notes: &mut Notes) {
    let (of_class, of_agent_pool) = match setting {
        Setting::HostEncryption => ("security.encryptionAtHost", "--enable-encryption-at-host"),
        Setting::DiskKey => {
            return notes.advise("Check the cluster's disk encryption set, its key, and the identity's access to both");
        }
        Setting::TrustedLaunch => ("security.trustedLaunch", "--enable-secure-boot and --enable-vtpm"),
        Setting::Tags => ("tags", "--tags"),
        Setting::OsDisk => ("osDiskSizeGB", "--node-osdisk-size and --node-osdisk-type"),
        Setting::Image => ("imageFamily", "--os-sku"),
        Setting::Size => ("", "--node-vm-size"),
    };
    let what = match at.node_pool() {
        Some(_) if setting == Setting::Size => format!("the sizes that {} allows", the_pool(at)),
        Some(pool) => format!("{of_class} in AKSNodeClass \"{}\"", pool.class_name()),
        None => format!("{of_agent_pool} of {}", the_pool(at)),
    };
    if error.reason == Reason::PolicyDenied {
        notes.advise(format!("Make {what} comply with the policy"));
    } else if setting == Setting::HostEncryption {
        let register = "az feature register --namespace Microsoft.Compute --name EncryptionAtHost";
        notes.advise_with(
            format!(
                "Azure objects to {what}: register the feature for the subscription, and use sizes that support it"
            ),
            register,
        );
    } else {
        notes.advise_with(format!("Azure's error is about {what}: read it in full, and correct that"), ACTIVITY_LOG);
    }
}

fn advise_on_quota(at: &Scene, error: &LaunchError, notes: &mut Notes) {
    let figures = error.quota_figures();
    let to = figures.map(|[_, used, asked]| format!(" to at least {}", used.saturating_add(asked))).unwrap_or_default();
    let advice = Advice::new(format!("Raise that vCPU quota{to}, or free vCPUs that other VMs use"));
    notes.offer(advice.with(list_usage(at.world)).unless(Rank::More));
    notes.advise(match error.quota {
        Some(Quota::Spot) => "Allow on-demand VMs as well",
        Some(Quota::Regional) => "Another family does not help: this quota covers them all",
        _ => "Allow a second VM family, which has a quota of its own",
    });
    if figures.is_none() && !at.cloud().knows_quotas() {
        notes.unknown(format!("The quota's limit and use were not seen: {}", list_usage(at.world)));
    }
}

fn advise_on_identity(error: &LaunchError, notes: &mut Notes) {
    let Some(action) = error.missing_action() else {
        return notes.advise("Check the cluster identity's role assignments, and that its credential has not expired");
    };
    let advice = format!("Grant the cluster's identity a role with {action}");
    if action.starts_with("Microsoft.Network/") {
        let grant = "az role assignment create --assignee \"$CLUSTER_IDENTITY\" --role 'Network Contributor' \
                     --scope \"$SUBNET_ID\"";
        notes.advise_with(advice, grant);
    } else {
        notes.advise(advice);
    }
}
