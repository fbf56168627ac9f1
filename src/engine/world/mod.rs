//! The cluster model, indexed for one round of diagnoses.

pub mod agent_pool;
mod blueprints;
pub mod daemons;
mod edited;
pub mod holds;
pub mod launches;
pub mod narrowed;
pub mod node_pool;
pub mod node_view;
pub mod outages;
pub mod pool_fault;
mod queues;
pub mod supply;
#[cfg(test)]
mod tests;
mod waiting;

use std::cell::{OnceCell, RefCell};
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::api::Reason;
use crate::cloud::{Catalog, ClassFilter, Cloud, Clouds, Size, SizeSet, SubnetUsage, Usage};
use crate::cluster::{Cluster, Load, NodeLabels, PendingPod};
use crate::engine::clock::Clock;
use crate::engine::devices::inventory::Inventory;
use crate::engine::timing::Timing;
use crate::name::Name;
use crate::objects::{Key, Node, NodeClass, NodePool, Pod, QueueEntry};
use crate::scheduling::LabelSelector;
use agent_pool::AgentPool;
use daemons::{Daemons, EmptyNode};
use holds::Hold;
use launches::Launches;
use node_pool::{NodePoolModel, PoolInputs};
use node_view::NodeView;
use outages::Outage;
use supply::Supply;
use waiting::Waiting;

const MOST_KEPT_COUNTS: usize = 8;

/// Pods of a namespace.
type Selection = (Name, Option<LabelSelector>);

/// Cheap to clone, so that a fix can be tried on a copy with one pool changed.
#[derive(Clone)]
pub struct World<'c> {
    pub cluster: &'c Cluster,
    pub timing: Timing,
    pub clock: Rc<Clock>,
    pub catalog: Arc<Catalog>,
    pub has_karpenter: bool,
    pub configured_at: Option<Timestamp>,
    /// Failures for this reason are supposed to be over.
    pub forgiven: Option<Reason>,
    pub nodes: Rc<Vec<NodeView<'c>>>,
    pub node_labels: &'c NodeLabels,
    /// Positions in `nodes`, by pool and zone.
    pub node_groups: &'c [Vec<usize>],
    pub outages: Rc<[Outage]>,
    pub daemons: Rc<Daemons>,
    pub devices: Rc<Inventory<'c>>,
    pub supply: Rc<Supply<'c>>,
    pub launches: Rc<Launches<'c>>,
    /// In the order that Karpenter tries them.
    pub node_pools: Vec<Rc<NodePoolModel>>,
    pub agent_pools: Rc<Vec<AgentPool<'c>>>,
    clouds: Rc<Clouds<'c>>,
    class_sizes: Rc<RefCell<HashMap<Vec<ClassFilter>, SizeSet>>>,
    waiting: Rc<Waiting>,
    latest_counts: Rc<RefCell<HashMap<Selection, Vec<u32>>>>,
    heads: Rc<OnceCell<HashMap<Name, Key>>>,
}

impl<'c> World<'c> {
    pub(super) fn new(cluster: &'c Cluster, timing: &Timing, now: Timestamp) -> Self {
        let mut nodes: Vec<NodeView> =
            cluster.nodes.iter().map(|(name, known)| NodeView::new(known, cluster.placed.load(name))).collect();
        let index = cluster.nodes.index();
        for (node, hold) in
            cluster.may_hold_room.iter().filter_map(|pod| Hold::of(cluster, &cluster.pending.get(pod)?.pod))
        {
            index.position(node).into_iter().for_each(|position| nodes[position].hold(hold.clone()));
        }

        let clouds = cluster.clouds();
        let catalog =
            clouds.catalog(index.groups.iter().map(|group| nodes[group[0]].zone.into()).collect(), &cluster.catalog);
        let clock = Clock::new(now);
        let mut world = Self {
            cluster,
            timing: timing.clone(),
            configured_at: cluster.configured_at(),
            has_karpenter: cluster.has_karpenter(),
            forgiven: None,
            daemons: Rc::new(Daemons::new(cluster)),
            devices: Rc::new(Inventory::new(cluster)),
            latest_counts: Rc::default(),
            heads: Rc::default(),
            supply: Rc::new(Supply::new(cluster, clouds.home(), &catalog, &clock)),
            launches: Rc::new(Launches::new(cluster)),
            node_pools: Vec::new(),
            agent_pools: Rc::new(AgentPool::all(cluster, clouds.home(), &catalog, &nodes)),
            outages: Outage::all(&nodes).into(),
            node_labels: &index.labels,
            class_sizes: Rc::default(),
            waiting: Rc::default(),
            node_groups: &index.groups,
            nodes: Rc::new(nodes),
            catalog,
            clouds: Rc::new(clouds),
            clock: Rc::new(clock),
        };

        world.node_pools = cluster.node_pools.values().map(|pool| world.model(pool.clone(), None)).collect();
        world.sort_pools();
        world
    }

    fn sort_pools(&mut self) {
        self.node_pools.sort_by_key(|model| Reverse((model.pool.spec.weight, model.name().clone())));
    }

    pub fn node_pool(&self, name: &Name) -> Option<&NodePoolModel> {
        self.node_pools.iter().map(Rc::as_ref).find(|pool| pool.name() == name)
    }

    fn model(&self, pool: NodePool, class: Option<&NodeClass>) -> Rc<NodePoolModel> {
        let class = class.or_else(|| self.cluster.node_classes.get(&pool.spec.template.spec.node_class_ref.name));
        let inputs = PoolInputs {
            cluster: self.cluster,
            clouds: &self.clouds,
            catalog: &self.catalog,
            launches: &self.launches,
            daemons: &self.daemons,
            class_sizes: &self.class_sizes,
        };
        Rc::new(NodePoolModel::new(&inputs, pool, class))
    }

    /// The cloud of the catalog and of the agent pools.
    pub fn cloud(&self) -> &dyn Cloud {
        self.clouds.home()
    }

    pub fn cloud_of(&self, pool: &NodePoolModel) -> &dyn Cloud {
        self.clouds.of(pool.class_ref())
    }

    pub fn node_position(&self, name: &Name) -> Option<usize> {
        self.cluster.nodes.index().position(name)
    }

    pub fn node(&self, name: &Name) -> Option<&NodeView<'c>> {
        self.node_position(name).map(|position| &self.nodes[position])
    }

    pub fn size_of(&self, pool: &AgentPool) -> Option<&Size> {
        self.cloud().size(pool.size.as_ref()?)
    }

    /// The pool's nodes and then its blueprints, each with what runs there.
    pub fn samples_of<'a>(&'a self, pool: &'a AgentPool) -> impl Iterator<Item = (&'a Node, &'a Load)> {
        let nodes =
            pool.sample().into_iter().chain(pool.nodes.iter().copied().filter(|node| Some(*node) != pool.sample()));
        let existing = nodes.map(|node| (self.nodes[node].node, self.nodes[node].load));
        existing.chain(pool.blueprints.iter().map(|blueprint| (blueprint, self.cluster.placed.idle())))
    }

    /// `None` where nothing shows what the pool's nodes are like.
    pub fn new_node_of<'a>(&'a self, pool: &'a AgentPool) -> Option<EmptyNode<'a>> {
        self.samples_of(pool).next().map(|(node, load)| EmptyNode::like(node, load, &self.daemons))
    }

    /// A StatefulSet's pods each have a shape of their own, and all count the same neighbours.
    pub(super) fn counted_once(
        &self,
        namespace: &Name,
        selector: &Option<LabelSelector>,
        count: impl FnOnce() -> Vec<u32>,
    ) -> Vec<u32> {
        let (mut kept, key) = (self.latest_counts.borrow_mut(), (namespace.clone(), selector.clone()));
        if kept.len() >= MOST_KEPT_COUNTS && !kept.contains_key(&key) {
            kept.clear();
        }
        kept.entry(key).or_insert_with(count).clone()
    }

    /// How many pending pods have the same spec as this one.
    pub(super) fn replicas_waiting(&self, pod: &Pod) -> Option<usize> {
        self.waiting.like(self.cluster, pod)
    }

    /// The pending pods of this one's owner, which for a Deployment are those of one revision.
    pub(super) fn siblings_of(&self, pod: &Pod) -> Vec<&'c PendingPod> {
        self.waiting.siblings_of(self.cluster, pod)
    }

    /// The one Workload that Kueue tries of a StrictFIFO queue's.
    pub fn head_of_strict_queue(&self, queue: &Name) -> Option<&'c QueueEntry> {
        let head = self.heads.get_or_init(|| queues::heads(self.cluster)).get(queue)?;
        self.cluster.optional.entries.get(&head.namespace, &head.name)
    }

    /// The quotas that some pool could draw on.
    pub fn quotas_in_reach(&self) -> impl Iterator<Item = &Usage> {
        let (cloud, catalog) = (self.cloud(), &self.catalog);
        let mut allowed = catalog.none.clone();
        if cloud.knows_quotas() {
            self.node_pools.iter().for_each(|pool| allowed.union_with(&pool.sizes));
        }
        allowed.intersect_with(catalog.listed.as_ref().unwrap_or(&catalog.all));

        let of_agent_pools = self.agent_pools.iter().filter_map(|pool| self.size_of(pool));
        let sizes = allowed.ones().map(|size| &catalog.sizes[size]).chain(of_agent_pools);
        let names: BTreeSet<&str> =
            sizes.map(|size| size.quota_family.as_str()).chain([Usage::REGIONAL, Usage::SPOT]).collect();
        names.into_iter().filter_map(|name| cloud.quota(name))
    }

    pub fn subnets_in_use(&self) -> impl Iterator<Item = &SubnetUsage> {
        let records = self.agent_pools.iter().filter_map(|pool| pool.record.as_ref());
        let of_agent_pools = records.flat_map(|record| [&record.subnet, &record.pod_subnet]);
        let of_node_pools = self.node_pools.iter().map(|pool| &pool.class.spec.subnet);
        of_agent_pools.chain(of_node_pools).filter_map(|id| self.cloud().subnet(id))
    }
}
