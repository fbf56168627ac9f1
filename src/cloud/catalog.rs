//! The sizes that Karpenter may choose from, indexed so that each filter is one operation on a bit set.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use super::price::Price;
use super::size::{AMD_GPU, LabelValue, Life, Measure, NVIDIA_GPU, Size};
use crate::name::Name;
use crate::scheduling::{CPU, MEMORY, Quantity, Requirement, Requirements, keys};

/// Positions in `Catalog::sizes`, so the first member is the smallest size.
pub type SizeSet = FixedBitSet;

/// One bit for each entry of `Catalog::offerings`.
pub type Offerings = u32;

/// A way to buy a VM.
#[derive(Clone, Debug, PartialEq)]
pub struct Offering {
    pub zone: Name,
    pub spot: bool,
}

impl Offering {
    pub fn capacity_type(&self) -> &'static str {
        if self.spot { "spot" } else { "on-demand" }
    }

    /// The value of one of `keys::OF_OFFERINGS`.
    pub fn label(&self, key: &str) -> &str {
        match key {
            keys::ZONE => &self.zone,
            keys::CAPACITY_TYPE => self.capacity_type(),
            keys::PLACEMENT_SCOPE if self.zone == keys::NO_ZONE => "regional",
            keys::PLACEMENT_SCOPE => "zonal",
            _ if self.spot => "spot",
            _ => "regular",
        }
    }
}

#[derive(Default)]
struct LabelIndex {
    by_value: BTreeMap<String, SizeSet>,
    present: SizeSet,
    absent: SizeSet,
    unknown: SizeSet,
}

/// Distinct amounts in rising order, each with the sizes that have at least that much.
struct Ladder(Vec<(Quantity, SizeSet)>);

impl Ladder {
    fn new(sizes: &[Size], amount: impl Fn(&Size) -> Quantity) -> Self {
        let mut ranked: Vec<(Quantity, usize)> = sizes.iter().map(amount).zip(0..).collect();
        ranked.sort_unstable();
        let mut remaining = SizeSet::with_capacity(sizes.len());
        remaining.insert_range(..);
        let rungs = ranked.chunk_by(|a, b| a.0 == b.0).map(|equal| {
            let rung = (equal[0].0, remaining.clone());
            equal.iter().for_each(|(_, index)| remaining.remove(*index));
            rung
        });
        Self(rungs.collect())
    }

    fn at_least(&self, amount: Quantity) -> Option<&SizeSet> {
        self.0.get(self.0.partition_point(|(rung, _)| *rung < amount)).map(|(_, sizes)| sizes)
    }
}

/// The labels that depend on the size alone.
type LabelsOf = fn(&Size) -> [(&'static str, LabelValue); 16];
type AmountOf = fn(&Size, &str, Measure) -> Quantity;

/// What a cloud sells in a region, before it is indexed.
pub struct Inventory<'a> {
    /// Smallest first.
    pub sizes: Vec<Size>,
    pub region: Option<Name>,
    pub offerings: Vec<Offering>,
    /// `None` without the cloud's own list of what the region offers.
    pub is_listed: Option<&'a dyn Fn(&Size) -> bool>,
    pub is_sold: &'a dyn Fn(&Size, &Offering) -> bool,
    pub labels: LabelsOf,
    pub amount: AmountOf,
    /// What the provisioner goes by, which may be another region's.
    pub price: &'a dyn Fn(&Size) -> Option<Price>,
    pub life: fn(&Size) -> Life,
}

pub struct Catalog {
    /// Smallest first.
    pub sizes: Vec<Size>,
    pub region: Option<Name>,
    pub offerings: Vec<Offering>,
    /// The sizes that the cloud's own list offers in the region, if we have that list.
    pub listed: Option<SizeSet>,
    /// For each offering, the sizes that are sold that way. Without that list, all of them.
    pub offered: Vec<SizeSet>,
    pub none: SizeSet,
    pub all: SizeSet,
    positions: HashMap<Name, usize>,
    labels: HashMap<&'static str, LabelIndex>,
    ladders: Vec<(&'static str, [Ladder; 2])>,
    amount: AmountOf,
    labels_of: LabelsOf,
    life: fn(&Size) -> Life,
    prices: Vec<Option<Price>>,
    by_price: OnceLock<Vec<usize>>,
    /// The priced sizes that are current, and those that are not retired.
    in_life: OnceLock<[SizeSet; 2]>,
}

impl Catalog {
    pub fn new(inventory: Inventory) -> Self {
        let Inventory { sizes, region, offerings, is_listed, is_sold, labels, amount, price, life } = inventory;
        let select = |keep: &dyn Fn(&Size) -> bool| select(&sizes, keep);
        let ladders = [CPU, MEMORY, NVIDIA_GPU, AMD_GPU].map(|resource| {
            let ladder = |measure| Ladder::new(&sizes, |size| amount(size, resource, measure));
            (resource, [ladder(Measure::Allocatable), ladder(Measure::Capacity)])
        });
        Self {
            listed: is_listed.map(select),
            offered: offerings.iter().map(|offering| select(&|size| is_sold(size, offering))).collect(),
            none: select(&|_| false),
            all: select(&|_| true),
            positions: sizes.iter().map(|size| size.name.clone()).zip(0..).collect(),
            labels: index_labels(&sizes, labels),
            ladders: ladders.into(),
            labels_of: labels,
            prices: sizes.iter().map(price).collect(),
            by_price: OnceLock::new(),
            in_life: OnceLock::new(),
            life,
            amount,
            offerings,
            region,
            sizes,
        }
    }

    /// A size's amount of a resource that no node class changes; zero for any other.
    pub fn amount(&self, size: &Size, resource: &str, measure: Measure) -> Quantity {
        (self.amount)(size, resource, measure)
    }

    /// The sizes whose `amount` is at least this positive quantity.
    pub fn at_least(&self, resource: &str, measure: Measure, amount: Quantity) -> &SizeSet {
        let ladders = self.ladders.iter().find(|(name, _)| *name == resource);
        ladders.and_then(|(_, ladders)| ladders[measure as usize].at_least(amount)).unwrap_or(&self.none)
    }

    pub fn select(&self, keep: impl Fn(&Size) -> bool) -> SizeSet {
        select(&self.sizes, &keep)
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    pub fn size(&self, name: &str) -> Option<&Size> {
        self.position(name).map(|index| &self.sizes[index])
    }

    /// Whether the region offers it, or may for all we know.
    pub fn is_listed(&self, size: &Size) -> bool {
        self.listed.as_ref().is_none_or(|listed| self.position(&size.name).is_some_and(|position| listed[position]))
    }

    /// Cheapest first, as the provisioner launches them: those without a price are last, and equals go by name.
    pub fn by_price<'a>(&'a self, set: &'a SizeSet) -> impl Iterator<Item = usize> {
        let order = self.by_price.get_or_init(|| {
            let mut order: Vec<usize> = (0..self.sizes.len()).collect();
            order.sort_by_key(|size| (self.prices[*size].is_none(), self.prices[*size], &self.sizes[*size].name));
            order
        });
        order.iter().copied().filter(|size| set[*size])
    }

    /// The `count` cheapest, and any that cost the same as the last of them.
    pub fn cheapest(&self, set: &SizeSet, count: usize) -> SizeSet {
        let dearest = self.by_price(set).take(count).last().map(|size| self.prices[size]);
        let is_kept = |(rank, size): &(usize, usize)| *rank < count || Some(self.prices[*size]) == dearest;
        let mut kept = self.none.clone();
        kept.extend(self.by_price(set).enumerate().take_while(is_kept).map(|(_, size)| size));
        kept
    }

    /// Those of the sizes that have a price and are no further on in life, or all if there is none such.
    fn at_most(&self, life: Life, set: &SizeSet) -> SizeSet {
        let priced_up_to = |life: Life| {
            let mut sizes = self.select(|size| (self.life)(size) <= life);
            (0..self.sizes.len()).filter(|size| self.prices[*size].is_none()).for_each(|size| sizes.remove(size));
            sizes
        };
        let sizes = &self.in_life.get_or_init(|| [Life::Current, Life::Retiring].map(priced_up_to))[life as usize];
        if set.is_disjoint(sizes) { set.clone() } else { set & sizes }
    }

    /// Those that the region probably sells.
    pub fn likely_sold(&self, set: &SizeSet) -> SizeSet {
        self.at_most(Life::Retiring, set)
    }

    /// Those that are fit to be recommended.
    pub fn current(&self, set: &SizeSet) -> SizeSet {
        self.at_most(Life::Current, set)
    }

    /// A size to name for the smallest of these.
    pub fn example(&self, set: &SizeSet) -> Option<&Size> {
        let sold = self.likely_sold(set);
        let fewest = self.sizes[sold.minimum()?].vcpus;
        let smallest = self.current(&sold).minimum().filter(|size| self.sizes[*size].vcpus == fewest);
        smallest.or(sold.minimum()).map(|size| &self.sizes[size])
    }

    pub fn labels_of(&self, size: usize) -> [(&'static str, LabelValue); 16] {
        (self.labels_of)(&self.sizes[size])
    }

    pub fn members<'a>(&'a self, set: &'a SizeSet) -> impl DoubleEndedIterator<Item = &'a Size> {
        set.ones().map(|index| &self.sizes[index])
    }

    /// The sizes that meet a requirement, or may. `None` if the label does not depend on the size.
    pub fn matching(&self, key: &str, requirement: &Requirement) -> Option<SizeSet> {
        let index = self.labels.get(key)?;
        let named = || requirement.named().iter().filter_map(|value| index.by_value.get(value.as_str()));
        let mut sizes = index.unknown.clone();
        if requirement.listed().is_some() {
            named().for_each(|set| sizes.union_with(set));
        } else if requirement.is_bounded() {
            let allowed = index.by_value.iter().filter(|(value, _)| requirement.allows(value));
            allowed.for_each(|(_, set)| sizes.union_with(set));
        } else {
            sizes.union_with(&index.present);
            named().for_each(|set| sizes.difference_with(set));
        }
        if requirement.allows_absence() {
            sizes.union_with(&index.absent);
        }
        Some(sizes)
    }

    /// The values that these sizes have for a label. `None` if the label does not depend on the size.
    pub fn values<'a>(&'a self, key: &str, sizes: &'a SizeSet) -> Option<impl Iterator<Item = &'a str> + use<'a>> {
        let by_value = &self.labels.get(key)?.by_value;
        Some(by_value.iter().filter(|(_, set)| !set.is_disjoint(sizes)).map(|(value, _)| value.as_str()))
    }

    pub fn value_of(&self, size: usize, key: &str) -> Option<&str> {
        self.labels.get(key)?.by_value.iter().find(|(_, sizes)| sizes[size]).map(|(value, _)| value.as_str())
    }

    /// Whether we do not know this label's value for any of these sizes.
    pub fn is_guessing(&self, key: &str, sizes: &SizeSet) -> bool {
        key == keys::ULTRA_SSD || self.labels.get(key).is_some_and(|index| sizes.is_subset(&index.unknown))
    }

    /// With no known region, any zone that is asked for may exist.
    pub fn offerings_meeting(&self, requirements: &Requirements) -> Offerings {
        let is_knowable = |key: &str| {
            keys::OF_OFFERINGS.contains(&key)
                && (self.region.is_some() || !matches!(key, keys::ZONE | keys::PLACEMENT_SCOPE))
        };
        let mut offerings = self.offerings_where(|_| true);
        for (key, wanted) in requirements.iter().filter(|(key, _)| is_knowable(key)) {
            offerings &= self.offerings_where(|offering| wanted.allows(offering.label(key)));
        }
        offerings
    }

    /// The zone of each of these offerings, with repeats.
    pub fn zones_of(&self, set: Offerings) -> impl Iterator<Item = &Name> {
        self.offerings_in(set).map(|(_, offering)| &offering.zone)
    }

    /// Each zone once, and last the place of machines that are in none.
    pub fn zones(&self) -> impl Iterator<Item = &Name> {
        self.offerings.iter().filter(|offering| !offering.spot).map(|offering| &offering.zone)
    }

    pub fn offerings_where(&self, keep: impl Fn(&Offering) -> bool) -> Offerings {
        self.offerings.iter().enumerate().filter(|(_, offering)| keep(offering)).map(|(bit, _)| 1 << bit).sum()
    }

    pub fn offerings_in(&self, set: Offerings) -> impl Iterator<Item = (usize, &Offering)> {
        self.offerings.iter().enumerate().filter(move |(bit, _)| set >> bit & 1 == 1)
    }
}

fn select(sizes: &[Size], keep: &dyn Fn(&Size) -> bool) -> SizeSet {
    let mut set = SizeSet::with_capacity(sizes.len());
    set.extend((0..sizes.len()).filter(|index| keep(&sizes[*index])));
    set
}

fn index_labels(sizes: &[Size], labels_of: LabelsOf) -> HashMap<&'static str, LabelIndex> {
    let empty = SizeSet::with_capacity(sizes.len());
    let mut labels: HashMap<&'static str, LabelIndex> = HashMap::default();
    for (position, size) in sizes.iter().enumerate() {
        for (key, value) in labels_of(size) {
            let index = labels.entry(key).or_insert_with(|| LabelIndex {
                present: empty.clone(),
                absent: empty.clone(),
                unknown: empty.clone(),
                ..LabelIndex::default()
            });
            match value {
                LabelValue::Is(value) => {
                    index.by_value.entry(value).or_insert_with(|| empty.clone()).insert(position);
                    index.present.insert(position);
                }
                LabelValue::Absent => index.absent.insert(position),
                LabelValue::Unknown => index.unknown.insert(position),
            }
        }
    }
    labels
}
