//! One small change, and how gladly it would be made.

use jiff::Timestamp;

use super::platform::{ClassEdit, PoolEdit};
use super::rise::Rise;
use super::workload::PodEdit;
use crate::cloud::AgentPoolRecord;
use crate::cluster::{Field, ObjectId};
use crate::engine::scene::Scene;
use crate::name::Name;
use crate::objects::{Area, Key, Kind, NodeClass, NodePool};
use crate::scheduling::Resources;

#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    /// Of the workload that waits.
    Pod(PodEdit),
    Daemon(Key, PodEdit),
    Pool(Name, PoolEdit),
    Class(Name, ClassEdit),
    CreatePool(Box<NodePool>),
    CreateClass(Box<NodeClass>),
    AddAgentPool(Box<AgentPoolRecord>),
    Uncordon(Vec<Name>),
    Raise(Rise),
}

/// The order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    /// Puts back what a recent change replaced.
    Revert,
    MendSlip,
    /// Clears the block in an object that was just changed, whose old value is not known.
    Amend,
    UseWhatIsThere,
    More,
    Widen,
    Weaken,
}

/// Edits that are made together.
#[derive(Clone, PartialEq)]
pub(super) struct Proposal {
    pub edits: Vec<Edit>,
    pub step: Step,
    /// The time of the change that it takes back.
    pub undoes: Option<Timestamp>,
}

impl Step {
    pub fn mends_the_mistake(self) -> bool {
        self <= Self::Amend
    }

    pub(super) fn by(self, edit: impl Into<Edit>) -> Proposal {
        Proposal { edits: vec![edit.into()], step: self, undoes: None }
    }
}

impl Edit {
    pub(super) fn object(&self, at: &Scene) -> ObjectId {
        match self {
            Self::Pod(_) => (&at.demand.shape.workload).into(),
            Self::Daemon(key, _) => ObjectId::new(Kind::DaemonSet, key),
            Self::Pool(name, _) => ObjectId::named(Kind::NodePool, name),
            Self::Class(name, _) => ObjectId::named(Kind::NodeClass, name),
            Self::CreatePool(pool) => ObjectId::named(Kind::NodePool, &pool.metadata.name),
            Self::CreateClass(class) => ObjectId::named(Kind::NodeClass, &class.metadata.name),
            Self::AddAgentPool(record) => ObjectId::agent_pool(&record.name),
            Self::Uncordon(nodes) => ObjectId::named(Kind::Node, &nodes[0]),
            Self::Raise(rise) => rise.object(),
        }
    }

    /// False where someone must grant it, or the nodes need more than the edit gives them.
    pub(super) fn is_provable(&self, at: &Scene) -> bool {
        match self {
            Self::Raise(Rise::Quota(_) | Rise::Subnet { .. }) => false,
            Self::Raise(Rise::Count(rise)) => !rise.is_autoscaled || rise.min_count.is_some(),
            // A device plugin, and for Windows an administrator's profile on the cluster.
            Self::CreatePool(_) => !at.demand.requests.iter().any(|(resource, _)| Resources::is_extended(resource)),
            Self::AddAgentPool(record) => {
                !record.windows && at.cloud().size(&record.size).is_some_and(|size| size.gpus == 0)
            }
            _ => true,
        }
    }

    /// Whether both set the same limit.
    pub(super) fn overwrites(&self, earlier: &Self) -> bool {
        let Self::Pool(_, PoolEdit::RaiseLimit { resource, .. }) = self else { return false };
        match earlier {
            Self::Pool(_, PoolEdit::RaiseLimit { resource: key, .. })
            | Self::Pool(_, PoolEdit::Restore(Field { area: Area::Limits, key }, _)) => key == resource,
            _ => false,
        }
    }

    pub fn is_of_the_workload(&self) -> bool {
        matches!(self, Self::Pod(_))
    }
}

impl From<PodEdit> for Edit {
    fn from(edit: PodEdit) -> Self {
        Self::Pod(edit)
    }
}

impl From<Rise> for Edit {
    fn from(rise: Rise) -> Self {
        match rise {
            Rise::Limit { pool, resource, to } => Self::Pool(pool, PoolEdit::RaiseLimit { resource, to }),
            other => Self::Raise(other),
        }
    }
}
