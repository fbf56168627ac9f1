//! One thing that `check` reports.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::cluster::WorkloadId;
use crate::name::Name;
use crate::objects::{Key, Kind};
use crate::sources::Location;
use crate::text::{mask_ids, one_line};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema, strum::Display, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

/// Shown as `Kind/name`, or `Kind/namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    pub kind: Name,
    pub key: Key,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Finding {
    pub severity: Severity,
    #[schemars(with = "String")]
    pub object: Subject,
    pub code: String,
    pub message: String,
    #[serde(flatten)]
    pub location: Option<Location>,
    /// The pool that a workload was judged on.
    #[serde(skip)]
    pub(super) pool: Option<Name>,
    /// Where only some of a workload's replicas come.
    #[serde(skip)]
    pub(super) replicas: Option<usize>,
}

impl Subject {
    pub(super) fn named(kind: &str, name: &Name) -> Self {
        Self { kind: kind.into(), key: Key { name: name.clone(), ..Key::default() } }
    }

    /// `namespace` is for a manifest that names none. A kind that we do not know is taken to need one.
    pub(super) fn of_manifest(manifest: &Value, namespace: &Name) -> Self {
        let text = |value: &Value| Name::from(value.as_str().unwrap_or_default());
        let (api_version, kind, meta) = (text(&manifest["apiVersion"]), text(&manifest["kind"]), &manifest["metadata"]);
        let known = Kind::find(Some(&api_version), &kind).or_else(|| Kind::meant_by(&api_version, &kind));
        let namespace = match known.is_none_or(Kind::is_namespaced) {
            true => text(&meta["namespace"]).non_empty().unwrap_or(namespace).clone(),
            false => Name::default(),
        };
        Self { kind, key: Key { namespace, name: text(meta.get("name").unwrap_or(&meta["generateName"])) } }
    }

    pub(super) fn as_workload(&self) -> WorkloadId {
        WorkloadId::new(&self.key.namespace, &self.kind, &self.key.name)
    }
}

impl From<&WorkloadId> for Subject {
    fn from(id: &WorkloadId) -> Self {
        Self { kind: id.kind.clone(), key: Key::new(&id.namespace, &id.name) }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [&self.kind, &self.key.namespace, &self.key.name].into_iter().filter_map(Name::non_empty);
        f.write_str(&parts.map(Name::as_str).collect::<Vec<_>>().join("/"))
    }
}

impl Serialize for Subject {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Finding {
    pub(super) fn new(severity: Severity, code: impl ToString, object: Subject, message: &str) -> Self {
        let (code, message) = (code.to_string(), one_line(&mask_ids(message), 700));
        Self { severity, object, code, message, location: None, pool: None, replicas: None }
    }

    pub(super) fn warning(code: &str, object: Subject, message: &str) -> Self {
        Self::new(Severity::Warning, code, object, message)
    }
}
