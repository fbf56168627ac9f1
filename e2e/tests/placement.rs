//! Zones, volumes and fixed pools on a real control plane. Each fault is cleared by the advice that it gets.

use serde_json::{Value, json};

use crate::harness::build::*;
use crate::harness::{Controller, Plane, eventually, output_of};
use crate::offline::assert_has;

fn await_workload(plane: &Plane, workload: &str, reason: &str) -> Value {
    eventually(|| {
        let all: Vec<Value> = plane.diagnoses().into_values().collect();
        let found =
            all.iter().find(|one| one["spec"]["workload"]["name"] == workload && one["status"]["reason"] == reason);
        found
            .map(|one| one["status"].clone())
            .ok_or_else(|| format!("{:?}", all.iter().map(|one| &one["status"]["summary"]).collect::<Vec<_>>()))
    })
}

/// Does what `az aks nodepool add` or `scale` would, from the command's own words.
fn play_azure(plane: &Plane, command: &Value) {
    let words: Vec<&str> = command.as_str().unwrap().split(' ').collect();
    let flag = |name: &str| words.iter().position(|word| *word == name).map(|at| words[at + 1]);
    let (pool, zone) = (flag("-n").unwrap(), flag("--zones").map_or(1, |zone| zone.parse().unwrap()));
    let existing =
        plane.list(&format!("/api/v1/nodes?labelSelector=kubernetes.azure.com/agentpool={pool}")).len() as u32;
    let added = (existing..flag("--node-count").unwrap().parse().unwrap()).map(|number| node(pool, zone, number));
    plane.create(&added.collect::<Vec<_>>());
}

#[test]
fn each_fault_is_cleared_by_its_own_advice() {
    let mut plane = Plane::start();
    plane.start_workload_controllers();
    plane.create(&[system_node(), node("apps", 1, 0)]);
    let _controller = Controller::start(&plane, &[]);

    plane.create(&[deployment(&pod("hungry", "2"), 3)]);
    let status = await_workload(&plane, "hungry", "NodesFull");
    assert_has(&status["summary"], "needs 2 cpu, and the most free on one node is 1860m");
    play_azure(&plane, &status["fixes"][0]["command"]);
    plane.await_no_diagnosis();

    let report = deployment(
        &pod("report", "1").with_spec(json!({"nodeSelector": {"kubernetes.azure.com/agentpool": "batch"}})),
        1,
    );
    // With no kubelet the new pod never becomes ready, so a rolling update would keep the old one.
    let report = report.with_spec(json!({"strategy": {"type": "Recreate"}}));
    plane.create(&[node("batch", 1, 0).with_spec(json!({"taints": [taint("dedicated", "batch")]})), report]);
    let status = await_workload(&plane, "report", "TaintNotTolerated");
    output_of(plane.command("sh").args(["-c", status["fixes"][0]["command"].as_str().unwrap()]));
    plane.await_no_diagnosis();

    plane.create(
        &[&disk("data", &["eastus-2"])[..], &[deployment(&pod("db", "1").with_spec(mounts(&["data"])), 1)]].concat(),
    );
    let status = await_workload(&plane, "db", "VolumeZoneConflict");
    assert_has(&status["summary"], r#"claim \"data\" is in eastus-2"#);
    play_azure(&plane, &status["fixes"][0]["command"]);
    plane.await_no_diagnosis();

    plane.create(&[deployment(&pod("web", "100m").with_spec(spread("web", 3)), 3)]);
    let status = await_workload(&plane, "web", "ZoneWithoutPool");
    let counts: Vec<_> = status["zones"]
        .as_array()
        .unwrap()
        .iter()
        .map(|zone| (zone["name"].as_str().unwrap(), zone["matchingPods"].as_u64().unwrap()))
        .collect();
    assert_eq!(counts, [("eastus-1", 1), ("eastus-2", 1), ("eastus-3", 0)]);
    play_azure(&plane, &status["fixes"][0]["command"]);
    plane.await_no_diagnosis();
}
