//! Judges a manifest by one version's schema of a CRD, as the API server does with strict field validation.

use std::collections::BTreeSet;

use boon::{Compiler, Draft, ErrorKind, InstanceToken, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError};
use kube::core::cel;
use serde_json::{Value, json};

pub struct Schema {
    /// As in the CRD.
    written: Value,
    structure: (Schemas, SchemaIndex),
    rules: cel::CompiledSchema,
}

pub struct Fault<'s> {
    /// Such as `spec.template.spec.taints[0].key`.
    pub path: String,
    pub breach: Violation<'s>,
}

pub enum Violation<'s> {
    Missing,
    UnknownField {
        name: String,
        known: Vec<&'s str>,
    },
    /// `wanted` is the schema that the value fails.
    Value {
        given: Value,
        wanted: &'s Value,
    },
    /// A list has two entries with the same values of these keys.
    Repeated {
        keys: Vec<&'s str>,
    },
    Rule {
        message: String,
        reason: Option<String>,
    },
    /// The library could not run a rule.
    Unjudged {
        message: String,
    },
}

impl Schema {
    pub fn new(mut written: Value) -> Result<Self, String> {
        // The API server has rules of its own for these, and ignores a status when an object is applied.
        if let Some(fields) = written.get_mut("properties").and_then(Value::as_object_mut) {
            fields.extend(["apiVersion", "kind", "metadata", "status"].map(|field| (field.to_owned(), json!({}))));
        }
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        compiler.set_default_draft(Draft::V4);
        // A schema from a file must not make us open others.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        let describe = |error: boon::CompileError| format!("{error:#}");
        compiler.add_resource("urn:provdiag:crd", as_json_schema(written.clone())).map_err(describe)?;
        let index = compiler.compile("urn:provdiag:crd", &mut schemas).map_err(describe)?;
        let structure = (schemas, index);
        Ok(Self { rules: cel::compile_schema(&written), structure, written })
    }

    pub fn faults(&self, manifest: &Value) -> Vec<Fault<'_>> {
        let (manifest, mut faults) = (cel::apply_defaults(&self.written, manifest), Vec::new());
        if let Err(error) = self.structure.0.validate(&manifest, self.structure.1) {
            self.collect(&error, &manifest, &mut faults);
        }
        repeated_entries(&self.written, &manifest, "", &mut faults);

        // A rule cannot run on a value of the wrong form, and that has been reported.
        let is_well_formed = faults.iter().all(|fault| matches!(fault.breach, Violation::UnknownField { .. }));
        for error in cel::validate_compiled(&self.rules, &manifest, None).err().into_iter().flatten() {
            let breach = match error.kind {
                cel::ErrorKind::ValidationFailure => Violation::Rule { message: error.message, reason: error.reason },
                // The API server too refuses an object on which a rule fails to run, as int("x") does.
                cel::ErrorKind::EvaluationError if is_well_formed => {
                    Violation::Rule { message: format!("{} in the rule {}", error.message, error.rule), reason: None }
                }
                cel::ErrorKind::EvaluationError => continue,
                _ => Violation::Unjudged { message: error.message },
            };
            faults.push(Fault { path: error.field_path, breach });
        }
        faults
    }

    fn collect<'s>(&'s self, error: &ValidationError, manifest: &Value, faults: &mut Vec<Fault<'s>>) {
        let (mut path, mut given, mut wanted) = (String::new(), manifest, &self.written);
        for token in &error.instance_location.tokens {
            (path, given, wanted) = match token {
                InstanceToken::Prop(name) => (joined(&path, name), &given[&**name], of_field(wanted, name)),
                InstanceToken::Item(index) => (format!("{path}[{index}]"), &given[index], &wanted["items"]),
            };
        }
        match &error.kind {
            ErrorKind::Group | ErrorKind::Schema { .. } => {
                error.causes.iter().for_each(|cause| self.collect(cause, manifest, faults))
            }
            ErrorKind::Required { want } => {
                faults.extend(want.iter().map(|name| Fault { path: joined(&path, name), breach: Violation::Missing }))
            }
            ErrorKind::AdditionalProperties { got } => faults.extend(got.iter().map(|name| {
                let known = wanted["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
                let breach = Violation::UnknownField { name: name.to_string(), known: known.collect() };
                Fault { path: joined(&path, name), breach }
            })),
            // One value may break several keywords.
            _ if faults.last().is_some_and(|last| last.path == path) => {}
            _ => faults.push(Fault { path, breach: Violation::Value { given: given.clone(), wanted } }),
        }
    }
}

fn joined(path: &str, field: &str) -> String {
    if path.is_empty() { field.to_owned() } else { format!("{path}.{field}") }
}

fn of_field<'s>(schema: &'s Value, name: &str) -> &'s Value {
    schema["properties"].get(name).unwrap_or(&schema["additionalProperties"])
}

/// Says in JSON Schema what Kubernetes's extensions and defaults mean.
fn as_json_schema(mut schema: Value) -> Value {
    let Some(keywords) = schema.as_object_mut() else { return schema };
    for keyword in ["items", "additionalProperties"] {
        keywords.entry(keyword).and_modify(|below| *below = as_json_schema(below.take()));
    }
    let fields = keywords.get_mut("properties").and_then(Value::as_object_mut);
    fields.into_iter().flatten().for_each(|(_, below)| *below = as_json_schema(below.take()));

    if schema["x-kubernetes-int-or-string"] == true {
        schema["type"] = json!(["integer", "string"]);
    }
    if schema["x-kubernetes-list-type"] == "set" {
        schema["uniqueItems"] = true.into();
    }
    let is_open = ["x-kubernetes-preserve-unknown-fields", "x-kubernetes-embedded-resource"]
        .iter()
        .any(|extension| schema[extension] == true);
    if schema["type"] == "object" && !is_open && schema.get("additionalProperties").is_none() {
        schema["additionalProperties"] = false.into();
    }
    schema
}

/// JSON Schema has no word for a list that is keyed by some fields.
fn repeated_entries<'s>(schema: &'s Value, value: &Value, path: &str, faults: &mut Vec<Fault<'s>>) {
    for (name, field) in value.as_object().into_iter().flatten() {
        repeated_entries(of_field(schema, name), field, &joined(path, name), faults);
    }
    let Some(entries) = value.as_array() else { return };
    let keys: Vec<&str> =
        schema["x-kubernetes-list-map-keys"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    let identity = |entry: &Value| keys.iter().map(|key| entry[key].to_string()).collect::<Vec<_>>();
    if !keys.is_empty() && entries.iter().map(identity).collect::<BTreeSet<_>>().len() < entries.len() {
        faults.push(Fault { path: path.to_owned(), breach: Violation::Repeated { keys } });
    }
    for (index, entry) in entries.iter().enumerate() {
        repeated_entries(&schema["items"], entry, &format!("{path}[{index}]"), faults);
    }
}
