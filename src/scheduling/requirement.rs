//! Karpenter's requirement algebra: sets of values that a node not yet launched could have.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::keys;
use super::selector::{Expression, Labels, Operator};
use crate::name::Name;
use crate::phrases::either;

/// Every operator in one shape: a finite set, or everything but a finite set within optional bounds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Requirement {
    complement: bool,
    /// Sorted, without repeats. Shared, because every pool's verdict on every pod copies some.
    values: Arc<[Name]>,
    at_least: Option<i64>,
    at_most: Option<i64>,
    pub min_values: Option<u32>,
}

impl Requirement {
    pub fn one_of(values: impl IntoIterator<Item = Name>) -> Self {
        let mut values: Vec<Name> = values.into_iter().collect();
        values.sort();
        values.dedup();
        Self { values: values.into(), ..Self::default() }
    }

    /// The allowed values, if they are finitely many.
    pub fn listed(&self) -> Option<&[Name]> {
        (!self.complement).then_some(&self.values)
    }

    /// The values that it names, whether to allow or to exclude them.
    pub fn named(&self) -> &[Name] {
        &self.values
    }

    pub fn is_bounded(&self) -> bool {
        self.at_least.is_some() || self.at_most.is_some()
    }

    /// `DoesNotExist`, or a contradiction: Karpenter cannot tell them apart.
    pub fn is_empty(&self) -> bool {
        !self.complement && self.values.is_empty()
    }

    /// `NotIn` or `DoesNotExist`, which a node without the label satisfies.
    pub fn allows_absence(&self) -> bool {
        self.complement != self.values.is_empty()
    }

    pub fn allows(&self, value: &str) -> bool {
        let named = self.values.binary_search_by(|own| own.as_str().cmp(value)).is_ok();
        named != self.complement && self.within_bounds(value)
    }

    /// A value that a node could get. Where none is listed, Karpenter makes up a number.
    pub fn any_value(&self) -> Option<Name> {
        let number = self.at_least.or(self.at_most).unwrap_or(i64::MAX);
        self.listed().map_or_else(|| Some(number.to_string().into()), |values| values.last().cloned())
    }

    fn within_bounds(&self, value: &str) -> bool {
        !self.is_bounded()
            || value.parse::<i64>().is_ok_and(|number| {
                self.at_least.is_none_or(|bound| number >= bound) && self.at_most.is_none_or(|bound| number <= bound)
            })
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let min_values = self.min_values.max(other.min_values);
        if !self.complement || !other.complement {
            let (finite, rest) = if self.complement { (other, self) } else { (self, other) };
            let allowed = || finite.values.iter().filter(|value| rest.allows(value));
            let values = if allowed().count() == finite.values.len() {
                finite.values.clone()
            } else {
                allowed().cloned().collect()
            };
            return Self { values, min_values, ..Self::default() };
        }
        let at_least = self.at_least.max(other.at_least);
        let at_most = self.at_most.into_iter().chain(other.at_most).min();
        if at_least.zip(at_most).is_some_and(|(low, high)| low > high) {
            return Self { min_values, ..Self::default() };
        }
        let mut both = Self { complement: true, values: Arc::default(), at_least, at_most, min_values };
        let excluded = self.values.iter().chain(other.values.iter()).filter(|value| both.within_bounds(value));
        both.values = Self::one_of(excluded.cloned()).values;
        both
    }

    /// Whether one node could satisfy both, with a shared value or by lacking the label.
    pub fn overlaps(&self, other: &Self) -> bool {
        let shares_a_value = match (self.listed(), other.listed()) {
            (Some(values), _) => values.iter().any(|value| other.allows(value)),
            (_, Some(values)) => values.iter().any(|value| self.allows(value)),
            _ => !self.intersection(other).is_empty(),
        };
        shares_a_value || (self.allows_absence() && other.allows_absence())
    }

    /// Expressions that together say the same.
    pub fn to_expressions(&self, key: &Name) -> Vec<Expression> {
        let expression = |operator, values: &[Name]| Expression {
            operator,
            ..Expression::one_of(key.clone(), values.iter().cloned())
        };
        let bound = |operator, number: i64| expression(operator, &[number.to_string().into()]);
        let mut expressions: Vec<Expression> = match (self.complement, self.values.is_empty()) {
            (false, true) => vec![expression(Operator::DoesNotExist, &[])],
            (false, false) => vec![expression(Operator::In, &self.values)],
            (true, false) => vec![expression(Operator::NotIn, &self.values)],
            (true, true) if self.is_bounded() => Vec::new(),
            (true, true) => vec![expression(Operator::Exists, &[])],
        };
        expressions.extend(self.at_least.map(|least| bound(Operator::Gt, least.saturating_sub(1))));
        expressions.extend(self.at_most.map(|most| bound(Operator::Lt, most.saturating_add(1))));
        expressions
    }
}

impl From<&Expression> for Requirement {
    fn from(expression: &Expression) -> Self {
        let on_zone = keys::is_zone(&expression.key);
        let canonical = |value: &Name| if on_zone && value.is_empty() { keys::NO_ZONE.into() } else { value.clone() };
        let named = || Self::one_of(expression.values.iter().map(canonical));
        let any = Self { complement: true, ..Self::default() };
        let shape = match (expression.operator, expression.bound()) {
            (Operator::In, _) => named(),
            (Operator::NotIn, _) => Self { complement: true, ..named() },
            (Operator::Exists, _) => any,
            (Operator::Gt, Some(bound)) if bound < i64::MAX => Self { at_least: Some(bound + 1), ..any },
            (Operator::Lt, Some(bound)) if bound > i64::MIN => Self { at_most: Some(bound - 1), ..any },
            (Operator::Gte, at_least @ Some(_)) => Self { at_least, ..any },
            (Operator::Lte, at_most @ Some(_)) => Self { at_most, ..any },
            _ => Self::default(),
        };
        Self { min_values: expression.min_values, ..shape }
    }
}

/// Reads after a label's name: `arch arm64`, `zone other than eastus-1`, `sku-cpu 8 to 16`.
impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values = || either(self.values.iter().map(|value| if value.is_empty() { "\"\"" } else { value }));
        if !self.complement {
            return f.write_str(&if self.values.is_empty() { "unset".to_owned() } else { values() });
        }
        let range = match (self.at_least, self.at_most) {
            (Some(low), Some(high)) => Some(format!("{low} to {high}")),
            (Some(low), None) => Some(format!("{low} or more")),
            (None, Some(high)) => Some(format!("{high} or less")),
            (None, None) => None,
        };
        match (range, self.values.is_empty()) {
            (None, true) => f.write_str("set to any value"),
            (None, false) => write!(f, "other than {}", values()),
            (Some(range), true) => f.write_str(&range),
            (Some(range), false) => write!(f, "{range} but not {}", values()),
        }
    }
}

/// At most one requirement for each label, under the label's canonical key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Requirements(Vec<(Name, Requirement)>);

impl Requirements {
    pub fn of<'a>(labels: &Labels, expressions: impl IntoIterator<Item = &'a Expression>) -> Self {
        let mut requirements = Self::default();
        for (key, value) in labels {
            requirements.add_expression(&Expression::one_of(key.clone(), [value.clone()]));
        }
        expressions.into_iter().for_each(|expression| requirements.add_expression(expression));
        requirements
    }

    pub fn add_expression(&mut self, expression: &Expression) {
        self.add(&keys::canonical(&expression.key).into(), &expression.into());
    }

    pub fn add(&mut self, key: &Name, requirement: &Requirement) {
        match self.0.iter_mut().find(|(own, _)| own == key) {
            Some((_, existing)) => *existing = existing.intersection(requirement),
            None => self.0.push((key.clone(), requirement.clone())),
        }
    }

    pub fn with(mut self, other: &Self) -> Self {
        other.iter().for_each(|(key, requirement)| self.add(key, requirement));
        self
    }

    pub fn get(&self, key: &str) -> Option<&Requirement> {
        self.0.iter().find(|(own, _)| own == key).map(|(_, requirement)| requirement)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Requirement)> {
        self.0.iter().map(|(key, requirement)| (key, requirement))
    }

    pub fn allows(&self, key: &str, value: &str) -> bool {
        self.get(key).is_none_or(|requirement| requirement.allows(value))
    }

    /// Whether a node described by these requirements could meet `wanted`. `supplied` tells the labels that the node
    /// gets from elsewhere, and that these requirements therefore need not define.
    pub fn admit(&self, wanted: &Self, supplied: impl Fn(&str) -> bool) -> bool {
        wanted.iter().all(|(key, wanted)| match self.get(key) {
            Some(own) => own.overlaps(wanted),
            None => wanted.allows_absence() || supplied(key),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Operator::*;

    /// The values that expressions name, and beyond them a number on each side and a word.
    const UNIVERSE: [&str; 12] = ["0", "1", "2", "3", "4", "5", "a", "b", "-9", "99", "other", "007"];

    fn random_expression(random: &mut fastrand::Rng) -> Expression {
        let operator = [In, NotIn, Exists, DoesNotExist, Gt, Lt, Gte, Lte][random.usize(..8)];
        let values = match operator {
            In | NotIn => (0..random.usize(1..4)).map(|_| UNIVERSE[random.usize(..8)].into()).collect(),
            Exists | DoesNotExist => Vec::new(),
            _ => vec![UNIVERSE[random.usize(..6)].into()],
        };
        Expression { key: "k".into(), operator, values, min_values: None }
    }

    #[test]
    fn an_intersection_allows_what_every_expression_accepts() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..20_000 {
            let expressions: Vec<_> = (0..random.usize(1..5)).map(|_| random_expression(&mut random)).collect();
            let merged = Requirements::of(&Labels::new(), &expressions);
            let restated = merged.get("k").unwrap().to_expressions(&"k".into());
            for value in UNIVERSE {
                let accepted = |all: &[Expression]| all.iter().all(|one| one.accepts(Some(&value.into())));
                assert_eq!(merged.allows("k", value), accepted(&expressions), "{value} in {expressions:?}");
                assert_eq!(accepted(&restated), accepted(&expressions), "{value} in {restated:?}");
            }
        }
    }

    #[test]
    fn two_expressions_overlap_when_some_node_satisfies_both() {
        let mut random = fastrand::Rng::with_seed(3);
        let nodes: Vec<Option<Name>> = UNIVERSE.iter().map(|value| Some((*value).into())).chain([None]).collect();
        for _ in 0..20_000 {
            let (a, b) = (random_expression(&mut random), random_expression(&mut random));
            let satisfiable = nodes.iter().any(|value| a.accepts(value.as_ref()) && b.accepts(value.as_ref()));
            assert_eq!(Requirement::from(&a).overlaps(&(&b).into()), satisfiable, "{a:?} and {b:?}");
        }
    }

    #[test]
    fn aliases_and_the_empty_zone_are_rewritten() {
        let requirements = Requirements::of(&[(keys::DISK_ZONE.into(), "".into())].into(), []);
        assert_eq!(requirements.get(keys::ZONE).unwrap().listed().unwrap(), ["0"]);
    }
}
