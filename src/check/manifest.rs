//! Whether the API server would accept manifests: by the CRD where we have it, else by what such CRDs usually allow.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde_json::Value;

use super::corrections::{Correction, correct, restricted_labels};
use super::finding::{Finding, Severity, Subject};
use super::schema::{Schema, Violation};
use crate::objects::Kind;
use crate::phrases::either;
use crate::sources::Location;

pub(super) const CODE: &str = "InvalidManifest";

static USUAL_SCHEMAS: LazyLock<Value> = LazyLock::new(|| {
    let options = serde_saphyr::options! { strict_booleans: true };
    serde_saphyr::from_str_with_options(include_str!("usual_schemas.yaml"), options).expect("the schemas are YAML")
});

#[derive(Clone)]
struct Manifest {
    value: Value,
    subject: Subject,
    at: Location,
}

/// Gathers manifests and CRDs, which may come in any order.
#[derive(Clone, Default)]
pub struct Manifests {
    definitions: BTreeMap<Kind, Value>,
    /// By kind and apiVersion.
    karpenters: BTreeMap<(Kind, String), Vec<Manifest>>,
    /// Each with the kind that was meant.
    slips: Vec<(Manifest, Kind)>,
}

impl Manifests {
    /// Returns whether it is one of Karpenter's CRDs.
    pub fn define(&mut self, definition: &Value) -> bool {
        let spec = &definition["spec"];
        let (group, defined) =
            (spec["group"].as_str().unwrap_or_default(), spec["names"]["kind"].as_str().unwrap_or_default());
        let kind = Kind::find(Some(&format!("{group}/")), defined).filter(|kind| kind.is_karpenters());
        self.definitions.extend(kind.map(|kind| (kind, definition.clone())));
        kind.is_some()
    }

    /// Returns whether it is one of Karpenter's CRDs or a slip for a kind that we know, which nothing else reads.
    pub fn add(&mut self, value: &Value, subject: &Subject, at: &Location) -> bool {
        let (api_version, name) = (value["apiVersion"].as_str().unwrap_or_default(), subject.kind.as_str());
        let manifest = || Manifest { value: value.clone(), subject: subject.clone(), at: at.clone() };
        match Kind::find(Some(api_version), name) {
            None if name == "CustomResourceDefinition" => return self.define(value),
            Some(_) if is_stored(value) => return false,
            Some(kind) if kind.is_karpenters() => {
                self.karpenters.entry((kind, api_version.to_owned())).or_default().push(manifest());
                return false;
            }
            _ => {}
        }
        let meant = Kind::meant_by(api_version, name).filter(|_| !is_stored(value) || !api_version.is_empty());
        self.slips.extend(meant.map(|meant| (manifest(), meant)));
        meant.is_some()
    }

    /// Takes the CRDs that it lacks from another.
    pub fn define_as(&mut self, other: &Self) {
        for (kind, definition) in &other.definitions {
            self.definitions.entry(*kind).or_insert_with(|| definition.clone());
        }
    }

    /// Keeps the CRDs.
    pub fn clear(&mut self) {
        (self.karpenters, self.slips) = Default::default();
    }

    /// The kinds that have manifests to judge, and no CRD.
    pub fn undefined_kinds(&self) -> BTreeSet<Kind> {
        self.karpenters.keys().map(|(kind, _)| *kind).filter(|kind| !self.definitions.contains_key(kind)).collect()
    }

    /// The error is for a CRD that cannot be used.
    pub fn validate(&self) -> Result<Vec<Finding>, String> {
        let mut findings: Vec<Finding> =
            self.slips.iter().map(|(manifest, meant)| slip(manifest, *meant, meant.api_version())).collect();
        for ((kind, api_version), manifests) in &self.karpenters {
            let definition = self.definitions.get(kind);
            let (written, instead) = match definition {
                Some(definition) => schema_in(definition, api_version),
                None => {
                    let instead = Kind::meant_by(api_version, kind.name()).map(|kind| kind.api_version().to_owned());
                    (USUAL_SCHEMAS.get(kind.name()), instead)
                }
            };
            if let Some(served) = instead {
                findings.extend(manifests.iter().map(|manifest| slip(manifest, *kind, &served)));
            }
            let Some(written) = written else { continue };
            let schema = Schema::new(written.clone())
                .map_err(|error| format!("the CRD of {} has a schema that cannot be used: {error}", kind.name()))?;
            let judge = if definition.is_some() { by_definition } else { by_usual_schema };
            findings.extend(manifests.iter().flat_map(|manifest| judge(&schema, manifest)));
        }
        Ok(findings)
    }
}

impl Manifest {
    fn finding(&self, severity: Severity, message: &str) -> Finding {
        Finding { location: Some(self.at.clone()), ..Finding::new(severity, CODE, self.subject.clone(), message) }
    }
}

/// What the API server has stored, it has accepted, and a snapshot holds only part of it.
pub(super) fn is_stored(manifest: &Value) -> bool {
    ["uid", "creationTimestamp"].iter().any(|field| manifest["metadata"].get(field).is_some())
}

/// The schema of the version, or else the apiVersions that are served.
fn schema_in<'a>(definition: &'a Value, api_version: &str) -> (Option<&'a Value>, Option<String>) {
    let spec = &definition["spec"];
    let served = || spec["versions"].as_array().into_iter().flatten().filter(|version| version["served"] == true);
    let name = |version: &Value| {
        format!("{}/{}", spec["group"].as_str().unwrap_or_default(), version["name"].as_str().unwrap_or_default())
    };
    match served().find(|version| name(version) == api_version) {
        Some(version) => (version["schema"].get("openAPIV3Schema"), None),
        None => (None, Some(either(served().map(name)))),
    }
}

fn by_definition(schema: &Schema, manifest: &Manifest) -> Vec<Finding> {
    let mut labels = restricted_labels(&manifest.value);
    let faults = schema.faults(&manifest.value).into_iter().map(|fault| {
        let severity =
            if matches!(fault.breach, Violation::Unjudged { .. }) { Severity::Warning } else { Severity::Error };
        let is_rule = matches!(fault.breach, Violation::Rule { .. });
        let fault = correct(fault, &manifest.value);
        // The CRD's rule names neither the label nor the one that was meant.
        let label = labels.iter().position(|label| is_rule && label.path == fault.path && !label.may_be_newer);
        let message = label.map_or(fault.message, |position| labels.remove(position).message);
        manifest.finding(severity, &message)
    });
    faults.collect()
}

fn by_usual_schema(schema: &Schema, manifest: &Manifest) -> Vec<Finding> {
    let finding = |Correction { message, may_be_newer, .. }| match may_be_newer {
        true => manifest.finding(Severity::Warning, &format!("{message}. A newer Karpenter may accept it")),
        false => manifest.finding(Severity::Error, &message),
    };
    schema
        .faults(&manifest.value)
        .into_iter()
        .map(|fault| correct(fault, &manifest.value))
        .chain(restricted_labels(&manifest.value))
        .map(finding)
        .collect()
}

fn slip(manifest: &Manifest, meant: Kind, served: &str) -> Finding {
    let given = |field: &str| manifest.value[field].as_str().unwrap_or("none");
    let (kind, api_version) = (given("kind"), given("apiVersion"));
    let message = format!(
        "Kind {kind} with apiVersion {api_version} is not served; write apiVersion: {served} and kind: {}",
        meant.name()
    );
    manifest.finding(Severity::Error, &message)
}
