//! No size has the labels that are asked for, or too few do.

use serde::{Deserialize, Serialize};

use crate::api::Reason;
use crate::cloud::{Catalog, ClassFilter, SizeSet};
use crate::engine::scene::Scene;
use crate::engine::world::World;
use crate::engine::world::narrowed::Narrowed;
use crate::engine::world::node_pool::NodePoolModel;
use crate::name::Name;
use crate::scheduling::{Operator, Requirement, Requirements, keys};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NoSizeMatches {
    /// The requirement that removed the last size.
    pub key: Name,
    pub wanted: Requirement,
    /// It is the pod's, and not the pool's.
    pub by_pod: bool,
    /// It is empty because the pool's requirements on this key have no value in common.
    #[serde(default)]
    pub is_contradiction: bool,
    pub gap: SizeGap,
    /// Values that are asked for by name, that the catalog lacks, and that may well exist.
    pub unlisted: Vec<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum SizeGap {
    /// No size has this value at all.
    #[default]
    NoSuchValue,
    /// Some do, and none of them meets these other requirements.
    NotWith(Vec<(Name, Requirement)>),
    /// The node class removes the sizes that meet them all, such as this one.
    Class(ClassFilter, Name),
}

/// One requirement, and the sizes or offerings that meet it alone.
struct Sieve<'a> {
    key: &'a Name,
    wanted: &'a Requirement,
    by_pod: bool,
    passing: SizeSet,
}

impl NoSizeMatches {
    /// With `no_offering`, it is the offerings that ran out, and they stand in for the sizes.
    pub fn new(world: &World, of_pod: &Requirements, narrowed: &Narrowed, no_offering: bool) -> Box<Self> {
        let (catalog, pool) = (&world.catalog, narrowed.pool);
        let sieves = sieves(catalog, of_pod, narrowed, no_offering);
        let blame = |sieve: Option<&Sieve>, gap: SizeGap| {
            let (key, wanted, by_pod) =
                sieve.map(|sieve| (sieve.key.clone(), sieve.wanted.clone(), sieve.by_pod)).unwrap_or_default();
            let rules = || pool.pool.spec.template.spec.requirements.iter().filter(|rule| rule.key == key);
            let needs_a_value = rules().any(|rule| !matches!(rule.operator, Operator::DoesNotExist | Operator::NotIn));
            let is_contradiction = !by_pod && wanted.is_empty() && rules().count() > 1 && needs_a_value;
            Box::new(Self { key, wanted, by_pod, is_contradiction, gap, unlisted: unlisted_sizes(world, narrowed) })
        };
        if let Some(impossible) = sieves.iter().find(|sieve| sieve.passing.is_clear()) {
            return blame(Some(impossible), SizeGap::NoSuchValue);
        }

        let mut left: Option<SizeSet> = None;
        for (position, sieve) in sieves.iter().enumerate() {
            let left = left.get_or_insert_with(|| sieve.passing.clone());
            left.intersect_with(&sieve.passing);
            if left.is_clear() {
                return blame(Some(sieve), SizeGap::NotWith(clashing(sieve, &sieves[..position])));
            }
        }

        let example = left.as_ref().and_then(|left| catalog.example(left));
        let by_class = example.and_then(|size| {
            let filter = pool.class_filters.iter().find(|filter| !world.cloud_of(pool).class_keeps(**filter, size))?;
            Some(SizeGap::Class(*filter, size.name.clone()))
        });
        blame(sieves.last(), by_class.unwrap_or_default())
    }

    /// One for each of the pool's own requirements that nothing meets.
    pub fn all_impossible(world: &World, pool: &NodePoolModel) -> Vec<Self> {
        let (narrowed, of_pod) = (Narrowed::new(pool), Requirements::default());
        let all =
            [true, false].into_iter().flat_map(|of_offerings| sieves(&world.catalog, &of_pod, &narrowed, of_offerings));
        let blame = |Sieve { key, wanted, .. }| Self {
            key: key.clone(),
            wanted: wanted.clone(),
            unlisted: unlisted_sizes(world, &narrowed),
            ..Self::default()
        };
        all.filter(|sieve| sieve.passing.is_clear()).map(blame).collect()
    }

    pub fn reason(&self) -> Reason {
        Reason::NoMatchingInstanceType
    }

    /// The pod selects sizes that the pool's requirements exclude, whichever labels each uses.
    pub fn is_pod_against_pool(&self) -> bool {
        self.by_pod && matches!(self.gap, SizeGap::NotWith(_))
    }

    /// A wanted value that no size has, and the real one that it is a slip for.
    pub fn slip(&self, at: &Scene) -> Option<(Name, Name)> {
        let (catalog, key) = (&at.world.catalog, self.key.as_str());
        let offerings = catalog.offerings.iter().filter(|_| key == keys::CAPACITY_TYPE).map(|own| own.label(key));
        let zones = catalog.zones().map(Name::as_str).filter(|_| key == keys::ZONE);
        let known: Vec<&str> =
            catalog.values(key, &catalog.all).into_iter().flatten().chain(zones).chain(offerings).collect();
        let typed = self.wanted.listed().filter(|_| self.gap == SizeGap::NoSuchValue)?;
        typed.iter().find_map(|typed| {
            let meant = known.iter().find(|real| at.cloud().is_slip_for(key, typed, real))?;
            (typed != meant).then(|| (typed.clone(), Name::from(*meant)))
        })
    }
}

/// The pool's requirements and then the pod's, as far as they bear on sizes.
fn sieves<'a>(catalog: &Catalog, of_pod: &Requirements, narrowed: &'a Narrowed, no_offering: bool) -> Vec<Sieve<'a>> {
    let passing = |key: &Name, wanted: &Requirement| {
        if !no_offering {
            return narrowed.pool.sizes_with_label(catalog, key, wanted);
        }
        let mut alone = Requirements::default();
        alone.add(key, wanted);
        let offerings = catalog.offerings_meeting(&alone) as usize;
        keys::OF_OFFERINGS.contains(&key.as_str()).then(|| SizeSet::with_capacity_and_blocks(32, [offerings]))
    };
    let of_pool = narrowed.pool.requirements.iter().map(|(key, wanted)| (key, wanted, false));
    let changed = narrowed.changed.iter().map(|(key, wanted)| (key, wanted, of_pod.get(key).is_some()));
    let sieve = |(key, wanted, by_pod)| Some(Sieve { key, wanted, by_pod, passing: passing(key, wanted)? });
    of_pool.chain(changed).filter_map(sieve).collect()
}

/// The one earlier requirement that rules this one out, or else all that take something from it.
fn clashing(sieve: &Sieve, earlier: &[Sieve]) -> Vec<(Name, Requirement)> {
    let named = |other: &Sieve| (other.key.clone(), other.wanted.clone());
    match earlier.iter().find(|other| other.passing.is_disjoint(&sieve.passing)) {
        Some(decisive) => vec![named(decisive)],
        None => earlier.iter().filter(|other| !sieve.passing.is_subset(&other.passing)).map(named).collect(),
    }
}

pub fn unlisted_sizes(world: &World, narrowed: &Narrowed) -> Vec<Name> {
    world.cloud_of(narrowed.pool).unlisted(&world.catalog, &|key| narrowed.get(key))
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TooFewValues {
    pub key: Name,
    pub demanded: u32,
    pub found: Vec<Name>,
    /// All the sizes that suit the pod have enough.
    pub is_among_cheapest: bool,
}

pub const SIZES_PER_CLAIM: usize = 600;

impl TooFewValues {
    /// Karpenter counts the values that the surviving sizes have, whatever the requirements say about offerings.
    pub fn find(world: &World, narrowed: &Narrowed, sizes: &SizeSet) -> Option<Self> {
        let (catalog, pool) = (&world.catalog, narrowed.pool);
        pool.requirements.iter().find_map(|(key, requirement)| {
            let demanded = requirement.min_values.filter(|_| !sizes.is_clear() && !catalog.is_guessing(key, sizes))?;
            let values: Vec<Name> = match (catalog.values(key, sizes), pool.given.get(key)) {
                (Some(values), _) => values.take(demanded as usize).map(Name::from).collect(),
                (_, Some(given)) => given.named().to_vec(),
                _ if keys::OF_OFFERINGS.contains(&key.as_str()) => {
                    catalog.offerings.iter().map(|offering| offering.label(key).into()).collect()
                }
                _ => Vec::new(),
            };
            let found = Requirement::one_of(values).named().to_vec();
            let falls_short = found.len() < demanded as usize && unlisted_sizes(world, narrowed).is_empty();
            falls_short.then(|| Self { key: key.clone(), demanded, found, is_among_cheapest: false })
        })
    }

    /// A claim keeps only its cheapest sizes, and Karpenter then counts again. Among equals, chance decides.
    pub fn among_cheapest(world: &World, narrowed: &Narrowed, sizes: &SizeSet) -> Option<Self> {
        if !narrowed.pool.has_min_values() || sizes.count_ones(..) <= SIZES_PER_CLAIM {
            return None;
        }
        let kept = world.catalog.cheapest(sizes, SIZES_PER_CLAIM);
        Self::find(world, narrowed, &kept).map(|too_few| Self { is_among_cheapest: true, ..too_few })
    }

    pub fn reason(&self) -> Reason {
        Reason::MinValuesNotMet
    }
}
