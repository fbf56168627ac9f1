//! A NodePool's limits leave no room for any size that would hold the pod.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use crate::api::Reason;
use crate::cloud::{Catalog, SizeSet};
use crate::engine::world::node_pool::NodePoolModel;
use crate::name::Name;
use crate::scheduling::{MEMORY, Quantity, Resources};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LimitReached {
    pub resource: Name,
    /// The smallest size that would hold the pod and that this limit excludes.
    pub smallest: Option<Name>,
}

impl LimitReached {
    /// The limit that excludes the most of these sizes.
    pub fn find(catalog: &Catalog, pool: &NodePoolModel, sizes: &SizeSet) -> Option<Self> {
        let limits = pool.pool.spec.limits.keys().map(|resource| (resource, pool.over_limit(catalog, resource)));
        let (resource, over) = limits.min_by_key(|(_, over)| Reverse(sizes.intersection_count(over)))?;

        let mut excluded = sizes & &over;
        if resource == MEMORY {
            let memory = |size: usize| pool.cost_to_limit(catalog, size, resource);
            let least = catalog.likely_sold(&excluded).ones().map(memory).min();
            (0..catalog.sizes.len()).filter(|size| Some(memory(*size)) != least).for_each(|size| excluded.remove(size));
        }
        Some(Self { resource: resource.clone(), smallest: catalog.example(&excluded).map(|size| size.name.clone()) })
    }

    /// Without sizes to go by, a limit is sure to stop a launch only if it is passed, or spent and the node needs more.
    pub fn used_up(pool: &NodePoolModel, requests: &Resources) -> Option<Self> {
        let stops = |resource: &&Name| {
            let is_needed =
                **resource == "nodes" || !Resources::is_extended(resource) || requests.get(resource) > Quantity::ZERO;
            let left = pool.left_of_limit(resource);
            left < Quantity::ZERO || (left == Quantity::ZERO && is_needed)
        };
        let resource = pool.pool.spec.limits.keys().find(stops)?;
        Some(Self { resource: resource.clone(), smallest: None })
    }

    pub fn reason(&self) -> Reason {
        Reason::NodePoolLimitReached
    }

    pub fn size(&self, catalog: &Catalog) -> Option<usize> {
        catalog.position(self.smallest.as_ref()?)
    }
}
