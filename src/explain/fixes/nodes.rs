//! The nodes that a fix would launch.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::api::NewNodes;
use crate::engine::packing::NewNode;

const MOST_KINDS_OF_NODE: usize = 9;

pub(super) fn new_nodes(nodes: &BTreeMap<NewNode, usize>) -> Vec<NewNodes> {
    let mut nodes: Vec<_> = nodes.iter().collect();
    nodes.sort_by_key(|(_, count)| Reverse(**count));
    let word = |(node, count): (&NewNode, &usize)| NewNodes {
        pool: node.pool.to_string(),
        size: node.size.to_string(),
        zone: node.zone.to_string(),
        count: *count as u32,
    };
    nodes.into_iter().take(MOST_KINDS_OF_NODE).map(word).collect()
}
