//! Supposes that a zone is down or a pool is gone, to ask what could not come back.

use std::collections::BTreeSet;

use crate::cluster::Cluster;
use crate::messages::autoscaler::pool_of_group;
use crate::name::Name;
use crate::objects::Node;
use crate::phrases::either;
use crate::scheduling::{Resources, Taint, keys};
use crate::spelling::nearest;

/// Accepted even where no node is in that zone.
const ZONE_NUMBERS: [&str; 4] = ["1", "2", "3", "4"];

/// What if this zone or pool were gone.
#[derive(Default)]
pub struct Loss {
    pub zone: Option<String>,
    pub pool: Option<String>,
}

impl Loss {
    pub fn is_none(&self) -> bool {
        self.zone.is_none() && self.pool.is_none()
    }

    /// A zone is given as `eastus-2`, or as Azure's bare `2`.
    fn is_zone(&self, zone: &str) -> bool {
        self.zone
            .as_ref()
            .is_some_and(|lost| zone == lost || keys::zone_number(zone) == lost || keys::zone_number(lost) == zone)
    }

    fn is_in_pool(&self, node: &Node) -> bool {
        node.node_pool().or(node.agent_pool()).is_some_and(|pool| Some(pool.as_str()) == self.pool.as_deref())
    }

    pub fn takes(&self, node: &Node) -> bool {
        self.is_zone(node.zone()) || self.is_in_pool(node)
    }

    /// A mistyped name would otherwise pass as a loss that harms no one.
    pub fn validate(&self, cluster: &Cluster) -> Result<(), String> {
        let unknown = |what: &str, typed: &str, known: BTreeSet<String>| match &nearest(typed, known, String::as_str)[..]
        {
            [] => Err(format!("there is no {what} \"{typed}\"")),
            near => Err(format!("there is no {what} \"{typed}\"; try {}", either(near))),
        };
        let nodes = || cluster.nodes.values().map(|known| &known.node);
        let pools =
            cluster.node_pools.keys().chain(cluster.azure.pools.keys()).chain(nodes().filter_map(Node::agent_pool));
        let groups =
            cluster.autoscaler.iter().flat_map(|status| &status.groups).map(|group| pool_of_group(&group.name));
        let pools: BTreeSet<String> = pools.map(Name::as_str).chain(groups).map(str::to_owned).collect();
        if let Some(pool) = self.pool.as_ref().filter(|pool| !pools.contains(*pool)) {
            return unknown("pool", pool, pools);
        }

        let Some(zone) = &self.zone else { return Ok(()) };
        let region = cluster.region();
        let in_region =
            |number: &str| region.as_ref().map_or_else(|| number.to_owned(), |region| format!("{region}-{number}"));
        let of_nodes = nodes().map(|node| node.zone().to_owned());
        let zones: BTreeSet<String> = ZONE_NUMBERS.into_iter().map(in_region).chain(of_nodes).collect();
        let is_numbered = (region.is_none() || !zone.contains('-')) && ZONE_NUMBERS.contains(&keys::zone_number(zone));
        if is_numbered || zones.contains(zone) { Ok(()) } else { unknown("zone", zone, zones) }
    }

    pub fn apply(&self, cluster: &mut Cluster) {
        let nodes = || cluster.nodes.values().map(|known| &known.node);
        let had_nodes: BTreeSet<Name> = nodes().filter_map(Node::agent_pool).cloned().collect();
        let has_nodes: BTreeSet<Name> =
            nodes().filter(|node| !self.takes(node)).filter_map(Node::agent_pool).cloned().collect();
        self.cut_zone_off(cluster);
        cluster.nodes.edit().retain(|_, known| !self.is_in_pool(&known.node));

        // A pool that has lost all its nodes lay in that zone, unless Azure lists another for it.
        let elsewhere = cluster.azure.pools.values().filter(|pool| pool.zones.iter().any(|zone| !self.is_zone(zone)));
        let elsewhere: BTreeSet<Name> = elsewhere.map(|pool| pool.name.clone()).collect();
        let is_gone = |pool: &str| {
            Some(pool) == self.pool.as_deref()
                || (had_nodes.contains(pool) && !elsewhere.contains(pool) && !has_nodes.contains(pool))
        };
        cluster.node_pools.retain(|name, _| !is_gone(name));
        cluster
            .azure
            .pools
            .retain(|name, record| !is_gone(name) && (record.zones.is_empty() || elsewhere.contains(name)));
        cluster.azure.pools.values_mut().for_each(|record| record.zones.retain(|zone| !self.is_zone(zone)));
        cluster
            .autoscaler
            .iter_mut()
            .for_each(|status| status.groups.retain(|group| !is_gone(pool_of_group(&group.name))));
        cluster.memory.shapes.retain(|shape| !self.takes(shape));
        cluster.node_claims.edit().retain(|_, claim| {
            !claim.metadata.label(keys::ZONE).is_some_and(|zone| self.is_zone(zone)) || claim.initialized().is_some()
        });
    }

    /// In an outage the nodes stay, unreachable, and their pods are evicted and never finish terminating.
    fn cut_zone_off(&self, cluster: &mut Cluster) {
        let Some(zone) = &self.zone else { return };
        let region = cluster.region().filter(|_| !zone.contains('-'));
        cluster.lost_zone = Some(region.map_or_else(|| zone.clone(), |region| format!("{region}-{zone}")).into());

        let mut lost = BTreeSet::new();
        for node in
            cluster.nodes.edit().values_mut().map(|known| &mut known.node).filter(|node| self.is_zone(node.zone()))
        {
            let unreachable =
                Taint { key: "node.kubernetes.io/unreachable".into(), effect: "NoSchedule".into(), ..Taint::default() };
            node.spec.taints.push(unreachable);
            node.status.conditions.clear();
            lost.insert(node.name().clone());
        }
        // A pod that tolerates every taint would be bound there, and never run.
        cluster
            .nodes
            .edit()
            .iter_mut()
            .filter(|(name, _)| lost.contains(*name))
            .for_each(|(_, known)| known.allocatable = Resources::default());
        cluster.placed.evict_from(&lost);
    }
}
