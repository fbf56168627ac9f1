//! Why the cloud would supply none of the sizes that suit a pod.

use crate::api::Confidence;
use crate::cloud::Measure;
use crate::engine::causes::Cause;
use crate::engine::causes::launch::LaunchFailing;
use crate::engine::causes::supply::{NotOffered, QuotaSpent, Shortage};
use crate::engine::world::World;
use crate::engine::world::node_pool::{Choice, NodePoolModel};
use crate::engine::world::supply::Supply;
use crate::scheduling::PODS;

pub fn shortage_of(world: &World, pool: &NodePoolModel, choices: &[Choice]) -> Option<Cause> {
    let (catalog, supply, cloud) = (&world.catalog, &world.supply, world.cloud_of(pool));
    let first = choices.first()?;
    let knows_nothing = supply.marks.is_empty() && !cloud.knows_quotas() && catalog.listed.is_none();
    if knows_nothing || !supply.available(catalog, pool.name(), choices).is_clear() {
        let subnet = pool.class.spec.subnet.non_empty().or(cloud.default_subnet())?;
        let max_pods = pool.amount(catalog, first.sizes.minimum()?, PODS, Measure::Capacity).units();
        return cloud.subnet_shortage(subnet, None, max_pods).map(|short| Shortage::Subnet(short).into());
    }

    let is_spot_only = |choice: &Choice| catalog.offerings_in(choice.offerings).all(|(_, offering)| offering.spot);
    let Some(smallest) = catalog.example(&Supply::offered(catalog, choices)) else {
        let (sizes, zones) = (catalog.members(&first.sizes), catalog.zones_of(first.offerings));
        return Some(Shortage::NotOffered(NotOffered::new(cloud, sizes, zones, is_spot_only(first))).into());
    };
    if supply.affordable(catalog, choices).is_clear() {
        let spent = QuotaSpent::find(cloud, smallest, choices.iter().all(is_spot_only))?;
        return Some(Shortage::Quota(spent).into());
    }

    let marks = supply.avoided(pool.name()).filter(|mark| mark.touches(pool.name(), choices));
    let failing = LaunchFailing::new(marks.map(|mark| mark.failure), Confidence::Confirmed)?;
    Some(failing.needing(catalog, choices).into())
}
