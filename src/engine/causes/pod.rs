//! Causes in the pod itself, which no pool's configuration would remove.

use serde::{Deserialize, Serialize};

use crate::api::Reason;
use crate::cloud::Cloud;
use crate::engine::pod::demand::Demand;
use crate::engine::pod::history::PodHistory;
use crate::name::Name;
use crate::objects::PodSpec;
use crate::scheduling::{Expression, Operator, keys};
use crate::spelling::near_miss;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum PodFault {
    Gated(Vec<Name>),
    /// It names this scheduler, which has not judged it.
    OtherScheduler(Name),
    /// kube-scheduler judges a pod only once all its ResourceClaims exist.
    AwaitsResourceClaims,
    /// It holds this gang's pods until their group exists and has its quorum.
    AwaitsGang(Name),
    NotJudged,
    /// It waits for preempted pods to leave this node.
    Preempting(Name),
    /// A DaemonSet's pod, and the node that it is tied to.
    DaemonDoesNotFit(Option<Name>),
    /// Rules on one label that no node can meet together, in every OR-ed term.
    Contradiction(Vec<Expression>),
}

impl PodFault {
    pub fn reason(&self) -> Reason {
        match self {
            Self::Gated(_) => Reason::SchedulingGated,
            Self::OtherScheduler(_) | Self::AwaitsResourceClaims | Self::AwaitsGang(_) | Self::NotJudged => {
                Reason::NotSeenByScheduler
            }
            Self::Preempting(_) => Reason::Preempting,
            Self::DaemonDoesNotFit(_) => Reason::DaemonSetPodDoesNotFit,
            Self::Contradiction(_) => Reason::InvalidPodConstraints,
        }
    }

    pub fn gates(demand: &Demand) -> Option<Self> {
        let gates = &demand.spec().scheduling_gates;
        (!gates.is_empty()).then(|| Self::Gated(gates.iter().map(|gate| gate.name.clone()).collect()))
    }

    /// What else keeps a provisioner from looking at the pod at all.
    pub fn before_scheduling(demand: &Demand, history: &PodHistory) -> Option<Self> {
        let spec = demand.spec();
        if history.scheduled.is_some() {
            return history.nominated_node.clone().map(Self::Preempting);
        }
        Some(match spec.scheduler_name.non_empty().filter(|name| **name != "default-scheduler") {
            Some(name) => Self::OtherScheduler(name.clone()),
            None if demand.devices.unknown.is_some() => Self::AwaitsResourceClaims,
            None => spec.gang().cloned().map_or(Self::NotJudged, Self::AwaitsGang),
        })
    }

    pub fn of_daemon(demand: &Demand) -> Option<Self> {
        let mut fields = demand.spec().required_terms().iter().flat_map(|term| &term.match_fields);
        let node = fields.find_map(|field| field.values.first()).cloned();
        (demand.shape.workload.kind == "DaemonSet").then_some(Self::DaemonDoesNotFit(node))
    }

    pub fn contradiction(demand: &Demand) -> Option<Self> {
        let spec = demand.spec();
        let in_term = |position: usize| {
            let of_term = spec.required_terms().get(position).into_iter().flat_map(|term| &term.match_expressions);
            let expressions = spec.selector_expressions().chain(of_term.cloned());
            let mut unmeetable = demand.terms[position].iter().filter(|(_, merged)| merged.is_empty());
            unmeetable.find_map(|(key, _)| {
                let on_key: Vec<Expression> =
                    expressions.clone().filter(|own| *key == keys::canonical(&own.key)).collect();
                (on_key.len() > 1 && !on_key.iter().all(|own| own.accepts(None))).then_some(on_key)
            })
        };
        let by_term: Vec<Vec<Expression>> = (0..demand.terms.len()).map(in_term).collect::<Option<_>>()?;
        by_term.into_iter().next().map(Self::Contradiction)
    }
}

/// A provisioner will not consider the pod.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Refused {
    OptedOut,
    DynamicResources,
    Expendable,
    MatchFields,
    /// `meant` is the well-known label that it is a slip for.
    RestrictedLabel {
        key: Name,
        meant: Option<Name>,
    },
    IllegalValue {
        expression: Expression,
        legal: Vec<Name>,
    },
    Malformed(Expression),
}

impl Refused {
    pub fn reason(&self) -> Reason {
        match self {
            Self::OptedOut | Self::DynamicResources | Self::Expendable => Reason::IgnoredByProvisioner,
            Self::MatchFields | Self::RestrictedLabel { .. } | Self::IllegalValue { .. } | Self::Malformed(_) => {
                Reason::InvalidPodConstraints
            }
        }
    }

    /// Karpenter's validation. One bad term rejects the pod, even if another would do.
    pub fn by_validation(cloud: &dyn Cloud, spec: &PodSpec) -> Option<Self> {
        let terms = spec.required_terms();
        if terms.iter().any(|term| !term.match_fields.is_empty()) {
            return Some(Self::MatchFields);
        }
        let of_terms = terms.iter().flat_map(|term| term.match_expressions.iter().cloned());
        let invalid =
            spec.selector_expressions().chain(of_terms).find_map(|expression| Self::of_expression(cloud, expression));
        invalid.or((!spec.resource_claims.is_empty()).then_some(Self::DynamicResources))
    }

    fn of_expression(cloud: &dyn Cloud, expression: Expression) -> Option<Self> {
        let key = keys::canonical(&expression.key);
        if keys::is_restricted_on_pods(key) {
            let of_domain = keys::WELL_KNOWN.into_iter().filter(|known| keys::domain(known) == keys::domain(key));
            let meant = near_miss(key, of_domain).or_else(|| near_miss(key, keys::WELL_KNOWN)).map(Name::from);
            return Some(Self::RestrictedLabel { key: expression.key, meant });
        }
        match expression.operator {
            Operator::In => {
                let legal = cloud.legal_values(key)?;
                let is_illegal = !expression.values.iter().any(|value| legal.contains(&value.as_str()));
                is_illegal
                    .then(|| Self::IllegalValue { expression, legal: legal.iter().copied().map(Name::from).collect() })
            }
            Operator::Gt | Operator::Lt | Operator::Gte | Operator::Lte => {
                expression.bound().is_none_or(|bound| bound < 0).then_some(Self::Malformed(expression))
            }
            Operator::NotIn | Operator::Exists | Operator::DoesNotExist => None,
        }
    }
}

/// Karpenter first treats a preference as a rule, and here that goes wrong for good.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum PreferenceMisleads {
    /// An earlier OR-ed term would work, and is never tried without the preference.
    HidesTerm,
    /// Preference and selector cancel out, so this pool gets nodes that lack the label.
    ErasesSelector(Name),
    OptsOut,
}

impl PreferenceMisleads {
    pub fn reason(&self) -> Reason {
        Reason::InvalidPodConstraints
    }
}
