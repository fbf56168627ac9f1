//! Plans on a real control plane: a zone's outage, and the controller's forecast.

use std::collections::BTreeMap;

use reqwest::Method;
use serde_json::{Value, json};

use super::{limited, one_size, web};
use crate::harness::build::*;
use crate::harness::{Controller, Plane, binary, equal, eventually, samples, within};
use crate::offline::run_command;

/// The pods of each app that have a node and are not leaving it, once the scheduler has seen all `total` pods.
fn settled(plane: &Plane, total: usize) -> BTreeMap<String, u64> {
    within(120, || {
        let mut pods = plane.list("/api/v1/namespaces/shop/pods");
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null() && pod["status"]["conditions"].is_array());
        equal(pods.len(), total)?;
        let bound = pods.iter().filter(|pod| pod["spec"]["nodeName"].is_string());
        Ok(by_app(bound.map(|pod| (&pod["metadata"]["labels"]["app"], 1))))
    })
}

/// `bulk-a` and `bulk-b` race for the same room, so only their sum can be foretold.
fn by_app<'a>(counts: impl Iterator<Item = (&'a Value, u64)>) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    for (app, count) in counts {
        *sums.entry(app.as_str().unwrap().split('-').next().unwrap().to_owned()).or_default() += count;
    }
    sums
}

#[test]
fn after_a_zones_outage_the_scheduler_places_what_was_foretold() {
    let mut plane = Plane::start();
    plane.start_workload_controllers();
    let nodes: Vec<Value> = (0..6).map(|number| node("user", 1 + number % 3, number)).collect();
    let spreading = |app: &str, change: Value| {
        let rule = spread(app, 1)["topologySpreadConstraints"][0].take().with(change);
        deployment(&pod(app, "10m").with_spec(json!({"topologySpreadConstraints": [rule]})), 9)
    };
    let apart = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "apart"}}}]);
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}});
    plane.create(&nodes);
    plane.create(&[
        spreading("strict", json!({})),
        spreading("honours", json!({"nodeTaintsPolicy": "Honor"})),
        spreading("soft", json!({"whenUnsatisfiable": "ScheduleAnyway", "minDomains": null})),
        deployment(&pod("apart", "10m").with_spec(apart), 5),
        deployment(&pod("bulk-a", "1"), 8),
        deployment(&pod("bulk-b", "1"), 8),
    ]);
    eventually(|| equal(settled(&plane, 48).values().sum::<u64>(), 48));

    let provdiag = |args: &[&str]| run_command(plane.command(binary()).args(args).args(["--without-zone", "2"]), b"");
    let answer = provdiag(&["capacity", "-A", "-o", "json"]).json();
    let workloads = answer["workloads"].as_array().unwrap();
    let foretold = by_app(workloads.iter().map(|own| (&own["name"], own["reachable"].as_u64().unwrap())));
    assert_eq!(json!(foretold), json!({"strict": 6, "honours": 9, "soft": 9, "apart": 4, "bulk": 12}));
    assert_eq!(provdiag(&["check"]).code, 1);

    // As the node lifecycle controller does it. With no kubelet to answer, the evicted pods never go.
    let lost: Vec<&Value> = nodes.iter().filter(|node| node["metadata"]["labels"][ZONE] == "eastus-2").collect();
    for node in &lost {
        let taints = ["NoSchedule", "NoExecute"]
            .map(|effect| json!({"key": "node.kubernetes.io/unreachable", "effect": effect}));
        plane.patch(&Plane::path_of(node), json!({"spec": {"taints": taints}}));
    }
    let is_lost = |pod: &&Value| lost.iter().any(|node| node["metadata"]["name"] == pod["spec"]["nodeName"]);
    for pod in plane.list("/api/v1/namespaces/shop/pods").iter().filter(is_lost) {
        let name = pod["metadata"]["name"].as_str().unwrap();
        plane.request(Method::DELETE, &format!("/api/v1/namespaces/shop/pods/{name}"), None).unwrap();
    }
    eventually(|| equal(&settled(&plane, 48), &foretold));
}

#[test]
fn the_forecast_follows_the_cluster_and_its_missing_right_costs_no_diagnosis() {
    let plane = Plane::bare();
    plane.install_own_crd();
    plane.install_karpenter_crds();
    let (pool, scaler) = (limited(one_size(), 20), pod_autoscaler(&web(0), 50));
    let stuck = unschedulable(pod("typo", "1").with_spec(json!({"nodeSelector": {"teir": "web"}})));
    plane.create(&[system_node(), node_class("default"), pool.clone(), web(0), scaler.clone(), stuck]);
    let forecast = |controller: &Controller| {
        let metrics = controller.metrics();
        let of =
            |name| samples(&metrics, &format!("provdiag_workload_{name}_replicas"), &["shop", "Deployment", "web"]);
        ["reachable", "wanted"].map(of).concat()
    };

    let controller = Controller::start(&plane, &[]);
    eventually(|| equal(forecast(&controller), [15.0, 50.0]));
    plane.patch(&Plane::path_of(&pool), json!({"spec": {"limits": {"cpu": "40"}}}));
    within(120, || equal(forecast(&controller), [30.0, 50.0]));
    plane.delete(&scaler);
    within(120, || equal(forecast(&controller), [0.0; 0]));
    let with_the_right = plane.await_reason("typo", "LabelNotDefined");
    drop(controller);

    plane.create(&[scaler]);
    let path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/provdiag";
    let mut rules = plane.request(Method::GET, path, None).unwrap()["rules"].take();
    rules.as_array_mut().unwrap().retain(|rule| rule["apiGroups"][0] != "autoscaling");
    plane.patch(path, json!({"rules": rules}));
    plane.kubectl(&["delete", "provisioningdiagnoses", "-A", "--all"]);
    let controller = Controller::start(&plane, &[]);
    let without = plane.await_reason("typo", "LabelNotDefined");
    assert_eq!(
        ["confidence", "unknowns"].map(|it| &without[it]),
        ["confidence", "unknowns"].map(|it| &with_the_right[it])
    );
    assert_eq!(controller.metric("provdiag_source_up", &["horizontalpodautoscalers"]), 0.0);
    assert_eq!(forecast(&controller), [0.0; 0]);
}
