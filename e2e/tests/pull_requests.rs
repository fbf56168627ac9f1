//! `check` as a gate: where a finding lies, what is new, and the examples that are shipped.

mod admission;

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::check::{check, found};
use crate::docs::{examples, read_yaml};
use crate::harness::build::*;
use crate::harness::{Plane, binary, output_of, repository};
use crate::offline::{Ran, assert_has, list, run, run_command};

fn yaml(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---\n{}", serde_saphyr::to_string(object).unwrap())).collect()
}

fn write(folder: &Path, name: &str, objects: &[Value]) {
    std::fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
    std::fs::write(folder.join(name), yaml(objects)).unwrap();
}

fn check_in(folder: &Path, args: &[&str]) -> Ran {
    run_command(
        Command::new(binary()).current_dir(folder).env("KUBECONFIG", "/nonexistent").arg("check").args(args),
        b"",
    )
}

fn over(base: &[Value], change: &[Value], flags: &[&str]) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "base.yaml", base);
    write(folder.path(), "change.yaml", change);
    check_in(
        folder.path(),
        &[&["-f", "change.yaml", "--baseline", "base.yaml", "--new-only", "-o", "json"], flags].concat(),
    )
}

fn tiered(tier: &str) -> Value {
    node_pool("default", &[family("D")]).with_spec(json!({"template": {"metadata": {"labels": {"tier": tier}}}}))
}

fn selecting(name: &str, key: &str) -> Value {
    deployment(&pod(name, "1").with_spec(json!({"nodeSelector": {key: "web"}})), 2)
}

/// Two replicas of a Deployment, on two nodes of the pool `default`.
fn running(workload: &Value) -> Vec<Value> {
    let of_pool = json!({"metadata": {"labels": {"kubernetes.azure.com/agentpool": null, "karpenter.sh/nodepool": "default", "tier": "web"}}});
    let like = pod(workload["metadata"]["name"].as_str().unwrap(), "1").with(workload["spec"]["template"].clone());
    let on_node = |zone: u32| {
        let node = node("k", zone, 0).with(of_pool.clone());
        [
            like.clone().with(
                json!({"metadata": {"name": format!("web-{zone}")}, "spec": {"nodeName": node["metadata"]["name"]}}),
            ),
            node,
        ]
    };
    [&on_node(1)[..], &on_node(2), &[tiered("web"), workload.clone()]].concat()
}

#[test]
fn a_finding_has_the_line_at_which_its_object_begins_however_the_file_is_written() {
    let (pool, typo) = (tiered("web"), selecting("web", "teir"));
    let (whole, pretty) =
        (json!({"apiVersion": "v1", "items": [pool, typo], "kind": "List"}), |value| format!("{value:#}\n"));
    let documents = format!("# About it\n\n{}", yaml(&[pool.clone(), typo.clone()]));
    for (text, begins_above) in [
        (documents.replace('\n', "\r\n"), 0),
        (yaml(std::slice::from_ref(&whole)), 0),
        (pretty(&whole), 1),
        (pretty(&pool) + "\n" + &pretty(&typo), 1),
        (format!("{pool}\n\n{typo}\n"), 0),
    ] {
        let line = text.lines().position(|line| line.contains("apps/v1")).unwrap() + 1 - begins_above;
        let finding = &run(&["check", "-f", "-", "-o", "json"], text.as_bytes()).json()["findings"][0];
        assert_eq!(json!([finding["path"], finding["line"]]), json!(["-", line]), "{text}");
    }
}

#[test]
fn only_what_a_change_introduces_is_reported() {
    let (old_fault, sound) = (selecting("old", "teir"), selecting("web", "tier"));
    let base = [tiered("web"), old_fault.clone(), sound.clone()];
    let new = |change: &[Value], flags: &[&str]| found(&over(&base, change, flags));
    let harmless = over(&base, &base, &["--prune"]);
    assert_eq!((harmless.code, found(&harmless)), (0, vec![]));
    assert_eq!(new(&[old_fault.with_spec(json!({"replicas": 3}))], &[]), [""; 0]);
    assert_eq!(new(&[selecting("old", "tire")], &[]), ["LabelNotDefined Deployment/shop/old"]);
    assert_eq!(new(&[selecting("cart", "teir")], &[]), ["LabelNotDefined Deployment/shop/cart"]);

    let stranding = over(&base, &[tiered("api")], &[]);
    assert_eq!((stranding.code, found(&stranding)), (1, vec!["RequirementsConflict Deployment/shop/web".to_owned()]));
    assert_eq!(stranding.json()["findings"][0]["path"], "change.yaml");
    assert_eq!(new(&[tiered("api")], &["-n", "other"]), [""; 0]);

    let without_its_pool = [node_pool("other", &[family("D")]).with_spec(json!({"weight": 1})), sound];
    assert_eq!(new(&without_its_pool, &[]), [""; 0]);
    assert_eq!(new(&without_its_pool, &["--prune"]), ["LabelNotDefined Deployment/shop/web"]);
}

#[test]
fn a_wall_that_was_there_is_new_only_if_it_leaves_fewer_replicas() {
    let limited = |cpu: &str| tiered("web").with_spec(json!({"limits": {"cpu": cpu}}));
    let base = [limited("16"), deployment(&pod("web", "1"), 90)];
    assert_eq!(["32", "8"].map(|cpu| over(&base, &[limited(cpu)], &[]).code), [0, 1]);
}

#[test]
fn a_pools_edit_strands_workloads_although_its_old_nodes_have_room() {
    let base = running(&selecting("web", "tier"));
    let tainted = tiered("web").with_spec(json!({"template": {"spec": {"taints": [taint("team", "a")]}}}));
    assert_eq!(found(&over(&base, &[tiered("api")], &[])), ["RequirementsConflict Deployment/shop/web"]);
    assert_eq!(found(&over(&base, &[tainted], &[])), ["TaintNotTolerated Deployment/shop/web"]);
    let labelled = tiered("web").with_spec(json!({"template": {"metadata": {"labels": {"owner": "a"}}}}));
    assert_eq!(found(&over(&base, &[labelled], &[])), [""; 0]);
}

#[test]
fn an_edit_that_only_adds_a_port_or_a_rule_is_tried_on_all_replicas() {
    let mut on_port = pod("web", "1");
    on_port["spec"]["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
    let daemons = deployment(&on_port, 1)
        .with(json!({"kind": "DaemonSet", "metadata": {"name": "proxy", "namespace": "default"}}));
    let full =
        resource_quota("shop", json!({"requests.cpu": "2"})).with(json!({"status": {"used": {"requests.cpu": "2"}}}));
    let proxy = |zone| {
        on_port.clone().with(json!({"metadata": {"name": format!("proxy-{zone}"), "namespace": "default"}, "spec": {"nodeName": format!("aks-k-z{zone}-0")}}))
    };
    let base = [running(&deployment(&pod("web", "1"), 2)), vec![daemons, proxy(1), proxy(2), full]].concat();
    let apart = |key: &str| {
        let term = json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": "web"}}});
        pod("web", "1").with_spec(
            json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}),
        )
    };
    let codes = |edited: &Value| {
        let stopping_first = deployment(edited, 2).with_spec(json!({"strategy": {"type": "Recreate"}}));
        found(&over(&base, &[stopping_first], &[])).join(",").replace(" Deployment/shop/web", "")
    };
    assert_eq!(codes(&on_port), "HostPortConflict");
    assert_eq!(codes(&apart("kubernetes.io/arch")), "PodAffinityUnsatisfiable");
    assert_eq!(
        codes(&pod("web", "1").with_spec(spread("web", 4)).with_spec(json!({"nodeSelector": {ZONE: "eastus-1"}}))),
        "TopologySpreadUnsatisfiable"
    );
    assert_eq!(codes(&pod("web", "1500m")), "NamespaceQuotaExceeded");
    assert_eq!(codes(&apart(ZONE)), "");
}

#[test]
fn deleting_what_is_in_use_fails_and_a_class_that_is_a_slip_away_warns() {
    let account = object("v1", "ServiceAccount", "shop", "runner");
    let web = deployment(&pod("web", "1").with_spec(json!({"serviceAccountName": "runner"})), 1);
    let base = [tiered("web"), node_class("default"), account, web];
    for (gone, code) in ["NoNodePools", "NodeClassNotFound", "PodCreationRefused"].into_iter().enumerate() {
        let ran = over(&base, &[&base[..gone], &base[gone + 1..]].concat(), &["--prune"]);
        assert_eq!(ran.code, 1);
        assert_has(&found(&ran).join(" "), code);
    }
    let slip = tiered("web").with_spec(json!({"template": {"spec": {"nodeClassRef": {"name": "defualt"}}}}));
    let ran = over(&base, &[slip], &[]);
    assert_eq!((ran.code, found(&ran)), (0, vec!["NodeClassNotFound NodePool/default".to_owned()]));
}

#[test]
fn a_quota_counts_the_pods_that_run_and_gets_back_those_that_stop() {
    let (web, cart) = (deployment(&pod("web", "1"), 2), deployment(&pod("cart", "1"), 1));
    let quota = resource_quota("shop", json!({"requests.cpu": "2"}));
    assert_eq!(
        found(&over(&running(&web), &[quota.clone(), cart.clone()], &[])),
        ["NamespaceQuotaExceeded Deployment/shop/cart", "RolloutOutOfQuota Deployment/shop/web"]
    );

    let base = [running(&web), vec![quota.with(json!({"status": {"used": {"requests.cpu": "2"}}}))]].concat();
    let smaller = web.with_spec(json!({"replicas": 1}));
    assert_eq!(over(&base, &[smaller.clone(), cart], &[]).code, 0);
    assert_eq!(over(&base, &[smaller, job(&pod("once", "1"), 10).with_spec(json!({"completions": 1}))], &[]).code, 0);
    assert_eq!(over(&base, &[deployment(&pod("web", "2"), 2).with_spec(json!({"replicas": null}))], &[]).code, 1);
}

#[test]
fn a_daemon_sets_harm_to_a_pool_is_its_own_and_pods_that_cannot_be_tried_are_told_of() {
    let base = running(&selecting("web", "tier"));
    let daemons =
        deployment(&pod("agent", "900"), 1).with(json!({"kind": "DaemonSet", "metadata": {"namespace": "logs"}}));
    let ran = over(&base, &[daemons], &["-n", "logs"]);
    let finding = &ran.json()["findings"][0];
    assert_eq!([&finding["object"], &finding["path"]], ["NodePool/default", "change.yaml"]);

    let without_its_workload = &base[..base.len() - 1];
    assert_has(
        &over(without_its_workload, &[tiered("api")], &[]).stderr,
        "2 running pods on nodes that would be replaced",
    );
    assert!(!over(&base, &[tiered("api")], &[]).stderr.contains("Not tried"));
}

#[test]
fn a_job_for_kueue_is_tried_for_what_no_flavor_would_mend() {
    let pool = tiered("web")
        .with_spec(json!({"limits": {"cpu": "4"}, "template": {"spec": {"taints": [taint("spot", "true")]}}}));
    let queued = |key: &str| {
        job(&pod("train", "1").with_spec(json!({"nodeSelector": {key: "web"}})), 90)
            .with(json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "main"}}, "spec": {"suspend": true}}))
    };
    assert_eq!(
        ["tier", "teir"].map(|key| found(&check(&[pool.clone(), queued(key)], &[])).concat()),
        ["", "LabelNotDefined Job/shop/train"]
    );
}

#[test]
fn a_namespace_takes_in_the_manifests_that_name_none_and_a_warning_fails_on_request() {
    let unplaced = selecting("web", "teir").with(json!({"metadata": {"namespace": null}}));
    let objects = [tiered("web"), unplaced, selecting("cart", "teir")];
    assert_eq!(found(&check(&objects, &["-n", "ads"])), ["LabelNotDefined Deployment/ads/web"]);
    let twins = [node_pool("a", &[]), node_pool("b", &[])];
    assert_eq!([&[][..], &["--fail-on", "warning"]].map(|flags| check(&twins, flags).code), [0, 1]);
    assert_eq!(check(&twins, &["--new-only"]).code, 2);
}

#[test]
fn any_kind_with_a_pod_template_is_tried_and_others_that_run_pods_are_listed() {
    let of_kind = |api: &str, kind: &str| selecting("web", "teir").with(json!({"apiVersion": api, "kind": kind}));
    let training = object("kubeflow.org/v1", "PyTorchJob", "shop", "train")
        .with_spec(json!({"pytorchReplicaSpecs": {"Worker": selecting("web", "teir")["spec"]}}));
    let others = [
        of_kind("argoproj.io/v1alpha1", "Rollout"),
        of_kind("apps/v1", "ReplicaSet"),
        training,
        object("v1", "Service", "shop", "web"),
    ];
    let ran = check(&[&others[..], &[tiered("web")]].concat(), &[]);
    assert_eq!(found(&ran), ["LabelNotDefined ReplicaSet/shop/web", "LabelNotDefined Rollout/shop/web"]);
    assert_eq!(ran.json()["notTried"], json!(["PyTorchJob/shop/train"]));
}

#[test]
fn a_pools_faults_come_together_and_their_corrections_keep_what_was_written() {
    let impossible = [sizes(&["Standard_D4s_v5"]), family("E")];
    let pool = node_pool("a", &impossible).with_spec(json!({
        "weight": 500, "limits": {"cpu": "0"}, "disruption": {"consolidationPolicy": "WhenUnderutilized"},
        "template": {"spec": {"nodeClassRef": {"group": null, "name": "encrypted"}, "taints": [{"key": "a", "effect": "NoSchedul"}]}},
    }));
    let said = check(&[pool], &[]).stdout;
    for part in ["name: encrypted", "spec.weight", "consolidationPolicy", "taints[0].effect", "NoMatchingInstanceType"]
    {
        assert_has(&said, part);
    }
    let slips =
        [one_of("kubernetes.io/arch", &["x86_64"]), one_of("karpenter.sh/capacity-type", &["Spot"]), family("d")];
    let said = check(&[node_pool("a", &slips)], &[]).stdout;
    ["amd64", "spot", "D"].iter().for_each(|meant| assert_has(&said, &format!(r#"did you mean \"{meant}\""#)));
    let misplaced = object("karpenter.sh/v1", "NodePool", "", "a").with_spec(
        json!({"template": {"spec": {}}, "nodeClassRef": class_ref("encrypted"), "requirements": [family("E")]}),
    );
    let said = check(&[misplaced], &[]).stdout;
    assert!(said.contains("move") && !said.contains("name: default") && !said.contains("requirements: []"), "{said}");
}

/// The OASIS schema, as the library that writes the log ships it.
fn sarif_schema() -> Value {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository()).args([
        "metadata",
        "--format-version=1",
        "--locked",
        "--filter-platform=host-tuple",
    ]);
    let metadata: Value = serde_json::from_str(&output_of(&mut cargo)).unwrap();
    let library = metadata["packages"].as_array().unwrap().iter().find(|own| own["name"] == "serde-sarif").unwrap();
    let path = Path::new(library["manifest_path"].as_str().unwrap()).with_file_name("src/schema.json");
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

#[test]
fn sarif_meets_its_schema_and_hostile_text_stays_text_in_it_and_in_annotations() {
    let (folder, name) = (tempfile::tempdir().unwrap(), "a b,c:%\n::error::é.yaml");
    let hostile = selecting("web", "teir").with(json!({"metadata": {"name": "x\n::error::[a](http://b) {0} 100%"}}));
    let unusual = object("ray.io/v1", "RayJob", "shop", "a").with_spec(json!({"image": "a"}));
    write(folder.path(), name, &[hostile, tiered("web"), unusual]);
    let printed = |format| check_in(folder.path(), &["-f", folder.path().join(name).to_str().unwrap(), "-o", format]);

    let annotations = printed("github").stdout;
    assert!(
        annotations.starts_with("::error file=a b%2Cc%3A%25%0A%3A%3Aerror%3A%3Aé.yaml,line=2,title=LabelNotDefined::"),
        "{annotations}"
    );
    assert_eq!(
        annotations.lines().map(|line| line.split(' ').next().unwrap()).collect::<Vec<_>>(),
        ["::error", "::notice"]
    );

    let (log, mut compiler, mut schemas) = (printed("sarif").json(), boon::Compiler::new(), boon::Schemas::new());
    compiler.enable_format_assertions();
    compiler.add_resource("urn:sarif", sarif_schema()).unwrap();
    let schema = compiler.compile("urn:sarif", &mut schemas).unwrap();
    schemas.validate(&log, schema).unwrap_or_else(|error| panic!("{error:#}"));
    assert!(schemas.validate(&log.clone().with(json!({"version": "2"})), schema).is_err());
    let result = &log["runs"][0]["results"][0];
    assert_has(&result["message"]["text"], "[a] (http://b) {{0}} 100%");
    let file = json!({"uri": "a%20b%2Cc%3A%25%0A%3A%3Aerror%3A%3A%C3%A9.yaml"});
    assert_eq!(
        result["locations"][0]["physicalLocation"],
        json!({"artifactLocation": file, "region": {"startLine": 2}})
    );
    assert_eq!(
        run(&["check", "-f", "-", "-o", "sarif"], &list(&[tiered("web")])).json()["runs"][0]["results"],
        json!([])
    );
}

#[test]
fn the_pages_commands_the_workflow_and_the_hook_pass_a_sound_change_and_fail_a_bad_one() {
    let plane = Plane::bare();
    plane.install_karpenter_crds();
    let mut anothers_fault = selecting("old", "teir");
    anothers_fault["metadata"]["namespace"] = json!("default");
    let (base, folder) = ([tiered("web"), selecting("web", "tier")], plane.folder.path());
    plane.create(&[&[system_node(), node_class("default"), anothers_fault][..], &base].concat());
    write(folder, "base/manifests/all.yaml", &base);

    let (workflow, hook) = (read_yaml("config/examples/pull-request.yaml"), &read_yaml(".pre-commit-hooks.yaml")[0]);
    let step = workflow["jobs"]["provdiag"]["steps"].as_array().unwrap().last().unwrap()["run"].as_str().unwrap();
    let words = [&hook["entry"]].into_iter().chain(hook["args"].as_array().unwrap()).filter_map(Value::as_str);
    let (page, hook) = (examples("docs/everywhere.md", "sh").concat(), words.collect::<Vec<_>>().join(" "));
    for (tier, code) in [("web", 0), ("api", 1)] {
        write(
            folder,
            "manifests/all.yaml",
            &[tiered(tier), selecting("web", "tier"), deployment(&pod("cart", "1"), 1)],
        );
        for line in page.lines().chain([step, &hook]) {
            let ran = run_command(plane.command("sh").current_dir(folder).args(["-c", line]), b"");
            assert_eq!(
                ran.code,
                if line.contains(" check ") { code } else { 0 },
                "{line}\n{}{}",
                ran.stdout,
                ran.stderr
            );
        }
    }
}
