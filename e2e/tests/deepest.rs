//! The cause behind the cause: what makes a pod large, and what keeps a device from a node.

use serde_json::{Value, json};

use crate::harness::build::*;
use crate::offline::{assert_has, diagnose};

fn on_d4(spec: Value) -> [Value; 2] {
    let web = unschedulable(pod("web", "1").with_spec(spec));
    let with_karpenter = [node_class("default"), node_pool("default", &[sizes(&["Standard_D4s_v5"])]), web.clone()];
    [diagnose(&with_karpenter), diagnose(&[node("apps", 1, 0), web])]
}

#[test]
fn a_pod_that_is_too_large_twice_is_told_of_both() {
    for status in on_d4(json!({"containers": containers(json!({"cpu": "5", "memory": "20Gi"}))})) {
        assert_has(&status["summary"], "needs 5 cpu");
        assert_has(&status["summary"], "short of memory too");
        assert_has(&status["chain"], "of memory is allocatable");
        assert_eq!(status["fixes"][0]["verified"], true);
    }
}

#[test]
fn a_request_says_where_it_comes_from() {
    let init = |policy: Value| json!({"initContainers": [{"name": "warm", "restartPolicy": policy, "resources": {"requests": {"cpu": "4"}}}]});
    for (spec, words) in [
        (init(json!("")), "4 of cpu includes 4 from init container warm"),
        (init(json!("Always")), "5 of cpu includes 4 from sidecar warm"),
        (json!({"overhead": {"cpu": "3"}}), "4 of cpu includes 3 from its RuntimeClass"),
        (json!({"resources": {"requests": {"cpu": "6"}}}), "6 of cpu includes 6 from the pod-level"),
    ] {
        on_d4(spec).iter().for_each(|status| assert_has(&status["chain"], words));
    }
}

#[test]
fn a_node_without_its_gpu_names_the_daemon_set_and_what_keeps_it_off() {
    let labels = json!({"node.kubernetes.io/instance-type": "Standard_NC4as_T4_v3"});
    let gpu_node =
        node("gpu", 1, 0).with(json!({"metadata": {"labels": labels}, "spec": {"taints": [taint("sku", "gpu")]}}));
    let tolerant = json!({"tolerations": [taint("sku", "gpu")]});
    let wants_gpu = json!({"containers": containers(json!({"nvidia.com/gpu": "1"}))});
    let train = unschedulable(pod("train", "1").with_spec(tolerant.clone()).with_spec(wants_gpu));

    // A node that has only just joined is not waited for either, where a taint keeps the plugin off.
    let young = gpu_node.clone().with(json!({"metadata": {"creationTimestamp": minutes_ago(3)}}));
    let intolerant = deployment(&pod("nvidia-device-plugin", "0"), 0).with(json!({"kind": "DaemonSet"}));
    assert_eq!(diagnose(&[young, intolerant, train.clone()])["reason"], "ResourceNotOffered");

    let selective = tolerant.clone().with(json!({"nodeSelector": {"accelerator": "nvidia"}}));
    for (spec, first_fix) in [
        (json!({}), "Let DaemonSet shop/nvidia-device-plugin tolerate sku=gpu:NoSchedule"),
        (selective, "correct the selector of DaemonSet shop/nvidia-device-plugin"),
        (tolerant, "Find out why DaemonSet shop/nvidia-device-plugin has no pod there"),
    ] {
        let plugin =
            deployment(&pod("nvidia-device-plugin", "0").with_spec(spec), 0).with(json!({"kind": "DaemonSet"}));
        assert_has(&diagnose(&[gpu_node.clone(), plugin, train.clone()])["fixes"][0]["summary"], first_fix);
    }
}

#[test]
fn a_class_that_could_not_be_checked_is_not_blamed_for_its_subnet() {
    let answer = |error: &str| {
        let message = format!("resource not found: /subnets/nodes {error}");
        let conditions = [
            condition("Ready", "False", "UnhealthyDependents", "SubnetsReady=False", 9),
            condition("SubnetsReady", "False", "SubnetNotFound", &message, 9),
        ];
        let class = node_class("default").with(json!({"status": {"conditions": conditions}}));
        diagnose(&[class, node_pool("default", &[]), unschedulable(pod("web", "1"))])
    };
    let unreachable = answer("dial tcp 192.0.2.1:443: i/o timeout");
    assert_has(&unreachable["summary"], "i/o timeout");
    assert_has(&unreachable["fixes"][0]["summary"], "never reached Azure");
    let signed_out = answer("ManagedIdentityCredential authentication failed");
    assert_eq!(signed_out["reason"], "AuthorizationFailed");
    assert_has(&signed_out["fixes"][0]["summary"], "cannot sign in");
}
