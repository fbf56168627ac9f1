//! Shell commands. Every word from the cluster is quoted, and shell variables stand for Azure's names.

use crate::engine::World;
use crate::engine::scene::Scene;
use crate::objects::{Key, Kind};
use crate::text::shell_word;

pub const ACTIVITY_LOG: &str = "az monitor activity-log list -g \"$NODE_RESOURCE_GROUP\" --status Failed --offset 2h";

/// One that was cut short could do something else, so a longer one is left out.
pub const LONGEST_COMMAND: usize = 1400;

fn quoted(words: &[&str]) -> String {
    words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")
}

pub fn kubectl(words: &[&str]) -> String {
    format!("kubectl {}", quoted(words))
}

/// In the pod's namespace.
pub fn kubectl_beside(at: &Scene, words: &[&str]) -> String {
    kubectl(&[&["-n", at.demand.namespace()], words].concat())
}

pub fn kubectl_patch(kind: Kind, key: &Key, patch_type: &str, patch: &str) -> String {
    let group = if kind.is_karpenters() { format!(".{}", kind.group()) } else { String::new() };
    let object = format!("{}{group}/{}", kind.name().to_lowercase(), key.name);
    let scope = if kind.is_namespaced() { &["-n", key.namespace.as_str()][..] } else { &[] };
    kubectl(&[scope, &["patch", &object, "--type", patch_type, "-p", patch]].concat())
}

pub fn az_aks(verb: &str, words: &[&str]) -> String {
    let cluster = if verb.starts_with("nodepool") || verb.starts_with("machine") { "--cluster-name" } else { "-n" };
    format!("az aks {verb} -g \"$RESOURCE_GROUP\" {cluster} \"$CLUSTER\" {}", quoted(words))
}

pub fn list_agent_pools() -> String {
    az_aks("nodepool list", &["-o", "json"])
}

pub fn region_word(world: &World) -> String {
    world.catalog.region.as_ref().map_or_else(|| "\"$REGION\"".to_owned(), |region| shell_word(region).into_owned())
}

pub fn list_usage(world: &World) -> String {
    format!("az vm list-usage -l {} -o json", region_word(world))
}

pub fn list_skus(world: &World) -> String {
    format!("az vm list-skus -l {} --resource-type virtualMachines --all -o json", region_word(world))
}
