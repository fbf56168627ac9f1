//! The sizes and offerings of a region: from Azure's SKU list where we have it, else from the built-in table.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::data::AzureData;
use super::prices;
use super::table::built_in;
use crate::cloud::account::Sku;
use crate::cloud::catalog::{Catalog, Inventory, Offering, Offerings};
use crate::cloud::price::{Price, PriceSource};
use crate::cloud::size::Size;
use crate::name::Name;
use crate::scheduling::keys;

/// `shown` are the sizes that the cluster's nodes have shown, and `zones` the zones of those nodes.
pub(super) fn catalog(
    azure: &AzureData,
    shown: &BTreeMap<Name, Size>,
    region: Option<Name>,
    zones: BTreeSet<Name>,
) -> Catalog {
    let in_region = |sku: &&Sku| region.as_ref().is_none_or(|region| sku.location == *region);
    let skus: HashMap<&Name, &Sku> = azure.skus.iter().filter(in_region).map(|sku| (&sku.size.name, sku)).collect();
    let sku_of = |size: &Size| skus.get(&size.name).filter(|sku| !sku.restricted);
    let is_listed = |size: &Size| sku_of(size).is_some();
    let is_sold = |size: &Size, offering: &Offering| {
        skus.is_empty()
            || sku_of(size).is_some_and(|sku| sku.is_sold_in(&offering.zone) && (sku.spot || !offering.spot))
    };
    let in_zone = |zone: Name| [false, true].map(|spot| Offering { zone: zone.clone(), spot });
    // The provider too goes by eastus in a region that it has no prices for.
    let has_prices = |region: &&Name| azure.prices.contains_key(*region) || prices::in_region(region).is_some();
    let priced_as = region.as_ref().filter(has_prices).map_or("eastus", Name::as_str).to_owned();
    Catalog::new(Inventory {
        price: &|size| list_price(azure, &priced_as, &size.name).map(|(price, _)| price),
        life: Size::life,
        sizes: merge_sizes(shown, &skus),
        offerings: zones_of(region.as_ref(), zones, &skus).flat_map(in_zone).collect(),
        is_listed: if skus.is_empty() { None } else { Some(&is_listed) },
        is_sold: &is_sold,
        labels: Size::labels,
        amount: Size::amount,
        region,
    })
}

pub(super) fn list_price(azure: &AzureData, region: &str, size: &str) -> Option<(Price, PriceSource)> {
    let given = azure.prices.get(region).and_then(|prices| prices.get(size)).map(|price| (*price, PriceSource::Given));
    given.or_else(|| Some((*prices::in_region(region)?.get(size)?, PriceSource::BuiltIn(prices::date()))))
}

/// Azure's figures win over the built-in ones, and nodes add what neither has.
fn merge_sizes(shown: &BTreeMap<Name, Size>, skus: &HashMap<&Name, &Sku>) -> Vec<Size> {
    let published = built_in().iter().chain(skus.values().map(|sku| &sku.size));
    let mut by_name: HashMap<Name, Size> = published.map(|size| (size.name.clone(), size.clone())).collect();
    for seen in shown.values() {
        let size = by_name.entry(seen.name.clone()).or_insert_with(|| seen.clone());
        size.reported_allocatable_memory = seen.reported_allocatable_memory;
        size.accelerated_networking = size.accelerated_networking.or(seen.accelerated_networking);
        size.ephemeral_os_gb = size.ephemeral_os_gb.or(seen.ephemeral_os_gb);
    }
    let mut sizes: Vec<Size> = by_name.into_values().filter(Size::suits_karpenter).collect();
    sizes.sort_unstable_by(|a, b| (a.vcpus, a.memory_mib, &a.name).cmp(&(b.vcpus, b.memory_mib, &b.name)));
    sizes
}

/// Without a SKU list the region is taken to have three zones, beside any that its nodes are in.
fn zones_of(
    region: Option<&Name>,
    mut zones: BTreeSet<Name>,
    skus: &HashMap<&Name, &Sku>,
) -> impl Iterator<Item = Name> + use<> {
    let listed = skus.values().flat_map(|sku| sku.zones.iter().chain(&sku.restricted_zones)).map(Name::as_str);
    let numbers: BTreeSet<&str> = if skus.is_empty() { ["1", "2", "3"].into() } else { listed.collect() };
    zones.extend(
        region.into_iter().flat_map(|region| numbers.iter().map(move |number| format!("{region}-{number}").into())),
    );
    zones.remove(keys::NO_ZONE);
    zones.into_iter().take(Offerings::BITS as usize / 2 - 1).chain([keys::NO_ZONE.into()])
}
