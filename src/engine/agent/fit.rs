//! Whether one more node of an agent pool would hold a pod.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::arrivals::is_young;
use super::growth::why_no_growth;
use crate::cloud::NVIDIA_GPU;
use crate::cluster::Load;
use crate::engine::causes::Cause;
use crate::engine::causes::agent_pool::TemplateFlaw;
use crate::engine::causes::device_plugin::DevicePlugin;
use crate::engine::causes::devices::DeviceFault;
use crate::engine::causes::labels::{Conflict, Undefined, Untolerated};
use crate::engine::causes::room::{PortHeld, TooLarge};
use crate::engine::causes::topology::RuleUnmet;
use crate::engine::devices::allocator::Standing;
use crate::engine::pod::volumes::VolumeFault;
use crate::engine::pool_fit::PoolFit;
use crate::engine::ranking::Distance;
use crate::engine::scene::{PoolId, Scene};
use crate::engine::world::World;
use crate::engine::world::agent_pool::AgentPool;
use crate::engine::world::daemons::EmptyNode;
use crate::messages::scheduler::Filter;
use crate::name::Name;
use crate::objects::Node;
use crate::scheduling::{Expression, Labels, Quantity, Requirement, STORAGE, keys};

/// `is_pinned` says that the pod's selectors rule out every NodePool of a cluster that has Karpenter.
pub fn fit(at: &Scene, position: usize, is_pinned: bool) -> PoolFit {
    let (world, pool) = (at.world, &at.world.agent_pools[position]);
    let mut fit = PoolFit::new(PoolId::Agent(position), Vec::new());

    let judge = |Sample { node, load, is_template }| {
        (node, blockers_on(at, pool, &as_it_will_be(world, pool, node, load)), is_template)
    };
    let mut by_zone: Vec<(&Node, Vec<Cause>, bool)> = sample_by_zone(at, pool).map(judge).collect();
    by_zone.sort_by_cached_key(|(_, blockers, _)| Distance::of(blockers));
    let holding = || by_zone.iter().filter(|(_, blockers, _)| blockers.is_empty());
    fit.zones = holding().map(|(node, ..)| node.zone().into()).collect();
    let flaw = template_flaw(at, pool, holding().map(|(node, _, is_template)| (*node, *is_template)).collect());

    (fit.is_opaque, fit.blockers) = match by_zone.into_iter().next() {
        Some((node, blockers, _)) => (node.status.allocatable.is_empty(), blockers),
        None => {
            let named =
                Labels::from([keys::AGENT_POOL, keys::LEGACY_AGENT_POOL].map(|key| (key.into(), pool.name.clone())));
            (true, label_blockers(at, pool, &named, keys::names_agent_pool))
        }
    };
    if fit.blockers.is_empty() {
        fit.shortage = why_no_growth(&at.before(Some(fit.pool)), pool, &fit.zones, is_pinned, flaw);
    }
    fit
}

/// What the pool would add in each of its zones.
pub fn new_nodes<'a>(at: &Scene<'a>, pool: &'a AgentPool) -> impl Iterator<Item = EmptyNode<'a>> {
    sample_by_zone(at, pool).map(|Sample { node, load, .. }| as_it_will_be(at.world, pool, node, load))
}

struct Sample<'a> {
    node: &'a Node,
    load: &'a Load,
    /// The autoscaler may copy it.
    is_template: bool,
}

/// Nodes of one pool may differ by a label or taint set by hand, so each zone is judged by its most suitable node.
fn sample_by_zone<'a>(at: &Scene<'a>, pool: &'a AgentPool) -> impl Iterator<Item = Sample<'a>> {
    let world = at.world;
    let mut templates = pool.templates.iter().peekable();
    let mut best: BTreeMap<&str, (usize, bool, usize)> = BTreeMap::new();
    for &node in &pool.nodes {
        let lasting = [Filter::Selector, Filter::Taint, Filter::VolumeTopology];
        let faults = lasting.into_iter().filter(|filter| at.node_faults[node].has(*filter)).count();
        let this = (faults, templates.next_if_eq(&&node).is_none(), node);
        best.entry(world.nodes[node].zone).and_modify(|best| *best = this.min(*best)).or_insert(this);
    }
    let existing = best.into_values().map(|(_, is_passed_over, node)| Sample {
        node: world.nodes[node].node,
        load: world.nodes[node].load,
        is_template: !is_passed_over,
    });
    let idle = world.cluster.placed.idle();
    existing.chain(pool.blueprints.iter().map(move |node| Sample { node, load: idle, is_template: false }))
}

/// A node advertises its GPUs some minutes after it joins.
fn as_it_will_be<'a>(world: &World, pool: &AgentPool, node: &'a Node, load: &Load) -> EmptyNode<'a> {
    let mut empty = EmptyNode::like(node, load, &world.daemons);
    let gpus = world.size_of(pool).map_or(0, |size| size.gpus_of(NVIDIA_GPU));
    let is_kept_off = || world.node(node.name()).is_some_and(|view| DevicePlugin::is_kept_off(world, view, NVIDIA_GPU));
    if gpus > 0 && empty.allocatable.get(NVIDIA_GPU) == Quantity::ZERO && is_young(world, node) && !is_kept_off() {
        empty.allocatable.set(NVIDIA_GPU, Quantity::millis(i64::from(gpus) * 1000));
    }
    empty
}

/// Why the autoscaler would see no fit, given the samples that do hold the pod and whether it may copy each.
fn template_flaw(at: &Scene, pool: &AgentPool, holding: Vec<(&Node, bool)>) -> Option<TemplateFlaw> {
    if holding.is_empty() {
        return None;
    }
    if !pool.templates.is_empty() {
        return holding.iter().all(|(_, is_template)| !is_template).then_some(TemplateFlaw::OtherZone);
    }

    // With no node to copy it makes one up, in a zone that it draws anew each time.
    if pool.is_one_size && at.demand.requests.get(STORAGE) > Quantity::ZERO {
        return Some(TemplateFlaw::LacksStorage);
    }
    let spec = at.demand.spec();
    let is_selected_without = |lacking: &[Name]| {
        holding.iter().any(|(node, _)| {
            let mut labels = (*node.metadata.labels).clone();
            labels.retain(|key, _| !lacking.contains(key));
            spec.selects(node.name(), &labels)
        })
    };
    if pool.unforeseen.is_empty() || is_selected_without(&pool.unforeseen) {
        return None;
    }
    let needed = (1..=pool.unforeseen.len()).find(|count| !is_selected_without(&pool.unforeseen[..*count]))?;
    Some(TemplateFlaw::LacksLabel(pool.unforeseen[needed - 1].clone()))
}

fn blockers_on(at: &Scene, pool: &AgentPool, node: &EmptyNode) -> Vec<Cause> {
    let (demand, labels) = (at.demand, &*node.sample.metadata.labels);
    let mut blockers = admission_blockers(at, pool, node);

    let devices = devices_lacking(at, pool);
    if !node.sample.status.allocatable.is_empty() {
        let has_own = devices.is_none() && !pool.nodes.is_empty();
        let requests = if has_own {
            demand.devices.plain_requests(&demand.requests, node.sample)
        } else {
            Cow::Borrowed(&demand.requests)
        };
        blockers.extend(TooLarge::on_node(&requests, node).map(Cause::from));
    }
    blockers.extend(devices.filter(|_| !demand.devices.claims.is_empty()).map(Cause::from));
    blockers.extend(PortHeld::find(demand, &node.daemons).map(Cause::from));
    if let Some(need) = demand.volumes.needs.iter().find(|need| !need.allows(labels)) {
        blockers.push(VolumeFault::elsewhere(need, &pool.zones).into());
    }
    for (position, rule) in demand.topology.rules.iter().enumerate() {
        if rule.preference.is_none() && !demand.topology.permits(rule, labels.get(&rule.key), true) {
            let reach = Requirement::one_of(values_in(at.world, pool, &rule.key));
            blockers.push(RuleUnmet::on_agent_pool(at.world, demand, position, reach).into());
        }
    }
    blockers
}

/// The autoscaler takes a new node to have the devices of one that it has. A young node's driver may not be up yet.
fn devices_lacking(at: &Scene, pool: &AgentPool) -> Option<DeviceFault> {
    if at.demand.devices.is_empty() {
        return None;
    }
    let nodes: Vec<&Node> = pool.nodes.iter().take(30).map(|node| at.world.nodes[*node].node).collect();
    DeviceFault::among(at, &nodes, Standing::Taken).filter(|_| !nodes.iter().all(|node| is_young(at.world, node)))
}

/// Taints and labels.
fn admission_blockers(at: &Scene, pool: &AgentPool, node: &EmptyNode) -> Vec<Cause> {
    let (spec, name, labels) = (at.demand.spec(), node.sample.name(), &node.sample.metadata.labels);
    let repelling = node.taints.iter().filter(|taint| taint.repels(&spec.tolerations));
    let mut blockers: Vec<Cause> = repelling.map(|taint| Untolerated::new(taint, &spec.tolerations).into()).collect();

    if !spec.selects(name, labels) {
        blockers.extend(label_blockers(at, pool, labels, |_| true));
        if blockers.is_empty() {
            // Only `matchFields` is left, which names nodes.
            let fields = spec.required_terms().iter().flat_map(|term| &term.match_fields);
            let wanted = Requirement::one_of(fields.flat_map(|field| field.values.clone()));
            blockers.push(Conflict::new(&keys::HOSTNAME.into(), &wanted, Requirement::one_of([name.clone()])).into());
        }
    }
    blockers.sort_by_key(Cause::is_system_taint);
    blockers
}

/// The mismatches of the OR-ed term that comes nearest, among the labels that `is_known` accepts.
fn label_blockers(at: &Scene, pool: &AgentPool, labels: &Labels, is_known: fn(&str) -> bool) -> Vec<Cause> {
    let blocker = |unmet: &Expression| -> Cause {
        let Some(own) = labels.get(&unmet.key) else {
            let defined = labels.keys().map(Name::as_str);
            return Undefined::new(&unmet.key, &unmet.into(), defined, |meant| unmet.accepts(labels.get(meant))).into();
        };
        let offered = Requirement::one_of(values_in(at.world, pool, &unmet.key).chain([own.clone()]));
        Conflict::new(&unmet.key, &unmet.into(), offered).into()
    };
    let spec = at.demand.spec();
    let selector: Vec<Expression> = spec.selector_expressions().collect();
    let blockers_of = |term: &[Expression]| -> Vec<Cause> {
        selector.iter().chain(term).filter(|own| is_known(&own.key) && !own.matches(labels)).map(blocker).collect()
    };

    let by_term = spec.required_terms().iter().map(|term| blockers_of(&term.match_expressions));
    by_term.min_by_key(|blockers| Distance::of(blockers)).unwrap_or_else(|| blockers_of(&[]))
}

/// The values that the pool's nodes have for a label, with repeats. A sample is enough to show what it offers.
fn values_in<'a>(world: &'a World, pool: &'a AgentPool, key: &'a str) -> impl Iterator<Item = Name> {
    let nodes = pool.nodes.iter().take(30).map(|node| world.nodes[*node].node).chain(&pool.blueprints);
    nodes.filter_map(|node| node.metadata.label(key)).cloned()
}
