//! Each refusal as the real API server and controller manager give it, and `check`'s forecast against the API server.

use std::io::{BufRead, BufReader, Read, Write};

use reqwest::Method;
use serde_json::{Value, json};

use crate::dice::{Dice, setting};
use crate::harness::build::*;
use crate::harness::{Controller, Plane, binary, equal, eventually, free_port, output_of, serve_tls, within};
use crate::offline::{assert_has, list, run_command};

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const KINDS: [&str; 5] = ["deployment", "statefulset", "daemonset", "job", "cronjob"];

enum Lift {
    FirstFix,
    Delete,
    Create(Value),
    Unlabel,
}

struct Refusal {
    /// Also its namespace.
    name: &'static str,
    objects: Vec<Value>,
    spec: Value,
    says: &'static str,
    lift: Lift,
}

fn only(namespace: &str) -> Value {
    json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}})
}

fn pod_creation() -> Value {
    json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}])
}

fn webhook(namespace: &str, (url, certificate): (String, String)) -> Value {
    let bundle = json!(k8s_openapi::ByteString(certificate.into_bytes()));
    let hook = json!({
        "name": "guard.example.com", "clientConfig": {"url": url, "caBundle": bundle}, "rules": pod_creation(),
        "namespaceSelector": only(namespace), "sideEffects": "None", "admissionReviewVersions": ["v1"],
    });
    object(ADMISSION, "ValidatingWebhookConfiguration", "", namespace).with(json!({"webhooks": [hook]}))
}

fn deny(stream: impl Read + Write) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: "))?.parse().ok()?;
    let review: Value = serde_json::from_reader((&mut reader).take(length)).ok()?;
    let response =
        json!({"uid": review["request"]["uid"], "allowed": false, "status": {"message": "no \u{1b}[2Jowner label"}});
    let body = review.with(json!({"request": null, "response": response})).to_string();
    let head = format!(
        "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close\r\nContent-Length: {}",
        body.len()
    );
    write!(reader.get_mut(), "{head}\r\n\r\n{body}").ok()
}

fn refusals() -> Vec<Refusal> {
    let by =
        |name, objects: &[Value], says, lift| Refusal { name, objects: objects.to_vec(), spec: json!({}), says, lift };
    let lacking = |name, field: &str, says, made: Value| Refusal {
        spec: json!({field: "gold"}),
        ..by(name, &[], says, Lift::Create(made))
    };
    let denying = serve_tls(|stream| _ = deny(stream));
    let unreachable = (format!("https://127.0.0.1:{}", free_port()), denying.1.clone());
    let policy = object(ADMISSION, "ValidatingAdmissionPolicy", "", "owned").with_spec(json!({
        "matchConstraints": {"resourceRules": pod_creation(), "namespaceSelector": only("policy")},
        "validations": [{"expression": "'owner' in object.metadata.labels", "message": "name an owner"}],
    }));
    let binding = object(ADMISSION, "ValidatingAdmissionPolicyBinding", "", "owned")
        .with_spec(json!({"policyName": "owned", "validationActions": ["Deny"]}));
    let range = |name, item: Value| [limit_range(name, &[json!({"type": "Container"}).with(item)])];
    vec![
        by(
            "quota",
            &[resource_quota("quota", json!({"requests.cpu": "500m"}))],
            "needs 1 requests.cpu (500m of 500m left)",
            Lift::FirstFix,
        ),
        by(
            "unstated",
            &[resource_quota("unstated", json!({"limits.memory": "9Gi"}))],
            "does not state limits.memory",
            Lift::Delete,
        ),
        by("minimum", &range("minimum", json!({"min": {"cpu": "2"}})), "\"bounds\" wants at least 2 cpu", Lift::Delete),
        by(
            "low-limit",
            &range("low-limit", json!({"default": {"cpu": "500m"}})),
            "a default cpu limit of 500m",
            Lift::Delete,
        ),
        by("security", &[], "pod security level \"restricted\"", Lift::Unlabel),
        by("policy", &[policy, binding], "\"owned\" refuses its pods, saying \"name an owner", Lift::Delete),
        by("denied", &[webhook("denied", denying)], "\"guard.example.com\" refuses its pods", Lift::Delete),
        by("unreachable", &[webhook("unreachable", unreachable)], "cannot call admission webhook", Lift::Delete),
        lacking(
            "priority",
            "priorityClassName",
            "PriorityClass \"gold\"",
            object("scheduling.k8s.io/v1", "PriorityClass", "", "gold").with(json!({"value": 1})),
        ),
        lacking(
            "runtime",
            "runtimeClassName",
            "RuntimeClass \"gold\"",
            object("node.k8s.io/v1", "RuntimeClass", "", "gold").with(json!({"handler": "runc"})),
        ),
        lacking(
            "account",
            "serviceAccountName",
            "ServiceAccount \"gold\"",
            object("v1", "ServiceAccount", "account", "gold"),
        ),
    ]
}

/// One of each kind, named after it. They want 9 pods in all.
fn create_workloads(plane: &Plane, namespace: &str, spec: &Value) {
    let like = |name: &str| pod(name, "1").with(json!({"metadata": {"namespace": namespace}, "spec": spec}));
    let scheduled = json!({"schedule": "0 0 29 2 *", "jobTemplate": {"spec": job(&like("cronjob"), 2)["spec"]}});
    plane.create(&[
        deployment(&like("deployment"), 2),
        deployment(&like("statefulset"), 2)
            .with(json!({"kind": "StatefulSet", "spec": {"podManagementPolicy": "Parallel"}})),
        deployment(&like("daemonset"), 1).with(json!({"kind": "DaemonSet", "spec": {"replicas": null}})),
        job(&like("job"), 2),
        object("batch/v1", "CronJob", namespace, "cronjob").with_spec(scheduled),
    ]);
    plane.kubectl(&["-n", namespace, "create", "job", "cronjob-1", "--from=cronjob/cronjob"]);
}

#[test]
fn every_refusal_of_every_kind_is_named_and_goes_when_it_is_lifted() {
    let mut plane = Plane::with_flag("--enable-admission-plugins=ServiceAccount");
    plane.install_own_crd();
    plane.create(&[node("apps", 1, 0)]);
    plane.start_controllers("deployment,replicaset,statefulset,daemonset,job,cronjob,resourcequota,serviceaccount");
    let (controller, refusals) = (Controller::start(&plane, &[]), refusals());
    let security = |level: Value| json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": level}}});
    for Refusal { name, objects, .. } in &refusals {
        plane.create(&[namespace(name).with(security(json!((*name == "security").then_some("restricted"))))]);
        plane.create(objects);
    }
    for Refusal { name, spec, .. } in &refusals {
        let probe = pod("probe", "1").with(json!({"metadata": {"namespace": name}, "spec": spec}));
        let try_it =
            || plane.request(Method::POST, &format!("{}?dryRun=All", Plane::collection_of(&probe)), Some(&probe));
        let is_settled = |error: String| !error.contains("/default: ") && !error.contains("status unknown");
        eventually(|| equal(try_it().err().is_some_and(is_settled), true));
        create_workloads(&plane, name, spec);
    }

    for Refusal { name, says, .. } in &refusals {
        let reason = if *name == "quota" { "NamespaceQuotaExceeded" } else { "PodCreationRefused" };
        for kind in KINDS {
            eventually(|| {
                let found = plane.diagnoses().remove(&format!("{name}/{kind}.{kind}")).unwrap_or_default();
                let (status, summary) = (&found["status"], found["status"]["summary"].as_str().unwrap_or_default());
                assert!(!found.to_string().contains("\\u001b"), "{found}");
                let facts = json!([
                    status["reason"],
                    status["confidence"],
                    summary.contains(says),
                    found["spec"]["podRef"]["name"]
                ]);
                equal(facts, json!([reason, "Confirmed", true, ""]))
                    .map_err(|error| format!("{name}/{kind}: {error}: {summary}"))
            });
        }
        eventually(|| equal(controller.metric("provdiag_workload_missing_pods", &[name, reason]), 9.0));
    }
    assert_eq!(controller.metric("provdiag_stuck_pods", &[]), 0.0);
    let of_quota = |incident: &Value| incident["status"]["reason"] == "NamespaceQuotaExceeded";
    eventually(|| {
        equal(
            plane.incidents().into_iter().filter(of_quota).map(|own| own["status"]["pods"].clone()).collect::<Vec<_>>(),
            [9],
        )
    });

    for Refusal { name, objects, lift, .. } in &refusals {
        match lift {
            Lift::FirstFix => {
                let ran = output_of(plane.command(binary()).args([
                    "explain",
                    "-n",
                    name,
                    "deployment/deployment",
                    "-o",
                    "json",
                ]));
                let fix = &serde_json::from_str::<Value>(&ran).unwrap()["items"][0]["status"]["fixes"][0];
                assert_has(&fix["summary"], "to 9 requests.cpu");
                output_of(plane.command("sh").args(["-c", fix["command"].as_str().unwrap()]));
            }
            Lift::Delete => objects.iter().for_each(|object| plane.delete(object)),
            Lift::Create(object) => drop(plane.create(std::slice::from_ref(object))),
            Lift::Unlabel => plane.patch(&Plane::path_of(&namespace(name)), security(Value::Null)),
        }
    }
    // The controllers' pauses between tries have been doubling meanwhile.
    within(200, || equal(plane.list("/api/v1/pods").len(), 9 * refusals.len()));
    eventually(|| equal(plane.diagnoses().into_keys().filter(|name| name.contains('.')).collect::<Vec<_>>(), [""; 0]));
    assert_eq!(controller.metric("provdiag_workload_missing_pods", &[]), 0.0);
}

impl Dice {
    /// Figures for some of cpu and memory, from this range of steps.
    fn figures(&mut self, percent: u8, steps: std::ops::Range<u32>) -> Value {
        let cpu = self.maybe(percent, |dice| json!({"cpu": format!("{}m", 250 * dice.0.u32(steps.clone()))}));
        cpu.with(self.maybe(percent, |dice| json!({"memory": format!("{}Mi", 256 * dice.0.u32(steps))})))
    }

    fn container(&mut self, name: &str) -> Value {
        json!({"name": name, "image": "none", "resources": {"requests": self.figures(65, 1..4), "limits": self.figures(55, 3..7)}})
    }

    fn rules(&mut self, namespace: &str) -> Vec<Value> {
        let ratio = self.maybe(12, |dice| json!({"maxLimitRequestRatio": {"cpu": dice.pick(&["2", "2500m"])}}));
        let each = json!({"type": "Container", "min": self.figures(15, 1..3), "defaultRequest": self.figures(30, 2..3), "default": self.figures(40, 2..5), "max": self.figures(25, 5..8)});
        let whole = json!({"type": "Pod", "min": self.figures(15, 1..4), "max": self.figures(25, 5..14)});
        let mut hard = self.figures(25, 2..12).with(self.maybe(20, |dice| json!({"pods": dice.pick(&["1", "2"])})));
        for side in ["requests", "limits"] {
            for (resource, figure) in self.figures(25, 3..16).as_object().unwrap() {
                hard[format!("{side}.{resource}")] = figure.clone();
            }
        }
        let used: serde_json::Map<_, _> =
            hard.as_object().unwrap().keys().map(|entry| (entry.clone(), json!(self.pick(&["0", "0", "1"])))).collect();
        let scope = self.maybe(20, |dice| {
            let scope = dice.pick(&["Terminating", "NotTerminating", "NotBestEffort", "PriorityClass"]);
            json!({"scopeSelector": {"matchExpressions": [{"scopeName": scope, "operator": "Exists"}]}})
        });
        let quota = resource_quota(namespace, hard.clone())
            .with(json!({"spec": scope, "status": {"hard": hard, "used": used}}));
        let range = limit_range(namespace, &[each.with(ratio), whole]);
        [range, quota].into_iter().filter(|_| self.chance(65)).collect()
    }

    fn applicant(&mut self, namespace: &str) -> Value {
        let containers: Vec<Value> =
            ["a", "b"][..self.pick(&[1, 1, 2])].iter().map(|name| self.container(name)).collect();
        let patches = [
            self.maybe(20, |dice| json!({"initContainers": [dice.container("init").with(json!({"restartPolicy": dice.pick(&[None, Some("Always")])}))]})),
            self.maybe(15, |_| json!({"activeDeadlineSeconds": 60})),
            self.maybe(15, |dice| json!({"priorityClassName": dice.pick(&["gold", "gold", "glod"])})),
            self.maybe(15, |dice| json!({"runtimeClassName": dice.pick(&["heavy", "heavy", "haevy"])})),
        ];
        let plain =
            pod("web", "1").with(json!({"metadata": {"namespace": namespace}, "spec": {"containers": containers}}));
        patches.into_iter().fold(plain, With::with_spec)
    }
}

#[test]
fn check_foresees_what_the_api_server_refuses() {
    let (plane, mut dice) = (Plane::bare(), Dice::seeded());
    let heavy = json!({"handler": "runc", "overhead": {"podFixed": {"cpu": "500m", "memory": "256Mi"}}});
    plane.create(&[
        node("apps", 1, 0),
        object("scheduling.k8s.io/v1", "PriorityClass", "", "gold").with(json!({"value": 1})),
        object("node.k8s.io/v1", "RuntimeClass", "", "heavy").with(heavy),
    ]);
    let names: Vec<String> = (0..setting("PROVDIAG_PODS", 300)).map(|number| format!("team-{number}")).collect();
    for name in &names {
        plane.create(&[&[namespace(name)][..], &dice.rules(name)].concat());
    }
    let pods: Vec<Value> = names.iter().map(|name| dice.applicant(name)).collect();
    let jobs: Vec<Value> = pods.iter().map(|pod| job(pod, 1)).collect();
    let report =
        run_command(plane.command(binary()).args(["check", "--with-cluster", "-f", "-", "-o", "json"]), &list(&jobs))
            .json();

    let mut outcomes = std::collections::BTreeMap::new();
    for (name, pod) in names.iter().zip(&pods) {
        let answer = plane.request(Method::POST, &format!("{}?dryRun=All", Plane::collection_of(pod)), Some(pod)).err();
        let theirs = answer.as_ref().map(|error| {
            if error.contains("exceeded quota") { "NamespaceQuotaExceeded" } else { "PodCreationRefused" }
        });
        let own =
            report["findings"].as_array().unwrap().iter().filter(|own| own["object"] == format!("Job/{name}/web"));
        let ours = own
            .filter_map(|own| own["code"].as_str())
            .find(|code| ["NamespaceQuotaExceeded", "PodCreationRefused"].contains(code));
        assert_eq!(
            ours,
            theirs,
            "{answer:?}\n{pod}\n{}",
            plane.kubectl(&["-n", name, "get", "limitrange,quota", "-o", "jsonpath={..spec}"])
        );
        *outcomes.entry(theirs).or_insert(0) += 1;
    }
    println!("{outcomes:?}");
    assert!(outcomes.len() == 3 && outcomes.values().all(|count| count * 20 > names.len()));
}
