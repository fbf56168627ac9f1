//! Why Karpenter skips a NodePool without a word.

use serde::{Deserialize, Serialize};

use crate::api::{Confidence, Reason};
use crate::cloud::{Cloud, LaunchError};
use crate::cluster::Cluster;
use crate::objects::{Condition, Conditions, Key, NodeClass, NodePool};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum PoolFault {
    /// It has this fixed number of replicas.
    Static(u64),
    Deleting,
    Invalid(Condition),
    WrongClassKind,
    ClassMissing,
    ClassTerminating,
    /// The condition that fails, and the cloud's error in it.
    ClassNotReady(Condition, LaunchError),
}

impl PoolFault {
    pub fn find(cluster: &Cluster, cloud: &dyn Cloud, pool: &NodePool, class: Option<&NodeClass>) -> Option<Self> {
        if let Some(replicas) = pool.spec.replicas {
            return Some(Self::Static(replicas));
        }
        if pool.metadata.is_deleting() {
            return Some(Self::Deleting);
        }
        let conditions = &pool.status.conditions;
        if let Some(invalid) = conditions.named("ValidationSucceeded").filter(|valid| valid.is_false()) {
            return Some(Self::Invalid(invalid.clone()));
        }

        // The classes that the cluster has show which provider runs here.
        let (class_kind, written) = (cloud.class_kind(), &pool.spec.template.spec.node_class_ref.kind);
        if !cluster.node_classes.is_empty()
            && !written.is_empty()
            && class_kind.is_none_or(|kind| written != kind.name())
        {
            return Some(Self::WrongClassKind);
        }

        // A pool's conditions lag and name no detail, so they count only where we cannot see the class itself.
        let may_be_unsaved = cluster.from_files && conditions.true_since("NodeClassReady").is_some();
        let class_key = Key { name: pool.spec.template.spec.node_class_ref.name.clone(), ..Key::default() };
        match (class_kind, class) {
            (Some(_), Some(class)) => Self::of_class(class),
            (Some(kind), None) if cluster.sees_all(kind) && !may_be_unsaved => Some(Self::ClassMissing),
            (Some(kind), None) if cluster.deleted.contains(&(kind, class_key)) => Some(Self::ClassMissing),
            _ => conditions.named("NodeClassReady").filter(|ready| ready.is_false()).map(Self::of_pools_condition),
        }
    }

    fn of_class(class: &NodeClass) -> Option<Self> {
        let conditions = &class.status.conditions;
        if class.metadata.is_deleting() {
            return Some(Self::ClassTerminating);
        }
        if conditions.true_since("Ready").is_some() {
            return None;
        }
        let failing = conditions.iter().filter(|condition| !condition.is_true());
        failing.min_by_key(|condition| (condition.kind == "Ready", !condition.is_false())).map(Self::not_ready)
    }

    fn of_pools_condition(ready: &Condition) -> Self {
        match ready.reason.as_str() {
            "NodeClassNotFound" => Self::ClassMissing,
            "NodeClassTerminating" => Self::ClassTerminating,
            _ => Self::not_ready(ready),
        }
    }

    fn not_ready(condition: &Condition) -> Self {
        Self::ClassNotReady(condition.clone(), LaunchError::read(condition.reason.clone(), &condition.message))
    }

    pub fn reason(&self) -> Reason {
        match self {
            Self::Static(_) | Self::Deleting => Reason::NoNodePools,
            Self::Invalid(_) => Reason::NodePoolInvalid,
            Self::WrongClassKind | Self::ClassMissing | Self::ClassTerminating => Reason::NodeClassNotFound,
            Self::ClassNotReady(_, error)
                if matches!(error.reason, Reason::AuthorizationFailed | Reason::Throttled) =>
            {
                error.reason
            }
            Self::ClassNotReady(..) => Reason::NodeClassNotReady,
        }
    }

    pub fn confidence(&self) -> Confidence {
        if matches!(self, Self::Invalid(_) | Self::ClassNotReady(..)) {
            Confidence::Confirmed
        } else {
            Confidence::Derived
        }
    }

    pub fn lies_in_class(&self) -> bool {
        matches!(self, Self::ClassMissing | Self::ClassTerminating | Self::ClassNotReady(..))
    }
}
