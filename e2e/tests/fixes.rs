//! The order of fixes, their size and price, and the safeguards that they keep.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::build::*;
use crate::harness::{Controller, Plane, equal, eventually};
use crate::offline::{assert_has, diagnose, list, run};

fn waiting(workload: &str, cpu: &str, count: usize, spec: Value) -> Vec<Value> {
    (0..count)
        .map(|number| unschedulable(replica(&pod(workload, cpu), workload, number)).with_spec(spec.clone()))
        .collect()
}

fn pool_of(size: &str) -> Value {
    node_pool("default", &[sizes(&[size])])
}

fn full_pool() -> Value {
    pool_of("Standard_D4s_v5").with_spec(json!({"limits": {"cpu": "0"}}))
}

fn fixes(pool: Value, more: &[Value]) -> Value {
    let all = list(&[&[system_node(), node_class("default"), pool], more].concat());
    run(&["explain", "-A", "-f", "-", "-o", "json"], &all).json()["items"][0]["status"]["fixes"].take()
}

fn karpenters_node() -> Value {
    let labels = json!({"kubernetes.azure.com/agentpool": null, "karpenter.sh/nodepool": "default", "karpenter.sh/capacity-type": "on-demand"});
    node("default", 1, 0).with(json!({"metadata": {"labels": labels}}))
}

fn running_on(node: &Value, pod: Value) -> Value {
    pod.with_spec(json!({"nodeName": node["metadata"]["name"]}))
}

#[test]
fn a_fix_grows_in_every_diagnosis_and_in_the_incident_as_more_pods_come() {
    let plane = Plane::bare();
    plane.install_own_crd();
    plane.install_karpenter_crds();
    plane.create(&[system_node(), node_class("default"), full_pool()]);
    let _controller = Controller::start(&plane, &[]);
    let first_fixes = || -> BTreeSet<String> {
        let all = plane.diagnoses().into_values().chain(plane.incidents());
        all.map(|own| own["status"]["fixes"][0].to_string()).collect()
    };
    for (workload, count, pods, cost) in [("web", 2, 2, "0.384"), ("api", 3, 5, "0.96")] {
        plane.create(&waiting(workload, "3", count, json!({})));
        eventually(|| {
            let all = first_fixes();
            equal((all.len(), plane.diagnoses().len(), plane.incidents().len()), (1, pods, 1))?;
            let fix: Value = serde_json::from_str(all.first().unwrap()).unwrap();
            equal(json!([fix["pods"]["placed"], fix["hourlyCost"], fix["verified"]]), json!([pods, cost, true]))?;
            equal(
                fix["summary"].as_str().unwrap(),
                format!("In NodePool \"default\", raise the cpu limit to {}", 4 * pods),
            )
        });
    }
}

#[test]
fn the_fix_for_one_workload_is_sized_for_those_that_were_not_asked_about() {
    let pods = [waiting("web", "3", 2, json!({})), waiting("api", "3", 3, json!({}))].concat();
    let all = list(&[&[system_node(), node_class("default"), full_pool()], &pods[..]].concat());
    let answer = run(&["explain", "deploy/web", "-f", "-", "-o", "json"], &all).json();
    assert_eq!(answer["items"][0]["status"]["fixes"][0]["pods"], json!({"placed": 5, "waiting": 5}));
}

#[test]
fn a_limit_with_a_quota_behind_it_is_not_verified_and_names_the_quota() {
    let usage = json!({"name": {"value": "standardDSv5Family"}, "currentValue": 0, "limit": 8, "unit": "Count"});
    let fix = fixes(full_pool(), &[waiting("web", "3", 5, json!({})), vec![usage]].concat())[0].take();
    assert_eq!(json!([fix["verified"], fix["pods"]]), json!([false, {"placed": 2, "waiting": 5}]));
    assert_has(&fix["summary"], "to place 5, also raise quota standardDSv5Family by 12 vCPUs, to 20");
}

#[test]
fn whoever_would_put_the_value_back_is_named_with_the_lines_to_commit() {
    let helm = json!({"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": {"meta.helm.sh/release-name": "pools"}});
    let argo = helm
        .clone()
        .with(json!({"annotations": {"argocd.argoproj.io/tracking-id": "infra:karpenter.sh/NodePool:/default"}}));
    let flux = json!({"labels": {"kustomize.toolkit.fluxcd.io/name": "platform"}});
    for (metadata, tool, name) in [(helm, "Helm", "pools"), (argo, "Argo CD", "infra"), (flux, "Flux", "platform")] {
        let all = fixes(full_pool().with(json!({"metadata": metadata})), &waiting("web", "3", 1, json!({})));
        assert_eq!(all[0]["managedBy"], json!({"tool": tool, "name": name}));
        assert_eq!(all[0]["yaml"], "spec:\n  limits:\n    cpu: \"4\"\n");
        assert_has(&all[0]["caution"], name);
        assert_eq!(all.as_array().unwrap().len(), 1, "advice repeats the patch: {all}");
    }
}

#[test]
fn no_fix_drops_what_a_pod_needs_in_order_to_run() {
    for (key, value) in [
        ("kubernetes.io/os", "windows"),
        ("kubernetes.io/arch", "arm64"),
        ("karpenter.azure.com/sku-gpu-name", "T4"),
        ("karpenter.azure.com/sku-family", "L"),
        ("kubernetes.azure.com/fips_enabled", "true"),
    ] {
        let pool = node_pool("default", &[family("D"), one_of("kubernetes.io/os", &["linux"])]);
        let all = fixes(pool, &waiting("web", "1", 1, json!({"nodeSelector": {key: value}}))).to_string();
        assert!(!all.contains("/nodeSelector") && !all.contains("/requirements/"), "{key}: {all}");
    }
}

#[test]
fn another_teams_taint_is_not_tolerated_and_a_workload_of_aks_is_not_edited() {
    let tainted =
        pool_of("Standard_D4s_v5").with_spec(json!({"template": {"spec": {"taints": [taint("team", "pay")]}}}));
    let all = fixes(tainted, &waiting("web", "1", 1, json!({})));
    assert_has(&all[0]["summary"], "without taints");
    assert!(!all.to_string().contains("/tolerations"), "{all}");

    let managed = deployment(&pod("web", "500"), 1)
        .with(json!({"metadata": {"labels": {"kubernetes.azure.com/managedby": "aks"}}}));
    let all = fixes(pool_of("Standard_D4s_v5"), &[waiting("web", "500", 1, json!({})), vec![managed]].concat());
    assert!(all.as_array().unwrap().iter().all(|fix| fix["patch"].is_null()), "{all}");
}

#[test]
fn a_new_size_is_like_the_pools_own_or_none_is_offered() {
    let first = |size: &str, cpu: &str| fixes(pool_of(size), &waiting("web", cpu, 1, json!({})))[0].take();
    let size = first("Standard_D4ds_v5", "6")["nodes"][0]["size"].take();
    assert!(regex::Regex::new(r"^Standard_[A-Z]8[^p]*d").unwrap().is_match(size.as_str().unwrap()), "{size}");
    assert_has(&first("Standard_D4ds_v5", "60")["summary"], "Decide whether the pod needs more than");
}

#[test]
fn a_request_in_the_wrong_unit_is_mended_where_it_was_made() {
    let asking = |requests: Value| json!({"containers": containers(requests)});
    let memory = waiting("web", "1", 1, asking(json!({"cpu": "1", "memory": "512Gi"})));
    assert_has(&fixes(pool_of("Standard_D4s_v5"), &memory)[0]["patch"], "512Mi");

    let agent =
        deployment(&pod("agent", "1").with_spec(asking(json!({"cpu": "200"}))), 1).with(json!({"kind": "DaemonSet"}));
    let fix = fixes(pool_of("Standard_D4s_v5"), &[waiting("web", "1", 1, json!({})), vec![agent]].concat())[0].take();
    assert_eq!(json!([fix["target"]["kind"], fix["verified"]]), json!(["DaemonSet", true]));
    assert_has(&fix["patch"], "200m");
}

#[test]
fn an_edit_to_a_class_says_how_many_nodes_it_replaces() {
    let large = waiting("web", "1", 1, json!({"containers": containers(json!({"ephemeral-storage": "200Gi"}))}));
    let fix = fixes(pool_of("Standard_D4s_v5"), &[large, vec![karpenters_node()]].concat())[0].take();
    assert_eq!(json!([fix["target"]["kind"], fix["replacesNodes"]]), json!(["AKSNodeClass", 1]));
}

#[test]
fn a_rollout_that_only_lacks_room_for_its_surge_is_told_so() {
    let nodes = [node("apps", 1, 0), node("apps", 1, 1)];
    let old = |number: usize| {
        let pod = replica(&pod("web", "3"), "web", 7 + number)
            .with(json!({"metadata": {"labels": {"pod-template-hash": "old"}}}));
        running_on(&nodes[number], pod)
    };
    let first = |replicas: u32| {
        let workload = vec![old(0), old(1), deployment(&pod("web", "3"), replicas)];
        diagnose(&[nodes.to_vec(), workload, waiting("web", "3", 1, json!({}))].concat())["fixes"][0]["summary"].take()
    };
    assert_has(&first(2), "maxSurge");
    assert_has(&first(3), "Scale agent pool");
}

#[test]
fn a_policy_that_names_a_setting_of_the_class_is_answered_there() {
    let message = "RequestDisallowedByPolicy: Resource 'aks-node' was disallowed by policy. Reasons: 'VMs must have encryption at host.'.";
    let more = [waiting("web", "1", 1, json!({})), vec![refused_claim("default-abcde", message)]].concat();
    assert_has(&fixes(pool_of("Standard_D4s_v5"), &more)[0]["summary"], "security.encryptionAtHost in AKSNodeClass");
}
