//! Edits to a pod's spec. They address things by name, so that one edit applies to the pod and to its template.

use super::lists::replace_where;
use crate::cluster::{Entry, Field, Value};
use crate::name::Name;
use crate::objects::{Area, Container, PodSpec, PreferredPodTerm};
use crate::scheduling::{Expression, Quantity, Resources, Taint, keys};

pub const DEFAULT_SCHEDULER: &str = "default-scheduler";

#[derive(Clone, Debug, PartialEq)]
pub enum PodEdit {
    /// Gives the field the value that it had.
    Restore(Field, Value),
    Tolerate(Taint),
    RenameKey {
        from: Name,
        to: Name,
    },
    SetValue {
        key: Name,
        value: Name,
    },
    DropSelector(Name),
    DropPreferences,
    ReverseTerms,
    /// Zero takes the request away.
    SetRequest {
        container: Name,
        resource: Name,
        to: Quantity,
    },
    DropHostPort(u16),
    LowerMinDomains {
        position: usize,
        to: u32,
    },
    HonorTaints(usize),
    SoftenSpread(usize),
    SoftenAffinity {
        anti: bool,
        position: usize,
    },
    UseDefaultScheduler,
}

impl PodEdit {
    /// Takes this much from the container that asks for the most.
    pub(super) fn lowering(spec: &PodSpec, resource: &Name, by: Quantity) -> Option<Self> {
        let asked = |container: &&Container| container.requests().get(resource);
        let largest = spec.containers.iter().chain(&spec.init_containers).max_by_key(asked)?;
        let to = asked(&largest) - by;
        (by > Quantity::ZERO && to >= Quantity::ZERO && spec.pod_level_requests().is_empty())
            .then(|| Self::SetRequest { container: largest.name.clone(), resource: resource.clone(), to })
    }

    /// `None` if the edit cannot be made.
    pub(super) fn apply(&self, spec: &mut PodSpec) -> Option<()> {
        let spreads = &mut spec.topology_spread_constraints;
        match self {
            Self::Restore(field, old) => restore(spec, field, old)?,
            Self::Tolerate(taint) => spec.tolerations.push(taint.toleration()),
            Self::RenameKey { from, to } => {
                if let Some(value) = spec.node_selector.remove(from) {
                    spec.node_selector.insert(to.clone(), value);
                }
                expressions_on(spec, from).for_each(|expression| expression.key = to.clone());
            }
            Self::SetValue { key, value } => {
                spec.node_selector
                    .iter_mut()
                    .filter(|(own, _)| is_key(own, key))
                    .for_each(|(_, own)| *own = value.clone());
                let unmet = expressions_on(spec, key).filter(|expression| !expression.accepts(Some(value)));
                unmet.for_each(|expression| *expression = Expression::one_of(expression.key.clone(), [value.clone()]));
            }
            Self::DropSelector(key) => {
                spec.node_selector.retain(|own, _| !is_key(own, key));
                drop_expressions(spec, key)?;
            }
            Self::DropPreferences => spec.affinity.node_affinity.preferred.clear(),
            Self::ReverseTerms => spec.affinity.node_affinity.required.node_selector_terms.reverse(),
            Self::SetRequest { container, resource, to } => {
                let mut containers = spec.containers.iter_mut().chain(&mut spec.init_containers);
                set_request(containers.find(|own| own.name == *container)?, resource, *to);
            }
            Self::DropHostPort(_) if spec.host_network => return None,
            Self::DropHostPort(number) => host_ports(spec).filter(|port| **port == *number).for_each(|port| *port = 0),
            Self::LowerMinDomains { position, to } => spreads.get_mut(*position)?.min_domains = Some(*to),
            Self::HonorTaints(position) => spreads.get_mut(*position)?.node_taints_policy = "Honor".into(),
            Self::SoftenSpread(position) => {
                let spread = spreads.get_mut(*position)?;
                (spread.when_unsatisfiable, spread.min_domains) = ("ScheduleAnyway".into(), None);
            }
            Self::SoftenAffinity { anti, position } => {
                let rules = if *anti { &mut spec.affinity.pod_anti_affinity } else { &mut spec.affinity.pod_affinity };
                let pod_affinity_term = (*position < rules.required.len()).then(|| rules.required.remove(*position))?;
                rules.preferred.push(PreferredPodTerm { weight: 100, pod_affinity_term });
            }
            Self::UseDefaultScheduler => spec.scheduler_name = DEFAULT_SCHEDULER.into(),
        }
        Some(())
    }
}

fn is_key(written: &str, key: &str) -> bool {
    keys::canonical(written) == keys::canonical(key)
}

fn expressions_on<'a>(spec: &'a mut PodSpec, key: &'a str) -> impl Iterator<Item = &'a mut Expression> {
    let terms = spec.affinity.node_affinity.required.node_selector_terms.iter_mut();
    terms.flat_map(|term| &mut term.match_expressions).filter(move |expression| is_key(&expression.key, key))
}

fn host_ports(spec: &mut PodSpec) -> impl Iterator<Item = &mut u16> {
    spec.containers.iter_mut().flat_map(|container| &mut container.ports).map(|port| &mut port.host_port)
}

/// An emptied term matches nothing, so all of them have to go. `None` if that would take other rules with them.
fn drop_expressions(spec: &mut PodSpec, key: &str) -> Option<()> {
    let terms = &mut spec.affinity.node_affinity.required.node_selector_terms;
    let before = terms.len();
    terms.iter_mut().for_each(|term| term.match_expressions.retain(|expression| !is_key(&expression.key, key)));
    terms.retain(|term| !term.match_expressions.is_empty() || !term.match_fields.is_empty());
    (terms.is_empty() || terms.len() == before).then_some(())
}

/// An extended resource's limit must equal its request, and equal values also keep a pod's QoS class.
fn set_request(container: &mut Container, resource: &Name, to: Quantity) {
    let (asked, needs) = (container.requests().get(resource), &mut container.resources);
    let limit_follows = Resources::is_extended(resource) || needs.limits.get(resource) == Some(&asked);
    for list in [&mut needs.requests].into_iter().chain(limit_follows.then_some(&mut needs.limits)) {
        if list.remove(resource).is_some() && to > Quantity::ZERO {
            list.insert(resource.clone(), to);
        }
    }
}

fn restore(spec: &mut PodSpec, Field { area, key }: &Field, old: &Value) -> Option<()> {
    macro_rules! old {
        ($kind:ident) => {
            old.entries(|entry| if let Entry::$kind(own) = entry { Some(own) } else { None })?
        };
    }
    match (area, old) {
        (Area::NodeSelector, Value::Unset) => drop(spec.node_selector.remove(key)),
        (Area::NodeSelector, Value::Allowed(old)) => drop(spec.node_selector.insert(key.clone(), old.any_value()?)),
        (Area::NodeAffinity, Value::Unset) => drop_expressions(spec, key)?,
        (Area::NodeAffinity, _) => {
            // With another number of them, it is not known where each belongs.
            let (now, old): (Vec<&mut Expression>, Vec<Expression>) = (expressions_on(spec, key).collect(), old!(Rule));
            (now.len() == old.len()).then(|| now.into_iter().zip(old).for_each(|(own, old)| *own = old))?
        }
        (Area::Tolerations, _) => replace_where(&mut spec.tolerations, |own| own.key == *key, old!(Toleration)),
        (Area::Spread, _) => {
            replace_where(&mut spec.topology_spread_constraints, |own| own.topology_key == *key, old!(Spread))
        }
        (Area::PodAffinity, _) if key == "podAffinity" => spec.affinity.pod_affinity.required = old!(Term),
        (Area::PodAffinity, _) => spec.affinity.pod_anti_affinity.required = old!(Term),
        (Area::HostPorts, _) if !spec.host_network => {
            let (old, now): (Vec<u16>, Vec<u16>) = (old!(Port), host_ports(spec).map(|port| *port).collect());
            let mut gone = old.iter().filter(|port| !now.contains(port)).copied();
            let new = host_ports(spec).filter(|port| **port != 0 && !old.contains(port));
            new.for_each(|port| *port = gone.next().unwrap_or(0));
        }
        (Area::Scheduler, Value::Name(old)) => spec.scheduler_name = old.clone(),
        (Area::Scheduler, Value::Unset) => spec.scheduler_name = DEFAULT_SCHEDULER.into(),
        _ => return None,
    }
    Some(())
}
