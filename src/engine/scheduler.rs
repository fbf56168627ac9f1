//! kube-scheduler's filters. Its message gives each node's first failure; this gives them all.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use super::devices::allocator::{Outcome, Standing};
use super::pod::demand::Demand;
use super::pod::topology::RuleKind;
use super::pod::volumes::VolumeFault;
use super::world::World;
use super::world::node_view::NodeView;
use crate::cluster::{Cluster, Load};
use crate::cluster::{NodeLabels, NodeSet};
use crate::messages::scheduler::Filter;
use crate::name::Name;
use crate::scheduling::{Quantity, Resources, Taint};

/// The filters that a node fails. `Filter::Cordoned` also stands for the taints of a node that is not ready or leaving.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Faults(u16);

impl Faults {
    pub const NONE: Self = Self(0);

    pub fn of(filters: &[Filter]) -> Self {
        Self(filters.iter().fold(0, |bits, filter| bits | 1 << *filter as u16))
    }

    fn add(&mut self, filter: Filter, failed: bool) {
        self.0 |= u16::from(failed) << filter as u16;
    }

    pub fn has(self, filter: Filter) -> bool {
        self.0 >> filter as u16 & 1 == 1
    }

    pub fn without(self, filters: &[Filter]) -> Self {
        Self(self.0 & !Self::of(filters).0)
    }

    pub fn count(self) -> u32 {
        self.0.count_ones()
    }

    /// Whether the node's labels and taints suit the pod.
    pub fn admits(self) -> bool {
        !self.has(Filter::Taint) && !self.has(Filter::Selector)
    }
}

/// For each of `World::nodes`.
pub fn faults_of_all(world: &World, demand: &Demand) -> Vec<Faults> {
    run_filters(world, demand, &world.nodes, world.node_labels)
}

/// For a node that need not be one of the world's.
pub fn faults_of(world: &World, demand: &Demand, view: &NodeView) -> Faults {
    let nodes = std::slice::from_ref(view);
    run_filters(world, demand, nodes, &NodeLabels::new(&[view.node]))[0]
}

fn run_filters(world: &World, demand: &Demand, nodes: &[NodeView], labels: &NodeLabels) -> Vec<Faults> {
    // For most pods on most nodes only room matters, and this runs for every pair of them.
    let (volumes, cluster) = (&demand.volumes, world.cluster);
    let is_plain =
        demand.ports.is_empty() && demand.devices.is_empty() && volumes.fault.is_none() && !volumes.attaches();
    let of_node =
        |view: &NodeView| match is_plain && view.taints.is_empty() && view.holds.is_empty() && !view.is_cordoned {
            true if demand.requests.fits(&view.free) => Faults::NONE,
            true => Faults::of(&[Filter::Resources]),
            false => apart_from_labels(cluster, demand, view),
        };
    let mut faults: Vec<Faults> = nodes.iter().map(of_node).collect();
    let mut pass_only =
        |filter: Filter, passing: NodeSet| passing.zeroes().for_each(|node| faults[node].add(filter, true));

    pass_only(Filter::Selector, labels.selected_by(demand.spec()));
    for need in &demand.volumes.needs {
        pass_only(Filter::VolumeTopology, need.nodes_in_reach(nodes, labels));
    }
    for rule in demand.topology.hard_rules() {
        let permitted = match rule.kind {
            RuleKind::AntiAffinity | RuleKind::Repelled => {
                let occupied = rule.counts.iter().filter(|(_, count)| **count > 0).map(|(domain, _)| domain);
                &labels.all() ^ &labels.with_values(&rule.key, occupied)
            }
            _ => labels.matching(&rule.key, |domain| demand.topology.permits(rule, domain, false)),
        };
        pass_only(filter_of(rule.kind), permitted);
    }
    if !demand.devices.is_empty() {
        let outcomes: Vec<Outcome> =
            nodes.iter().map(|view| demand.devices.allocate_on(world, view.node, Standing::Free)).collect();
        let gives_up = outcomes.iter().zip(&faults).any(|own| own == (&Outcome::GivenUp, &Faults::NONE));
        faults
            .iter_mut()
            .zip(outcomes)
            .for_each(|(own, outcome)| own.add(Filter::Devices, gives_up || outcome != Outcome::Met));
    }
    faults
}

fn apart_from_labels(cluster: &Cluster, demand: &Demand, view: &NodeView) -> Faults {
    let (spec, mut faults) = (demand.spec(), Faults::NONE);
    if view.is_cordoned {
        let cordon = Taint { key: Taint::CORDON.into(), effect: "NoSchedule".into(), ..Taint::default() };
        faults.add(Filter::Cordoned, cordon.repels(&spec.tolerations));
    }
    for taint in view.taints.iter().filter(|taint| taint.repels(&spec.tolerations)) {
        faults.add(if taint.is_transient() { Filter::Cordoned } else { Filter::Taint }, true);
    }
    let (load, free) = as_met_by(demand, view);
    let held = || load.pods.iter().flat_map(|pod| &pod.ports);
    faults.add(Filter::HostPort, demand.ports.iter().any(|port| held().any(|other| other.clashes(port))));
    faults.add(Filter::Resources, !demand.devices.plain_requests(&demand.requests, view.node).fits(&free));

    let volumes = &demand.volumes;
    if let Some(fault) = volumes.certain_fault() {
        faults.add(Filter::VolumeUnbound, matches!(fault, VolumeFault::Unusable { .. }));
        faults.add(Filter::VolumeInUse, matches!(fault, VolumeFault::InUse { .. }));
    }
    faults.add(Filter::AttachLimit, volumes.exceed_attach_limit(cluster, demand.namespace(), view.node.name(), &load));
    faults
}

/// What is on a node and what is free there, counting the room held for pods that this one may not push aside.
fn as_met_by<'a>(demand: &Demand, view: &'a NodeView) -> (Cow<'a, Load>, Cow<'a, Resources>) {
    let (mut load, mut free) = (Cow::Borrowed(view.load), Cow::Borrowed(&view.free));
    for hold in &view.holds {
        if demand.must_respect(hold) {
            load.to_mut().add(&hold.footprint);
        } else {
            free.to_mut().add(&hold.footprint.requests);
        }
    }
    (load, free)
}

fn filter_of(kind: RuleKind) -> Filter {
    match kind {
        RuleKind::Spread { .. } => Filter::Spread,
        RuleKind::Affinity => Filter::PodAffinity,
        RuleKind::AntiAffinity | RuleKind::Repelled => Filter::PodAntiAffinity,
    }
}

/// Every filter that some nodes fail.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tally {
    pub nodes: usize,
    /// Each with the number of nodes that it applies to.
    pub rejections: Vec<(Rejection, usize)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Rejection {
    Short {
        resource: Name,
        most_free: Quantity,
    },
    /// Some of the room that it lacks is held for a pod that is still pending.
    Held,
    /// Those of the first such node.
    Tainted(Vec<Taint>),
    Other(Filter),
}

impl Tally {
    pub fn of(demand: &Demand, nodes: &[(&NodeView, Faults)]) -> Self {
        let mut rejections = Vec::new();
        for filter in Filter::iter() {
            let failing = || nodes.iter().filter(|(_, faults)| faults.has(filter)).map(|(view, _)| *view);
            let Some(first) = failing().next() else { continue };
            match filter {
                Filter::Resources => {
                    for (resource, need) in demand.requests.iter() {
                        let short = || failing().map(|view| view.free.get(resource)).filter(|free| *free < need);
                        let Some(most) = short().max() else { continue };
                        let most_free = most.max(Quantity::ZERO);
                        rejections.push((Rejection::Short { resource: resource.into(), most_free }, short().count()));
                    }
                    let held = failing().filter(|view| view.holds.iter().any(|hold| demand.must_respect(hold))).count();
                    rejections.extend((held > 0).then_some((Rejection::Held, held)));
                }
                Filter::Taint => {
                    let repels = |taint: &&Taint| !taint.is_transient() && taint.repels(&demand.spec().tolerations);
                    let taints = first.taints.iter().filter(repels).cloned().collect();
                    rejections.push((Rejection::Tainted(taints), failing().count()));
                }
                other => rejections.push((Rejection::Other(other), failing().count())),
            }
        }
        Self { nodes: nodes.len(), rejections }
    }
}
