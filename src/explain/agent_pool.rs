//! An agent pool that adds no node.

use super::advice::{Advice, Rank};
use super::commands::{az_aks, kubectl};
use super::names::{capitalized, either_zone, the_pool, zone_name};
use super::notes::{Notes, Wording};
use super::tally::describe_tally;
use crate::api::Reason;
use crate::engine::causes::agent_pool::{AtMaxCount, Crowded, Scarcity, SeesNoFit, TemplateFlaw};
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
                let advice = "Move the workload off this pool's labels, if it can run on Karpenter's nodes";
                notes.offer(Advice::new(advice).unless(Rank::Weaken))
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
    let away = crowded.nodes(at).into_iter().filter(|(_, faults)| faults.has(Filter::Cordoned));
    let Some((view, _)) = away.min_by_key(|(_, faults)| faults.count()) else {
        return;
    };
    let name = view.node.name();
    let is_custom = |taint: &&Taint| taint.is_transient() && taint.key.contains(".cluster-autoscaler.kubernetes.io/");
    let describe = kubectl(&["describe", "node", name]);
    let advice = if view.is_cordoned {
        Advice::new("Uncordon the node, if its maintenance is over")
            .with(kubectl(&["uncordon", name]))
            .unless(Rank::UseWhatIsThere)
    } else if view.node.is_deallocated() {
        Advice::new("Start the node's VM, which is stopped").with(describe)
    } else if let Some(taint) = view.taints.iter().find(is_custom) {
        notes.step(format!("Node {name} has the taint {}, which is meant to be temporary", taint.key));
        Advice::new("Repair the DaemonSet or controller that should remove the taint").with(describe)
    } else {
        Advice::new("Repair or replace the node that is not ready").with(describe)
    };
    notes.offer(advice.ranked(Rank::Repair));
}

fn advise_scaling(at: &Scene, pool: &AgentPool, notes: &mut Notes) {
    if pool.is_stopped() {
        notes.offer(
            Advice::new("Start the pool").with(az_aks("nodepool start", &["-n", &pool.name])).ranked(Rank::Repair),
        );
    } else if at.demand.is_tied_to_nodes() || pool.name.is_empty() {
        notes.advise("Move other pods off those nodes, or add nodes that the pod may use");
    } else if !pool.is_autoscaled() {
        notes.fall_back_on("Add nodes to the pool");
        if !at.world.has_karpenter && !pool.is_one_size {
            notes.advise("Let the autoscaler manage the pool, with az aks nodepool update --enable-cluster-autoscaler");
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

        let show = az_aks("nodepool show", &["-n", &pool.name]);
        notes.offer(Advice::new("Raise the pool's max-count").with(show).fallback());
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
    if matches!(flaw, Some(TemplateFlaw::LacksLabel(key)) if *key == keys::LEGACY_AGENT_POOL) {
        notes.advise(format!("Select the pool by {} instead", keys::AGENT_POOL));
    }
    notes.advise("Keep one node in the pool, with a min-count of 1, so that the autoscaler has a real one to copy");
}

/// How to get nodes like those of the scene's pool in another zone.
pub fn advise_reaching(at: &Scene, zone: &str, notes: &mut Notes) {
    let Some(pool) = at.agent_pool() else {
        return notes.fall_back_on(format!("Allow zone {zone} in {}", the_pool(at)));
    };
    notes.fall_back_on(format!(
        "Add a pool like this one in {}: one for each zone, with equal max-counts",
        zone_name(zone)
    ));

    let is_balanced = at.world.cluster.azure.cluster.as_ref().is_some_and(|cluster| cluster.balances_similar_groups);
    if pool.is_autoscaled() && !is_balanced {
        let balance = az_aks("update", &["--cluster-autoscaler-profile", "balance-similar-node-groups=true"]);
        notes.advise_with("Have the autoscaler keep zonal pools level", balance);
    }
}
