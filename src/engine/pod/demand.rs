//! What one shape of pod asks of a node.

use std::cmp::Reverse;
use std::rc::Rc;

use super::devices::Devices;
use super::shape::Shape;
use super::topology::Topology;
use super::volumes::Volumes;
use crate::cloud::Catalog;
use crate::cluster::Cluster;
use crate::engine::world::World;
use crate::engine::world::holds::Hold;
use crate::name::Name;
use crate::objects::{HostPort, PodSpec, QueueEntry, ResourceFlavor};
use crate::scheduling::{Labels, Requirement, Requirements, Resources, keys};

#[derive(Clone)]
pub struct Demand {
    pub shape: Rc<Shape>,
    pub requests: Resources,
    pub ports: Vec<HostPort>,
    /// The node selector with each OR-ed term, or alone if there are none.
    pub terms: Vec<Requirements>,
    /// Preferred node affinity, heaviest first.
    pub preferences: Vec<Requirements>,
    pub volumes: Volumes,
    pub devices: Devices,
    pub topology: Topology,
}

impl Demand {
    pub fn new(world: &World, shape: Rc<Shape>) -> Self {
        let spec = &shape.spec;
        let mut preferred: Vec<_> = spec.affinity.node_affinity.preferred.iter().collect();
        preferred.sort_by_key(|term| Reverse(term.weight));
        let terms = spec.requirements_by_term();
        let requests = spec.requests();
        Self {
            devices: Devices::new(world.cluster, &shape, &requests),
            requests,
            ports: spec.host_ports(),
            preferences: preferred
                .iter()
                .map(|term| Requirements::of(&Labels::new(), &term.preference.match_expressions))
                .collect(),
            volumes: Volumes::new(world.cluster, &shape, &terms),
            topology: Topology::new(world, &shape, &terms),
            terms,
            shape,
        }
    }

    pub fn spec(&self) -> &PodSpec {
        &self.shape.spec
    }

    pub fn namespace(&self) -> &Name {
        &self.shape.workload.namespace
    }

    pub fn entry<'a>(&self, cluster: &'a Cluster) -> Option<&'a QueueEntry> {
        cluster.optional.entries.get(self.namespace(), self.shape.entry.as_ref()?)
    }

    /// Whether Kueue has ever taken its pods back because they did not become ready.
    pub fn was_evicted_unready(&self, cluster: &Cluster) -> bool {
        self.entry(cluster).is_some_and(|entry| entry.evictions_while_unready() > 0)
    }

    /// The flavor from which Kueue gave the pod its selector on this label.
    pub fn flavor_setting<'a>(&self, cluster: &'a Cluster, key: &Name) -> Option<&'a ResourceFlavor> {
        let (entry, value) = (self.entry(cluster)?, self.spec().node_selector.get(key)?);
        let is_own = entry.spec.pod_sets.iter().any(|set| set.template.spec.node_selector.contains_key(key));
        cluster.flavors_of(entry).into_iter().find(|flavor| !is_own && flavor.spec.node_labels.get(key) == Some(value))
    }

    /// What the pod needs of a label that it cannot do without, whichever term it goes by.
    pub fn insists_on(&self, is_key: impl Fn(&str) -> bool) -> Option<&Requirement> {
        let mut found =
            self.terms.iter().map(|term| term.iter().find(|(key, wanted)| is_key(key) && !wanted.allows_absence()));
        let first = found.next()??;
        found.all(|other| other.is_some()).then_some(first.1)
    }

    /// Whether room held for another pending pod is out of this one's reach.
    pub fn must_respect(&self, hold: &Hold) -> bool {
        self.shape.holder.as_ref() != Some(&hold.pod) && hold.yields_above.is_none_or(|own| own >= self.spec().priority)
    }

    pub fn names_agent_pool(&self) -> bool {
        self.insists_on(keys::names_agent_pool).is_some()
    }

    /// Whether only particular nodes will do, so that adding one cannot help.
    pub fn is_tied_to_nodes(&self) -> bool {
        let terms = self.spec().required_terms();
        self.insists_on(|key| key == keys::HOSTNAME).is_some()
            || (!terms.is_empty() && terms.iter().all(|term| !term.match_fields.is_empty()))
            || self.volumes.needs.iter().any(|need| need.is_local())
    }

    /// The zones that the pod's own terms allow.
    pub fn selectable_zones<'a>(&'a self, catalog: &'a Catalog) -> impl Iterator<Item = &'a Name> {
        let is_selected = |zone: &&Name| self.terms.iter().any(|term| term.allows(keys::ZONE, zone));
        catalog.zones().filter(|zone| **zone != keys::NO_ZONE).filter(is_selected)
    }

    pub fn cares_about_zones(&self) -> bool {
        self.terms.iter().any(|term| term.get(keys::ZONE).is_some())
            || self.volumes.needs.iter().any(|need| need.zones().is_some())
            || self.topology.hard_rules().any(|rule| keys::is_zone(&rule.key))
    }
}
