//! The nodes, with an index that lasts until one comes, goes or is relabelled.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::node_labels::NodeLabels;
use crate::name::Name;
use crate::objects::Node;
use crate::scheduling::{Resources, keys};

#[derive(Clone)]
pub struct KnownNode {
    pub node: Node,
    pub allocatable: Resources,
    pub hostname: Option<Name>,
    pub zone: Name,
    /// Its NodePool or agent pool, or nothing.
    pub pool: Name,
    pub is_karpenters: bool,
}

/// Positions are in the order of the nodes' names.
pub struct NodeIndex {
    pub labels: NodeLabels,
    /// By pool and zone.
    pub groups: Vec<Vec<usize>>,
    /// By the address of the name.
    positions: HashMap<usize, usize>,
}

#[derive(Clone, Default)]
pub struct Nodes {
    all: BTreeMap<Name, Box<KnownNode>>,
    index: OnceLock<Arc<NodeIndex>>,
}

impl KnownNode {
    pub fn new(node: Node) -> Self {
        let pool = node.node_pool().or(node.agent_pool()).cloned().unwrap_or_default();
        let hostname = node.metadata.label(keys::HOSTNAME).cloned();
        Self {
            is_karpenters: node.node_pool().is_some(),
            hostname,
            allocatable: (&*node.status.allocatable).into(),
            zone: node.zone().into(),
            pool,
            node,
        }
    }
}

impl NodeIndex {
    pub fn position(&self, name: &Name) -> Option<usize> {
        self.positions.get(&name.address()).copied()
    }
}

impl Deref for Nodes {
    type Target = BTreeMap<Name, Box<KnownNode>>;

    fn deref(&self) -> &Self::Target {
        &self.all
    }
}

impl Nodes {
    pub(super) fn put(&mut self, known: KnownNode) {
        let labels = known.node.metadata.labels.clone();
        let old = self.all.insert(known.node.name().clone(), Box::new(known));
        if old.is_none_or(|old| old.node.metadata.labels != labels) {
            self.index.take();
        }
    }

    /// For any other change, which ends the index.
    pub fn edit(&mut self) -> &mut BTreeMap<Name, Box<KnownNode>> {
        self.index.take();
        &mut self.all
    }

    pub fn index(&self) -> &NodeIndex {
        self.index.get_or_init(|| {
            let mut groups: BTreeMap<(&Name, &Name), Vec<usize>> = BTreeMap::new();
            for (position, known) in self.all.values().enumerate() {
                groups.entry((&known.pool, &known.zone)).or_default().push(position);
            }
            let nodes: Vec<&Node> = self.all.values().map(|known| &known.node).collect();
            Arc::new(NodeIndex {
                labels: NodeLabels::new(&nodes),
                groups: groups.into_values().collect(),
                positions: nodes.iter().map(|node| node.name().address()).zip(0..).collect(),
            })
        })
    }
}
