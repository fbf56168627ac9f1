//! An agent pool that adds no node.

use super::commands::{az_aks, kubectl};
use super::names::{capitalized, either_zone, the_pool, zone_name};
use super::notes::{Notes, Wording};
use super::tally::describe_tally;
use crate::api::Reason;
use crate::engine::causes::agent_pool::{
    AtMaxCount, Crowded, Scarcity, SeesNoFit, TemplateFlaw, higher_max_of_siblings,
};
use crate::engine::packing::count_needed;
use crate::engine::scene::Scene;
use crate::engine::scheduler::Tally;
use crate::engine::world::agent_pool::AgentPool;
use crate::messages::scheduler::Filter;
use crate::phrases::counted;
use crate::scheduling::{PODS, Taint, keys};

impl Wording for Crowded {
    fn summary(&self, at: &Scene) -> String {
        let (pool, state) = (the_group(at), state_of_nodes(self, at));
        match at.agent_pool() {
            Some(found) if found.is_stopped() => format!("{} is stopped", capitalized(&pool)),
            _ if self.reason() == Reason::PinnedToFixedPool => format!("The pod is pinned to fixed {pool}: {state}"),
            _ if at.demand.is_tied_to_nodes() => format!("The pod is tied to particular nodes of {pool}: {state}"),
            Some(found) if found.is_at_max() => format!("{} is at its maximum: {state}", capitalized(&pool)),
            Some(found) if found.is_autoscaled() || found.may_be_autoscaled => {
                format!("The autoscaler has no healthy node of {pool} to copy for the pod: {state}")
            }
            _ => format!("{} is not autoscaled: {state}", capitalized(&pool)),
        }
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        let Some(pool) = at.agent_pool() else { return };
        note_fragmentation(self, at, notes);
        match self.reason() {
            Reason::NodesUnavailable => advise_restoring(self, at, notes),
            Reason::PinnedToFixedPool => {
                notes.advise("Drop the selector that ties the workload to this pool, so that Karpenter can serve it")
            }
            _ => {}
        }
        advise_scaling(at, pool, notes);
    }
}

/// The pool, or one size of it where each size is scaled on its own.
fn the_group(at: &Scene) -> String {
    match at.agent_pool().filter(|pool| pool.is_one_size).and_then(|pool| pool.size.as_ref()) {
        Some(size) => format!("{} (size {size})", the_pool(at)),
        None => the_pool(at),
    }
}

/// Such as `the pod needs 2 cpu, and the most free on one node is 900m`.
fn state_of_nodes(crowded: &Crowded, at: &Scene) -> String {
    let nodes = crowded.nodes(at);
    let filters = || describe_tally(&Tally::of(at.demand, &nodes));
    match (crowded.scarcity(at).filter(|_| crowded.reason() != Reason::NodesUnavailable), nodes.len()) {
        (_, 0) => "it has no node for the pod".to_owned(),
        (Some(Scarcity { resource: PODS, .. }), _) => "its nodes have no pod slot left".to_owned(),
        (Some(Scarcity { resource, most_free, .. }), _) => {
            let (need, most) = (at.demand.requests.get(resource).of(resource), most_free.of(resource));
            format!("the pod needs {need} {resource}, and the most free on one node is {most}")
        }
        (None, 1) => format!("its one suitable node is {}", filters()),
        (None, count) => format!("of its {}, {}", counted(count, "suitable node"), filters()),
    }
}

fn note_fragmentation(crowded: &Crowded, at: &Scene, notes: &mut Notes) {
    let Some(Scarcity { resource, total_free, .. }) = crowded.scarcity(at) else { return };
    if total_free >= at.demand.requests.get(resource) {
        let total = total_free.of(resource);
        notes
            .step(format!("The nodes have {total} {resource} free in all, so the room is fragmented rather than gone"));
    }
}

fn advise_restoring(crowded: &Crowded, at: &Scene, notes: &mut Notes) {
    let Some((view, _)) = crowded.nodes(at).into_iter().find(|(_, faults)| faults.has(Filter::Cordoned)) else {
        return;
    };
    let name = view.node.name();
    let is_custom = |taint: &&Taint| taint.is_transient() && taint.key.contains(".cluster-autoscaler.kubernetes.io/");
    if view.is_cordoned {
        notes.advise_with("Uncordon the node, if its maintenance is over", kubectl(&["uncordon", name]));
    } else if view.node.is_deallocated() {
        notes.advise_with("Start the node's VM, which is stopped", kubectl(&["describe", "node", name]));
    } else if let Some(taint) = view.taints.iter().find(is_custom) {
        notes.step(format!("Node {name} has the taint {}, which is meant to be temporary", taint.key));
        let advice = "Repair the DaemonSet or controller that should remove the taint";
        notes.advise_with(advice, kubectl(&["describe", "node", name]));
    } else {
        notes.advise_with("Repair or replace the node that is not ready", kubectl(&["describe", "node", name]));
    }
}

fn advise_scaling(at: &Scene, pool: &AgentPool, notes: &mut Notes) {
    if pool.is_stopped() {
        notes.advise_with("Start the pool", az_aks("nodepool start", &["-n", &pool.name]));
    } else if at.demand.is_tied_to_nodes() || pool.name.is_empty() {
        notes.advise("Move other pods off those nodes, or add nodes that the pod may use");
    } else if !pool.is_autoscaled() && pool.is_one_size {
        let (count, size) = (count_needed(at).to_string(), pool.size.as_deref().unwrap_or_default());
        let words = ["-n", &pool.name, "--current-vm-sizes", size, "--node-count", &count];
        notes.advise_with(format!("Scale that size to {count} nodes"), az_aks("nodepool manual-scale update", &words));
    } else if !pool.is_autoscaled() {
        let count = count_needed(at).to_string();
        let scale = az_aks("nodepool scale", &["-n", &pool.name, "--node-count", &count]);
        notes.advise_with(format!("Scale the pool to {count} nodes"), scale);
        if !at.world.has_karpenter {
            let enable = ["-n", &pool.name, "--enable-cluster-autoscaler", "--min-count", "1", "--max-count", &count];
            notes.advise_with("Let the autoscaler manage the pool", az_aks("nodepool update", &enable));
        }
    }
}

impl Wording for AtMaxCount {
    fn summary(&self, at: &Scene) -> String {
        let max = at.agent_pool().and_then(AgentPool::max_count);
        let max = max.map(|max| format!(" of {}", counted(max as usize, "node"))).unwrap_or_default();
        let zone = match at.agent_pool().map(|pool| &pool.zones[..]) {
            Some([only]) if at.demand.cares_about_zones() => format!(", in {} where the pod must go,", zone_name(only)),
            _ => String::new(),
        };
        format!("{}{zone} is at its max-count{max}, and one more node would hold the pod", capitalized(&the_group(at)))
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        let Some(pool) = at.agent_pool() else { return };
        if let Some(crowded) = &self.crowded {
            notes.step(capitalized(&state_of_nodes(crowded, at)));
            note_fragmentation(crowded, at, notes);
        }
        if !self.is_max_known {
            notes.unknown(
                "The autoscaler's status was not seen, and its event does not name the pool that is at its maximum",
            );
        }

        let (advice, max) = match higher_max_of_siblings(at.world, pool) {
            Some(max) => (
                "Raise its max-count to that of the other zones' pools, so that spread workloads can grow evenly",
                max.to_string(),
            ),
            None => ("Raise the pool's max-count", count_needed(at).to_string()),
        };
        let min = pool.min_count().map_or_else(|| "MIN_COUNT".to_owned(), |min| min.to_string());
        let (verb, which) = match pool.size.as_ref().filter(|_| pool.is_one_size) {
            Some(size) => ("nodepool auto-scale update", vec!["--current-node-vm-size", size]),
            None => ("nodepool update", vec!["--update-cluster-autoscaler"]),
        };
        let update = [&["-n", &pool.name][..], &which, &["--min-count", &min, "--max-count", &max]].concat();
        notes.advise_with(advice, az_aks(verb, &update));
    }
}

impl Wording for SeesNoFit {
    fn summary(&self, at: &Scene) -> String {
        let (pool, zones) = (the_group(at), either_zone(&self.zones));
        if self.is_about_zones {
            return format!(
                "The pod needs a node in {zones}; {pool} spans several zones, and the autoscaler cannot steer it to one"
            );
        }
        let but = match &self.flaw {
            Some(TemplateFlaw::LacksLabel(key)) => format!("the autoscaler's template for it lacks the label {key}"),
            Some(TemplateFlaw::LacksStorage) => "the autoscaler's template for it has no ephemeral-storage".to_owned(),
            Some(TemplateFlaw::Said { words, .. }) => format!("the autoscaler's simulation says: {}", &**words),
            _ => "the autoscaler copies a node that would not".to_owned(),
        };
        format!("A new node of {pool} should hold the pod, but {but}")
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        let Some(pool) = at.agent_pool() else { return };
        if self.is_about_zones {
            notes.step(match self.flaw {
                Some(TemplateFlaw::OtherZone) => {
                    "The autoscaler judges a pool by a copy of one healthy node, and all of those are in other zones"
                }
                Some(TemplateFlaw::NodesLandElsewhere) => {
                    "The autoscaler keeps adding nodes for the pod, and the scale set picks each new VM's zone"
                }
                _ => "The autoscaler judges a pool by one sample node, and the scale set picks a new VM's zone",
            });
            advise_reaching(at, &self.zones[0], notes);
        } else {
            advise_on_template(self.flaw.as_ref(), pool, notes);
        }
        if !self.said_so {
            notes.unknown("No recent event from the autoscaler confirms this");
        }
    }
}

fn advise_on_template(flaw: Option<&TemplateFlaw>, pool: &AgentPool, notes: &mut Notes) {
    if !pool.templates.is_empty() {
        notes.step("The autoscaler judges a pool by a copy of one node, with whatever was set on that node by hand");
        let selector = format!("{}={}", keys::AGENT_POOL, pool.name);
        let advice = match flaw {
            Some(TemplateFlaw::Said { filter: Some(Filter::Resources), .. }) => {
                "Look for a node that has less of that resource than the others, or more DaemonSet pods"
            }
            _ => "Look for a node whose taints or labels differ from the pool's, and make it like the others",
        };
        return notes.advise_with(advice, kubectl(&["describe", "nodes", "-l", &selector]));
    }

    notes.unknown(
        "The autoscaler's template node is not visible. For an empty pool it has only declared labels and generic resources",
    );
    match flaw {
        Some(TemplateFlaw::LacksLabel(key)) if *key == keys::LEGACY_AGENT_POOL => {
            notes.advise(format!("Select the pool by {} instead", keys::AGENT_POOL))
        }
        Some(TemplateFlaw::Said { filter: Some(Filter::Selector), .. }) => notes.advise_with(
            "Declare on the pool every label that the pod selects, apart from AKS's own",
            az_aks("nodepool show", &["-n", &pool.name]),
        ),
        _ => {}
    }
    notes.advise("Keep one node in the pool, with a min-count of 1, so that the autoscaler has a real one to copy");
}

/// How to get nodes like those of the scene's pool in another zone.
pub fn advise_reaching(at: &Scene, zone: &str, notes: &mut Notes) {
    let Some(pool) = at.agent_pool() else { return notes.advise(format!("Allow zone {zone} in {}", the_pool(at))) };
    let unseen = if pool.record.as_ref().is_none_or(|record| record.lacks_shape) {
        ". Add this one's own labels with --labels"
    } else {
        ""
    };
    let advice =
        format!("Add a pool like this one in {}: one for each zone, with equal max-counts{unseen}", zone_name(zone));
    notes.advise_with(advice, add_pool_like(pool, zone));

    let is_balanced = at.world.cluster.azure.cluster.as_ref().is_some_and(|cluster| cluster.balances_similar_groups);
    if pool.is_autoscaled() && !is_balanced {
        let balance = az_aks("update", &["--cluster-autoscaler-profile", "balance-similar-node-groups=true"]);
        notes.advise_with("Have the autoscaler keep zonal pools level", balance);
    }
}

fn add_pool_like(pool: &AgentPool, zone: &str) -> String {
    let number = Some(keys::zone_number(zone)).filter(|number| *number != zone);
    // A pool's name has at most 12 characters.
    let stem: String = pool.name.chars().take(9).collect();
    let stem = stem.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches('z');
    let name = format!("{stem}z{}", number.unwrap_or("0"));

    // AKS gives a spot pool its taint and its label by itself.
    let taints = pool.taints.iter().filter(|taint| taint.key != keys::SCALE_SET_PRIORITY);
    let taints = taints.map(ToString::to_string).collect::<Vec<_>>().join(",");
    let labels =
        pool.record.iter().flat_map(|record| &record.labels).filter(|(key, _)| **key != keys::SCALE_SET_PRIORITY);
    let labels: Vec<String> = labels.map(|(key, value)| format!("{key}={value}")).collect();
    let max = pool.max_count().map(|max| max.to_string());

    let mut words = vec!["-n", &name, "--node-count", "1"];
    words.extend(number.iter().flat_map(|number| ["--zones", number]));
    words.extend(pool.size.iter().flat_map(|size| ["--node-vm-size", size]));
    words.extend(["--node-taints", &taints].into_iter().filter(|_| !taints.is_empty()));
    words.extend(labels.first().map(|_| "--labels").into_iter().chain(labels.iter().map(String::as_str)));
    words.extend(["--priority", "Spot"].into_iter().filter(|_| pool.is_spot()));
    words.extend(max.iter().flat_map(|max| ["--enable-cluster-autoscaler", "--min-count", "1", "--max-count", max]));
    az_aks("nodepool add", &words)
}
