//! A VM that does not become a node that takes the pod.

use super::cloud_errors::JOIN_ADVICE;
use super::commands::{ACTIVITY_LOG, az_aks, kubectl};
use super::device_plugin::explain_device_plugin;
use super::launch::{cite_failures, note_link};
use super::names::{capitalized, the_pool};
use super::notes::{Notes, Wording};
use super::tally::describe_tally;
use crate::engine::causes::node::{Misfit, NodeFault};
use crate::engine::scene::Scene;
use crate::messages::karpenter::Uninitialized;
use crate::name::Name;
use crate::phrases::{age, all_of, counted};

impl Wording for NodeFault {
    fn summary(&self, at: &Scene) -> String {
        let usual = age(at.world.timing.register_within);
        match self {
            Self::NotRegistered { claim, .. } => format!(
                "The VM of NodeClaim {} was created over {usual} ago and has not joined the cluster",
                claim.name
            ),
            Self::ScaleUpOverdue => format!(
                "The autoscaler has been scaling {} up for over {usual}, and no usable node has come",
                the_pool(at)
            ),
            Self::ScaleUpsInVain if has_stopped_vms(at) => format!(
                "The autoscaler keeps scaling {} up for the pod, and its deallocated VMs do not start",
                the_pool(at)
            ),
            Self::ScaleUpsInVain => format!(
                "The autoscaler has scaled {} up for the pod again and again for over {usual}, and no node has come",
                the_pool(at)
            ),
            Self::VmsWithoutNode => {
                let missing: u32 =
                    at.agent_pool().iter().flat_map(|pool| &pool.groups).map(|group| group.missing).sum();
                let vms = counted(missing.max(1) as usize, "VM");
                format!(
                    "{} has {vms} with no node in the cluster, and the autoscaler adds no other",
                    capitalized(&the_pool(at))
                )
            }
            Self::NeverUsable { node, taint } => match taint {
                Some(taint) if taint.key.starts_with("node.kubernetes.io/") => {
                    format!("Node {node} joined, and stays NotReady")
                }
                Some(taint) => format!("Node {node} joined, and still has its start-up taint {}", taint.key),
                None => format!("Node {node} joined, and never advertises its GPUs"),
            },
            Self::NotInitialized { node, why, .. } => format!("Node {node} joined, and {}", what_it_lacks(why)),
            Self::Misfit(Misfit { node, tally, .. }) => {
                format!("Karpenter meant node {node} for the pod, but the node is {}", describe_tally(tally))
            }
        }
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        match self {
            Self::NotRegistered { claim, earlier } => {
                note_link(claim, notes);
                notes.step("Karpenter deletes such a claim after 15 minutes and tries again");
                if let Some(latest) = earlier.last() {
                    cite_failures(latest, earlier, notes);
                }
                notes.advise(JOIN_ADVICE);
                notes.unknown(
                    "Why the VM does not join is in its own logs, such as /var/log/azure/cluster-provision.log",
                );
            }
            Self::ScaleUpOverdue | Self::ScaleUpsInVain if has_stopped_vms(at) => {
                notes.step("A scale-up starts the pool's stopped VMs first, and a failed start may bring no backoff");
                notes.unknown("Why they do not start is reported nowhere in the cluster; often Azure lacks capacity");
                notes.advise_with("Read Azure's error for the failed starts in the activity log", ACTIVITY_LOG);
                notes.advise("Add nodes to another pool that suits the pod: the autoscaler may never try one itself");
            }
            Self::ScaleUpsInVain => {
                notes.unknown("A resize that Azure accepts and then fails is reported nowhere in the cluster");
                notes.advise_with("Look for Azure's error in the activity log", ACTIVITY_LOG);
                notes.advise(JOIN_ADVICE);
            }
            Self::VmsWithoutNode => {
                notes.unknown("Whether the VM never joined or its Node object was deleted is not visible");
                let list = az_aks("machine list", &["--nodepool-name", at.pool_name().map_or("", Name::as_str)]);
                let advice =
                    "Find the VM that has no node. If its Node was deleted, restart the VM so that it registers again";
                notes.advise_with(advice, list);
                notes.advise(JOIN_ADVICE);
            }
            Self::NeverUsable { node, taint } => {
                let advice = match taint {
                    Some(taint) if taint.key.starts_with("node.kubernetes.io/") => {
                        "Check the node's conditions and its network plugin's pod"
                    }
                    Some(_) => "Repair the DaemonSet or controller that should remove the taint",
                    None => "Run the device plugin on this pool, and check the node's GPU driver",
                };
                notes.advise_with(advice, kubectl(&["describe", "node", node]));
            }
            Self::ScaleUpOverdue => {
                let show = az_aks("nodepool show", &["-n", at.pool_name().map_or("", Name::as_str)]);
                notes.advise(JOIN_ADVICE);
                notes.unknown(format!(
                    "A resize that Azure accepts and then fails is reported nowhere in the cluster: {show}"
                ));
            }
            Self::NotInitialized { claim, node, why, condition } => {
                note_link(claim, notes);
                notes.step("Karpenter counts on this node without a timeout, and launches no replacement");
                if let Some(condition) = condition {
                    notes.cite_condition(format!("NodeClaim/{}", claim.name), condition, &condition.message);
                }
                if let (Uninitialized::LacksResource(resource), Some(view)) = (why, at.world.node(node)) {
                    explain_device_plugin(at, view, resource, notes);
                }
                notes.advise_with(how_to_initialize(why), kubectl(&["describe", "node", node]));
            }
            Self::Misfit(misfit) => explain_misfit(misfit, at, notes),
        }
    }
}

fn has_stopped_vms(at: &Scene) -> bool {
    at.agent_pool().is_some_and(|pool| pool.deallocated > 0)
}

fn what_it_lacks(why: &Uninitialized) -> String {
    match why {
        Uninitialized::LacksResource(resource) => format!("never advertises {}", &**resource),
        Uninitialized::KeepsStartupTaint(taint) | Uninitialized::KeepsEphemeralTaint(taint) => {
            format!("still has its start-up taint {}", &**taint)
        }
        Uninitialized::NotReady => "stays NotReady".to_owned(),
        Uninitialized::Other(reason) => format!("does not finish initializing ({reason})"),
    }
}

fn how_to_initialize(why: &Uninitialized) -> &'static str {
    match why {
        Uninitialized::LacksResource(_) => {
            "Run the device plugin on this pool: install it, and let it tolerate the pool's taints"
        }
        Uninitialized::KeepsStartupTaint(_) => {
            "Repair the DaemonSet that should remove the taint, or drop the taint from the pool's startupTaints"
        }
        _ => "Check the node's conditions and its network plugin's pod",
    }
}

fn explain_misfit(misfit: &Misfit, at: &Scene, notes: &mut Notes) {
    let pool = the_pool(at);
    notes.step("Karpenter's picture of the node differs from the real one, so each new node repeats the mistake");
    if misfit.uncounted.is_empty() {
        return notes
            .advise(format!("Declare in {pool} every label and taint that its nodes get, or require a larger size"));
    }
    notes.step(format!(
        "DaemonSet {} runs there, and Karpenter leaves it out because the pool does not declare a label that it selects",
        all_of(&misfit.uncounted)
    ));
    let labels = all_of(misfit.undeclared(at).iter().map(|(key, wanted)| format!("{key}: {wanted}")));
    notes.advise(format!("Add to the template of {pool} the label {labels}"));
}
