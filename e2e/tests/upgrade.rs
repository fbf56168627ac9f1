//! The first release's real binary, then today's on the same cluster, and back.

use std::path::Path;
use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::build::*;
use crate::harness::{Controller, Plane, binary, equal, eventually, output_of, repository};
use crate::packaging::{plane_without_provdiag, succeed};

fn start(plane: &Plane, program: &Path) -> Controller {
    let mut command = Command::new(program);
    Controller::spawn(
        plane,
        command.args(["run", "--pending-after=1s"]).env("KUBECONFIG", plane.account_kubeconfig("provdiag")),
    )
    .ready()
}

/// A new pod's diagnosis shows that it has gone through those that were there.
fn work_and_stop(plane: &Plane, mut controller: Controller, witness: &str) {
    plane.create(&[unschedulable(pod(witness, "900"))]);
    plane.await_reason(witness, "PodTooLarge");
    eventually(|| equal(controller.metric("provdiag_queue_depth", &[]), 0.0));
    controller.process.signal("TERM");
    assert!(controller.process.child.wait().unwrap().success());
}

fn memory(plane: &Plane) -> Value {
    let stored = plane.request(Method::GET, "/api/v1/namespaces/provdiag/configmaps/provdiag-memory", None).unwrap();
    serde_json::from_str(stored["data"]["memory.json"].as_str().unwrap()).unwrap()
}

/// What only the earlier run could know: the failure of a claim that is gone, and when the wait began.
fn inherited(plane: &Plane) -> Value {
    let (diagnosis, memory) = (plane.diagnosis("web").unwrap(), memory(plane));
    let (status, failure) = (&diagnosis["status"], &memory["failures"][0]);
    json!([
        diagnosis["metadata"]["uid"],
        status["reason"],
        status["pendingSince"],
        failure["object"],
        failure["firstSeen"],
        memory["clocks"][0]
    ])
}

#[test]
#[ignore = "builds the first release from git history"]
fn an_upgrade_loses_nothing_and_going_back_destroys_nothing() {
    let released = output_of(&mut Command::new(repository().join("e2e/released")));
    let (released, plane) = (Path::new(released.trim()), plane_without_provdiag());
    let rights = succeed(&plane, "helm template provdiag e2e/fixtures/stored/0.1.0/chart -n provdiag");
    plane.kubectl(&["apply", "-f", plane.write("released.yaml", &rights).to_str().unwrap()]);
    plane.install_crds(&repository().join("e2e/fixtures/stored/0.1.0/crd.yaml"));
    plane.install_karpenter_crds();
    let claim = refused_claim("default-x7k2p", &quota_message("Standard_D4s_v5"));
    let pool = node_pool("default", &[sizes(&["Standard_D4s_v5"])]);
    plane.create(&[system_node(), node_class("default"), pool.clone(), unschedulable(pod("web", "1")), claim.clone()]);

    let controller = start(&plane, released);
    plane.await_reason("web", "QuotaExceeded");
    plane.delete(&claim);
    work_and_stop(&plane, controller, "x-released");
    let before = inherited(&plane);
    assert!(before.as_array().unwrap().iter().all(|fact| !fact.is_null()), "{before}");

    work_and_stop(&plane, start(&plane, &binary()), "x-old-rights");
    assert_eq!(inherited(&plane), before);

    plane.install_own_crd();
    plane.install_rbac();
    let controller = start(&plane, &binary());
    plane.patch(&Plane::path_of(&pool), json!({"spec": {"limits": {"cpu": "4000"}}}));
    eventually(|| equal(plane.incidents().is_empty() || memory(&plane)["changes"].is_null(), false));
    work_and_stop(&plane, controller, "x-new-rights");
    assert_eq!(inherited(&plane), before);

    let (changes, incidents) = (memory(&plane)["changes"].take(), plane.incidents());
    work_and_stop(&plane, start(&plane, released), "x-back");
    assert_eq!((inherited(&plane), plane.incidents()), (before.clone(), incidents));

    work_and_stop(&plane, start(&plane, &binary()), "x-again");
    assert_eq!((inherited(&plane), &memory(&plane)["changes"]), (before, &changes));
}
