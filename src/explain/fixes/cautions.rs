//! What else a fix may do.

use crate::api::ManagedBy;
use crate::engine::fixes::TriedFix;
use crate::engine::fixes::edit::{Edit, Step};
use crate::engine::fixes::owner::{Owner, Tool};
use crate::engine::fixes::platform::PoolEdit;
use crate::engine::fixes::rise::Rise;
use crate::engine::fixes::workload::PodEdit;
use crate::engine::scene::Scene;
use crate::explain::notes::tidy;
use crate::objects::Kind;
use crate::phrases::counted;

pub(super) fn of(at: &Scene, TriedFix { edits, step, effect, patch, owner, .. }: &TriedFix) -> Option<String> {
    // The workload is not named, since it may be another tenant's.
    let strands = effect.strands.as_ref().map(|workload| {
        format!("A {} that runs there could not run on the new nodes; provdiag check names it.", workload.kind)
    });
    let replaces =
        (effect.replaces > 0).then(|| format!("Karpenter would replace {}.", counted(effect.replaces, "node")));
    let mut sentences: Vec<String> = strands.into_iter().chain(replaces).chain(owner.as_ref().map(of_owner)).collect();

    // A toleration that follows is for the new pool's own taint.
    let is_new_pool = matches!(edits[0], Edit::CreatePool(_) | Edit::AddAgentPool(_));
    let own = edits.iter().take(if is_new_pool { 1 } else { edits.len() }).filter_map(|edit| of_edit(at, edit, *step));
    let undoing = (*step == Step::Revert).then_some("The change may have been made on purpose: ask whoever made it.");
    let restart = patch.as_ref().and_then(|patch| of_patching(patch.kind));
    sentences.extend(undoing.into_iter().chain(own).chain(restart).map(str::to_owned));
    sentences.dedup();
    let mut text = sentences.join(" ");
    tidy(&mut text, 500);
    Some(text).filter(|text| !text.is_empty())
}

pub(super) fn managed_by(Owner { tool, name }: &Owner) -> ManagedBy {
    ManagedBy { tool: tool_name(tool).to_owned(), name: name.as_ref().map(|name| name.chars().take(100).collect()) }
}

fn tool_name(tool: &Tool) -> &str {
    match tool {
        Tool::Aks => "AKS",
        Tool::ArgoCd => "Argo CD",
        Tool::Flux => "Flux",
        Tool::Helm => "Helm",
        Tool::Operator(kind) => kind,
    }
}

pub(super) fn of_owner(Owner { tool, name }: &Owner) -> String {
    let unit = match tool {
        Tool::Aks => return "AKS manages this object, and may put the old value back.".to_owned(),
        Tool::ArgoCd => " application",
        Tool::Helm => " release",
        Tool::Flux | Tool::Operator(_) => "",
    };
    let name = name.as_ref().map(|name| format!("{unit} \"{name}\"")).unwrap_or_default();
    format!("{}{name} would put the old value back, so make the change there too.", tool_name(tool))
}

fn of_edit(at: &Scene, edit: &Edit, step: Step) -> Option<&'static str> {
    Some(match edit {
        Edit::Pod(edit) | Edit::Daemon(_, edit) if step > Step::MendSlip => match edit {
            PodEdit::Tolerate(_) => "The taint keeps other pods out: make sure that these belong there.",
            PodEdit::DropSelector(_) => "The pods may then run on nodes that the rule was there to avoid.",
            PodEdit::SetRequest { .. } => "The workload may need what it asked for.",
            PodEdit::DropHostPort(_) => "Clients that use the node's address then need a Service.",
            PodEdit::LowerMinDomains { .. } | PodEdit::SoftenSpread(_) | PodEdit::SoftenAffinity { .. } => {
                "Replicas may then be placed less safely."
            }
            PodEdit::UseDefaultScheduler => "The workload may rely on its scheduler, such as for gang scheduling.",
            _ => return None,
        },
        Edit::Pool(_, PoolEdit::Define { .. }) => "Make sure that the pool's nodes have what the label stands for.",
        Edit::Pool(_, PoolEdit::Allow(_)) => "Other pods may then get such nodes too.",
        Edit::Pool(_, PoolEdit::LowerMinValues { .. }) => "Launches then have fewer sizes to fall back on.",
        Edit::Pool(_, PoolEdit::RemoveTaint(_)) if step > Step::Revert => {
            "Ask whoever tainted the pool whether it is ready for pods."
        }
        Edit::Pool(_, PoolEdit::RaiseLimit { .. }) => "The limit may be there on purpose, to cap cost.",
        Edit::CreatePool(_) if step > Step::Revert => "It gets the default disruption settings.",
        Edit::CreatePool(_) | Edit::CreateClass(_) => {
            "Only what bears on placement was kept: prefer its manifest, if you have it."
        }
        Edit::AddAgentPool(record) if record.windows => {
            "The cluster needs Azure CNI and a Windows administrator profile."
        }
        Edit::AddAgentPool(record) if at.cloud().size(&record.size).is_some_and(|size| size.gpus > 0) => {
            "Its nodes need a GPU device plugin, and its family needs quota."
        }
        Edit::AddAgentPool(_) => {
            "Add your encryption, kubelet and upgrade settings, and whatever its labels stand for."
        }
        Edit::Uncordon(_) => "First make sure that no upgrade or maintenance is still draining them.",
        Edit::Raise(Rise::Quota(_)) => "Azure may take hours to grant it, or refuse.",
        _ => return None,
    })
}

fn of_patching(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::Deployment | Kind::DaemonSet => Some("This rolls the workload's pods."),
        Kind::StatefulSet => {
            Some("This rolls its pods; delete the pending one, which a StatefulSet does not replace by itself.")
        }
        Kind::CronJob => Some("Only later Jobs change; delete the stuck one."),
        _ => None,
    }
}
