//! What version 0.1.0 offers is still offered. `e2e/fixtures/stored/0.1.0` holds what that release printed, and is never
//! regenerated. Its output and today's are reduced to facts in the same way: today may have more, and must lack none.

use std::collections::BTreeSet;

use provdiag::api::Reason;
use regex::Regex;
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use crate::docs::read;
use crate::harness::build::*;
use crate::harness::{Controller, Plane, equal, eventually, repository, within};
use crate::offline::run;

type Facts = BTreeSet<String>;

const SNAPSHOT: &str = "e2e/fixtures/stored/snapshot-1.json";
const INVALID_POOL: &str = "e2e/fixtures/stored/0.1.0/invalid-pool.yaml";

fn released(name: &str) -> String {
    read(&format!("e2e/fixtures/stored/0.1.0/{name}"))
}

fn is_kept(facts_of: fn(&str) -> Facts, released: &str, today: &str) -> Result<(), String> {
    let (then, now) = (facts_of(released), facts_of(today));
    assert!(!then.is_empty(), "no facts were found in the release's output");

    let lost: Vec<&String> = then.difference(&now).collect();
    if lost.is_empty() { Ok(()) } else { Err(format!("0.1.0 offered these, and today lacks them: {lost:#?}")) }
}

#[track_caller]
fn assert_kept(facts_of: fn(&str) -> Facts, released: &str, today: &str) {
    if let Err(complaint) = is_kept(facts_of, released, today) {
        panic!("{complaint}");
    }
}

/// The first group of each match.
fn captured<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found.get(1).unwrap().as_str()).collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// From help pages, one after another.
fn flag_facts(help: &str) -> Facts {
    let unwrapped = Regex::new(r"\n {8,}").unwrap().replace_all(help, " ");
    let flag = Regex::new(r"^ +(?:(-\w), )?(--[\w-]+)( <)?").unwrap();
    let (mut facts, mut command) = (Facts::new(), "");

    for line in unwrapped.lines() {
        if let Some(usage) = captured(r"^Usage: (provdiag(?: [a-z]+)?)", line).first() {
            command = usage;
            facts.insert(format!("{command} exists"));
            continue;
        }
        let subject = if let Some(found) = flag.captures(line) {
            let subject = format!("{command} {}", &found[2]);
            facts.insert(format!("{subject} takes {}", if found.get(3).is_some() { "a value" } else { "no value" }));
            facts.extend(found.get(1).map(|short| format!("{subject} is also {}", short.as_str())));
            subject
        } else if line.starts_with("  [") {
            format!("{command}'s optional argument")
        } else if line.starts_with("  <") {
            format!("{command}'s argument")
        } else {
            continue;
        };

        let values = captured(r"\[possible values: ([^\]]+)\]", line).into_iter().flat_map(|list| list.split(", "));
        facts.extend(values.map(|value| format!("{subject} accepts {value}")));
        facts.extend(captured(r"\[env: (\w+)=", line).iter().map(|name| format!("{subject} reads {name}")));
        facts.extend(captured(r"\[default: ([^\]]+)\]", line).iter().map(|it| format!("{subject} defaults to {it}")));
        facts.insert(format!("{subject} exists"));
    }
    facts
}

#[test]
fn subcommands_keep_their_flags_short_forms_defaults_and_variables() {
    let help = released("help.txt");
    let page = |command: &&str| run(&command.split_whitespace().chain(["-h"]).collect::<Vec<_>>(), b"").stdout;
    let today: String = captured(r"Usage: provdiag ([a-z]*)", &help).iter().map(page).collect();
    assert_kept(flag_facts, &help, &today);
}

#[test]
fn exit_codes_keep_their_meaning() {
    let only_warnings = crate::offline::list(&[node_class("default"), node_pool("a", &[]), node_pool("b", &[])]);
    let (snapshot, invalid) = (repository().join(SNAPSHOT), repository().join(INVALID_POOL));
    let (snapshot, invalid) = (snapshot.to_str().unwrap(), invalid.to_str().unwrap());

    let calls: [(&[&str], &[u8], i32); 12] = [
        (&["explain", "-f", snapshot], b"", 0),
        (&["snapshot", "-f", snapshot], b"", 0),
        (&["crd"], b"", 0),
        (&["check", "-f", "-"], &only_warnings, 0),
        (&["check", "-f", snapshot], b"", 1),
        (&["check", "-f", invalid], b"", 1),
        (&["explain", "--no-such-flag"], b"", 2),
        (&["explain", "no-such-pod", "-f", snapshot], b"", 2),
        (&["explain", "-f", "-"], b"{", 2),
        (&["check", "-f", "-"], b"{", 2),
        (&["check", "--kubeconfig", "/nonexistent"], b"", 2),
        (&["run", "--kubeconfig", "/nonexistent"], b"", 2),
    ];
    for (args, input, code) in calls {
        assert_eq!(run(args, input).code, code, "{args:?}");
    }
}

fn finding_facts(json: &str) -> Facts {
    let output: Value = serde_json::from_str(json).unwrap();
    let fact = |finding: &Value| {
        let message = if finding["message"].is_string() { "with" } else { "without" };
        format!("{} {} on {}, {message} a message", finding["severity"], finding["code"], finding["object"])
    };
    items(&output["findings"]).map(fact).collect()
}

#[test]
fn findings_keep_their_fields_codes_and_severities() {
    for (input, output) in [(SNAPSHOT, "check.json"), (INVALID_POOL, "check-invalid.json")] {
        let today = run(&["check", "-f", "-", "-o", "json"], read(input).as_bytes());
        assert_kept(finding_facts, &released(output), &today.stdout);
    }
}

/// A field's type and constraints are one fact, since a new constraint would refuse what was stored.
fn add_schema_facts(path: &str, schema: &Value, facts: &mut Facts) {
    let nested = ["items", "additionalProperties"];
    let is_rule = |key: &str| !nested.contains(&key) && !["properties", "description", "title"].contains(&key);
    let rules: Vec<String> =
        fields(schema).filter(|(key, _)| is_rule(key)).map(|(key, value)| format!("{key}={value}")).collect();
    facts.insert(format!("{path} has {}", rules.join(" ")));

    for (name, field) in fields(&schema["properties"]) {
        add_schema_facts(&format!("{path}.{name}"), field, facts);
    }
    for element in nested.iter().filter_map(|key| schema.get(key)) {
        add_schema_facts(&format!("{path}[]"), element, facts);
    }
}

fn resource_facts(yaml: &str) -> Facts {
    let mut facts = Facts::new();
    for crd in serde_saphyr::from_multiple::<Value>(yaml).unwrap() {
        let (name, spec) = (crd["metadata"]["name"].as_str().unwrap(), &crd["spec"]);
        let names = &spec["names"];
        facts.insert(format!("{name} is the {} kind {}, or {}", spec["scope"], names["kind"], names["singular"]));
        facts.extend(items(&names["shortNames"]).map(|short| format!("{name} is also {short}")));

        for version in items(&spec["versions"]) {
            let name = format!("{name}/{}", version["name"].as_str().unwrap());
            facts.insert(format!("{name} is served: {}", version["served"]));
            facts.insert(format!("{name} has the status subresource: {}", version["subresources"]["status"]));
            facts.extend(items(&version["additionalPrinterColumns"]).map(|column| format!("{name} prints {column}")));
            facts.extend(items(&version["selectableFields"]).map(|field| format!("{name} selects by {field}")));
            add_schema_facts(&name, &version["schema"]["openAPIV3Schema"], &mut facts);
        }
    }
    facts
}

#[test]
fn the_resource_keeps_its_names_fields_types_columns_and_selectable_fields() {
    assert_kept(resource_facts, &released("crd.yaml"), &run(&["crd"], b"").stdout);
}

#[test]
fn reasons_keep_their_category_state_and_stage() {
    let line = |reason: Reason| format!("{reason} {} {} {}\n", reason.category(), reason.state(), reason.stage());
    let lines = |text: &str| text.lines().map(str::to_owned).collect();
    assert_kept(lines, &released("reasons.txt"), &Reason::iter().map(line).collect::<String>());
}

/// Label values count where they come from a fixed set that queries select by.
fn metric_facts(scrape: &str) -> Facts {
    let has_fixed_values = ["le", "source", "queue", "outcome", "operation", "reason", "category", "state"];
    let label = Regex::new(r#"(\w+)="([^"]*)""#).unwrap();
    let mut facts: Facts = captured(r"(?m)^# TYPE (.+)$", scrape).into_iter().map(str::to_owned).collect();

    for series in scrape.lines().filter(|line| !line.starts_with('#')) {
        let name = series.split(['{', ' ']).next().unwrap();
        for (_, [label, value]) in label.captures_iter(series).map(|found| found.extract()) {
            facts.insert(format!("{name} has the label {label}"));
            if has_fixed_values.contains(&label) || (label, value) == ("result", "ok") {
                facts.insert(format!("{name} has {label}={value}"));
            }
        }
    }
    facts
}

/// A controller that has had cause to export every metric.
fn eventful_controller(plane: &Plane) -> Controller {
    let subnet = "/subscriptions/0/resourceGroups/net/providers/Microsoft.Network/virtualNetworks/vnet/subnets/nodes";
    let azure = json!([
        {"name": {"value": "standardDSv5Family"}, "currentValue": 0, "limit": 100},
        {"name": {"value": "SubnetSpace"}, "id": subnet, "currentValue": 0, "limit": 1000},
    ]);
    let corrupt_memory = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "provdiag-memory", "namespace": "provdiag"},
        "data": {"memory.json": "{"},
    });
    let [stays, deleted, scheduled] = ["stays", "deleted", "scheduled"].map(|name| unschedulable(pod(name, "4")));
    let class = node_class("default").with_spec(json!({"vnetSubnetID": subnet}));
    plane.create(&[system_node(), class, node_pool("default", &[sizes(&["Standard_D8s_v5"])]), corrupt_memory]);
    plane.create(&[stays, deleted.clone(), scheduled.clone()]);

    let azure = plane.write("azure.json", &azure.to_string());
    let controller = Controller::start(plane, &["--azure-data", azure.to_str().unwrap()]);
    eventually(|| equal(plane.diagnoses().len(), 3));
    plane.create(&[refused_claim("default-x7k2p", &quota_message("Standard_D8s_v5"))]);
    for pod in ["stays", "deleted", "scheduled"] {
        plane.await_reason(pod, "QuotaExceeded");
    }

    plane.delete(&deleted);
    let binding = json!({"metadata": {"name": "scheduled"}, "target": {"name": system_node()["metadata"]["name"]}});
    let path = format!("{}/binding", Plane::path_of(&scheduled));
    plane.request(reqwest::Method::POST, &path, Some(&binding)).unwrap();
    controller
}

#[test]
fn metrics_keep_their_types_labels_and_buckets() {
    let plane = Plane::bare();
    plane.install_own_crd();
    plane.install_karpenter_crds();
    let controller = eventful_controller(&plane);
    within(30, || is_kept(metric_facts, &released("metrics.txt"), &controller.metrics()));
}

/// Routes and silences match on an alert's own labels, and on those that its expression keeps.
fn alert_facts(yaml: &str) -> Facts {
    let rules: Value = serde_saphyr::from_str(yaml).unwrap();
    let mut facts = Facts::new();
    for rule in items(&rules["groups"]).flat_map(|group| items(&group["rules"])) {
        let (alert, expression) = (&rule["alert"], rule["expr"].as_str().unwrap());
        facts.extend(fields(&rule["labels"]).map(|(label, value)| format!("{alert} has {label}={value}")));
        facts.extend(fields(&rule["annotations"]).map(|(name, _)| format!("{alert} has the annotation {name}")));

        let groupings = captured(r"\bby \(([^)]+)\)", expression);
        let kept = groupings.iter().take(1).flat_map(|labels| labels.split(',')).map(str::trim);
        facts.extend(kept.map(|label| format!("{alert} has the label {label}")));

        facts.extend(captured(r"(provdiag_\w+)", expression).iter().map(|metric| format!("{alert} reads {metric}")));
        for matcher in ["reason=", "reason!", "state=", "state!"] {
            let values = captured(&format!(r#"{matcher}[=~]?"([^"]+)""#), expression);
            let values = values.iter().flat_map(|values| values.split('|'));
            facts.extend(values.map(|value| format!("{alert} selects {matcher}{value}")));
        }
    }
    facts
}

#[test]
fn alerts_keep_their_names_labels_and_reasons() {
    assert_kept(alert_facts, &released("rules.yaml"), &read("config/monitoring/rules.yaml"));
}

/// Mostly a check by the compiler: it names every item, field and trait that `provdiag::api` exported.
mod library {
    use std::collections::BTreeMap;
    use std::fmt::{Debug, Display};
    use std::hash::Hash;
    use std::str::FromStr;

    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
    use kube::{CustomResourceExt, Resource};
    use provdiag::api::*;
    use schemars::JsonSchema;
    use serde::Serialize;
    use serde::de::DeserializeOwned;
    use strum::IntoEnumIterator;

    fn is_data<T: Clone + Debug + PartialEq + Serialize + DeserializeOwned + Send + Sync>() {}
    fn is_part<T: Default + JsonSchema>() {}
    fn is_ordered<T: Ord>() {}
    fn can_be_listed<T: IntoEnumIterator>() {}

    #[track_caller]
    fn assert_spelt<T: Copy + Debug + Display + Eq + Hash + FromStr + Into<&'static str>>(word: T, name: &str) {
        assert_eq!((word.to_string().as_str(), word.into(), name.parse().ok()), (name, name, Some(word)));
    }

    macro_rules! has_fields {
        ($part:ident { $($field:ident: $type:ty),* }) => {
            is_data::<$part>();
            is_part::<$part>();
            $(let _: $type = $part::default().$field;)*
        };
    }

    macro_rules! has_variants {
        ($word:ident: $($variant:ident)*) => { $(assert_spelt($word::$variant, stringify!($variant));)* };
    }

    #[test]
    fn the_resources_types_keep_their_fields() {
        has_fields!(DiagnosisSpec { pod_ref: PodRef, workload: WorkloadRef });
        has_fields!(PodRef { name: String, uid: String });
        has_fields!(WorkloadRef { kind: String, name: String });
        has_fields!(DiagnosisStatus {
            reason: String,
            category: String,
            state: String,
            confidence: String,
            summary: String,
            pool: Option<String>,
            pending_since: Option<Time>,
            chain: Vec<String>,
            conditions: Vec<Condition>,
            pools: Vec<PoolVerdict>,
            nodes: Vec<NodesVerdict>,
            zones: Vec<ZoneVerdict>,
            evidence: Vec<Evidence>,
            fixes: Vec<Fix>,
            unknowns: Vec<String>,
            omitted: BTreeMap<String, u32>
        });
        has_fields!(Condition {
            type_: String,
            status: String,
            reason: String,
            message: String,
            last_transition_time: Option<Time>
        });
        has_fields!(PoolVerdict { name: String, kind: String, verdict: String, blockers: Vec<Blocker> });
        has_fields!(Blocker { reason: String, message: String });
        has_fields!(NodesVerdict { pool: String, zone: String, count: u32, fitting: u32, message: String });
        has_fields!(ZoneVerdict {
            name: String,
            matching_pods: u32,
            nodes: u32,
            pools: Vec<String>,
            headroom: String,
            blocker: String
        });
        has_fields!(Evidence { source: String, object: String, message: String, first_seen: Option<Time>, count: u32 });
        has_fields!(Fix {
            summary: String,
            command: Option<String>,
            target: Option<Target>,
            patch: Option<String>,
            verified: bool,
            caution: Option<String>
        });
        has_fields!(Target { api_version: String, kind: String, namespace: Option<String>, name: String });

        is_data::<ProvisioningDiagnosis>();
        let diagnosis = ProvisioningDiagnosis::new("web", DiagnosisSpec::default());
        let _: (&DiagnosisSpec, &Option<DiagnosisStatus>) = (&diagnosis.spec, &diagnosis.status);
        assert_eq!(diagnosis.metadata.name.as_deref(), Some("web"));
        assert_eq!(ProvisioningDiagnosis::api_version(&()), "provdiag.dev/v1alpha1");
        assert_eq!(ProvisioningDiagnosis::definition().spec.names, ProvisioningDiagnosis::crd().spec.names);
    }

    #[test]
    fn the_vocabulary_keeps_its_variants() {
        has_variants!(Category: Workload Storage NodePool AgentPool Azure Node Provisioner);
        has_variants!(State: Blocked Retrying Waiting);
        has_variants!(Confidence: Confirmed Derived Suspected);
        has_variants!(Stage:
            PodEligible VolumesReady PoolMatched PoolReady WithinLimits CapacityAvailable NodeRegistered NodeInitialized
        );
        has_variants!(Reason:
            SchedulingGated NotSeenByScheduler InvalidPodConstraints IgnoredByProvisioner DaemonSetPodDoesNotFit
            TaintNotTolerated RequirementsConflict LabelNotDefined PinnedToFixedPool PodTooLarge ResourceNotOffered
            HostPortConflict TopologySpreadUnsatisfiable PodAffinityUnsatisfiable VolumeClaimUnbound VolumeZoneConflict
            VolumeInUse NoNodePools NodePoolInvalid NoMatchingInstanceType MinValuesNotMet NodePoolLimitReached
            NodeClassNotFound NodeClassNotReady NodesFull NodesUnavailable AgentPoolAtMaxCount ZoneWithoutPool
            AutoscalerSeesNoFit QuotaExceeded CapacityUnavailable SkuNotAvailable OfferingsUnavailable SubnetFull
            AuthorizationFailed PolicyDenied Throttled LaunchFailed NodeNotRegistered NodeNotInitialized
            NodeDoesNotFitPod ProvisioningStalled ProvisionerSilent NodeOnItsWay Preempting Unknown
        );

        is_data::<Reason>();
        is_ordered::<(Reason, Stage, Confidence)>();
        can_be_listed::<Category>();
        can_be_listed::<Stage>();
        can_be_listed::<Reason>();
        let _: (Category, State, Stage) =
            (Reason::Unknown.category(), Reason::Unknown.state(), Reason::Unknown.stage());
        assert!(Confidence::Confirmed < Confidence::Suspected && Stage::PodEligible < Stage::NodeInitialized);
    }
}
