//! The controller against a real API server and scheduler.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::harness::build::*;
use crate::harness::{Controller, Plane, TENANT_USER, binary, equal, eventually, output_of, samples};
use crate::offline::{assert_has, run, run_command};

#[test]
fn a_diagnosis_appears_follows_the_pool_and_goes_with_its_series() {
    let plane = Plane::start();
    plane.create(&karpenter_cluster());
    let mut controller = Controller::start(&plane, &[]);
    let web = plane.create(&[pod("web", "3").with_spec(json!({"nodeSelector": {"team": "web"}}))]);
    let first = plane.await_reason("web", "LabelNotDefined");

    let stored = plane.diagnosis("web").unwrap();
    assert_eq!(stored["metadata"]["ownerReferences"][0]["uid"], web["metadata"]["uid"]);
    assert_eq!(stored["metadata"]["labels"], json!({"velero.io/exclude-from-backup": "true"}));
    let table = plane.kubectl(&[
        "get",
        "pdiag",
        "-A",
        "--field-selector",
        "status.reason=LabelNotDefined,spec.workload.name=web",
    ]);
    assert_has(
        &table.split_whitespace().collect::<Vec<_>>().join(" "),
        "STATE REASON POOL PENDING SUMMARY shop web Blocked LabelNotDefined default",
    );
    assert_eq!(
        controller.metric("provdiag_stuck_pods", &["shop", "LabelNotDefined", "Workload", "Blocked", "default"]),
        1.0
    );
    assert_eq!(controller.metric("provdiag_workload_stuck_pods", &["Pod", "web"]), 1.0);

    sleep(Duration::from_secs(5));
    assert_eq!(
        (controller.writes(), plane.diagnosis("web").unwrap()),
        (2.0, stored),
        "the diagnosis and its incident are written once, and nothing while nothing changes"
    );

    plane.patch(
        &Plane::path_of(&node_pool("default", &[])),
        json!({"spec": {"limits": {"cpu": "2"}, "template": {"metadata": {"labels": {"team": "web"}}}}}),
    );
    let second = plane.await_reason("web", "NodePoolLimitReached");
    let changed_at =
        |status: &serde_json::Value, index: usize| status["conditions"][index]["lastTransitionTime"].clone();
    assert_eq!(changed_at(&first, 1), changed_at(&second, 1), "PodEligible stayed True");
    assert_ne!(changed_at(&first, 3), changed_at(&second, 3), "PoolMatched turned True");

    plane.create(&[node("apps", 1, 0).with(json!({"metadata": {"labels": {"team": "web"}}}))]);
    plane.await_no_diagnosis();
    let metrics = controller.metrics();
    assert!(!metrics.contains("\"web\"") && !metrics.contains("provdiag_stuck_pods{"), "{metrics}");
    assert_eq!(
        samples(&metrics, "provdiag_stuck_duration_seconds_count", &["NodePoolLimitReached", "scheduled"]),
        [1.0]
    );

    eventually(|| equal(plane.kubectl(&["-n", "shop", "describe", "pod", "web"]).contains("NoLongerStuck"), true));
    let history: Vec<serde_json::Value> =
        controller.process.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let told =
        |message: &str| history.iter().find(|record| record["message"] == message).unwrap()["status"]["reason"].clone();
    assert_eq!([told("diagnosis opened"), told("diagnosis changed")], ["LabelNotDefined", "NodePoolLimitReached"]);
    assert!(told("diagnosis ended").is_string());
    controller.process.signal("TERM");
    assert!(controller.process.child.wait().unwrap().success());
}

#[test]
fn a_quota_failure_outlives_its_claim_its_events_and_the_controller() {
    let plane = Plane::start();
    plane.create(&[
        system_node(),
        node_class("default"),
        node_pool("default", &[sizes(&["Standard_D8s_v5"])]),
        replica(&pod("web", "4"), "web", 0),
    ]);
    let controller = Controller::start(&plane, &[]);
    plane.await_reason("web-7d9f-0", "NodeOnItsWay");
    let claim = plane.create(&[refused_claim("default-x7k2p", &quota_message("Standard_D8s_v5"))]);
    let echo = plane.create(&[event(
        &claim,
        "karpenter",
        "InsufficientCapacityError",
        "all requested instance types were unavailable during launch",
        0,
    )]);
    plane.await_reason("web-7d9f-0", "QuotaExceeded");
    assert_eq!(controller.metric("provdiag_launch_failures_total", &["default", "QuotaExceeded"]), 1.0);
    let since = controller.metric("provdiag_workload_stuck_since_timestamp_seconds", &["Deployment", "web"]);

    plane.delete(&claim);
    plane.delete(&echo);
    plane.delete(&replica(&pod("web", "4"), "web", 0));
    plane.create(&[replica(&pod("web", "4"), "web", 1)]);
    assert_eq!(plane.await_reason("web-7d9f-1", "QuotaExceeded")["confidence"], "Confirmed");
    eventually(|| {
        equal(
            plane
                .request(reqwest::Method::GET, "/api/v1/namespaces/provdiag/configmaps/provdiag-memory", None)?
                .to_string()
                .contains("default-x7k2p"),
            true,
        )
    });
    sleep(Duration::from_secs(3));
    drop(controller);

    let restarted = Controller::start(&plane, &[]);
    sleep(Duration::from_secs(2));
    assert_eq!(restarted.metric("provdiag_stuck_pods", &["QuotaExceeded"]), 1.0);
    assert_eq!(restarted.metric("provdiag_workload_stuck_since_timestamp_seconds", &["Deployment", "web"]), since);
    assert_eq!(restarted.writes(), 0.0, "nothing is written after a restart with nothing changed");

    // `explain` and `snapshot` read the same memory.
    let now = minutes_ago(-1);
    let live = output_of(plane.command(binary()).args(["explain", "-A", "-o", "json", "--now", &now]));
    assert_has(&live, "QuotaExceeded");
    let snapshot = output_of(plane.command(binary()).args(["snapshot", "--now", &now]));
    assert_eq!(run(&["explain", "-f", "-", "-o", "json"], snapshot.as_bytes()).stdout, live);
}

#[test]
fn the_clock_restarts_when_gates_lift_and_an_emptied_pool_keeps_its_shape() {
    let plane = Plane::start();
    let gpu = node("gpu", 1, 0)
        .with(json!({"metadata": {"labels": {"kind": "gpu"}}, "spec": {"taints": [taint("sku", "gpu")]}}));
    plane.create(&[system_node(), gpu.clone(), autoscaler_status(&[group("gpu", 0, 3, json!({}))], 0)]);
    let controller = Controller::start(&plane, &[]);
    let gated = plane.create(&[pod("train", "1")
        .with_spec(json!({"nodeSelector": {"kind": "gpu"}, "schedulingGates": [{"name": "example.com/queue"}]}))]);
    let held = plane.await_reason("train", "SchedulingGated");
    assert_eq!(controller.metric("provdiag_workload_stuck_pods", &[]), 0.0);

    plane.delete(&gpu);
    plane.patch(&Plane::path_of(&gated), json!({"spec": {"schedulingGates": null}}));
    let status = plane.await_reason("train", "TaintNotTolerated");
    assert_eq!(status["pool"], "gpu");
    assert!(status["pendingSince"].as_str() > held["pendingSince"].as_str());
    sleep(Duration::from_secs(3));
    drop(controller);
    let restarted = Controller::start(&plane, &[]);
    sleep(Duration::from_secs(2));
    assert_eq!((restarted.writes(), plane.diagnosis("train").unwrap()["status"].take()), (0.0, status));
}

#[test]
fn explain_names_a_missing_right_or_falls_back_on_stored_diagnoses() {
    let mut plane = Plane::start();
    plane.start_workload_controllers();
    plane.create(&[karpenter_cluster(), vec![deployment(&pod("web", "500"), 2)]].concat());
    let as_tenant = || {
        run_command(
            plane
                .command(binary())
                .args(["explain", "deploy/web", "-n", "shop", "--kubeconfig"])
                .arg(plane.kubeconfig(TENANT_USER, None)),
            b"",
        )
    };
    let refused = as_tenant();
    assert_eq!(refused.code, 2);
    assert_has(&refused.stderr, "cannot list resource");

    let _controller = Controller::start(&plane, &[]);
    eventually(|| equal(plane.diagnoses().len(), 2));
    plane.kubectl(&["-n", "shop", "create", "rolebinding", "viewers", "--clusterrole=view", "--user", TENANT_USER]);
    let shown = eventually(|| {
        Some(as_tenant()).filter(|ran| ran.code == 0).ok_or("the view role does not include diagnoses".to_owned())
    });
    assert_has(&shown.stdout, "Blocked: PodTooLarge  Deployment shop/web  2 pods");
    assert_has(&shown.stderr, "stored diagnoses");

    let missing = run_command(plane.command(binary()).args(["explain", "nosuch", "-n", "shop"]), b"");
    assert_eq!(
        (missing.code, missing.stderr.as_str()),
        (2, "provdiag: no pod \"nosuch\" was found in namespace shop\n")
    );
    let closed = plane.kubeconfig(TENANT_USER, Some(&format!("https://127.0.0.1:{}", crate::harness::free_port())));
    let unreachable = run(&["explain", "--kubeconfig", closed.to_str().unwrap()], b"");
    assert_eq!(unreachable.code, 2);
    assert_has(&unreachable.stderr, "refused");
}

#[test]
fn a_claim_that_returns_to_an_earlier_error_is_diagnosed_by_it() {
    let plane = Plane::bare();
    plane.install_own_crd();
    plane.install_karpenter_crds();
    let failures = [("AuthorizationFailed", "AuthorizationFailed"), ("SubnetIsFull", "SubnetFull")];
    let claim = refused_claim("default-x7k2p", failures[1].0);
    plane.create(&[karpenter_cluster(), vec![unschedulable(pod("web", "1")), claim.clone()]].concat());
    let _controller = Controller::start(&plane, &[]);
    for (message, reason) in failures.into_iter().cycle().take(4) {
        let status = json!({"status": refused_claim("default-x7k2p", message)["status"]});
        plane.patch(&format!("{}/status", Plane::path_of(&claim)), status);
        plane.await_reason("web", reason);
    }
}
