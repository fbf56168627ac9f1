//! A pool does not admit the pod: its taints and labels.

use super::advice::{Advice, Rank};
use super::commands::{az_aks, kubectl, list_agent_pools};
use super::names::{capitalized, the_pool};
use super::notes::{Notes, Wording};
use crate::engine::causes::labels::{Conflict, Pinned, Undefined, Untolerated};
use crate::engine::fixes::safeguards::is_meant_to_tolerate;
use crate::engine::scene::Scene;
use crate::name::Name;
use crate::phrases::{did_you_mean, either};
use crate::scheduling::keys;

impl Wording for Untolerated {
    fn summary(&self, at: &Scene) -> String {
        let taint = &self.taint;
        let but = match &self.attempt {
            None => "which the pod does not tolerate".to_owned(),
            Some(own) if own.key != taint.key => format!("but the pod's toleration spells the key \"{}\"", own.key),
            Some(own) if !own.effect.is_empty() && own.effect != taint.effect => {
                format!("but the pod tolerates only its effect {}", own.effect)
            }
            Some(own) => format!("but the pod tolerates only the value \"{}\"", own.value),
        };
        format!("{} has taint {taint}, {but}", capitalized(&the_pool(at)))
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        let (taint, pool) = (&self.taint, the_pool(at));
        let kind = if at.node_pool().is_some() { "a NodePool" } else { "a user agent pool" };
        if taint.reserves_for_system() {
            notes.step("That taint keeps the system pool for the cluster's own add-ons");
        }
        if taint.empties_nodes() {
            let advice =
                format!("Ask whoever put {taint} on {pool} when it can go; it says that pods should stay away");
            notes.offer(Advice::new(advice).ranked(Rank::Decide).unless(Rank::Amend));
        } else if is_meant_to_tolerate(at, self) {
            notes.fall_back_on(format!("Add a toleration for {taint} to the workload"));
        } else {
            notes.fall_back_on(format!("Add {kind} without that taint"));
            if !taint.reserves_for_system() {
                notes.advise(format!(
                    "If the owners of {pool} agree that the workload belongs there, have it tolerate {taint}"
                ));
            }
        }
    }
}

impl Wording for Conflict {
    fn summary(&self, at: &Scene) -> String {
        let (key, wanted, offered, pool) = (keys::short(&self.key), &self.wanted, &self.offered, the_pool(at));
        let hint = did_you_mean(self.meant.as_deref());
        match offered.listed() {
            _ if self.names_missing_pool(at.world) => {
                format!("The pod selects pool {wanted}, which does not exist{hint}")
            }
            Some([]) => format!("The pod needs {key} {wanted}, and {pool} leaves that label unset"),
            Some(_) => format!("The pod needs {key} {wanted}, and {pool} offers only {offered}{hint}"),
            None => format!("The pod needs {key} {wanted}, and {pool} requires it {offered}"),
        }
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        let (key, wanted) = (&self.key, &self.wanted);
        if *key == keys::OS && !wanted.allows("linux") && self.meant.is_none() {
            let add = az_aks("nodepool add", &["-n", "win", "--os-type", "Windows"]);
            return notes.offer(
                Advice::new("Add a Windows agent pool; Karpenter launches only Linux nodes").with(add).fallback(),
            );
        }
        notes.fall_back_on(if let Some(meant) = &self.meant {
            format!("Correct the workload's {key} to {meant}")
        } else if self.names_missing_pool(at.world) {
            format!("Create pool {wanted}, or select one that exists with {key}")
        } else if at.node_pool().is_some() {
            format!("Add a NodePool with {key} {wanted}")
        } else {
            format!("Add an agent pool with {key} {wanted}")
        });
        if at.agent_pool().is_some() && at.world.cluster.azure.pools.is_empty() {
            notes.unknown(format!(
                "An empty pool without autoscaling is invisible from the cluster: {}",
                list_agent_pools()
            ));
        }
    }
}

impl Wording for Undefined {
    fn summary(&self, at: &Scene) -> String {
        let (key, wanted) = (&self.key, &self.wanted);
        let kind = if at.node_pool().is_some() { "NodePool" } else { "agent pool" };
        if self.is_defined_elsewhere(at.world) {
            return format!(
                "{} does not define label \"{key}\", which the pod needs ({wanted})",
                capitalized(&the_pool(at))
            );
        }
        match self.meant.as_ref().zip(at.pool_name()) {
            Some((meant, pool)) => format!("No {kind} defines label \"{key}\"; \"{pool}\" defines \"{meant}\""),
            None => format!("No {kind} defines label \"{key}\", which the pod needs ({wanted})"),
        }
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        let key = &self.key;
        if at.node_pool().is_some() && self.is_on_karpenters_nodes(at.world) {
            notes.step(
                "Running nodes do carry that label, but Karpenter plans only with the labels that a NodePool declares",
            );
        }
        notes.fall_back_on(match &self.meant {
            Some(meant) => format!("Correct the label in the workload's selector to {meant}"),
            None if keys::is_forbidden_on_pools(key) && at.node_pool().is_some() => {
                format!("Select another label: a NodePool may not define {key}")
            }
            None => format!("Add a pool with label {key} {}, and with whatever that label stands for", self.wanted),
        });
        if self.meant.is_none() && at.agent_pool().is_some() && keys::is_users_own(key) {
            let advice =
                "If this pool is the one meant, add the label to it; az replaces the whole list, so repeat these";
            let name = at.pool_name().map_or("", Name::as_str);
            notes.advise_with(advice, az_aks("nodepool show", &["-n", name, "--query", "nodeLabels"]));
        }
    }
}

impl Wording for Pinned {
    fn summary(&self, at: &Scene) -> String {
        let state = if self.pool_exists(at.world) { "" } else { ", which has no nodes or is gone" };
        format!("The pod selects agent pool {}{state}; Karpenter's nodes never carry that label", self.wanted)
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        let pools = either(at.world.node_pools.iter().map(|pool| pool.name()));
        let advice = format!("Select {} ({pools}) in place of {}", keys::NODE_POOL, self.key);
        notes.advise_with(advice, kubectl(&["get", "nodepools"]));
    }
}
