//! The edits that may remove a cause, the smallest first. The search tries them.

use super::edit::Edit;
use super::platform::{ClassEdit, PoolEdit};
use super::workload::PodEdit;
use crate::api::Reason;
use crate::cloud::{Catalog, ClassFilter, SizeSet};
use crate::engine::causes::Cause;
use crate::engine::causes::agent_pool::{AtMaxCount, Crowded};
use crate::engine::causes::labels::{Conflict, Undefined, Untolerated};
use crate::engine::causes::pod::{PodFault, Refused};
use crate::engine::causes::room::TooLarge;
use crate::engine::causes::sizes::{NoSizeMatches, SizeGap, TooFewValues};
use crate::engine::causes::supply::Shortage;
use crate::engine::causes::topology::RuleUnmet;
use crate::engine::packing::limit_needed;
use crate::engine::pod::topology::RuleKind;
use crate::engine::pod::volumes::VolumeFault;
use crate::engine::scene::Scene;
use crate::engine::world::node_pool::Choice;
use crate::name::Name;
use crate::scheduling::{Operator, PODS, Quantity, Requirements, STORAGE, keys};
use crate::spelling::near_miss;

pub(super) fn edits_for(cause: &Cause, at: &Scene) -> Vec<Edit> {
    match cause {
        Cause::Pod(fault) => for_pod(fault, at),
        Cause::Refused(refused) => for_refusal(refused, at),
        Cause::PreferenceMisleads(_) => vec![PodEdit::DropPreferences.into(), PodEdit::ReverseTerms.into()],
        Cause::Volume(VolumeFault::Disagree { other: None, .. }) => vec![drop_selector(keys::ZONE)],
        Cause::Volume(VolumeFault::Elsewhere { missing_zone: Some(zone), .. }) => vec![allow(keys::ZONE, zone)],
        Cause::Untolerated(Untolerated { taint, .. }) if !taint.reserves_for_system() => {
            vec![PodEdit::Tolerate(taint.clone()).into(), PoolEdit::RemoveTaint(taint.clone()).into()]
        }
        Cause::Conflict(conflict) => for_conflict(conflict, &at.world.catalog),
        Cause::Undefined(undefined) => for_undefined(undefined),
        Cause::Pinned(pinned) => vec![drop_selector(&pinned.key)],
        Cause::RuleUnmet(unmet) => for_rule(unmet, at),
        Cause::ZoneDown(_) => for_outage(at),
        Cause::TooLarge(too_large) => for_too_large(too_large, at),
        Cause::PortHeld(held) => vec![PodEdit::DropHostPort(held.port.port).into()],
        Cause::NoSizeMatches(sizes) => for_sizes(sizes, at),
        Cause::TooFewValues(too_few) => for_min_values(too_few, at),
        Cause::LimitReached(limit) => Vec::from_iter(
            limit_needed(at, limit).map(|to| PoolEdit::RaiseLimit { resource: limit.resource.clone(), to }.into()),
        ),
        Cause::PoolSkipped(fault) if fault.lies_in_class() => other_classes(at),
        Cause::Crowded(crowded) | Cause::AtMaxCount(AtMaxCount { crowded: Some(crowded), .. }) => {
            for_crowded(crowded, at)
        }
        Cause::Shortage(Shortage::Quota(_) | Shortage::NotOffered(_)) => other_offerings(at),
        Cause::LaunchFailing(failing) if failing.lead.marks_offerings() => other_offerings(at),

        Cause::Volume(_)
        | Cause::Provisioning(_)
        | Cause::Untolerated(_)
        | Cause::PoolSkipped(_)
        | Cause::AtMaxCount(_)
        | Cause::SeesNoFit(_)
        | Cause::Shortage(_)
        | Cause::LaunchFailing(_)
        | Cause::Overlay(_)
        | Cause::NewNode(_)
        | Cause::PodLevel(_)
        | Cause::Rebooting(_)
        | Cause::OnItsWay(_)
        | Cause::Stalled(_)
        | Cause::Silent(_)
        | Cause::KarpenterRefuses(_)
        | Cause::Reported(_)
        | Cause::Unexplained(_)
        | Cause::NoNodePools => Vec::new(),
    }
}

fn drop_selector(key: &str) -> Edit {
    PodEdit::DropSelector(key.into()).into()
}

fn allow(key: &str, value: &str) -> Edit {
    PoolEdit::Allow(vec![(key.into(), value.into())]).into()
}

fn set_value(key: &Name, value: &str) -> Edit {
    PodEdit::SetValue { key: key.clone(), value: value.into() }.into()
}

fn rename_key(from: &Name, to: &Name) -> Edit {
    PodEdit::RenameKey { from: from.clone(), to: to.clone() }.into()
}

fn lower_request(resource: &str, room: Quantity) -> Edit {
    PodEdit::LowerRequest { resource: resource.into(), to: room.tidy_floor(resource) }.into()
}

/// The mending of a slip, if there is one, and then giving the selector up.
fn mend_or_drop(mending: Option<Edit>, key: &str) -> Vec<Edit> {
    mending.into_iter().chain([drop_selector(key)]).collect()
}

fn for_pod(fault: &PodFault, at: &Scene) -> Vec<Edit> {
    match fault {
        PodFault::OtherScheduler(_) => vec![PodEdit::UseDefaultScheduler.into()],
        PodFault::DaemonDoesNotFit(Some(node)) => {
            let Some(view) = at.world.node(node) else { return Vec::new() };
            let lacking = at.demand.requests.exceeding(&view.free).take(1);
            lacking.map(|resource| lower_request(resource, view.free.get(resource))).collect()
        }
        PodFault::Contradiction(rules) => {
            let listing = rules.iter().filter(|rule| rule.operator == Operator::In);
            listing.filter_map(|rule| Some(set_value(&rule.key, rule.values.first()?))).collect()
        }
        _ => Vec::new(),
    }
}

fn for_refusal(refused: &Refused, at: &Scene) -> Vec<Edit> {
    match refused {
        Refused::OptedOut => vec![drop_selector(keys::NODE_POOL)],
        Refused::RestrictedLabel { key, meant } => {
            mend_or_drop(meant.as_ref().map(|meant| rename_key(key, meant)), key)
        }
        Refused::IllegalValue { expression, .. } | Refused::Malformed(expression) => {
            let legal = at.cloud().legal_values(&expression.key).unwrap_or_default();
            let meant = expression.values.iter().find_map(|typed| legal_value_meant(typed, legal));
            mend_or_drop(meant.map(|value| set_value(&expression.key, value)), &expression.key)
        }
        Refused::DynamicResources | Refused::Expendable | Refused::MatchFields => Vec::new(),
    }
}

fn legal_value_meant<'a>(typed: &str, legal: &[&'a str]) -> Option<&'a str> {
    let plain = |text: &str| text.to_ascii_lowercase().replace(['-', '_'], "");
    let begun = legal.iter().copied().find(|value| plain(typed).starts_with(&plain(value)));
    begun.or_else(|| near_miss(typed, legal.iter().copied()))
}

fn for_conflict(conflict: &Conflict, catalog: &Catalog) -> Vec<Edit> {
    let Conflict { key, wanted, meant, .. } = conflict;
    if meant.is_some() || conflict.names_pool() {
        return mend_or_drop(meant.as_ref().map(|meant| set_value(key, meant)), key);
    }
    let values: Vec<&str> = match wanted.listed() {
        Some(listed) => listed.iter().map(Name::as_str).collect(),
        None => {
            let offerings = catalog.offerings.iter().filter(|_| keys::OF_OFFERINGS.contains(&key.as_str()));
            let of_sizes = catalog.values(key, &catalog.all).into_iter().flatten();
            of_sizes.chain(offerings.map(|offering| offering.label(key))).filter(|value| wanted.allows(value)).collect()
        }
    };
    values.into_iter().take(2).map(|value| allow(key, value)).chain([drop_selector(key)]).collect()
}

fn for_undefined(Undefined { key, wanted, meant, .. }: &Undefined) -> Vec<Edit> {
    let mending = match meant {
        Some(meant) => Some(rename_key(key, meant)),
        None if keys::is_forbidden_on_pools(key) => None,
        None => Some(PoolEdit::Define { key: key.clone(), values: wanted.clone() }.into()),
    };
    mend_or_drop(mending, key)
}

fn for_rule(unmet: &RuleUnmet, at: &Scene) -> Vec<Edit> {
    let (rule, counts) = (unmet.rule(at.demand), unmet.counts(at.demand));
    let wants_new_zones = keys::is_zone(&rule.key) && unmet.kind != RuleKind::Affinity;
    let zones = at.demand.selectable_zones(&at.world.catalog).map(Name::as_str);
    let unused = zones.filter(|zone| wants_new_zones && !counts.contains_key(zone));
    let domains = unmet.needed(at.demand).into_iter().chain(unused);
    let addable = domains.filter(|domain| *domain != keys::NO_ZONE && rule.key != keys::HOSTNAME);
    let mut edits: Vec<Edit> = addable.take(2).map(|domain| allow(&rule.canonical_key, domain)).collect();

    let position = rule.position;
    match unmet.kind {
        RuleKind::Spread { min_domains, honors_taints, .. } => {
            if (1..min_domains as usize).contains(&counts.len()) {
                edits.push(PodEdit::LowerMinDomains { position, to: counts.len() as u32 }.into());
            } else if !honors_taints {
                edits.push(PodEdit::HonorTaints(position).into());
            }
            edits.push(PodEdit::SoftenSpread(position).into());
        }
        RuleKind::Affinity => edits.push(PodEdit::SoftenAffinity { anti: false, position }.into()),
        RuleKind::AntiAffinity => edits.push(PodEdit::SoftenAffinity { anti: true, position }.into()),
        RuleKind::Repelled => {}
    }
    edits
}

/// Only spread can be told to go on without the zone.
fn for_outage(at: &Scene) -> Vec<Edit> {
    let edits =
        at.demand.topology.hard_rules().filter(|rule| keys::is_zone(&rule.key)).flat_map(|rule| match rule.kind {
            RuleKind::Spread { honors_taints: false, .. } => {
                vec![PodEdit::HonorTaints(rule.position), PodEdit::SoftenSpread(rule.position)]
            }
            RuleKind::Spread { .. } => vec![PodEdit::SoftenSpread(rule.position)],
            _ => Vec::new(),
        });
    edits.map(Edit::from).collect()
}

fn for_too_large(too_large: &TooLarge, at: &Scene) -> Vec<Edit> {
    const LARGEST_DISK: u64 = 2048;
    let Some(short) = too_large.shortfall.as_ref().filter(|_| too_large.not_offered.is_none()) else {
        return Vec::from_iter(one_more_size(at));
    };
    let of_platform = match short.resource.as_str() {
        PODS => return Vec::new(),
        STORAGE => {
            let gigabytes = ((short.need + short.daemons).units() as u64).div_ceil(1_000_000_000);
            // With a tenth more for the operating system and images, which Karpenter does not count.
            let padded = (gigabytes + gigabytes / 10 + 16).min(LARGEST_DISK);
            (gigabytes <= LARGEST_DISK).then(|| ClassEdit::DiskSize(padded as u32).into())
        }
        _ => one_more_size(at),
    };
    of_platform.into_iter().chain([lower_request(&short.resource, short.room())]).collect()
}

fn for_sizes(sizes: &NoSizeMatches, at: &Scene) -> Vec<Edit> {
    let key = &sizes.key;
    let mending = match (sizes.slip(at), &sizes.gap) {
        (Some((_, meant)), _) if sizes.by_pod => Some(set_value(key, &meant)),
        (Some((from, to)), _) => Some(PoolEdit::Respell { key: key.clone(), from, to }.into()),
        (None, SizeGap::Class(ClassFilter::ImageFamily, _)) => Some(ClassEdit::UseUbuntu.into()),
        (None, SizeGap::Class(ClassFilter::GpuDriver, _)) => Some(ClassEdit::NoGpuDriver.into()),
        (None, _) => None,
    };
    let is_involved = |own: &&Name| {
        *own == key || matches!(&sizes.gap, SizeGap::NotWith(others) if others.iter().any(|(other, _)| other == *own))
    };
    let selected = at.demand.terms.iter().flat_map(Requirements::iter).map(|(key, _)| key);
    let dropped = selected.filter(is_involved).take(2).map(|key| drop_selector(key));
    mending.into_iter().chain(one_more_size(at)).chain(dropped).collect()
}

fn for_min_values(too_few: &TooFewValues, at: &Scene) -> Vec<Edit> {
    let narrowing = at.demand.terms[0].iter().filter(|(key, wanted)| at.world.catalog.matching(key, wanted).is_some());
    let lower = PoolEdit::LowerMinValues { key: too_few.key.clone(), to: too_few.found.len() as u32 };
    narrowing.take(2).map(|(key, _)| drop_selector(key)).chain([lower.into()]).collect()
}

fn for_crowded(crowded: &Crowded, at: &Scene) -> Vec<Edit> {
    let is_pinned = crowded.reason() == Reason::PinnedToFixedPool;
    let pinning = at.demand.terms[0].iter().filter(|(key, _)| is_pinned && !keys::is_well_known(key));
    let scarce = crowded.scarcity(at).filter(|scarce| scarce.resource != PODS);
    let lower = scarce.map(|scarce| lower_request(scarce.resource, scarce.most_free));
    pinning.take(2).map(|(key, _)| drop_selector(key)).chain(lower).collect()
}

fn other_classes(at: &Scene) -> Vec<Edit> {
    let Some(pool) = at.node_pool() else { return Vec::new() };
    let mut others: Vec<&Name> =
        at.world.cluster.node_classes.keys().filter(|other| *other != pool.class_name()).collect();
    let meant = near_miss(pool.class_name(), others.iter().map(|name| name.as_str()));
    others.sort_by_key(|other| (Some(other.as_str()) != meant, **other != "default"));
    others.into_iter().take(2).map(|other| PoolEdit::UseClass(other.clone()).into()).collect()
}

/// Other ways to buy a node that the pool could allow: another zone, on-demand for spot, or another size.
fn other_offerings(at: &Scene) -> Vec<Edit> {
    let Some(pool) = at.node_pool() else { return Vec::new() };
    let zones = at.world.catalog.zones().filter(|zone| **zone != keys::NO_ZONE).map(|zone| (keys::ZONE, zone.as_str()));
    let labels = zones.chain([(keys::CAPACITY_TYPE, "on-demand")]);
    let excluded = labels.filter(|(key, value)| !pool.requirements.allows(key, value));
    excluded.map(|(key, value)| allow(key, value)).chain(one_more_size(at)).collect()
}

/// Lets the pool launch one more size that would hold the pod: a current one, with the fewest changes.
fn one_more_size(at: &Scene) -> Option<Edit> {
    let (catalog, demand) = (&at.world.catalog, at.demand);
    let pool = at.node_pool().filter(|pool| pool.has_known_sizes)?;
    let beyond_pool = |term: &Requirements| {
        let selected = pool.sizes_meeting(catalog, term, pool.class_sizes.clone());
        let mut sizes = pool.sizes_holding(catalog, &demand.requests, &selected);
        sizes.difference_with(&pool.sizes);
        Choice { sizes, offerings: pool.offerings & catalog.offerings_meeting(term) }
    };
    let choices: Vec<Choice> = demand.terms.iter().map(beyond_pool).collect();
    let candidates = at.world.supply.available(catalog, pool.name(), &choices);

    let allowed_by_key: Vec<(&Name, SizeSet)> =
        pool.requirements.iter().filter_map(|(key, allowed)| Some((key, catalog.matching(key, allowed)?))).collect();
    let keys_to_widen =
        |size: usize| allowed_by_key.iter().filter(move |(_, allowed)| !allowed[size]).map(|(key, _)| *key);
    let best = catalog.likely_sold(&candidates).ones().min_by_key(|size| {
        let appeal = at.cloud().appeal(&catalog.sizes[*size]);
        // Another architecture would need other images.
        let is_exotic = appeal.is_exotic || keys_to_widen(*size).any(|key| *key == keys::ARCH);
        (is_exotic, appeal.is_dated, keys_to_widen(*size).count(), *size)
    })?;
    let labels = keys_to_widen(best).filter_map(|key| Some((key.clone(), catalog.value_of(best, key)?.into())));
    Some(PoolEdit::Allow(labels.collect()).into())
}
