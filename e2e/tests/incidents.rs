//! Incidents, what changed, and the short text, on files.

mod live;

use serde_json::{Value, json};

use crate::harness::build::*;
use crate::offline::{Ran, assert_has, diagnose_whole, list, run};

fn in_namespace(object: Value, namespace: &str) -> Value {
    object.with(json!({"metadata": {"namespace": namespace}}))
}

fn stuck(pod: &Value, count: usize) -> Vec<Value> {
    (0..count).map(|number| unschedulable(replica(pod, pod["metadata"]["name"].as_str().unwrap(), number))).collect()
}

fn limited(cpu: &str) -> Value {
    node_pool("default", &[sizes(&["Standard_D4s_v5"])]).with_spec(json!({"limits": {"cpu": cpu}}))
}

fn on(args: &[&str], objects: &[Value]) -> Ran {
    let none_of = |kind| json!({"kind": format!("{kind}List"), "items": []});
    let whole = ["Event", "DaemonSet", "NodeClaim", "NodeOverlay"].map(none_of);
    run(&[args, &["-f", "-"]].concat(), &list(&[&whole[..], &[system_node(), node_class("default")], objects].concat()))
}

/// Three teams wait on one limit, and a fourth, of the highest priority, on its own typo.
fn two_causes() -> Vec<Value> {
    let teams = ["ads", "search", "shop"].map(|team| stuck(&in_namespace(pod("web", "1"), team), 6));
    let typo = pod("pay", "1").with_spec(json!({"priority": 1000, "nodeSelector": {"teir": "web"}}));
    [vec![limited("0")], teams.concat(), stuck(&typo, 2)].concat()
}

/// Made long ago, and written to by each manager so many minutes ago.
fn managed(object: Value, writes: &[(&str, i64, Value)]) -> Value {
    let entry = |(manager, minutes, spec): &(&str, i64, Value)| json!({"manager": manager, "time": minutes_ago(*minutes), "fieldsV1": {"f:spec": spec}});
    let entries: Vec<Value> = writes.iter().map(entry).collect();
    object.with(
        json!({"metadata": {"creationTimestamp": minutes_ago(99_999), "generation": 5, "managedFields": entries}}),
    )
}

fn changes(objects: &[Value]) -> Value {
    let status = diagnose_whole(&[&[system_node(), node_class("default")], objects].concat());
    let brief = |change: &Value| json!(["object", "field", "from", "to", "manager"].map(|part| &change[part]));
    status["changes"].as_array().into_iter().flatten().map(brief).collect()
}

#[test]
fn each_cause_is_one_incident_with_a_fix_for_all_who_wait() {
    let found = on(&["incidents", "-o", "json"], &two_causes()).json()["items"].take();
    let row = |own: &Value| {
        json!([
            own["status"]["reason"],
            own["status"]["pods"],
            own["status"]["workloads"],
            own["status"]["subject"]["name"]
        ])
    };
    let rows: Value = found.as_array().unwrap().iter().map(row).collect();
    assert_eq!(rows, json!([["LabelNotDefined", 2, 1, "teir"], ["NodePoolLimitReached", 18, 3, "default"]]));
    // Three pods fit on each node of four cpus.
    assert_has(&found[1]["status"]["fixes"][0]["summary"], "limit to 24");

    let diagnoses = on(&["explain", "-o", "json"], &two_causes()).json();
    assert_eq!(diagnoses["items"][0]["status"]["incident"], found[1]["metadata"]["name"]);
}

#[test]
fn the_text_opens_with_totals_and_the_highest_priority_and_is_short() {
    let text = on(&["explain", "-A"], &two_causes()).stdout;
    let lines: Vec<&str> = text.lines().collect();
    assert_eq!(lines[0], "Stuck: 20 pods of 4 workloads, on 2 causes.");
    assert!(lines[2].starts_with("Blocked: LabelNotDefined") && lines.len() < 25, "{text}");

    let one = on(&["explain", "-n", "ads", "deploy/web"], &two_causes()).stdout;
    assert!(one.lines().count() <= 12 && one.matches("cpu limit").count() == 2, "{one}");
    assert_has(&on(&["explain", "-n", "ads", "deploy/web", "--verbose"], &two_causes()).stdout, "Existing nodes");
}

#[test]
fn no_incident_is_an_all_clear_only_where_pods_were_read_and_a_wrong_name_is_an_error() {
    let running = pod("web", "1").with_spec(json!({"nodeName": "somewhere"}));
    assert_has(&on(&["incidents"], &[running]).stdout, "No pod is stuck");
    assert_eq!(on(&["incidents"], &[limited("0")]).code, 2);
    let wrong = on(&["incidents", "limit-default"], &two_causes());
    assert_eq!(wrong.code, 2);
    assert_has(&wrong.stderr, "try limit-default-");
}

#[test]
fn a_saved_incident_reads_as_markdown_with_its_text_inert() {
    let mut saved = on(&["incidents", "-o", "json"], &two_causes()).json()["items"][1].take();
    saved["status"]["timeline"][0]["message"] = json!("[a](http://b) | <c>\n# d");
    let text = run(&["incidents", "-f", "-", "-o", "markdown"], &list(&[saved])).stdout;
    for fact in
        ["At its worst: 18 pods of 3 workloads", "| Deployment ads/web | 6 |", r"\[a\](http://b) \| \<c\> \# d |"]
    {
        assert_has(&text, fact);
    }
}

#[test]
fn managed_fields_name_the_last_write_to_the_field_and_no_other() {
    let (limits, weight) = (json!({"f:limits": {"f:cpu": {}}}), json!({"f:weight": {}}));
    let taints = json!({"f:template": {"f:spec": {"f:taints": {}}}});
    let with =
        |writes: &[(&str, i64, Value)]| changes(&[managed(limited("0"), writes), unschedulable(pod("web", "1"))]);
    let decoys = [("tuner", 11, weight), ("tainter", 11, taints)];
    assert_eq!(
        with(&[&decoys[..], &[("kubectl-patch", 12, limits.clone())]].concat()),
        json!([["NodePool/default", "limits.cpu", null, "0", "kubectl-patch"]])
    );
    assert_eq!(with(&[("helm", 12, json!({}))]), json!([["NodePool/default", null, null, null, "helm"]]));
    for minutes in [5000, 2] {
        assert_eq!(with(&[&decoys[..], &[("helm", minutes, limits.clone())]].concat()), json!([]), "{minutes}");
    }
}

#[test]
fn the_previous_replica_set_or_running_pods_give_the_old_value_and_a_snapshot_keeps_it() {
    let (before, after) = (pod("web", "500m"), pod("web", "500"));
    let workload = managed(deployment(&after, 1), &[("helm", 11, json!({}))]);
    let replica_set = |pod: &Value, number: u32, minutes: i64| {
        let owner = json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}]);
        let annotations = json!({"deployment.kubernetes.io/revision": number.to_string()});
        let metadata = json!({"name": format!("web-{number}"), "ownerReferences": owner, "annotations": annotations, "creationTimestamp": minutes_ago(minutes)});
        deployment(pod, 1).with(json!({"kind": "ReplicaSet", "metadata": metadata}))
    };
    let base = [vec![limited("100"), workload], stuck(&after, 1)].concat();
    let older = json!({"metadata": {"labels": {"pod-template-hash": "old"}}, "spec": {"nodeName": "somewhere"}});
    let exact = json!([["Deployment/web", "requests.cpu", "500m", "500", "helm"]]);
    for traces in
        [vec![replica_set(&before, 1, 9000), replica_set(&after, 2, 11)], vec![replica(&before, "web", 9).with(older)]]
    {
        let objects = [&base[..], &traces].concat();
        assert_eq!(changes(&objects), exact);
        let snapshot = on(&["snapshot"], &objects).stdout;
        let told = run(&["explain", "-f", "-"], snapshot.as_bytes()).stdout;
        assert_has(&told, "changed requests.cpu from 500m to 500 (11m ago, by helm)");
        assert!(!snapshot.contains("fieldsV1"));
    }
    // Only the image changed.
    assert_eq!(changes(&[&base[..], &[replica_set(&after, 1, 9000), replica_set(&after, 2, 11)]].concat()), json!([]));
}

#[test]
fn a_pools_nodes_show_whether_its_taint_is_new() {
    let taints = json!([taint("maintenance", "now")]);
    let pool = managed(
        limited("100").with_spec(json!({"template": {"spec": {"taints": taints}}})),
        &[("helm", 11, json!({}))],
    );
    let labels = json!({"karpenter.sh/nodepool": "default"});
    let node =
        node("default", 1, 0).with(json!({"metadata": {"labels": labels, "creationTimestamp": minutes_ago(600)}}));
    let with = |node: Value| {
        changes(&[pool.clone(), node.with_spec(json!({"unschedulable": true})), unschedulable(pod("web", "1"))])
    };
    assert_eq!(
        with(node.clone()),
        json!([["NodePool/default", "taints", "unset", "maintenance=now:NoSchedule", "helm"]])
    );
    assert_eq!(with(node.with_spec(json!({"taints": taints}))), json!([]));
}

#[test]
fn another_namespaces_daemon_set_keeps_its_details_out_of_a_diagnosis() {
    let agent = deployment(&in_namespace(pod("agent", "3500m"), "security"), 0).with(json!({"kind": "DaemonSet"}));
    let resources = json!({"f:template": {"f:spec": {"f:containers": {"k:{}": {"f:resources": {}}}}}});
    let objects =
        [vec![limited("100"), managed(agent, &[("secret-tool", 11, resources)])], stuck(&pod("web", "1"), 1)].concat();
    assert_eq!(changes(&objects), json!([["DaemonSet/agent", "requests.cpu", null, null, null]]));
    let incident = on(&["incidents", "-o", "json"], &objects).json()["items"][0]["status"].take();
    assert_eq!([&incident["subject"]["name"], &incident["changes"][0]["manager"]], ["agent", "secret-tool"]);
}

#[test]
fn a_zone_that_is_down_is_one_incident_and_one_silent_node_is_none() {
    let silent = |node: Value| {
        let taints = json!([{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]);
        node.with(json!({"spec": {"taints": taints}, "status": {"conditions": [condition("Ready", "Unknown", "NodeStatusUnknown", "", 12)]}}))
    };
    let running = replica(&pod("web", "1"), "web", 9).with_spec(json!({"nodeName": "aks-user-z1-0"}));
    let waiting = [
        stuck(&pod("web", "1").with_spec(spread("web", 2)), 1),
        stuck(&pod("db", "1").with_spec(mounts(&["data"])), 1),
        stuck(&pod("cache", "1").with_spec(json!({"nodeSelector": {ZONE: "eastus-2"}})), 1),
    ];
    let rest = [
        &[node("user", 1, 0), running, silent(node("user", 2, 1))][..],
        &disk("data", &["eastus-2"]),
        &waiting.concat(),
    ]
    .concat();
    let incidents = |more: &[Value]| {
        run(&["incidents", "-f", "-", "-o", "json"], &list(&[&rest[..], more].concat())).json()["items"].take()
    };

    let found = incidents(&[silent(node("user", 2, 2))]);
    let status = &found[0]["status"];
    assert_eq!(
        json!([status["subject"], status["workloads"], found[1]]),
        json!([{"kind": "Zone", "name": "eastus-2"}, 3, null])
    );
    assert_has(&status["summary"], "Zone eastus-2 is down");
    assert!(!status["fixes"].to_string().contains("az aks"), "{status}");
    assert!(!incidents(&[]).to_string().contains("is down"));
}
