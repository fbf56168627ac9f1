//! What the cloud's own figures show before any launch is tried, and what is left to say without them.

use serde::{Deserialize, Serialize};

use crate::api::Reason;
use crate::cloud::{Cloud, Size, SubnetShortage, Usage};
use crate::engine::scene::Scene;
use crate::name::Name;
use crate::scheduling::Requirement;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Shortage {
    Quota(Box<QuotaSpent>),
    NotOffered(NotOffered),
    Subnet(SubnetShortage),
    NothingOnOffer(NothingOnOffer),
}

impl Shortage {
    pub fn reason(&self) -> Reason {
        match self {
            Self::Quota(_) => Reason::QuotaExceeded,
            Self::NotOffered(_) => Reason::SkuNotAvailable,
            Self::Subnet(_) => Reason::SubnetFull,
            Self::NothingOnOffer(_) => Reason::OfferingsUnavailable,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct QuotaSpent {
    pub size: Size,
    pub spot: bool,
    pub quota: Usage,
}

impl QuotaSpent {
    pub fn find(cloud: &dyn Cloud, size: &Size, spot: bool) -> Option<Box<Self>> {
        cloud.spent_quota(size, spot).map(|quota| Box::new(Self { size: size.clone(), spot, quota: quota.clone() }))
    }

    /// Sizes as large as this one, in families whose quota has room.
    pub fn alternatives<'a>(&self, at: &Scene<'a>) -> Vec<&'a Name> {
        let (catalog, cloud, own) = (&at.world.catalog, at.cloud(), &self.size);
        let is_alike = |size: &Size| {
            (size.vcpus, size.arm, size.gpus) == (own.vcpus, own.arm, own.gpus) && size.memory_mib >= own.memory_mib
        };
        let has_room =
            |size: &Size| cloud.quota(&size.quota_family).is_some() && cloud.spent_quota(size, self.spot).is_none();
        let current = catalog.current(catalog.listed.as_ref().unwrap_or(&catalog.all));
        current
            .ones()
            .map(|size| &catalog.sizes[size])
            .filter(|size| is_alike(size) && has_room(size))
            .map(|size| &size.name)
            .collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NotOffered {
    pub sizes: Vec<Name>,
    pub zones: Vec<Name>,
    pub why: Withheld,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Withheld {
    NotInList,
    RestrictedInRegion,
    NotAsSpot,
    RestrictedInZone,
    NotInZone,
}

impl NotOffered {
    pub fn new<'a>(
        cloud: &dyn Cloud,
        sizes: impl IntoIterator<Item = &'a Size>,
        zones: impl IntoIterator<Item = &'a Name>,
        spot_only: bool,
    ) -> Self {
        let sizes: Vec<Name> = sizes.into_iter().take(8).map(|size| size.name.clone()).collect();
        let zones = Requirement::one_of(zones.into_iter().cloned()).named().to_vec();
        let why = match sizes.iter().find_map(|size| cloud.sku(size)) {
            None => Withheld::NotInList,
            Some(sku) if sku.restricted => Withheld::RestrictedInRegion,
            Some(sku) if spot_only && !sku.spot => Withheld::NotAsSpot,
            Some(sku) if zones.iter().any(|zone| sku.is_restricted_in(zone)) => Withheld::RestrictedInZone,
            Some(_) => Withheld::NotInZone,
        };
        Self { sizes, zones, why }
    }
}

/// Suitable sizes exist, Karpenter finds none, and nothing that we can see says why.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NothingOnOffer {
    pub example: Option<Name>,
    /// Karpenter says that the whole pool has nothing.
    pub is_pool_emptied: bool,
}
