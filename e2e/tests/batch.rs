//! Pods that are refused or queued, device claims and gangs. The cases here are saved objects.

mod kueue;
mod refusals;

use serde_json::{Value, json};

use crate::harness::build::*;
use crate::harness::{Controller, Plane, equal, eventually, samples};
use crate::offline::{assert_has, diagnose_whole, list, run};

const OVER_QUOTA: &str = r#"pods "web-7d9f-x" is forbidden: exceeded quota: team, requested: requests.cpu=1, used: requests.cpu=4, limited: requests.cpu=4"#;

fn quota(used: &str, hard: &str) -> Value {
    let status = json!({"hard": {"requests.cpu": hard}, "used": {"requests.cpu": used}});
    resource_quota("shop", json!({"requests.cpu": hard})).with(json!({"status": status}))
}

/// A Deployment that wants 10 pods and has this many.
fn refused(pod: &Value, made: u32, message: &str) -> Value {
    let conditions = [condition("ReplicaFailure", "True", "FailedCreate", message, 10)];
    let status = json!({"observedGeneration": 1, "replicas": made, "updatedReplicas": made, "conditions": conditions});
    deployment(pod, 10).with(json!({"status": status}))
}

fn beside_pools(objects: &[Value]) -> Vec<Value> {
    [&karpenter_cluster()[..], objects].concat()
}

fn explain(objects: &[Value]) -> Vec<Value> {
    serde_json::from_value(
        run(&["explain", "-f", "-", "-o", "json"], &list(&beside_pools(objects))).json()["items"].take(),
    )
    .unwrap()
}

#[test]
fn a_quota_is_raised_for_all_missing_replicas_and_says_what_they_meet_next() {
    let limited = node_pool("default", &[family("D")]).with_spec(json!({"limits": {"cpu": "4"}}));
    let status = diagnose_whole(&[
        system_node(),
        node_class("default"),
        limited,
        quota("4", "4"),
        refused(&pod("web", "1"), 4, OVER_QUOTA),
    ]);
    assert_eq!([&status["reason"], &status["confidence"]], ["NamespaceQuotaExceeded", "Confirmed"]);
    assert_has(&status["fixes"][0]["summary"], "to 10 requests.cpu, for 6 missing pods");
    assert_has(&status["fixes"][0]["summary"], "cpu limit of 4");
}

#[test]
fn a_refused_replica_set_needs_a_quota_of_one_more() {
    let message = r#"Failed to create new replica set "web-5d": replicasets.apps "web-5d" is forbidden: exceeded quota: team, requested: count/replicasets.apps=1, used: count/replicasets.apps=2, limited: count/replicasets.apps=2"#;
    let full = json!({"count/replicasets.apps": "2"});
    let conditions = [condition("Progressing", "False", "ReplicaSetCreateError", message, 10)];
    let web = refused(&pod("web", "1"), 0, "").with(json!({"status": {"conditions": conditions}}));
    let status = diagnose_whole(&beside_pools(&[
        resource_quota("shop", full.clone()).with(json!({"status": {"used": full}})),
        web,
    ]));
    assert_has(&status["fixes"][0]["summary"], "to 3 count/replicasets.apps");
}

#[test]
fn a_job_that_leaves_its_cron_job_takes_its_diagnosis_along() {
    let alone = job(&pod("nightly-1", "1"), 2).with(json!({"status": {"startTime": minutes_ago(10)}}));
    let owner = json!({"apiVersion": "batch/v1", "kind": "CronJob", "name": "nightly", "uid": "1", "controller": true});
    let all = explain(&[quota("4", "4"), alone.clone().with(json!({"metadata": {"ownerReferences": [owner]}})), alone]);
    assert_eq!(all.iter().map(|own| &own["metadata"]["name"]).collect::<Vec<_>>(), ["job.nightly-1"]);
}

#[test]
fn objects_outrank_a_stale_message() {
    let web = refused(&pod("web", "1"), 4, OVER_QUOTA);
    let range = limit_range("shop", &[json!({"type": "Container", "default": {"cpu": "500m"}})]);
    let status = diagnose_whole(&beside_pools(&[quota("4", "40"), range, web.clone()]));
    assert_has(&status["summary"], "a default cpu limit of 500m");
    assert_has(&status["chain"], "from an earlier try");
    assert_eq!(
        explain(&[quota("4", "40"), web, pod("other", "1").with_spec(json!({"nodeName": "a"}))]),
        [Value::Null; 0]
    );
}

#[test]
fn pending_pods_and_a_surge_are_named_as_what_fills_a_quota() {
    let typo = unschedulable(pod("batch", "4").with_spec(json!({"nodeSelector": {"teir": "a"}})));
    let all = explain(&[quota("4", "4"), typo, refused(&pod("web", "1"), 0, OVER_QUOTA)]);
    let status = &all.iter().find(|own| own["metadata"]["name"] == "deployment.web").unwrap()["status"];
    assert_has(&status["chain"], "1 Pending pod with no node");
    assert_has(&status["fixes"][0]["summary"], "First see why the Pending pods");

    let rolling = refused(&pod("web", "1"), 10, OVER_QUOTA).with(json!({"status": {"updatedReplicas": 0}}));
    assert_has(&diagnose_whole(&beside_pools(&[quota("10", "10"), rolling]))["chain"], "surge");
}

#[test]
fn a_workload_that_someone_stopped_is_not_stuck() {
    let (web, running) =
        (refused(&pod("web", "1"), 4, OVER_QUOTA), pod("other", "1").with_spec(json!({"nodeName": "a"})));
    let started = job(&pod("web", "1"), 2).with(json!({"status": {"startTime": minutes_ago(10)}}));
    for (workload, stop) in
        [(&web, json!({"paused": true})), (&web, json!({"replicas": 0})), (&started, json!({"suspend": true}))]
    {
        let stuck = |workload: Value| explain(&[quota("4", "4"), running.clone(), workload]).len();
        assert_eq!([stuck(workload.clone()), stuck(workload.clone().with_spec(stop))], [1, 0]);
    }
}

fn running(name: &str, app: &str) -> Value {
    pod(app, "1").with(json!({"metadata": {"name": name}, "spec": {"nodeName": "a"}}))
}

fn failed_create(kind: &str, name: &str, message: &str) -> Value {
    event(&object("apps/v1", kind, "shop", name), "controller", "FailedCreate", message, 2)
}

#[test]
fn an_all_clear_names_what_was_refused_and_is_paused_or_unread() {
    let unread = [running("web-1", "web"), failed_create("ReplicaSet", "web-7d9f", OVER_QUOTA)];
    let paused = refused(&pod("web", "1"), 4, OVER_QUOTA).with_spec(json!({"paused": true}));
    let whole = deployment(&pod("web", "1"), 1).with(json!({"status": {"replicas": 1}}));
    let said = |more: &[Value]| run(&["explain", "-A", "-f", "-"], &list(&[&unread, more].concat())).stdout;
    assert_has(&said(&[]), "and was not read: shop/web");
    assert_has(&said(&[paused]), "Paused, and had pods refused lately: shop/web");
    assert!(!said(&[whole]).contains("shop/web"));
}

#[test]
fn an_unready_stateful_set_is_refused_only_while_it_has_a_gap() {
    let status = json!({"observedGeneration": 1, "replicas": 2, "readyReplicas": 1});
    let set = deployment(&pod("db", "1"), 3).with(json!({"kind": "StatefulSet", "status": status}));
    let stuck = |start: u32, ordinals: [u32; 2]| {
        let set = set.clone().with_spec(json!({"ordinals": {"start": start}}));
        let pods = ordinals.map(|ordinal| running(&format!("db-{ordinal}"), "db"));
        explain(&[&pods[..], &[set, quota("4", "4"), failed_create("StatefulSet", "db", OVER_QUOTA)]].concat()).len()
    };
    assert_eq!([stuck(0, [1, 2]), stuck(0, [0, 1]), stuck(1, [1, 2])], [1, 0, 0]);
}

#[test]
fn a_rollout_to_higher_limits_gets_quota_for_all_its_steps() {
    let mut web = pod("web", "1");
    web["spec"]["containers"][0]["resources"]["limits"] = json!({"cpu": "3"});
    let rolling = refused(&web, 2, &OVER_QUOTA.replace("requests.cpu=1", "limits.cpu=3"))
        .with(json!({"spec": {"replicas": 2}, "status": {"updatedReplicas": 0}}));
    let full =
        resource_quota("shop", json!({"limits.cpu": "4"})).with(json!({"status": {"used": {"limits.cpu": "2"}}}));
    let status = diagnose_whole(&beside_pools(&[full, rolling, running("web-1", "web"), running("web-2", "web")]));
    assert_has(&status["fixes"][0]["summary"], "to 9 limits.cpu");
}

#[test]
fn the_first_fix_neither_swaps_an_identity_nor_raises_a_quota_for_a_slip() {
    let web = pod("web", "1").with_spec(json!({"serviceAccountName": "payments-ro"}));
    let other = object("v1", "ServiceAccount", "shop", "payments-rw");
    let status = diagnose_whole(&beside_pools(&[other, refused(&web, 0, r#"serviceaccount "payments-ro" not found"#)]));
    assert_has(&status["summary"], "payments-rw");
    assert!(!status["fixes"].to_string().contains("payments-rw"), "{status}");

    let status = diagnose_whole(&beside_pools(&[quota("0", "4"), refused(&pod("web", "500"), 0, OVER_QUOTA)]));
    assert_has(&status["fixes"][0]["summary"], "probably means 500m cpu");
}

#[test]
fn pod_sets_that_must_share_a_flavor_are_counted_together() {
    let kueue = |kind, namespace, spec| object("kueue.x-k8s.io/v1beta2", kind, namespace, "main").with_spec(spec);
    let set = json!({"count": 3, "template": {"spec": pod("ray", "1")["spec"]}});
    let owner = json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "name": "ray", "controller": true});
    let entry = kueue("Workload", "shop", json!({"queueName": "main", "podSets": [set, set]}))
        .with(json!({"metadata": {"ownerReferences": [owner]}}));
    let reason = |flavors: &[&str]| {
        let flavors: Vec<Value> = flavors
            .iter()
            .map(|name| json!({"name": name, "resources": [{"name": "cpu", "nominalQuota": 4}]}))
            .collect();
        let queue = kueue("ClusterQueue", "", json!({"resourceGroups": [{"flavors": flavors}]}));
        explain(&[entry.clone(), queue, kueue("LocalQueue", "shop", json!({"clusterQueue": "main"}))])[0]["status"]["reason"].take()
    };
    assert_eq!([reason(&["one"]), reason(&["one", "two"])], ["QueueCannotAdmit", "WaitingInQueue"]);
}

#[test]
fn waiting_is_in_doubt_for_an_evicted_job_whose_flavor_is_out_of_sight() {
    let kueue = |kind, namespace, spec| object("kueue.x-k8s.io/v1beta2", kind, namespace, "main").with_spec(spec);
    let set = json!({"count": 1, "template": {"spec": pod("ray", "1")["spec"]}});
    let owner = json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "name": "ray", "controller": true});
    let evicted = [condition("Evicted", "True", "PodsReadyTimeout", "Exceeded the PodsReady timeout", 5)];
    let group = json!({"coveredResources": ["cpu"], "flavors": [{"name": "main", "resources": [{"name": "cpu", "nominalQuota": 4}]}]});
    let queued = [
        kueue("Workload", "shop", json!({"queueName": "main", "podSets": [set]}))
            .with(json!({"metadata": {"ownerReferences": [owner]}, "status": {"conditions": evicted}})),
        kueue("ClusterQueue", "", json!({"resourceGroups": [group]})),
        kueue("LocalQueue", "shop", json!({"clusterQueue": "main"})),
    ];
    let flavor = |value| kueue("ResourceFlavor", "", json!({"nodeLabels": {"karpenter.sh/capacity-type": value}}));
    let status = |flavors: &[Value]| explain(&[&queued, flavors].concat())[0]["status"].take();

    assert_eq!(status(&[flavor("on-demnad")])["reason"], "InvalidPodConstraints");
    assert_eq!(status(&[flavor("on-demand")])["confidence"], "Confirmed");
    let blind = status(&[]);
    assert_eq!([&blind["reason"], &blind["confidence"]], ["WaitingInQueue", "Suspected"]);
    assert_has(&blind.to_string(), "kubectl get resourceflavors");
}

#[test]
fn capacity_and_check_meet_a_quota_as_a_wall() {
    let input = list(&beside_pools(&[quota("1", "4"), deployment(&pod("web", "1"), 10)]));
    let plan = &run(&["capacity", "deploy/web", "-f", "-", "-o", "json"], &input).json()["workloads"][0];
    assert_eq!(json!([plan["reachable"], plan["wall"]["reason"]]), json!([3, "NamespaceQuotaExceeded"]));
    assert_has(&plan["wall"]["summary"], "a quota of 11 requests.cpu");
    let checked = run(&["check", "-f", "-"], &input);
    assert_eq!(checked.code, 1);
    assert_has(&checked.stdout, "Only 3 of its 10 replicas");
}

#[test]
fn a_snapshot_keeps_a_refusal() {
    let objects = beside_pools(&[quota("4", "4"), refused(&pod("web", "1"), 4, OVER_QUOTA)]);
    let answer = |input: &[u8]| run(&["explain", "-f", "-", "-o", "json"], input).json()["items"][0]["status"].take();
    let (before, after) =
        (answer(&list(&objects)), answer(run(&["snapshot", "-f", "-"], &list(&objects)).stdout.as_bytes()));
    assert_eq!(before["reason"], "NamespaceQuotaExceeded");
    assert_eq!([&before["summary"], &before["fixes"]], [&after["summary"], &after["fixes"]]);
}

#[test]
fn a_gated_pod_that_no_pool_could_hold_says_so_now() {
    let gated = |cpu| {
        pod("web", cpu).with(json!({"metadata": {"creationTimestamp": minutes_ago(9)}, "spec": {"schedulingGates": [{"name": "example.com/turn"}]}}))
    };
    let [small, large] = ["1", "900"].map(|cpu| diagnose_whole(&beside_pools(&[gated(cpu)])));
    assert_eq!([&small["reason"], &large["reason"]], ["SchedulingGated"; 2]);
    assert_eq!([small, large].map(|own| own["summary"].to_string().contains("no pool")), [false, true]);
}

#[test]
fn a_gangs_member_is_never_said_to_fit_alone() {
    for link in [
        json!({"schedulingGroup": {"podGroupName": "ring"}}),
        json!({"workloadRef": {"name": "ring", "podGroup": "ring"}}),
    ] {
        let status =
            diagnose_whole(&beside_pools(&[node("apps", 1, 0), unschedulable(pod("web", "1").with_spec(link))]));
        assert_has(&status["summary"], "gang");
        assert_eq!(
            json!([status["confidence"], status["nodes"][0]["fitting"].as_u64().unwrap_or(0)]),
            json!(["Suspected", 0])
        );
    }
}

#[test]
fn each_fault_of_a_device_claim_is_told_apart() {
    let dra = |kind, namespace, name| object("resource.k8s.io/v1", kind, namespace, name);
    let (host, cel) = ("aks-apps-z1-0", |source: &str| json!([{"cel": {"expression": source}}]));
    let class = dra("DeviceClass", "", "gpu").with_spec(json!({"selectors": cel("device.driver == 'a.io'")}));
    let slice = |driver: &str| {
        let devices = [json!({"name": "d0", "attributes": {"model": {"string": "t4"}}})];
        dra("ResourceSlice", "", "s")
            .with_spec(json!({"driver": driver, "nodeName": host, "pool": {"name": "p"}, "devices": devices}))
    };
    let claim = |name, way: Value| {
        let request = json!({"name": "r", "exactly": json!({"deviceClassName": "gpu"}).with(way)});
        dra("ResourceClaim", "shop", name).with_spec(json!({"devices": {"requests": [request]}}))
    };
    let held = |name, node: &str| {
        let nodes = json!({"nodeSelectorTerms": [{"matchFields": [one_of("metadata.name", &[node])]}]});
        let results = json!([{"driver": "a.io", "pool": "p", "device": "d0"}]);
        claim(name, json!({}))
            .with(json!({"status": {"allocation": {"devices": {"results": results}, "nodeSelector": nodes}}}))
    };
    let wanted = || claim("cards", json!({}));
    let claimant = unschedulable(
        pod("web", "1").with_spec(json!({"resourceClaims": [{"name": "c", "resourceClaimName": "cards"}]})),
    );
    for (objects, says) in [
        (vec![slice("a.io"), claim("card", json!({}))], r#"did you mean \"card\""#),
        (vec![slice("a.io"), claim("cards", json!({"deviceClassName": "gpus"}))], r#"did you mean \"gpu\""#),
        (vec![slice("b.io"), wanted()], "No driver has published"),
        (vec![slice("a.io"), wanted(), held("other", host)], "taken by another claim"),
        (vec![slice("a.io"), claim("cards", json!({"count": 2}))], "no node has more than 1"),
        (
            vec![slice("a.io"), claim("cards", json!({"selectors": cel("device.attributes['a.io'].model == 'a100'")}))],
            "matches the claim's selector",
        ),
        (vec![slice("a.io"), held("cards", "aks-system-z1-0")], "allocated on node aks-system-z1-0"),
    ] {
        let status = diagnose_whole(&beside_pools(
            &[&[node("apps", 1, 0), class.clone(), claimant.clone()][..], &objects].concat(),
        ));
        assert_has(&status["summary"], says);
        assert_eq!(status["reason"], "DeviceClaimUnsatisfiable");
    }

    let failing =
        json!({"name": "b", "deviceClassName": "gpu", "selectors": cel("device.attributes['a.io'].modle == 't4'")});
    let ways = json!([{"name": "r", "firstAvailable": [{"name": "a", "deviceClassName": "gpu", "count": 2}, failing]}]);
    let with_fallback = wanted().with_spec(json!({"devices": {"requests": ways}}));
    let given_up = claimant
        .with(json!({"status": {"conditions": [condition("PodScheduled", "False", "SchedulerError", "", 10)]}}));
    let status = diagnose_whole(&beside_pools(&[node("apps", 1, 0), class, slice("a.io"), with_fallback, given_up]));
    assert_has(&status["summary"], "A selector reads what the devices");
}

#[test]
fn kinds_that_are_forbidden_raise_no_alert_and_leave_the_refusals_own_words() {
    let plane = Plane::bare();
    plane.install_own_crd();
    let mut role =
        plane.request(reqwest::Method::GET, "/apis/rbac.authorization.k8s.io/v1/clusterroles/provdiag", None).unwrap();
    let optional =
        ["resourcequotas", "priorityclasses", "runtimeclasses", "resourceclaims", "workloads", "provisioningrequests"];
    role["rules"].as_array_mut().unwrap().retain(|rule| optional.iter().all(|first| rule["resources"][0] != *first));
    plane.patch(&Plane::path_of(&role), json!({"rules": role["rules"]}));
    plane.create(&[node("apps", 1, 0), unschedulable(pod("large", "90")), refused(&pod("web", "1"), 4, OVER_QUOTA)]);

    let controller = Controller::start(&plane, &[]);
    assert_has(&plane.await_reason("deployment.web", "NamespaceQuotaExceeded")["summary"], "of 4 in all");
    assert_eq!(plane.await_reason("large", "PodTooLarge")["confidence"], "Derived");
    eventually(|| equal(samples(&controller.metrics(), "provdiag_source_up", &[]).contains(&0.0), false));
}
