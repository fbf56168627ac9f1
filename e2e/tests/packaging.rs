//! The manifests, the chart and the forms of the alerts.

use std::collections::BTreeMap;
use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};

use crate::docs::read;
use crate::harness::build::{With, namespace, pod, system_node};
use crate::harness::{
    CONTROLLER_USER, Controller, Plane, binary, equal, eventually, output_of, repository, samples, tool,
};
use crate::offline::{Ran, assert_has, run_command};

const DEPLOYMENT: &str = r#""apps/v1" "Deployment" "provdiag""#;
const RELEASED_CHART: &str = "e2e/fixtures/stored/0.1.0/chart";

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
    let automatic = " --set aksAutomatic.enabled=true";
    for (overlay, values) in
        [("config/default", ""), ("config/automatic", automatic), ("e2e/fixtures/overlay", everything)]
    {
        let plain = rendered("kustomize", &format!("build {overlay}"));
        let chart = rendered("helm", &format!("template provdiag config/chart -n provdiag --include-crds{values}"));
        assert_eq!(plain.keys().collect::<Vec<_>>(), chart.keys().collect::<Vec<_>>());
        plain.iter().for_each(|(key, object)| assert_eq!(*object, chart[key]));
        assert!(plain.values().all(|object| object["metadata"]["namespace"] != "kube-system"));
        let image = &plain[DEPLOYMENT]["spec"]["template"]["spec"]["containers"][0]["image"];
        assert_eq!(*image, concat!("provdiag:", env!("CARGO_PKG_VERSION")));
    }
}

#[test]
fn the_charts_values_reach_the_pod() {
    let pod_with = |flags: &str| {
        rendered("helm", &format!("template provdiag config/chart {flags}"))[DEPLOYMENT]["spec"]["template"].clone()
    };
    let own = json!({"key": "team", "operator": "Exists"});
    let values = json!({
        "tolerations": [{"key": "CriticalAddonsOnly", "operator": "Exists"}, own], "priorityClassName": "high",
        "imagePullSecrets": [{"name": "registry"}], "podAnnotations": {"karpenter.sh/do-not-disrupt": true, "note": "a: \"b\""},
        "extraVolumes": [{"name": "azure", "configMap": {"name": "azure"}}], "extraVolumeMounts": [{"name": "azure", "mountPath": "/azure"}],
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, values.to_string()).unwrap();
    let from_file = format!("-f {}", file.path().display());

    let pod = pod_with(&from_file);
    for name in ["tolerations", "priorityClassName", "imagePullSecrets"] {
        assert_eq!(pod["spec"][name], values[name]);
    }
    assert_eq!(pod["metadata"]["annotations"], json!({"karpenter.sh/do-not-disrupt": "true", "note": "a: \"b\""}));
    assert_eq!(pod["spec"]["volumes"], values["extraVolumes"]);
    assert_eq!(pod["spec"]["containers"][0]["volumeMounts"], values["extraVolumeMounts"]);
    assert_eq!(pod_with(&format!("{from_file} --set aksAutomatic.enabled=true"))["spec"]["tolerations"], json!([own]));
    for none in ["--set tolerations=null,priorityClassName=null", r#"--set-json tolerations=[],priorityClassName="""#] {
        let spec = &pod_with(none)["spec"];
        assert_eq!([&spec["tolerations"], &spec["priorityClassName"]], [&Value::Null; 2], "{none}");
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
    assert_eq!(answer("watch configmaps/cluster-autoscaler-status -n kube-system"), "yes\n");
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

pub fn plane_without_provdiag() -> Plane {
    let plane = Plane::bare();
    succeed(&plane, "kubectl delete -f config/base/rbac.yaml");
    plane
}

/// Runs a line of `helm` or `kubectl` in the repository.
pub fn attempt(plane: &Plane, line: &str) -> Ran {
    let (program, args) = line.split_once(' ').unwrap();
    let program = tool(if program == "helm" { "packaging" } else { "kubernetes" }, program);
    run_command(plane.command(program).current_dir(repository()).args(args.split(' ')), b"")
}

#[track_caller]
pub fn succeed(plane: &Plane, line: &str) -> String {
    let ran = attempt(plane, line);
    assert_eq!(ran.code, 0, "{line}: {}", ran.stderr);
    ran.stdout
}

fn deployed_pod(plane: &Plane, namespace: &str) -> Value {
    let path = format!("/apis/apps/v1/namespaces/{namespace}/deployments/provdiag");
    plane.request(Method::GET, &path, None).unwrap()["spec"]["template"]["spec"].take()
}

/// No kubelet runs the pods, so the test runs their command, with their account's token.
pub fn run_as_deployed(plane: &Plane, namespace: &str) -> Controller {
    let args = deployed_pod(plane, namespace)["containers"][0]["args"].take();
    let mut command = Command::new(binary());
    command.args(args.as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()));
    command.env("PROVDIAG_CONTROLLER_NAMESPACE", namespace).env("PROVDIAG_PENDING_AFTER", "1s");
    Controller::spawn(plane, command.env("KUBECONFIG", plane.account_kubeconfig(namespace))).ready()
}

#[track_caller]
fn assert_reads_everything_with_nothing_in_kube_system(plane: &Plane, controller: &Controller) {
    assert!(!succeed(plane, "kubectl -n kube-system get roles,rolebindings").contains("provdiag"));
    let sources_up = |labels: &[&str]| samples(&controller.metrics(), "provdiag_source_up", labels);
    eventually(|| equal(sources_up(&["cluster-autoscaler-status"]), [1.0]));
    eventually(|| equal(sources_up(&[]).contains(&0.0), false).map_err(|_| controller.metrics()));
}

#[test]
fn the_released_chart_upgrades_in_any_namespace_and_uninstalls() {
    let mut plane = plane_without_provdiag();
    plane.start_scheduler();
    plane.start_workload_controllers();
    let restricted = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    plane.create(&[namespace("ops").with(restricted), system_node(), pod("web", "1")]);
    let helm = |args: &str| succeed(&plane, &format!("helm -n ops {args}"));

    plane.install_crds(&repository().join("e2e/fixtures/stored/0.1.0/crd.yaml"));
    helm(&format!("install provdiag {RELEASED_CHART} --set extraArgs={{--pending-after=2s}}"));
    let on_system_node = "/api/v1/namespaces/ops/pods?fieldSelector=spec.nodeName=aks-system-z1-0";
    eventually(|| equal(plane.list(on_system_node).len(), 2));
    let controller = run_as_deployed(&plane, "ops");
    plane.await_reason("web", "TaintNotTolerated");
    eventually(|| equal(controller.metric("provdiag_writes_total", &["memory", "ok"]) > 0.0, true));
    let (stored, before) = (plane.diagnosis("web").unwrap()["metadata"]["uid"].take(), deployed_pod(&plane, "ops"));
    controller.process.signal("TERM");

    plane.install_own_crd();
    for values in ["--reuse-values", "--set extraArgs={--pending-after=2s}"] {
        helm(&format!("upgrade provdiag config/chart {values}"));
        for field in ["tolerations", "priorityClassName", "affinity"] {
            assert_eq!(deployed_pod(&plane, "ops")[field], before[field], "{values}");
        }
    }
    let upgraded = run_as_deployed(&plane, "ops");
    plane.create(&[pod("cart", "1")]);
    plane.await_reason("cart", "TaintNotTolerated");
    assert_eq!(plane.diagnosis("web").unwrap()["metadata"]["uid"], stored);
    assert_reads_everything_with_nothing_in_kube_system(&plane, &upgraded);

    helm("uninstall provdiag");
    succeed(&plane, "kubectl delete -f crds");
    eventually(|| equal(leftovers(&plane), [""; 0]));
}

#[test]
fn the_released_kustomization_upgrades_by_the_documented_steps() {
    let plane = plane_without_provdiag();
    // The released chart and kustomization held the same objects.
    let released = succeed(&plane, &format!("helm template provdiag {RELEASED_CHART} -n provdiag"));
    plane.kubectl(&["apply", "-f", plane.write("released.yaml", &released).to_str().unwrap()]);
    succeed(&plane, "kubectl apply -f e2e/fixtures/stored/0.1.0/crd.yaml");

    for step in [
        "kubectl apply -f crds",
        "kubectl apply -k config/default",
        "kubectl -n kube-system delete role,rolebinding provdiag-autoscaler-status --ignore-not-found",
    ] {
        assert_has(&read("docs/install.md"), step);
        succeed(&plane, step);
    }
    assert_reads_everything_with_nothing_in_kube_system(&plane, &run_as_deployed(&plane, "provdiag"));
    succeed(&plane, "kubectl delete --wait=false -k config/default");
    eventually(|| equal(leftovers(&plane), [""; 0]));
}

/// Azure has no `keep_firing_for`, and no `query` in templates.
fn azure_rule(rule: &Value) -> Value {
    let duration = |field: &str| format!("PT{}", rule[field].as_str().unwrap_or("1m").to_uppercase());
    // The action group pages, so it is not told of what can wait.
    let paged = json!([{"actionGroupId": "[parameters('actionGroupId')]"}]);
    let (severity, actions) = match rule["labels"]["severity"].as_str() {
        Some("critical") => (1, paged),
        Some("info") => (3, json!([])),
        _ => (2, paged),
    };
    json!({
        "alert": rule["alert"], "expression": rule["expr"], "for": duration("for"), "labels": rule["labels"],
        "annotations": rule["annotations"].clone().with(json!({"cause": null})),
        "severity": severity,
        "resolveConfiguration": {"autoResolved": true, "timeToResolve": duration("keep_firing_for")},
        "actions": actions,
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
    let text = |meaning: &str| json!({"type": "string", "metadata": {"description": meaning}});
    let parameters = json!({
        "workspaceId": text("The resource id of the Azure Monitor workspace"),
        "location": text("The workspace's region, which may differ from the cluster's"),
        "clusterName": text("The cluster's value of the label cluster"),
        "clusterId": text("The resource id of the cluster, under which Azure then lists the alerts").with(json!({"defaultValue": ""})),
        "actionGroupId": text("The resource id of the action group that is told"),
    });
    let (workspace, cluster) = ("parameters('workspaceId')", "parameters('clusterId')");
    let scopes = format!("[if(empty({cluster}), createArray({workspace}), createArray({workspace}, {cluster}))]");
    let azure = json!({
        "$schema": "https://schema.management.azure.com/schemas/2019-04-01/deploymentTemplate.json#",
        "contentVersion": "1.0.0.0",
        "parameters": parameters,
        "resources": [{
            "type": "Microsoft.AlertsManagement/prometheusRuleGroups", "apiVersion": "2023-03-01",
            "name": "[concat('provdiag-', parameters('clusterName'))]", "location": "[parameters('location')]",
            "properties": {"scopes": scopes, "clusterName": "[parameters('clusterName')]", "interval": "PT1M", "rules": for_people},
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
