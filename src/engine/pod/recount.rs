//! Keeps one shape's topology counts up to date while pods and nodes are added to a plan.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::demand::Demand;
use super::shape::Shape;
use super::topology::{Rule, RuleKind, Term, is_hard, karpenter_domains, matches};
use crate::engine::world::World;
use crate::name::Name;
use crate::objects::{PodAffinity, PodAffinityTerm, PodSpec};
use crate::scheduling::{Labels, Requirement, Requirements, Taint, keys};

/// A node, as far as selectors and topology rules look at it. New ones share all labels but the hostname.
#[derive(Clone, Copy)]
pub struct Host<'a> {
    pub hostname: Option<&'a Name>,
    pub labels: &'a Labels,
    pub taints: &'a [Taint],
}

impl<'a> Host<'a> {
    pub fn label(&self, key: &str) -> Option<&'a Name> {
        if key == keys::HOSTNAME { self.hostname } else { self.labels.get(key) }
    }

    pub fn is_selected_by(&self, spec: &PodSpec) -> bool {
        spec.selects(&self.hostname.cloned().unwrap_or_default(), self.labels)
    }

    pub fn repels(&self, spec: &PodSpec) -> bool {
        self.taints.iter().any(|taint| taint.repels(&spec.tolerations))
    }
}

/// A rule that counts some other shape's pods, or its own.
#[derive(Clone, Copy)]
pub struct Watch {
    pub rule: usize,
    /// kube-scheduler ignores some pods that Karpenter counts.
    by_scheduler: bool,
}

/// Karpenter's counts as they were before a round of planning.
pub struct Counted(Vec<Vec<BTreeMap<Name, u32>>>);

pub struct Recount {
    pub demand: Demand,
    /// For each spread rule, how many domains have each count, so that its floor needs no pass over them.
    levels: Vec<BTreeMap<u32, usize>>,
}

fn terms_of(affinity: &PodAffinity) -> impl Iterator<Item = &PodAffinityTerm> {
    affinity.required.iter().chain(affinity.preferred.iter().map(|soft| &soft.pod_affinity_term))
}

fn selects(world: &World, term: &PodAffinityTerm, owner: &Shape, other: &Shape) -> bool {
    // Every pair of a plan's workloads comes here, and resolving the term only narrows it.
    matches(&term.label_selector, &other.labels)
        && Term::new(term, &owner.workload.namespace, &owner.labels).selects(
            world,
            &other.workload.namespace,
            &other.labels,
        )
}

impl Recount {
    pub fn new(demand: Demand) -> Self {
        let levels_of = |rule: &Rule| {
            let mut levels = BTreeMap::new();
            rule.counts.values().for_each(|count| *levels.entry(*count).or_default() += 1);
            levels
        };
        Self { levels: demand.topology.rules.iter().map(levels_of).collect(), demand }
    }

    /// The rules that count pods of the other shape, with a new one for each key by which those pods repel this one.
    pub fn watch(&mut self, world: &World, other: &Shape) -> Vec<Watch> {
        let own = self.demand.shape.clone();
        let (affinity, rules) = (&own.spec.affinity, &mut self.demand.topology.rules);
        let watch = |(position, rule): (usize, &Rule)| {
            let is_selected =
                |affinity| terms_of(affinity).nth(rule.position).is_some_and(|term| selects(world, term, &own, other));
            let (is_counted, by_scheduler) = match rule.kind {
                RuleKind::Spread { .. } => (
                    own.workload.namespace == other.workload.namespace && matches(&rule.selector, &other.labels),
                    rule.selector.as_ref().is_some_and(|selector| !selector.is_empty()),
                ),
                RuleKind::Affinity => (
                    is_selected(&affinity.pod_affinity),
                    affinity.pod_affinity.required.iter().all(|term| selects(world, term, &own, other)),
                ),
                RuleKind::AntiAffinity => (is_selected(&affinity.pod_anti_affinity), true),
                RuleKind::Repelled => (false, false),
            };
            is_counted.then_some(Watch { rule: position, by_scheduler })
        };
        let mut watches: Vec<Watch> = rules.iter().enumerate().filter_map(watch).collect();

        let repelling = other.spec.affinity.pod_anti_affinity.required.iter();
        for key in repelling.filter(|term| selects(world, term, other, &own)).map(|term| &term.topology_key) {
            let known = rules.iter().position(|rule| rule.kind == RuleKind::Repelled && rule.key == *key);
            watches.push(Watch { rule: known.unwrap_or(rules.len()), by_scheduler: true });
            if known.is_none() {
                let mut rule = Rule::blank(RuleKind::Repelled, key, 0);
                rule.karpenter_counts =
                    vec![karpenter_domains(world, &[&other.spec.tolerations], &rule, [].into_iter())];
                rules.push(rule);
            }
        }
        watches
    }

    /// Whether a spread rule counts the node, by its policies. Other rules count every node.
    fn is_eligible(&self, rule: &Rule, is_selected: impl FnOnce() -> bool, repels: impl FnOnce() -> bool) -> bool {
        let RuleKind::Spread { honors_taints, .. } = rule.kind else { return true };
        let policy = &self.demand.spec().topology_spread_constraints[rule.position].node_affinity_policy;
        (policy == "Ignore" || is_selected()) && !(honors_taints && repels())
    }

    fn has_spread_keys(&self, host: &Host) -> bool {
        let spreads = &self.demand.spec().topology_spread_constraints;
        spreads.iter().filter(|spread| is_hard(spread)).all(|spread| host.label(&spread.topology_key).is_some())
    }

    pub fn add_node(&mut self, host: &Host) {
        for rule in 0..self.demand.topology.rules.len() {
            self.add(Watch { rule, by_scheduler: true }, host, 0);
        }
    }

    pub fn add_pod(&mut self, watch: Watch, host: &Host) {
        self.add(watch, host, 1);
    }

    fn add(&mut self, Watch { rule: position, by_scheduler }: Watch, host: &Host, pods: u32) {
        let (rule, spec) = (&self.demand.topology.rules[position], self.demand.spec());
        let is_counted = |_: &&Name| self.is_eligible(rule, || host.is_selected_by(spec), || host.repels(spec));
        let Some(domain) = host.label(&rule.key).filter(is_counted) else { return };
        let (is_hard, has_spread_keys) = (rule.preference.is_none(), self.has_spread_keys(host));
        self.plan_pods(position, std::slice::from_ref(domain), pods);

        let topology = &mut self.demand.topology;
        let rule = &mut topology.rules[position];
        let pods = if by_scheduler { pods } else { 0 };
        match rule.kind {
            RuleKind::Spread { min_domains, .. } if has_spread_keys => {
                let levels = &mut self.levels[position];
                let before = rule.counts.get(domain).copied();
                if let Some(Entry::Occupied(mut level)) = before.map(|level| levels.entry(level)) {
                    *level.get_mut() -= 1;
                    if *level.get() == 0 {
                        level.remove();
                    }
                }
                let after = before.unwrap_or(0) + pods;
                rule.counts.insert(domain.clone(), after);
                *levels.entry(after).or_default() += 1;
                let has_enough = rule.counts.len() >= min_domains as usize;
                rule.floor = levels.keys().next().copied().filter(|_| has_enough).unwrap_or(0);
            }
            RuleKind::Spread { .. } => {}
            _ if pods == 0 => {}
            kind => {
                *rule.counts.entry(domain.clone()).or_default() += pods;
                topology.starts_group &= kind != RuleKind::Affinity || !is_hard;
            }
        }
    }

    /// Counts a planned pod, for Karpenter alone. One that might be in any of several domains only repels.
    pub fn plan_pod(
        &mut self,
        watch: Watch,
        domains: Option<&Requirement>,
        taints: &[Taint],
        meets: impl Fn(&Requirements) -> bool,
    ) {
        let (rule, spec) = (&self.demand.topology.rules[watch.rule], self.demand.spec());
        let is_selected = || self.demand.terms.iter().any(meets);
        if !self.is_eligible(rule, is_selected, || taints.iter().any(|taint| taint.repels(&spec.tolerations))) {
            return;
        }
        let repels = matches!(rule.kind, RuleKind::AntiAffinity | RuleKind::Repelled);
        if rule.key == keys::HOSTNAME {
            self.plan_pods(watch.rule, std::slice::from_ref(&rule.key.clone()), 1);
        } else if let Some(domains) = domains.and_then(Requirement::listed).filter(|all| repels || all.len() == 1) {
            self.plan_pods(watch.rule, domains, 1);
        }
    }

    fn plan_pods(&mut self, rule: usize, domains: &[Name], pods: u32) {
        let rule = &mut self.demand.topology.rules[rule];
        for counts in &mut rule.karpenter_counts {
            // By hostname, all that is kept is whether any pod matches.
            if rule.key != keys::HOSTNAME || (pods > 0 && counts.is_empty()) {
                domains.iter().for_each(|domain| *counts.entry(domain.clone()).or_default() += pods);
            }
        }
    }

    pub fn counted(&self) -> Counted {
        Counted(self.demand.topology.rules.iter().map(|rule| rule.karpenter_counts.clone()).collect())
    }

    /// Karpenter forgets its plan after each round.
    pub fn restore(&mut self, Counted(counts): Counted) {
        self.demand.topology.rules.iter_mut().zip(counts).for_each(|(rule, counts)| rule.karpenter_counts = counts);
    }
}
