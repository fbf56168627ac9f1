//! Where a pod's volumes together let it run, and the causes that lie in them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::shape::Shape;
use super::volume_need::{VolumeNeed, VolumeSource};
use crate::api::Reason;
use crate::cluster::{Cluster, Load};
use crate::name::Name;
use crate::objects::{Key, Kind, PersistentVolume, VolumeClaim};
use crate::scheduling::{Expression, Requirement, Requirements, keys};

/// Bounds the product of several volumes' OR-ed terms.
const MOST_ALTERNATIVES: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum VolumeFault {
    Unusable {
        claim: Name,
        fault: ClaimFault,
    },
    InUse {
        claim: Name,
        node: Name,
    },
    /// A volume is out of reach of another volume or, if there is no other, of the pod's own selector.
    Disagree {
        need: VolumeNeed,
        other: Option<VolumeNeed>,
    },
    /// A volume is out of a pool's reach. Allowing `missing_zone` would bring it within.
    Elsewhere {
        need: VolumeNeed,
        pool_zones: Vec<Name>,
        missing_zone: Option<Name>,
    },
}

impl VolumeFault {
    pub fn elsewhere<'a>(need: &VolumeNeed, pool_zones: impl IntoIterator<Item = &'a Name>) -> Self {
        let pool_zones = Requirement::one_of(pool_zones.into_iter().cloned());
        let is_missing = |zones: &Vec<Name>| !need.is_local() && !zones.iter().any(|zone| pool_zones.allows(zone));
        let missing_zone = need.zones().filter(is_missing).and_then(|zones| zones.into_iter().next());
        Self::Elsewhere { need: need.clone(), pool_zones: pool_zones.named().to_vec(), missing_zone }
    }

    pub fn reason(&self) -> Reason {
        match self {
            Self::Unusable { .. } => Reason::VolumeClaimUnbound,
            Self::InUse { .. } => Reason::VolumeInUse,
            Self::Disagree { .. } | Self::Elsewhere { .. } => Reason::VolumeZoneConflict,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ClaimFault {
    Missing,
    Deleting,
    VolumeMissing(Name),
    BindingUnfinished(Name),
    NoClass,
    NoDefaultClass,
    ClassMissing(Name),
    BindsImmediately(Name),
    NoFreeVolume(Name),
}

impl ClaimFault {
    /// The kind whose lack of an object is the fault.
    fn rests_on(&self) -> Option<Kind> {
        match self {
            Self::Missing => Some(Kind::VolumeClaim),
            Self::VolumeMissing(_) | Self::NoFreeVolume(_) => Some(Kind::PersistentVolume),
            Self::ClassMissing(_) | Self::NoDefaultClass => Some(Kind::StorageClass),
            Self::Deleting | Self::BindingUnfinished(_) | Self::NoClass | Self::BindsImmediately(_) => None,
        }
    }
}

#[derive(Clone)]
pub struct Volumes {
    /// What stops the pod on every node.
    pub fault: Option<VolumeFault>,
    /// The fault rests on a kind that we cannot see.
    pub unseen: Option<Kind>,
    pub needs: Vec<VolumeNeed>,
    /// The ways to meet all needs at once.
    pub alternatives: Vec<Requirements>,
    /// Each claim that takes an attachment slot, with its CSI driver.
    attachments: Vec<(Name, Name)>,
}

impl Volumes {
    pub fn new(cluster: &Cluster, shape: &Shape, terms: &[Requirements]) -> Self {
        let namespace = &shape.workload.namespace;
        let alternatives = vec![Requirements::default()];
        let mut volumes = Self { fault: None, unseen: None, needs: Vec::new(), alternatives, attachments: Vec::new() };
        for name in &shape.volume_claims {
            let claim = cluster.volume_claims.get(&Key::new(namespace, name));
            match claim.ok_or(ClaimFault::Missing).and_then(|claim| needs_of(cluster, claim)) {
                Ok(needs) => volumes.needs.extend(needs),
                Err(fault) if volumes.fault.is_none() || volumes.unseen.is_some() => {
                    volumes.unseen = fault.rests_on().filter(|kind| !cluster.sees_all(*kind));
                    volumes.fault = Some(VolumeFault::Unusable { claim: name.clone(), fault });
                }
                Err(_) => {}
            }
            let Some(claim) = claim else { continue };
            volumes.attachments.extend(driver_of(cluster, claim).map(|driver| (driver.clone(), name.clone())));
            if volumes.fault.is_none() && claim.spec.access_modes.iter().any(|mode| mode == "ReadWriteOncePod") {
                let user = cluster.placed.in_namespace(namespace).find(|(pod, _)| pod.volume_claims.contains(name));
                volumes.fault =
                    user.map(|(_, nodes)| VolumeFault::InUse { claim: name.clone(), node: nodes[0].clone() });
            }
        }
        volumes.combine(terms);
        volumes
    }

    /// Adds the claims that are made with each pod. One that would be of no use is left to the diagnosis of that pod.
    pub fn expect(&mut self, cluster: &Cluster, claims: &[VolumeClaim], terms: &[Requirements]) {
        self.needs.extend(claims.iter().filter_map(|claim| needs_of(cluster, claim).ok()).flatten());
        self.alternatives = vec![Requirements::default()];
        self.combine(terms);
    }

    fn combine(&mut self, terms: &[Requirements]) {
        let agree = |a: &Requirements, b: &Requirements| a.admit(b, |_| true);
        for (position, need) in self.needs.iter().enumerate() {
            let own = need.alternatives();
            let pairs = self.alternatives.iter().flat_map(|so_far| own.iter().map(move |own| (so_far, own)));
            let merged = pairs.filter(|(so_far, own)| agree(so_far, own)).map(|(so_far, own)| so_far.clone().with(own));
            let merged: Vec<Requirements> = merged.take(MOST_ALTERNATIVES).collect();
            let suits_pod = own.iter().any(|own| terms.iter().any(|term| agree(term, own)));
            if (merged.is_empty() || !suits_pod) && self.fault.is_none() {
                let clashes =
                    |other: &&VolumeNeed| !other.alternatives().iter().any(|a| own.iter().any(|b| agree(a, b)));
                let other = self.needs[..position].iter().find(clashes).or(self.needs.first()).filter(|_| suits_pod);
                self.fault = Some(VolumeFault::Disagree { need: need.clone(), other: other.cloned() });
            }
            if !merged.is_empty() {
                self.alternatives = merged;
            }
        }
    }

    /// The fault, unless it only comes from a kind that we cannot see.
    pub fn certain_fault(&self) -> Option<&VolumeFault> {
        self.fault.as_ref().filter(|_| self.unseen.is_none())
    }

    pub fn attaches(&self) -> bool {
        !self.attachments.is_empty()
    }

    pub fn exceed_attach_limit(&self, cluster: &Cluster, namespace: &Name, node: &Name, load: &Load) -> bool {
        self.attachments.iter().any(|(driver, _)| {
            let limit = cluster.csi_nodes.get(node).and_then(|csi_node| csi_node.attach_limit(driver));
            let attached = cluster.attachments.on(node);
            let at_most = load.mounts + attached.len() + self.attachments.len();
            let Some(limit) = limit.filter(|limit| at_most > *limit) else { return false };

            let keys =
                load.pods.iter().flat_map(|pod| pod.volume_claims.iter().map(|claim| Key::new(&pod.namespace, claim)));
            let of_driver = |key: Key| {
                let claim =
                    cluster.volume_claims.get(&key).filter(|claim| driver_of(cluster, claim) == Some(driver))?;
                Some((key, &claim.spec.volume_name))
            };
            let mounted: BTreeMap<Key, &Name> = keys.filter_map(of_driver).collect();
            // The scheduler counts these even against the pod that would take them over.
            let left_over = attached.iter().filter(|attachment| {
                let volume = &attachment.source.persistent_volume_name;
                attachment.attacher == *driver
                    && cluster.volumes.contains_key(volume)
                    && !mounted.values().any(|used| *used == volume)
            });
            let own = self.attachments.iter().filter(|(own, _)| own == driver);
            let new: BTreeSet<Key> =
                own.map(|(_, claim)| Key::new(namespace, claim)).filter(|key| !mounted.contains_key(key)).collect();
            !new.is_empty() && mounted.len() + left_over.count() + new.len() > limit
        })
    }
}

/// A claim that leaves its class out is given the newest default one. An empty name asks for none.
fn class_of<'c>(cluster: &'c Cluster, claim: &'c VolumeClaim) -> Option<&'c Name> {
    let classes = cluster.storage_classes.values().map(|class| &class.metadata);
    let defaults = classes.filter(|class| class.annotations.default_class.as_deref() == Some("true"));
    let newest = || defaults.max_by_key(|class| class.creation_timestamp).map(|class| &class.name);
    claim.spec.storage_class_name.as_ref().or_else(newest)
}

pub fn driver_of<'c>(cluster: &'c Cluster, claim: &'c VolumeClaim) -> Option<&'c Name> {
    match cluster.volumes.get(&claim.spec.volume_name) {
        Some(volume) => volume.spec.csi.driver.non_empty(),
        None => cluster.storage_classes.get(class_of(cluster, claim)?).map(|class| &class.provisioner),
    }
}

fn affinity_of(volume: &PersistentVolume) -> Vec<Vec<Expression>> {
    volume.spec.node_affinity.required.node_selector_terms.iter().map(|term| term.match_expressions.clone()).collect()
}

fn needs_of(cluster: &Cluster, claim: &VolumeClaim) -> Result<Vec<VolumeNeed>, ClaimFault> {
    let need = |source, terms: Vec<Vec<Expression>>, from_labels| {
        let restricts = !terms.is_empty() && terms.iter().all(|term| !term.is_empty());
        restricts.then(|| VolumeNeed { claim: claim.metadata.name.clone(), source, terms, from_labels })
    };
    if claim.metadata.is_deleting() {
        return Err(ClaimFault::Deleting);
    }
    if let Some(name) = claim.spec.volume_name.non_empty() {
        let volume = cluster.volumes.get(name).ok_or_else(|| ClaimFault::VolumeMissing(name.clone()))?;
        if claim.metadata.annotations.bind_completed.is_none() && claim.status.phase != "Bound" {
            return Err(ClaimFault::BindingUnfinished(name.clone()));
        }
        let located =
            |key: &&Name| matches!(key.as_str(), keys::ZONE | keys::LEGACY_ZONE | keys::REGION | keys::LEGACY_REGION);
        let labels = &volume.metadata.labels;
        let by_label = labels
            .keys()
            .filter(located)
            .map(|key| Expression::one_of(key.clone(), labels[key].split("__").map(Name::from)));
        let needs = [
            need(VolumeSource::Bound, affinity_of(volume), false),
            need(VolumeSource::Bound, vec![by_label.collect()], true),
        ];
        return Ok(needs.into_iter().flatten().collect());
    }
    let name = class_of(cluster, claim).ok_or(ClaimFault::NoDefaultClass)?.non_empty().ok_or(ClaimFault::NoClass)?;
    let class = cluster.storage_classes.get(name).ok_or_else(|| ClaimFault::ClassMissing(name.clone()))?;
    if class.volume_binding_mode != "WaitForFirstConsumer" {
        return Err(ClaimFault::BindsImmediately(name.clone()));
    }
    if class.provisioner == "kubernetes.io/no-provisioner" {
        let is_free =
            |volume: &&PersistentVolume| volume.spec.storage_class_name == *name && volume.spec.claim_ref.is_none();
        let mut free: Vec<&PersistentVolume> = cluster.volumes.values().map(Box::as_ref).filter(is_free).collect();
        free.sort_by_key(|volume| &volume.metadata.name);
        let anywhere = free.iter().any(|volume| affinity_of(volume).is_empty());
        let terms = free.iter().filter(|_| !anywhere).flat_map(|volume| affinity_of(volume)).collect();
        let needs = need(VolumeSource::Available, terms, false).into_iter().collect();
        return if free.is_empty() { Err(ClaimFault::NoFreeVolume(name.clone())) } else { Ok(needs) };
    }
    let terms = class.allowed_topologies.iter().map(|term| term.match_label_expressions.clone()).collect();
    Ok(need(VolumeSource::Class(name.clone()), terms, false).into_iter().collect())
}
