//! Footprints with the nodes of their pods, to be looked up by label.

use std::sync::OnceLock;

use foldhash::HashMap;
use internment::ArcIntern;

use super::footprint::Footprint;
use crate::name::Name;
use crate::scheduling::{LabelSelector, Labels};

/// Fewer are quicker to look through than to index.
const FEWEST_INDEXED: usize = 32;

/// By the addresses of a label's key and value.
type Shelves = HashMap<Option<(usize, usize)>, Vec<ArcIntern<Footprint>>>;

/// The index is made when it is first needed, and lasts while replicas of the same footprints come and go.
#[derive(Clone, Default)]
pub(super) struct Hosted {
    nodes: HashMap<ArcIntern<Footprint>, Vec<Name>>,
    by_own_label: OnceLock<Shelves>,
    /// By a label that a pod must have to be repelled. Those that need none are under `None`.
    by_repelled_label: OnceLock<Shelves>,
}

fn shelf((key, value): (&Name, &Name)) -> Option<(usize, usize)> {
    Some((key.address(), value.address()))
}

impl Hosted {
    pub fn add(&mut self, footprint: &ArcIntern<Footprint>, node: &Name) {
        let nodes = self.nodes.entry(footprint.clone()).or_default();
        nodes.push(node.clone());
        if nodes.len() == 1 {
            (self.by_own_label, self.by_repelled_label) = Default::default();
        }
    }

    /// Returns whether that was the footprint's last pod.
    pub fn remove(&mut self, footprint: &ArcIntern<Footprint>, node: &Name) -> bool {
        let Some(nodes) = self.nodes.get_mut(footprint) else { return false };
        nodes.iter().position(|own| own == node).map(|position| nodes.swap_remove(position));
        let was_last = nodes.is_empty();
        if was_last {
            self.nodes.remove(footprint);
            (self.by_own_label, self.by_repelled_label) = Default::default();
        }
        was_last
    }

    pub fn all(&self) -> impl Iterator<Item = (&Footprint, &[Name])> {
        self.nodes.iter().map(|(footprint, nodes)| (&**footprint, nodes.as_slice()))
    }

    fn with_nodes<'a>(&'a self, footprint: &'a ArcIntern<Footprint>) -> (&'a Footprint, &'a [Name]) {
        (footprint, &self.nodes[footprint])
    }

    fn shelve(&self, shelves_of: impl Fn(&Footprint) -> Vec<Option<(usize, usize)>>) -> Shelves {
        let mut shelves = Shelves::default();
        for footprint in self.nodes.keys() {
            shelves_of(footprint).into_iter().for_each(|own| shelves.entry(own).or_default().push(footprint.clone()));
        }
        shelves
    }

    /// All that have these labels, and maybe more.
    pub fn near<'l>(&self, wanted: impl Iterator<Item = (&'l Name, &'l Name)>) -> Vec<(&Footprint, &[Name])> {
        let index = || self.by_own_label.get_or_init(|| self.shelve(|own| own.labels.iter().map(shelf).collect()));
        let shelves = wanted.filter(|_| self.nodes.len() >= FEWEST_INDEXED).map(|label| index().get(&shelf(label)));
        match shelves.min_by_key(|found| found.map(Vec::len)) {
            Some(shortest) => shortest.into_iter().flatten().map(|own| self.with_nodes(own)).collect(),
            None => self.all().collect(),
        }
    }

    /// All whose anti-affinity selects these labels, and maybe more.
    pub fn near_repelling(&self, labels: &Labels) -> Vec<(&Footprint, &[Name])> {
        let shelves_of = |own: &Footprint| {
            let selectors = own.anti_affinity.iter().filter_map(|term| term.label_selector.as_ref());
            selectors.map(|selector| LabelSelector::required(selector).next().and_then(shelf)).collect()
        };
        let index = self.by_repelled_label.get_or_init(|| self.shelve(shelves_of));
        let shelves = labels.iter().map(shelf).chain([None]).filter_map(|own| index.get(&own));
        let mut found: Vec<&ArcIntern<Footprint>> = shelves.flatten().collect();
        found.sort_unstable_by_key(|own| std::ptr::from_ref::<Footprint>(own).addr());
        found.dedup();
        found.into_iter().map(|own| self.with_nodes(own)).collect()
    }
}
