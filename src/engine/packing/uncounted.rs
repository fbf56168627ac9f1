//! What a plan could not take into account.

use std::collections::BTreeSet;

use super::member::Member;
use super::wall::Wall;
use crate::cluster::Sight;
use crate::engine::blind_spots::Unseen;
use crate::engine::world::World;
use crate::name::Name;
use crate::objects::Kind;

pub enum Uncounted {
    Quota,
    /// The quota data has no row for these families.
    Families(BTreeSet<Name>),
    Addresses,
    /// What the region sells to this account.
    Offer,
    NamespaceQuota,
    /// How many pods the devices that it claims are enough for.
    Devices,
    Cluster(Unseen),
}

impl Uncounted {
    pub fn casts_doubt(&self) -> bool {
        !matches!(self, Self::Addresses | Self::Offer)
    }

    /// Whether the wall that was found may not be there. What only narrows the way leaves it standing.
    pub fn may_remove_wall(&self) -> bool {
        matches!(
            self,
            Self::Cluster(
                Unseen::RestOfPod
                    | Unseen::VolumeKind(_)
                    | Unseen::Unreadable { .. }
                    | Unseen::Unsaved(Kind::Node | Kind::NodePool | Kind::ConfigMap)
            )
        )
    }

    pub(super) fn all(world: &World, members: &[Member], wall: Option<&Wall>) -> Vec<Self> {
        let (cluster, cloud, mut found) = (world.cluster, world.cloud(), Vec::new());
        let Some(demand) = members.last().map(Member::demand) else { return found };
        let grows = wall.and_then(Wall::ceiling).is_some() || members.iter().any(|member| member.on_new_nodes > 0);

        if grows {
            let sizes = members.iter().flat_map(|member| member.nodes.keys()).filter_map(|node| cloud.size(&node.size));
            let families = sizes.map(|size| &size.quota_family).filter(|family| cloud.quota(family).is_none());
            let families: BTreeSet<Name> = families.cloned().collect();
            found.extend(match cloud.knows_quotas() {
                true => (!families.is_empty()).then_some(Self::Families(families)),
                false => Some(Self::Quota),
            });
            found.extend(world.subnets_in_use().next().is_none().then_some(Self::Addresses));
            found.extend((world.catalog.listed.is_none() && !world.node_pools.is_empty()).then_some(Self::Offer));
        }
        found.extend((!demand.devices.is_empty()).then_some(Self::Devices));
        found.extend(demand.spec().gang().map(|gang| Self::Cluster(Unseen::Gang(gang.clone()))));
        found.extend(
            matches!(cluster.sight_of(Kind::ResourceQuota), Sight::Unreadable(_)).then_some(Self::NamespaceQuota),
        );

        let has_autoscaler = world.agent_pools.iter().any(|pool| pool.is_autoscaled());
        let matters = |kind: Kind| match kind {
            Kind::Pod => !world.nodes.is_empty(),
            Kind::Node => true,
            Kind::DaemonSet => grows,
            Kind::NodeClass => grows && !world.node_pools.is_empty(),
            Kind::NodePool => wall.is_some() && !has_autoscaler,
            Kind::ConfigMap => wall.is_some() && !world.has_karpenter && cloud.agent_pools().is_empty(),
            _ => false,
        };
        let unseen =
            Kind::ALL.iter().copied().filter(|kind| matters(*kind)).filter_map(|kind| Unseen::of_kind(cluster, kind));
        let of_pod = demand.volumes.unseen.map(Unseen::VolumeKind).into_iter();
        let of_pod = of_pod.chain(demand.spec().truncated.then_some(Unseen::RestOfPod));
        found.extend(unseen.chain(of_pod).chain(cluster.cut_outputs().map(Unseen::CutOutput)).map(Self::Cluster));
        found
    }
}
