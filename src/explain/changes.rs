//! Words what changed.

use serde_json::json;

use super::notes::{tidy, to_time};
use crate::api::Change;
use crate::cluster::{Alteration, Entry, Field, Value};
use crate::objects::Area;
use crate::scheduling::{Requirement, keys};

const MOST_CHARACTERS_OF_VALUE: usize = 120;

/// A reader who may view only one namespace learns of another's object that it changed, and no more.
pub fn word_change(alteration: &Alteration, readers_namespace: Option<&str>) -> Change {
    let (object, field) = (&alteration.object, alteration.field.as_ref());
    let is_shown = object.namespace.is_empty() || readers_namespace.is_none_or(|own| object.namespace == own);
    let path = field.filter(|field| field.area != Area::Existence).map(path_of);
    let [from, to] = [&alteration.from, &alteration.to].map(|value| word_value(value, field.filter(|_| is_shown)?));

    let name = match object.namespace.non_empty() {
        Some(namespace) => format!("{} {namespace}/{}", object.kind, object.name),
        None => format!("{} \"{}\"", object.kind, object.name),
    };
    let mut summary = match (field, &path, &from, &to) {
        (None, ..) => format!("{name} was edited; which field is not known"),
        (_, None, ..) if alteration.to == Value::Unset => format!("{name} was deleted"),
        (_, None, ..) => format!("{name} was created"),
        (_, Some(path), _, Some(to)) if alteration.from == Value::Unset => format!("{name} got {path}: {to}"),
        (_, Some(path), Some(from), _) if alteration.to == Value::Unset => format!("{name} lost {path}: {from}"),
        (_, Some(path), Some(from), Some(to)) => format!("{name} changed {path} from {from} to {to}"),
        (_, Some(path), None, Some(to)) => format!("{name} had {path} written; it is now {to}"),
        (_, Some(path), ..) => format!("{name} changed {path}"),
    };
    tidy(&mut summary, 300);
    Change {
        summary,
        object: format!("{}/{}", object.kind, object.name),
        namespace: object.namespace.non_empty().map(ToString::to_string),
        time: alteration.time.map(to_time),
        manager: alteration.manager.as_ref().filter(|_| is_shown).map(|manager| manager.chars().take(64).collect()),
        from: from.filter(|_| path.is_some()),
        to: to.filter(|_| path.is_some()),
        field: path,
    }
}

pub(super) fn path_of(Field { area, key }: &Field) -> String {
    let (name, key) = match area {
        Area::Existence => ("", ""),
        Area::Labels => ("labels", key.as_str()),
        Area::Requirements => ("requirements", keys::short(key)),
        Area::Taints => ("taints", ""),
        Area::StartupTaints => ("startupTaints", ""),
        Area::Limits => ("limits", key.as_str()),
        Area::ClassRef => ("nodeClassRef", key.as_str()),
        Area::Replicas => ("replicas", ""),
        Area::OsDisk => ("osDiskSizeGB", ""),
        Area::MaxPods => ("maxPods", ""),
        Area::Subnet => ("vnetSubnetID", ""),
        Area::Image if key.is_empty() => ("its image or security settings", ""),
        Area::Image | Area::PodAffinity if !key.is_empty() => (key.as_str(), ""),
        Area::Image | Area::PodAffinity => ("affinity", ""),
        Area::Capacity => ("capacity", key.as_str()),
        Area::NodeSelector => ("nodeSelector", key.as_str()),
        Area::NodeAffinity => ("nodeAffinity", keys::short(key)),
        Area::Tolerations => ("tolerations", ""),
        Area::Requests => ("requests", key.as_str()),
        Area::HostPorts => ("hostPort", ""),
        Area::Spread => ("topologySpreadConstraints", ""),
        Area::Volumes => ("volumes", ""),
        Area::Scheduler => ("schedulerName", ""),
        Area::MaxCount => ("max-count", ""),
    };
    if key.is_empty() { name.to_owned() } else { format!("{name}.{key}") }
}

pub(super) fn word_value(value: &Value, field: &Field) -> Option<String> {
    let mut text = match value {
        Value::Unknown | Value::Exists | Value::Pool(_) | Value::Class(_) => return None,
        Value::Unset => "unset".to_owned(),
        Value::Amount(amount) => amount.of(&field.key),
        Value::Allowed(allowed) => match (allowed.listed(), allowed.min_values) {
            (Some([only]), None) => only.to_string(),
            (_, None) => allowed.to_string(),
            (_, Some(fewest)) => format!("{allowed} with minValues {fewest}"),
        },
        Value::Name(name) => name.to_string(),
        Value::Text(text) => text.to_string(),
        Value::Entries(entries) => entries.iter().map(word_entry).collect::<Vec<_>>().join("; "),
    };
    tidy(&mut text, MOST_CHARACTERS_OF_VALUE);
    Some(text)
}

fn word_entry(entry: &Entry) -> String {
    match entry {
        Entry::Taint(taint) => taint.to_string(),
        Entry::Toleration(toleration) => json!(toleration).to_string(),
        Entry::Rule(rule) => Requirement::from(rule).to_string(),
        Entry::Port(port) => port.to_string(),
        Entry::Spread(spread) => json!(spread).to_string(),
        Entry::Term(term) => json!(term).to_string(),
        Entry::Claim(claim) => claim.to_string(),
    }
}
