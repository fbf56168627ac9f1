//! A node in a plan: one of today's, one that is on its way, or a new one.

use std::borrow::Cow;

use internment::ArcIntern;

use crate::cloud::{LabelValue, Measure, Offering, Size};
use crate::cluster::Load;
use crate::engine::pod::recount::Host;
use crate::engine::world::World;
use crate::engine::world::daemons::EmptyNode;
use crate::engine::world::node_pool::NodePoolModel;
use crate::engine::world::node_view::NodeView;
use crate::name::Name;
use crate::objects::{HostPort, NodeClaim};
use crate::scheduling::{CPU, Labels, MEMORY, PODS, Requirement, Requirements, Resources, STORAGE, Taint, keys};

/// What is bought.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NewNode {
    pub pool: Name,
    pub size: Name,
    pub zone: Name,
}

#[derive(Clone)]
pub(super) struct Room {
    pub free: Resources,
    pub ports: Vec<HostPort>,
    /// Attached volumes.
    pub disks: usize,
}

#[derive(Clone)]
pub(super) struct Site<'w> {
    pub hostname: Option<Cow<'w, Name>>,
    pub labels: Cow<'w, ArcIntern<Labels>>,
    pub taints: Cow<'w, [Taint]>,
    pub room: Room,
    /// Set where the plan adds it.
    pub bought: Option<NewNode>,
    /// Of the plan's pods.
    pub pods: usize,
}

impl Room {
    fn new(mut allocatable: Resources, load: &Load) -> Self {
        allocatable.subtract(&load.requested);
        let ports = load.pods.iter().flat_map(|pod| &pod.ports).cloned().collect();
        Self { free: allocatable, ports, disks: load.mounts }
    }
}

impl<'w> Site<'w> {
    fn new(labels: ArcIntern<Labels>, taints: impl Into<Cow<'w, [Taint]>>, room: Room) -> Self {
        let hostname = labels.get(keys::HOSTNAME).cloned().map(Cow::Owned);
        Self { hostname, labels: Cow::Owned(labels), taints: taints.into(), room, bought: None, pods: 0 }
    }

    /// The engine has judged the ports that are held on it today.
    pub fn of_node(view: &'w NodeView<'w>) -> Self {
        let room = Room { free: view.free.clone(), ports: Vec::new(), disks: view.mounts };
        let (hostname, labels) = (view.hostname.map(Cow::Borrowed), Cow::Borrowed(&view.node.metadata.labels));
        Self { hostname, labels, taints: Cow::Borrowed(&view.taints), room, bought: None, pods: 0 }
    }

    pub fn of_launched_claim(world: &World, pool: &'w NodePoolModel, claim: &NodeClaim) -> Self {
        let daemons = world.daemons.load_on(&claim.metadata.labels, pool.taints());
        let room = Room::new((&claim.status.allocatable).into(), &daemons);
        Self::new(claim.metadata.labels.clone(), pool.taints(), room)
    }

    pub fn in_agent_pool(pool: &Name, node: EmptyNode) -> Self {
        let size = node.sample.size().cloned().unwrap_or_default();
        Self {
            bought: Some(NewNode { pool: pool.clone(), size, zone: node.sample.zone().into() }),
            ..Self::new(node.sample.metadata.labels.clone(), node.taints, Room::new(node.allocatable, &node.daemons))
        }
    }

    /// `changed` is what its claim requires beyond the pool, and `resources` are those that any pod asks for.
    pub fn in_node_pool(
        world: &World,
        pool: &'w NodePoolModel,
        (size, offering): (usize, &Offering),
        changed: &Requirements,
        resources: &Resources,
    ) -> Self {
        let (catalog, mut allocatable) = (&world.catalog, Resources::default());
        for resource in resources.iter().map(|(resource, _)| resource).chain([CPU, MEMORY, PODS, STORAGE]) {
            allocatable.set(resource, pool.amount(catalog, size, resource, Measure::Allocatable));
        }
        let labels = labels_of(world, pool, size, offering, changed);
        let (zone, name) = (labels[keys::ZONE].clone(), catalog.sizes[size].name.clone());
        let daemons = world.daemons.load_on(&labels, pool.taints());
        Self {
            bought: Some(NewNode { pool: pool.name().clone(), size: name, zone }),
            ..Self::new(ArcIntern::new(labels), pool.taints(), Room::new(allocatable, &daemons))
        }
    }

    pub fn host(&self) -> Host<'_> {
        Host { hostname: self.hostname.as_deref(), labels: &self.labels, taints: &self.taints }
    }

    /// Of a node that the plan adds.
    pub fn zone(&self) -> &str {
        self.bought.as_ref().map_or("", |node| &node.zone)
    }

    pub fn size<'a>(&self, world: &'a World) -> Option<&'a Size> {
        let name = self.labels.get(keys::INSTANCE_TYPE)?;
        world.catalog.size(name).or_else(|| world.cloud().size(name))
    }

    /// As Karpenter reads a term.
    pub fn meets(&self, requirements: &Requirements) -> bool {
        let host = self.host();
        requirements
            .iter()
            .all(|(key, wanted)| host.label(key).map_or(wanted.allows_absence(), |own| wanted.allows(own)))
    }
}

fn labels_of(world: &World, pool: &NodePoolModel, size: usize, offering: &Offering, changed: &Requirements) -> Labels {
    let required = pool.given.clone().with(&pool.requirements).with(changed);
    let is_left_out = |key: &Name, wanted: &Requirement| keys::is_well_known(key) && wanted.listed().is_none();
    let chosen = required.iter().filter(|(key, wanted)| !is_left_out(key, wanted));
    let mut labels: Labels = chosen.filter_map(|(key, wanted)| Some((key.clone(), wanted.any_value()?))).collect();

    for (key, value) in world.catalog.labels_of(size) {
        match value {
            LabelValue::Is(value) => drop(labels.insert(key.into(), value.into())),
            LabelValue::Absent => drop(labels.remove(key)),
            LabelValue::Unknown => {}
        }
    }
    for key in keys::OF_OFFERINGS {
        // With no known region, any zone that is asked for may exist.
        if key != keys::ZONE || world.catalog.region.is_some() || !labels.contains_key(key) {
            labels.insert(key.into(), offering.label(key).into());
        }
    }
    for alias in keys::ALIASES {
        let value = labels.get(keys::canonical(alias)).cloned();
        let in_no_zone = alias == keys::DISK_ZONE && value.as_ref().is_some_and(|zone| *zone == keys::NO_ZONE);
        labels.extend(value.map(|value| (alias.into(), if in_no_zone { Name::default() } else { value })));
    }
    labels.insert(keys::HOSTNAME.into(), "new".into());
    labels
}
