//! What Azure's own figures show: quota, the SKU list and subnets.

use std::collections::BTreeSet;

use super::advice::{Advice, Rank};
use super::commands::{list_skus, list_usage};
use super::names::{either_zone, in_region, quota_name, the_pool};
use super::notes::{Notes, Wording};
use crate::cloud::{ClassFilter, Size, SubnetShortage, Usage};
use crate::engine::causes::supply::{NotOffered, NothingOnOffer, QuotaSpent, Withheld};
use crate::engine::scene::Scene;
use crate::phrases::{all_of, either};

pub const SUBNET_ADVICE: &str = "Free addresses in the subnet, or put new nodes in a larger one: a new agent pool, or \
                                 vnetSubnetID in the node class";

impl Wording for QuotaSpent {
    fn summary(&self, at: &Scene) -> String {
        let quota = quota_name(&self.quota.name);
        let (Size { name, vcpus, .. }, left, limit) = (&self.size, self.quota.left(), self.quota.limit);
        format!("{name} needs {vcpus} vCPUs; {quota}{} has {left} of {limit} left", in_region(at))
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        let Usage { name, used, limit } = &self.quota;
        notes.cite_azure(format!("Usage/{name}"), &format!("{used} of {limit} vCPUs in use"));
        if at.node_pool().is_some() && !self.spot && *name != Usage::REGIONAL {
            notes.step(
                "Karpenter drops a size whose family lacks quota without trying it, and its events blame requirements",
            );
        }

        notes.offer(Advice::new(format!("Raise quota {name}")).with(list_usage(at.world)).unless(Rank::More));
        let alternatives = self.alternatives(at);
        if !alternatives.is_empty() {
            notes.advise(format!("Use a family that has quota, such as {}", either(alternatives.iter().take(3))));
        }
    }
}

impl Wording for NotOffered {
    fn summary(&self, at: &Scene) -> String {
        let (sizes, zones, region) = (either(&self.sizes), either_zone(&self.zones), in_region(at));
        match self.why {
            Withheld::NotInList => format!("Azure's SKU list does not offer {sizes}{region} to this subscription"),
            Withheld::RestrictedInRegion => format!("Azure restricts {sizes}{region} for this subscription"),
            Withheld::NotAsSpot => format!("Azure does not offer {sizes} as spot{region}"),
            Withheld::RestrictedInZone => format!("Azure restricts {sizes} in {zones} for this subscription"),
            Withheld::NotInZone => format!("Azure does not offer {sizes} in {zones}"),
        }
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        match self.sizes.iter().find_map(|size| at.cloud().sku(size)) {
            Some(sku) if sku.restricted => {}
            Some(sku) => {
                let (usable, restricted) = (all_of(BTreeSet::from_iter(&sku.zones)), all_of(&sku.restricted_zones));
                notes.cite_azure(
                    format!("ResourceSku/{}", sku.size.name),
                    &format!("Usable in zones {usable}; restricted in {restricted}"),
                );
            }
            None => notes.unknown(format!(
                "A list saved with --size or without --all leaves sizes out: {}",
                list_skus(at.world)
            )),
        }
        notes.advise("Use another size or zone, or ask Azure support for access to this one");
    }
}

impl Wording for SubnetShortage {
    fn summary(&self, at: &Scene) -> String {
        let (name, free, needed) = (self.subnet.name(), self.subnet.free, self.needed);
        format!("Subnet {name} has {free} free addresses, and a new node of {} takes {needed}", the_pool(at))
    }

    fn explain(&self, _: &Scene, notes: &mut Notes) {
        notes.cite_azure(format!("Subnet/{}", self.subnet.name()), &format!("{} addresses free", self.subnet.free));
        notes.fall_back_on(SUBNET_ADVICE);
        if self.needed > 16 {
            notes.step(
                "With Azure CNI and no overlay, a node reserves an address for itself and for each of its maxPods",
            );
            notes.advise("Use a lower maxPods, or move the cluster to Azure CNI Overlay");
        }
    }
}

impl Wording for NothingOnOffer {
    fn summary(&self, at: &Scene) -> String {
        let example = self.example.as_ref().map(|size| format!(", such as {size}")).unwrap_or_default();
        format!(
            "{} allows sizes that fit{example}, but Karpenter finds none on offer: likely quota, a restriction or a \
             recent failure",
            the_pool(at)
        )
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        if let Some(pool) = at.pool_name().filter(|_| self.is_pool_emptied)
            && let Some(note) = at.world.cluster.events.emptied(pool)
        {
            notes.cite("karpenter", format!("NodePool/{pool}"), &note.text, Some(note.first_seen), note.count);
        }
        notes.unknown("Karpenter keeps in memory alone which offerings it avoids after a failure, for up to 23 hours");
        if !at.cloud().knows_quotas() {
            notes.unknown(format!("Quota was not seen: {}", list_usage(at.world)));
            notes.advise_with("Check the vCPU quota of the pool's families", list_usage(at.world));
        }
        if at.world.catalog.listed.is_none() {
            notes.unknown(format!("What the region offers this subscription was not seen: {}", list_skus(at.world)));
        }
        if at.node_pool().is_some_and(|pool| pool.class_filters.contains(&ClassFilter::TrustedLaunch)) {
            notes.step("The node class's security.trustedLaunch also removes every size that does not support it");
        }
        notes.advise("Allow more families and zones in the pool");
    }
}
