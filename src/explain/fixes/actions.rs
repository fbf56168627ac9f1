//! What each edit does, in words.

use crate::cloud::AgentPoolRecord;
use crate::cluster::{Field, Value};
use crate::engine::fixes::edit::{Edit, Step};
use crate::engine::fixes::platform::{ClassEdit, PoolEdit};
use crate::engine::fixes::rise::{CountRise, QuotaRise, Rise};
use crate::engine::fixes::workload::PodEdit;
use crate::engine::scene::Scene;
use crate::explain::changes::{path_of, word_value};
use crate::explain::names::{capitalized, quota_name};
use crate::objects::{Area, NodePool};
use crate::phrases::{all_of, counted};
use crate::scheduling::{Quantity, keys};

pub(super) fn describe(at: &Scene, edits: &[Edit], step: Step) -> String {
    let (mut clauses, mut last_place) = (Vec::new(), None);
    for edit in edits {
        let (place, action) = (place_of(at, edit), action(at, edit));
        clauses.push(match place.as_ref().filter(|_| place != last_place) {
            Some(place) => format!("in {place}, {action}"),
            None => action,
        });
        last_place = place;
    }
    let text = clauses.join(", and ");
    if step == Step::Revert { format!("Undo the change: {text}") } else { capitalized(&text) }
}

fn place_of(at: &Scene, edit: &Edit) -> Option<String> {
    let workload = &at.demand.shape.workload;
    Some(match edit {
        Edit::Pod(_) => format!("{} \"{}\"", workload.kind, workload.name),
        Edit::Daemon(key, _) => format!("DaemonSet {key}"),
        Edit::Pool(name, _) => format!("NodePool \"{name}\""),
        Edit::Class(name, _) => format!("AKSNodeClass \"{name}\""),
        _ => return None,
    })
}

fn action(at: &Scene, edit: &Edit) -> String {
    match edit {
        Edit::Pod(edit) | Edit::Daemon(_, edit) => on_pod(edit),
        Edit::Pool(_, edit) => on_pool(edit),
        Edit::Class(_, ClassEdit::Restore(field, old)) => restoring(field, old),
        Edit::Class(_, ClassEdit::DiskSize(gigabytes)) => format!("set osDiskSizeGB to {gigabytes}"),
        Edit::CreatePool(pool) => creating(at, pool),
        Edit::CreateClass(class) => {
            format!("create AKSNodeClass \"{}\" again, as it was last seen", class.metadata.name)
        }
        Edit::AddAgentPool(record) => adding(record),
        Edit::Uncordon(nodes) => format!("uncordon {}, where the pods have room", all_of(nodes)),
        Edit::Raise(rise) => describe_rise(at, rise),
    }
}

fn restoring(field: &Field, old: &Value) -> String {
    let path = path_of(field);
    match (word_value(old, field).filter(|_| *old != Value::Unset), field.area) {
        (Some(old), _) => format!("put {path} back to {old}"),
        (None, Area::Taints | Area::StartupTaints) => format!("remove the new taint {}", field.key),
        (None, Area::Spread) => format!("remove the new spread constraint over {}", keys::short(&field.key)),
        (None, _) => format!("remove the new {path}"),
    }
}

fn on_pod(edit: &PodEdit) -> String {
    match edit {
        PodEdit::Restore(field, old) => restoring(field, old),
        PodEdit::Tolerate(taint) => format!("tolerate {taint}"),
        PodEdit::RenameKey { from, to } => format!("select {to} instead of {from}"),
        PodEdit::SetValue { key, value } => format!("select {key}={value}"),
        PodEdit::DropSelector(key) => format!("drop the selector on {key}"),
        PodEdit::DropPreferences => "drop the preferred node affinity".to_owned(),
        PodEdit::ReverseTerms => "reverse the order of the node affinity terms".to_owned(),
        PodEdit::SetRequest { container, resource, to: Quantity::ZERO } => {
            format!("remove the {resource} request of container {container}")
        }
        PodEdit::SetRequest { container, resource, to } => {
            format!("set the {resource} request of container {container} to {}", to.of(resource))
        }
        PodEdit::DropHostPort(port) => format!("drop host port {port}"),
        PodEdit::LowerMinDomains { to, .. } => format!("lower minDomains to {to}"),
        PodEdit::HonorTaints(_) => {
            "set nodeTaintsPolicy to Honor, so that spread ignores nodes that the pod cannot use".to_owned()
        }
        PodEdit::SoftenSpread(_) => "make the spread constraint ScheduleAnyway".to_owned(),
        PodEdit::SoftenAffinity { anti, .. } => {
            format!("make the pod {}affinity a preference", if *anti { "anti-" } else { "" })
        }
        PodEdit::UseDefaultScheduler => "use the default scheduler".to_owned(),
    }
}

fn on_pool(edit: &PoolEdit) -> String {
    match edit {
        PoolEdit::Restore(field, old) => restoring(field, old),
        PoolEdit::Allow(labels) => {
            format!("allow {}", all_of(labels.iter().map(|(key, value)| format!("{} {value}", keys::short(key)))))
        }
        PoolEdit::Define { key, values } => format!("define label {key} {values}"),
        PoolEdit::Respell { from, to, .. } => format!("write {to} in place of {from}"),
        PoolEdit::LowerMinValues { key, to: 0 | 1 } => format!("drop minValues on {}", keys::short(key)),
        PoolEdit::LowerMinValues { key, to } => format!("lower minValues on {} to {to}", keys::short(key)),
        PoolEdit::RemoveTaint(taint) => format!("remove taint {taint}"),
        PoolEdit::RaiseLimit { resource, to } => format!("raise the {resource} limit to {}", to.of(resource)),
        PoolEdit::UseClass(class) => format!("use node class \"{class}\""),
    }
}

fn creating(at: &Scene, pool: &NodePool) -> String {
    let (name, template) = (&pool.metadata.name, &pool.spec.template.spec);
    let was_deleted = at
        .world
        .cluster
        .memory
        .changes
        .iter()
        .any(|change| matches!(&change.from, Value::Pool(spec) if **spec == pool.spec));
    let model = at.pool_name().map(|model| format!(" like \"{model}\"")).unwrap_or_default();
    match (template.taints.last(), template.requirements.last()) {
        _ if was_deleted => format!("create NodePool \"{name}\" again, as it was last seen"),
        (Some(taint), Some(rule)) => format!("create NodePool \"{name}\"{model}, for {rule} and with taint {taint}"),
        _ => format!("create NodePool \"{name}\"{model}, without taints"),
    }
}

fn adding(record: &AgentPoolRecord) -> String {
    let kind = if record.windows { "Windows agent pool" } else { "agent pool" };
    let zone = if let [only] = &record.zones[..] { format!(" in zone {only}") } else { String::new() };
    let taints =
        if record.taints.is_empty() { "no taint".to_owned() } else { format!("taint {}", all_of(&record.taints)) };
    let labels = record.labels.iter().map(|(key, value)| format!("{key}={value}"));
    let labels = if record.labels.is_empty() { String::new() } else { format!("label {}, and ", all_of(labels)) };
    format!("add {kind} \"{}\" of {}{zone}, with {labels}{taints}", record.name, record.size)
}

pub(super) fn describe_rise(at: &Scene, rise: &Rise) -> String {
    match rise {
        Rise::Limit { pool, resource, to } => {
            format!("raise the {resource} limit of NodePool \"{pool}\" to {}", to.of(resource))
        }
        Rise::Count(CountRise { pool, size, is_autoscaled, to, .. }) => {
            let size = size.as_ref().map(|size| format!("size {size} of ")).unwrap_or_default();
            match is_autoscaled {
                true => format!("raise the max-count of {size}agent pool \"{pool}\" to {to}"),
                false => format!("scale {size}agent pool \"{pool}\" to {}", counted(*to as usize, "node")),
            }
        }
        Rise::Quota(QuotaRise { name, by, to, .. }) => {
            let quota = name.as_ref().map_or_else(|| "that vCPU quota".to_owned(), |name| quota_name(name));
            format!("raise {quota} by {by} vCPUs{}", to.map(|to| format!(", to {to}")).unwrap_or_default())
        }
        Rise::Subnet { name, lacking } => {
            let subnet = name.as_ref().map_or_else(|| "the subnet".to_owned(), |name| format!("subnet {name}"));
            let count = lacking.as_ref().map(|(_, count)| format!("{count} ")).unwrap_or_default();
            let how = if at.node_pool().is_some() { "vnetSubnetID in a new node class" } else { "a new agent pool" };
            format!("free {count}addresses in {subnet}, or put new nodes in a larger subnet with {how}")
        }
    }
}
