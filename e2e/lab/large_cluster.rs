//! A Karpenter cluster of any size in a bad hour, with objects of realistic weight.

use std::thread::scope;

use serde_json::{Map, Value, json};

use crate::harness::Plane;
use crate::harness::build::*;

pub const POOLS: usize = 50;
pub const RUNNING_PER_NODE: usize = 30;
pub const STUCK_PER_NODE: usize = 2;
const STUCK_REPLICAS: usize = 20;
const NODES_PER_DEPLOYMENT: usize = 50;
const DAEMON_SETS: usize = 4;
const TENANTS: usize = 20;

pub const REGIONAL_QUOTA: &str = "Operation could not be completed as it results in exceeding approved Total Regional Cores quota. Current Limit: 20000, Current Usage: 19998, Additional Required: 8";
pub const SUBNET_FULL: &str = "RESPONSE 400: 400 Bad Request ERROR CODE: SubnetIsFull Subnet nodes with address prefix 10.224.0.0/16 does not have enough capacity for 1 IP addresses";

/// It allows the whole size table, and its nodes carry the label `team`.
fn team_pool(name: &str) -> Value {
    node_pool(name, &[one_of("kubernetes.io/arch", &["amd64", "arm64"])])
        .with_spec(json!({"template": {"metadata": {"labels": {"team": name}}}}))
}

fn pool_name(number: usize) -> String {
    format!("pool-{}", number % POOLS)
}

/// Of every five pools one is tainted, two are at their limits, and Azure refuses the launches of the other two.
pub fn platform() -> Vec<Value> {
    let pool = |number: usize| {
        let pool = team_pool(&pool_name(number));
        let failed = |message| vec![pool.clone(), refused_claim(&format!("{}-failed", pool_name(number)), message)];
        match number % 5 {
            0 => vec![pool.with_spec(json!({"template": {"spec": {"taints": [taint("dedicated", "batch")]}}}))],
            1 | 2 => vec![pool.with_spec(json!({"limits": {"cpu": "2"}}))],
            3 => failed(REGIONAL_QUOTA),
            _ => failed(SUBNET_FULL),
        }
    };
    let daemon_set = |number: usize| {
        deployment(&running_pod(0, number), 0).with(json!({
            "kind": "DaemonSet", "metadata": {"name": format!("daemon-{number}")}, "spec": {"replicas": null},
        }))
    };
    let daemon_sets = (0..DAEMON_SETS).map(daemon_set);
    [system_node(), node_class("default")].into_iter().chain((0..POOLS).flat_map(pool)).chain(daemon_sets).collect()
}

fn tenant(number: usize) -> String {
    format!("tenant-{}", number % TENANTS)
}

/// A replica with settings and a token volume of its own, which come to about 4 KB as the API server returns it.
fn weighty(mut pod: Value, workload: &str, number: usize, namespace: &str) -> Value {
    let setting = |index: usize| json!({"name": format!("SETTING_{index}"), "value": format!("a-value-of-about-the-usual-length-{index}")});
    pod["spec"]["containers"][0]["env"] = (0..11).map(setting).collect();
    let token = json!({"name": format!("kube-api-access-{number}"), "projected": {"sources": [{"configMap": {"name": "kube-root-ca.crt"}}]}});
    pod["spec"]["volumes"] = pod["spec"]["volumes"].as_array().into_iter().flatten().cloned().chain([token]).collect();
    replica(&pod, workload, number)
        .with(json!({"metadata": {"namespace": namespace, "annotations": {"checksum/config": "0".repeat(400)}}}))
}

/// Too large for any existing node. One workload in seven misspells its selector, and one in three spreads over zones.
pub fn stuck_pod(workload: usize, number: usize) -> Value {
    let (name, key) = (format!("stuck-{workload}"), if workload.is_multiple_of(7) { "taem" } else { "team" });
    let pod = pod(&name, &format!("{}m", 4000 + workload))
        .with_spec(json!({"nodeSelector": {key: pool_name(workload)}}))
        .with_spec(if workload % 3 == 1 { spread(&name, 1) } else { json!({}) });
    unschedulable(weighty(pod, &name, number, &tenant(workload)))
}

pub fn nth_stuck_pod(number: usize) -> Value {
    stuck_pod(number / STUCK_REPLICAS, number)
}

/// Karpenter's event about a stuck pod, under a name by which it can be repeated.
pub fn refusal_of(pod: &Value) -> Value {
    let message = "Failed to schedule pod, nodepool requirements filtered out all available instance types";
    event(pod, "karpenter", "FailedScheduling", message, 0).with(json!({"metadata": {"name": pod["metadata"]["name"]}}))
}

/// A node's first pods are its DaemonSets'. Then comes one of a StatefulSet, with a disk, and the rest are Deployments'.
pub fn running_pod(node: usize, slot: usize) -> Value {
    let (number, bare) = (node * RUNNING_PER_NODE + slot, pod("running", "100m"));
    let owned = |pod: Value, kind: &str, name: &str| {
        let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true});
        weighty(pod, name, number, "shop").with(json!({"metadata": {"ownerReferences": [owner]}}))
    };
    match slot {
        ..DAEMON_SETS => owned(bare, "DaemonSet", &format!("daemon-{slot}")),
        DAEMON_SETS => owned(bare.with_spec(mounts(&[&format!("disk-{node}")])), "StatefulSet", "db")
            .with(json!({"metadata": {"labels": {"statefulset.kubernetes.io/pod-name": format!("db-{node}")}}})),
        _ => weighty(bare, &format!("app-{}-{slot}", node / NODES_PER_DEPLOYMENT), number, &tenant(slot)),
    }
}

pub fn on_node(pod: Value, number: usize) -> Value {
    pod.with_spec(json!({"nodeName": node_name(number)}))
}

fn node_name(number: usize) -> String {
    format!("aks-{}-{number}", pool_name(number))
}

/// A node with as many labels as AKS gives one, its NodeClaim and its CSINode.
pub fn machine(number: usize) -> [Value; 3] {
    let (name, pool) = (node_name(number), pool_name(number));
    let padding: Map<_, _> = (0..36).map(|index| (format!("example.com/label-{index}"), json!("value"))).collect();
    let labels = json!({"kubernetes.azure.com/agentpool": null, "kubernetes.io/hostname": name, "karpenter.sh/nodepool": pool, "team": pool});
    let provider_id = format!(
        "azure:///subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/mc_bench_bench_eastus/providers/Microsoft.Compute/virtualMachines/{name}"
    );
    let node = node("bench", number as u32 % 3 + 1, 0)
        .with(json!({"metadata": {"name": name, "labels": labels.with(padding.into())}}))
        .with_spec(json!({"providerID": provider_id}));
    let stages = ["Launched", "Registered", "Initialized", "Ready"].map(|kind| condition(kind, "True", kind, "", 600));
    let room = &node["status"]["capacity"];
    let claim = refused_claim(&format!("{pool}-{number}"), "").with(json!({
        "metadata": {"labels": node["metadata"]["labels"].clone().with(json!({"kubernetes.io/hostname": null}))},
        "status": {"conditions": stages, "nodeName": name, "providerID": provider_id, "capacity": room, "allocatable": room},
    }));
    let driver = json!({"name": "disk.csi.azure.com", "nodeID": name, "allocatable": {"count": 8}});
    let csi = json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": name}, "spec": {"drivers": [driver]}});
    [node, claim, csi]
}

fn deployment_of(pod: &Value, replicas: usize) -> Value {
    deployment(pod, replicas as u32).with(json!({"metadata": {"name": pod["metadata"]["labels"]["app"]}}))
}

/// A node with all that it runs, and its share of the Deployments and the stuck pods.
pub fn share_of(node: usize) -> Vec<Value> {
    let mut objects = Vec::from(machine(node));
    let zone = objects[0]["metadata"]["labels"][ZONE].clone();
    objects.extend(disk(&format!("disk-{node}"), &[zone.as_str().unwrap()]));
    for slot in 0..RUNNING_PER_NODE {
        let pod = running_pod(node, slot);
        let is_first = node.is_multiple_of(NODES_PER_DEPLOYMENT) && slot > DAEMON_SETS;
        objects.extend(is_first.then(|| deployment_of(&pod, NODES_PER_DEPLOYMENT)));
        objects.push(on_node(pod, node));
    }
    for number in node * STUCK_PER_NODE..(node + 1) * STUCK_PER_NODE {
        let pod = nth_stuck_pod(number);
        objects.extend(number.is_multiple_of(STUCK_REPLICAS).then(|| deployment_of(&pod, STUCK_REPLICAS)));
        objects.push(pod);
    }
    objects
}

pub fn in_parallel(count: usize, work: impl Fn(usize) + Sync) {
    const THREADS: usize = 8;
    let work = &work;
    scope(|threads| {
        (0..THREADS).for_each(|first| drop(threads.spawn(move || (first..count).step_by(THREADS).for_each(work))))
    });
}

/// No scheduler runs, so the pods stay as they are put.
pub fn start(nodes: usize) -> Plane {
    let plane = Plane::bare();
    plane.install_own_crd();
    plane.install_karpenter_crds();
    plane.create(&(0..TENANTS).map(|number| namespace(&tenant(number))).collect::<Vec<_>>());
    in_parallel(nodes, |node| drop(plane.create(&share_of(node))));
    // These come last, so that they are still recent however long the filling took.
    plane.create(&[platform(), vec![team_pool("probe")]].concat());
    in_parallel(nodes * STUCK_PER_NODE, |number| drop(plane.create(&[refusal_of(&nth_stuck_pod(number))])));
    plane
}
