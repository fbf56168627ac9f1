//! Karpenter treats preferences as rules, and gives up one thing at a time.

use std::cmp::Reverse;

use super::attempt::Attempt;
use crate::engine::pod::demand::Demand;
use crate::engine::pod::topology::RuleKind;
use crate::engine::ranking::Shortlist;
use crate::engine::world::World;
use crate::scheduling::Requirements;

/// What a pod still holds to. The fields are those of an `Attempt`.
pub struct Stage {
    pub term: usize,
    pub requirements: Requirements,
    pub soft_rules: Vec<usize>,
    pub tolerates_preferences: bool,
}

impl Stage {
    pub fn count(&self) -> usize {
        self.term + usize::from(self.tolerates_preferences)
    }

    pub fn attempt<'a>(&'a self, world: &'a World<'a>, demand: &'a Demand, shortlist: &'a Shortlist) -> Attempt<'a> {
        let Self { term, ref requirements, ref soft_rules, tolerates_preferences } = *self;
        let count = self.count();
        Attempt { world, demand, term, requirements, soft_rules, tolerates_preferences, count, shortlist, onto: None }
    }
}

pub(super) fn with_first_preference(term: &Requirements, preferences: &[Requirements]) -> Requirements {
    preferences.iter().take(1).fold(term.clone(), Requirements::with)
}

/// Strictest first.
pub fn stages(demand: &Demand) -> impl Iterator<Item = Stage> {
    let rules = &demand.topology.rules;
    let is_spread = |rule: &usize| matches!(rules[*rule].kind, RuleKind::Spread { .. });
    let mut soft_rules: Vec<usize> = (0..rules.len()).filter(|rule| rules[*rule].preference.is_some()).collect();
    soft_rules.sort_by_key(|rule| {
        (is_spread(rule), rules[*rule].kind == RuleKind::AntiAffinity, Reverse(rules[*rule].preference))
    });

    let (mut term, mut preferences) = (0, &demand.preferences[..]);
    let (mut tolerates_preferences, mut is_over) = (false, false);
    std::iter::from_fn(move || {
        if is_over {
            return None;
        }
        let requirements = with_first_preference(&demand.terms[term], preferences);
        let stage = Stage { term, requirements, soft_rules: soft_rules.clone(), tolerates_preferences };
        if term + 1 < demand.terms.len() {
            term += 1;
        } else if soft_rules.first().is_some_and(|first| !is_spread(first) || preferences.is_empty()) {
            soft_rules.remove(0);
        } else if !preferences.is_empty() {
            preferences = &preferences[1..];
        } else {
            is_over = std::mem::replace(&mut tolerates_preferences, true);
        }
        Some(stage)
    })
}
