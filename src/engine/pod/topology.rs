//! Spread and pod (anti-)affinity. kube-scheduler and Karpenter count the same rule differently, so each rule keeps
//! both counts.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::census::Census;
use super::shape::Shape;
use crate::cluster::Footprint;
use crate::cluster::NodeSet;
use crate::engine::world::World;
use crate::engine::world::node_pool::NodePoolModel;
use crate::name::Name;
use crate::objects::{PodAffinityTerm, PodSpec, SpreadConstraint};
use crate::scheduling::{LabelSelector, Labels, Operator, Requirement, Requirements, Taint, Toleration, keys};

const MOST_REPELLED_KEYS: usize = 8;

/// In the order in which Karpenter gives up preferences.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum RuleKind {
    Affinity,
    AntiAffinity,
    Spread {
        max_skew: u32,
        min_domains: u32,
        honors_taints: bool,
    },
    /// Another pod's anti-affinity selects this one.
    Repelled,
}

#[derive(Clone)]
pub struct Rule {
    pub kind: RuleKind,
    pub key: Name,
    /// The key that Karpenter narrows a new node by.
    pub canonical_key: Name,
    /// Its place in the pod's list of such rules.
    pub position: usize,
    /// The weight of a mere preference.
    pub preference: Option<i32>,
    pub selector: Option<LabelSelector>,
    pub selects_self: bool,
    /// Matching pods in each domain that kube-scheduler knows. Empty for a preference, which filters no node.
    pub counts: HashMap<Name, u32>,
    /// The count that skew is measured from.
    pub floor: u32,
    /// Karpenter's counts for each OR-ed term, with the empty domains that its pools could reach. One more follows
    /// where tolerating `PreferNoSchedule`, which Karpenter does last, makes it count anew.
    pub(super) karpenter_counts: Vec<BTreeMap<Name, u32>>,
}

#[derive(Clone, Default)]
pub struct Topology {
    pub rules: Vec<Rule>,
    /// No pod matches the affinity terms and this one matches them all, so it may start the group anywhere.
    pub(super) starts_group: bool,
    /// Other pods repel this one by more keys than are evaluated.
    pub is_cut: bool,
}

pub(super) fn matches(selector: &Option<LabelSelector>, labels: &Labels) -> bool {
    selector.as_ref().is_some_and(|selector| selector.matches(labels))
}

/// A term with its namespaces and `matchLabelKeys` resolved against the pod that owns it.
pub(super) struct Term<'a> {
    term: &'a PodAffinityTerm,
    owner_namespace: &'a Name,
    selector: Option<LabelSelector>,
}

impl<'a> Term<'a> {
    pub fn new(term: &'a PodAffinityTerm, owner_namespace: &'a Name, owner_labels: &Labels) -> Self {
        let mut selector = term.label_selector.clone();
        if let Some(selector) = &mut selector {
            selector.refine(&term.match_label_keys, Operator::In, owner_labels);
            selector.refine(&term.mismatch_label_keys, Operator::NotIn, owner_labels);
        }
        Self { term, owner_namespace, selector }
    }

    fn covers(term: &PodAffinityTerm, owner_namespace: &Name, world: &World, namespace: &Name) -> bool {
        let by_name = || Labels::from([("kubernetes.io/metadata.name".into(), namespace.clone())]);
        match &term.namespace_selector {
            _ if term.namespaces.contains(namespace) => true,
            None => term.namespaces.is_empty() && namespace == owner_namespace,
            Some(selector) => match world.cluster.namespaces.get(namespace) {
                Some(labels) => selector.matches(labels),
                None => selector.matches(&by_name()),
            },
        }
    }

    pub fn selects(&self, world: &World, namespace: &Name, labels: &Labels) -> bool {
        matches(&self.selector, labels) && Self::covers(self.term, self.owner_namespace, world, namespace)
    }

    fn selected<'w>(&'w self, world: &'w World) -> impl Iterator<Item = (&'w Footprint, &'w [Name])> {
        let placed = &world.cluster.placed;
        let namespaces: Vec<&Name> = match (&self.term.namespace_selector, &self.term.namespaces[..]) {
            (None, []) => vec![self.owner_namespace],
            _ => placed.namespaces().filter(|own| Self::covers(self.term, self.owner_namespace, world, own)).collect(),
        };
        namespaces.into_iter().flat_map(|namespace| placed.selected(namespace, self.selector.as_ref()))
    }
}

pub(super) fn is_hard(constraint: &SpreadConstraint) -> bool {
    constraint.when_unsatisfiable != "ScheduleAnyway"
}

/// What decides whether a node counts for a pod's spread constraints, worked out once for all of them.
struct Suitability {
    selected: NodeSet,
    /// For each OR-ed term, as Karpenter reads them.
    by_term: Vec<NodeSet>,
    not_repelling: NodeSet,
    /// For Karpenter, which counts a taint that is only a preference too.
    tolerated: NodeSet,
    with_hard_keys: NodeSet,
}

impl Suitability {
    fn of(world: &World, spec: &PodSpec, terms: &[Requirements]) -> Self {
        let (labels, taints) = (&world.node_labels, |node: usize| world.nodes[node].taints.iter());
        let hard = spec.topology_spread_constraints.iter().filter(|constraint| is_hard(constraint));
        Self {
            selected: labels.selected_by(spec),
            by_term: terms.iter().map(|term| labels.meeting(term)).collect(),
            not_repelling: labels.select(|node| !taints(node).any(|taint| taint.repels(&spec.tolerations))),
            tolerated: labels.select(|node| taints(node).all(|taint| taint.is_tolerated(&spec.tolerations))),
            with_hard_keys: labels.in_each(hard.map(|hard| labels.matching(&hard.topology_key, |own| own.is_some()))),
        }
    }
}

/// Karpenter's domains: those counted, and those of each usable NodePool that the rule's owners tolerate.
pub(super) fn karpenter_domains<'a>(
    world: &World,
    owners: &[&[Toleration]],
    rule: &Rule,
    counted: impl Iterator<Item = (&'a Name, u32)>,
) -> BTreeMap<Name, u32> {
    let owned = |(domain, count): (&Name, u32)| (domain.clone(), count);
    if rule.key == keys::HOSTNAME || world.node_pools.is_empty() {
        // A new node is a domain of its own, so all that matters is whether any pod matches.
        return counted.filter(|(_, count)| *count > 0).take(1).map(owned).collect();
    }
    let mut domains: BTreeMap<Name, u32> = counted.map(owned).collect();
    let ignores_taints = matches!(rule.kind, RuleKind::Spread { honors_taints: false, .. });
    let tolerated = |pool: &NodePoolModel| {
        pool.taints().iter().all(|taint| owners.iter().all(|tolerations| taint.is_tolerated(tolerations)))
    };
    for pool in world.node_pools.iter().filter(|pool| pool.fault.is_none() && (ignores_taints || tolerated(pool))) {
        for domain in pool.domains(&world.catalog, &rule.key).iter() {
            if !domains.contains_key(domain) {
                domains.insert(domain.clone(), 0);
            }
        }
    }
    domains
}

impl Topology {
    pub fn new(world: &World, shape: &Shape, terms: &[Requirements]) -> Self {
        let mut topology = Self::default();
        let spreads = &shape.spec.topology_spread_constraints;
        if !spreads.is_empty() {
            let suits = Suitability::of(world, &shape.spec, terms);
            let rule = |(position, constraint)| Rule::spread(world, shape, &suits, constraint, position);
            topology.rules.extend(spreads.iter().enumerate().map(rule));
        }
        topology.add_affinities(world, shape);
        topology.add_repellers(world, shape);
        topology
    }

    fn add_affinities(&mut self, world: &World, shape: &Shape) {
        let (affinity, namespace) = (&shape.spec.affinity, &shape.workload.namespace);
        let required: Vec<Term> =
            affinity.pod_affinity.required.iter().map(|term| Term::new(term, namespace, &shape.labels)).collect();
        // For kube-scheduler a pod counts towards affinity only if it matches every term.
        let is_in_group = |(pod, _): &(&Footprint, &[Name])| {
            required.iter().skip(1).all(|term| term.selects(world, &pod.namespace, &pod.labels))
        };
        let group = required.first().map(|first| Census::of(world, first.selected(world).filter(is_in_group)));
        for (kind, rules) in
            [(RuleKind::Affinity, &affinity.pod_affinity), (RuleKind::AntiAffinity, &affinity.pod_anti_affinity)]
        {
            let hard = rules.required.iter().map(|term| (term, None));
            let soft = rules.preferred.iter().map(|term| (&term.pod_affinity_term, Some(term.weight)));
            for (position, (term, preference)) in hard.chain(soft).enumerate() {
                let (key, term) = (&term.topology_key, Term::new(term, namespace, &shape.labels));
                let selected: Vec<(&Footprint, &[Name])> = term.selected(world).collect();
                let mut rule = Rule {
                    selects_self: term.selects(world, namespace, &shape.labels),
                    selector: term.selector.clone(),
                    counts: match &group {
                        _ if preference.is_some() => HashMap::default(),
                        Some(group) if kind == RuleKind::Affinity => group.occupied(world, key),
                        _ => Census::of(world, selected.iter().copied()).occupied(world, key),
                    },
                    preference,
                    ..Rule::blank(kind, key, position)
                };
                let staying = Census::of(world, selected.into_iter().filter(|(pod, _)| !pod.terminating));
                let (all, owners) = (world.node_labels.all(), [&shape.spec.tolerations[..]]);
                rule.karpenter_counts = vec![match *key == keys::HOSTNAME {
                    true => karpenter_domains(
                        world,
                        &owners,
                        &rule,
                        staying.occupied(world, key).iter().map(|(own, count)| (own, *count)),
                    ),
                    false => karpenter_domains(world, &owners, &rule, staying.by_domain(world, key, &all)),
                }];
                self.rules.push(rule);
            }
        }
        let starts_group = self
            .hard_rules()
            .filter(|rule| rule.kind == RuleKind::Affinity)
            .all(|rule| rule.selects_self && rule.counts.is_empty());
        self.starts_group = starts_group;
    }

    fn add_repellers(&mut self, world: &World, shape: &Shape) {
        let mut by_key: BTreeMap<&Name, Vec<(&Footprint, &[Name])>> = BTreeMap::new();
        for (pod, nodes) in world.cluster.placed.may_repel(&shape.labels) {
            // The API server has already merged a running pod's `matchLabelKeys` into its selector.
            let repels = |term: &&PodAffinityTerm| {
                Term::covers(term, &pod.namespace, world, &shape.workload.namespace)
                    && matches(&term.label_selector, &shape.labels)
            };
            // Neither the scheduler nor Karpenter counts a pod whose node does not exist.
            for term in pod.anti_affinity.iter().filter(repels) {
                if nodes.iter().any(|node| world.node(node).is_some()) {
                    by_key.entry(&term.topology_key).or_default().push((pod, nodes));
                }
            }
        }
        self.is_cut = by_key.len() > MOST_REPELLED_KEYS;
        // Any tenant can invent keys. The well-known ones come first.
        let mut by_key: Vec<_> = by_key.into_iter().collect();
        by_key.sort_by_key(|(key, _)| !keys::is_well_known(key) && **key != keys::HOSTNAME);
        for (key, repellers) in by_key.into_iter().take(MOST_REPELLED_KEYS) {
            let mut rule = Rule {
                counts: Census::of(world, repellers.iter().copied()).occupied(world, key),
                ..Rule::blank(RuleKind::Repelled, key, 0)
            };
            // The rule belongs to the running pods, and Karpenter gives it no domain for merely having a node.
            let owners: Vec<&[Toleration]> = repellers.iter().map(|(pod, _)| pod.tolerations.as_slice()).collect();
            let counted = rule.counts.iter().map(|(domain, count)| (domain, *count));
            rule.karpenter_counts = vec![karpenter_domains(world, &owners, &rule, counted)];
            self.rules.push(rule);
        }
    }

    /// Whether Karpenter counts anew after the last of these many terms.
    pub fn recounts_after(&self, terms: usize) -> bool {
        self.hard_rules().any(|rule| rule.karpenter_counts.len() > terms)
    }

    pub fn hard_rules(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(|rule| rule.preference.is_none())
    }

    /// kube-scheduler's verdict on a node in `domain`. A new node is alone under its hostname.
    pub fn permits(&self, rule: &Rule, domain: Option<&Name>, is_new: bool) -> bool {
        let alone = is_new && rule.key == keys::HOSTNAME;
        let count = domain.filter(|_| !alone).and_then(|domain| rule.counts.get(domain)).copied().unwrap_or(0);
        match rule.kind {
            RuleKind::Spread { max_skew, .. } => {
                domain.is_some() && count + u32::from(rule.selects_self) <= rule.floor.saturating_add(max_skew)
            }
            RuleKind::Affinity => domain.is_some() && (count > 0 || self.starts_group),
            RuleKind::AntiAffinity | RuleKind::Repelled => count == 0,
        }
    }
}

impl Rule {
    pub(super) fn blank(kind: RuleKind, key: &Name, position: usize) -> Self {
        let (counts, karpenter_counts) = Default::default();
        Self {
            kind,
            key: key.clone(),
            canonical_key: keys::canonical(key).into(),
            position,
            preference: None,
            selector: None,
            selects_self: false,
            counts,
            floor: 0,
            karpenter_counts,
        }
    }

    fn spread(
        world: &World,
        shape: &Shape,
        suits: &Suitability,
        constraint: &SpreadConstraint,
        position: usize,
    ) -> Self {
        let (spec, key) = (&shape.spec, &constraint.topology_key);
        let (honors_taints, honors_affinity) =
            (constraint.node_taints_policy == "Honor", constraint.node_affinity_policy != "Ignore");
        let min_domains = constraint.min_domains.unwrap_or(1);
        let mut rule =
            Self::blank(RuleKind::Spread { max_skew: constraint.max_skew, min_domains, honors_taints }, key, position);
        rule.preference = (!is_hard(constraint)).then_some(0);
        rule.selector = constraint.label_selector.clone();
        if let Some(selector) = &mut rule.selector {
            selector.refine(&constraint.match_label_keys, Operator::In, &shape.labels);
        }
        rule.selects_self = matches(&rule.selector, &shape.labels);

        let (labels, census) =
            (world.node_labels, Census::of_staying(world, &shape.workload.namespace, &rule.selector));
        let eligible = |by_affinity: &NodeSet, by_taints: &NodeSet| {
            let honored = [(honors_affinity, by_affinity), (honors_taints, by_taints)];
            labels.in_each(honored.into_iter().filter(|(honors, _)| *honors).map(|(_, nodes)| nodes.clone()))
        };
        if is_hard(constraint) {
            let nodes = &eligible(&suits.selected, &suits.not_repelling) & &suits.with_hard_keys;
            // kube-scheduler counts nothing for an empty selector, although it matches every pod.
            let is_counted = rule.selector.as_ref().is_some_and(|selector| !selector.is_empty());
            let counts = census.by_domain(world, key, &nodes);
            rule.counts = counts.map(|(domain, count)| (domain.clone(), if is_counted { count } else { 0 })).collect();
            rule.floor = floor(rule.counts.values().copied(), min_domains);
        }
        // Karpenter forgets each term that has failed, and with it the nodes that only that term selects.
        for first in (0..suits.by_term.len()).filter(|_| !world.node_pools.is_empty()) {
            let nodes = eligible(&labels.in_any(suits.by_term[first..].iter().cloned()), &suits.tolerated);
            let domains = karpenter_domains(world, &[&spec.tolerations], &rule, census.by_domain(world, key, &nodes));
            rule.karpenter_counts.push(domains);
        }
        let prefers = |pool: &NodePoolModel| pool.fault.is_none() && pool.taints().iter().any(Taint::is_preference);
        if let Some(last) =
            suits.by_term.last().filter(|_| honors_taints && world.node_pools.iter().any(|pool| prefers(pool)))
        {
            let added =
                Toleration { operator: "Exists".into(), effect: "PreferNoSchedule".into(), ..Toleration::default() };
            let (tolerations, nodes) =
                ([&spec.tolerations[..], &[added]].concat(), eligible(last, &suits.not_repelling));
            let domains = karpenter_domains(world, &[&tolerations], &rule, census.by_domain(world, key, &nodes));
            rule.karpenter_counts.push(domains);
        }
        rule
    }

    pub fn karpenter_counts(&self, term: usize) -> &BTreeMap<Name, u32> {
        static NONE: BTreeMap<Name, u32> = BTreeMap::new();
        self.karpenter_counts.get(term).or(self.karpenter_counts.last()).unwrap_or(&NONE)
    }

    /// The domains that Karpenter would put a new node in, given what the pod and the node allow for this key.
    /// `None` where a new node always passes; empty where none does.
    pub fn karpenter_choice(
        &self,
        term: usize,
        pod: Option<&Requirement>,
        node: Option<&Requirement>,
    ) -> Option<Vec<Name>> {
        let counts = self.karpenter_counts(term);
        let allowed_by = |requirement: Option<&Requirement>, domain: &str| {
            requirement.is_none_or(|requirement| requirement.allows(domain))
        };
        let for_pod = || counts.iter().filter(|(domain, _)| allowed_by(pod, domain));
        let reachable = || for_pod().filter(|(domain, _)| allowed_by(node, domain));
        let starts_group = self.selects_self && for_pod().all(|(_, count)| *count == 0);
        if self.key == keys::HOSTNAME {
            return (self.kind == RuleKind::Affinity && !starts_group).then(Vec::new);
        }
        let wanted: &dyn Fn(u32) -> bool = match self.kind {
            RuleKind::Spread { max_skew, min_domains, .. } => {
                let ceiling = floor(for_pod().map(|(_, count)| *count), min_domains).saturating_add(max_skew);
                let lowest = reachable().map(|(_, count)| *count).min();
                &move |count| Some(count) == lowest && count + u32::from(self.selects_self) <= ceiling
            }
            RuleKind::Affinity => &|count| count > 0 || starts_group,
            RuleKind::AntiAffinity | RuleKind::Repelled => &|count| count == 0,
        };
        Some(reachable().filter(|(_, count)| wanted(**count)).map(|(domain, _)| domain.clone()).collect())
    }
}

/// The lowest count, or zero while there are fewer domains than the rule demands.
fn floor(counts: impl Iterator<Item = u32>, min_domains: u32) -> u32 {
    let (domains, lowest) = counts.fold((0, u32::MAX), |(domains, lowest), count| (domains + 1, lowest.min(count)));
    if domains < min_domains.max(1) { 0 } else { lowest }
}
