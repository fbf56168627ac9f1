//! The controller's incidents and Events, on a real API server.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{in_namespace, limited, stuck};
use crate::harness::build::*;
use crate::harness::{Controller, Plane, binary, equal, eventually, samples, within};
use crate::offline::{assert_has, run_command};

fn plane() -> Plane {
    let plane = Plane::bare();
    plane.install_own_crd();
    plane.install_karpenter_crds();
    plane.create(&[namespace("ads"), system_node(), node_class("default")]);
    plane
}

fn rows(plane: &Plane) -> Value {
    let row = |own: &Value| json!(["phase", "reason", "pods"].map(|part| &own["status"][part]));
    plane.incidents().iter().map(row).collect()
}

#[test]
fn one_edit_is_one_incident_across_namespaces_and_its_record_outlasts_the_pods() {
    let plane = plane();
    let label = |tier: &str| json!({"spec": {"template": {"metadata": {"labels": {"tier": tier}}}}});
    let pool = limited("100").with(label("web"));
    let old = json!({"phase": "Resolved", "reason": "SubnetFull", "resolvedAt": minutes_ago(8 * 24 * 60)});
    let old = json!({"apiVersion": "provdiag.dev/v1alpha1", "kind": "ProvisioningIncident", "metadata": {"name": "old"}, "spec": {"cause": "old"}, "status": old});
    plane.create(&[pool]);
    plane.kubectl(&["apply", "-f", plane.write("old.json", &old.to_string()).to_str().unwrap()]);
    let controller = Controller::start(&plane, &["--silent-after=1s"]);
    let edit = |tier| {
        plane.kubectl(&[
            "patch",
            "nodepool",
            "default",
            "--type=merge",
            "--field-manager=release",
            "-p",
            &label(tier).to_string(),
        ])
    };
    edit("frontend");
    let web = pod("web", "1").with_spec(json!({"nodeSelector": {"tier": "web"}}));
    let pods = [stuck(&web, 2), stuck(&in_namespace(web.clone(), "ads"), 3)].concat();
    plane.create(&pods);

    eventually(|| equal(rows(&plane), json!([["Open", "RequirementsConflict", 5]])));
    let open = plane.incidents().remove(0);
    let (name, change) = (open["metadata"]["name"].as_str().unwrap(), &open["status"]["changes"][0]);
    assert_eq!(
        ["field", "from", "to", "manager"].map(|part| &change[part]),
        ["labels.tier", "web", "frontend", "release"]
    );
    eventually(|| equal(plane.diagnosis("web-7d9f-0").unwrap_or_default()["status"]["incident"].take(), name));
    assert_eq!(controller.metric("provdiag_incident_pods", &[name]), 5.0);

    // With no Karpenter here, the pods then seem unserved until they go.
    edit("web");
    plane.await_reason("web-7d9f-0", "ProvisionerSilent");
    pods.iter().for_each(|pod| plane.delete(pod));
    within(120, || equal(rows(&plane), json!([["Resolved", "RequirementsConflict", 5]])));
    assert_eq!(controller.metric("provdiag_stuck_duration_seconds_count", &["RequirementsConflict"]), 5.0);
    assert_eq!(samples(&controller.metrics(), "provdiag_incident_pods", &[]), [0.0; 0]);
    let log = controller.process.log();
    let ended = log.lines().filter(|line| line.contains("diagnosis ended"));
    let reasons = ended.map(|line| serde_json::from_str::<Value>(line).unwrap()["status"]["reason"].take());
    assert_eq!(reasons.collect::<Vec<_>>(), ["RequirementsConflict"; 2]);

    let record = run_command(plane.command(binary()).args(["incidents", name, "-o", "markdown"]), b"").stdout;
    for fact in [
        "from web to frontend | release",
        "Deployment ads/web | 3",
        "from frontend to web, by release",
        "5 pods went without one",
    ] {
        assert_has(&record, fact);
    }
    assert_has(&run_command(plane.command(binary()).arg("incidents"), b"").stdout, "No pod is stuck");
}

#[test]
fn a_real_cause_reaches_every_workload_and_a_few_of_its_pods_after_an_ordinary_wait() {
    let plane = plane();
    let names: Vec<String> = (0..20).map(|number| format!("web{number}")).collect();
    plane.create(&[vec![limited("1000")], names.iter().flat_map(|name| stuck(&pod(name, "1"), 4)).collect()].concat());
    let _controller = Controller::start(&plane, &["--silent-after=1h"]);
    plane.await_reason("web19-7d9f-3", "NodeOnItsWay");
    assert_eq!(rows(&plane), json!([]));

    plane.patch(&Plane::path_of(&limited("0")), json!({"spec": {"limits": {"cpu": "0"}}}));
    let told = || {
        let mut counts: BTreeMap<String, usize> = BTreeMap::new();
        for event in plane.list("/api/v1/events?fieldSelector=reason=NodePoolLimitReached") {
            *counts.entry(event["involvedObject"]["kind"].as_str().unwrap().to_owned()).or_default() += 1;
        }
        json!(counts)
    };
    within(90, || equal(told(), json!({"Deployment": 20, "Pod": 60})));
    let event =
        plane.list("/api/v1/events?fieldSelector=reason=NodePoolLimitReached,involvedObject.kind=Pod").remove(0);
    let described =
        plane.kubectl(&["describe", "pod", "-n", "shop", event["involvedObject"]["name"].as_str().unwrap()]);
    assert_has(&described, "of its 0 cpu limit");
}

#[test]
fn without_its_crd_diagnoses_go_on_and_then_a_flood_crowds_no_one_out() {
    let plane = plane();
    plane.kubectl(&["delete", "crd", "provisioningincidents.provdiag.dev"]);
    let flood = (0..210).map(|number| unschedulable(in_namespace(pod(&format!("big-{number}"), "99"), "ads")));
    plane.create(&flood.chain([limited("100"), unschedulable(pod("web", "99"))]).collect::<Vec<_>>());
    let controller = Controller::start(&plane, &[]);
    assert_eq!(plane.await_reason("web", "PodTooLarge")["incident"], Value::Null);
    assert_has(&controller.process.log(), "they need the CRD provisioningincidents.provdiag.dev");
    assert_eq!(controller.metric("provdiag_source_up", &["provisioningincidents"]), 0.0);

    plane.install_own_crd();
    within(90, || {
        let ours = plane.incidents().into_iter().find(|own| own["status"]["subject"]["namespace"] == "shop");
        equal(
            ours.ok_or("shop has no incident")?["metadata"]["name"].take(),
            plane.diagnosis("web").unwrap()["status"]["incident"].take(),
        )
    });
    assert_eq!(samples(&controller.metrics(), "provdiag_incident_pods", &[]).len(), 200);
}
