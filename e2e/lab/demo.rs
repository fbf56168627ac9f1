//! A handful of stuck workloads. No Karpenter runs here, so its one failed claim is put in by hand.

use serde_json::{Value, json};

use crate::harness::build::*;
use crate::harness::{Controller, Plane, binary, equal, eventually, tool};

fn objects() -> Vec<Value> {
    let zones = one_of(ZONE, &["eastus-1", "eastus-2"]);
    let default = node_pool("default", &[family("D"), zones])
        .with_spec(json!({"template": {"metadata": {"labels": {"tier": "web"}}}}));
    let gpu = node_pool("gpu", &[sizes(&["Standard_NC24ads_A100_v4"])])
        .with_spec(json!({"template": {"spec": {"taints": [taint("sku", "gpu")]}}}));
    let refusal = event(
        &refused_claim("gpu-x7k2p", ""),
        "karpenter",
        "AsyncProvisioningError",
        &quota_message("Standard_NC24ads_A100_v4"),
        0,
    );
    let legacy = node("legacy", 1, 0).with_spec(json!({"taints": [taint("team", "billing")]}));
    let on_legacy = json!({"nodeSelector": {"kubernetes.azure.com/agentpool": "legacy"}, "tolerations": [taint("team", "billing")]});
    let workloads = [
        pod("train", "1").with_spec(
            json!({"containers": containers(json!({"nvidia.com/gpu": "1"})), "tolerations": [taint("sku", "gpu")]}),
        ),
        deployment(&pod("cart", "500m").with_spec(json!({"nodeSelector": {"teir": "web"}})), 1),
        pod("db", "1").with_spec(mounts(&["data"])),
        deployment(&pod("invoice", "3").with_spec(on_legacy), 2),
        pod("render", "1").with_spec(json!({"containers": containers(json!({"ephemeral-storage": "120Gi"}))})),
    ];
    [
        &[system_node(), legacy, node_class("default"), default, gpu, refusal][..],
        &disk("data", &["eastus-3"]),
        &workloads,
    ]
    .concat()
}

pub fn run(stay: bool, await_interrupt: impl FnOnce()) {
    eprintln!("Starting etcd, kube-apiserver and kube-scheduler on loopback...");
    let mut plane = Plane::start();
    plane.start_workload_controllers();
    plane.create(&objects());
    let controller = Controller::start(&plane, &["--pending-after=3s"]);
    eventually(|| {
        equal(
            plane
                .diagnoses()
                .values()
                .filter(|diagnosis| diagnosis["status"]["reason"] != "NotSeenByScheduler")
                .count(),
            5,
        )
    });
    println!("$ kubectl get provisioningdiagnoses -A\n{}", plane.kubectl(&["get", "provisioningdiagnoses", "-A"]));
    if stay {
        println!("The cluster stays up until Ctrl-C. In another terminal:");
        println!(
            "  export KUBECONFIG={} PATH={}:{}:$PATH",
            plane.admin_kubeconfig().display(),
            tool("kubernetes", "").display(),
            binary().parent().unwrap().display()
        );
        println!("  provdiag explain -n shop deploy/cart\n  curl http://127.0.0.1:{}/metrics", controller.port);
        await_interrupt();
    }
}
