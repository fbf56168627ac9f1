//! What a NodePool could launch, worked out once for all pods.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;

use super::daemons::Daemons;
use super::launches::Launches;
use super::pool_fault::PoolFault;
use crate::cloud::{Catalog, ClassFilter, Clouds, Measure, Offerings, SizeSet};
use crate::cluster::{Cluster, Load};
use crate::name::Name;
use crate::objects::{ClassRef, NodeClass, NodeOverlay, NodePool};
use crate::scheduling::{
    Expression, Labels, Operator, Quantity, Requirement, Requirements, ResourceList, Resources, Taint, keys,
};

/// Any of these sizes, bought in any of these ways, would hold a pod.
#[derive(Clone)]
pub struct Choice {
    pub sizes: SizeSet,
    pub offerings: Offerings,
}

/// What a pool's model is built from.
pub struct PoolInputs<'a> {
    pub cluster: &'a Cluster,
    pub clouds: &'a Clouds<'a>,
    pub catalog: &'a Catalog,
    pub launches: &'a Launches<'a>,
    pub daemons: &'a Daemons,
    /// Most pools have classes with the same settings, so each combination is worked out once.
    pub class_sizes: &'a RefCell<HashMap<Vec<ClassFilter>, SizeSet>>,
}

/// Sizes that run the same DaemonSets.
#[derive(Clone)]
pub struct DaemonGroup {
    pub sizes: SizeSet,
    pub load: Load,
}

pub struct NodePoolModel {
    pub pool: NodePool,
    /// The class, or the defaults where we cannot see it.
    pub class: NodeClass,
    /// Why Karpenter skips the pool altogether.
    pub fault: Option<PoolFault>,
    /// Whether the catalog describes its machines.
    pub has_known_sizes: bool,
    /// Template requirements and labels, with the labels that Karpenter adds.
    pub requirements: Requirements,
    /// The labels that every size has, whatever the pool says.
    pub given: Requirements,
    pub class_filters: Vec<ClassFilter>,
    pub class_sizes: SizeSet,
    /// The sizes that the class and the pool's own requirements allow.
    pub sizes: SizeSet,
    pub offerings: Offerings,
    pub daemon_groups: Vec<DaemonGroup>,
    /// What nodes and launched claims already take of the limits.
    pub usage: Resources,
    pub within_limits: SizeSet,
    /// The parent domain of the labels that its cloud adds, and that we do not know.
    label_domain: Option<Name>,
    /// Resources that the class sets alike for every size.
    uniform: Resources,
    /// Extra capacity from NodeOverlays, the one that wins first.
    overlays: Vec<(SizeSet, ResourceList)>,
    zone_domains: OnceCell<Rc<[Name]>>,
}

impl NodePoolModel {
    pub fn new(inputs: &PoolInputs, pool: NodePool, class: Option<&NodeClass>) -> Self {
        let (catalog, class_ref) = (inputs.catalog, &pool.spec.template.spec.node_class_ref);
        let cloud = inputs.clouds.of(class_ref);
        let fault = PoolFault::find(inputs.cluster, cloud, &pool, class);

        let class = class.cloned().unwrap_or_default();
        let effects = cloud.class_effects(&class, inputs.launches.pods_per_node(&class.metadata.name));
        let kept_sizes =
            || catalog.select(|size| effects.filters.iter().all(|filter| cloud.class_keeps(*filter, size)));
        let class_sizes =
            inputs.class_sizes.borrow_mut().entry(effects.filters.clone()).or_insert_with(kept_sizes).clone();

        let requirements = requirements_of(&pool, cloud.class_label(class_ref));
        let mut model = Self {
            has_known_sizes: cloud.is_in_catalog(),
            label_domain: cloud.label_domain(class_ref),
            offerings: catalog.offerings_meeting(&requirements),
            given: effects.labels,
            uniform: effects.resources,
            class_filters: effects.filters,
            usage: inputs.launches.usage(&pool),
            sizes: catalog.none.clone(),
            within_limits: catalog.all.clone(),
            daemon_groups: Vec::new(),
            overlays: Vec::new(),
            zone_domains: OnceCell::new(),
            requirements,
            class_sizes,
            fault,
            class,
            pool,
        };
        model.sizes = model.sizes_meeting(catalog, &model.requirements, model.class_sizes.clone());
        model.overlays = model.overlays(inputs.cluster, catalog);
        model.daemon_groups = model.daemon_groups(inputs.daemons, catalog);
        for resource in model.pool.spec.limits.keys() {
            let too_large = model.over_limit(catalog, resource);
            model.within_limits.difference_with(&too_large);
        }
        if let Some(zone) = &inputs.cluster.lost_zone {
            model.lose_zone(catalog, zone);
        }
        model
    }

    /// Karpenter gets no node there, and still counts the zone for spread.
    fn lose_zone(&mut self, catalog: &Catalog, zone: &Name) {
        self.zone_domains = OnceCell::from(self.domains(catalog, keys::ZONE));
        let elsewhere = Expression { operator: Operator::NotIn, ..Expression::one_of(keys::ZONE, [zone.clone()]) };
        self.requirements.add_expression(&elsewhere);
        self.offerings = catalog.offerings_meeting(&self.requirements);
    }

    pub fn class_ref(&self) -> &ClassRef {
        &self.pool.spec.template.spec.node_class_ref
    }

    pub fn name(&self) -> &Name {
        &self.pool.metadata.name
    }

    pub fn class_name(&self) -> &Name {
        &self.class_ref().name
    }

    pub fn taints(&self) -> &[Taint] {
        &self.pool.spec.template.spec.taints
    }

    pub fn has_min_values(&self) -> bool {
        self.requirements.iter().any(|(_, requirement)| requirement.min_values.is_some())
    }

    /// Whether nodes get this label without the pool defining it.
    pub fn is_supplied(&self, key: &str) -> bool {
        // Another cloud's disk drivers have zone labels of their own, which its Karpenter reads as the usual one.
        let is_clouds = |parent: &Name| keys::domain(key).ends_with(parent.as_str()) || key.starts_with("topology.");
        keys::is_well_known(key) || self.label_domain.as_ref().is_some_and(is_clouds)
    }

    /// The sizes that meet one requirement, or `None` if it leaves them all.
    pub fn sizes_with_label(&self, catalog: &Catalog, key: &str, wanted: &Requirement) -> Option<SizeSet> {
        match self.given.get(key) {
            Some(given) => (!given.overlaps(wanted)).then(|| catalog.none.clone()),
            None => catalog.matching(key, wanted),
        }
    }

    pub fn sizes_meeting(&self, catalog: &Catalog, requirements: &Requirements, mut sizes: SizeSet) -> SizeSet {
        let matching = requirements.iter().filter_map(|(key, wanted)| self.sizes_with_label(catalog, key, wanted));
        matching.for_each(|matching| sizes.intersect_with(&matching));
        sizes
    }

    /// The sizes that have at least this positive amount of a resource.
    pub fn sizes_with<'a>(
        &self,
        catalog: &'a Catalog,
        resource: &str,
        measure: Measure,
        amount: Quantity,
    ) -> Cow<'a, SizeSet> {
        if self.uniform.get(resource) >= amount {
            return Cow::Borrowed(&catalog.all);
        }
        let mut sizes = Cow::Borrowed(catalog.at_least(resource, measure, amount));
        for (matching, capacity) in self.overlays.iter().rev() {
            match capacity.get(resource) {
                Some(given) if *given >= amount => sizes.to_mut().union_with(matching),
                Some(_) => sizes.to_mut().difference_with(matching),
                None => {}
            }
        }
        sizes
    }

    pub fn amount(&self, catalog: &Catalog, size: usize, resource: &str, measure: Measure) -> Quantity {
        let overlaid =
            self.overlays.iter().filter(|(sizes, _)| sizes[size]).find_map(|(_, capacity)| capacity.get(resource));
        overlaid
            .copied()
            .unwrap_or_else(|| self.uniform.get(resource) + catalog.amount(&catalog.sizes[size], resource, measure))
    }

    pub fn daemons_on(&self, size: usize) -> &Load {
        &self.daemon_groups.iter().find(|group| group.sizes[size]).unwrap_or(&self.daemon_groups[0]).load
    }

    /// What is left of a resource for pods once DaemonSets have theirs.
    pub fn room(&self, catalog: &Catalog, size: usize, resource: &str) -> Quantity {
        self.amount(catalog, size, resource, Measure::Allocatable) - self.daemons_on(size).requested.get(resource)
    }

    /// Those of `sizes` that hold these requests beside their DaemonSets.
    pub fn sizes_holding(&self, catalog: &Catalog, requests: &Resources, sizes: &SizeSet) -> SizeSet {
        let in_group = |group: &DaemonGroup| {
            let mut total = requests.clone();
            total.add(&group.load.requested);
            let mut fitting = sizes.clone();
            fitting.intersect_with(&group.sizes);
            for (resource, amount) in total.iter() {
                fitting.intersect_with(&self.sizes_with(catalog, resource, Measure::Allocatable, amount));
            }
            fitting
        };
        let groups = self.daemon_groups.iter().filter(|group| !group.sizes.is_disjoint(sizes));
        groups.map(in_group).reduce(|roomy, more| &roomy | &more).unwrap_or_else(|| catalog.none.clone())
    }

    /// What one node of this size takes of a limit.
    pub fn cost_to_limit(&self, catalog: &Catalog, size: usize, resource: &str) -> Quantity {
        if resource == "nodes" { Quantity::whole(1) } else { self.amount(catalog, size, resource, Measure::Capacity) }
    }

    pub fn left_of_limit(&self, resource: &str) -> Quantity {
        self.pool.spec.limits.get(resource).copied().unwrap_or_default() - self.usage.get(resource)
    }

    /// The sizes of which one more node would pass this limit.
    pub fn over_limit<'a>(&self, catalog: &'a Catalog, resource: &str) -> Cow<'a, SizeSet> {
        self.costing_over(catalog, resource, self.left_of_limit(resource))
    }

    /// The same, with this much of the limit left.
    pub fn costing_over<'a>(&self, catalog: &'a Catalog, resource: &str, left: Quantity) -> Cow<'a, SizeSet> {
        if left < Quantity::ZERO || (resource == "nodes" && left == Quantity::ZERO) {
            return Cow::Borrowed(&catalog.all);
        }
        self.sizes_with(catalog, resource, Measure::Capacity, left + Quantity::millis(1))
    }

    /// The values of a topology key that this pool adds to Karpenter's domains, whatever a pod selects.
    pub fn domains(&self, catalog: &Catalog, key: &str) -> Rc<[Name]> {
        let find = || self.find_domains(catalog, key).into();
        if key == keys::ZONE { self.zone_domains.get_or_init(find).clone() } else { find() }
    }

    fn find_domains(&self, catalog: &Catalog, key: &str) -> Vec<Name> {
        let template = &self.pool.spec.template;
        let written = |own: &Name| keys::canonical(own) == key;
        let is_written = template.metadata.labels.keys().any(written)
            || template.spec.requirements.iter().any(|own| written(&own.key));
        let own = self.requirements.get(key).filter(|_| is_written);
        if let Some(listed) = own.and_then(Requirement::listed) {
            return listed.to_vec();
        }
        if !self.has_known_sizes && self.is_supplied(key) {
            return Vec::new();
        }
        let supplied: BTreeSet<&str> = if keys::OF_OFFERINGS.contains(&key) {
            let is_sold = |(bit, _): &(usize, _)| !catalog.offered[*bit].is_clear();
            catalog.offerings.iter().enumerate().filter(is_sold).map(|(_, offering)| offering.label(key)).collect()
        } else if let Some(values) = catalog.values(key, &self.class_sizes) {
            values.collect()
        } else {
            // Where nothing else defines the key, Karpenter takes even a NotIn's values for domains.
            return self.given.get(key).or(own).map_or(Vec::new(), |requirement| requirement.named().to_vec());
        };
        supplied.into_iter().filter(|value| self.requirements.allows(key, value)).map(Name::from).collect()
    }

    fn overlays(&self, cluster: &Cluster, catalog: &Catalog) -> Vec<(SizeSet, ResourceList)> {
        let is_honored = |overlay: &&NodeOverlay| overlay.rejection().is_none() && !overlay.is_unread();
        let mut overlays: Vec<_> =
            cluster.overlays.values().filter(is_honored).filter(|overlay| !overlay.spec.capacity.is_empty()).collect();
        overlays.sort_by(|a, b| (b.spec.weight, &b.metadata.name).cmp(&(a.spec.weight, &a.metadata.name)));
        overlays
            .into_iter()
            .map(|overlay| (self.sizes_under(catalog, overlay), overlay.spec.capacity.clone()))
            .collect()
    }

    /// The sizes that an overlay selects in this pool.
    pub fn sizes_under(&self, catalog: &Catalog, overlay: &NodeOverlay) -> SizeSet {
        let labelled = Requirements::of(
            &self.pool.spec.template.metadata.labels,
            [&Expression::one_of(keys::NODE_POOL, [self.name().clone()])],
        );
        let wanted = Requirements::of(&Labels::new(), &overlay.spec.requirements);
        if !labelled.admit(&wanted, keys::is_well_known) {
            return catalog.none.clone();
        }
        self.sizes_meeting(catalog, &wanted, catalog.all.clone())
    }

    fn daemon_groups(&self, daemons: &Daemons, catalog: &Catalog) -> Vec<DaemonGroup> {
        let mut groups = vec![DaemonGroup { sizes: catalog.all.clone(), load: Load::default() }];
        for daemon in daemons.iter().filter(|daemon| daemon.spec.resource_claims.is_empty()) {
            if self.taints().iter().any(|taint| taint.repels(&daemon.spec.tolerations)) {
                continue;
            }
            let mut runs_on = catalog.none.clone();
            for term in daemon.terms.iter().filter(|term| self.requirements.admit(term, |key| self.is_supplied(key))) {
                if catalog.offerings_meeting(term) != 0 {
                    runs_on.union_with(&self.sizes_meeting(catalog, term, catalog.all.clone()));
                }
            }
            for position in 0..groups.len() {
                let group = &mut groups[position];
                if group.sizes.is_subset(&runs_on) {
                    group.load.add(&daemon.footprint);
                } else if !group.sizes.is_disjoint(&runs_on) {
                    let mut split = group.clone();
                    group.sizes.difference_with(&runs_on);
                    split.sizes.intersect_with(&runs_on);
                    split.load.add(&daemon.footprint);
                    groups.push(split);
                }
            }
        }
        groups
    }
}

fn requirements_of(pool: &NodePool, class_label: Name) -> Requirements {
    let (template, class) = (&pool.spec.template, &pool.spec.template.spec.node_class_ref);
    let added = [
        Expression::one_of(keys::NODE_POOL, [pool.metadata.name.clone()]),
        Expression::one_of(class_label, [class.name.clone()]),
        Expression::one_of("karpenter.sh/registered", ["true".into()]),
        Expression::one_of("karpenter.sh/initialized", ["true".into()]),
    ];
    Requirements::of(&template.metadata.labels, template.spec.requirements.iter().chain(&added))
}
