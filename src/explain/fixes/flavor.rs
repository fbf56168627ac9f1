//! A selector that Kueue gave the pod is mended in its ResourceFlavor, where no edit to the workload can reach.

use serde_json::json;

use super::commands::target_of;
use crate::api::Fix;
use crate::engine::fixes::edit::Edit;
use crate::engine::fixes::workload::PodEdit;
use crate::engine::scene::Scene;
use crate::explain::commands::kubectl_patch;
use crate::objects::Kind;

/// Returns the fix as it is, unless one of its edits is to such a selector.
pub(super) fn redirect(at: &Scene, edits: &[Edit], fix: Fix) -> Fix {
    let of_flavor = |edit: &Edit| {
        let (key, labels, action) = match edit {
            Edit::Pod(PodEdit::SetValue { key, value }) => {
                (key, json!({key.as_str(): value}), format!("Set {key} to \"{value}\" in"))
            }
            Edit::Pod(PodEdit::RenameKey { from, to }) => {
                let value = at.demand.spec().node_selector.get(from)?;
                (from, json!({from.as_str(): null, to.as_str(): value}), format!("Write {to} for {from} in"))
            }
            Edit::Pod(PodEdit::DropSelector(key)) => (key, json!({key.as_str(): null}), format!("Take {key} out of")),
            _ => return None,
        };
        Some((at.demand.flavor_setting(at.world.cluster, key)?.metadata.key(), labels, action))
    };
    let Some((flavor, labels, action)) = edits.iter().find_map(of_flavor) else { return fix };
    let patch = json!({"spec": {"nodeLabels": labels}}).to_string();
    let caution = "It changes every workload that gets this flavor. Pods that wait keep their selector, so submit this one again.";
    Fix {
        summary: format!(
            "{action} the nodeLabels of ResourceFlavor \"{}\", from which Kueue gave the pods that selector",
            flavor.name
        ),
        command: Some(kubectl_patch(Kind::ResourceFlavor, &flavor, "merge", &patch)),
        target: Some(target_of(Kind::ResourceFlavor, &flavor)),
        caution: Some(caution.to_owned()),
        ..Fix::default()
    }
}
