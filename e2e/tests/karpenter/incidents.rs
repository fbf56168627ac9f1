//! One edit's incident beside real Karpenter, from the edit to the record.

use std::time::Instant;

use serde_json::{Value, json};

use super::{Rig, SIZE, TIMING, plane_with_real_crds, system_node_in_region, undisturbed};
use crate::harness::build::*;
use crate::harness::{Controller, Plane, binary, equal, eventually, within};
use crate::offline::{assert_has, run_command};

#[test]
#[ignore = "needs Go and PROVDIAG_DATA"]
fn an_edit_that_blocks_many_is_one_incident_through_a_kill_and_a_relapse() {
    let mut plane = plane_with_real_crds();
    plane.start_scheduler();
    plane.start_workload_controllers();
    let _rig = Rig::start(&plane, false);
    let controller = Controller::start(&plane, &TIMING);
    let pool = undisturbed(node_pool("default", &[sizes(&[SIZE])])).with_spec(json!({"limits": {"cpu": "1000"}}));
    let workloads: Vec<Value> = (0..6).map(|number| deployment(&pod(&format!("web{number}"), "3"), 0)).collect();
    let typo = deployment(&pod("cart", "1").with_spec(json!({"nodeSelector": {"teir": "web"}})), 1);
    plane.create(
        &[&[system_node_in_region(), node_class("default").with(json!({"status": null})), pool], &workloads[..]]
            .concat(),
    );
    plane.kubectl(&["wait", "--for=condition=Ready", "--timeout=120s", "aksnodeclass/default"]);
    plane.create(&[typo]);

    let limit = |cpu: &str| {
        let patch = json!({"spec": {"limits": {"cpu": cpu}}}).to_string();
        plane.kubectl(&["patch", "nodepool", "default", "--type=merge", "--field-manager=release", "-p", &patch]);
    };
    let scale = |replicas: u32| {
        workloads.iter().for_each(|own| plane.patch(&Plane::path_of(own), json!({"spec": {"replicas": replicas}})))
    };
    let rows = || -> Value {
        plane
            .incidents()
            .iter()
            .map(|own| json!(["phase", "reason", "workloads"].map(|part| &own["status"][part])))
            .collect()
    };
    let both = |phase: &str, workloads: u32| {
        json!([["Open", "LabelNotDefined", 1], [phase, "NodePoolLimitReached", workloads]])
    };
    let waiting = || plane.list("/api/v1/pods?fieldSelector=spec.nodeName=").len();

    let edited = Instant::now();
    limit("0");
    scale(1);
    let opened = eventually(|| plane.incidents().into_iter().nth(1).ok_or("there is no second incident".to_owned()));
    println!("the incident came {:.1} s after the edit", edited.elapsed().as_secs_f64());
    let change = &opened["status"]["changes"][0];
    assert_eq!(["field", "from", "to", "manager"].map(|part| &change[part]), ["limits.cpu", "1000", "0", "release"]);
    eventually(|| equal(rows(), both("Open", 6)));

    drop(controller);
    let _controller = Controller::start(&plane, &TIMING);
    limit("1000");
    within(120, || equal(waiting(), 1));
    limit("24");
    scale(2);
    eventually(|| equal(plane.incidents()[1]["status"]["changes"][0]["to"].take(), "24"));
    assert_eq!(plane.incidents().len(), 2);

    limit("1000");
    within(120, || equal(waiting(), 1));
    within(120, || equal(rows(), both("Resolved", 6)));
    assert_eq!(plane.incidents()[1]["metadata"]["uid"], opened["metadata"]["uid"]);
    let ask = ["incidents", opened["metadata"]["name"].as_str().unwrap(), "-o", "markdown"];
    let record = run_command(plane.command(binary()).args(ask), b"").stdout;
    println!("{record}");
    for fact in ["from 1000 to 0 | release", "Deployment shop/web5", "from 24 to 1000, by release", "got a node"] {
        assert_has(&record, fact);
    }
}
