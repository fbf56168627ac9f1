//! For a pod that no pool admits, or that asks for labels that no size has.

use super::{Candidates, PoolWrite};
use crate::engine::causes::labels::{Conflict, Undefined, Untolerated};
use crate::engine::causes::pod::Refused;
use crate::engine::causes::sizes::{NoSizeMatches, SizeGap, TooFewValues};
use crate::engine::fixes::edit::Step;
use crate::engine::fixes::new_pools;
use crate::engine::fixes::platform::PoolEdit;
use crate::engine::fixes::safeguards::{is_essential, is_meant_to_tolerate, is_special};
use crate::engine::fixes::workload::PodEdit;
use crate::name::Name;
use crate::scheduling::{Requirement, Requirements, keys};
use crate::spelling::near_miss;

impl Candidates<'_> {
    pub(super) fn for_refusal(&mut self, refused: &Refused) {
        match refused {
            Refused::OptedOut => self.drop_selector(keys::NODE_POOL),
            Refused::RestrictedLabel { key, meant: Some(meant) } => {
                self.respell(PodEdit::RenameKey { from: key.clone(), to: meant.clone() })
            }
            Refused::RestrictedLabel { key, meant: None } => self.drop_selector(key),
            Refused::IllegalValue { expression, .. } | Refused::Malformed(expression) => {
                let legal = self.at.cloud().legal_values(&expression.key).unwrap_or_default();
                let meant = expression.values.iter().find_map(|typed| legal_value_meant(typed, legal));
                meant.into_iter().for_each(|value| self.set_value(&expression.key, value));
                self.drop_selector(&expression.key);
            }
            Refused::DynamicResources | Refused::Expendable | Refused::MatchFields => {}
        }
    }

    pub(super) fn for_taint(&mut self, untolerated: &Untolerated) {
        let (taint, is_new) = (&untolerated.taint, self.written > PoolWrite::None);
        if is_new && !taint.reserves_for_system() {
            self.pool(Step::Weaken, PoolEdit::RemoveTaint(taint.clone()));
        }
        match untolerated.attempt {
            Some(_) if untolerated.has_right_value() => self.respell(PodEdit::Tolerate(taint.clone())),
            _ if is_new => {}
            _ if is_meant_to_tolerate(self.at, untolerated) => self.pod(Step::Widen, PodEdit::Tolerate(taint.clone())),
            _ => self.all.extend(new_pools::untainted(self.at)),
        }
    }

    /// Whether ordinary pods would have to be kept off the nodes that have it.
    fn needs_own_pool(&self, key: &Name, wanted: &Requirement) -> bool {
        let is_spot = *key == keys::CAPACITY_TYPE && !wanted.allows("on-demand");
        self.written < PoolWrite::TheVeryField && (is_spot || is_special(self.at, key, wanted))
    }

    pub(super) fn for_conflict(&mut self, conflict: &Conflict) {
        let (at, Conflict { key, wanted, meant, .. }) = (self.at, conflict);
        meant.iter().for_each(|meant| self.set_value(key, meant));
        if conflict.names_pool() || (meant.is_some() && self.written < PoolWrite::TheVeryField) {
            return self.drop_selector(key);
        }
        if at.agent_pool().is_some() && !keys::is_zone(key) {
            self.all.extend(if keys::is_users_own(key) {
                new_pools::labelled(at)
            } else {
                new_pools::of_another_kind(at)
            });
        } else if self.needs_own_pool(key, wanted) {
            self.all.extend(new_pools::node_pool(at, key, wanted));
        } else {
            let catalog = &at.world.catalog;
            let offerings = catalog.offerings.iter().filter(|_| keys::OF_OFFERINGS.contains(&key.as_str()));
            let known =
                catalog.values(key, &catalog.all).into_iter().flatten().chain(offerings.map(|one| one.label(key)));
            let values: Vec<&str> = match wanted.listed() {
                Some(listed) => listed.iter().map(Name::as_str).collect(),
                None => known.filter(|value| wanted.allows(value)).collect(),
            };
            values.into_iter().take(2).for_each(|value| self.allow(key, value));
        }
        self.drop_selector(key);
    }

    pub(super) fn for_undefined(&mut self, Undefined { key, wanted, meant, .. }: &Undefined) {
        meant.iter().for_each(|meant| self.respell(PodEdit::RenameKey { from: key.clone(), to: meant.clone() }));
        // A label does not give a node the hardware that it stands for.
        let is_definable = !keys::is_forbidden_on_pools(key) && !is_essential(self.at, key);
        if is_definable && (meant.is_none() || self.written == PoolWrite::TheVeryField) {
            self.pool(Step::Widen, PoolEdit::Define { key: key.clone(), values: wanted.clone() });
            self.all.extend(new_pools::labelled(self.at));
        }
        self.drop_selector(key);
    }

    pub(super) fn for_sizes(&mut self, sizes: &NoSizeMatches) {
        let (at, key) = (self.at, &sizes.key);
        match sizes.slip(at) {
            Some((_, meant)) if sizes.by_pod => self.set_value(key, &meant),
            Some((from, to)) => self.pool(Step::MendSlip, PoolEdit::Respell { key: key.clone(), from, to }),
            None => {}
        }
        let is_involved = |own: &Name| {
            own == key || matches!(&sizes.gap, SizeGap::NotWith(others) if others.iter().any(|(other, _)| other == own))
        };
        let selected = || at.demand.terms.iter().flat_map(Requirements::iter).filter(|(key, _)| is_involved(key));
        match selected().find(|(key, wanted)| self.needs_own_pool(key, wanted)) {
            Some((key, wanted)) => self.all.extend(new_pools::node_pool(at, key, wanted)),
            None => self.one_more_size(),
        }
        selected().take(2).for_each(|(key, _)| self.drop_selector(key));
    }

    pub(super) fn for_min_values(&mut self, too_few: &TooFewValues) {
        let at = self.at;
        let narrowing =
            at.demand.terms[0].iter().filter(|(key, wanted)| at.world.catalog.matching(key, wanted).is_some());
        narrowing.take(2).for_each(|(key, _)| self.drop_selector(key));
        self.pool(Step::Weaken, PoolEdit::LowerMinValues { key: too_few.key.clone(), to: too_few.found.len() as u32 });
    }
}

fn legal_value_meant<'a>(typed: &str, legal: &[&'a str]) -> Option<&'a str> {
    let plain = |text: &str| text.to_ascii_lowercase().replace(['-', '_'], "");
    let begun = legal.iter().copied().find(|value| plain(typed).starts_with(&plain(value)));
    begun.or_else(|| near_miss(typed, legal.iter().copied()))
}
