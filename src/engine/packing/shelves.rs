//! Places for a pod, grouped by topology domain, so that finding the first that spread allows needs no pass over all.

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;

use crate::scheduling::Requirement;

/// Where a place is, or may be, by each of a pod's rules that is not by hostname. `None` for anywhere.
pub(super) type Domains = Rc<[Option<Requirement>]>;

#[derive(Clone, Default)]
pub(super) struct Shelves<P>(HashMap<Domains, BTreeSet<P>>);

impl<P: Copy + Ord> Shelves<P> {
    pub fn insert(&mut self, domains: Domains, place: P) {
        self.0.entry(domains).or_default().insert(place);
    }

    /// Returns whether it was there.
    pub fn remove(&mut self, domains: &Domains, place: P) -> bool {
        let Some(shelf) = self.0.get_mut(domains) else { return false };
        let was_there = shelf.remove(&place);
        if shelf.is_empty() {
            self.0.remove(domains);
        }
        was_there
    }

    pub fn first(&self, is_allowed: impl Fn(&Domains) -> bool) -> Option<(Domains, P)> {
        let mut best: Option<(&Domains, P)> = None;
        for (domains, place) in self.0.iter().filter_map(|(domains, shelf)| Some((domains, *shelf.first()?))) {
            if best.is_none_or(|(_, first)| place < first) && is_allowed(domains) {
                best = Some((domains, place));
            }
        }
        best.map(|(domains, place)| (domains.clone(), place))
    }
}
