//! A ResourceClaim cannot be met. The scheduler has the same five words for most of these.

use serde::{Deserialize, Serialize};

use crate::api::{Confidence, Reason};
use crate::engine::devices::allocator::{Outcome, Standing, Way};
use crate::engine::pod::demand::Demand;
use crate::engine::pod::device_claims::ClaimUse;
use crate::engine::pod::history::PodHistory;
use crate::engine::scene::Scene;
use crate::engine::world::World;
use crate::messages::scheduler::missing_device_class;
use crate::name::{Message, Name};
use crate::objects::{Kind, Node};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DeviceFault {
    Missing {
        kind: Kind,
        name: Name,
        meant: Option<Name>,
        is_sure: bool,
    },
    Deleting(Name),
    Full(Name),
    /// It is allocated where the pod cannot go: on this node, or on those that a selector gives.
    Pinned {
        claim: Name,
        node: Option<Name>,
    },
    Scarce {
        class: Name,
        lack: Lack,
    },
    /// A node looks to have the devices, and the scheduler says otherwise.
    Unexplained,
}

/// What is wrong with the best that the nodes have, worst first.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Lack {
    NonePublished,
    Unselected(Message),
    SelectorFails(Message),
    Tainted,
    TooFew {
        wanted: usize,
        most: usize,
    },
    /// Of this many that would do.
    Taken {
        wanted: usize,
        all: usize,
    },
    /// Each request could be met alone.
    NotTogether,
}

impl DeviceFault {
    pub fn reason(&self) -> Reason {
        Reason::DeviceClaimUnsatisfiable
    }

    pub fn confidence(&self) -> Confidence {
        match self {
            Self::Missing { is_sure: false, .. } | Self::Unexplained => Confidence::Suspected,
            _ => Confidence::Derived,
        }
    }

    /// What no node would remove.
    pub fn in_the_claims(world: &World, demand: &Demand, history: &PodHistory) -> Option<Self> {
        let (cluster, devices) = (world.cluster, &demand.devices);
        let missing = |kind: Kind, name: &Name, is_sure: bool| {
            let meant = cluster.optional.meant_by(kind, &kind.key_from(demand.namespace(), name));
            Self::Missing { kind, name: name.clone(), meant, is_sure }
        };
        let said = missing_device_class(history.scheduler_message()).map(Name::from);
        if let Some(class) = said.filter(|class| cluster.optional.device_classes.named(class).is_none()) {
            return Some(missing(Kind::DeviceClass, &class, true));
        }
        // The scheduler judges a pod only once all its claims exist.
        let is_believed = |(kind, name): &&(Kind, Name)| {
            !name.is_empty() && (cluster.sees_all(*kind) || (history.scheduled.is_none() && *kind != Kind::DeviceClass))
        };
        let unknown = devices
            .unknown
            .as_ref()
            .filter(is_believed)
            .map(|(kind, name)| missing(*kind, name, cluster.sees_all(*kind)));
        unknown.or_else(|| {
            devices.claims.iter().find_map(|claim| match claim {
                ClaimUse::Deleting(name) => Some(Self::Deleting(name.clone())),
                ClaimUse::Full(name) => Some(Self::Full(name.clone())),
                _ => None,
            })
        })
    }

    /// For a pod that no node takes.
    pub fn pinned(demand: &Demand) -> Option<Self> {
        demand.devices.claims.iter().find_map(|claim| {
            let ClaimUse::Allocated(claim, Some(nodes)) = claim else { return None };
            let mut fields = nodes.node_selector_terms.iter().flat_map(|term| &term.match_fields);
            Some(Self::Pinned { claim: claim.clone(), node: fields.find_map(|field| field.values.first()).cloned() })
        })
    }

    /// Among the nodes whose labels and taints suit the pod, or among all where none does.
    pub fn on_suitable_nodes(at: &Scene) -> Option<Self> {
        let all = || at.world.nodes.iter().map(|view| view.node);
        let suitable = all().zip(at.node_faults).filter(|(_, faults)| faults.admits());
        let suitable: Vec<&Node> = suitable.map(|(node, _)| node).collect();
        Self::among(at, &if suitable.is_empty() { all().collect() } else { suitable }, Standing::Free)
    }

    /// `None` if one of the nodes has devices of at least this standing.
    pub fn among(at: &Scene, nodes: &[&Node], least: Standing) -> Option<Self> {
        let (world, devices) = (at.world, &at.demand.devices);
        if devices.is_empty() || devices.is_blind || nodes.iter().any(|node| devices.are_on(world, node, least)) {
            return None;
        }
        let requests = devices.requests_on(world.cluster, nodes.first().copied().unwrap_or(&Node::default()));
        let of_request = |ways: &Vec<Way>| {
            let lacks: Option<Vec<(Name, Lack)>> =
                ways.iter().map(|way| Some((class_of(way), Lack::of(world, way, nodes, least)?))).collect();
            lacks?.into_iter().rev().max_by_key(|(_, lack)| lack.nearness())
        };
        let (class, lack) =
            requests.iter().filter_map(of_request).min_by_key(|(_, lack)| lack.nearness()).or_else(|| {
                let way = requests.first()?.first()?;
                Some((class_of(way), Lack::NotTogether))
            })?;
        Some(Self::Scarce { class, lack })
    }

    /// One that fails on any node ends the scheduler's try, although another node has the devices.
    pub fn failing_selector(at: &Scene) -> Option<Self> {
        let inventory = &at.world.devices;
        let tried =
            at.world.nodes.iter().zip(at.node_faults).filter(|(_, faults)| faults.admits()).map(|(view, _)| view);
        tried
            .filter(|view| at.demand.devices.allocate_on(at.world, view.node, Standing::Free) == Outcome::GivenUp)
            .find_map(|view| {
                at.demand.devices.requests_on(at.world.cluster, view.node).iter().flatten().find_map(|way| {
                    way.standings(inventory, &inventory.on(view.node)).into_iter().find_map(|standing| match standing {
                        Standing::SelectorFails(source) => {
                            Some(Self::Scarce { class: class_of(way), lack: Lack::SelectorFails(source.into()) })
                        }
                        _ => None,
                    })
                })
            })
    }

    /// Whether the devices exist, and only other pods' claims are in the way.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Scarce { lack: Lack::Taken { .. } | Lack::NotTogether, .. })
    }
}

fn class_of(way: &Way) -> Name {
    way.class.metadata.name.clone()
}

impl Lack {
    fn of(world: &World, way: &Way, nodes: &[&Node], least: Standing) -> Option<Self> {
        let (mut best, mut all, mut most) = (Standing::OtherClass, 0, 0);
        for node in nodes {
            let standings = way.standings(&world.devices, &world.devices.on(node));
            let count = |least: Standing| standings.iter().filter(|own| **own >= least).count();
            if count(least) >= way.option.wanted().unwrap_or(count(Standing::Tainted).max(1)) {
                return None;
            }
            (all, most) = (all + count(Standing::Taken), most.max(count(Standing::Taken)));
            best = standings.into_iter().fold(best, Standing::max);
        }
        let wanted = way.option.wanted().unwrap_or(most);
        Some(match best {
            Standing::OtherClass => Self::NonePublished,
            Standing::Unselected(source) => Self::Unselected(source.into()),
            Standing::SelectorFails(source) => Self::SelectorFails(source.into()),
            Standing::Tainted => Self::Tainted,
            _ if most < wanted => Self::TooFew { wanted, most },
            _ => Self::Taken { wanted, all },
        })
    }

    fn nearness(&self) -> u8 {
        match self {
            Self::NonePublished => 0,
            Self::Unselected(_) | Self::SelectorFails(_) => 1,
            Self::Tainted | Self::TooFew { .. } => 2,
            Self::Taken { .. } | Self::NotTogether => 3,
        }
    }
}
