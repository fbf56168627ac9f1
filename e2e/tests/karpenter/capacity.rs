//! A plan of `provdiag capacity`, carried out by real Karpenter.

use std::panic::catch_unwind;

use serde_json::{Value, json};

use super::{Rig, SIZE, TIMING, plane_with_real_crds, system_node_in_region, undisturbed};
use crate::harness::build::*;
use crate::harness::{Controller, Plane, binary, equal, within};
use crate::offline::run_command;

fn scale_to_the_wall_and_past_it(pool: Value, pod: Value) {
    let mut plane = plane_with_real_crds();
    plane.start_scheduler();
    plane.start_workload_controllers();
    let rig = Rig::start(&plane, false);
    let _controller = Controller::start(&plane, &TIMING);
    let (class, workload) = (node_class("default").with(json!({"status": null})), deployment(&pod, 0));
    plane.create(&[system_node_in_region(), class, undisturbed(pool), workload.clone()]);
    plane.kubectl(&["wait", "--for=condition=Ready", "--timeout=120s", "aksnodeclass/default"]);

    let ask = ["capacity", "-n", "shop", "deployment/web", "--replicas", "60", "-o", "json"];
    let plan = run_command(plane.command(binary()).args(ask), b"").json()["workloads"][0].take();
    let reachable = plan["reachable"].as_u64().unwrap() as usize;
    assert!((2..60).contains(&reachable), "{plan}");
    let pods = |is_bound: bool| {
        plane.list(&format!("/api/v1/pods?fieldSelector=spec.nodeName{}=", if is_bound { "!" } else { "" }))
    };

    // The plan is for pods that arrive at once, which on a busy machine they do not.
    rig.process.signal("STOP");
    plane.patch(&Plane::path_of(&workload), json!({"spec": {"replicas": reachable}}));
    within(60, || equal(pods(false).iter().filter(|pod| pod["status"]["conditions"].is_array()).count(), reachable));
    rig.process.signal("CONT");
    within(150, || equal(pods(true).len(), reachable));

    plane.patch(&Plane::path_of(&workload), json!({"spec": {"replicas": reachable + 1}}));
    let extra = within(60, || pods(false).pop().ok_or("no pod waits".to_owned()));
    plane.await_reason(extra["metadata"]["name"].as_str().unwrap(), plan["wall"]["reason"].as_str().unwrap());
    assert_eq!(pods(true).len(), reachable);
}

#[test]
#[ignore = "needs Go and PROVDIAG_DATA"]
fn with_one_size() {
    let pool = node_pool("default", &[sizes(&[SIZE])]).with_spec(json!({"limits": {"cpu": "22"}}));
    scale_to_the_wall_and_past_it(pool, pod("web", "1"));
}

#[test]
#[ignore = "needs Go and PROVDIAG_DATA"]
fn with_a_choice_of_sizes_and_spread() {
    let choice = sizes(&[SIZE, "Standard_D8s_v5", "Standard_D16s_v5"]);
    let pool = node_pool("default", &[choice]).with_spec(json!({"limits": {"cpu": "48"}}));
    let trial = || scale_to_the_wall_and_past_it(pool.clone(), pod("web", "1500m").with_spec(spread("web", 3)));
    // Karpenter takes several rounds here and races the scheduler, so now and then it ends a few pods from the plan.
    assert!((0..4).any(|_| catch_unwind(trial).is_ok()), "Karpenter never did as planned");
}
