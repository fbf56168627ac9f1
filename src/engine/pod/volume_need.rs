//! Where one volume lets a pod run.

use serde::{Deserialize, Serialize};

use crate::cluster::{NodeLabels, NodeSet};
use crate::engine::world::node_view::NodeView;
use crate::name::Name;
use crate::scheduling::{Expression, Labels, Requirement, Requirements, keys};

/// One volume that can be used only on some nodes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct VolumeNeed {
    pub claim: Name,
    /// The bound volume, or else the class whose `allowedTopologies` will restrict it.
    pub source: VolumeSource,
    /// OR-ed terms of AND-ed expressions.
    pub terms: Vec<Vec<Expression>>,
    /// Old volumes give their zones in labels, which a node without any zone label is exempt from.
    pub(super) from_labels: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum VolumeSource {
    Bound,
    Class(Name),
    /// Made by hand, waiting to be matched to the claim.
    Available,
}

impl VolumeNeed {
    pub fn allows(&self, labels: &Labels) -> bool {
        if !self.from_labels {
            return self.terms.iter().any(|term| term.iter().all(|expression| expression.matches(labels)));
        }
        let value = |key: &str| labels.get(key).or(labels.get(keys::canonical(key)));
        [keys::ZONE, keys::LEGACY_ZONE, keys::REGION, keys::LEGACY_REGION].iter().all(|key| !labels.contains_key(*key))
            || self.terms.iter().flatten().all(|expression| expression.accepts(value(&expression.key)))
    }

    /// `allows`, for all nodes at once.
    pub fn nodes_in_reach(&self, nodes: &[NodeView], labels: &NodeLabels) -> NodeSet {
        match self.from_labels {
            true => labels.select(|node| self.allows(&nodes[node].node.metadata.labels)),
            false => labels.in_any(self.terms.iter().map(|term| labels.matching_all(term))),
        }
    }

    pub fn alternatives(&self) -> Vec<Requirements> {
        match self.zones().filter(|_| self.terms.iter().flatten().all(|expression| keys::is_zone(&expression.key))) {
            Some(zones) => vec![Requirements::of(&Labels::new(), [&Expression::one_of(keys::ZONE, zones)])],
            None => self.terms.iter().map(|term| Requirements::of(&Labels::new(), term)).collect(),
        }
    }

    /// The values of a label that some term allows, if every term lists some.
    pub fn values_of(&self, key: &str) -> Option<Vec<Name>> {
        let listed = |term: &Vec<Expression>| Some(Requirements::of(&Labels::new(), term).get(key)?.listed()?.to_vec());
        let each: Option<Vec<Vec<Name>>> = self.terms.iter().map(listed).collect();
        Some(Requirement::one_of(each?.into_iter().flatten()).named().to_vec())
    }

    pub fn zones(&self) -> Option<Vec<Name>> {
        self.values_of(keys::ZONE)
    }

    pub fn is_local(&self) -> bool {
        self.values_of(keys::HOSTNAME).is_some()
    }
}
