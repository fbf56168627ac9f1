//! A zone that is down.

use super::notes::{Notes, Wording};
use crate::engine::causes::zone_down::{Tie, ZoneDown};
use crate::engine::scene::Scene;
use crate::engine::world::outages::Outage;

fn outage_of<'a>(down: &ZoneDown, at: &Scene<'a>) -> Option<&'a Outage> {
    at.world.outages.iter().find(|outage| outage.zone == down.zone)
}

impl Wording for ZoneDown {
    fn summary(&self, at: &Scene) -> String {
        let tie = match &self.tie {
            Tie::Spread => "strict spread still counts it".to_owned(),
            Tie::Affinity => "pod affinity allows no other".to_owned(),
            Tie::Claim(claim) => format!("the disk of claim \"{claim}\" is there"),
            Tie::Selector => "the pod selects only nodes there".to_owned(),
        };
        let nodes = outage_of(self, at).map_or(0, |outage| outage.nodes);
        format!("Zone {} is down: all {nodes} of its nodes are unreachable, and {tie}", self.zone)
    }

    fn explain(&self, at: &Scene, notes: &mut Notes) {
        if let Some(since) = outage_of(self, at).and_then(|outage| outage.since) {
            notes.step(format!("The nodes stopped answering together, from {since:.0}"));
        }
        notes.fall_back_on(match self.tie {
            Tie::Spread => "Let the pods run in the other zones: give the spread rule nodeTaintsPolicy: Honor, or make it ScheduleAnyway",
            Tie::Affinity => "Let the pods run in the other zones: move the pods that they must be near, or make the rule a preference",
            Tie::Claim(_) => "A zonal disk cannot leave its zone: wait, or restore its latest snapshot to a new claim in another zone",
            Tie::Selector => "Let the pods select nodes in another zone as well",
        });
        notes.advise(format!("Add no nodes in {} until Azure Service Health reports it well again", self.zone));
        notes.unknown("Only the nodes show this. Their own network or a stopped scale set would look the same");
    }
}
