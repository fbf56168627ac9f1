//! For a pod that lacks room, on a node or in the cloud.

use std::collections::BTreeSet;

use super::{Candidates, PoolWrite};
use crate::api::Reason;
use crate::cloud::NVIDIA_GPU;
use crate::engine::causes::agent_pool::Crowded;
use crate::engine::causes::room::{Shortfall, TooLarge};
use crate::engine::fixes::edit::{Edit, Step};
use crate::engine::fixes::like_sizes::one_more_size;
use crate::engine::fixes::new_pools;
use crate::engine::fixes::platform::ClassEdit;
use crate::engine::fixes::slips::daemons_wrong_unit;
use crate::engine::fixes::workload::PodEdit;
use crate::engine::scheduler::Faults;
use crate::messages::scheduler::Filter;
use crate::name::Name;
use crate::objects::PodSpec;
use crate::scheduling::{PODS, Quantity, Requirement, STORAGE, keys};

const MOST_UNCORDONED: usize = 10;

impl Candidates<'_> {
    pub(super) fn trim_request(&mut self, resource: &str, room: Quantity) {
        self.all.extend(trimming(self.at.demand.spec(), &resource.into(), room).map(|edit| Step::Weaken.by(edit)));
    }

    /// As few as would hold the pods.
    pub(super) fn uncordon(&mut self, mut waiting: usize) {
        let (at, mut names) = (self.at, Vec::new());
        let nodes = at.world.nodes.iter().zip(at.node_faults);
        for (view, _) in nodes.filter(|(view, faults)| view.is_cordoned && **faults == Faults::of(&[Filter::Cordoned]))
        {
            let room = at.demand.requests.iter().map(|(resource, need)| view.free.get(resource).times_holding(need));
            if waiting > 0 && names.len() < MOST_UNCORDONED {
                names.push(view.node.name().clone());
                waiting = waiting.saturating_sub(if at.demand.topology.hard_rules().count() > 0 {
                    1
                } else {
                    room.min().unwrap_or(1)
                });
            }
        }
        self.all.extend((!names.is_empty()).then(|| Step::UseWhatIsThere.by(Edit::Uncordon(names))));
    }

    pub(super) fn for_too_large(&mut self, too_large: &TooLarge) {
        let at = self.at;
        match (too_large.not_offered.as_deref(), &too_large.shortfall) {
            (Some(NVIDIA_GPU), _) => {
                let lacks_gpus =
                    at.agent_pool().and_then(|pool| at.world.size_of(pool)).is_some_and(|size| size.gpus == 0);
                self.all.extend(lacks_gpus.then(|| new_pools::of_another_kind(at)).flatten());
                self.all.extend(new_pools::node_pool(
                    at,
                    &keys::GPU_MAKER.into(),
                    &Requirement::one_of(["nvidia".into()]),
                ));
            }
            (Some(_), _) => {}
            (None, Some(short)) => self.for_shortfall(short),
            (None, None) => self.one_more_size(),
        }
    }

    fn for_shortfall(&mut self, short: &Shortfall) {
        const LARGEST_DISK: u64 = 2048;
        let (at, resource) = (self.at, &short.resource);
        // A larger size would only pay for the DaemonSet, unless the pool has just lost its larger sizes.
        if let Some(hog) = short.hog(&at.world.daemons) {
            let room = hog.footprint.requests.get(resource) - (short.need + short.daemons - short.allocatable);
            let slip = daemons_wrong_unit(&hog.spec).map(|edit| (Step::MendSlip, edit));
            let mending = slip.or_else(|| Some((Step::Weaken, trimming(&hog.spec, resource, room)?)));
            self.all.extend(mending.map(|(step, edit)| step.by(Edit::Daemon(hog.key(), edit))));
            if *resource != STORAGE && self.written == PoolWrite::None {
                return;
            }
        }
        match (resource.as_str(), at.node_pool()) {
            (PODS, _) => return,
            (_, None) => self.all.extend(new_pools::larger(at)),
            (STORAGE, Some(pool)) => {
                let gigabytes = ((short.need + short.daemons).units() as u64).div_ceil(1_000_000_000);
                // With a tenth more for the operating system and images, which Karpenter does not count.
                let larger = ClassEdit::DiskSize((gigabytes + gigabytes / 10 + 16).min(LARGEST_DISK) as u32);
                self.all.push(Step::More.by(Edit::Class(pool.class_name().clone(), larger)));
            }
            _ => self.one_more_size(),
        }
        self.trim_request(resource, short.room());
    }

    pub(super) fn for_crowded(&mut self, crowded: &Crowded) {
        let (at, is_pinned) = (self.at, crowded.reason() == Reason::PinnedToFixedPool);
        let pinning = at.demand.terms[0].iter().filter(|(key, _)| is_pinned && !keys::is_well_known(key));
        pinning.take(2).for_each(|(key, _)| self.drop_selector(key));
        let scarce = crowded.scarcity(at).filter(|scarce| scarce.resource != PODS);
        scarce.into_iter().for_each(|scarce| self.trim_request(scarce.resource, scarce.most_free));
    }

    /// Other ways to buy a node: another zone, on-demand for spot, or another size.
    pub(super) fn other_offerings(&mut self) {
        let (at, Some(pool)) = (self.at, self.at.node_pool()) else {
            return self.all.extend(new_pools::of_another_family(self.at));
        };
        let zones =
            at.world.catalog.zones().filter(|zone| **zone != keys::NO_ZONE).map(|zone| (keys::ZONE, zone.as_str()));
        let labels = zones.chain([(keys::CAPACITY_TYPE, "on-demand")]);
        labels
            .filter(|(key, value)| !pool.requirements.allows(key, value))
            .for_each(|(key, value)| self.allow(key, value));
        // A family's sizes share their quota and their hardware.
        let families: BTreeSet<&Name> = at.world.catalog.members(&pool.sizes).map(|size| &size.quota_family).collect();
        one_more_size(at, |size| !families.contains(&size.quota_family))
            .into_iter()
            .for_each(|edit| self.pool(Step::Widen, edit));
    }
}

/// Never to less than half of what the container asks for.
fn trimming(spec: &PodSpec, resource: &Name, room: Quantity) -> Option<PodEdit> {
    let excess = spec.requests().get(resource) - room.tidy_floor(resource);
    PodEdit::lowering(spec, resource, excess)
        .filter(|edit| matches!(edit, PodEdit::SetRequest { to, .. } if *to >= excess))
}
