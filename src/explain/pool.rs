//! Karpenter skips a NodePool without a word, or has none to use.

use super::cloud_errors::{advise_on_error, advise_on_setting};
use super::commands::kubectl;
use super::names::{capitalized, the_pool};
use super::notes::{Notes, Wording};
use crate::api::Reason;
use crate::cloud::{LaunchError, Setting};
use crate::engine::scene::Scene;
use crate::engine::world::node_pool::NodePoolModel;
use crate::engine::world::pool_fault::PoolFault;
use crate::name::Name;
use crate::objects::{Condition, Kind};
use crate::phrases::all_of;

impl Wording for PoolFault {
    fn summary(&self, at: &Scene) -> String {
        let pool = capitalized(&the_pool(at));
        let class_ref = at.node_pool().map(NodePoolModel::class_ref).cloned().unwrap_or_default();
        let kind = class_ref.kind.non_empty().map_or(Kind::NodeClass.name(), Name::as_str);
        let class = format!("{kind} \"{}\"", class_ref.name);
        match self {
            Self::Static(replicas) => {
                format!("{pool} has a fixed count of {replicas} replicas, and adds no node for a pending pod")
            }
            Self::Deleting => format!("{pool} is being deleted"),
            Self::Invalid(condition) => format!("{pool} failed Karpenter's validation: {}", &*condition.message),
            Self::WrongClassKind => format!(
                "{pool} refers to {class} in group \"{}\", which Azure's Karpenter does not serve",
                class_ref.group
            ),
            Self::ClassMissing => format!("{pool} refers to {class}, which does not exist"),
            Self::ClassTerminating => format!("{pool} refers to {class}, which is being deleted"),
            Self::ClassNotReady(condition, error) => {
                format!("{class} of {} is not Ready: {}", the_pool(at), why_not_ready(condition, error))
            }
        }
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        let Some(pool) = at.node_pool() else { return };
        let (name, class) = (pool.name(), pool.class_name());
        notes.step("Karpenter leaves such a pool out, so its events on the pod speak only of other pools");
        match self {
            Self::Static(_) => {
                notes.advise(format!("Raise spec.replicas of {}, or add a NodePool without replicas", the_pool(at)))
            }
            Self::Deleting => {
                notes.advise("Create the NodePool again once it is gone, or point the workload at another")
            }
            Self::Invalid(condition) => {
                notes.cite_condition(format!("NodePool/{name}"), condition, &condition.message);
                notes.advise_with("Correct what the validation names", kubectl(&["edit", "nodepool", name]));
            }
            Self::WrongClassKind => notes.advise(
                "Recreate the pool with nodeClassRef group karpenter.azure.com and kind AKSNodeClass; both are \
                 immutable",
            ),
            Self::ClassMissing | Self::ClassTerminating => {
                let when = if *self == Self::ClassTerminating { " once it is gone" } else { "" };
                notes.fall_back_on(format!("Create AKSNodeClass \"{class}\" from its manifest{when}. Another class may have another image, subnet or encryption"));
            }
            Self::ClassNotReady(condition, error) => {
                notes.cite_condition(
                    format!("AKSNodeClass/{class}"),
                    condition,
                    &format!("{}: {}", condition.reason, &*error.text),
                );
                if self.reason() != Reason::NodeClassNotReady || error.unanswered().is_some() {
                    advise_on_error(at, error, notes);
                } else if condition.reason == "SubnetNotFound" && pool.class.spec.subnet.is_empty() {
                    notes.advise("Restore the cluster's own node subnet, which this class uses");
                } else if condition.reason == "SubnetNotFound" {
                    notes.advise(format!(
                        "Create the subnet, or correct its name in vnetSubnetID of AKSNodeClass \"{class}\""
                    ));
                } else if condition.reason == "SubnetIDInvalid" {
                    notes.advise("Give vnetSubnetID the whole id of a subnet in the cluster's network, which must be your own and not one that AKS made");
                } else if let Some(Setting::DiskKey) = error.setting() {
                    advise_on_setting(at, Setting::DiskKey, error, notes);
                } else {
                    let describe = kubectl(&["describe", "aksnodeclass", class]);
                    notes.advise_with("Read the class's conditions, and correct what they name", describe);
                }
            }
        }
    }
}

fn why_not_ready(condition: &Condition, error: &LaunchError) -> String {
    match (error.reason, error.subnet(), error.missing_action()) {
        (Reason::AuthorizationFailed, _, Some(action)) => format!("the cluster's identity lacks {action}"),
        _ if error.unanswered().is_some() => error.detail(),
        (Reason::Throttled, ..) => "Azure is throttling its checks".to_owned(),
        (_, Some(subnet), _) if condition.reason == "SubnetNotFound" => {
            format!("Azure cannot find its subnet {subnet}")
        }
        _ => format!("{} is {}: {}", condition.kind, condition.status, error.detail()),
    }
}

pub struct NoNodePools;

impl Wording for NoNodePools {
    fn summary(&self, at: &Scene) -> String {
        let names = at.world.node_pools.iter().map(|pool| (pool.pool.spec.replicas.is_some(), pool.name()));
        let (fixed, others): (Vec<_>, Vec<_>) = names.partition(|(is_static, _)| *is_static);
        let quoted = |pools: &[(bool, &Name)]| all_of(pools.iter().map(|(_, name)| format!("\"{name}\"")));
        if !fixed.is_empty() {
            format!("No NodePool adds nodes on demand for this pod: {} has a fixed replica count", quoted(&fixed))
        } else if !others.is_empty() {
            format!("No NodePool serves ordinary workloads: {} is reserved for system pods", quoted(&others))
        } else if at.world.cluster.may_have_unsaved(Kind::NodePool) {
            "Karpenter is installed, and the files hold no NodePool to launch a node from".to_owned()
        } else {
            "Karpenter is installed, and there is no NodePool to launch a node from".to_owned()
        }
    }

    fn explain(&self, _: &Scene, notes: &mut Notes) {
        notes.advise("Create a NodePool without spec.replicas and without the CriticalAddonsOnly taint");
    }
}
