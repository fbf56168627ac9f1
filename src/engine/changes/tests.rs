//! Each edit is made beside decoys, of which none may be named.

use jiff::Timestamp;

use crate::cluster::Cluster;
use crate::engine::testing::*;
use crate::engine::{Engine, Timing};
use crate::objects::{Area, Key, Kind};

fn apply(cluster: &mut Cluster, object: Value) {
    let kind = Kind::find(None, object["kind"].as_str().unwrap()).unwrap();
    cluster.apply(kind.read(json!({}).with(object)).unwrap(), Timestamp::now()).unwrap();
}

fn pool() -> Value {
    let zones = one_of(ZONE, &["eastus-1", "eastus-2"]);
    node_pool("main", &[sizes(&["Standard_D4s_v5", "Standard_D16s_v5"]), zones])
        .pool_label("tier", "web")
        .pool_limit("64")
}

fn web() -> Value {
    pod("web", "6").selecting("tier", "web").selecting(ZONE, "eastus-2")
}

fn agent(cpu: &str) -> Value {
    deployment(&pod("agent", cpu), 0).with(json!({"kind": "DaemonSet", "spec": {"replicas": null}}))
}

/// What is named once `edit` has been made and a pod like `pod` waits.
fn named(pod: Value, edit: impl FnOnce(&mut Cluster)) -> Vec<(String, Area)> {
    let other = || node_pool("other", &[]).pool_label("tier", "batch");
    let mut cluster = cluster_of([
        pool(),
        other(),
        agent("100m"),
        deployment(&web(), 2),
        deployment(&web().with(json!({"metadata": {"name": "cart"}})), 1),
    ]);
    cluster.is_watched = true;
    for decoy in [
        other().pool_taint("maintenance", "soon").pool_limit("0"),
        pool().with_spec(json!({"weight": 5})).pool_label("owner", "platform"),
        node_class("default").with_spec(json!({"osDiskSizeGB": 100})),
        agent("150m"),
        deployment(&web().with(json!({"metadata": {"name": "cart"}})).selecting("tier", "gone"), 500),
        deployment(&web().tolerating("spot", "yes"), 3),
    ] {
        apply(&mut cluster, decoy);
    }
    edit(&mut cluster);
    apply(&mut cluster, unschedulable(replica(&pod, "web", 0)));

    let mut engine = Engine::new(&cluster, &Timing::default(), Timestamp::now());
    let diagnosis = engine.diagnose(cluster.pending.values().next().unwrap()).shared;
    diagnosis.changes.found.iter().map(|change| (change.object.name.to_string(), change.area().unwrap())).collect()
}

#[test]
fn an_edit_to_the_platform_is_named_alone() {
    let requiring = |size: &str, zone: &str| {
        pool().with_spec(json!({"template": {"spec": node_pool("", &[sizes(&[size]), one_of(ZONE, &[zone])])["spec"]["template"]["spec"]}}))
    };
    for (edited, object, area) in [
        (pool().pool_limit("8"), "main", Area::Limits),
        (pool().pool_taint("maintenance", "now"), "main", Area::Taints),
        (pool().pool_label("tier", "frontend"), "main", Area::Labels),
        (requiring("Standard_D16s_v5", "eastus-1"), "main", Area::Requirements),
        (requiring("Standard_D4s_v5", "eastus-2"), "main", Area::Requirements),
        (pool().with_spec(json!({"template": {"spec": {"nodeClassRef": class_ref("gone")}}})), "main", Area::ClassRef),
        (agent("12"), "agent", Area::Requests),
    ] {
        assert_eq!(named(web(), |cluster| apply(cluster, edited.clone())), [(object.to_owned(), area)], "{edited}");
    }
}

#[test]
fn a_deletion_is_named_alone() {
    for (kind, name) in [(Kind::NodeClass, "default"), (Kind::NodePool, "main")] {
        let key = Key { name: name.into(), ..Key::default() };
        let found = named(web(), |cluster| _ = cluster.remove(kind, &key, Timestamp::now()));
        assert_eq!(found, [(name.to_owned(), Area::Existence)]);
    }
}

#[test]
fn an_edit_to_the_workload_is_named_alone() {
    let larger = web().with_spec(json!({"containers": containers(json!({"cpu": "600"}))}));
    for (edited, area) in [(web().selecting("teir", "web"), Area::NodeSelector), (larger, Area::Requests)] {
        let found = named(edited.clone(), |cluster| apply(cluster, deployment(&edited, 3)));
        assert_eq!(found, [("web".to_owned(), area)]);
    }
}

#[test]
fn a_limit_that_was_raised_is_not_to_blame_and_a_leap_in_replicas_is() {
    let full = |limit: &str| pool().pool_limit(limit).with(json!({"status": {"resources": {"cpu": "80"}}}));
    assert_eq!(named(web(), |cluster| apply(cluster, full("80"))), []);
    let leap =
        |cluster: &mut Cluster| [full("80"), deployment(&web(), 300)].into_iter().for_each(|own| apply(cluster, own));
    assert_eq!(named(web(), leap), [("web".to_owned(), Area::Replicas)]);
}
