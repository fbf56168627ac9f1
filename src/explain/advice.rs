//! The order in which a careful colleague would try things.

use std::cmp::Reverse;

use jiff::Timestamp;

use crate::api::Fix;
use crate::cloud::Price;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Revert,
    MendSlip,
    Amend,
    /// The mistake is known, and only a person can undo it.
    Decide,
    UseWhatIsThere,
    /// What is there can be freed or restored, in a way that cannot be tried.
    Repair,
    More,
    Widen,
    /// A fix that leaves pods waiting.
    Partial,
    General,
    Weaken,
}

/// A fix that was tried.
#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    pub rank: Rank,
    /// The latest change, then the fewest nodes replaced, then the lowest known price.
    pub among_equals: (Reverse<Option<Timestamp>>, usize, bool, Option<Price>),
    pub fix: Fix,
}

/// One that was not.
#[derive(Clone, Debug)]
pub struct Advice {
    pub rank: Rank,
    /// A tried fix of this rank or a better one says the same.
    pub repeats: Option<Rank>,
    pub fix: Fix,
}

impl Advice {
    pub fn new(summary: impl Into<String>) -> Self {
        Self { rank: Rank::General, repeats: None, fix: Fix { summary: summary.into(), ..Fix::default() } }
    }

    pub fn with(mut self, command: impl Into<String>) -> Self {
        self.fix.command = Some(command.into());
        self
    }

    pub fn minding(mut self, caution: &str) -> Self {
        self.fix.caution = Some(caution.to_owned());
        self
    }

    pub fn ranked(self, rank: Rank) -> Self {
        Self { rank, ..self }
    }

    pub fn unless(self, repeats: Rank) -> Self {
        Self { repeats: Some(repeats), ..self }
    }

    pub fn fallback(self) -> Self {
        self.unless(Rank::Partial)
    }
}

pub fn in_order<'a, 'b>(offers: impl Iterator<Item = &'a Offer>, advice: impl Iterator<Item = &'b Advice>) -> Vec<Fix> {
    let mut offers: Vec<&Offer> = offers.collect();
    offers.sort_by_key(|offer| (offer.rank, offer.among_equals));
    let best = offers.first().map(|offer| offer.rank);
    let advice = advice.filter(|advice| best.is_none_or(|best| advice.repeats < Some(best)));

    let mut all: Vec<(Rank, &Fix)> = offers.iter().map(|offer| (offer.rank, &offer.fix)).collect();
    all.extend(advice.map(|advice| (advice.rank, &advice.fix)));
    all.sort_by_key(|(rank, _)| *rank);
    // Lines repeat their patch, so they take room only where they are likely to be wanted.
    let trimmed = |(place, (_, fix)): (usize, (Rank, &Fix))| Fix {
        yaml: fix.yaml.clone().filter(|_| place == 0 || fix.managed_by.is_some()),
        ..fix.clone()
    };
    all.into_iter().enumerate().map(trimmed).collect()
}
