//! What a change would meet at a ResourceQuota, a LimitRange or a queue.

use serde_json::{Value, json};

use super::{over, running, tiered};
use crate::check::found;
use crate::harness::build::*;
use crate::offline::assert_has;

fn used_quota(entry: &str, used: &str, hard: &str) -> Value {
    resource_quota("shop", json!({entry: hard})).with(json!({"status": {"used": {entry: used}}}))
}

fn with_limit(cpu: &str) -> Value {
    let mut web = pod("web", "1");
    web["spec"]["containers"][0]["resources"]["limits"] = json!({"cpu": cpu});
    web
}

fn stored(objects: &[Value]) -> Vec<Value> {
    objects.iter().map(|object| object.clone().with(json!({"metadata": {"uid": "stored"}}))).collect()
}

#[test]
fn a_rollout_hangs_if_any_of_its_steps_lacks_quota() {
    let base = |hard| [running(&deployment(&pod("web", "1"), 2)), vec![used_quota("requests.cpu", "2", hard)]].concat();
    for (cpu, too_low, enough, code) in [("1200m", "3300m", "3400m", 1), ("900m", "2800m", "2900m", 0)] {
        let edited = deployment(&pod("web", cpu), 2);
        let ran = over(&base(too_low), std::slice::from_ref(&edited), &[]);
        assert_eq!((ran.code, found(&ran).concat().as_str()), (code, "RolloutOutOfQuota Deployment/shop/web"));
        assert_has(&ran.stdout, &format!("to {enough} requests.cpu"));
        assert_eq!(found(&over(&base(enough), std::slice::from_ref(&edited), &[])).concat(), "");

        let stopping_first = edited.with_spec(json!({"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}));
        assert_eq!(found(&over(&base(too_low), &[stopping_first], &[])).concat(), "");
    }
}

#[test]
fn higher_limits_and_a_lower_quota_are_both_seen() {
    let base = [running(&deployment(&with_limit("1"), 2)), vec![used_quota("limits.cpu", "2", "5")]].concat();
    for (change, code) in
        [(deployment(&with_limit("3"), 2), 1), (resource_quota("shop", json!({"limits.cpu": "1"})), 0)]
    {
        let ran = over(&base, &[change], &[]);
        assert_eq!((ran.code, found(&ran).concat().as_str()), (code, "NamespaceQuotaExceeded Deployment/shop/web"));
    }
}

#[test]
fn a_saved_cluster_shows_that_a_class_is_missing_and_manifests_do_not() {
    let base = [tiered("web"), system_node(), object("scheduling.k8s.io/v1", "PriorityClass", "", "high")];
    let code = |base: &[Value], class: &str| {
        over(base, &[deployment(&pod("web", "1").with_spec(json!({"priorityClassName": class})), 1)], &[]).code
    };
    let classes = ["high", "system-node-critical", "hihg", "system-node-critcal"];
    assert_eq!(classes.map(|class| code(&stored(&base), class)), [0, 0, 1, 1]);
    assert_eq!(code(&base, "hihg"), 0);
}

#[test]
fn a_queued_job_and_a_bare_pod_are_refused_as_any_workload_is() {
    let kueue = |kind, namespace, spec| object("kueue.x-k8s.io/v1beta2", kind, namespace, "main").with_spec(spec);
    let flavors = json!([{"name": "any", "resources": [{"name": "cpu", "nominalQuota": 4}]}]);
    let base = stored(&[
        tiered("web").with_spec(json!({"template": {"spec": {"taints": [taint("spot", "true")]}}})),
        system_node(),
        limit_range("shop", &[json!({"type": "Container", "min": {"cpu": "500m"}})]),
        kueue("LocalQueue", "shop", json!({"clusterQueue": "main"})),
        kueue("ClusterQueue", "", json!({"resourceGroups": [{"coveredResources": ["cpu"], "flavors": flavors}]})),
    ]);
    let queued = |queue: &str, cpu: &str, pods: u32| {
        job(&pod("train", cpu), pods).with(json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": queue}}}))
    };
    let may_shrink = json!({"metadata": {"annotations": {"kueue.x-k8s.io/job-min-parallelism": "2"}}});
    let tolerant = pod("bare", "100m").with_spec(json!({"tolerations": [{"operator": "Exists"}]}));
    for (change, expected) in [
        (queued("main", "1", 4), ""),
        (queued("main", "1", 5), "QueueCannotAdmit Job/shop/train"),
        (queued("main", "1", 5).with(may_shrink), ""),
        (queued("mian", "1", 1), "QueueCannotAdmit Job/shop/train"),
        (queued("main", "100m", 1), "PodCreationRefused Job/shop/train"),
        (tolerant.with(json!({"metadata": {"creationTimestamp": null}})), "PodCreationRefused Pod/shop/bare"),
    ] {
        assert_eq!(found(&over(&base, &[change], &[])).concat(), expected);
    }
}
