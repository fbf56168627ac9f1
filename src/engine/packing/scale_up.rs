//! The Cluster Autoscaler's part: nodes of an agent pool, added one at a time for the largest pods first.

use foldhash::HashMap;

use super::board::Board;
use super::ledger::{Charges, Ledger, charges_in_agent_pool};
use super::member::{Grower, Member};
use super::site::Site;
use crate::engine::world::World;
use crate::name::Name;
use crate::scheduling::PODS;

/// The nodes of each agent pool in each zone.
#[derive(Default)]
pub(super) struct ScaleSets(HashMap<(usize, Name), usize>);

impl Grower<'_> {
    /// What one more node costs, if there is a zone in which it would take a pod now.
    pub fn charges_for(&self, world: &World, member: &Member) -> Option<Charges> {
        let (site, _) = self.templates.iter().find(|(site, holds)| *holds && member.is_permitted_on(site, true))?;
        let of_record = world.agent_pools[self.pool].record.as_ref().and_then(|record| record.max_pods);
        let max_pods = of_record.map_or_else(|| site.room.free.get(PODS).units(), i64::from);
        Some(charges_in_agent_pool(world, self.pool, max_pods))
    }
}

impl ScaleSets {
    pub fn scale_up(&mut self, board: &mut Board, ledger: &mut Ledger) {
        for member in board.order.clone() {
            let mut growers: Vec<usize> = (0..board.members[member].growers.len()).collect();
            loop {
                board.fill(member);
                let (own, world) = (&board.members[member], board.world);
                let affordable = |grower: usize| {
                    let charges = own.growers[grower].charges_for(world, own)?;
                    ledger.bar(world, &charges).is_none().then_some((grower, charges))
                };
                let found = growers.iter().copied().filter(|_| own.waiting > 0).find_map(affordable);
                let Some((grower, charges)) = found else { break };

                ledger.charge(&charges);
                let (site, holds) = self.next_node(world, &own.growers[grower]);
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
    fn next_node<'a, 'w>(&mut self, world: &World, grower: &'a Grower<'w>) -> &'a (Site<'w>, bool) {
        let key = |site: &Site| (grower.pool, site.bought.as_ref().map(|node| node.zone.clone()).unwrap_or_default());
        for (site, _) in &grower.templates {
            let in_zone = |(pool, zone): &(usize, Name)| {
                world.agent_pools[*pool].nodes.iter().filter(|node| *zone == world.nodes[**node].zone).count()
            };
            self.0.entry(key(site)).or_insert_with_key(in_zone);
        }
        let emptiest = grower.templates.iter().min_by_key(|(site, _)| self.0[&key(site)]);
        let emptiest = emptiest.expect("a pool that would take a pod has a template");
        *self.0.entry(key(&emptiest.0)).or_default() += 1;
        emptiest
    }
}
