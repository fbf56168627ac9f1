//! The nodes and pods of a plan, and kube-scheduler's part in it.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::member::Member;
use super::replicas::Batch;
use super::site::Site;
use crate::engine::world::World;
use crate::engine::world::agent_pool::{AgentPool, MOST_PER_POOL};
use crate::engine::world::node_pool::NodePoolModel;
use crate::engine::world::node_view::NodeView;
use crate::messages::autoscaler::Activity;
use crate::objects::NodeClaim;
use crate::scheduling::{CPU, MEMORY};

/// Without room for them, the first new node would double the memory that a large cluster's take.
const USUAL_NEW_NODES: usize = 256;

pub(super) struct Board<'w> {
    pub world: &'w World<'w>,
    pub members: Vec<Member<'w>>,
    /// The members by priority, and then largest first, as both provisioners take them.
    pub order: Vec<usize>,
    /// Today's nodes come first, in the world's order.
    pub sites: Vec<Site<'w>>,
    pub bound: usize,
}

impl<'w> Board<'w> {
    pub fn new<'b>(world: &'w World<'w>, batches: impl Iterator<Item = &'b Batch>) -> Self {
        let mut members: Vec<Member> = batches.map(|batch| Member::new(world, batch)).collect();
        for counted in 0..members.len() {
            let shape = members[counted].demand().shape.clone();
            let of_watcher = |(watcher, member): (usize, &mut Member)| {
                member.counts.watch(world, &shape).into_iter().map(move |watch| (watcher, watch))
            };
            members[counted].watchers = members.iter_mut().enumerate().flat_map(of_watcher).collect();
        }
        let mut order: Vec<usize> = (0..members.len()).collect();
        order.sort_by_key(|member| {
            let demand = members[*member].demand();
            Reverse((demand.spec().priority, demand.requests.get(CPU), demand.requests.get(MEMORY)))
        });

        let mut sites = Vec::with_capacity(world.nodes.len() + USUAL_NEW_NODES);
        sites.extend(world.nodes.iter().map(Site::of_node));
        let mut board = Self { world, members, order, sites, bound: 0 };
        coming_nodes(world).into_iter().for_each(|site| _ = board.add_site(site));
        board
    }

    pub fn add_site(&mut self, mut site: Site<'w>) -> usize {
        // No real hostname has a space.
        site.hostname = Some(Cow::Owned(format!("new {}", self.sites.len()).into()));
        self.members.iter_mut().for_each(|member| member.counts.add_node(&site.host()));
        self.sites.push(site);
        self.sites.len() - 1
    }

    /// Binds a pod where it was planned to go, if the scheduler would.
    pub fn bind_if_allowed(&mut self, member: usize, position: usize) {
        let (own, site) = (&self.members[member], &self.sites[position]);
        let is_selected = !own.may_mislead_karpenter() || own.may_use(position, site);
        if is_selected && own.fits_in(self.world, site, &site.room) && own.is_permitted_on(site, false) {
            self.bind(member, position);
        }
    }

    fn bind(&mut self, member: usize, position: usize) {
        let (own, site) = (&mut self.members[member], &mut self.sites[position]);
        own.take_from(&mut site.room);
        own.waiting -= 1;
        match &site.bought {
            None => own.on_todays_nodes += 1,
            Some(_) if site.pods > 0 => own.on_new_nodes += 1,
            Some(node) => {
                own.on_new_nodes += 1;
                *own.nodes.entry(node.clone()).or_default() += 1;
            }
        }
        site.pods += 1;
        self.bound += 1;
        for watcher in 0..own.watchers.len() {
            let (watcher, watch) = self.members[member].watchers[watcher];
            self.members[watcher].counts.add_pod(watch, &site.host());
        }
    }

    /// Puts each of the member's pods on the first site that takes it.
    pub fn fill(&mut self, member: usize) {
        while self.members[member].waiting > 0 {
            self.open_sites(member);
            let own = &mut self.members[member];
            let Some((domains, position)) = own.open.first(|domains| own.is_permitted_in(domains)) else { return };
            let site = &self.sites[position];
            let has_room = own.fits_in(self.world, site, &site.room);
            if has_room && own.is_permitted_on(site, false) {
                self.bind(member, position);
                continue;
            }
            own.open.remove(&domains, position);
            if has_room {
                own.parked.entry(own.openness()).or_default().push(position);
            }
        }
    }

    /// Pods of one member can make way for another's, by affinity or by spread.
    pub fn fill_all(&mut self) {
        loop {
            let before = self.bound;
            (0..self.order.len()).for_each(|turn| self.fill(self.order[turn]));
            if self.bound == before {
                return;
            }
        }
    }

    fn open_sites(&mut self, member: usize) {
        let own = &mut self.members[member];
        let fits = |position: &usize| {
            let site = &self.sites[*position];
            own.may_use(*position, site) && own.fits_in(self.world, site, &site.room)
        };
        let mut positions: Vec<usize> = (own.sites_seen..self.sites.len()).filter(fits).collect();
        own.sites_seen = self.sites.len();

        let openness = own.openness();
        while let Some(parked) = own.parked.first_entry().filter(|parked| *parked.key() < openness) {
            positions.extend(parked.remove());
        }
        positions.into_iter().for_each(|position| own.open.insert(own.domains_of(&self.sites[position]), position));
    }
}

/// They are launched, and so already count against every ceiling.
fn coming_nodes<'w>(world: &'w World<'w>) -> Vec<Site<'w>> {
    let of_node_pool = |pool: &'w NodePoolModel| {
        let startup_taints = &pool.pool.spec.template.spec.startup_taints;
        let is_closed =
            |view: &NodeView| view.taints.iter().any(|taint| taint.holds_new_node() || startup_taints.contains(taint));
        let has_no_open_node = move |claim: &&NodeClaim| world.node(&claim.status.node_name).is_none_or(is_closed);
        let claims = world.launches.in_flight(pool.name()).filter(has_no_open_node);
        claims.map(move |claim| Site::of_launched_claim(world, pool, claim))
    };
    let mut sites: Vec<Site> = world.node_pools.iter().flat_map(|pool| of_node_pool(pool)).collect();

    let is_growing =
        |pool: &&AgentPool| pool.group_in(Activity::InProgress).is_some() && world.cluster.lost_zone.is_none();
    for pool in world.agent_pools.iter().filter(is_growing) {
        let settled = pool.nodes.len() - pool.unsettled.len();
        let Some(node) = world.new_node_of(pool) else { continue };
        let site = Site { bought: None, ..Site::in_agent_pool(&pool.name, node) };
        sites.extend(std::iter::repeat_n(site, (pool.count().min(MOST_PER_POOL) as usize).saturating_sub(settled)));
    }
    sites
}
