//! A ResourceClaim cannot be met, and what each provisioner does about that.

use super::commands::{kubectl, kubectl_beside};
use super::notes::{Notes, Wording};
use super::tally::describe_tally;
use crate::engine::causes::devices::{DeviceFault, Lack};
use crate::engine::pod::device_claims::MOST_USERS;
use crate::engine::scene::Scene;
use crate::engine::scheduler::Tally;
use crate::objects::Kind;
use crate::phrases::{all_of, counted, did_you_mean};
use crate::text::one_line;

const SLICES: &str = "kubectl get resourceslices -o yaml";

impl Wording for DeviceFault {
    fn summary(&self, at: &Scene) -> String {
        match self {
            Self::Missing { kind, name, meant, is_sure } => {
                let hint = did_you_mean(meant.as_deref());
                let state = if *is_sure { "does not exist" } else { "does not seem to exist" };
                format!("The pod needs {} \"{name}\", which {state}{hint}", kind.name())
            }
            Self::Deleting(claim) => format!("The pod needs ResourceClaim \"{claim}\", which is being deleted"),
            Self::Full(claim) => format!("ResourceClaim \"{claim}\" has {MOST_USERS} users already, which is the most"),
            Self::Pinned { claim, node: Some(node) } => {
                let state = at
                    .node(node)
                    .map_or_else(|| "gone".to_owned(), |judged| describe_tally(&Tally::of(at.demand, &[judged])));
                format!("ResourceClaim \"{claim}\" is allocated on node {node}, which is {state}")
            }
            Self::Pinned { claim, node: None } => {
                format!("ResourceClaim \"{claim}\" is allocated, and no node that can reach its devices takes the pod")
            }
            Self::Scarce { class, lack } => {
                let class = format!("DeviceClass \"{class}\"");
                match lack {
                    Lack::NonePublished => {
                        format!("No driver has published a device of {class} on a node that suits the pod")
                    }
                    Lack::Unselected(source) => {
                        format!("No device of {class} matches the claim's selector: {}", one_line(source, 130))
                    }
                    Lack::SelectorFails(source) => {
                        format!("A selector reads what the devices of {class} do not have: {}", one_line(source, 120))
                    }
                    Lack::Tainted => {
                        format!("Every device of {class} that would do has a taint that the claim does not tolerate")
                    }
                    Lack::TooFew { wanted, most } => format!(
                        "The pod needs {} of {class} on one node, and no node has more than {most}",
                        counted(*wanted, "device")
                    ),
                    Lack::Taken { wanted: 1, all } => {
                        format!("Every device of {class} that would do is taken by another claim ({all} in all)")
                    }
                    Lack::Taken { wanted, all } => format!(
                        "No node has {wanted} free devices of {class}; other claims have taken too many of the {all}"
                    ),
                    Lack::NotTogether => format!(
                        "No node's free devices meet all the pod's requests and constraints at once, of {class} among them"
                    ),
                }
            }
            Self::Unexplained => {
                "The scheduler cannot allocate the pod's devices, although a node looks to have them".to_owned()
            }
        }
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        let claims = kubectl_beside(at, &["get", "resourceclaims,resourceclaimtemplates"]);
        match self {
            Self::Missing { kind, name, meant, .. } => {
                notes.step("No node would mend that, so no provisioner can help");
                let (place, list) = match kind {
                    Kind::DeviceClass => {
                        ("the claim or its template, which must be made again", kubectl(&["get", "deviceclasses"]))
                    }
                    _ => ("the pod's resourceClaims", claims),
                };
                meant.iter().for_each(|meant| notes.advise(format!("Write \"{meant}\" for \"{name}\" in {place}")));
                let by = if *kind == Kind::DeviceClass { ", as its driver's chart does" } else { "" };
                return notes
                    .advise_with(format!("Create {} \"{name}\"{by}, or name one that exists", kind.name()), list);
            }
            Self::Deleting(_) => return notes.advise_with("Make the claim again once its last user has gone", claims),
            Self::Full(_) => return notes.advise("Spread the pods over several claims"),
            Self::Pinned { .. } => {
                notes.step(
                    "An allocated claim ties every pod that shares it to its devices, so another node would not help",
                );
                return notes.advise_with(
                    "Make room where the claim is, or give each pod its own claim through a ResourceClaimTemplate",
                    claims,
                );
            }
            Self::Scarce { lack: Lack::NonePublished, .. } => notes.advise_with(
                "Check that the DRA driver's pods run on the nodes with the devices, or add such nodes",
                "kubectl get resourceslices",
            ),
            Self::Scarce { lack: Lack::Unselected(_) | Lack::SelectorFails(_), .. } => {
                notes.advise_with("Compare the selector with the attributes that the devices have", SLICES)
            }
            Self::Scarce { lack: Lack::Tainted, .. } => {
                notes.advise_with("Find out why the driver tainted the devices", SLICES)
            }
            Self::Scarce { lack: Lack::TooFew { .. }, .. } => {
                notes.advise("Add a pool whose nodes have that many, or claim fewer")
            }
            Self::Scarce { lack: Lack::Taken { .. } | Lack::NotTogether, .. } => {
                notes.step("The scheduler evicts no pod to free a device, whatever the priorities");
                notes.advise_with(
                    "Add nodes with such devices to a fixed or static pool, or wait until a pod that holds one ends",
                    "kubectl get resourceclaims -A",
                )
            }
            Self::Unexplained => {
                notes.unknown(
                    "Shared capacity, counters, DeviceTaintRules, distinctAttribute and CEL's loops are not modelled",
                );
                notes.advise_with("Compare the claim with the devices", SLICES)
            }
        }
        note_provisioners(at, notes);
    }
}

/// For where the answer lies in the pools, and devices are what keeps the pod from today's nodes.
pub fn note_devices(at: &Scene, notes: &mut Notes) {
    let served = &at.demand.devices.served;
    if !served.is_empty() {
        let pairs =
            served.iter().map(|(resource, own)| format!("DeviceClass \"{}\" serves {resource}", own.device_class_name));
        notes.step(format!("On a node that does not list the resource, {}", all_of(pairs)));
    }
    if let Some(fault) = DeviceFault::on_suitable_nodes(at) {
        notes.step(fault.summary(at));
        note_provisioners(at, notes);
    }
}

fn note_provisioners(at: &Scene, notes: &mut Notes) {
    let world = at.world;
    if world.has_karpenter {
        notes.step(match at.demand.devices.claims.is_empty() {
            true => "Karpenter reads no DeviceClass. It launches for the plain resource, and never counts a node with only a DRA driver as initialized",
            false => "Karpenter (node auto-provisioning) adds no node for a pod with ResourceClaims",
        });
    } else if world.agent_pools.iter().any(|pool| pool.is_autoscaled()) {
        notes.step("The autoscaler grows only a pool that has a node with such devices to copy; a pool at zero may show it none");
    } else if !world.agent_pools.is_empty() {
        notes.step("Nothing scales the agent pools, so no node comes by itself");
    }
}
