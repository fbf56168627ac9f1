//! The devices that drivers have published, where each can be used, and whether a claim holds it.

use std::cell::RefCell;
use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::selector::{Selector, Verdict};
use crate::cluster::Cluster;
use crate::name::Name;
use crate::objects::{Device, DeviceSelector, Node};
use crate::scheduling::NodeSelector;

/// Each keeps a byte for every device, and a tenant can write any number.
const MOST_KEPT_SELECTORS: usize = 300;

pub struct Published<'c> {
    pub driver: &'c Name,
    pub device: &'c Device,
    pub is_taken: bool,
    position: usize,
}

pub type Judgement<'s> = (Verdict, Option<&'s str>);

/// A selector, with what it has said of each device so far.
type Judged = (Selector, Vec<Option<Verdict>>);

#[derive(Default)]
pub struct Inventory<'c> {
    all: Vec<Published<'c>>,
    local: HashMap<&'c Name, Vec<Range<usize>>>,
    /// Without a selector, every node can use them.
    shared: Vec<(Option<&'c NodeSelector>, Range<usize>)>,
    selectors: RefCell<HashMap<String, Judged>>,
}

impl<'c> Inventory<'c> {
    pub fn new(cluster: &'c Cluster) -> Self {
        let slices = || cluster.optional.device_slices.all().map(|slice| &slice.spec);
        let mut newest: HashMap<(&Name, &Name), i64> = HashMap::default();
        for slice in slices() {
            let generation = newest.entry((&slice.driver, &slice.pool.name)).or_default();
            *generation = slice.pool.generation.max(*generation);
        }
        let allocations = cluster.optional.device_claims.all().filter_map(|claim| claim.status.allocation.as_ref());
        let results = allocations.flat_map(|allocation| &allocation.devices.results).filter(|own| !own.admin_access);
        let taken: HashSet<_> = results.map(|own| (&own.driver, &own.pool, &own.device)).collect();

        let mut inventory = Self::default();
        for slice in slices().filter(|slice| newest[&(&slice.driver, &slice.pool.name)] == slice.pool.generation) {
            let range = inventory.all.len()..inventory.all.len() + slice.devices.len();
            inventory.all.extend(slice.devices.iter().zip(range.clone()).map(|(device, position)| Published {
                position,
                driver: &slice.driver,
                is_taken: !device.allow_multiple_allocations
                    && taken.contains(&(&slice.driver, &slice.pool.name, &device.name)),
                device,
            }));
            match slice.node_name.non_empty() {
                Some(node) => inventory.local.entry(node).or_default().push(range),
                None => inventory.shared.push((slice.node_selector.as_ref(), range)),
            }
        }
        inventory
    }

    pub fn on(&self, node: &Node) -> Vec<&Published<'c>> {
        let shared = self.shared.iter().filter(|(nodes, _)| nodes.is_none_or(|nodes| node.is_in(nodes)));
        let ranges = self.local.get(node.name()).into_iter().flatten().chain(shared.map(|(_, range)| range));
        ranges.flat_map(|range| &self.all[range.clone()]).collect()
    }

    /// For each device, with the first selector that does not take it.
    pub fn judge<'s>(&self, selectors: &'s [DeviceSelector], devices: &[&Published]) -> Vec<Judgement<'s>> {
        let (mut known, mut judgements) = (self.selectors.borrow_mut(), vec![(Verdict::Takes, None); devices.len()]);
        for source in selectors.iter().map(|selector| selector.cel.expression.as_str()) {
            if !known.contains_key(source) {
                if known.len() >= MOST_KEPT_SELECTORS {
                    known.clear();
                }
                known.insert(source.to_owned(), (Selector::new(source), vec![None; self.all.len()]));
            }
            let Some((selector, verdicts)) = known.get_mut(source) else { continue };
            let open = judgements.iter_mut().zip(devices).filter(|((so_far, _), _)| *so_far >= Verdict::NotModelled);
            for (judgement, Published { position, driver, device, .. }) in open {
                match *verdicts[*position].get_or_insert_with(|| selector.judge(driver, device)) {
                    Verdict::Takes => {}
                    other => *judgement = (other, Some(source)),
                }
            }
        }
        judgements
    }
}
