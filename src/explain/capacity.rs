//! How many replicas can run, on what, at what price, and what stops the rest.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

use super::admission::{describe_bar, describe_spent};
use super::blind_spots::describe_unseen;
use super::commands::{list_agent_pools, list_skus, list_usage};
use super::families::summary_of;
use super::names::{capitalized, quota_name, zone_name};
use super::notes::tidy;
use crate::api::{Confidence, Reason};
use crate::cloud::azure::Call;
use crate::cloud::{Price, PriceSource};
use crate::engine::World;
use crate::engine::packing::{Ceiling, Closed, MOST_REPLICAS, Outlook, Replicas, Uncounted, Wall};
use crate::engine::scene::PoolId;
use crate::engine::world::agent_pool::MOST_PER_POOL;
use crate::name::Name;
use crate::phrases::{all_of, counted};
use crate::scheduling::Quantity;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Capacity {
    #[schemars(with = "String")]
    pub namespace: Name,
    #[schemars(with = "String")]
    pub kind: Name,
    #[schemars(with = "String")]
    pub name: Name,
    pub replicas: usize,
    pub wanted: usize,
    pub reachable: usize,
    pub summary: String,
    pub nodes: Vec<Nodes>,
    /// Absent where a size has no price.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hourly_cost: Option<String>,
    /// The date of the built-in prices, where one was used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prices_as_of: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wall: Option<WordedWall>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub later_walls: Vec<WordedWall>,
    pub confidence: String,
    pub unknowns: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Nodes {
    #[schemars(with = "String")]
    pub pool: Name,
    #[schemars(with = "String")]
    pub size: Name,
    #[schemars(with = "String")]
    pub zone: Name,
    pub count: usize,
}

#[derive(Serialize, JsonSchema)]
pub struct WordedWall {
    pub reason: String,
    pub summary: String,
}

impl Nodes {
    pub fn zone_name(&self) -> &str {
        zone_name(&self.zone)
    }
}

impl Capacity {
    /// `is_shared` says that other workloads' missing pods are in the walls' figures too.
    pub fn of(world: &World, replicas: &Replicas, outlook: &Outlook, is_shared: bool) -> Self {
        let (reach, id, wanted) = (&outlook.reach, &replicas.workload, replicas.wanted);
        let running = wanted - replicas.lacking();
        let nodes = reach.nodes.iter().map(|(node, count)| Nodes {
            pool: node.pool.clone(),
            size: node.size.clone(),
            zone: node.zone.clone(),
            count: *count,
        });
        let nodes: Vec<Nodes> = nodes.collect();
        let prices = || nodes.iter().map(|nodes| Some((world.cloud().price(&nodes.size)?, nodes.count)));
        let cost: Option<Price> = prices().map(|priced| priced.map(|((price, _), count)| price * count)).sum();

        let at_last = running + outlook.placed_at_last;
        let who = match (at_last == wanted, is_shared) {
            (true, false) => format!("All {wanted}"),
            (true, true) => format!("With the other workloads, all {wanted}"),
            (false, false) => counted(at_last, "replica"),
            (false, true) => format!("With the other workloads, {}", counted(at_last, "replica")),
        };
        let word = |wall: &Wall| {
            // A quota's figures are for all that are wanted, whatever stops them later.
            let all = format!("{} {wanted}", if is_shared { "With the other workloads, all" } else { "All" });
            let mut summary = describe_wall(world, wall, if matches!(wall, Wall::Admission(_)) { &all } else { &who });
            tidy(&mut summary, 400);
            WordedWall { reason: wall.reason().to_string(), summary }
        };
        let mut unknowns: Vec<String> = reach.uncounted.iter().map(|gap| describe_uncounted(world, gap)).collect();
        unknowns.extend(cost.is_none().then(|| describe_unpriced(world, &nodes)));
        unknowns.iter_mut().for_each(|sentence| tidy(sentence, 400));

        let is_unsure = |wall: &Wall| match wall {
            Wall::Cause { cause, .. } => cause.confidence() == Confidence::Suspected,
            other => matches!(other.reason(), Reason::Unknown | Reason::NodeDoesNotFitPod),
        };
        let is_doubted =
            reach.uncounted.iter().any(Uncounted::casts_doubt) || reach.wall.as_ref().is_some_and(is_unsure);
        let (on_todays, on_new) = (running + reach.on_todays_nodes, reach.on_new_nodes);
        Self {
            namespace: id.namespace.clone(),
            kind: id.kind.clone(),
            name: id.name.clone(),
            replicas: world.cluster.workload(id).map_or(0, |workload| workload.spec.wanted_pods() as usize),
            reachable: on_todays + on_new,
            summary: summary(&id.name, wanted, [on_todays, on_new], &nodes, cost),
            hourly_cost: cost.map(|cost| cost.to_string()),
            prices_as_of: prices().flatten().find_map(|((_, source), _)| match source {
                PriceSource::BuiltIn(date) => Some(date),
                PriceSource::Given => None,
            }),
            wall: reach.wall.as_ref().map(word),
            later_walls: outlook.later_walls.iter().map(word).collect(),
            confidence: if is_doubted { Confidence::Suspected } else { Confidence::Derived }.to_string(),
            unknowns,
            nodes,
            wanted,
        }
    }
}

fn summary(
    name: &Name,
    wanted: usize,
    [on_todays, on_new]: [usize; 2],
    nodes: &[Nodes],
    cost: Option<Price>,
) -> String {
    let reachable = on_todays + on_new;
    let lead = match reachable == wanted {
        true => format!("{name} can reach {}", counted(wanted, "replica")),
        false => format!("{name} can reach {reachable} of {}", counted(wanted, "replica")),
    };
    if on_new == 0 {
        return if reachable == 0 { lead } else { format!("{lead}, on today's nodes") };
    }
    let sizes: BTreeSet<&Name> = nodes.iter().map(|nodes| &nodes.size).collect();
    let count: usize = nodes.iter().map(|nodes| nodes.count).sum();
    let price = cost.map(|cost| format!(" (about {} an hour at list price)", cost.rounded())).unwrap_or_default();
    let new = match (sizes.len(), sizes.first()) {
        (_, None) => "the nodes that are added for other workloads".to_owned(),
        (1, Some(size)) => format!("{count} new {size}{price}"),
        _ => format!("{count} new nodes{price}"),
    };
    format!("{lead}: {on_todays} on today's nodes, {on_new} on {new}")
}

fn pool_name(world: &World, pool: PoolId) -> String {
    match pool {
        PoolId::Karpenter(pool) => format!("NodePool \"{}\"", world.node_pools[pool].name()),
        PoolId::Agent(pool) => {
            let pool = &world.agent_pools[pool];
            let size = pool.size.as_ref().filter(|_| pool.is_one_size).map(|size| format!(" (size {size})"));
            format!("agent pool \"{}\"{}", pool.name, size.unwrap_or_default())
        }
    }
}

/// `who` are the replicas that the figures are for.
pub(super) fn describe_wall(world: &World, wall: &Wall, who: &str) -> String {
    match wall {
        Wall::Admission(Closed::Barred(bar)) => describe_bar(world.cluster, &Name::default(), bar, ""),
        Wall::Admission(Closed::Quota { quota, needed }) => describe_spent(world.cluster, quota, needed, who),
        Wall::Ceiling { ceiling, needed, .. } => {
            let (state, need) = describe_ceiling(world, ceiling, needed.unwrap_or_default());
            if *needed > Some(ceiling.balance(world).1) { format!("{state}. {who} need {need}") } else { state }
        }
        Wall::Cause { cause, pool, simulation } => summary_of(cause, &simulation.scene(world, *pool)),
        Wall::OneUser(claim) => format!("Claim \"{claim}\" is ReadWriteOncePod, so only one replica can use it"),
        Wall::TooMany => format!("Kubernetes supports {MOST_REPLICAS} pods in a cluster, and no more were planned"),
        Wall::Unseen(pool @ PoolId::Karpenter(_)) => {
            format!("{} may take more; its machines are not Azure's, and were not planned", pool_name(world, *pool))
        }
        Wall::Unseen(pool) => {
            let pool = capitalized(&pool_name(world, *pool));
            format!("{pool} may take more; its nodes or its maximum are unknown: {}", list_agent_pools())
        }
        Wall::Disagreement => {
            "Karpenter would plan the next pod for a node on which the scheduler refuses it".to_owned()
        }
    }
}

fn describe_ceiling(world: &World, ceiling: &Ceiling, needed: Quantity) -> (String, String) {
    let (used, most) = ceiling.balance(world);
    let (left, more) = ((most - used).units().max(0), (needed - most).units());
    match ceiling {
        Ceiling::Limit { pool, resource } => (
            format!(
                "{} reaches its {resource} limit of {}",
                pool_name(world, PoolId::Karpenter(*pool)),
                most.of(resource)
            ),
            format!("a limit of {}", needed.of(resource)),
        ),
        Ceiling::Count(position) => {
            let (pool, nodes) = (capitalized(&pool_name(world, PoolId::Agent(*position))), most.units() as usize);
            let past_aks =
                if needed.units() > MOST_PER_POOL.into() { ", more than AKS allows in one pool" } else { "" };
            match world.agent_pools[*position].is_autoscaled() {
                true => {
                    (format!("{pool} reaches its max-count of {nodes}"), format!("a max-count of {needed}{past_aks}"))
                }
                false => (
                    format!("{pool} has {}, and nothing scales it", counted(nodes, "node")),
                    format!("{needed} nodes{past_aks}"),
                ),
            }
        }
        Ceiling::Quota(name) => (
            format!("{} has {left} of {} vCPUs left", capitalized(&quota_name(name)), most.units()),
            format!("{more} more, a quota of {}", needed.units()),
        ),
        Ceiling::Subnet(id) => (
            format!("Subnet {} has {left} free addresses", id.rsplit('/').next().unwrap_or_default()),
            format!("{}, which is {more} more", needed.units()),
        ),
    }
}

fn describe_uncounted(world: &World, uncounted: &Uncounted) -> String {
    match uncounted {
        Uncounted::Quota => format!("Quota was not counted; give --azure-data the output of: {}", list_usage(world)),
        Uncounted::Families(families) => {
            format!("Quota was not counted for {}, which Azure's data lacks: {}", all_of(families), list_usage(world))
        }
        Uncounted::Addresses => {
            format!("Subnet addresses were not counted; give --azure-data the output of: {}", Call::Subnets.command())
        }
        Uncounted::Offer => {
            format!("Sizes are the built-in ones, and the region may sell others: {}", list_skus(world))
        }
        Uncounted::NamespaceQuota => {
            "ResourceQuotas cannot be read; check: kubectl auth can-i list resourcequotas -A".to_owned()
        }
        Uncounted::Devices => "The pod claims devices through DRA, which were not counted".to_owned(),
        Uncounted::Cluster(unseen) => describe_unseen(unseen),
    }
}

fn describe_unpriced(world: &World, nodes: &[Nodes]) -> String {
    let Some(region) = &world.catalog.region else {
        return "The region is unknown, and so is the cost; add the nodes or the output of az aks show".to_owned();
    };
    let unpriced: BTreeSet<&Name> =
        nodes.iter().map(|nodes| &nodes.size).filter(|size| world.cloud().price(size).is_none()).collect();
    format!(
        "The cost is unknown: there is no list price for {} in {region}; give --azure-data the Retail Prices API's answer",
        all_of(unpriced)
    )
}
