//! What a fix would do: whom it places, on what and at what price, and whom it disturbs.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::draft::Draft;
use super::edit::Edit;
use super::rise::{CountRise, Rise};
use crate::cloud::Price;
use crate::cluster::WorkloadId;
use crate::engine::packing::{NewNode, Plan, Replicas};
use crate::engine::world::World;
use crate::engine::world::node_pool::NodePoolModel;
use crate::objects::{Node, PodSpec};
use crate::scheduling::Requirements;

#[derive(Clone, Debug, PartialEq)]
pub struct Effect {
    pub waiting: usize,
    pub placed: usize,
    pub nodes: BTreeMap<NewNode, usize>,
    /// `None` where a size has no price.
    pub cost: Option<Price>,
    /// What else must rise, and how many would then be placed.
    pub further: Vec<Rise>,
    pub placed_at_last: usize,
    /// Nodes that Karpenter would replace because they drift.
    pub replaces: usize,
    /// A workload that runs on those nodes, and could not run on their replacements.
    pub strands: Option<WorkloadId>,
}

impl Effect {
    /// Nodes from before a change that is undone are as they should be again.
    pub(super) fn of(today: &World, draft: &Draft, mut plan: Plan, waiting: usize, undoes: Option<Timestamp>) -> Self {
        let (world, mut replaces, mut strands) = (&draft.world, 0, None);
        let pairs = today.node_pools.iter().filter_map(|before| Some((&**before, world.node_pool(before.name())?)));
        for (before, after) in pairs.filter(|(before, after)| !std::ptr::eq(*before, *after)) {
            let nodes = today
                .nodes
                .iter()
                .filter(|view| view.is_karpenters && *before.name() == view.pool)
                .map(|view| view.node);
            let drifting = nodes.filter(|node| drifts(node, before, after, undoes)).count();
            replaces += drifting;
            strands = strands.or_else(|| (drifting > 0).then(|| stranded(today, before, after)).flatten());
        }
        // A pool that is scaled by hand gets all the nodes, used or not.
        if let Edit::Raise(rise @ Rise::Count(CountRise { is_autoscaled: false, .. })) = &draft.edits[0]
            && let Some((ceiling, to)) = rise.ceiling(world)
        {
            let (added, used) = ((to - ceiling.balance(world).1).units() as usize, plan.nodes.values().sum());
            plan.nodes.values_mut().take(1).for_each(|count| *count += added.saturating_sub(used));
        }
        // The prices are for Linux.
        let adds_windows = matches!(&draft.edits[0], Edit::AddAgentPool(record) if record.windows);
        let price = |(node, count): (&NewNode, &usize)| Some(world.cloud().price(&node.size)?.0 * *count);
        Self {
            cost: plan.nodes.iter().map(price).sum::<Option<Price>>().filter(|_| !adds_windows),
            further: plan.further.iter().map(|(ceiling, to)| Rise::of(world, ceiling, *to)).collect(),
            placed: plan.placed,
            placed_at_last: plan.placed_at_last,
            nodes: plan.nodes,
            waiting,
            replaces,
            strands,
        }
    }

    pub fn is_whole(&self) -> bool {
        self.placed >= self.waiting && self.strands.is_none()
    }
}

fn drifts(node: &Node, before: &NodePoolModel, after: &NodePoolModel, undoes: Option<Timestamp>) -> bool {
    let hashed = |pool: &NodePoolModel| pool.pool.spec.template.hashed();
    let is_rehashed = hashed(before) != hashed(after) || before.class.spec != after.class.spec;
    let is_newer = undoes.is_none() || node.metadata.creation_timestamp > undoes;
    let meets = |pool: &NodePoolModel| {
        pool.pool.spec.template.spec.requirements.iter().all(|rule| match node.metadata.label(&rule.key) {
            None if pool.is_supplied(&rule.key) => true,
            value => rule.accepts(value),
        })
    };
    (is_rehashed && is_newer) || (meets(before) && !meets(after))
}

fn stranded(world: &World, before: &NodePoolModel, after: &NodePoolModel) -> Option<WorkloadId> {
    let cluster = world.cluster;
    let mut shut_out = Replicas::workloads(cluster).filter(|(_, workload)| {
        let spec = &workload.spec.pod_template().spec;
        !admits(world, after, spec) && admits(world, before, spec)
    });
    let found = shut_out.find(|(id, workload)| {
        let own = cluster.placed.replicas_of(&id.namespace, &workload.spec);
        own.flat_map(|(_, nodes)| nodes).any(|node| world.node(node).is_some_and(|view| *before.name() == view.pool))
    });
    found.map(|(id, _)| id)
}

fn admits(world: &World, pool: &NodePoolModel, spec: &PodSpec) -> bool {
    let catalog = &world.catalog;
    let is_met = |term: &Requirements| {
        let sizes = || pool.sizes_meeting(catalog, term, pool.sizes.clone());
        pool.requirements.admit(term, |key| pool.is_supplied(key))
            && (!pool.has_known_sizes || !pool.sizes_holding(catalog, &spec.requests(), &sizes()).is_clear())
    };
    !pool.taints().iter().any(|taint| taint.repels(&spec.tolerations)) && spec.requirements_by_term().iter().any(is_met)
}
