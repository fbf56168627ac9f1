//! The controller on a large cluster, beside baselines from the same run. `docs/performance.md` has the method.

use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::build::*;
use crate::harness::{CONTROLLER_USER, Controller, Plane, equal, within};

const POOLS: usize = 50;
const RUNNING_PER_NODE: usize = 30;
const STUCK_PER_NODE: usize = 2;
const REPLICAS: usize = 20;
const PROBES: usize = 100;

/// Every pool allows the whole size table, and every fifth is tainted.
pub fn pools() -> Vec<Value> {
    let pool = |number: usize| {
        let taints = if number.is_multiple_of(5) { json!([taint("dedicated", "batch")]) } else { json!([]) };
        let template = json!({"metadata": {"labels": {"team": format!("team-{number}")}}, "spec": {"taints": taints}});
        node_pool(&format!("pool-{number}"), &[one_of("kubernetes.io/arch", &["amd64", "arm64"])])
            .with_spec(json!({"template": template, "limits": {"cpu": "2"}}))
    };
    (0..POOLS).map(pool).chain([node_class("default")]).collect()
}

fn namespace_of(workload: usize) -> String {
    format!("tenant-{}", workload % 20)
}

/// Padded with environment and annotations to about 4 KB as the API server returns it.
fn weighty(mut pod: Value, workload: &str, number: usize, namespace: String) -> Value {
    let setting = |index: usize| json!({"name": format!("SETTING_{index}"), "value": format!("a-value-of-about-the-usual-length-{index}")});
    pod["spec"]["containers"][0]["env"] = (0..14).map(setting).collect();
    replica(&pod, workload, number)
        .with(json!({"metadata": {"namespace": namespace, "annotations": {"checksum/config": "0".repeat(400)}}}))
}

/// Stuck on a limit, a taint or a typo; a fifth spread over zones.
pub fn stuck_pod(workload: usize, number: usize) -> Value {
    let (name, key) = (format!("stuck-{workload}"), if workload.is_multiple_of(7) { "taem" } else { "team" });
    let pod = pod(&name, &format!("{}m", 4000 + workload))
        .with_spec(json!({"nodeSelector": {key: format!("team-{}", workload % POOLS)}}));
    weighty(
        pod.with_spec(if workload % 5 == 1 { spread(&name, 1) } else { json!({}) }),
        &name,
        number,
        namespace_of(workload),
    )
}

fn node_of(number: usize) -> Value {
    let padding: serde_json::Map<_, _> =
        (0..20).map(|index| (format!("example.com/label-{index}"), json!("value"))).collect();
    let labels = json!({"kubernetes.azure.com/agentpool": null, "karpenter.sh/nodepool": format!("pool-{}", number % POOLS), "team": format!("team-{}", number % POOLS)});
    node("bench", number as u32 % 3 + 1, number as u32)
        .with(json!({"metadata": {"labels": labels.with(padding.into())}}))
}

/// A node's running pods, of which one has a disk, and its share of the stuck ones.
fn objects_of(number: usize) -> Vec<Value> {
    let node = node_of(number);
    let running = (0..RUNNING_PER_NODE).map(|slot| {
        let (index, claim) = (number * RUNNING_PER_NODE + slot, format!("disk-{number}"));
        let pod = pod("running", "100m").with_spec(json!({"nodeName": node["metadata"]["name"]}));
        match slot {
            0 => weighty(pod.with_spec(mounts(&[&claim])), "stateful", index, "shop".to_owned()),
            _ => weighty(pod, &format!("running-{}", number / 50 * RUNNING_PER_NODE + slot), index, namespace_of(slot)),
        }
    });
    let stuck = (number * STUCK_PER_NODE..(number + 1) * STUCK_PER_NODE)
        .map(|index| unschedulable(stuck_pod(index / REPLICAS, index)));
    let volume = disk(&format!("disk-{number}"), &[node["metadata"]["labels"][ZONE].as_str().unwrap()]);
    [node.clone()].into_iter().chain(volume).chain(running).chain(stuck).collect()
}

fn timed<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let began = Instant::now();
    let outcome = work();
    (began.elapsed().as_secs_f64(), outcome)
}

/// The seconds from creating a pod that has waited long enough until its diagnosis can be read, worst of many.
fn worst_latency(plane: &Plane, name: &str, probes: usize) -> f64 {
    let probe = |number: usize| {
        let name = format!("{name}-{number}");
        plane.create(&[unschedulable(pod(&name, "5000"))]);
        timed(|| {
            while plane.diagnosis(&name).is_none_or(|diagnosis| diagnosis["status"]["reason"] == "NotSeenByScheduler") {
                sleep(Duration::from_millis(10));
            }
        })
        .0
    };
    (0..probes).map(probe).fold(0.0, f64::max)
}

/// The seconds from a change to a pool until the last of its pods' diagnoses shows it, worst of several pools.
fn worst_evidence_latency(plane: &Plane, workloads: usize) -> f64 {
    let probe = |workload: usize| {
        let last = format!(
            "/apis/provdiag.dev/v1alpha1/namespaces/{}/provisioningdiagnoses/stuck-{workload}-7d9f-{}",
            namespace_of(workload),
            (workload + 1) * REPLICAS - 1
        );
        plane.patch(
            &format!("/apis/karpenter.sh/v1/nodepools/pool-{workload}"),
            json!({"spec": {"template": {"spec": {"nodeClassRef": class_ref("gone")}}}}),
        );
        let seconds = timed(|| {
            while plane.request(Method::GET, &last, None).unwrap()["status"]["reason"] != "NodeClassNotFound" {
                sleep(Duration::from_millis(10));
            }
        });
        sleep(Duration::from_secs(3));
        seconds.0
    };
    [1, 2, 3, 4, 6].into_iter().filter(|workload| *workload < workloads).map(probe).fold(0.0, f64::max)
}

pub fn run(nodes: usize) {
    let (mut plane, stuck) = (Plane::bare(), nodes * STUCK_PER_NODE);
    plane.install_own_crd();
    plane.install_karpenter_crds();
    plane.create(&(0..20).map(|number| namespace(&namespace_of(number))).chain(pools()).collect::<Vec<_>>());
    let fill = |first: usize| (first..nodes).step_by(8).for_each(|number| drop(plane.create(&objects_of(number))));
    let (filling, ()) = timed(|| scope(|threads| (0..8).for_each(|first| drop(threads.spawn(move || fill(first))))));
    println!("{nodes} nodes, {} running and {stuck} stuck pods, filled in {filling:.0} s", nodes * RUNNING_PER_NODE);

    let download = |path: &str| plane.send(Method::GET, path).send().unwrap().copy_to(&mut std::io::sink()).unwrap();
    let (listing, bytes) = timed(|| download("/api/v1/pods") + download("/api/v1/nodes"));
    println!("raw LIST of pods and nodes: {} MB in {listing:.1} s", bytes / 1_000_000);

    let start = || {
        let controller =
            Controller::spawn(&plane, &mut Controller::command(&plane.kubeconfig(CONTROLLER_USER, None))).ready();
        assert!(controller.metric("provdiag_stuck_pods", &[]) >= stuck as f64);
        controller
    };
    let (starting, controller) = timed(start);
    println!("start to every stuck pod counted: {starting:.1} s, {:.2} times the raw LIST", starting / listing);
    let storm_probes = 10;
    println!(
        "a new workload during the storm, worst of {storm_probes}: {:.2} s",
        worst_latency(&plane, "in-storm", storm_probes)
    );
    let settled = |controller: &Controller| {
        within(1200, || equal((sleep(Duration::from_secs(1)), controller.metric("provdiag_queue_depth", &[])).1, 0.0))
    };
    settled(&controller);
    sleep(Duration::from_secs(5));
    println!(
        "creates: {} for {} stuck pods",
        controller.metric("provdiag_writes_total", &["create"]),
        stuck + storm_probes
    );

    let (writes, cpu) = (controller.writes(), controller.process.cpu_seconds());
    sleep(Duration::from_secs(20));
    println!(
        "at rest: {:.2}% of a core, {} writes",
        (controller.process.cpu_seconds() - cpu) * 5.0,
        controller.writes() - writes
    );
    println!(
        "a scrape, worst of 5: {:.0} ms",
        (0..5).map(|_| timed(|| controller.metrics()).0 * 1000.0).fold(0.0, f64::max)
    );
    println!("a new pod to its diagnosis, worst of {PROBES}: {:.2} s", worst_latency(&plane, "probe", PROBES));
    println!(
        "a pool's change to a workload's last diagnosis, worst of 5: {:.2} s",
        worst_evidence_latency(&plane, stuck / REPLICAS)
    );
    settled(&controller);
    println!("peak memory: {:.0} MiB", controller.process.memory("VmHWM"));
    drop(controller);

    let restarted = start();
    settled(&restarted);
    println!("after a restart: {} writes", restarted.writes());
    // A restarted API server has no history to resume a watch from, so every source is listed again.
    plane.api_server = None;
    plane.start_api_server();
    plane.create(&[unschedulable(pod("after-relist", "5000"))]);
    within(900, || equal(plane.diagnosis("after-relist").is_some(), true));
    println!("peak memory through a restart and a relist: {:.0} MiB", restarted.process.memory("VmHWM"));
    drop(restarted);

    plane.start_scheduler();
    plane.create(&[pod("witness", "5000")]);
    within(900, || {
        equal(
            plane.request(Method::GET, "/api/v1/namespaces/shop/pods/witness", None)?["status"]["conditions"]
                .is_array(),
            true,
        )
    });
    println!("kube-scheduler's peak memory: {:.0} MiB", plane.scheduler.as_ref().unwrap().memory("VmHWM"));
}
