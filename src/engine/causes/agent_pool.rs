//! A new node of an agent pool would hold the pod, and none is added.

use serde::{Deserialize, Serialize};

use crate::api::Reason;
use crate::engine::scene::Scene;
use crate::engine::scheduler::Faults;
use crate::engine::world::World;
use crate::engine::world::agent_pool::AgentPool;
use crate::engine::world::node_view::NodeView;
use crate::messages::scheduler::Filter;
use crate::name::{Message, Name};
use crate::scheduling::Quantity;

/// The pool's suitable nodes all reject the pod, and nothing adds one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Crowded {
    reason: Reason,
    /// Where a node of the pool would hold the pod.
    zones: Vec<Name>,
    /// Karpenter could serve the pod as well.
    pub is_beside_karpenter: bool,
    pub all_unavailable: bool,
}

/// The resource that every otherwise usable node lacks.
pub struct Scarcity<'a> {
    pub resource: &'a str,
    pub most_free: Quantity,
    pub total_free: Quantity,
}

impl Crowded {
    /// `is_pinned` says that the pod's selectors rule out every NodePool of a cluster that has Karpenter.
    pub fn new(at: &Scene, zones: &[Name], is_pinned: bool) -> Self {
        let nodes = suitable_nodes(at, zones);
        let all_fail = |filter: Filter| !nodes.is_empty() && nodes.iter().all(|(_, faults)| faults.has(filter));
        let one_passes_but_for =
            |filters: &[Filter]| nodes.iter().any(|(_, faults)| faults.without(filters) == Faults::NONE);

        let all_unavailable = all_fail(Filter::Cordoned);
        let reason = if all_unavailable || (one_passes_but_for(&[Filter::Cordoned]) && !one_passes_but_for(&[])) {
            Reason::NodesUnavailable
        } else if is_pinned && !at.demand.is_tied_to_nodes() {
            Reason::PinnedToFixedPool
        } else if all_fail(Filter::PodAntiAffinity) {
            Reason::PodAffinityUnsatisfiable
        } else if all_fail(Filter::HostPort) {
            Reason::HostPortConflict
        } else if all_fail(Filter::Spread) {
            Reason::TopologySpreadUnsatisfiable
        } else {
            Reason::NodesFull
        };
        Self {
            reason,
            zones: zones.to_vec(),
            is_beside_karpenter: at.world.has_karpenter && !is_pinned,
            all_unavailable,
        }
    }

    pub fn reason(&self) -> Reason {
        self.reason
    }

    pub fn nodes<'a>(&self, at: &Scene<'a>) -> Vec<(&'a NodeView<'a>, Faults)> {
        suitable_nodes(at, &self.zones)
    }

    /// Whether a node that is cordoned or not ready would hold the pod if it were back.
    pub fn has_node_to_restore(&self, at: &Scene) -> bool {
        self.nodes(at).iter().any(|(_, faults)| *faults == Faults::of(&[Filter::Cordoned]))
    }

    pub fn scarcity<'a>(&self, at: &Scene<'a>) -> Option<Scarcity<'a>> {
        let mut usable = self.nodes(at);
        usable.retain(|(_, faults)| faults.without(&[Filter::Resources]) == Faults::NONE);
        let all_lack =
            |(resource, need): &(&str, Quantity)| usable.iter().all(|(view, _)| view.free.get(resource) < *need);
        let (resource, _) = at.demand.requests.iter().filter(all_lack).max()?;

        let free = || usable.iter().map(|(view, _)| view.free.get(resource).max(Quantity::ZERO));
        Some(Scarcity {
            resource,
            most_free: free().max()?,
            total_free: free().fold(Quantity::ZERO, |sum, free| sum + free),
        })
    }
}

fn suitable_nodes<'a>(at: &Scene<'a>, zones: &[Name]) -> Vec<(&'a NodeView<'a>, Faults)> {
    let of_pool = at.agent_pool().into_iter().flat_map(|pool| &pool.nodes);
    let has_spare_vms = at.agent_pool().is_some_and(AgentPool::has_spare_vms);
    let suits = |(view, faults): &(&NodeView, Faults)| {
        !(has_spare_vms && view.node.is_deallocated())
            && faults.admits()
            && !faults.has(Filter::VolumeTopology)
            && zones.iter().any(|zone| zone == view.zone)
    };
    of_pool.map(|node| (&at.world.nodes[*node], at.node_faults[*node])).filter(suits).collect()
}

/// The highest max-count among like pools in other zones, if it is above this one's.
pub fn higher_max_of_siblings(world: &World, pool: &AgentPool) -> Option<u32> {
    let is_sibling = |other: &&AgentPool| {
        let are_zonal = pool.zones.len() == 1 && other.zones.len() == 1;
        are_zonal
            && other.name != pool.name
            && other.zones != pool.zones
            && other.size == pool.size
            && other.taints == pool.taints
    };
    let highest = world.agent_pools.iter().filter(is_sibling).filter_map(AgentPool::max_count).max();
    highest.filter(|max| Some(*max) > pool.max_count())
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AtMaxCount {
    pub crowded: Option<Crowded>,
    /// False where only an event says so, which does not name the pool.
    pub is_max_known: bool,
}

impl AtMaxCount {
    pub fn reason(&self) -> Reason {
        Reason::AgentPoolAtMaxCount
    }
}

/// A new node would hold the pod, and the autoscaler's model of the pool says no.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SeesNoFit {
    /// The zones in which a new node would hold the pod.
    pub zones: Vec<Name>,
    /// The pool has other zones too.
    pub is_about_zones: bool,
    pub said_so: bool,
    pub flaw: Option<TemplateFlaw>,
}

/// How the autoscaler's template differs from a real node.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TemplateFlaw {
    /// Every node that it could copy is in another zone.
    OtherZone,
    /// It sees a fit, and the nodes that it adds land in other zones.
    NodesLandElsewhere,
    LacksLabel(Name),
    LacksStorage,
    /// The autoscaler's own words, less those that other pools account for.
    Said {
        filter: Option<Filter>,
        words: Message,
    },
}

impl SeesNoFit {
    pub fn new(at: &Scene, zones: &[Name], flaw: Option<TemplateFlaw>) -> Self {
        let has_other_zones = at.agent_pool().is_some_and(|pool| (1..pool.zones.len()).contains(&zones.len()));
        let may_be_zones = match &flaw {
            Some(TemplateFlaw::LacksLabel(_) | TemplateFlaw::LacksStorage) => false,
            Some(TemplateFlaw::Said { filter, .. }) => !matches!(filter, Some(Filter::Resources | Filter::Taint)),
            Some(TemplateFlaw::OtherZone | TemplateFlaw::NodesLandElsewhere) | None => true,
        };
        let said_so = matches!(flaw, Some(TemplateFlaw::Said { .. }));
        Self { zones: zones.to_vec(), is_about_zones: has_other_zones && may_be_zones, said_so, flaw }
    }

    pub fn reason(&self) -> Reason {
        Reason::AutoscalerSeesNoFit
    }
}
