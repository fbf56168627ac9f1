//! Spread and pod (anti-)affinity.

use super::agent_pool::advise_reaching;
use super::names::{either_zone, the_pool};
use super::notes::{Notes, Wording};
use crate::engine::causes::topology::RuleUnmet;
use crate::engine::pod::topology::RuleKind;
use crate::engine::pod::volume_need::VolumeNeed;
use crate::engine::scene::Scene;
use crate::phrases::{all_of, counted, either};
use crate::scheduling::keys;

impl Wording for RuleUnmet {
    fn summary(&self, at: &Scene) -> String {
        let (rule, pool, counts) = (self.rule(at.demand), the_pool(at), self.counts(at.demand));
        if self.lacks_key(at) {
            return format!(
                "The pod's topology rule is over label \"{}\", which the nodes of {pool} do not have",
                rule.key
            );
        }

        let (key, is_zonal) = (keys::short(&rule.key), keys::is_zone(&rule.key));
        let domains = self.needed(at.demand);
        let needed = either(
            domains.iter().map(|domain| if is_zonal && *domain == keys::NO_ZONE { "0 (no zone)" } else { domain }),
        );
        let others = rule.selector.as_ref().map_or_else(|| "no selector".to_owned(), ToString::to_string);
        let is_down = at.world.cluster.lost_zone.as_ref().is_some_and(|lost| domains == [lost.as_str()]);
        let out_of_reach = match at.demand.volumes.needs.iter().find_map(VolumeNeed::zones).filter(|_| is_zonal) {
            Some(zones) => format!("but the pod's disk is in {}", either_zone(&zones)),
            None if is_down => "which is down and still counts".to_owned(),
            None => format!("which {pool} does not reach"),
        };

        match self.kind {
            RuleKind::Spread { .. } if !self.uncovered.is_empty() => {
                format!("Spread needs {needed}, where no agent pool has nodes for this pod")
            }
            RuleKind::Spread { min_domains, max_skew, .. } if counts.len() < min_domains as usize => format!(
                "Spread needs {min_domains} values of {key} (minDomains) and there are {}, so each takes only {}; \
                 {pool} adds no other",
                counts.len(),
                counted(max_skew as usize, "pod")
            ),
            RuleKind::Spread { .. } if !domains.is_empty() => format!("Spread needs {key} {needed}, {out_of_reach}"),
            RuleKind::Spread { .. } => {
                format!("Spread over {key} allows no place that the pod's other rules and {pool} also allow")
            }
            RuleKind::Affinity if counts.values().all(|count| *count == 0) => {
                format!("The pod must share a {key} with a pod that has {others}, and none runs where it may go")
            }
            RuleKind::Affinity if rule.key == keys::HOSTNAME => format!(
                "The pod must share a node with a pod that has {others}; those nodes do not take it, and a new one \
                 has no such pod"
            ),
            RuleKind::Affinity => {
                format!("The pod must share a {key} with a pod that has {others}, in {needed}, {out_of_reach}")
            }
            RuleKind::AntiAffinity => format!(
                "The pod avoids any {key} with a pod that has {others}, and every {key} that it can get in {pool} \
                 has one"
            ),
            RuleKind::Repelled => {
                format!("Running pods' anti-affinity keeps this pod out of every {key} that it can get in {pool}")
            }
        }
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        let (rule, counts, needed) = (self.rule(at.demand), self.counts(at.demand), self.needed(at.demand));
        if rule.key != keys::HOSTNAME && !counts.is_empty() {
            let each = all_of(counts.iter().map(|(domain, count)| format!("{count} in {domain}")));
            notes.step(format!("Matching pods: {each}"));
        }
        if matches!(self.kind, RuleKind::Spread { .. }) && !needed.is_empty() && self.uncovered.is_empty() {
            notes.step("A domain counts even if only pools or nodes that this pod cannot use are in it");
        }

        let is_free_to_move = keys::is_zone(&rule.key) && at.demand.volumes.needs.is_empty();
        if let Some(zone) = needed.iter().find(|zone| is_free_to_move && **zone != keys::NO_ZONE) {
            advise_reaching(at, zone, notes);
        }
        notes.advise(match self.kind {
            RuleKind::Spread { .. } => "Name in the workload's node affinity only the domains that it can use",
            RuleKind::Affinity => "Start or move the pod that it depends on",
            RuleKind::AntiAffinity => "Run no more replicas than there are domains, or use a spread constraint instead",
            RuleKind::Repelled => "Change this pod's labels, or relax the other workload's anti-affinity",
        });
    }
}
