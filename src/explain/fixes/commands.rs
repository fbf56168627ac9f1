//! How a fix is carried out: its command, its patch, and the lines to commit.

use serde_json::{Value, json};

use crate::api::Target;
use crate::cloud::{AgentPoolRecord, Usage};
use crate::engine::fixes::TriedFix;
use crate::engine::fixes::edit::Edit;
use crate::engine::fixes::rise::{CountRise, QuotaRise, Rise};
use crate::engine::scene::Scene;
use crate::explain::commands::{LONGEST_COMMAND, az_aks, kubectl, kubectl_patch, list_usage, region_word};
use crate::name::Name;
use crate::objects::{Key, Kind};
use crate::scheduling::keys;
use crate::text::{mask_ids, one_line, shell_word};

/// A longer one would crowd everything else out of the diagnosis.
const LONGEST_DOCUMENT: usize = 900;

pub(super) struct Means {
    pub command: Option<String>,
    /// Running the command makes every edit.
    pub is_enough: bool,
    pub target: Option<Target>,
    pub patch: Option<String>,
    pub yaml: Option<String>,
}

impl Means {
    pub fn of(at: &Scene, TriedFix { edits, patch, effect, .. }: &TriedFix) -> Self {
        let printed = patch.as_ref().and_then(|patch| Some((patch, printable(&json!(patch.operations))?)));
        let manifest = manifest_of(&edits[0]);
        let mut steps = Vec::new();
        match &edits[0] {
            Edit::CreatePool(_) | Edit::CreateClass(_) => steps.push(manifest.as_ref().and_then(printable).map(apply)),
            Edit::AddAgentPool(record) => {
                let nodes = effect.nodes.iter().filter(|(node, _)| node.pool == record.name).map(|(_, count)| *count);
                steps.push(Some(add_pool(record, nodes.sum::<usize>().max(1))));
            }
            Edit::Uncordon(nodes) => steps.push(Some(kubectl(
                &["uncordon"].into_iter().chain(nodes.iter().map(Name::as_str)).collect::<Vec<_>>(),
            ))),
            Edit::Raise(rise) => steps.push(raise(at, rise)),
            _ => {}
        }
        if steps.is_empty() || edits.len() > 1 {
            steps.push(printed.as_ref().map(|(patch, text)| kubectl_patch(patch.kind, &patch.key, "json", text)));
        }

        let possible: Vec<&str> = steps.iter().map_while(Option::as_deref).collect();
        let command = Some(possible.join(" && ")).filter(|command| (1..=LONGEST_COMMAND).contains(&command.len()));
        let (patched, text) = printed.filter(|_| steps.len() == 1 && command.is_some()).unzip();
        Self {
            is_enough: command.is_some() && possible.len() == steps.len(),
            command,
            target: patched.map(|patch| target_of(patch.kind, &patch.key)),
            patch: text,
            yaml: manifest.as_ref().or(patch.as_ref().map(|patch| &patch.lines)).and_then(as_yaml),
        }
    }
}

/// Masking or cleaning would change a document's meaning, so one that needs either is not given.
fn printable(document: &Value) -> Option<String> {
    Some(document.to_string()).filter(|text| one_line(&mask_ids(text), LONGEST_DOCUMENT) == *text)
}

/// Lines are read before they are committed, so an id in them can be masked.
fn as_yaml(lines: &Value) -> Option<String> {
    let masked: Value = serde_json::from_str(&mask_ids(&lines.to_string())).ok()?;
    printable(&masked).and(serde_saphyr::to_string(&masked).ok())
}

pub(super) fn target_of(kind: Kind, key: &Key) -> Target {
    Target {
        api_version: kind.api_version().to_owned(),
        kind: kind.name().to_owned(),
        namespace: key.namespace.non_empty().map(Name::to_string),
        name: key.name.to_string(),
    }
}

fn manifest_of(edit: &Edit) -> Option<Value> {
    let (kind, name, spec) = match edit {
        Edit::CreatePool(pool) => {
            let mut spec = json!(pool.spec);
            spec["template"]["spec"]["requirements"] = json!(pool.spec.template.spec.requirements);
            (Kind::NodePool, &pool.metadata.name, spec)
        }
        Edit::CreateClass(class) => (Kind::NodeClass, &class.metadata.name, json!(class.spec)),
        _ => return None,
    };
    Some(json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": {"name": name}, "spec": spec}))
}

fn apply(manifest: String) -> String {
    format!("printf %s {} | kubectl apply -f -", shell_word(&manifest))
}

fn raise(at: &Scene, rise: &Rise) -> Option<String> {
    match rise {
        Rise::Count(rise) => Some(set_count(rise)),
        Rise::Quota(QuotaRise { name: Some(name), to: Some(to), .. }) => Some(format!(
            "az quota update --resource-name {} --resource-type {} \
             --scope \"/subscriptions/$SUBSCRIPTION/providers/Microsoft.Compute/locations/\"{} --limit-object value={to}",
            shell_word(name),
            if *name == Usage::SPOT { "lowPriority" } else { "dedicated" },
            region_word(at.world),
        )),
        Rise::Quota(_) => Some(list_usage(at.world)),
        Rise::Limit { .. } | Rise::Subnet { .. } => None,
    }
}

fn set_count(CountRise { pool, size, is_autoscaled, min_count, to }: &CountRise) -> String {
    let (to, min) = (to.to_string(), min_count.map_or_else(|| "MIN_COUNT".to_owned(), |min| min.to_string()));
    let (verb, which) = match (size, is_autoscaled) {
        (Some(size), true) => ("nodepool auto-scale update", vec!["--current-node-vm-size", size]),
        (Some(size), false) => ("nodepool manual-scale update", vec!["--current-vm-sizes", size]),
        (None, true) => ("nodepool update", vec!["--update-cluster-autoscaler"]),
        (None, false) => ("nodepool scale", Vec::new()),
    };
    let counts = if *is_autoscaled { vec!["--min-count", &min, "--max-count", &to] } else { vec!["--node-count", &to] };
    az_aks(verb, &[&["-n", pool][..], &which, &counts].concat())
}

fn add_pool(record: &AgentPoolRecord, nodes: usize) -> String {
    let mut words = vec!["-n".to_owned(), record.name.to_string()];
    let mut flag = |name: &str, values: Vec<String>| {
        words.extend(values.first().map(|_| name.to_owned()).into_iter().chain(values));
    };
    let number = |number: Option<u32>| Vec::from_iter(number.map(|number| number.to_string()));
    let word_if = |is_set: bool, word: &str| Vec::from_iter(is_set.then(|| word.to_owned()));
    // AKS gives a spot pool its taint and its label by itself.
    let taints = record.taints.iter().filter(|taint| taint.key != keys::SCALE_SET_PRIORITY);
    let taints = taints.map(ToString::to_string).collect::<Vec<_>>().join(",");

    flag("--os-type", word_if(record.windows, "Windows"));
    flag("--os-sku", word_if(!record.os_sku.is_empty(), &record.os_sku));
    flag("--node-vm-size", vec![record.size.to_string()]);
    flag("--zones", record.zones.iter().map(Name::to_string).collect());
    flag("--node-taints", word_if(!taints.is_empty(), &taints));
    flag("--labels", record.labels.iter().map(|(key, value)| format!("{key}={value}")).collect());
    flag("--priority", word_if(record.spot, "Spot"));
    flag("--max-pods", number(record.max_pods));
    flag("--node-osdisk-size", number(record.os_disk_gb));
    flag("--node-count", number(Some(record.max_count.map_or(nodes as u32, |_| 1))));
    flag("--min-count", number(record.max_count.map(|_| 1)));
    flag("--max-count", number(record.max_count.map(|max| max.max(nodes as u32))));
    words.extend(record.max_count.map(|_| "--enable-cluster-autoscaler".to_owned()));

    // A subnet's id holds the subscription's, so a variable stands for it.
    let subnets = [
        (&record.subnet, " --vnet-subnet-id \"$SUBNET_ID\""),
        (&record.pod_subnet, " --pod-subnet-id \"$POD_SUBNET_ID\""),
    ];
    let subnets: String = subnets.into_iter().filter(|(id, _)| !id.is_empty()).map(|(_, flag)| flag).collect();
    az_aks("nodepool add", &words.iter().map(String::as_str).collect::<Vec<_>>()) + &subnets
}
