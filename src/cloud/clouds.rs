//! Chooses the cloud that answers for a pool.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::account::Sku;
use super::azure::AzureData;
use super::azure::provider::Azure;
use super::catalog::Catalog;
use super::price::Price;
use super::seam::Cloud;
use super::size::Size;
use super::unknown::UnknownCloud;
use crate::name::Name;
use crate::objects::ClassRef;
use crate::scheduling::keys;

/// A catalog, with all that it was made from.
struct Made {
    catalog: Arc<Catalog>,
    skus: Vec<Sku>,
    prices: BTreeMap<Name, BTreeMap<Name, Price>>,
    shown: BTreeMap<Name, Size>,
    region: Option<Name>,
    zones: BTreeSet<Name>,
}

/// The latest catalog, which takes milliseconds to make and seldom changes.
#[derive(Clone, Default)]
pub struct KeptCatalog(Arc<Mutex<Option<Made>>>);

pub struct Clouds<'c> {
    azure: Azure<'c>,
}

impl<'c> Clouds<'c> {
    /// `shown` are the sizes that the cluster's nodes have shown.
    pub fn new(
        data: &'c AzureData,
        shown: &'c BTreeMap<Name, Size>,
        region: Option<Name>,
        cluster_label: Option<&'c Name>,
    ) -> Self {
        Self { azure: Azure { data, shown, region, cluster_label } }
    }

    /// The cloud of the catalog and of the agent pools.
    pub fn home(&self) -> &dyn Cloud {
        &self.azure
    }

    /// Microsoft's examples leave out the group, and mean Azure's.
    pub fn of(&self, class: &ClassRef) -> &dyn Cloud {
        if class.group == keys::AZURE_GROUP || class.group.is_empty() { &self.azure } else { &UnknownCloud }
    }

    /// `zones` are those of the cluster's nodes.
    pub fn catalog(&self, zones: BTreeSet<Name>, kept: &KeptCatalog) -> Arc<Catalog> {
        let (Azure { data, shown, region, .. }, mut kept) = (&self.azure, kept.0.lock());
        kept.take_if(|old| {
            (&old.skus, &old.prices, &old.shown, &old.region, &old.zones)
                != (&data.skus, &data.prices, shown, region, &zones)
        });
        let make = || {
            let (catalog, skus, prices) = (self.azure.catalog(zones.clone()), data.skus.clone(), data.prices.clone());
            Made { catalog: Arc::new(catalog), skus, prices, shown: (*shown).clone(), region: region.clone(), zones }
        };
        kept.get_or_insert_with(make).catalog.clone()
    }
}
