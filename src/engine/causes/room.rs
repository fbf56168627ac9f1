//! Even an empty node would not hold the pod: too little of a resource, or a host port that a DaemonSet has.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::api::Reason;
use crate::cloud::{Catalog, Measure, SizeSet};
use crate::cluster::Load;
use crate::engine::pod::demand::Demand;
use crate::engine::world::daemons::{Daemon, Daemons, EmptyNode};
use crate::engine::world::node_pool::{DaemonGroup, NodePoolModel};
use crate::name::Name;
use crate::objects::HostPort;
use crate::scheduling::{CPU, MEMORY, PODS, Quantity, Resources, STORAGE};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TooLarge {
    pub shortfall: Option<Shortfall>,
    /// The other resources that are short too.
    pub further: Vec<Shortfall>,
    /// An extended resource that no size has at all.
    pub not_offered: Option<Name>,
    /// Sizes that the pool names and the catalog lacks.
    pub unlisted: Vec<Name>,
}

/// The resource that ran out, on the size that has the most of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shortfall {
    pub resource: Name,
    pub need: Quantity,
    pub size: Option<Name>,
    pub allocatable: Quantity,
    pub daemons: Quantity,
    /// Larger sizes exist, and lack this other resource.
    pub among_those_with: Option<Name>,
}

impl Shortfall {
    /// The DaemonSet that takes most of the node, where the pod would fit without it.
    pub fn hog<'a>(&self, daemons: &'a Daemons) -> Option<&'a Daemon> {
        let share = |daemon: &&Daemon| daemon.footprint.requests.get(&self.resource);
        let hog = daemons.iter().filter(|daemon| share(daemon) <= self.daemons).max_by_key(share)?;
        let fits_without = self.need + self.daemons - share(&hog) <= self.allocatable;
        (share(&hog) * 2 > self.allocatable && fits_without).then_some(hog)
    }

    pub fn room(&self) -> Quantity {
        (self.allocatable - self.daemons).max(Quantity::ZERO)
    }
}

impl TooLarge {
    pub fn on_node_pool(
        catalog: &Catalog,
        requests: &Resources,
        pool: &NodePoolModel,
        sizes: &SizeSet,
        unlisted: Vec<Name>,
    ) -> Box<Self> {
        let mut extended =
            requests.iter().map(|(resource, _)| resource).filter(|resource| Resources::is_extended(resource));
        let not_offered = extended.find(|resource| sizes_with_any(catalog, pool, resource).is_disjoint(sizes));
        let mut shortfalls = shortfalls_among(catalog, requests, pool, sizes).into_iter();
        Box::new(Self {
            shortfall: shortfalls.next(),
            further: shortfalls.collect(),
            not_offered: not_offered.map(Name::from),
            unlisted,
        })
    }

    pub fn on_node(requests: &Resources, node: &EmptyNode) -> Option<Box<Self>> {
        let is_absent =
            |resource: &str| Resources::is_extended(resource) && node.allocatable.get(resource) == Quantity::ZERO;
        let mut lacking: Vec<&str> = requests.exceeding(&node.room()).collect();
        lacking.sort_by_key(|resource| !is_absent(resource));
        let shortfall = |resource: &str| Shortfall {
            resource: resource.into(),
            need: requests.get(resource),
            size: node.sample.size().cloned(),
            allocatable: node.allocatable.get(resource),
            daemons: node.daemons.requested.get(resource),
            among_those_with: None,
        };
        let (first, further) = lacking.split_first()?;
        Some(Box::new(Self {
            shortfall: Some(shortfall(first)),
            further: further.iter().map(|resource| shortfall(resource)).collect(),
            not_offered: is_absent(first).then(|| Name::from(*first)),
            unlisted: Vec::new(),
        }))
    }

    pub fn reason(&self) -> Reason {
        if self.not_offered.is_some() { Reason::ResourceNotOffered } else { Reason::PodTooLarge }
    }

    /// The request, in thousandths of the room that there is.
    pub fn excess(&self) -> usize {
        self.shortfall
            .as_ref()
            .map_or(0, |short| (short.need * 1000).times_holding(short.room().max(Quantity::millis(1))))
    }
}

fn sizes_with_any<'a>(catalog: &'a Catalog, pool: &NodePoolModel, resource: &str) -> Cow<'a, SizeSet> {
    pool.sizes_with(catalog, resource, Measure::Allocatable, Quantity::millis(1))
}

fn shortfalls_among(catalog: &Catalog, requests: &Resources, pool: &NodePoolModel, sizes: &SizeSet) -> Vec<Shortfall> {
    let short_of = |resource: &str, sizes: &SizeSet| {
        let (size, need) = (roomiest(catalog, pool, sizes, resource)?, requests.get(resource));
        (pool.room(catalog, size, resource) < need).then(|| Shortfall {
            resource: resource.into(),
            need,
            size: Some(catalog.sizes[size].name.clone()),
            allocatable: pool.amount(catalog, size, resource, Measure::Allocatable),
            daemons: pool.daemons_on(size).requested.get(resource),
            among_those_with: None,
        })
    };
    let mut found: Vec<Shortfall> = requests.iter().filter_map(|(resource, _)| short_of(resource, sizes)).collect();
    if found.is_empty() {
        let mut of_daemons = pool.daemon_groups.iter().flat_map(|group| group.load.requested.iter());
        found.extend(of_daemons.find_map(|(resource, _)| short_of(resource, sizes)));
    }
    if !found.is_empty() {
        return found;
    }

    // Each resource alone is to be had, and no size has them all.
    let (mut held, mut last_held) = (Resources::default(), None);
    for (resource, amount) in requests.iter() {
        if let Some(shortfall) = short_of(resource, &pool.sizes_holding(catalog, &held, sizes)) {
            return vec![Shortfall { among_those_with: last_held, ..shortfall }];
        }
        held.set(resource, amount);
        if resource != PODS {
            last_held = Some(resource.into());
        }
    }
    Vec::new()
}

/// The size that has the most of a resource left beside its DaemonSets.
fn roomiest(catalog: &Catalog, pool: &NodePoolModel, sizes: &SizeSet, resource: &str) -> Option<usize> {
    let in_group = |group: &DaemonGroup| {
        let mut members = sizes.intersection(&group.sizes);
        match resource {
            CPU | PODS | STORAGE => members.next_back(),
            MEMORY => members.max_by_key(|size| catalog.sizes[*size].memory_mib),
            _ if sizes_with_any(catalog, pool, resource).is_disjoint(sizes) => members.next_back(),
            _ => members.max_by_key(|size| pool.amount(catalog, *size, resource, Measure::Allocatable)),
        }
    };
    pool.daemon_groups.iter().filter_map(in_group).max_by_key(|size| pool.room(catalog, *size, resource))
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PortHeld {
    pub port: HostPort,
    pub namespace: Name,
    pub daemon_set: Name,
}

impl PortHeld {
    pub fn find(demand: &Demand, daemons: &Load) -> Option<Self> {
        demand.ports.iter().find_map(|port| {
            let holder = daemons.pods.iter().find(|daemon| daemon.ports.iter().any(|held| held.clashes(port)))?;
            Some(Self {
                port: port.clone(),
                namespace: holder.namespace.clone(),
                daemon_set: holder.daemon_set.clone()?,
            })
        })
    }

    pub fn reason(&self) -> Reason {
        Reason::HostPortConflict
    }
}
