//! An agent pool, joined together from its nodes, the autoscaler's groups, our memory and the cloud's record.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::blueprints::{Blueprints, Surroundings};
use super::node_view::NodeView;
use crate::cloud::{AgentPoolRecord, Catalog, Cloud, NVIDIA_GPU};
use crate::cluster::Cluster;
use crate::messages::autoscaler::{Activity, Group, pool_of_group, size_of_group};
use crate::name::Name;
use crate::objects::Node;
use crate::scheduling::{Quantity, Taint, keys};

/// AKS's limit on the nodes of one agent pool.
pub const MOST_PER_POOL: u32 = 1000;

/// A VirtualMachines pool is one of these for each of its sizes, all of the same name.
#[derive(Clone, Default)]
pub struct AgentPool<'c> {
    /// Empty for the nodes that belong to no pool.
    pub name: Name,
    /// Positions in `World::nodes`, as in the next two.
    pub nodes: Vec<usize>,
    /// The nodes that the autoscaler may copy as its template, in order.
    pub templates: Vec<usize>,
    /// The nodes that have joined and are not yet fit for pods.
    pub unsettled: Vec<usize>,
    pub deallocated: u32,
    /// When a node last joined or became Ready.
    pub last_arrival: Option<Timestamp>,
    pub groups: Vec<&'c Group>,
    pub record: Option<AgentPoolRecord>,
    /// What a node would be like in each zone that has none. Without allocatable resources where the size is unknown.
    pub blueprints: Vec<Node>,
    /// Labels of its nodes that the autoscaler does not foresee when it has no node to copy.
    pub unforeseen: Vec<Name>,
    pub taints: Vec<Taint>,
    pub zones: Vec<Name>,
    pub size: Option<Name>,
    pub is_system: bool,
    /// It is one size of a VirtualMachines pool.
    pub is_one_size: bool,
    /// The autoscaler is starting, and nothing else tells whether it manages the pool.
    pub may_be_autoscaled: bool,
    scale_set: Option<&'c str>,
}

impl<'c> AgentPool<'c> {
    pub fn all(cluster: &'c Cluster, cloud: &dyn Cloud, catalog: &Catalog, nodes: &[NodeView<'c>]) -> Vec<Self> {
        let mut pools: BTreeMap<&str, Self> = BTreeMap::new();
        let is_lost = |view: &NodeView| cluster.lost_zone.as_ref().is_some_and(|lost| *lost == view.zone);
        for (position, view) in nodes.iter().enumerate().filter(|(_, view)| !view.is_karpenters && !is_lost(view)) {
            let pool =
                pools.entry(view.pool).or_insert_with(|| Self { scale_set: view.node.scale_set(), ..Self::default() });
            pool.nodes.push(position);
        }
        for group in cluster.autoscaler.iter().flat_map(|status| &status.groups) {
            let by_scale_set = pools.iter().find(|(_, pool)| pool.is_scale_set(&group.name)).map(|(name, _)| *name);
            pools.entry(by_scale_set.unwrap_or_else(|| pool_of_group(&group.name))).or_default().groups.push(group);
        }
        for record in cloud.agent_pools() {
            pools.entry(&record.name).or_default().record = Some(record.clone());
        }

        let first_nodes = pools.values().filter_map(|pool| Some(nodes[*pool.nodes.first()?].node)).collect();
        let around = Surroundings { cluster, cloud, catalog, first_nodes };
        let named = pools.into_iter().map(|(name, pool)| Self { name: name.into(), ..pool });
        named.flat_map(|pool| pool.by_size(nodes)).map(|pool| pool.completed(&around, nodes)).collect()
    }

    /// One that has yet to be added.
    pub(super) fn planned(record: &AgentPoolRecord, around: &Surroundings) -> Self {
        Self { name: record.name.clone(), record: Some(record.clone()), ..Self::default() }.completed(around, &[])
    }

    fn by_size(self, nodes: &[NodeView]) -> Vec<Self> {
        let of_record = self.record.iter().flat_map(|record| &record.scales).map(|scale| scale.size.as_str());
        let declared: Vec<&str> =
            self.groups.iter().filter_map(|group| size_of_group(&group.name)).chain(of_record).collect();
        let size_at = |position: &usize| nodes[*position].node.size().map_or("", Name::as_str);
        let is_undeclared = self.groups.is_empty() && self.record.is_none() && self.scale_set.is_none();
        let is_mixed = || self.nodes.windows(2).any(|pair| size_at(&pair[0]) != size_at(&pair[1]));
        if declared.is_empty() && !(is_undeclared && !self.name.is_empty() && is_mixed()) {
            return vec![self];
        }

        // A group's name may be in lower case, so the nodes' spelling comes last and wins.
        let all = declared.into_iter().chain(self.nodes.iter().map(size_at));
        let sizes: BTreeMap<String, &str> = all.map(|size| (size.to_ascii_lowercase(), size)).collect();
        let part = |size: &str| {
            let own: Vec<usize> =
                self.nodes.iter().copied().filter(|node| size_at(node).eq_ignore_ascii_case(size)).collect();
            let is_own = |group: &&Group| size_of_group(&group.name).is_some_and(|own| own.eq_ignore_ascii_case(size));
            Self {
                name: self.name.clone(),
                groups: self.groups.iter().copied().filter(is_own).collect(),
                record: self.record.as_ref().map(|record| record.of_size(&size.into(), own.len() as u32)),
                nodes: own,
                size: Some(size.into()),
                is_one_size: true,
                ..Self::default()
            }
        };
        sizes.into_values().map(part).collect()
    }

    fn completed(mut self, around: &Surroundings, nodes: &[NodeView]) -> Self {
        self.sort_nodes(around.cloud, nodes);
        let mut zones: Vec<&str> = self.nodes.iter().map(|position| nodes[*position].zone).collect();
        zones.sort_unstable();
        zones.dedup();

        let sample = self.sample().map(|position| nodes[position].node);
        let record = self.record.as_ref().filter(|record| !record.lacks_shape);
        let Blueprints { nodes: blueprints, unforeseen } =
            around.blueprints(&self.name, record, self.size.as_ref(), sample);
        self.blueprints = blueprints.into_iter().filter(|node| !zones.contains(&node.zone())).collect();
        self.unforeseen = unforeseen;

        let sample = sample.or(self.blueprints.first());
        self.taints =
            sample.iter().flat_map(|node| &node.spec.taints).filter(|taint| !taint.is_transient()).cloned().collect();
        self.is_system = sample.and_then(|node| node.metadata.label(keys::MODE)).is_some_and(|mode| mode == "system");
        self.size = sample.and_then(Node::size).cloned().or(self.size);
        self.size = self.size.or_else(|| self.record.as_ref()?.size.non_empty().cloned());
        self.zones = zones.into_iter().chain(self.blueprints.iter().map(Node::zone)).map(Name::from).collect();
        self.zones.sort();

        let status = around.cluster.autoscaler.as_ref();
        self.may_be_autoscaled = status.is_some_and(|status| status.is_starting && status.groups.is_empty())
            && self.record.is_none()
            && !self.name.is_empty()
            && !around.cluster.has_karpenter();
        self
    }

    fn sort_nodes(&mut self, cloud: &dyn Cloud, nodes: &[NodeView]) {
        let size = self.nodes.first().and_then(|first| cloud.size(nodes[*first].node.size()?));
        let has_gpus = size.is_some_and(|size| size.gpus_of(NVIDIA_GPU) > 0);
        for &position in &self.nodes {
            let NodeView { node, taints, allocatable, .. } = &nodes[position];
            self.last_arrival = self.last_arrival.max(node.metadata.creation_timestamp).max(node.ready_since());
            self.deallocated += u32::from(node.is_deallocated());
            if node.is_leaving() {
                continue;
            }
            let lacks_gpus = has_gpus && allocatable.get(NVIDIA_GPU) == Quantity::ZERO;
            if lacks_gpus || taints.iter().any(Taint::holds_new_node) {
                self.unsettled.push(position);
            } else if node.ready_since().is_some() {
                self.templates.push(position);
            }
        }
    }

    /// The node that best shows what the pool's nodes are like.
    pub fn sample(&self) -> Option<usize> {
        self.templates.first().or(self.nodes.first()).copied()
    }

    fn is_scale_set(&self, group: &str) -> bool {
        self.scale_set.is_some_and(|own| own.eq_ignore_ascii_case(group))
    }

    /// Whether a group that an event names is this pool's, even if the status does not list it.
    pub fn owns(&self, group: &str) -> bool {
        let is_own_size = |size: &str| self.size.as_ref().is_none_or(|own| own.eq_ignore_ascii_case(size));
        self.is_scale_set(group)
            || self.groups.iter().any(|own| own.name == group)
            || (self.name == pool_of_group(group) && size_of_group(group).is_none_or(is_own_size))
    }

    pub fn is_autoscaled(&self) -> bool {
        self.max_count().is_some()
    }

    pub fn max_count(&self) -> Option<u32> {
        let of_groups = self.groups.iter().map(|group| group.max).reduce(u32::saturating_add);
        of_groups.or(self.record.as_ref().and_then(|record| record.max_count))
    }

    pub fn min_count(&self) -> Option<u32> {
        self.groups.first().map(|group| group.min).or(self.record.as_ref().and_then(|record| record.min_count))
    }

    /// The size that the pool is meant to have, which counts VMs that have not joined yet.
    pub fn count(&self) -> u32 {
        let of_groups = self.groups.iter().map(|group| group.target).reduce(u32::saturating_add);
        let running = |record: &AgentPoolRecord| {
            record.count.saturating_sub(if record.deallocates { self.deallocated } else { 0 })
        };
        let record = self.record.as_ref().filter(|record| !record.lacks_counts || record.count > 0);
        of_groups.or(record.map(running)).unwrap_or(self.nodes.len() as u32)
    }

    /// Whether its stopped VMs were scaled down, rather than being some that it is meant to run.
    pub fn has_spare_vms(&self) -> bool {
        self.deallocated > 0 && self.count().saturating_add(self.deallocated) <= self.nodes.len() as u32
    }

    pub fn is_at_max(&self) -> bool {
        self.max_count().is_some_and(|max| self.count() >= max)
    }

    pub fn group_in(&self, activity: Activity) -> Option<&'c Group> {
        self.groups.iter().copied().find(|group| group.activity == activity)
    }

    pub fn is_spot(&self) -> bool {
        self.taints.iter().any(|taint| taint.key == keys::SCALE_SET_PRIORITY)
    }

    pub fn is_stopped(&self) -> bool {
        self.record.as_ref().is_some_and(|record| record.stopped)
    }
}
