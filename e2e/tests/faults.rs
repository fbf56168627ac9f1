//! Things going wrong around the controller. After each, every stuck pod has its own right diagnosis and no other, and
//! their one cause has one incident.

use std::thread::sleep;
use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::{Value, json};

use crate::fault_proxy::FaultProxy;
use crate::harness::build::*;
use crate::harness::{Controller, Plane, equal, eventually, within};

const DIAGNOSES: &str = "/apis/provdiag.dev/v1alpha1/namespaces/shop/provisioningdiagnoses";

fn stuck(number: usize) -> Value {
    unschedulable(replica(&pod("web", "1").with_spec(json!({"nodeSelector": {"teir": "web"}})), "web", number))
}

fn plane_with(pods: usize) -> Plane {
    let plane = Plane::bare();
    plane.install_own_crd();
    plane.install_karpenter_crds();
    plane.create(&karpenter_cluster().into_iter().chain((0..pods).map(stuck)).collect::<Vec<_>>());
    plane
}

fn revoke_node_pools(plane: &Plane) {
    let revoke = r#"[{"op": "test", "path": "/rules/5/resources/0", "value": "nodepools"}, {"op": "remove", "path": "/rules/5/resources/0"}]"#;
    plane.kubectl(&["patch", "clusterrole", "provdiag", "--type=json", "-p", revoke]);
}

/// Also that the controller then comes to rest.
#[track_caller]
fn await_all_right(plane: &Plane, controller: &Controller) {
    within(150, || {
        let wanted: Vec<Value> = plane
            .list("/api/v1/pods?fieldSelector=spec.nodeName=")
            .iter()
            .map(|pod| json!([pod["metadata"]["uid"], "LabelNotDefined", "Derived"]))
            .collect();
        let told = |found: &Value| {
            json!([found["spec"]["podRef"]["uid"], found["status"]["reason"], found["status"]["confidence"]])
        };
        let (diagnoses, incidents, pods) = (plane.diagnoses(), plane.incidents(), wanted.len());
        equal(diagnoses.values().map(told).collect::<Vec<_>>(), wanted)?;

        let (of_cause, others): (Vec<&Value>, Vec<&Value>) =
            incidents.iter().partition(|own| own["spec"]["cause"] == "LabelNotDefined Label shop teir");
        let waits =
            |own: &&Value| if own["status"]["phase"] == "Open" { own["status"]["pods"].clone() } else { json!(0) };
        let counted: Vec<Value> = of_cause.iter().map(|own| json!([own["status"]["reason"], waits(own)])).collect();
        equal(counted, [json!(["LabelNotDefined", pods])])?;
        equal(others.iter().map(waits).find(|pods| *pods != 0), None)?;
        equal(diagnoses.values().all(|own| own["status"]["incident"] == of_cause[0]["metadata"]["name"]), true)?;
        let writes = controller.writes();
        sleep(Duration::from_secs(2));
        equal(controller.writes(), writes)
    });
}

/// Returns once the controller has diagnosed every pod.
fn behind_a_proxy(plane: &Plane) -> (FaultProxy, Controller) {
    let proxy = FaultProxy::start(plane);
    let controller = Controller::spawn(plane, &mut Controller::command(&proxy.kubeconfig));
    await_all_right(plane, &controller);
    (proxy, controller)
}

#[test]
fn the_standby_takes_over_from_a_killed_leader() {
    let plane = plane_with(5);
    let leader = Controller::start(&plane, &["--leader-elect"]);
    await_all_right(&plane, &leader);
    let stored = || (plane.diagnoses(), plane.incidents());
    let (standby, before) = (Controller::start(&plane, &["--leader-elect"]), stored());
    let counted = |controller: &Controller| controller.metric("provdiag_stuck_pods", &[]);
    assert_eq!((counted(&leader), counted(&standby)), (5.0, 0.0));
    assert_eq!(standby.metric("provdiag_queue_depth", &["write"]), 0.0, "a standby hoards no work");

    drop(leader);
    let killed = Instant::now();
    eventually(|| equal(counted(&standby), 5.0));
    println!("the standby took over in {:.1} s", killed.elapsed().as_secs_f64());
    assert_eq!((stored(), standby.writes()), (before, 0.0));
    plane.create(&[stuck(5)]);
    await_all_right(&plane, &standby);

    plane.api_server.as_ref().unwrap().signal("STOP");
    eventually(|| equal((counted(&standby), standby.metric("provdiag_leader", &[])), (0.0, 0.0)));
    plane.api_server.as_ref().unwrap().signal("CONT");
    eventually(|| equal(counted(&standby), 6.0));
    plane.delete(&stuck(0));
    await_all_right(&plane, &standby);
}

#[test]
fn a_kill_mid_write_meddling_a_corrupt_memory_and_a_gap_in_the_watch_are_all_repaired() {
    let mut plane = plane_with(20);
    let slow = Controller::start(&plane, &["--write-qps=2"]);
    eventually(|| equal(plane.diagnoses().is_empty(), false));
    drop(slow);
    assert!(plane.diagnoses().len() < 20);
    let memory = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "provdiag-memory", "namespace": "provdiag"}, "data": {"memory.json": "{\"ver"}});
    plane.request(Method::DELETE, &Plane::path_of(&memory), None).ok();
    plane.create(&[memory]);
    let controller = Controller::start(&plane, &[]);
    await_all_right(&plane, &controller);

    plane.request(Method::DELETE, &format!("{DIAGNOSES}/web-7d9f-0"), None).unwrap();
    plane.patch(&format!("{DIAGNOSES}/web-7d9f-1"), json!({"status": {"reason": "Edited"}}));
    plane.delete(&stuck(2));
    plane.create(&[stuck(2)]);
    let incident = format!("provisioningincident/{}", plane.incidents()[0]["metadata"]["name"].as_str().unwrap());
    plane.kubectl(&["patch", &incident, "--type=merge", "-p", r#"{"status": {"reason": "Edited", "pods": 1}}"#]);
    await_all_right(&plane, &controller);
    plane.kubectl(&["delete", "--wait=false", &incident]);
    await_all_right(&plane, &controller);

    // A restarted API server cannot resume the watch, so only a new list shows what went in the gap.
    controller.process.signal("STOP");
    plane.api_server = None;
    plane.start_api_server();
    (3..6).for_each(|number| plane.delete(&stuck(number)));
    plane.create(&[stuck(3)]);
    plane.api_server = None;
    plane.start_api_server();
    controller.process.signal("CONT");
    await_all_right(&plane, &controller);
}

#[test]
fn crds_may_arrive_late_and_an_unreadable_source_is_never_an_empty_one() {
    let plane = Plane::bare();
    plane.create(&[system_node(), stuck(0)]);
    let controller =
        Controller::spawn(&plane, &mut Controller::command(&plane.kubeconfig(crate::harness::CONTROLLER_USER, None)));
    sleep(Duration::from_secs(2));
    plane.install_own_crd();
    plane.install_karpenter_crds();
    plane.create(&[node_class("default"), node_pool("default", &[])]);
    await_all_right(&plane, &controller);
    eventually(|| equal(plane.diagnosis("web-7d9f-0").unwrap()["status"]["pool"].take(), "default"));
    drop(controller);

    revoke_node_pools(&plane);
    let blind = Controller::start(&plane, &[]);
    let status = eventually(|| {
        let status = plane.diagnosis("web-7d9f-0").unwrap()["status"].take();
        equal(&status["confidence"], "Suspected").map(|()| status.clone())
    });
    assert_ne!(status["reason"], "NoNodePools");
    assert!(blind.metrics().contains("provdiag_source_up{source=\"nodepools\"} 0"));
    plane.install_rbac();
    await_all_right(&plane, &blind);
}

#[test]
fn a_passing_refusal_rewrites_nothing_and_a_lasting_one_casts_doubt() {
    let plane = plane_with(3);
    let (proxy, controller) = behind_a_proxy(&plane);
    let writes = controller.writes();
    let refuse = || {
        revoke_node_pools(&plane);
        proxy.cut_open_connections();
        sleep(Duration::from_secs(3));
        eventually(|| equal(controller.metric("provdiag_source_up", &["nodepools"]), 0.0));
    };
    refuse();
    plane.install_rbac();
    eventually(|| equal(controller.metric("provdiag_source_up", &["nodepools"]), 1.0));
    await_all_right(&plane, &controller);
    assert_eq!(controller.writes(), writes);

    refuse();
    within(150, || equal(plane.diagnosis("web-7d9f-0").unwrap()["status"]["confidence"].take(), "Suspected"));
    plane.install_rbac();
    await_all_right(&plane, &controller);
}

#[test]
fn past_the_cap_a_storm_hides_no_one_and_a_hostile_pod_changes_no_answer() {
    let plane = plane_with(30);
    let controller = Controller::start(&plane, &["--max-diagnoses=10"]);
    eventually(|| equal(plane.diagnoses().len(), 10));
    let terms: Vec<Value> =
        (0..20_000).map(|term| json!({"matchExpressions": [one_of("k", &[&term.to_string()])]})).collect();
    let hostile = pod("hostile", "1e100").with(json!({"metadata": {"namespace": "default"}})).with_spec(json!({
        "schedulerName": "\u{1b}[2J\"\n".repeat(1000),
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}},
    }));
    let newcomers = [hostile, unschedulable(pod("other", "5000"))];
    plane.create(&newcomers);
    plane.await_reason("other", "PodTooLarge");
    eventually(|| equal((plane.diagnoses().len(), plane.diagnoses().contains_key("default/hostile")), (10, true)));
    assert!(plane.diagnoses().values().all(|diagnosis| diagnosis["status"].to_string().len() < 8192));
    assert_eq!(controller.metric("provdiag_stuck_pods", &["shop", "LabelNotDefined"]), 30.0);

    // Pods that had no room under the cap get theirs as others leave.
    let stored = plane.diagnoses();
    let (with, without): (Vec<usize>, Vec<usize>) =
        (0..30).partition(|number| stored.contains_key(&format!("shop/web-7d9f-{number}")));
    assert_eq!(with.len(), 8);
    with.iter().chain(&without[10..]).for_each(|number| plane.delete(&stuck(*number)));
    newcomers.iter().for_each(|pod| plane.delete(pod));
    await_all_right(&plane, &controller);
}

#[test]
fn a_tenants_huge_pods_made_up_events_and_anti_affinity_cost_little_and_change_no_answer() {
    let plane = plane_with(2);
    let before = Controller::start(&plane, &[]).process.memory("VmHWM");
    let in_default = |pod: Value| pod.with(json!({"metadata": {"namespace": "default"}}));
    let everyone = json!([{"topologyKey": "invented", "labelSelector": {}, "namespaceSelector": {}}]);
    let repelling = json!({"nodeName": "nowhere", "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": everyone}}});
    let mut huge = in_default(pod("huge", "1")).with_spec(repelling);
    huge["spec"]["containers"][0]["args"] = json!(["x".repeat(500_000)]);
    let huge: Vec<Value> = (0..100).map(|number| replica(&huge, "huge", number)).collect();
    let made_up = |number: usize| {
        let absent = in_default(pod(&format!("absent-{number}"), "1"));
        event(&absent, "karpenter", "FailedScheduling", &format!("{number} {}", "x".repeat(1000)), 0)
    };
    plane.create(&[huge, (0..600).map(made_up).collect(), vec![unschedulable(pod("plain", "1"))]].concat());

    let controller = Controller::start(&plane, &[]);
    plane.await_reason("plain", "ProvisionerSilent");
    let growth = controller.process.memory("VmHWM") - before;
    assert!(growth < 15.0, "50 MB of pods added {growth} MiB");
    plane.delete(&pod("plain", "1"));
    await_all_right(&plane, &controller);
}

#[test]
fn a_crd_that_lacks_a_field_causes_no_hot_loop() {
    let plane = plane_with(2);
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/chain";
    let removal = json!([{"op": "remove", "path": field}]).to_string();
    plane.kubectl(&["patch", "crd", "provisioningdiagnoses.provdiag.dev", "--type=json", "-p", &removal]);
    let controller = Controller::start(&plane, &[]);
    await_all_right(&plane, &controller);
    assert_eq!(plane.diagnosis("web-7d9f-0").unwrap()["status"]["chain"], Value::Null);
}

#[test]
fn a_run_of_429s_and_500s_causes_no_hot_loop_and_loses_nothing() {
    let plane = plane_with(3);
    let (proxy, controller) = behind_a_proxy(&plane);
    for (number, status) in [429, 500].into_iter().enumerate() {
        proxy.refuse_with(status);
        plane.delete(&stuck(number));
        plane.create(&[stuck(10 + number)]);
        sleep(Duration::from_secs(6));
        let refused = proxy.refuse_with(0);
        assert!((1..60).contains(&refused), "{refused} requests were answered with {status}");
        await_all_right(&plane, &controller);
    }
}

#[test]
fn connections_that_silently_hang_are_replaced() {
    let plane = plane_with(3);
    let (proxy, controller) = behind_a_proxy(&plane);
    proxy.hang_open_connections();
    plane.delete(&stuck(0));
    plane.create(&[stuck(3)]);
    within(240, || equal(plane.diagnosis("web-7d9f-3").is_some(), true));
    await_all_right(&plane, &controller);
}

#[test]
fn karpenters_crds_may_go_and_return_and_a_terminating_namespace_causes_no_hot_loop() {
    let plane = plane_with(2);
    let controller = Controller::start(&plane, &[]);
    await_all_right(&plane, &controller);
    plane.kubectl(&["delete", "crd", "nodepools.karpenter.sh", "aksnodeclasses.karpenter.azure.com"]);
    eventually(|| equal(plane.diagnosis("web-7d9f-0").unwrap()["status"]["pool"] == "default", false));
    plane.install_karpenter_crds();
    plane.create(&[node_class("default"), node_pool("default", &[])]);
    eventually(|| equal(plane.diagnosis("web-7d9f-0").unwrap()["status"]["pool"].take(), "default"));
    await_all_right(&plane, &controller);

    // The API server now refuses to create anything there.
    plane.delete(&namespace("shop"));
    sleep(Duration::from_secs(1));
    let before = controller.writes();
    plane.request(Method::DELETE, DIAGNOSES, None).unwrap();
    sleep(Duration::from_secs(6));
    assert!(controller.writes() - before < 12.0, "{} writes", controller.writes() - before);
    (0..2).for_each(|number| plane.delete(&stuck(number)));
    await_all_right(&plane, &controller);
}
