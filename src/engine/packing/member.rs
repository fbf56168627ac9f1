//! One batch as it is being placed.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::replicas::{Batch, MOST_REPLICAS};
use super::shelves::{Domains, Shelves};
use super::site::{NewNode, Room, Site};
use crate::engine::agent;
use crate::engine::karpenter::{Stage, stages};
use crate::engine::pod::demand::Demand;
use crate::engine::pod::recount::{Recount, Watch};
use crate::engine::pod::topology::{Rule, RuleKind};
use crate::engine::pod::volumes::driver_of;
use crate::engine::pool_fit::PoolFit;
use crate::engine::scene::PoolId;
use crate::engine::scheduler::Faults;
use crate::engine::simulation::Simulation;
use crate::engine::world::World;
use crate::name::Name;
use crate::objects::Key;
use crate::scheduling::{Requirement, keys};

/// An agent pool whose new nodes would hold the pod, in some of its zones.
pub(super) struct Grower<'w> {
    pub pool: usize,
    /// One for each zone, and whether it would hold the pod.
    pub templates: Vec<(Site<'w>, bool)>,
}

pub(super) struct Member<'w> {
    pub counts: Recount,
    /// The engine's verdicts without the pod's topology rules, which are all that no other pod can overturn.
    pub lasting: Rc<Simulation>,
    pub stages: Rc<[Stage]>,
    /// The pools that only a ceiling or a topology rule could keep it from, in the order that they are tried.
    pub node_pools: Vec<usize>,
    pub growers: Vec<Grower<'w>>,
    /// The members, with their rules, that count this one's pods.
    pub watchers: Vec<(usize, Watch)>,
    /// A claim that only one pod may use, and that all of these name.
    pub exclusive_claim: Option<Name>,
    /// The CSI driver of each disk that a pod gets for itself.
    drivers: Vec<Name>,
    passed_over: Vec<usize>,

    pub waiting: usize,
    pub on_todays_nodes: usize,
    pub on_new_nodes: usize,
    /// The new nodes that its pods were first on.
    pub nodes: BTreeMap<NewNode, usize>,

    /// The sites that may take a pod, among the first `sites_seen`.
    pub open: Shelves<usize>,
    /// Those that a rule by hostname refused, by the `openness` at that time.
    pub parked: BTreeMap<usize, Vec<usize>>,
    pub sites_seen: usize,
}

/// Whether all that stands in the way is kept in the ledger.
fn is_within_reach(world: &World, fit: &PoolFit) -> bool {
    !fit.is_opaque && fit.causes().all(|cause| cause.is_ceiling() || world.forgiven == Some(cause.reason()))
}

impl<'w> Member<'w> {
    pub fn new(world: &'w World<'w>, batch: &Batch) -> Self {
        let (cluster, mut demand) = (world.cluster, Demand::new(world, batch.shape.clone()));
        demand.volumes.expect(cluster, &batch.new_claims, &demand.terms);
        let topology = std::mem::take(&mut demand.topology);
        let lasting = Rc::new(Simulation::of(world, demand.clone()));
        demand.topology = topology;

        let is_sound = lasting.defect.is_none() && demand.volumes.certain_fault().is_none();
        let (mut node_pools, mut growers) = (Vec::new(), Vec::new());
        for fit in lasting.fits.iter().filter(|fit| is_sound && is_within_reach(world, fit)) {
            match fit.pool {
                PoolId::Karpenter(pool) => node_pools.push(pool),
                PoolId::Agent(pool) => growers.extend(Grower::new(world, &lasting, fit, pool)),
            }
        }
        node_pools.sort_unstable();

        let claims = || {
            let key = |name| Key::new(demand.namespace(), name);
            batch.shape.volume_claims.iter().filter_map(move |name| cluster.volume_claims.get(&key(name)))
        };
        let exclusive = claims().find(|claim| claim.spec.access_modes.iter().any(|mode| mode == "ReadWriteOncePod"));
        let own_claims = claims().map(Box::as_ref).filter(|_| batch.count == 1).chain(&batch.new_claims);
        Self {
            drivers: own_claims.filter_map(|claim| driver_of(cluster, claim)).cloned().collect(),
            waiting: batch.count.min(if exclusive.is_some() { 1 } else { MOST_REPLICAS }),
            exclusive_claim: exclusive.map(|claim| claim.metadata.name.clone()),
            stages: stages(&demand).collect(),
            passed_over: batch.passed_over.clone(),
            counts: Recount::new(demand),
            lasting,
            node_pools,
            growers,
            watchers: Vec::new(),
            on_todays_nodes: 0,
            on_new_nodes: 0,
            nodes: BTreeMap::new(),
            open: Shelves::default(),
            parked: BTreeMap::new(),
            sites_seen: 0,
        }
    }

    pub fn demand(&self) -> &Demand {
        &self.counts.demand
    }

    pub fn placed(&self) -> usize {
        self.on_todays_nodes + self.on_new_nodes
    }

    /// Each with its position.
    pub fn rules(&self, by_hostname: bool) -> impl Iterator<Item = (usize, &Rule)> {
        self.demand()
            .topology
            .rules
            .iter()
            .enumerate()
            .filter(move |(_, rule)| (rule.key == keys::HOSTNAME) == by_hostname)
    }

    /// By labels, taints and volumes.
    pub fn may_use(&self, position: usize, site: &Site) -> bool {
        if let Some(faults) = self.lasting.node_faults.get(position) {
            return *faults == Faults::NONE && self.passed_over.binary_search(&position).is_err();
        }
        let (demand, host) = (self.demand(), site.host());
        host.is_selected_by(demand.spec())
            && !host.repels(demand.spec())
            && demand.volumes.certain_fault().is_none()
            && demand.volumes.needs.iter().all(|need| need.allows(host.labels))
    }

    /// Karpenter reads demands on one label that contradict each other as a demand for no such label.
    pub fn may_mislead_karpenter(&self) -> bool {
        let mut demands = self.stages.iter().flat_map(|stage| stage.requirements.iter());
        demands.any(|(_, wanted)| wanted.listed().is_some_and(<[Name]>::is_empty))
    }

    pub fn fits_in(&self, world: &World, site: &Site, room: &Room) -> bool {
        let has_slot = |driver: &Name| {
            let reported = || world.cluster.csi_nodes.get(site.hostname.as_deref()?)?.attach_limit(driver);
            let slots = reported().or_else(|| world.cloud().disk_slots(driver, site.size(world)?));
            slots.is_none_or(|slots| room.disks + self.drivers.len() <= slots)
        };
        self.demand().requests.fits(&room.free)
            && !self.demand().ports.iter().any(|port| room.ports.iter().any(|held| held.clashes(port)))
            && self.drivers.iter().all(has_slot)
    }

    pub fn take_from(&self, room: &mut Room) {
        room.free.subtract(&self.demand().requests);
        room.ports.extend(self.demand().ports.iter().cloned());
        room.disks += self.drivers.len();
    }

    pub fn domains_of(&self, site: &Site) -> Domains {
        self.rules(false).map(|(_, rule)| Some(Requirement::one_of(site.labels.get(&rule.key).cloned()))).collect()
    }

    /// kube-scheduler's verdict on the sites of one shelf.
    pub fn is_permitted_in(&self, domains: &Domains) -> bool {
        self.rules(false).zip(domains.iter()).all(|((_, rule), domain)| {
            let domain = domain.as_ref().and_then(|domain| domain.named().first());
            rule.preference.is_some() || self.demand().topology.permits(rule, domain, false)
        })
    }

    /// kube-scheduler's verdict by all of the pod's rules. A new node is alone under its hostname.
    pub fn is_permitted_on(&self, site: &Site, is_new: bool) -> bool {
        let topology = &self.demand().topology;
        topology.hard_rules().all(|rule| topology.permits(rule, site.host().label(&rule.key), is_new))
    }

    /// Grows when a rule by hostname may permit a node that it did not.
    pub fn openness(&self) -> usize {
        let of_rule = |(_, rule): (usize, &Rule)| match rule.kind {
            RuleKind::Affinity => rule.counts.len(),
            _ => rule.floor as usize,
        };
        self.rules(true).map(of_rule).sum()
    }
}

impl<'w> Grower<'w> {
    fn new(world: &World, lasting: &Simulation, fit: &PoolFit, position: usize) -> Option<Self> {
        let pool = &world.agent_pools[position];
        if pool.name.is_empty() || pool.is_stopped() || lasting.demand.is_tied_to_nodes() {
            return None;
        }
        let template = |node| {
            let site = Site::in_agent_pool(&pool.name, node);
            let holds = fit.zones.iter().any(|zone| zone == site.zone());
            (site, holds)
        };
        Some(Self {
            pool: position,
            templates: agent::new_nodes(&lasting.scene(world, None), pool).map(template).collect(),
        })
    }
}
