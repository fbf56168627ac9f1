//! What every kind has: metadata and conditions.

use internment::ArcIntern;
use jiff::Timestamp;
use serde::{Deserialize, Deserializer};

use super::stamp::{ManagedFields, Stamp};
use crate::name::{Message, Name};
use crate::scheduling::Labels;
use crate::slim::slim;

slim! {
    pub struct Meta {
        pub name: Name,
        pub namespace: Name,
        pub uid: Name,
        #[serde(deserialize_with = "packed")]
        pub labels: ArcIntern<Labels>,
        pub annotations: ArcIntern<Annotations>,
        pub owner_references: Vec<Owner>,
        pub creation_timestamp: Option<Timestamp>,
        pub deletion_timestamp: Option<Timestamp>,
        /// Newest first. Only pools, classes, overlays and workloads have them, and snapshots keep them.
        #[serde(rename = "provdiag.dev/stamps")]
        pub stamps: Vec<Stamp>,
    }

    pub struct Annotations {
        #[serde(rename = "pv.kubernetes.io/bind-completed")]
        pub bind_completed: Option<Name>,
        #[serde(rename = "volume.kubernetes.io/selected-node")]
        pub selected_node: Option<Name>,
        #[serde(rename = "storageclass.kubernetes.io/is-default-class")]
        pub default_class: Option<Name>,
        #[serde(rename = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay")]
        pub scale_up_delay: Option<Name>,
        #[serde(rename = "meta.helm.sh/release-name")]
        pub helm_release: Option<Name>,
        #[serde(rename = "argocd.argoproj.io/tracking-id")]
        pub argo_tracking_id: Option<Name>,
        #[serde(rename = "kueue.x-k8s.io/job-min-parallelism")]
        pub min_parallelism: Option<Name>,
    }

    pub struct Owner {
        pub api_version: Name,
        pub kind: Name,
        pub name: Name,
        pub uid: Name,
        pub controller: bool,
    }

    pub struct Condition {
        #[serde(rename = "type")]
        pub kind: Name,
        pub status: Name,
        pub reason: Name,
        pub message: Message,
        pub last_transition_time: Option<Timestamp>,
    }

    pub struct Named {
        pub name: Name,
    }

    pub struct Namespace {
        pub metadata: Meta,
    }
}

/// Collected from sorted entries, a map takes half the memory of one that grew an entry at a time.
fn packed<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ArcIntern<Labels>, D::Error> {
    Ok(ArcIntern::new(Labels::deserialize(deserializer)?.into_iter().collect()))
}

/// Reads metadata together with its stamps.
pub(super) fn stamped<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Meta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Written {
        #[serde(flatten)]
        meta: Meta,
        generation: Option<i64>,
        #[serde(default)]
        managed_fields: Vec<ManagedFields>,
    }
    let Written { mut meta, generation, managed_fields } = Written::deserialize(deserializer)?;
    meta.stamps.extend(Stamp::all(&managed_fields));
    // A write that changes only labels or annotations moves a manager's time too.
    if let (Some(1), Some(created)) = (generation, meta.creation_timestamp) {
        meta.stamps = vec![Stamp { time: created, ..meta.stamps.pop().unwrap_or_default() }];
    }
    meta.stamps.shrink_to_fit();
    Ok(meta)
}

impl Owner {
    /// The API server takes any text in an owner reference, and a workload's kind and name become metric labels.
    pub fn could_exist(&self) -> bool {
        let is_made_of = |text: &str, longest: usize, is_allowed: fn(&u8) -> bool| {
            (1..=longest).contains(&text.len()) && text.as_bytes().iter().all(is_allowed)
        };
        is_made_of(&self.kind, 63, |byte| byte.is_ascii_alphanumeric() || *byte == b'-')
            && is_made_of(&self.name, 253, |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
    }
}

impl Meta {
    pub fn label(&self, key: &str) -> Option<&Name> {
        self.labels.get(key)
    }

    /// Its owner's, or its own where it has none.
    pub fn owner_key(&self) -> Key {
        Key::new(&self.namespace, self.owner().map_or(&self.name, |owner| &owner.name))
    }

    pub fn owner(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller).or(self.owner_references.first())
    }

    /// The stamps of writes after the one that created it.
    pub fn edits(&self) -> impl Iterator<Item = &Stamp> {
        self.stamps.iter().filter(|stamp| Some(stamp.time) > self.creation_timestamp)
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.name.clone() }
    }
}

/// An object's place among those of its kind. The namespace is empty for cluster-scoped kinds.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: Name,
    pub name: Name,
}

impl Key {
    pub fn new(namespace: &Name, name: &Name) -> Self {
        Self { namespace: namespace.clone(), name: name.clone() }
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}{slash}{}", self.namespace, self.name)
    }
}

impl Condition {
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }

    pub fn is_false(&self) -> bool {
        self.status == "False"
    }
}

pub trait Conditions {
    fn named(&self, kind: &str) -> Option<&Condition>;

    /// When the condition turned True, if it is True.
    fn true_since(&self, kind: &str) -> Option<Timestamp> {
        let condition = self.named(kind).filter(|condition| condition.is_true())?;
        Some(condition.last_transition_time.unwrap_or_default())
    }
}

impl Conditions for Vec<Condition> {
    fn named(&self, kind: &str) -> Option<&Condition> {
        self.iter().find(|condition| condition.kind == kind)
    }
}
