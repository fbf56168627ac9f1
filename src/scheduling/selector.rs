//! Selectors as kube-scheduler evaluates them: against one concrete set of labels.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::name::Name;
use crate::slim::slim;

pub type Labels = BTreeMap<Name, Name>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
pub enum Operator {
    #[default]
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    Gte,
    Lte,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Expression {
    pub key: Name,
    pub operator: Operator,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_values: Option<u32>,
}

slim! {
    pub struct NodeSelector {
        pub node_selector_terms: Vec<NodeSelectorTerm>,
    }

    pub struct NodeSelectorTerm {
        pub match_expressions: Vec<Expression>,
        pub match_fields: Vec<Expression>,
    }

    pub struct LabelSelector {
        pub match_labels: Labels,
        pub match_expressions: Vec<Expression>,
    }
}

impl Expression {
    pub fn one_of(key: impl Into<Name>, values: impl IntoIterator<Item = Name>) -> Self {
        Self { key: key.into(), values: values.into_iter().collect(), ..Self::default() }
    }

    /// The integer that a comparing operator compares with.
    pub fn bound(&self) -> Option<i64> {
        match self.values.as_slice() {
            [only] => only.parse().ok(),
            _ => None,
        }
    }

    pub fn accepts(&self, value: Option<&Name>) -> bool {
        let listed = || value.is_some_and(|value| self.values.contains(value));
        let compares = |holds: fn(&i64, &i64) -> bool| {
            let number = value.and_then(|value| value.parse().ok());
            number.zip(self.bound()).is_some_and(|(number, bound)| holds(&number, &bound))
        };
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => compares(i64::gt),
            Operator::Lt => compares(i64::lt),
            Operator::Gte => compares(i64::ge),
            Operator::Lte => compares(i64::le),
        }
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.accepts(labels.get(&self.key))
    }
}

impl NodeSelectorTerm {
    /// Such a term matches no node.
    pub fn is_empty(&self) -> bool {
        self.match_expressions.is_empty() && self.match_fields.is_empty()
    }

    pub fn matches(&self, node_name: &Name, labels: &Labels) -> bool {
        !self.is_empty()
            && self.match_expressions.iter().all(|expression| expression.matches(labels))
            && self.match_fields.iter().all(|field| field.accepts(Some(node_name)))
    }
}

impl LabelSelector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|expression| expression.matches(labels))
    }

    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// The labels that all that it selects must have.
    pub fn required(&self) -> impl Iterator<Item = (&Name, &Name)> {
        let is_single = |rule: &&Expression| rule.operator == Operator::In && rule.values.len() == 1;
        self.match_labels
            .iter()
            .chain(self.match_expressions.iter().filter(is_single).map(|rule| (&rule.key, &rule.values[0])))
    }

    /// Adds `key operator [the pod's own value]` for each key that the pod has, as `matchLabelKeys` does.
    pub fn refine(&mut self, label_keys: &[Name], operator: Operator, own: &Labels) {
        for (key, value) in label_keys.iter().filter_map(|key| own.get_key_value(key)) {
            let expression = Expression { operator, ..Expression::one_of(key.clone(), [value.clone()]) };
            if !self.match_expressions.contains(&expression) {
                self.match_expressions.push(expression);
            }
        }
    }
}
