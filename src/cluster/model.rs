//! The objects of one cluster, and the look-ups that need no diagnosis.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use internment::ArcIntern;
use jiff::{SignedDuration, Timestamp};

use super::absent::Absent;
use super::attachments::Attachments;
use super::claim_events::ClaimEvents;
use super::claims::Claims;
use super::events::Events;
use super::footprint::Load;
use super::memory::Memory;
use super::nodes::{KnownNode, Nodes};
use super::optional::Optional;
use super::pending::{PendingPod, WorkloadId};
use super::placements::Placements;
use crate::cloud::azure::AzureData;
use crate::cloud::{Clouds, KeptCatalog};
use crate::messages::autoscaler;
use crate::name::{Message, Name};
use crate::objects::{
    Conditions, CsiNodeSpec, Key, Kind, Meta, NodeClaim, NodeClass, NodeOverlay, NodePool, PersistentVolume, Revision,
    ScalerSpec, StorageClass, VolumeClaim, Workload,
};
use crate::scheduling::{Labels, keys};
use crate::text::pattern;

/// Of nodes, and of claims.
pub(super) const MOST_DEPARTED: usize = 256;

/// How far a kind's objects can be trusted to be all there are.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Sight {
    Complete,
    /// The cluster does not serve the kind, so it has none.
    NotInstalled,
    /// The files hold none, which may only mean that none were saved.
    #[default]
    NotSaved,
    /// Some were left out, as malformed or as a later page of a list.
    Partial,
    Unreadable(Message),
}

/// A Karpenter node that was removed, kept because an unusable node is consolidated away within seconds.
#[derive(Clone)]
pub struct DepartedNode {
    pub known: KnownNode,
    pub daemons: Load,
    pub at: Timestamp,
}

/// The kinds that come in thousands are boxed, because a map keeps about half of its slots empty.
#[derive(Clone, Default)]
pub struct Cluster {
    pub pending: BTreeMap<Key, Box<PendingPod>>,
    /// The pending pods that are nominated or have claims, for which the scheduler may hold room.
    pub may_hold_room: BTreeSet<Key>,
    pub absent: Absent,
    pub placed: Placements,
    pub nodes: Nodes,
    pub departed_nodes: Vec<DepartedNode>,
    pub namespaces: BTreeMap<Name, ArcIntern<Labels>>,
    pub workloads: BTreeMap<(Kind, Key), Box<Workload>>,
    /// Of kinds that we do not watch, such as Argo Rollouts. Only `check` has them, from manifests.
    pub other_workloads: BTreeMap<WorkloadId, Workload>,
    /// Newest first. Only a cluster that is read once has them.
    pub revisions: BTreeMap<WorkloadId, Vec<Revision>>,
    pub scalers: BTreeMap<Key, ScalerSpec>,
    pub volume_claims: HashMap<Key, Box<VolumeClaim>>,
    pub volumes: HashMap<Name, Box<PersistentVolume>>,
    pub storage_classes: BTreeMap<Name, StorageClass>,
    pub csi_nodes: HashMap<Name, CsiNodeSpec>,
    pub attachments: Attachments,
    pub claim_events: ClaimEvents,
    pub node_pools: BTreeMap<Name, NodePool>,
    pub node_claims: Claims,
    /// Recently deleted claims, for the events that arrive after them.
    pub departed_claims: Vec<NodeClaim>,
    pub node_classes: BTreeMap<Name, NodeClass>,
    pub overlays: BTreeMap<Name, NodeOverlay>,
    pub optional: Optional,
    pub autoscaler: Option<autoscaler::Status>,
    pub events: Events,
    pub azure: AzureData,
    pub catalog: KeptCatalog,
    pub memory: Memory,
    pub sight: BTreeMap<Kind, Sight>,
    /// An object that comes again with another spec has just been edited.
    pub is_watched: bool,
    /// Whether the objects came from files that may hold only part of the cluster.
    pub from_files: bool,
    /// The files are manifests to be applied, not a record of the cluster from which kinds could be missing.
    pub is_proposal: bool,
    /// What the proposal deletes, and so is missing however little else the files show.
    pub deleted: BTreeSet<(Kind, Key)>,
    /// A zone that is supposed to be down: its nodes stay, and no new one comes there.
    pub lost_zone: Option<Name>,
    /// When a NodePool or node class was last seen to change.
    pub edited_at: Option<Timestamp>,
}

impl Cluster {
    pub fn sight_of(&self, kind: Kind) -> &Sight {
        self.sight.get(&kind).unwrap_or(&Sight::NotSaved)
    }

    /// Whether an object of this kind that we do not hold surely does not exist.
    pub fn sees_all(&self, kind: Kind) -> bool {
        matches!(self.sight_of(kind), Sight::Complete | Sight::NotInstalled)
    }

    /// Whether saved files may have left out objects of this kind.
    pub fn may_have_unsaved(&self, kind: Kind) -> bool {
        let is_record = self.from_files && !self.is_proposal;
        matches!((self.sight_of(kind), is_record), (Sight::NotSaved, true) | (Sight::Partial, _))
    }

    /// The commands whose saved output lacks fields.
    pub fn cut_outputs(&self) -> impl Iterator<Item = &'static str> {
        self.azure.cut.iter().map(|call| call.command())
    }

    /// Its CRDs alone prove nothing, because they stay behind when Karpenter is turned off.
    pub fn has_karpenter(&self) -> bool {
        !self.node_classes.is_empty() || self.has_had_node_pools()
    }

    /// Whether there is a NodePool, or what only one leaves behind.
    pub fn has_had_node_pools(&self) -> bool {
        self.node_pools.len() + self.node_claims.len() > 0
            || self.nodes.values().any(|known| known.node.node_pool().is_some())
            || (self.events.has_karpenters && self.may_have_unsaved(Kind::NodePool))
    }

    /// From the nodes, else from Azure's record of the cluster, the zones that pools name, or the SKU list.
    pub fn region(&self) -> Option<Name> {
        let of_node = self.nodes.values().find_map(|known| known.node.metadata.label(keys::REGION));
        let of_azure = self.azure.cluster.as_ref().and_then(|managed| managed.location.non_empty());
        let of_pools = || {
            let requirements = self.node_pools.values().flat_map(|pool| &pool.spec.template.spec.requirements);
            let mut zones = requirements.filter(|rule| keys::is_zone(&rule.key)).flat_map(|rule| &rule.values);
            zones.find_map(|zone| Some(Name::from(&pattern!(r"^([a-z][a-z0-9]*)-\d$").captures(zone)?[1])))
        };
        let of_skus = || self.azure.skus.first().map(|sku| sku.location.clone());
        of_node.or(of_azure).cloned().or_else(of_pools).or_else(of_skus)
    }

    /// How old a pod must be before the autoscaler adds a node for it, if its profile was read.
    pub fn scale_up_delay(&self) -> Option<SignedDuration> {
        autoscaler::duration(&self.azure.cluster.as_ref()?.scale_up_delay)
    }

    pub fn clouds(&self) -> Clouds<'_> {
        Clouds::new(
            &self.azure,
            &self.memory.sizes,
            self.region(),
            self.nodes.index().labels.first_value(&keys::CLUSTER.into()),
        )
    }

    /// When a NodePool last changed or became usable. Older events speak of an older configuration.
    pub fn configured_at(&self) -> Option<Timestamp> {
        let ready = self.node_pools.values().filter_map(|pool| pool.status.conditions.true_since("Ready"));
        ready.chain(self.edited_at).max()
    }

    pub fn pending_in<'a>(&'a self, namespace: &'a Name) -> impl Iterator<Item = &'a PendingPod> {
        let from_first = self.pending.range(Key::new(namespace, &Name::default())..);
        from_first.take_while(move |(key, _)| key.namespace == *namespace).map(|(_, pending)| &**pending)
    }

    pub fn workloads_of(&self, kind: Kind) -> impl Iterator<Item = &Workload> {
        let from_first = self.workloads.range((kind, Key::default())..);
        from_first.take_while(move |((found, _), _)| *found == kind).map(|(_, workload)| &**workload)
    }

    /// A claim, whether it still exists or was deleted lately.
    pub fn any_claim(&self, name: &Name) -> Option<&NodeClaim> {
        self.node_claims
            .get(name)
            .map(Box::as_ref)
            .or_else(|| self.departed_claims.iter().find(|claim| claim.name() == name))
    }

    /// The pod's top owner. A ReplicaSet's name gives its Deployment, which saves watching ReplicaSets.
    pub fn workload_of(&self, pod: &Meta) -> WorkloadId {
        let id = |kind: &str, name: &str| WorkloadId::new(&pod.namespace, kind, name);
        let Some(owner) = pod.owner().filter(|owner| owner.could_exist()) else { return id("Pod", &pod.name) };
        let without_hash = |label: &str| owner.name.strip_suffix(pod.label(label)?.as_str())?.strip_suffix('-');
        let parent = match owner.kind.as_str() {
            "ReplicaSet" => without_hash("pod-template-hash")
                .map(|name| id("Deployment", name))
                .or_else(|| without_hash("rollouts-pod-template-hash").map(|name| id("Rollout", name))),
            "Job" => match self.workloads.get(&(Kind::Job, Key::new(&pod.namespace, &owner.name))) {
                Some(job) => job
                    .metadata
                    .owner()
                    .filter(|parent| parent.could_exist())
                    .map(|parent| id(&parent.kind, &parent.name)),
                // A CronJob names its Jobs after the minute that they were due, counted from 1970.
                None => pattern!(r"^(.+)-[23]\d{7}$").captures(&owner.name).map(|parts| id("CronJob", &parts[1])),
            },
            _ => None,
        };
        parent.unwrap_or_else(|| id(&owner.kind, &owner.name))
    }

    /// The most replicas of each workload that a HorizontalPodAutoscaler scales.
    pub fn max_replicas(&self) -> BTreeMap<WorkloadId, u32> {
        let of_target = |(key, spec): (&Key, &ScalerSpec)| {
            let (kind, name) = (spec.scale_target_ref.kind.clone(), spec.scale_target_ref.name.clone());
            (WorkloadId { namespace: key.namespace.clone(), kind, name }, spec.max_replicas)
        };
        self.scalers.iter().map(of_target).collect()
    }

    pub fn workload(&self, id: &WorkloadId) -> Option<&Workload> {
        let watched = || self.workloads.get(&(Kind::find(None, &id.kind)?, Key::new(&id.namespace, &id.name)));
        watched().map(Box::as_ref).or_else(|| self.other_workloads.get(id))
    }

    pub fn workloads_in<'a>(&'a self, namespace: &'a Name) -> impl Iterator<Item = (WorkloadId, &'a Workload)> {
        let watched = Kind::ALL.iter().copied().filter(|kind| kind.is_workload()).flat_map(move |kind| {
            let from_first = self.workloads.range((kind, Key::new(namespace, &Name::default()))..);
            let own = from_first.take_while(move |((found, key), _)| (*found, &key.namespace) == (kind, namespace));
            own.map(move |((_, key), own)| (WorkloadId::new(namespace, kind.name(), &key.name), &**own))
        });
        let others = self.other_workloads.range(WorkloadId::new(namespace, "", "")..);
        watched.chain(others.take_while(move |(id, _)| id.namespace == *namespace).map(|(id, own)| (id.clone(), own)))
    }

    pub fn all_workloads(&self) -> impl Iterator<Item = (WorkloadId, &Workload)> {
        let watched = self
            .workloads
            .iter()
            .map(|((kind, key), own)| (WorkloadId::new(&key.namespace, kind.name(), &key.name), &**own));
        watched.chain(self.other_workloads.iter().map(|(id, workload)| (id.clone(), workload)))
    }
}
