//! For each cause, the fields whose change could have brought it about.

use crate::api::Reason;
use crate::cluster::{Alteration, ObjectId, Value};
use crate::engine::causes::Cause;
use crate::engine::causes::labels::{Conflict, Pinned, Undefined};
use crate::engine::causes::pod::PodFault;
use crate::engine::causes::room::{Shortfall, TooLarge};
use crate::engine::causes::sizes::{NoSizeMatches, SizeGap};
use crate::engine::pod::topology::RuleKind;
use crate::engine::pod::volumes::VolumeFault;
use crate::engine::scene::Scene;
use crate::engine::world::pool_fault::PoolFault;
use crate::name::Name;
use crate::objects::{Area, Key, Kind};
use crate::scheduling::{PODS, Requirement, STORAGE, keys};

#[derive(Clone, Debug)]
pub struct Suspect {
    pub object: ObjectId,
    pub area: Area,
    /// `None` for any.
    pub key: Option<Name>,
    /// What the pod wants of a pool's label. A change that took none of it away is not to blame.
    wanted: Option<Requirement>,
    /// The cause lies in this very field. For any other, a write to an unknown field says too little.
    pub is_direct: bool,
}

impl Suspect {
    pub fn covers(&self, alteration: &Alteration) -> bool {
        let was_offered = match (&self.wanted, &alteration.from) {
            (Some(wanted), Value::Allowed(before)) if alteration.may_harm() => before.overlaps(wanted),
            _ => true,
        };
        self.is_field_of(alteration) && was_offered
    }

    /// Any new value in the very field may be the right one, even if it would harm other pods.
    pub fn may_be_eased_by(&self, alteration: &Alteration) -> bool {
        self.is_field_of(alteration) && (self.is_direct || !alteration.may_harm())
    }

    fn is_field_of(&self, alteration: &Alteration) -> bool {
        let Some(field) = alteration.field.as_ref().filter(|_| alteration.object == self.object) else { return false };
        let is_its_key = |key: &Name| keys::canonical(key) == keys::canonical(&field.key);
        field.area == self.area && self.key.as_ref().is_none_or(is_its_key)
    }
}

struct Lineup<'a> {
    at: &'a Scene<'a>,
    suspects: Vec<Suspect>,
    is_direct: bool,
}

pub(super) fn of(cause: &Cause, at: &Scene) -> Vec<Suspect> {
    let mut all = Lineup { at, suspects: Vec::new(), is_direct: true };
    match cause {
        Cause::Untolerated(untolerated) => {
            all.pool(Area::Taints, Some(&untolerated.taint.key));
            all.pod(Area::Tolerations, Some(&untolerated.taint.key));
            all.indirect().pod(Area::Tolerations, Some(""));
            all.selectors(None);
        }
        Cause::Conflict(Conflict { key, wanted, .. })
        | Cause::Undefined(Undefined { key, wanted, .. })
        | Cause::Pinned(Pinned { key, wanted }) => {
            [Area::Labels, Area::Requirements].into_iter().for_each(|area| all.pool(area, Some(key)));
            all.suspects.iter_mut().for_each(|suspect| suspect.wanted = Some(wanted.clone()));
            all.selectors(Some(key));
        }
        Cause::RuleUnmet(unmet) => {
            let (key, is_spread) = (&unmet.rule(at.demand).key, matches!(unmet.kind, RuleKind::Spread { .. }));
            if is_spread {
                all.pod(Area::Spread, Some(key))
            } else {
                all.pod(Area::PodAffinity, None)
            }
            all.pool(Area::Requirements, Some(key));
            all.indirect().selectors(Some(key));
            all.pod(Area::Replicas, None);
        }
        Cause::TooLarge(too_large) => all.for_too_large(too_large),
        Cause::Overlay(fails) => {
            all.pod(Area::Requests, Some(&fails.resource));
            let overlay = ObjectId::named(Kind::NodeOverlay, &fails.overlay);
            [Area::Capacity, Area::Requirements].into_iter().for_each(|area| all.add(&overlay, area, None));
        }
        Cause::PortHeld(held) => {
            let daemon_set = ObjectId::new(Kind::DaemonSet, &Key::new(&held.namespace, &held.daemon_set));
            [Area::HostPorts, Area::Existence].into_iter().for_each(|area| all.add(&daemon_set, area, None));
            all.pod(Area::HostPorts, None);
        }
        Cause::NoSizeMatches(sizes) => all.for_sizes(sizes),
        Cause::TooFewValues(_) => {
            all.pool(Area::Requirements, None);
            all.indirect().selectors(None);
            all.pod(Area::Requests, None);
        }
        Cause::LimitReached(limit) => {
            all.pool(Area::Limits, Some(&limit.resource));
            all.indirect().demand(Some(&limit.resource));
        }
        Cause::PoolSkipped(fault) => all.for_skipped_pool(fault),
        Cause::Crowded(_) | Cause::AtMaxCount(_) => {
            all.pool(Area::MaxCount, None);
            all.indirect().demand(None);
            all.selectors(None);
        }
        Cause::Volume(fault) => {
            all.pod(Area::Volumes, None);
            if matches!(fault, VolumeFault::Elsewhere { .. } | VolumeFault::Disagree { .. }) {
                all.pool(Area::Requirements, Some(keys::ZONE));
                all.selectors(Some(keys::ZONE));
            }
        }
        Cause::Pod(PodFault::OtherScheduler(_)) => all.pod(Area::Scheduler, None),
        Cause::Pod(PodFault::DaemonDoesNotFit(_)) => all.pod(Area::Requests, None),
        Cause::Pod(PodFault::Contradiction(_)) | Cause::Refused(_) | Cause::PreferenceMisleads(_) => {
            all.selectors(None)
        }
        Cause::Shortage(_) | Cause::LaunchFailing(_) | Cause::NewNode(_) => all.indirect().for_supply(cause.reason()),
        _ => {}
    }
    all.suspects
}

impl Lineup<'_> {
    /// Those that follow only lead to the cause.
    fn indirect(&mut self) -> &mut Self {
        self.is_direct = false;
        self
    }

    fn add(&mut self, object: &ObjectId, area: Area, key: Option<&str>) {
        let (object, key) = (object.clone(), key.map(Name::from));
        self.suspects.push(Suspect { object, area, key, wanted: None, is_direct: self.is_direct });
    }

    fn pod(&mut self, area: Area, key: Option<&str>) {
        self.add(&(&self.at.demand.shape.workload).into(), area, key);
    }

    fn pool(&mut self, area: Area, key: Option<&str>) {
        let of_karpenter = self.at.node_pool().map(|pool| ObjectId::named(Kind::NodePool, pool.name()));
        let pool = of_karpenter.or_else(|| self.at.agent_pool().map(|pool| ObjectId::agent_pool(&pool.name)));
        pool.iter().for_each(|pool| self.add(pool, area, key));
    }

    fn class(&mut self, areas: &[Area]) {
        let Some(class) = self.at.node_pool().map(|pool| ObjectId::named(Kind::NodeClass, pool.class_name())) else {
            return;
        };
        areas.iter().for_each(|area| self.add(&class, *area, None));
        self.pool(Area::ClassRef, None);
    }

    fn selectors(&mut self, key: Option<&str>) {
        [Area::NodeSelector, Area::NodeAffinity].into_iter().for_each(|area| self.pod(area, key));
    }

    fn demand(&mut self, resource: Option<&str>) {
        self.pod(Area::Replicas, None);
        self.pod(Area::Requests, resource);
    }

    /// The pool's requirements that choose among sizes.
    fn sizes(&mut self) {
        let required = self.at.node_pool().into_iter().flat_map(|pool| pool.requirements.iter());
        let chooses = |key: &&Name| keys::is_well_known(key) && !keys::OF_OFFERINGS.contains(&key.as_str());
        required.map(|(key, _)| key).filter(chooses).for_each(|key| self.pool(Area::Requirements, Some(key)));
    }

    fn for_too_large(&mut self, too_large: &TooLarge) {
        let shortfalls = || too_large.shortfall.iter().chain(&too_large.further);
        for resource in shortfalls().map(|short| &short.resource).chain(&too_large.not_offered) {
            self.pod(Area::Requests, Some(resource));
            match resource.as_str() {
                STORAGE => self.class(&[Area::OsDisk]),
                PODS => self.class(&[Area::MaxPods]),
                _ => self.sizes(),
            }
        }
        shortfalls().for_each(|short| self.daemons(short));
        let journal = self.at.world.cluster.memory.changes.iter().map(|alteration| &alteration.object);
        for overlay in journal.filter(|object| object.is(Kind::NodeOverlay) && too_large.not_offered.is_some()) {
            self.add(overlay, Area::Capacity, too_large.not_offered.as_deref());
            self.add(overlay, Area::Existence, None);
        }
    }

    /// Those without which the pod would fit.
    fn daemons(&mut self, short: &Shortfall) {
        let lack = short.need + short.daemons - short.allocatable;
        for daemon in self.at.world.daemons.iter().filter(|_| short.need <= short.allocatable) {
            if (lack..=short.daemons).contains(&daemon.footprint.requests.get(&short.resource)) {
                let daemon_set = ObjectId::new(Kind::DaemonSet, &Key::new(&daemon.footprint.namespace, &daemon.name));
                self.add(&daemon_set, Area::Requests, Some(&short.resource));
                self.add(&daemon_set, Area::Existence, None);
            }
        }
    }

    fn for_sizes(&mut self, sizes: &NoSizeMatches) {
        let others = if let SizeGap::NotWith(others) = &sizes.gap { &others[..] } else { &[] };
        for key in others.iter().map(|(key, _)| key).chain([&sizes.key]) {
            self.pool(Area::Requirements, Some(key));
            if sizes.by_pod {
                self.selectors(Some(key));
            }
        }
        if matches!(sizes.gap, SizeGap::Class(..)) {
            self.class(&[Area::Image]);
        }
    }

    fn for_skipped_pool(&mut self, fault: &PoolFault) {
        match fault {
            PoolFault::Static(_) => self.pool(Area::Replicas, None),
            PoolFault::Deleting => self.pool(Area::Existence, None),
            PoolFault::Invalid(_) => {
                [Area::Requirements, Area::Labels, Area::Taints].into_iter().for_each(|area| self.pool(area, None));
            }
            PoolFault::WrongClassKind => self.pool(Area::ClassRef, None),
            PoolFault::ClassMissing | PoolFault::ClassTerminating => self.class(&[Area::Existence]),
            PoolFault::ClassNotReady(..) => self.class(&[Area::Subnet, Area::Image]),
        }
    }

    fn for_supply(&mut self, reason: Reason) {
        use Reason::*;
        match reason {
            QuotaExceeded => self.sizes(),
            CapacityUnavailable | SkuNotAvailable | OfferingsUnavailable | PolicyDenied => {
                self.sizes();
                keys::OF_OFFERINGS.into_iter().for_each(|key| self.pool(Area::Requirements, Some(key)));
            }
            SubnetFull => self.class(&[Area::Subnet, Area::MaxPods]),
            AuthorizationFailed => self.class(&[Area::Subnet]),
            LaunchFailed | NodeNotRegistered => self.class(&[Area::Subnet, Area::Image, Area::OsDisk]),
            NodeNotInitialized => self.pool(Area::StartupTaints, None),
            _ => {}
        }
        if matches!(reason, QuotaExceeded | SubnetFull) {
            self.demand(None);
        }
    }
}
