//! Words a manifest's fault with its correct form, and says whether a release that we do not know could accept it.

use serde_json::Value;

use super::schema::{Fault, Violation};
use crate::phrases::{all_of, either};
use crate::scheduling::keys;
use crate::spelling::near_miss;
use crate::text::one_line;

pub struct Correction {
    pub path: String,
    pub message: String,
    /// It is no evident slip, and lies where newer releases have allowed more.
    pub may_be_newer: bool,
}

/// The correct forms of what Microsoft's published examples and older releases' manifests get wrong.
fn hint(path: &str, manifest: &Value) -> Option<String> {
    let (spec, field) = (&manifest["spec"], path.rsplit('.').next().unwrap_or(path));
    let misplaced = |field: &str| spec.get(field).or(spec["template"].get(field));
    let form = match path {
        _ if path.strip_prefix("spec.template.spec.") == Some(field)
            && misplaced(field).is_some()
            && ["requirements", "nodeClassRef"].contains(&field) =>
        {
            "move the one that you wrote here"
        }
        "spec.disruption.expireAfter" | "spec.expireAfter" => "move it to spec.template.spec.expireAfter",
        "spec.disruption.consolidateAfter" => "add consolidateAfter: 0s, whatever the policy",
        "spec.template.spec.requirements" => "add requirements: [] to allow every size",
        "spec.template.spec.kubelet" => "move it to the AKSNodeClass's spec.kubelet",
        "spec.kubelet.maxPods" => "move it to spec.maxPods",
        "spec.taints"
        | "spec.requirements"
        | "spec.nodeClassRef"
        | "spec.template.taints"
        | "spec.template.requirements"
        | "spec.template.nodeClassRef" => "move it under spec.template.spec",
        "spec.template.limits"
        | "spec.template.spec.limits"
        | "spec.template.spec.weight"
        | "spec.template.spec.disruption" => "move it under spec",
        _ if path.contains(".nodeClassRef") => {
            let written = &spec["template"]["spec"]["nodeClassRef"];
            let name = written["name"].as_str().or(written.as_str()).filter(|name| !name.is_empty());
            let name = name.map_or_else(|| "<your class>".to_owned(), |name| one_line(name, 253));
            return Some(format!(
                "write nodeClassRef: {{group: karpenter.azure.com, kind: AKSNodeClass, name: {name}}}"
            ));
        }
        _ => return None,
    };
    Some(form.to_owned())
}

pub fn correct(Fault { path, breach }: Fault, manifest: &Value) -> Correction {
    let (message, may_be_newer) = match breach {
        Violation::Missing => (
            format!("{path} is required{}", hint(&path, manifest).map(|form| format!("; {form}")).unwrap_or_default()),
            false,
        ),
        Violation::UnknownField { name, known } => {
            let meant = || near_miss(&name, known.iter().copied()).map(|meant| format!("write {meant}"));
            let form = hint(&path, manifest).or_else(meant);
            let may_be_newer = form.is_none() && path != name;
            let form = form.unwrap_or_else(|| format!("the fields here are {}", either(&known)));
            (format!("{path} is not a field; {form}"), may_be_newer)
        }
        Violation::Value { given, wanted } => {
            let allowed = || wanted["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
            // Karpenter 1.0 renamed this one.
            let is_new = |text: &str| near_miss(text, allowed()).is_none() && text != "WhenUnderutilized";
            let message = format!("{path} is {}, and must be {}", one_line(&given.to_string(), 80), form_of(wanted));
            (message, wanted["x-may-grow"] == true && given.as_str().is_some_and(is_new))
        }
        Violation::Repeated { keys } => (format!("{path}: list each {} once", all_of(keys)), false),
        Violation::Rule { message, reason } => {
            (format!("{path}: {message}"), reason.as_deref() == Some("MayBeRelaxed"))
        }
        Violation::Unjudged { message } => {
            (format!("{path}: provdiag cannot run one of the CRD's rules: {message}"), true)
        }
    };
    Correction { path, message, may_be_newer }
}

/// What a schema accepts, in words.
fn form_of(schema: &Value) -> String {
    if let Some(allowed) = schema["enum"].as_array() {
        let words = allowed.iter().map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        return words.collect::<Vec<_>>().join(", ");
    }
    let bounds = |least: &str, most: &str, unit: &str| match (schema.get(least), schema.get(most)) {
        (Some(least), Some(most)) => format!(" from {least} to {most}{unit}"),
        (Some(least), None) => format!(" of at least {least}{unit}"),
        (None, Some(most)) => format!(" of at most {most}{unit}"),
        (None, None) => String::new(),
    };
    let like = match (schema["x-meaning"].as_str(), schema["pattern"].as_str(), schema["format"].as_str()) {
        (Some(meaning), ..) => format!(": {meaning}"),
        (_, Some(pattern), _) => format!(" that matches {pattern}"),
        (.., Some(format)) => format!(" in the format {format}"),
        _ => ", in quotes".to_owned(),
    };
    match schema["type"].as_str() {
        Some("string") => format!("a string{}{like}", bounds("minLength", "maxLength", " characters")),
        Some("integer") => format!("a whole number{}", bounds("minimum", "maximum", "")),
        Some("number") => format!("a number{}", bounds("minimum", "maximum", "")),
        Some("boolean") => "true or false, without quotes".to_owned(),
        Some("array") if schema["x-kubernetes-list-type"] == "set" => {
            format!("a list{} without repeats", bounds("minItems", "maxItems", " entries"))
        }
        Some("array") => format!("a list{}", bounds("minItems", "maxItems", " entries")),
        Some("object") => format!("a map{}", bounds("minProperties", "maxProperties", " entries")),
        _ => format!("a whole number or a string{like}"),
    }
}

/// The labels of a NodePool that its provider keeps for itself. Each release allows a few more in Azure's domains.
pub fn restricted_labels(pool: &Value) -> Vec<Correction> {
    let template = &pool["spec"]["template"];
    let labels = template["metadata"]["labels"].as_object().into_iter().flatten();
    let requirements = template["spec"]["requirements"].as_array().into_iter().flatten().enumerate();
    let of_labels = labels.map(|(key, _)| ("spec.template.metadata.labels".to_owned(), key.as_str()));
    let of_requirements = requirements.filter_map(|(index, requirement)| {
        Some((format!("spec.template.spec.requirements[{index}].key"), requirement["key"].as_str()?))
    });
    let correction = |(path, key): (String, &str)| {
        let meant = near_miss(key, keys::WELL_KNOWN);
        let form =
            meant.map_or("use a well-known label or one in your own domain".to_owned(), |it| format!("write {it}"));
        Correction {
            message: format!("{path}: label {key} is restricted; {form}"),
            may_be_newer: meant.is_none() && keys::domain(key).ends_with("azure.com") && !keys::names_agent_pool(key),
            path,
        }
    };
    of_labels.chain(of_requirements).filter(|(_, key)| keys::is_forbidden_on_pools(key)).map(correction).collect()
}
