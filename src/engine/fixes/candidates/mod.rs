//! What may remove a cause, within the safeguards. The search tries it.

mod labels;
mod room;

use crate::api::Reason;
use crate::cloud::Quota;
use crate::engine::causes::Cause;
use crate::engine::causes::agent_pool::AtMaxCount;
use crate::engine::causes::pod::PodFault;
use crate::engine::causes::supply::Shortage;
use crate::engine::causes::topology::RuleUnmet;
use crate::engine::fixes::edit::{Edit, Proposal, Step};
use crate::engine::fixes::like_sizes::one_more_size;
use crate::engine::fixes::new_pools;
use crate::engine::fixes::platform::PoolEdit;
use crate::engine::fixes::safeguards::{is_essential, needs_windows};
use crate::engine::fixes::slips::wrong_unit;
use crate::engine::fixes::workload::{DEFAULT_SCHEDULER, PodEdit};
use crate::engine::pod::topology::RuleKind;
use crate::engine::pod::volumes::VolumeFault;
use crate::engine::scene::Scene;
use crate::engine::world::pool_fault::PoolFault;
use crate::name::Name;
use crate::scheduling::{Operator, keys};
use crate::spelling::near_miss;

/// What is known to have been written to the scene's pool just before the wait.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PoolWrite {
    None,
    SomeField,
    TheVeryField,
}

struct Candidates<'a> {
    at: &'a Scene<'a>,
    written: PoolWrite,
    all: Vec<Proposal>,
}

/// For each object, the one to try first comes first.
pub(super) fn propose(cause: &Cause, at: &Scene, written: PoolWrite, waiting: usize) -> Vec<Proposal> {
    let mut list = Candidates { at, written, all: Vec::new() };
    list.all.extend(wrong_unit(at.world, at.demand.spec()).map(|edit| Step::MendSlip.by(edit)));
    if !list.all.is_empty() {
        return list.all;
    }
    list.uncordon(waiting);
    match cause {
        _ if needs_windows(cause, at) => list.all.extend(new_pools::for_windows(at)),
        Cause::Pod(fault) => list.for_pod(fault),
        Cause::Refused(refused) => list.for_refusal(refused),
        Cause::PreferenceMisleads(_) => [PodEdit::DropPreferences, PodEdit::ReverseTerms]
            .into_iter()
            .for_each(|edit| list.pod(Step::MendSlip, edit)),
        Cause::Volume(VolumeFault::Disagree { other: None, .. }) => list.drop_selector(keys::ZONE),
        Cause::Volume(VolumeFault::Elsewhere { missing_zone: Some(zone), .. }) => list.allow(keys::ZONE, zone),
        Cause::Untolerated(untolerated) => list.for_taint(untolerated),
        Cause::Conflict(conflict) => list.for_conflict(conflict),
        Cause::Undefined(undefined) => list.for_undefined(undefined),
        Cause::Pinned(pinned) if pinned.pool_exists(at.world) => list.drop_selector(&pinned.key),
        Cause::Pinned(pinned) => list.pod(Step::Widen, PodEdit::DropSelector(pinned.key.clone())),
        Cause::RuleUnmet(unmet) => list.for_rule(unmet),
        Cause::ZoneDown(_) => list.for_outage(),
        Cause::TooLarge(too_large) => list.for_too_large(too_large),
        Cause::PortHeld(held) => list.pod(Step::Weaken, PodEdit::DropHostPort(held.port.port)),
        Cause::NoSizeMatches(sizes) => list.for_sizes(sizes),
        Cause::TooFewValues(too_few) => list.for_min_values(too_few),
        Cause::PoolSkipped(PoolFault::ClassMissing) => list.for_missing_class(),
        Cause::Crowded(crowded) | Cause::AtMaxCount(AtMaxCount { crowded: Some(crowded), .. }) => {
            list.for_crowded(crowded)
        }
        Cause::SeesNoFit(no_fit) if no_fit.is_about_zones => list.allow(keys::ZONE, &no_fit.zones[0]),
        Cause::Shortage(Shortage::Quota(_) | Shortage::NotOffered(_)) => list.other_offerings(),
        Cause::LaunchFailing(failing) if matches!(failing.lead.error.quota, Some(Quota::Regional)) => {}
        Cause::LaunchFailing(failing) if failing.lead.marks_offerings() => list.other_offerings(),
        Cause::LaunchFailing(failing)
            if matches!(failing.reason(), Reason::CapacityUnavailable | Reason::SkuNotAvailable) =>
        {
            list.all.extend(new_pools::of_another_family(at))
        }
        _ => {}
    }
    list.all
}

impl Candidates<'_> {
    fn pod(&mut self, step: Step, edit: PodEdit) {
        self.all.push(step.by(edit));
    }

    fn pool(&mut self, step: Step, edit: PoolEdit) {
        self.all.extend(self.at.node_pool().map(|pool| step.by(Edit::Pool(pool.name().clone(), edit))));
    }

    fn drop_selector(&mut self, key: &str) {
        if !is_essential(self.at, key) {
            self.pod(Step::Weaken, PodEdit::DropSelector(key.into()));
        }
    }

    /// Where the pool's very field was just written, the slip is more likely there.
    fn respell(&mut self, edit: PodEdit) {
        self.pod(if self.written == PoolWrite::TheVeryField { Step::Widen } else { Step::MendSlip }, edit);
    }

    fn set_value(&mut self, key: &Name, value: &str) {
        self.respell(PodEdit::SetValue { key: key.clone(), value: value.into() });
    }

    fn allow(&mut self, key: &str, value: &str) {
        self.pool(Step::Widen, PoolEdit::Allow(vec![(key.into(), value.into())]));
        self.all.extend(keys::is_zone(key).then(|| new_pools::in_zone(self.at, value)).flatten());
    }

    fn one_more_size(&mut self) {
        one_more_size(self.at, |_| true).into_iter().for_each(|edit| self.pool(Step::Widen, edit));
    }

    fn for_pod(&mut self, fault: &PodFault) {
        match fault {
            PodFault::OtherScheduler(name) => {
                let is_slip = near_miss(name, [DEFAULT_SCHEDULER]).is_some()
                    || ["default", "kube-scheduler"].contains(&name.as_str());
                self.pod(if is_slip { Step::MendSlip } else { Step::Weaken }, PodEdit::UseDefaultScheduler)
            }
            PodFault::DaemonDoesNotFit(Some(node)) => {
                let (at, Some(view)) = (self.at, self.at.world.node(node)) else { return };
                let lacking = at.demand.requests.exceeding(&view.free).take(1);
                lacking.for_each(|resource| self.trim_request(resource, view.free.get(resource)));
            }
            PodFault::Contradiction(rules) => {
                for rule in rules.iter().filter(|rule| rule.operator == Operator::In) {
                    let value = rule.values.first().filter(|_| !is_essential(self.at, &rule.key));
                    value.into_iter().for_each(|value| self.set_value(&rule.key, value));
                }
            }
            _ => {}
        }
    }

    fn for_rule(&mut self, unmet: &RuleUnmet) {
        let at = self.at;
        let (rule, counts) = (unmet.rule(at.demand), unmet.counts(at.demand));
        let wants_new_zones = keys::is_zone(&rule.key) && unmet.kind != RuleKind::Affinity;
        let zones = at.demand.selectable_zones(&at.world.catalog).map(Name::as_str);
        let unused = zones.filter(|zone| wants_new_zones && !counts.contains_key(zone));
        let domains = unmet.needed(at.demand).into_iter().chain(unused);
        let addable = domains.filter(|domain| *domain != keys::NO_ZONE && rule.key != keys::HOSTNAME);
        addable.take(2).for_each(|domain| self.allow(&rule.canonical_key, domain));

        let position = rule.position;
        match unmet.kind {
            RuleKind::Spread { min_domains, honors_taints, .. } => {
                if (1..min_domains as usize).contains(&counts.len()) {
                    self.pod(Step::Weaken, PodEdit::LowerMinDomains { position, to: counts.len() as u32 });
                } else if !honors_taints {
                    self.pod(Step::Weaken, PodEdit::HonorTaints(position));
                }
                self.pod(Step::Weaken, PodEdit::SoftenSpread(position));
            }
            RuleKind::Affinity => self.pod(Step::Weaken, PodEdit::SoftenAffinity { anti: false, position }),
            RuleKind::AntiAffinity => self.pod(Step::Weaken, PodEdit::SoftenAffinity { anti: true, position }),
            RuleKind::Repelled => {}
        }
    }

    /// Only spread can be told to go on without the zone, and nothing else gets the pods running.
    fn for_outage(&mut self) {
        for rule in self.at.demand.topology.hard_rules().filter(|rule| keys::is_zone(&rule.key)) {
            if matches!(rule.kind, RuleKind::Spread { .. }) {
                self.pod(Step::Widen, PodEdit::HonorTaints(rule.position));
                self.pod(Step::Widen, PodEdit::SoftenSpread(rule.position));
            }
        }
    }

    /// Any other class has another image, subnet or encryption.
    fn for_missing_class(&mut self) {
        let classes = self.at.world.cluster.node_classes.keys().map(Name::as_str);
        let meant = self.at.node_pool().and_then(|pool| near_miss(pool.class_name(), classes));
        meant.into_iter().for_each(|meant| self.pool(Step::MendSlip, PoolEdit::UseClass(meant.into())));
    }
}
