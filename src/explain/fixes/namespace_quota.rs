//! Raising a namespace's ResourceQuotas.

use std::collections::BTreeMap;

use serde_json::json;

use super::cautions::{managed_by, of_owner};
use super::commands::target_of;
use super::nodes::new_nodes;
use crate::api::{Fix, PodsPlaced};
use crate::engine::World;
use crate::engine::fixes::namespace_quota::QuotaRaise;
use crate::engine::packing::{NewNode, Wall};
use crate::explain::admission::figures_of;
use crate::explain::advice::{Offer, Rank};
use crate::explain::capacity::describe_wall;
use crate::explain::commands::{LONGEST_COMMAND, kubectl_patch};
use crate::explain::notes::tidy;
use crate::objects::{Kind, ResourceQuota};
use crate::phrases::{all_of, counted};
use crate::scheduling::ResourceList;

pub(super) fn offer(world: &World, QuotaRaise { quotas, pods, outlooks, owner }: &QuotaRaise) -> Offer {
    let in_words = |(quota, figures): &(&ResourceQuota, ResourceList)| {
        format!("ResourceQuota \"{}\" to {}", quota.metadata.name, figures_of(figures))
    };
    let mut summary = format!("Raise {}, for {}", all_of(quotas.iter().map(in_words)), counted(*pods, "missing pod"));
    let placed: usize = outlooks.iter().map(|own| own.reach.placed()).sum();
    let wall: Option<&Wall> = outlooks.iter().find_map(|own| own.reach.wall.as_ref());
    summary.extend(
        wall.map(|wall| format!(". Only {placed} would then get a node: {}", describe_wall(world, wall, "They"))),
    );
    tidy(&mut summary, 500);

    let command = |(quota, figures): &(&ResourceQuota, ResourceList)| {
        kubectl_patch(
            Kind::ResourceQuota,
            &quota.metadata.key(),
            "merge",
            &json!({"spec": {"hard": figures}}).to_string(),
        )
    };
    let mut nodes: BTreeMap<NewNode, usize> = BTreeMap::new();
    outlooks
        .iter()
        .flat_map(|own| &own.reach.nodes)
        .for_each(|(node, count)| *nodes.entry(node.clone()).or_default() += count);
    let cost: Option<crate::cloud::Price> =
        nodes.iter().map(|(node, count)| Some(world.cloud().price(&node.size)?.0 * *count)).sum();
    let cautions = ["Someone set the quota to cap this namespace: ask its owner.".to_owned()]
        .into_iter()
        .chain(owner.iter().map(of_owner));

    let fix = Fix {
        summary,
        command: Some(quotas.iter().map(command).collect::<Vec<_>>().join(" && "))
            .filter(|own| own.len() <= LONGEST_COMMAND),
        target: quotas
            .first()
            .filter(|_| quotas.len() == 1)
            .map(|(quota, _)| target_of(Kind::ResourceQuota, &quota.metadata.key())),
        caution: Some(cautions.collect::<Vec<_>>().join(" ")),
        pods: (!outlooks.is_empty()).then_some(PodsPlaced { placed: placed as u32, waiting: *pods as u32 }),
        hourly_cost: cost.filter(|_| !outlooks.is_empty()).map(|cost| cost.to_string()),
        nodes: new_nodes(&nodes),
        managed_by: owner.as_ref().map(managed_by),
        ..Fix::default()
    };
    Offer { rank: Rank::More, among_equals: Default::default(), fix }
}
