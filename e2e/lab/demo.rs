//! A handful of stuck workloads. No Karpenter runs here, so its one failed claim is put in by hand.

use serde_json::{Value, json};

use crate::harness::build::*;
use crate::harness::{Controller, Plane, binary, equal, eventually, output_of, tool};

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
    let training =
        json!({"containers": containers(json!({"nvidia.com/gpu": "1"})), "tolerations": [taint("sku", "gpu")]});
    let workloads = [
        deployment(&pod("train", "1").with_spec(training), 4),
        deployment(&pod("cart", "500m").with_spec(json!({"nodeSelector": {"teir": "web"}})), 2),
        pod("db", "1").with_spec(mounts(&["data"])),
    ];
    [&[system_node(), node_class("default"), default, gpu, refusal][..], &disk("data", &["eastus-3"]), &workloads]
        .concat()
}

/// A limit is lowered while the controller watches, and three teams then ask for nodes.
fn lower_a_limit(plane: &Plane) {
    let taints = json!([taint("team", "batch")]);
    let batch = json!({"limits": {"cpu": "400"}, "template": {"spec": {"taints": taints}}});
    plane.create(&[node_pool("batch", &[sizes(&["Standard_D8s_v5"])]).with_spec(batch)]);
    plane.kubectl(&["patch", "nodepool", "batch", "--type=merge", "-p", r#"{"spec": {"limits": {"cpu": "4"}}}"#]);
    let on_batch = json!({"nodeSelector": {"karpenter.sh/nodepool": "batch"}, "tolerations": taints});
    plane.create(
        &["invoice", "render", "report"].map(|name| deployment(&pod(name, "2").with_spec(on_batch.clone()), 5)),
    );
}

pub fn run(stay: bool, await_interrupt: impl FnOnce()) {
    eprintln!("Starting etcd, kube-apiserver and kube-scheduler on loopback...");
    let mut plane = Plane::start();
    plane.start_workload_controllers();
    plane.create(&objects());
    let controller = Controller::start(&plane, &["--pending-after=3s"]);
    lower_a_limit(&plane);
    let pods = |incident: &Value| incident["status"]["pods"].clone();
    eventually(|| equal(plane.incidents().iter().map(pods).collect::<Value>(), json!([2, 15, 4, 1])));

    println!("$ kubectl get provisioningincidents\n{}", plane.kubectl(&["get", "provisioningincidents"]));
    let limit = plane.incidents()[1]["metadata"]["name"].take();
    let limit = limit.as_str().expect("an incident has a name");
    println!("$ provdiag incidents {limit}\n{}", output_of(plane.command(binary()).args(["incidents", limit])));
    if stay {
        println!("The cluster stays up until Ctrl-C. In another terminal:");
        println!(
            "  export KUBECONFIG={} PATH={}:{}:$PATH",
            plane.admin_kubeconfig().display(),
            tool("kubernetes", "").display(),
            binary().parent().unwrap().display()
        );
        println!(
            "  kubectl get provisioningdiagnoses -A\n  provdiag explain -n shop deploy/cart\n  curl http://127.0.0.1:{}/metrics",
            controller.port
        );
        await_interrupt();
    }
}
