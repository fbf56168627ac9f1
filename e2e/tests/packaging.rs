//! The manifests, the chart and the forms of the alerts.

use std::collections::BTreeMap;
use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};

use crate::docs::read;
use crate::harness::build::{With, namespace, pod, system_node};
use crate::harness::{CONTROLLER_USER, Controller, Plane, binary, equal, eventually, output_of, repository, tool};
use crate::offline::run_command;

pub fn rules() -> Value {
    serde_saphyr::from_str(&read("config/monitoring/rules.yaml")).unwrap()
}

fn rendered(program: &str, args: &str) -> BTreeMap<String, Value> {
    let yaml = output_of(Command::new(tool("packaging", program)).current_dir(repository()).args(args.split(' ')));
    // kustomize respells the CRD's numbers.
    let objects: Vec<Value> = serde_saphyr::from_multiple(&yaml.replace("minimum: 0.0", "minimum: 0")).unwrap();
    let key = |object: &Value| format!("{} {} {}", object["apiVersion"], object["kind"], object["metadata"]["name"]);
    // Helm makes the namespace itself, and takes Azure's ids as values.
    let is_shared = |object: &Value| object["kind"] != "Namespace" && object["metadata"]["name"] != "provdiag-azure";
    objects.into_iter().filter(is_shared).map(|object| (key(&object), object)).collect()
}

#[test]
fn the_chart_and_the_kustomization_install_the_same() {
    let everything =
        " --set monitoring.enabled=true,azureMonitor.enabled=true,azure.clientId=client,azure.clusterId=cluster";
    for (overlay, values) in [("config/default", ""), ("e2e/fixtures/overlay", everything)] {
        let plain = rendered("kustomize", &format!("build {overlay}"));
        let chart = rendered("helm", &format!("template provdiag config/chart -n provdiag --include-crds{values}"));
        assert_eq!(plain.keys().collect::<Vec<_>>(), chart.keys().collect::<Vec<_>>());
        plain.iter().for_each(|(key, object)| assert_eq!(*object, chart[key]));
        let image =
            &plain[r#""apps/v1" "Deployment" "provdiag""#]["spec"]["template"]["spec"]["containers"][0]["image"];
        assert_eq!(*image, concat!("provdiag:", env!("CARGO_PKG_VERSION")));
    }
}

#[test]
fn the_default_install_is_restricted_and_holds_no_dangerous_right() {
    let plane = Plane::bare();
    // Pod security reports a violating Deployment as a warning.
    plane.kubectl(&["label", "namespace", "provdiag", "pod-security.kubernetes.io/warn=restricted"]);
    let folder = repository().join("config/default");
    plane.kubectl(&[
        "apply",
        "--server-side",
        "--force-conflicts",
        "--warnings-as-errors",
        "-k",
        folder.to_str().unwrap(),
    ]);
    let answer = |right: &str| {
        let mut ask = plane.command(tool("kubernetes", "kubectl"));
        run_command(ask.args(["auth", "can-i", "--as", CONTROLLER_USER]).args(right.split(' ')), b"").stdout
    };
    assert_eq!(answer("watch pods -A"), "yes\n");
    for right in
        ["get secrets -n provdiag", "list configmaps -n kube-system", "patch pods", "patch nodes", "delete pods"]
    {
        assert_eq!(answer(right), "no\n", "{right}");
    }
    plane.kubectl(&["delete", "--wait=false", "-k", folder.to_str().unwrap()]);
    eventually(|| equal(leftovers(&plane), [""; 0]));
}

/// What is left of an installation, without what goes with its namespace.
fn leftovers(plane: &Plane) -> Vec<String> {
    let kinds = "crds,clusterroles,clusterrolebindings,roles,rolebindings,deployments,services,poddisruptionbudgets";
    let names = plane.kubectl(&["get", kinds, "-A", "-o", "name"]);
    names.lines().filter(|name| name.contains("provdiag")).map(str::to_owned).collect()
}

#[test]
fn the_chart_installs_in_any_namespace_upgrades_and_uninstalls() {
    let mut plane = Plane::bare();
    plane.kubectl(&["delete", "-f", repository().join("config/base/rbac.yaml").to_str().unwrap()]);
    plane.start_scheduler();
    plane.start_workload_controllers();
    let restricted = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    plane.create(&[namespace("ops").with(restricted), system_node(), pod("web", "1")]);
    let helm = |args: &str| {
        let mut helm = plane.command(tool("packaging", "helm"));
        output_of(helm.current_dir(repository()).args(["-n", "ops"]).args(args.split(' ')))
    };
    // No kubelet runs the pods, so the test runs their command, with their account's token.
    let run_as_deployed = || {
        let deployment = plane.request(Method::GET, "/apis/apps/v1/namespaces/ops/deployments/provdiag", None).unwrap();
        let args = deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap().clone();
        let mut command = Command::new(binary());
        command.args(args.iter().map(|arg| arg.as_str().unwrap())).env("PROVDIAG_CONTROLLER_NAMESPACE", "ops");
        Controller::spawn(&plane, command.env("KUBECONFIG", plane.account_kubeconfig("ops"))).ready()
    };

    helm("install provdiag config/chart --set extraArgs={--pending-after=1s}");
    let on_system_node = "/api/v1/namespaces/ops/pods?fieldSelector=spec.nodeName=aks-system-z1-0";
    eventually(|| equal(plane.list(on_system_node).len(), 2));
    let controller = run_as_deployed();
    plane.await_reason("web", "TaintNotTolerated");
    eventually(|| equal(controller.metric("provdiag_writes_total", &["memory", "ok"]) > 0.0, true));
    let stored = plane.diagnosis("web").unwrap()["metadata"]["uid"].take();
    controller.process.signal("TERM");

    plane.install_own_crd();
    helm("upgrade provdiag config/chart --set extraArgs={--pending-after=2s}");
    let _upgraded = run_as_deployed();
    plane.create(&[pod("cart", "1")]);
    plane.await_reason("cart", "TaintNotTolerated");
    assert_eq!(plane.diagnosis("web").unwrap()["metadata"]["uid"], stored);

    helm("uninstall provdiag");
    plane.kubectl(&["delete", "-f", repository().join("crds").to_str().unwrap()]);
    eventually(|| equal(leftovers(&plane), [""; 0]));
}

/// Azure has no `keep_firing_for`, and no `query` in templates.
fn azure_rule(rule: &Value) -> Value {
    let duration = |field: &str| format!("PT{}", rule[field].as_str().unwrap_or("1m").to_uppercase());
    json!({
        "alert": rule["alert"], "expression": rule["expr"], "for": duration("for"), "labels": rule["labels"],
        "annotations": rule["annotations"].clone().with(json!({"cause": null})),
        "severity": if rule["labels"]["severity"] == "critical" { 1 } else { 2 },
        "resolveConfiguration": {"autoResolved": true, "timeToResolve": duration("keep_firing_for")},
        "actions": [{"actionGroupId": "[parameters('actionGroupId')]"}],
    })
}

#[test]
fn the_other_forms_of_the_alerts_follow_from_the_rules_file() {
    let operator = json!({
        "apiVersion": "monitoring.coreos.com/v1", "kind": "PrometheusRule",
        "metadata": {"name": "provdiag", "namespace": "provdiag"}, "spec": rules(),
    });
    let all = rules()["groups"][0]["rules"].as_array().unwrap().clone();
    let for_people: Vec<Value> =
        all.iter().filter(|rule| rule["labels"]["severity"] != "none").map(azure_rule).collect();
    let text = json!({"type": "string"});
    let azure = json!({
        "$schema": "https://schema.management.azure.com/schemas/2019-04-01/deploymentTemplate.json#",
        "contentVersion": "1.0.0.0",
        "parameters": {"workspaceId": text, "location": text, "clusterName": text, "actionGroupId": text},
        "resources": [{
            "type": "Microsoft.AlertsManagement/prometheusRuleGroups", "apiVersion": "2023-03-01",
            "name": "[concat('provdiag-', parameters('clusterName'))]", "location": "[parameters('location')]",
            "properties": {"scopes": ["[parameters('workspaceId')]"], "clusterName": "[parameters('clusterName')]", "interval": "PT1M", "rules": for_people},
        }],
    });
    let header = "# Generated from config/monitoring/rules.yaml.\n";
    for (path, content) in [
        (
            "config/components/monitoring/prometheus-rule.yaml",
            format!("{header}{}", serde_saphyr::to_string(&operator).unwrap()),
        ),
        ("config/monitoring/azure-rule-group.json", format!("{azure:#}\n")),
    ] {
        if std::env::var_os("PROVDIAG_RECORD").is_some() {
            std::fs::write(repository().join(path), &content).unwrap();
        }
        assert_eq!(read(path), content, "run this test with PROVDIAG_RECORD=1");
    }
}
