//! The Cluster Autoscaler's part: nodes of an agent pool, added one at a time for the largest pods first.

use foldhash::HashMap;

use super::board::Board;
use super::ledger::{Charges, Ledger, charges_in_agent_pool};
use super::member::{Grower, Member};
use super::site::Site;
use crate::engine::world::World;
use crate::name::Name;
use crate::scheduling::PODS;

/// An agent pool's nodes in one zone, with those that the plan has added.
#[derive(Default)]
struct Zone {
    nodes: usize,
    /// Whether the autoscaler may copy one of them, to see what a new node would hold.
    has_template: bool,
}

/// By the pool's position.
pub(super) struct ScaleSets(Vec<HashMap<Name, Zone>>);

impl<'w> Grower<'w> {
    /// A new node in each zone in which it would take a pod now.
    pub fn taking<'a>(&'a self, member: &'a Member) -> impl Iterator<Item = &'a Site<'w>> {
        self.templates.iter().filter(|(site, holds)| *holds && member.is_permitted_on(site, true)).map(|(site, _)| site)
    }
}

impl ScaleSets {
    pub fn new(world: &World) -> Self {
        let zones = world.agent_pools.iter().map(|pool| {
            let mut zones: HashMap<Name, Zone> = HashMap::default();
            for node in &pool.nodes {
                let zone = zones.entry(world.nodes[*node].zone.into()).or_default();
                zone.nodes += 1;
                zone.has_template |= pool.templates.binary_search(node).is_ok();
            }
            zones
        });
        Self(zones.collect())
    }

    /// What one more node costs, if the autoscaler would see a use for it. With no node to copy, it tries every zone.
    pub fn charges_for(&self, world: &World, grower: &Grower, member: &Member) -> Option<Charges> {
        let (zones, pool) = (&self.0[grower.pool], &world.agent_pools[grower.pool]);
        let sees_all = !pool.is_autoscaled() || !zones.values().any(|zone| zone.has_template);
        let is_seen = |site: &&Site| sees_all || zones.get(site.zone()).is_some_and(|zone| zone.has_template);
        let site = grower.taking(member).find(is_seen)?;
        let of_record = pool.record.as_ref().and_then(|record| record.max_pods);
        let max_pods = of_record.map_or_else(|| site.room.free.get(PODS).units(), i64::from);
        Some(charges_in_agent_pool(world, grower.pool, max_pods))
    }

    pub fn scale_up(&mut self, board: &mut Board, ledger: &mut Ledger) {
        for member in board.order.clone() {
            let mut growers: Vec<usize> = (0..board.members[member].growers.len()).collect();
            loop {
                board.fill(member);
                let (own, world) = (&board.members[member], board.world);
                let affordable = |grower: usize| {
                    let charges = self.charges_for(world, &own.growers[grower], own)?;
                    ledger.bar(world, &charges).is_none().then_some((grower, charges))
                };
                let found = growers.iter().copied().filter(|_| own.waiting > 0).find_map(affordable);
                let Some((grower, charges)) = found else { break };

                ledger.charge(&charges);
                let (site, holds) = self.next_node(&own.growers[grower]);
                let (should_help, waiting) = (*holds && own.is_permitted_on(site, true), own.waiting);
                board.add_site(site.clone());
                board.fill(member);
                if should_help && board.members[member].waiting == waiting {
                    growers.retain(|other| *other != grower);
                }
            }
        }
    }

    /// A scale set evens its zones out, whichever one the pod needs.
    fn next_node<'a, 'w>(&mut self, grower: &'a Grower<'w>) -> &'a (Site<'w>, bool) {
        let zones = &mut self.0[grower.pool];
        let nodes_beside = |(site, _): &&(Site, bool)| zones.get(site.zone()).map_or(0, |zone| zone.nodes);
        let emptiest = grower.templates.iter().min_by_key(nodes_beside);
        let emptiest = emptiest.expect("a pool that would take a pod has a template");
        let zone = zones.entry(emptiest.0.zone().into()).or_default();
        *zone = Zone { nodes: zone.nodes + 1, has_template: true };
        emptiest
    }
}
