//! The controller beside Kueue's own scheduler and controllers.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::build::*;
use crate::harness::{Controller, Plane, Process, equal, eventually, output_of, repository};
use crate::offline::assert_has;

const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";

fn kueue(kind: &str, name: &str, spec: Value) -> Value {
    object("kueue.x-k8s.io/v1beta2", kind, if kind == "LocalQueue" { "shop" } else { "" }, name).with_spec(spec)
}

/// A ClusterQueue with 4 cpu of one flavor, and its LocalQueue.
fn queue(name: &str, flavor: &str, spec: Value) -> [Value; 2] {
    let group = json!({"coveredResources": ["cpu"], "flavors": [{"name": flavor, "resources": [{"name": "cpu", "nominalQuota": "4"}]}]});
    let usual = json!({"namespaceSelector": {}, "resourceGroups": [group]});
    [kueue("ClusterQueue", name, usual.with(spec)), kueue("LocalQueue", name, json!({"clusterQueue": name}))]
}

fn submitted(pod: &Value, pods: u32, queue: &str) -> Value {
    job(pod, pods).with(json!({"metadata": {"labels": {QUEUE_LABEL: queue}}, "spec": {"suspend": true}}))
}

fn start_plane() -> Plane {
    let mut plane = Plane::start();
    plane.start_controllers("job");
    plane.create(&karpenter_cluster());
    plane
}

fn install_kueue(plane: &Plane, flags: &[&str]) -> Process {
    let rig = output_of(&mut Command::new(repository().join("e2e/oracles/kueue/build"))).trim().to_owned();
    plane.install_crds(format!("{rig}-crds").as_ref());
    plane.create(&[kueue("ResourceFlavor", "plain", json!({}))]);
    Process::start(plane.command(rig).args(flags), &plane.path("kueue.log"))
}

#[track_caller]
fn await_saying(plane: &Plane, name: &str, reason: &str, words: &str) -> Value {
    eventually(|| {
        let status = plane.await_reason(name, reason);
        let summary = status["summary"].as_str().unwrap();
        if summary.contains(words) { Ok(status) } else { Err(format!("{name}: {summary}")) }
    })
}

#[test]
#[ignore = "needs Go"]
fn waiting_helps_exactly_where_kueue_goes_on_to_admit() {
    let plane = start_plane();
    // It starts first, so Kueue's kinds are installed under it.
    let controller = Controller::start(&plane, &[]);
    let _kueue = install_kueue(&plane, &[]);
    let provisioning = json!({"controllerName": "kueue.x-k8s.io/provisioning-request", "parameters": {"apiGroup": "kueue.x-k8s.io", "kind": "ProvisioningRequestConfig", "name": "atomic"}});
    plane.create(&[
        node("apps", 1, 0),
        kueue("ResourceFlavor", "tainted", json!({"nodeLabels": {"a": "b"}, "nodeTaints": [taint("spot", "true")]})),
        kueue(
            "ProvisioningRequestConfig",
            "atomic",
            json!({"provisioningClassName": "best-effort-atomic-scale-up.autoscaling.x-k8s.io"}),
        ),
        kueue("AdmissionCheck", "nodes", provisioning),
    ]);
    let queues = [
        queue("main", "plain", json!({})),
        queue("strict", "plain", json!({"queueingStrategy": "StrictFIFO"})),
        queue("stopped", "plain", json!({"stopPolicy": "Hold"})),
        queue("flavorless", "gone", json!({})),
        queue("foreign", "plain", json!({"namespaceSelector": {"matchLabels": {"team": "other"}}})),
        queue("spot", "tainted", json!({})),
        queue("checked", "plain", json!({"admissionChecksStrategy": {"admissionChecks": [{"name": "nodes"}]}})),
    ];
    plane.create(&queues.concat());
    let holder = submitted(&pod("holder", "1"), 3, "main");
    plane.create(std::slice::from_ref(&holder));
    eventually(|| equal(plane.list("/api/v1/pods").len(), 3));

    let with_gpu = pod("gpu", "1").with_spec(json!({"containers": containers(json!({"nvidia.com/gpu": "1"}))}));
    let hopeless = [
        (submitted(&pod("typo", "1"), 1, "mian"), "did you mean \"main\""),
        (submitted(&pod("large", "1"), 5, "main"), "needs 5 cpu, and flavor \"plain\" gives at most 4"),
        (submitted(&with_gpu, 1, "main"), "nvidia.com/gpu"),
        (submitted(&pod("head", "1"), 9, "strict"), "needs 9 cpu"),
        (submitted(&pod("behind", "1"), 1, "strict"), "StrictFIFO"),
        (submitted(&pod("stopped", "1"), 1, "stopped"), "is stopped"),
        (submitted(&pod("flavorless", "1"), 1, "flavorless"), "gone"),
        (submitted(&pod("foreign", "1"), 1, "foreign"), "namespaceSelector"),
        (submitted(&pod("intolerant", "1"), 1, "spot"), "taint"),
        (submitted(&pod("checked", "1"), 1, "checked"), "never serves"),
    ];
    let name_of = |job: &Value| format!("job.{}", job["metadata"]["name"].as_str().unwrap());
    for (job, words) in &hopeless {
        plane.create(std::slice::from_ref(job));
        await_saying(&plane, &name_of(job), "QueueCannotAdmit", words);
    }
    let gate = json!({"metadata": {"labels": {QUEUE_LABEL: "main", "kueue.x-k8s.io/managed": "true"}}, "spec": {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}});
    let doomed = pod("doomed", "1500m").with(gate).with_spec(json!({"nodeSelector": {"teir": "web"}}));
    plane.create(&[
        submitted(&pod("next", "1"), 2, "main"),
        doomed,
        job(&pod("by-hand", "1"), 1).with_spec(json!({"suspend": true})),
    ]);
    await_saying(&plane, "job.next", "WaitingInQueue", "until others free cpu quota");
    await_saying(&plane, "doomed", "WaitingInQueue", "no pool could ever hold it");
    assert_eq!(controller.metric("provdiag_workload_missing_pods", &["WaitingInQueue"]), 2.0);
    assert_eq!(plane.diagnosis("job.by-hand"), None);

    plane.delete(&holder);
    // No garbage collector runs.
    let entries = || plane.list("/apis/kueue.x-k8s.io/v1beta2/workloads");
    entries()
        .iter()
        .filter(|own| own["metadata"]["ownerReferences"][0]["name"] == "holder")
        .for_each(|own| plane.delete(own));
    plane.await_reason("doomed", "LabelNotDefined");
    eventually(|| equal(plane.diagnosis("job.next"), None));
    for (job, _) in &hopeless {
        assert_eq!(plane.request(reqwest::Method::GET, &Plane::path_of(job), None).unwrap()["spec"]["suspend"], true);
        plane.await_reason(&name_of(job), "QueueCannotAdmit");
    }
    assert!(!controller.metrics().lines().any(|line| line.starts_with("provdiag_source_up") && line.ends_with(" 0")));
}

#[test]
#[ignore = "needs Go"]
fn a_flavors_typo_is_fixed_there_and_outlasts_the_jobs_eviction() {
    let plane = start_plane();
    let _kueue = install_kueue(&plane, &["--pods-ready=20s"]);
    plane.create(&[kueue(
        "ResourceFlavor",
        "cheap",
        json!({"nodeLabels": {"karpenter.sh/capacity-type": "on-demnad"}}),
    )]);
    plane.create(&[&queue("main", "cheap", json!({}))[..], &[submitted(&pod("train", "1"), 2, "main")]].concat());
    let _controller = Controller::start(&plane, &[]);

    let evicted = eventually(|| {
        let status = plane.diagnosis("job.train").unwrap_or_default()["status"].take();
        if status["chain"].to_string().contains("PodsReadyTimeout") { Ok(status) } else { Err(status.to_string()) }
    });
    assert_eq!(evicted["reason"], "InvalidPodConstraints");
    let fix = &evicted["fixes"][0];
    assert_has(&fix["summary"], "ResourceFlavor");
    output_of(plane.command("sh").args(["-c", fix["command"].as_str().unwrap()]));
    assert_has(&plane.kubectl(&["get", "resourceflavor/cheap", "-o", "jsonpath={.spec}"]), "\"on-demand\"");
    plane.await_reason("job.train", "WaitingInQueue");
}
