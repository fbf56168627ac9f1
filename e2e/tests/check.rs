//! `provdiag check`.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::harness::build::*;
use crate::harness::{CONTROLLER_USER, Plane, binary, equal, eventually};
use crate::offline::{Ran, assert_has, list, run, run_command};

pub fn check(objects: &[Value], flags: &[&str]) -> Ran {
    run(&[&["check", "-f", "-", "-o", "json"], flags].concat(), &list(objects))
}

/// Each finding as `code object`.
pub fn found(ran: &Ran) -> Vec<String> {
    ran.json()["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| format!("{} {}", finding["code"].as_str().unwrap(), finding["object"].as_str().unwrap()))
        .collect()
}

fn running(app: &str, node: &Value, spec: Value) -> Value {
    pod(app, "1")
        .with_spec(spec)
        .with(json!({"metadata": {"name": format!("{app}-0")}, "spec": {"nodeName": node["metadata"]["name"]}}))
}

#[test]
fn a_healthy_default_cluster_has_no_finding_until_a_bad_file_is_laid_over_it() {
    let plane = Plane::start();
    let surge = node_pool("system-surge", &[family("D")]).with_spec(json!({"template": {"metadata": {"labels": {"kubernetes.azure.com/mode": "system"}}, "spec": {"taints": [taint("CriticalAddonsOnly", "true")]}}}));
    let add_on = pod("coredns", "100m").with(json!({"metadata": {"namespace": "kube-system"}, "spec": {"tolerations": [taint("CriticalAddonsOnly", "true")]}}));
    plane.create(
        &[
            karpenter_cluster(),
            vec![surge, deployment(&add_on, 2), deployment(&pod("web", "1").with_spec(spread("web", 3)), 30)],
        ]
        .concat(),
    );
    let check = |flags: &[&str], input: &[u8]| {
        run_command(plane.command(binary()).args(["check", "-o", "json"]).args(flags), input)
    };
    let healthy = check(&[], b"");
    assert_eq!((healthy.code, found(&healthy)), (0, vec![]));

    let limited = node_pool("default", &[family("D")]).with_spec(json!({"limits": {"cpu": "16"}}));
    let changed = check(
        &["-f", "-", "--with-cluster"],
        &list(&[limited, deployment(&pod("db", "1").with_spec(mounts(&["gone"])), 1)]),
    );
    assert_eq!(
        (changed.code, found(&changed)),
        (
            1,
            vec![
                "VolumeClaimUnbound Deployment/shop/db".to_owned(),
                "NodePoolLimitReached Deployment/shop/web".to_owned()
            ]
        )
    );
}

#[test]
fn every_kind_of_workload_is_tried_and_what_files_only_refer_to_is_unknown() {
    let typo = deployment(&pod("a", "1").with_spec(json!({"nodeSelector": {"teir": "web"}})), 1);
    let of_kind = |kind: &str, version: &str| typo.clone().with(json!({"kind": kind, "apiVersion": version}));
    let cron_job = json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": typo["metadata"], "spec": {"jobTemplate": {"spec": typo["spec"]}}});
    let workloads = [
        typo.clone(),
        of_kind("StatefulSet", "apps/v1"),
        of_kind("Job", "batch/v1"),
        cron_job,
        pod("a", "900"),
        deployment(&pod("fine", "1").with_spec(mounts(&["elsewhere"])), 1),
    ];
    let wanted = [
        "LabelNotDefined CronJob/shop/a",
        "LabelNotDefined Deployment/shop/a",
        "LabelNotDefined Job/shop/a",
        "PodTooLarge Pod/shop/a",
        "LabelNotDefined StatefulSet/shop/a",
    ];
    assert_eq!(found(&check(&[&workloads[..], &[node_pool("default", &[family("D")])]].concat(), &[])), wanted);
}

#[test]
fn workloads_that_had_no_pool_to_be_tried_on_are_counted_and_named() {
    let pinned = pod("old", "1").with_spec(json!({"nodeSelector": {"kubernetes.azure.com/agentpool": "apps"}}));
    let workloads = [deployment(&pod("web", "900"), 1), deployment(&pinned, 1)];
    let beside = |others: &[Value]| check(&[&workloads[..], others].concat(), &[]);
    for others in [vec![], vec![node_class("default")]] {
        let ran = beside(&others);
        assert_eq!((ran.code, &ran.json()["notTried"]), (0, &json!(["Deployment/shop/old", "Deployment/shop/web"])));
    }
    assert_eq!(beside(&[node_pool("default", &[])]).json()["notTried"], json!(["Deployment/shop/old"]));
    assert_eq!(beside(&[node("apps", 1, 0)]).json()["notTried"], Value::Null);

    let text = run(&["check", "-f", "-"], &list(&workloads)).stdout.replace('\n', " ");
    for part in ["2 workloads", "Deployment/shop/web", "--with-cluster"] {
        assert_has(&text, part);
    }
}

#[test]
fn each_warning_has_its_cause() {
    let pools = [
        node_pool("a", &[sizes(&["Standard_D4s_v5"])])
            .with(json!({"spec": {"limits": {"cpu": "100"}}, "status": {"resources": {"cpu": "96"}}})),
        node_pool("b", &[]),
        node_pool("none", &[family("NC")]),
    ];
    let usage = json!({"name": {"value": "standardDSv5Family"}, "currentValue": "8", "limit": "12"});
    let sku = json!({"resourceType": "virtualMachines", "name": "Standard_D4s_v5", "locationInfo": [{"location": "eastus", "zones": ["1", "3"]}]});
    let managed = json!({"name": "aks", "location": "eastus", "nodeResourceGroup": "mc"});
    let (one, pinned) = (node("z1", 1, 0), json!({"nodeSelector": {"kubernetes.azure.com/agentpool": "z1"}}));
    let fixed = [
        running("old", &one, json!({})),
        deployment(&pod("old", "1").with_spec(pinned), 1),
        one,
        node("z2", 2, 0),
        autoscaler_status(&[group("z1", 1, 6, json!({})), group("z2", 1, 2, json!({}))], 0),
    ];
    let found = found(&check(&[&pools[..], &fixed, &[usage, sku, managed]].concat(), &[]));
    for wanted in [
        "NoMatchingInstanceType NodePool/none",
        "OverlappingNodePools NodePool/b",
        "LimitNearlyReached NodePool/a",
        "QuotaBelowLimit AgentPool/z1",
        "SizeMissingInZone AgentPool/z2",
        "AsymmetricZones AgentPool/z1",
        "BalanceSimilarNodeGroupsOff AgentPool/z1",
        "NotCoveredByNodePool Deployment/shop/old",
    ] {
        assert!(found.contains(&wanted.to_owned()), "{wanted} is not in {found:?}");
    }
}

#[test]
fn an_outage_lists_the_workloads_that_could_not_come_back() {
    let (one, two) = (node("z1", 1, 0), node("z2", 2, 0));
    let db = deployment(&pod("db", "1"), 1)
        .with(json!({"kind": "StatefulSet", "spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}}));
    let rest = [
        running("db", &one, mounts(&["data-db-0"])),
        running("web", &one, json!({})),
        deployment(&pod("web", "1"), 1),
        db,
        one,
        two,
    ];
    let cluster = [&disk("data-db-0", &["eastus-1"])[..], &rest].concat();
    for flags in [["--without-zone", "1"], ["--without-zone", "eastus-1"], ["--without-pool", "z1"]] {
        assert_eq!(found(&check(&cluster, &flags)), ["VolumeZoneConflict StatefulSet/shop/db"], "{flags:?}");
    }
    assert_eq!(check(&cluster, &["--without-zone", "2"]).code, 0);
    for flags in [["--without-pool", "typo"], ["--without-zone", "eastus-9"], ["--without-zone", "eastus2"]] {
        assert_eq!(check(&cluster, &flags).code, 2, "{flags:?}");
    }
}

#[test]
fn a_pool_of_several_zones_outlives_the_zone_of_its_only_node() {
    let only = node("apps", 2, 0);
    let cluster = [system_node(), running("web", &only, json!({})), deployment(&pod("web", "1"), 1), only];
    let in_zones = |zones: &[&str]| {
        let record = listed_pool("apps", 1, 5).with(json!({"availabilityZones": zones}));
        check(&[&cluster[..], &[record]].concat(), &["--without-zone", "2"]).code
    };
    assert_eq!((in_zones(&["1", "2", "3"]), in_zones(&["2"])), (0, 1));
}

#[test]
fn claims_that_are_still_to_be_made_and_jobs_that_failed_are_no_fault() {
    let plane = Plane::bare();
    plane.install_karpenter_crds();
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "provisioner": "disk.csi.azure.com", "volumeBindingMode": "WaitForFirstConsumer",
        "metadata": {"name": "managed", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
    });
    let classless = volume_claim("data", "").with_spec(json!({"storageClassName": null}));
    let scratch =
        json!({"volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": classless["spec"]}}}]});
    let failed = deployment(&pod("import", "900"), 1)
        .with(json!({"apiVersion": "batch/v1", "kind": "Job", "status": {"conditions": [condition("Failed", "True", "DeadlineExceeded", "", 5)]}}));
    let files = [
        deployment(&pod("cache", "1").with_spec(scratch), 1),
        deployment(&pod("db", "1").with_spec(mounts(&["data"])), 1),
        classless,
        failed,
    ];
    let laid_over = || {
        let flags = ["check", "-o", "json", "-f", "-", "--with-cluster"];
        found(&run_command(plane.command(binary()).args(flags), &list(&files)))
    };
    plane.create(&karpenter_cluster());
    assert_eq!(laid_over(), ["VolumeClaimUnbound Deployment/shop/db"], "no class is the default");
    plane.create(&[class]);
    assert_eq!(laid_over(), [""; 0]);
    assert_eq!(check(&[&karpenter_cluster()[..], &files].concat(), &[]).code, 0, "the files may lack the class");
}

#[test]
fn a_stateful_set_with_disks_is_tried_at_its_replica_count() {
    let apart = json!([{"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "db"}}}]);
    let db = pod("db", "1")
        .with_spec(json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}}));
    let with_replicas = |count| {
        let disks = json!({"kind": "StatefulSet", "spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}});
        found(&check(&[karpenter_cluster(), vec![deployment(&db, count).with(disks)]].concat(), &[]))
    };
    assert_eq!([3, 5].map(with_replicas), [&[][..], &["PodAffinityUnsatisfiable StatefulSet/shop/db"]]);
}

#[test]
fn replicas_still_count_as_running_when_their_templates_labels_are_edited() {
    let only = node("apps", 1, 0);
    let db = pod("db", "1").with(json!({"spec": {"nodeName": only["metadata"]["name"]}}));
    let edited =
        deployment(&pod("db", "1"), 3).with_spec(json!({"template": {"metadata": {"labels": {"version": "2"}}}}));
    let code = |running| {
        check(
            &(0..running)
                .map(|number| replica(&db, "db", number))
                .chain([only.clone(), edited.clone()])
                .collect::<Vec<_>>(),
            &[],
        )
        .code
    };
    assert_eq!([2, 3].map(code), [0, 0]);
}

#[test]
fn files_may_lack_the_pod_to_be_near_but_a_mistyped_topology_key_is_an_error() {
    let near = |key: &str| {
        let rules = json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": key, "labelSelector": {"matchLabels": {"app": "db"}}}]});
        let web = deployment(&pod("web", "1").with_spec(json!({"affinity": {"podAffinity": rules}})), 1);
        check(&[node_pool("default", &[]), web], &[]).code
    };
    assert_eq!([ZONE, "kubernetes.io/hostname", "topology.kubernetes.io/zones"].map(near), [0, 0, 1]);
}

#[test]
fn a_gate_passes_neither_what_it_could_not_list_nor_errors_that_no_one_read() {
    let plane = Plane::bare();
    plane.create(&[system_node()]);
    let as_controller = || {
        let kubeconfig = plane.kubeconfig(CONTROLLER_USER, None);
        run_command(plane.command(binary()).args(["check", "--kubeconfig"]).arg(kubeconfig), b"").code
    };
    assert_eq!(as_controller(), 0);
    let only_these = json!([{"apiGroups": [""], "resources": ["pods", "nodes"], "verbs": ["list"]}]);
    plane.patch("/apis/rbac.authorization.k8s.io/v1/clusterroles/provdiag", json!({"rules": only_these}));
    eventually(|| equal(as_controller(), 2));

    let mut command = Command::new(binary());
    let mut child = command.args(["check", "-f", "-"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    child.stdin.take().unwrap().write_all(&list(&[node_pool("default", &[]), pod("a", "900")])).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

#[test]
fn requirements_with_no_value_in_common_are_called_a_contradiction() {
    let absent = json!({"key": "karpenter.azure.com/sku-family", "operator": "DoesNotExist"});
    let said = |rules: &[Value]| check(&[node_class("default"), node_pool("default", rules)], &[]).stdout;
    assert_has(&said(&[family("D"), family("E")]), "on sku-family contradict each other");
    assert_has(&said(&[family("D"), absent.clone()]), "on sku-family contradict each other");
    assert_has(&said(std::slice::from_ref(&absent)), "sku-family unset");
    assert_has(&said(&[absent.clone(), absent]), "sku-family unset");
}
