//! The devices that one shape of pod needs, and whether a node has them.

use std::borrow::Cow;

use super::device_claims::ClaimUse;
use super::shape::Shape;
use crate::cluster::{Cluster, Sight};
use crate::engine::devices::allocator::{Outcome, Standing, Way, allocate};
use crate::engine::world::World;
use crate::name::Name;
use crate::objects::{DeviceConstraint, DeviceOption, Kind, Node, WantedDevices};
use crate::scheduling::{Quantity, Resources};

/// In one pod. Each is run on every device.
const MOST_SELECTORS: usize = 64;
const CLASS_AS_RESOURCE: &str = "deviceclass.resource.kubernetes.io/";

#[derive(Clone, Default)]
pub struct Devices {
    pub claims: Vec<ClaimUse>,
    /// The plain resources that a DeviceClass serves on a node that does not list them.
    pub served: Vec<(Name, DeviceOption)>,
    /// The first claim, template or class that it names and we do not hold.
    pub unknown: Option<(Kind, Name)>,
    /// Nothing can be said of any node.
    pub is_blind: bool,
}

impl Devices {
    pub fn new(cluster: &Cluster, shape: &Shape, requests: &Resources) -> Self {
        let serving = |(resource, amount): (&str, Quantity)| {
            let is_for_it =
                |name: &Name, own: &Name| *own == resource || resource.strip_prefix(CLASS_AS_RESOURCE) == Some(name);
            let classes = cluster.optional.device_classes.all();
            let classes = classes.filter(|class| is_for_it(&class.metadata.name, &class.spec.extended_resource_name));
            let device_class_name =
                classes.max_by_key(|class| class.metadata.creation_timestamp)?.metadata.name.clone();
            Some((
                resource.into(),
                DeviceOption { device_class_name, count: amount.units() as usize, ..DeviceOption::default() },
            ))
        };
        let served =
            requests.iter().filter(|(resource, _)| Resources::is_extended(resource)).filter_map(serving).collect();
        let mut devices = Self { claims: shape.device_claims.clone(), served, ..Self::default() };

        let of_claims = devices.claims.iter().find_map(|claim| match claim {
            ClaimUse::Unknown(kind, name) => Some((*kind, name.clone())),
            _ => None,
        });
        let options = || devices.wanted().flat_map(|wanted| &wanted.requests).flat_map(|request| request.options());
        let selectors: usize = options().map(|option| option.selectors.len()).sum();
        let class = options()
            .map(|option| &option.device_class_name)
            .find(|name| cluster.optional.device_classes.named(name).is_none());
        devices.unknown = of_claims.or(class.map(|name| (Kind::DeviceClass, name.clone())));

        // Saved files show that there are no slices only by holding none.
        let lacks_slices = !cluster.sees_all(Kind::DeviceSlice) && !cluster.may_have_unsaved(Kind::DeviceSlice);
        let is_in_doubt = |(kind, name): &(Kind, Name)| name.is_empty() || !cluster.sees_all(*kind);
        devices.is_blind = lacks_slices
            || selectors > MOST_SELECTORS
            || matches!(cluster.sight_of(Kind::DeviceClaim), Sight::Unreadable(_))
            || devices.unknown.as_ref().is_some_and(is_in_doubt);
        devices
    }

    pub fn is_empty(&self) -> bool {
        self.claims.is_empty() && self.served.is_empty()
    }

    fn wanted(&self) -> impl Iterator<Item = &WantedDevices> {
        self.claims.iter().filter_map(|claim| if let ClaimUse::Wanted(wanted) = claim { Some(&**wanted) } else { None })
    }

    fn served_on(&self, node: &Node) -> impl Iterator<Item = &(Name, DeviceOption)> {
        let is_unlisted =
            |resource: &Name| node.status.allocatable.get(resource).is_none_or(|own| *own == Quantity::ZERO);
        self.served.iter().filter(move |(resource, _)| is_unlisted(resource))
    }

    /// Without what a DeviceClass serves on this node.
    pub fn plain_requests<'a>(&self, requests: &'a Resources, node: &Node) -> Cow<'a, Resources> {
        let mut plain = Cow::Borrowed(requests);
        self.served_on(node).for_each(|(resource, _)| plain.to_mut().set(resource, Quantity::ZERO));
        plain
    }

    /// For each request that is yet to be met on this node, its ways.
    pub fn requests_on<'a>(&'a self, cluster: &'a Cluster, node: &Node) -> Vec<Vec<Way<'a>>> {
        let way = |option: &'a DeviceOption, constraints| {
            Some(Way { option, class: cluster.optional.device_classes.named(&option.device_class_name)?, constraints })
        };
        let (mut requests, mut numbered) = (Vec::new(), 0);
        for wanted in self.wanted() {
            for request in wanted.requests.iter().filter(|request| !request.options().is_empty()) {
                let of_option = |option: &'a DeviceOption| {
                    let names_it = |name: &Name| {
                        *name == request.name || name.split_once('/') == Some((&request.name, &option.name))
                    };
                    let binds = |(_, own): &(usize, &DeviceConstraint)| {
                        !own.match_attribute.is_empty()
                            && (own.requests.is_empty() || own.requests.iter().any(names_it))
                    };
                    way(option, (numbered..).zip(&wanted.constraints).filter(binds).collect())
                };
                requests.push(request.options().iter().filter_map(of_option).collect());
            }
            numbered += wanted.constraints.len();
        }
        requests.extend(self.served_on(node).map(|(_, option)| Vec::from_iter(way(option, Vec::new()))));
        requests
    }

    /// `least` is the standing that a device needs.
    pub fn are_on(&self, world: &World, node: &Node, least: Standing) -> bool {
        self.allocate_on(world, node, least) == Outcome::Met
    }

    pub fn allocate_on(&self, world: &World, node: &Node, least: Standing) -> Outcome {
        let allows = |claim: &ClaimUse| match claim {
            ClaimUse::Allocated(_, nodes) => nodes.as_ref().is_none_or(|nodes| node.is_in(nodes)),
            ClaimUse::Deleting(_) | ClaimUse::Full(_) => false,
            ClaimUse::Wanted(_) | ClaimUse::Unknown(..) => true,
        };
        match self.claims.iter().all(allows) {
            true if self.is_empty() || self.is_blind => Outcome::Met,
            true if self.unknown.is_none() => {
                allocate(&world.devices, &self.requests_on(world.cluster, node), &world.devices.on(node), least)
            }
            _ => Outcome::Unmet,
        }
    }
}
