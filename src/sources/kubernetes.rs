//! What we ask of the API server, and what its errors mean.

use crate::cluster::Sight;
use crate::objects::{AUTOSCALER_STATUS, Kind, MEMORY_CONFIG_MAP};
use crate::text::one_line;

/// A watch is renewed this often, so a connection that hangs in silence is noticed soon after.
pub const WATCH_SECONDS: u32 = 60;

/// One list or watch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Kind(Kind),
    Memory,
    /// A copy of the memory's changes, which release 0.1.0 drops from the memory itself.
    Changes,
    Diagnoses,
    Incidents,
}

impl Source {
    /// The sources of the cluster model.
    pub fn of_model() -> impl Iterator<Item = Self> {
        Kind::ALL.iter().copied().map(Self::Kind).chain([Self::Memory])
    }

    /// What the controller writes.
    pub const OWN: [Self; 3] = [Self::Diagnoses, Self::Incidents, Self::Changes];

    /// Its label in `provdiag_source_up`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Kind(Kind::ConfigMap) => AUTOSCALER_STATUS,
            Self::Kind(kind) => kind.plural(),
            Self::Memory => MEMORY_CONFIG_MAP,
            Self::Changes => "provdiag-changes",
            Self::Diagnoses => "provisioningdiagnoses",
            Self::Incidents => "provisioningincidents",
        }
    }

    pub fn kind(self) -> Option<Kind> {
        match self {
            Self::Kind(kind) => Some(kind),
            Self::Memory | Self::Changes => Some(Kind::ConfigMap),
            Self::Diagnoses | Self::Incidents => None,
        }
    }

    pub fn is_optional(self) -> bool {
        self == Self::Changes || self.kind().is_some_and(Kind::is_optional)
    }

    /// Has the API server leave out what we would drop anyway.
    pub fn field_selector(self) -> String {
        match self {
            Self::Kind(Kind::Pod) => "status.phase!=Succeeded,status.phase!=Failed".to_owned(),
            Self::Kind(Kind::Event) => {
                let chatty = ["kubelet", "default-scheduler", "deployment-controller", "provdiag"];
                let routine = ["SuccessfulCreate", "SuccessfulDelete", "Completed", "SawCompletedJob"];
                let sources = chatty.map(|component| format!("source!={component}"));
                [sources, routine.map(|reason| format!("reason!={reason}"))].concat().join(",")
            }
            Self::Kind(Kind::ConfigMap) | Self::Memory | Self::Changes => format!("metadata.name={}", self.name()),
            _ => String::new(),
        }
    }
}

/// What an error says about a kind. A kind that is not served has no objects; any other error leaves us blind.
pub fn sight_after(error: &kube::Error) -> Sight {
    match error {
        kube::Error::Api(status) if status.code == 404 => Sight::NotInstalled,
        other => Sight::Unreadable(describe(other).as_str().into()),
    }
}

/// The HTTP status, or 0 where there was no answer.
pub fn status_code(error: &kube::Error) -> u16 {
    if let kube::Error::Api(status) = error { status.code } else { 0 }
}

pub fn is_refusal(error: &kube::Error) -> bool {
    matches!(status_code(error), 401 | 403)
}

pub fn describe(error: &kube::Error) -> String {
    let root = anyhow::Chain::new(error).last().map(ToString::to_string).unwrap_or_default();
    match error {
        // A gateway in front of the API server may answer with a bare status.
        kube::Error::Api(status) if status.message.is_empty() => format!("HTTP {}", status.code),
        kube::Error::Api(status) => one_line(&status.message, 300),
        _ => one_line(&root, 300),
    }
}
