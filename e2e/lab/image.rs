//! The image as a kubelet would start it: as its own user, with a pod's credentials and no kubeconfig.

use std::process::Command;

use crate::harness::build::*;
use crate::harness::{Controller, Plane, Process, equal, eventually, free_port, output_of};

pub fn run(container: &str) {
    let plane = Plane::start();
    let typo = unschedulable(pod("cart", "1").with_spec(serde_json::json!({"nodeSelector": {"teir": "web"}})));
    plane.create(&[karpenter_cluster(), vec![typo]].concat());
    std::fs::create_dir(plane.path("account")).unwrap();
    std::fs::copy(plane.path("apiserver.crt"), plane.path("account/ca.crt")).unwrap();
    plane.write("account/token", &plane.account_token("provdiag"));
    plane.write("account/namespace", "provdiag");

    let (mut buildah, port) = (Command::new("buildah"), free_port());
    buildah.args(["run", "--env=KUBERNETES_SERVICE_HOST=127.0.0.1"]).args([
        format!("--env=KUBERNETES_SERVICE_PORT={}", plane.port),
        format!("--volume={}:/var/run/secrets/kubernetes.io/serviceaccount:ro", plane.path("account").display()),
    ]);
    buildah.args([container, "--", "/provdiag", "run", "--leader-elect", &format!("--listen=127.0.0.1:{port}")]);
    let controller = Controller::attach(&plane, Process::start(&mut buildah, &plane.path("image.log")), port).ready();
    plane.await_reason("cart", "LabelNotDefined");
    eventually(|| equal(controller.metric("provdiag_stuck_pods", &[]), 1.0));
    print!("{}", plane.kubectl(&["get", "provisioningdiagnoses", "-A"]));
    // Killing buildah would leave the process in the container running.
    output_of(Command::new("pkill").args(["-f", &format!("^/provdiag run .*127.0.0.1:{port}$")]));
}
