//! How pools, zones and regions are named in a sentence.

use crate::cloud::Usage;
use crate::engine::scene::Scene;
use crate::name::Name;
use crate::phrases::either;
use crate::scheduling::keys;

/// `NodePool "default"` or `agent pool "apps"`.
pub fn the_pool(at: &Scene) -> String {
    match at.pool_name() {
        Some(name) if name.is_empty() => "the set of nodes without a pool".to_owned(),
        Some(name) if at.node_pool().is_some() => format!("NodePool \"{name}\""),
        Some(name) => format!("agent pool \"{name}\""),
        None => "the pool".to_owned(),
    }
}

/// Azure's label for no zone is a bare `0`.
pub fn zone_name(zone: &str) -> &str {
    if zone == keys::NO_ZONE || zone.is_empty() { "no zone" } else { zone }
}

pub fn either_zone<'a>(zones: impl IntoIterator<Item = &'a Name>) -> String {
    either(zones.into_iter().map(|zone| zone_name(zone)))
}

/// ` in eastus`, where the region is known.
pub fn in_region(at: &Scene) -> String {
    at.world.catalog.region.as_ref().map(|region| format!(" in {region}")).unwrap_or_default()
}

pub fn quota_name(name: &str) -> String {
    match name {
        Usage::REGIONAL => "the total regional quota".to_owned(),
        Usage::SPOT => "the spot quota".to_owned(),
        family => format!("quota {family}"),
    }
}

pub fn capitalized(sentence: &str) -> String {
    let mut letters = sentence.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}
