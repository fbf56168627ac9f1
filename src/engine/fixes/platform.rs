//! Edits to a NodePool or a node class.

use super::lists::replace_where;
use crate::cluster::{Entry, Field, Value};
use crate::name::Name;
use crate::objects::{Area, NodeClass, NodePool, NodePoolSpec};
use crate::scheduling::{Expression, Operator, Quantity, Requirement, Taint, keys};
use crate::text::pattern;

#[derive(Clone, Debug, PartialEq)]
pub enum PoolEdit {
    /// Gives the field the value that it had.
    Restore(Field, Value),
    /// Widens the requirements so that each label may have this value.
    Allow(Vec<(Name, Name)>),
    Define {
        key: Name,
        values: Requirement,
    },
    Respell {
        key: Name,
        from: Name,
        to: Name,
    },
    LowerMinValues {
        key: Name,
        to: u32,
    },
    RemoveTaint(Taint),
    RaiseLimit {
        resource: Name,
        to: Quantity,
    },
    UseClass(Name),
}

impl PoolEdit {
    /// `None` if the edit cannot be made, or the CRD would refuse the result.
    pub(super) fn apply(&self, NodePool { spec, status, .. }: &mut NodePool) -> Option<()> {
        let template = &mut spec.template.spec;
        let is_on = |expression: &Expression, key: &Name| *key == keys::canonical(&expression.key);
        match self {
            Self::Restore(field, old) => {
                restore(spec, field, old)?;
                // They judged the value that goes.
                status.conditions.clear();
            }
            Self::Allow(labels) => {
                for (key, value) in labels {
                    is_label_value(value).then_some(())?;
                    template.requirements.retain_mut(|expression| !is_on(expression, key) || widen(expression, value));
                }
            }
            Self::Define { key, values } => {
                values.named().iter().all(|value| is_label_value(value)).then_some(())?;
                template.requirements.extend(values.to_expressions(key));
            }
            Self::Respell { key, from, to } => {
                let values = template
                    .requirements
                    .iter_mut()
                    .filter(|expression| is_on(expression, key))
                    .flat_map(|expression| &mut expression.values);
                values.filter(|value| *value == from).for_each(|value| *value = to.clone());
            }
            Self::LowerMinValues { key, to } => {
                let demanding = template
                    .requirements
                    .iter_mut()
                    .filter(|expression| is_on(expression, key) && expression.min_values.is_some());
                demanding.for_each(|expression| expression.min_values = (*to > 1).then_some(*to));
            }
            Self::RemoveTaint(taint) => template.taints.retain(|own| own != taint),
            Self::RaiseLimit { resource, to } => spec.limits.set(resource, *to),
            Self::UseClass(class) => template.node_class_ref.name = class.clone(),
        }
        let has_bad_bound = |expression: &Expression| {
            matches!(expression.operator, Operator::Gt | Operator::Lt) && expression.bound() < Some(0)
        };
        let requirements = &spec.template.spec.requirements;
        (requirements.len() <= 100 && !requirements.iter().any(has_bad_bound)).then_some(())
    }
}

fn restore(spec: &mut NodePoolSpec, Field { area, key }: &Field, old: &Value) -> Option<()> {
    let (labels, template) = (&mut spec.template.metadata.labels, &mut spec.template.spec);
    let is_on_key = |rule: &Expression| *key == keys::canonical(&rule.key);
    let taints = || old.entries(|entry| if let Entry::Taint(taint) = entry { Some(taint) } else { None });
    match (area, old) {
        (Area::Labels, Value::Unset) => drop(labels.remove(key)),
        // Only a template with labels is known to have the `metadata` that a patch would add to.
        (Area::Labels, Value::Allowed(old)) if !labels.is_empty() => drop(labels.insert(key.clone(), old.any_value()?)),
        (Area::Labels | Area::Requirements, Value::Allowed(old)) => {
            let mut rules = old.to_expressions(key);
            rules.first_mut()?.min_values = old.min_values;
            replace_where(&mut template.requirements, is_on_key, rules);
        }
        (Area::Requirements, Value::Unset) => template.requirements.retain(|rule| !is_on_key(rule)),
        (Area::Taints, _) => replace_where(&mut template.taints, |own| own.key == *key, taints()?),
        (Area::StartupTaints, _) => replace_where(&mut template.startup_taints, |own| own.key == *key, taints()?),
        // A new limit is a safeguard, so it is raised and not removed.
        (Area::Limits, Value::Amount(old)) => spec.limits.set(key, *old),
        (Area::ClassRef, Value::Name(old)) if key == "name" => template.node_class_ref.name = old.clone(),
        _ => return None,
    }
    Some(())
}

fn is_label_value(value: &str) -> bool {
    pattern!(r"^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$").is_match(value)
}

/// Makes the expression accept a value. Returns false if it then says nothing, and should go.
fn widen(expression: &mut Expression, value: &Name) -> bool {
    let number = value.parse::<i64>().ok();
    match (expression.operator, number) {
        _ if expression.accepts(Some(value)) => {}
        (Operator::In, _) => expression.values.push(value.clone()),
        (Operator::NotIn, _) => expression.values.retain(|own| own != value),
        (Operator::Gt, Some(number @ 1..)) => expression.values = vec![(number - 1).to_string().into()],
        (Operator::Lt, Some(number)) => expression.values = vec![number.saturating_add(1).to_string().into()],
        (Operator::Gte | Operator::Lte, Some(_)) => expression.values = vec![value.clone()],
        _ => return false,
    }
    expression.operator != Operator::NotIn || !expression.values.is_empty()
}

#[derive(Clone, Debug, PartialEq)]
pub enum ClassEdit {
    /// Gives the field the value that it had.
    Restore(Field, Value),
    DiskSize(u32),
}

impl ClassEdit {
    /// `None` if the edit cannot be made. Encryption and the like are never turned off, even to undo.
    pub(super) fn apply(&self, NodeClass { spec, status, .. }: &mut NodeClass) -> Option<()> {
        let (Field { area, key }, old) = match self {
            Self::Restore(field, old) => (field, old),
            Self::DiskSize(gigabytes) => {
                spec.os_disk_size_gb = Some(*gigabytes);
                return Some(());
            }
        };
        let (number, name) = match old {
            Value::Amount(amount) => (amount.units().try_into().ok(), Name::default()),
            Value::Name(name) => (None, name.clone()),
            Value::Unset => (None, Name::default()),
            _ => return None,
        };
        match area {
            Area::OsDisk => spec.os_disk_size_gb = number,
            Area::MaxPods => spec.max_pods = number,
            Area::Subnet => spec.subnet = name,
            Area::Image if key == "imageFamily" => spec.image_family = name,
            _ => return None,
        }
        status.conditions.clear();
        Some(())
    }
}
