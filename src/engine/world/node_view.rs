//! One node, with what runs on it.

use std::borrow::Cow;

use super::holds::Hold;
use crate::cluster::{KnownNode, Load};
use crate::name::Name;
use crate::objects::Node;
use crate::scheduling::{Resources, Taint};

/// Holds what every pod's pass over the nodes reads, so that the pass need not fetch each node from memory.
#[derive(Clone)]
pub struct NodeView<'c> {
    pub node: &'c Node,
    pub hostname: Option<&'c Name>,
    pub zone: &'c str,
    /// Its NodePool or agent pool, or nothing.
    pub pool: &'c str,
    pub is_karpenters: bool,
    pub taints: Cow<'c, [Taint]>,
    pub is_cordoned: bool,
    pub load: &'c Load,
    pub mounts: usize,
    pub allocatable: &'c Resources,
    /// Less what is held for pending pods.
    pub free: Resources,
    pub holds: Vec<Hold>,
}

impl<'c> NodeView<'c> {
    pub fn new(known: &'c KnownNode, load: &'c Load) -> Self {
        let (node, mut free) = (&known.node, known.allocatable.clone());
        free.subtract(&load.requested);
        Self {
            node,
            hostname: known.hostname.as_ref(),
            zone: &known.zone,
            pool: &known.pool,
            is_karpenters: known.is_karpenters,
            taints: Cow::Borrowed(&node.spec.taints),
            is_cordoned: node.spec.unschedulable,
            load,
            mounts: load.mounts,
            allocatable: &known.allocatable,
            free,
            holds: Vec::new(),
        }
    }

    pub(super) fn uncordon(&mut self) {
        self.is_cordoned = false;
        self.taints.to_mut().retain(|taint| taint.key != Taint::CORDON);
    }

    pub(super) fn hold(&mut self, hold: Hold) {
        self.free.subtract(&hold.footprint.requests);
        self.holds.push(hold);
    }
}
