//! The nodes by their labels. A selector is then judged once for each value, and not once for each node.

use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use crate::name::Name;
use crate::objects::{Node, PodSpec};
use crate::scheduling::{Expression, NodeSelectorTerm, Requirements};

/// Positions in the indexed nodes.
pub type NodeSet = FixedBitSet;

pub struct NodeLabels {
    names: Vec<Name>,
    /// By the addresses of the key, then of the value.
    domains: HashMap<usize, HashMap<usize, (Name, Vec<u32>)>>,
}

impl NodeLabels {
    pub fn new(nodes: &[&Node]) -> Self {
        let names = nodes.iter().map(|node| node.name().clone()).collect();
        let mut index = Self { names, domains: HashMap::default() };
        for (node, position) in nodes.iter().zip(0..) {
            for (key, value) in node.metadata.labels.iter() {
                let values = index.domains.entry(key.address()).or_default();
                values.entry(value.address()).or_insert_with(|| (value.clone(), Vec::new())).1.push(position);
            }
        }
        index
    }

    /// Each value of a label, with the nodes that have it.
    pub fn domains(&self, key: &Name) -> impl Iterator<Item = (&Name, impl Iterator<Item = usize>)> {
        let values = self.domains.get(&key.address()).into_iter().flat_map(HashMap::values);
        values.map(|(value, nodes)| (value, nodes.iter().map(|node| *node as usize)))
    }

    /// That of the first node that has the label.
    pub fn first_value(&self, key: &Name) -> Option<&Name> {
        Some(&self.domains.get(&key.address())?.values().min_by_key(|(_, nodes)| nodes.first())?.0)
    }

    /// The nodes that have one of these values of a label.
    pub fn with_values<'v>(&self, key: &Name, values: impl IntoIterator<Item = &'v Name>) -> NodeSet {
        let (mut found, domains) = (self.none(), self.domains.get(&key.address()));
        let members =
            values.into_iter().filter_map(|value| domains?.get(&value.address())).flat_map(|(_, nodes)| nodes);
        found.extend(members.map(|node| *node as usize));
        found
    }

    pub fn none(&self) -> NodeSet {
        NodeSet::with_capacity(self.names.len())
    }

    pub fn all(&self) -> NodeSet {
        let mut all = self.none();
        all.insert_range(..);
        all
    }

    pub fn select(&self, keep: impl Fn(usize) -> bool) -> NodeSet {
        let mut kept = self.none();
        kept.extend((0..self.names.len()).filter(|node| keep(*node)));
        kept
    }

    /// The nodes whose value of this label, or lack of one, is accepted.
    pub fn matching(&self, key: &Name, accepts: impl Fn(Option<&Name>) -> bool) -> NodeSet {
        let accepts_absence = accepts(None);
        let mut matching = if accepts_absence { self.all() } else { self.none() };
        let differing = self.domains(key).filter(|(value, _)| accepts(Some(value)) != accepts_absence);
        differing.flat_map(|(_, nodes)| nodes).for_each(|node| matching.toggle(node));
        matching
    }

    pub fn in_each(&self, sets: impl Iterator<Item = NodeSet>) -> NodeSet {
        sets.fold(self.all(), |so_far, set| &so_far & &set)
    }

    pub fn in_any(&self, sets: impl Iterator<Item = NodeSet>) -> NodeSet {
        sets.fold(self.none(), |so_far, set| &so_far | &set)
    }

    pub fn matching_all(&self, expressions: &[Expression]) -> NodeSet {
        self.in_each(expressions.iter().map(|wanted| self.matching(&wanted.key, |value| wanted.accepts(value))))
    }

    /// As Karpenter reads a term.
    pub fn meeting(&self, requirements: &Requirements) -> NodeSet {
        self.in_each(requirements.iter().map(|(key, wanted)| {
            self.matching(key, |value| value.map_or(wanted.allows_absence(), |value| wanted.allows(value)))
        }))
    }

    /// `PodSpec::selects`, for all nodes at once.
    pub fn selected_by(&self, spec: &PodSpec) -> NodeSet {
        let by_selector = spec.node_selector.iter().map(|(key, wanted)| self.with_values(key, [wanted]));
        let terms = spec.required_terms();
        let by_terms = (!terms.is_empty()).then(|| self.in_any(terms.iter().map(|term| self.matching_term(term))));
        self.in_each(by_selector.chain(by_terms))
    }

    fn matching_term(&self, term: &NodeSelectorTerm) -> NodeSet {
        if term.is_empty() {
            return self.none();
        }
        let by_name = term.match_fields.iter().map(|field| self.select(|node| field.accepts(Some(&self.names[node]))));
        self.in_each(by_name.chain([self.matching_all(&term.match_expressions)]))
    }
}
