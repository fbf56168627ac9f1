//! The fields of an object that bear on placement, each with its value, so that two versions can be compared.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::name::{Message, Name};
use crate::objects::{
    Area, ClassSpec, NodePoolSpec, OverlaySpec, PodAffinityTerm, PodSpec, SpreadConstraint, WorkloadSpec,
};
use crate::scheduling::{
    Expression, Labels, PODS, Quantity, Requirement, Requirements, ResourceList, Taint, Toleration,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Field {
    pub area: Area,
    /// The label, taint or resource, where the area has several.
    #[serde(default, skip_serializing_if = "crate::slim::is_default")]
    pub key: Name,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Value {
    Unknown,
    Unset,
    Exists,
    Amount(Quantity),
    Allowed(Requirement),
    Name(Name),
    /// Only ever compared and shown.
    Text(Message),
    /// Those of a list that share the field's key.
    Entries(Vec<Entry>),
    /// What a deleted one was like.
    Pool(Box<NodePoolSpec>),
    Class(Box<ClassSpec>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Entry {
    Taint(Taint),
    Toleration(Toleration),
    Rule(Expression),
    Port(u16),
    Spread(SpreadConstraint),
    Term(PodAffinityTerm),
    Claim(Name),
}

#[derive(Default)]
pub struct Settings(BTreeMap<Field, Value>);

impl Field {
    pub fn new(area: Area, key: &str) -> Self {
        Self { area, key: key.into() }
    }
}

impl Value {
    /// What `pick` takes of its entries. `None` if they are not known.
    pub fn entries<T: Clone>(&self, pick: impl Fn(&Entry) -> Option<&T>) -> Option<Vec<T>> {
        match self {
            Self::Unset => Some(Vec::new()),
            Self::Entries(entries) => entries.iter().map(|entry| pick(entry).cloned()).collect(),
            _ => None,
        }
    }
}

impl Settings {
    pub fn of_pool(spec: &NodePoolSpec) -> Self {
        let (mut all, claim) = (Self::default(), &spec.template.spec);
        all.labels(Area::Labels, &spec.template.metadata.labels);
        all.requirements(&claim.requirements);
        for (area, taints) in [(Area::Taints, &claim.taints), (Area::StartupTaints, &claim.startup_taints)] {
            taints.iter().for_each(|taint| all.entry(area, &taint.key, Entry::Taint(taint.clone())));
        }
        all.amounts(Area::Limits, &spec.limits);
        all.name(Area::ClassRef, "name", &claim.node_class_ref.name);
        all.name(Area::ClassRef, "kind", &claim.node_class_ref.kind);
        all.number(Area::Replicas, spec.replicas.and_then(|replicas| replicas.try_into().ok()));
        all
    }

    pub fn of_class(spec: &ClassSpec) -> Self {
        let mut all = Self::default();
        all.number(Area::OsDisk, spec.os_disk_size_gb);
        all.number(Area::MaxPods, spec.max_pods);
        all.name(Area::Subnet, "", &spec.subnet);
        let rest = json!(ClassSpec { os_disk_size_gb: None, max_pods: None, subnet: Name::default(), ..spec.clone() });
        for (key, value) in rest.as_object().into_iter().flatten() {
            let text = || Value::Text(value.to_string().as_str().into());
            all.0.insert(
                Field::new(Area::Image, key),
                value.as_str().map_or_else(text, |name| Value::Name(name.into())),
            );
        }
        all
    }

    pub fn of_overlay(spec: &OverlaySpec) -> Self {
        let mut all = Self::default();
        all.requirements(&spec.requirements);
        all.amounts(Area::Capacity, &spec.capacity);
        all
    }

    pub fn of_workload(spec: &WorkloadSpec) -> Self {
        let mut all = Self::of_template(&spec.pod_template().spec);
        all.number(Area::Replicas, Some(spec.wanted_pods()));
        all
    }

    pub fn of_template(spec: &PodSpec) -> Self {
        let (mut all, mut requests) = (Self::default(), spec.requests().to_list());
        requests.remove(PODS);
        all.amounts(Area::Requests, &requests);
        all.labels(Area::NodeSelector, &spec.node_selector);
        for expression in spec.required_terms().iter().flat_map(|term| &term.match_expressions) {
            all.entry(Area::NodeAffinity, &expression.key, Entry::Rule(expression.clone()));
        }
        spec.tolerations.iter().for_each(|own| all.entry(Area::Tolerations, &own.key, Entry::Toleration(own.clone())));
        spec.host_ports().iter().for_each(|port| all.entry(Area::HostPorts, "", Entry::Port(port.port)));
        for spread in &spec.topology_spread_constraints {
            all.entry(Area::Spread, &spread.topology_key, Entry::Spread(spread.clone()));
        }
        for (key, rules) in
            [("podAffinity", &spec.affinity.pod_affinity), ("podAntiAffinity", &spec.affinity.pod_anti_affinity)]
        {
            rules.required.iter().for_each(|term| all.entry(Area::PodAffinity, key, Entry::Term(term.clone())));
        }
        for source in spec.volumes.iter().filter_map(|volume| volume.persistent_volume_claim.as_ref()) {
            all.entry(Area::Volumes, "", Entry::Claim(source.claim_name.clone()));
        }
        all.name(Area::Scheduler, "", &spec.scheduler_name);
        all
    }

    pub fn of_max_count(max: u32) -> Self {
        let mut all = Self::default();
        all.number(Area::MaxCount, Some(max));
        all
    }

    pub fn get(&self, field: &Field) -> Value {
        self.0.get(field).cloned().unwrap_or(Value::Unset)
    }

    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.0.keys()
    }

    /// Each field that differs, with its value here and there.
    pub fn differences(&self, later: &Self) -> Vec<(Field, Value, Value)> {
        let fields: BTreeSet<&Field> = self.fields().chain(later.fields()).collect();
        let pairs = fields.into_iter().map(|field| (field.clone(), self.get(field), later.get(field)));
        pairs.filter(|(_, from, to)| from != to).collect()
    }

    fn number(&mut self, area: Area, number: Option<u32>) {
        self.0.extend(number.map(|number| (Field::new(area, ""), Value::Amount(Quantity::whole(number.into())))));
    }

    fn amounts(&mut self, area: Area, amounts: &ResourceList) {
        self.0.extend(amounts.iter().map(|(resource, amount)| (Field::new(area, resource), Value::Amount(*amount))));
    }

    fn labels(&mut self, area: Area, labels: &Labels) {
        let one = |value: &Name| Value::Allowed(Requirement::one_of([value.clone()]));
        self.0.extend(labels.iter().map(|(key, value)| (Field::new(area, key), one(value))));
    }

    fn requirements(&mut self, expressions: &[Expression]) {
        for (key, allowed) in Requirements::of(&Labels::new(), expressions).iter() {
            self.0.insert(Field::new(Area::Requirements, key), Value::Allowed(allowed.clone()));
        }
    }

    fn name(&mut self, area: Area, key: &str, name: &Name) {
        self.0.extend(name.non_empty().map(|name| (Field::new(area, key), Value::Name(name.clone()))));
    }

    fn entry(&mut self, area: Area, key: &str, entry: Entry) {
        if let Value::Entries(entries) = self.0.entry(Field::new(area, key)).or_insert(Value::Entries(Vec::new())) {
            entries.push(entry);
        }
    }
}
