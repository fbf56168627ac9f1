//! Input as people have it, bad input, and hostile input.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::build::*;
use crate::harness::{binary, output_of};
use crate::offline::{assert_has, list, run, run_command};

const EXPLAIN: [&str; 7] = ["explain", "-f", "-", "-o", "json", "--now", "2099-01-01T00:00:00Z"];

fn objects() -> Vec<Value> {
    let pool = node_pool(
        "default",
        &[family("N"), json!({"key": "karpenter.azure.com/sku-cpu", "operator": "Lt", "values": ["9"]})],
    );
    vec![system_node(), node_class("default"), pool, unschedulable(pod("web", "12"))]
}

fn yaml(objects: &[Value]) -> String {
    objects
        .iter()
        .map(|object| format!("---\n# Source: chart/templates/x.yaml\n{}", serde_saphyr::to_string(object).unwrap()))
        .collect()
}

fn as_kubectl_prints(objects: &[Value]) -> String {
    serde_saphyr::to_string(&json!({"apiVersion": "v1", "items": objects, "kind": "List", "metadata": {}})).unwrap()
}

#[test]
fn every_way_of_saving_gives_the_same_answer() {
    let objects = objects();
    let (clean, text) = (run(&EXPLAIN, &list(&objects)), yaml(&objects));
    assert_has(&clean.stdout, "PodTooLarge");
    let utf16 = |text: &str| {
        [0xff, 0xfe].into_iter().chain(text.encode_utf16().flat_map(u16::to_le_bytes)).collect::<Vec<u8>>()
    };
    let unquoted = text.replace("\"9\"", "9").replace("\"N\"", "N").replace("\"12\"", "12");
    assert_ne!(unquoted, text);
    let others = "---\n---\n# only a comment\n---\napiVersion: scheduling.k8s.io/v1\nkind: PriorityClass\nmetadata: {name: high}\nvalue: 9\n---\napiVersion: other.io/v1\nkind: NodePool\nmetadata: {name: x}\nspec: 3\n";
    let as_dumped = |object: &Value| {
        let item = object.clone().with(json!({"kind": null, "apiVersion": null}));
        format!("---\nitems:\n- {item}\nkind: {}List\n", object["kind"].as_str().unwrap())
    };
    for (form, bytes) in [
        ("a cluster-info dump as YAML", objects.iter().map(as_dumped).collect::<String>().into_bytes()),
        ("documents", text.clone().into_bytes()),
        ("a YAML list", serde_saphyr::to_string(&json!({"kind": "List", "items": objects})).unwrap().into_bytes()),
        ("CRLF and a byte-order mark", format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes()),
        ("PowerShell's YAML", utf16(&text.replace('\n', "\r\n"))),
        ("PowerShell's JSON", utf16(&json!(objects).to_string())),
        ("JSON documents", objects.iter().map(|object| format!("{object:#}\n")).collect::<String>().into_bytes()),
        ("Lists appended with no ---", objects.chunks(1).map(as_kubectl_prints).collect::<String>().into_bytes()),
        ("objects appended with no ---", text.replace("---\n", "").into_bytes()),
        (
            "an array of Lists",
            json!(objects.chunks(2).map(|two| json!({"kind": "List", "items": two})).collect::<Vec<_>>())
                .to_string()
                .into_bytes(),
        ),
        ("an array of arrays", json!(objects.chunks(2).collect::<Vec<_>>()).to_string().into_bytes()),
        ("a repeated label", text.replace("    app: web\n", "    app: old\n    app: web\n").into_bytes()),
        ("unquoted numbers", unquoted.into_bytes()),
        ("empty documents and unknown kinds", format!("{others}{text}---\n").into_bytes()),
    ] {
        let ran = run(&EXPLAIN, &bytes);
        assert_eq!(ran.stdout, clean.stdout, "{form}: {}", ran.stderr);
        assert_eq!(ran.stderr.is_empty(), !form.contains("unknown kinds"), "{form}: {}", ran.stderr);
    }

    let dump = tempfile::tempdir().unwrap();
    std::fs::create_dir(dump.path().join("shop")).unwrap();
    std::fs::write(dump.path().join("shop/logs.txt"), "{ not data").unwrap();
    for object in &objects {
        let (kind, item) =
            (object["kind"].as_str().unwrap(), object.clone().with(json!({"kind": null, "apiVersion": null})));
        std::fs::write(
            dump.path().join(format!("shop/{kind}.json")),
            format!("{{\"kind\": \"{kind}List\", \"items\": [{item}]}}"),
        )
        .unwrap();
    }
    assert_eq!(
        run(&EXPLAIN.map(|arg| if arg == "-" { dump.path().to_str().unwrap() } else { arg }), b"").stdout,
        clean.stdout,
        "a cluster-info dump"
    );
}

#[test]
fn unusable_input_exits_2_and_says_where() {
    let bomb: String = (1..12)
        .map(|level| format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(",")))
        .collect();
    for (input, complaint) in [
        ("kind: Pod\nmetadata:\n  name: [a\nspec: {}\n".to_owned(), "line "),
        ("{\"items\": [\n{\"kind\": }]}".to_owned(), "line 2"),
        ("Name      CurrentValue    Limit\n--------  --------------  -----\nRegional  28  350\n".to_owned(), "-o json"),
        ("NAME   READY   STATUS\nweb    0/1     Pending\n".to_owned(), "-o json"),
        (String::new(), "no Kubernetes objects"),
        (json!([{"metadata": {"name": "without-a-kind"}}]).to_string(), "no Kubernetes objects"),
        (format!("a0: &a0 [x]\n{bomb}"), "aliases"),
        ("[".repeat(100_000), "standard input"),
        (format!("a: {}", "[".repeat(100_000)), "standard input"),
    ] {
        let ran = run(&EXPLAIN, input.as_bytes());
        assert_eq!((ran.code, ran.stdout.as_str()), (2, ""), "{}", ran.stderr);
        assert_has(&ran.stderr, complaint);
    }
    let missing = run(&["explain", "-f", "no/such.yaml"], b"");
    assert_eq!(missing.code, 2);
    assert_has(&missing.stderr, "no/such.yaml");
}

#[test]
fn what_is_not_kubectls_yaml_or_json_is_named_with_what_to_give_instead() {
    let (text, folder) = (as_kubectl_prints(&objects()), tempfile::tempdir().unwrap());
    let mut compressed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    std::io::Write::write_all(&mut compressed, text.as_bytes()).unwrap();
    for (name, bytes) in [
        ("describe.txt", b"Name:    web\nLabels:  app=web\n         tier=a\nEvents:\n  Type  Reason\n".to_vec()),
        ("dump.yaml.gz", compressed.finish().unwrap()),
        ("latin-1.yaml", [b"# caf\xe9\n", text.as_bytes()].concat()),
        ("no-mark.yaml", text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("prompt.yaml", format!("$ kubectl get pods -o yaml\n{text}").into_bytes()),
        ("warning.json", [b"Warning: v1 is deprecated\n", &list(&objects())[..]].concat()),
        ("colour.yaml", text.replace("kind", "\u{1b}[34mkind\u{1b}[0m").into_bytes()),
        ("template.yaml", b"apiVersion: v1\nkind: Pod\nmetadata:\n  name: {{ .Values.name }}\n".to_vec()),
    ] {
        let path = folder.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        let ran = run(&["explain", "-f", path.to_str().unwrap()], b"");
        assert_eq!((ran.code, ran.stdout.as_str()), (2, ""), "{name}");
        for part in [name, "-o yaml", "UTF-8"] {
            assert_has(&ran.stderr, part);
        }
    }
}

#[test]
fn a_list_that_ends_early_is_refused_wherever_it_ends() {
    let (yaml, json) = (as_kubectl_prints(&objects()), String::from_utf8(list(&objects())).unwrap());
    let first_item = yaml.find("- ").unwrap();
    let in_yaml = (first_item..yaml.rfind("List").unwrap() + 3).rev().step_by(97).map(|end| &yaml[..end]);
    for cut in in_yaml.chain([&json[..json.len() / 2], &json[..json.len() - 1]]) {
        let ran = run(&EXPLAIN, cut.as_bytes());
        assert_eq!((ran.code, ran.stdout.as_str()), (2, ""), "{cut}");
        assert_has(&ran.stderr, "cut short");
    }
}

#[test]
fn unquoted_text_that_looks_like_a_number_keeps_every_character() {
    let template = yaml(
        &[
            karpenter_cluster(),
            vec![unschedulable(pod("web", "1")).with_spec(json!({"nodeSelector": {"commit": "VALUE"}}))],
        ]
        .concat(),
    );
    for value in ["12e4567", "1e3", "1.10", "007", "0x1f", "123456789012345678901234567890", "no"] {
        let saved = run(&["snapshot", "-f", "-"], template.replace("VALUE", value).as_bytes());
        assert_has(&saved.stdout, &format!("\"commit\":\"{value}\""));
    }
}

#[test]
fn anchors_may_be_shared_by_many_and_may_not_expand_without_bound() {
    let first = unschedulable(pod("web", "900"));
    let others = (1..2000).map(|number| format!("- {{<<: *pod, metadata: {{name: web-{number}, namespace: shop}}}}\n"));
    let shared = format!("kind: List\nitems:\n- &pod {first}\n{}", others.collect::<String>());
    assert_has(&run(&["explain", "-f", "-", "web-1999"], shared.as_bytes()).stderr, "2000 Pod");

    let (long, aliases) = ("x".repeat(1_000_000), vec!["*a"; 9000].join(","));
    for bomb in [
        format!("a: &a {long}\nb: [{aliases}]\n"),
        format!("a: &a {long}\nitems: [{aliases}]\n"),
        format!("a: &a {{k: {long}}}\nb: {{<<: [{aliases}]}}\n"),
        format!("a: {}{long}{}\n", "&a [".repeat(95), "]".repeat(95)),
    ] {
        // The limit is on the heap, in KiB.
        let mut capped = Command::new("sh");
        capped.args(["-c", "ulimit -d 160000 && exec \"$0\" explain -f -"]).arg(binary());
        let ran = run_command(&mut capped, bomb.as_bytes());
        assert_eq!(ran.code, 2, "{}", ran.stderr);
        assert_has(&ran.stderr, "aliases");
    }
}

#[test]
fn there_is_no_all_clear_for_pods_that_were_not_read() {
    let running = pod("web", "1").with_spec(json!({"nodeName": "any"}));
    let explain = |files: &[(&str, Vec<u8>)], flags: &[&str]| {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("nodes.json"), list(&[system_node()])).unwrap();
        files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
        run(&[&["explain", "-f", folder.path().to_str().unwrap()], flags].concat(), b"")
    };
    let healthy = ("pods.json", list(std::slice::from_ref(&running)));
    let clear = explain(std::slice::from_ref(&healthy), &[]);
    assert_eq!((clear.code, clear.stdout.trim()), (0, "No pod is stuck in any namespace, of the 1 pod in the files."));
    assert_has(&clear.stderr, "read 2 files: 1 Pod, 1 Node");

    let page = json!({"kind": "PodList", "metadata": {"continue": "abc"}, "items": [running]});
    let status = json!({"apiVersion": "v1", "kind": "Status", "message": "pods is forbidden"});
    let beside_healthy = |bytes: &[u8]| vec![healthy.clone(), ("more.yaml", bytes.to_vec())];
    for (files, flags, complaint) in [
        (vec![], &[][..], "hold no pods"),
        (vec![("pods.json", list(&[]))], &["-o", "json"], "hold no pods"),
        (vec![("pods.txt", healthy.1.clone())], &[], "pods.txt"),
        (vec![("pods.yaml", Vec::new())], &[], "pods.yaml"),
        (vec![healthy.clone()], &["-n", "video"], "namespace video"),
        (
            beside_healthy(b"error: You must be logged in to the server (Unauthorized)"),
            &[],
            "more.yaml: it holds an error",
        ),
        (beside_healthy(status.to_string().as_bytes()), &[], "pods is forbidden"),
        (beside_healthy(page.to_string().as_bytes()), &[], "incomplete"),
        (beside_healthy(&list(&[pod("bad", "lots")])), &[], "Pod bad is left out"),
        (beside_healthy(&list(&[pod("slip", "1").with(json!({"kind": "pod"}))])), &[], "kind Pod"),
    ] {
        let ran = explain(&files, flags);
        assert_eq!((ran.code, ran.stdout.as_str()), (2, ""), "{complaint}");
        assert_has(&ran.stderr, complaint);
    }

    let skipping = explain(&[healthy, ("more.txt", Vec::new())], &[]);
    assert_has(&skipping.stdout, "with 1 file skipped");
    assert_has(&skipping.stderr, "more.txt");
}

#[test]
fn a_snapshot_names_no_subscription_or_resource_group_and_gives_the_same_answer() {
    const ID: &str = "11111111-2222-3333-4444-555555555555";
    let subnet = |group: &str| {
        format!(
            "/subscriptions/{ID}/resourceGroups/{group}/providers/Microsoft.Network/virtualNetworks/v/subnets/nodes"
        )
    };
    let usage =
        |id: String, used: u32| json!({"id": id, "name": {"value": "SubnetSpace"}, "currentValue": used, "limit": 100});
    let machine = format!(
        "azure:///subscriptions/{ID}/resourceGroups/mc_secret_aks_eastus/providers/Microsoft.Compute/virtualMachineScaleSets/aks-system-1-vmss/virtualMachines/0"
    );
    let labels = json!({"kubernetes.azure.com/cluster": "secret-nodes", "kubernetes.azure.com/network-resourcegroup": "secret-net", "kubernetes.azure.com/network-subscription": ID});
    let refusal = format!(
        "The client '{ID}' may not write in resource group 'secret-nodes' (/subscriptions/{ID}/resourceGroups/secret-net)."
    );
    let objects = [
        system_node().with(json!({"metadata": {"labels": labels}, "spec": {"providerID": machine}})),
        node_class("default").with_spec(json!({"vnetSubnetID": subnet("secret-net")})),
        node_pool("default", &[family("D")]),
        refused_claim("other-abcde", &refusal).with(json!({"status": {"providerID": machine}})),
        unschedulable(pod("web", "1")).with(json!({"metadata": {"uid": "aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee"}})),
        usage(subnet("secret-other"), 0),
        usage(subnet("SECRET-NET"), 100),
        json!({"id": format!("/subscriptions/{ID}/resourceGroups/secret/x"), "name": "aks", "properties": {"nodeResourceGroup": "secret-nodes"}}),
    ];
    let saved = run(&["snapshot", "-f", "-", "--now", EXPLAIN[6]], &list(&objects)).stdout;
    assert!(!saved.to_lowercase().contains("secret") && !saved.contains("11111111"), "{saved}");
    assert_has(&saved, "virtualMachineScaleSets/aks-system-1-vmss");

    let [before, after] =
        [list(&objects), saved.into_bytes()].map(|input| run(&EXPLAIN, &input).json()["items"][0].take());
    assert_eq!(before["status"]["reason"], "SubnetFull");
    assert_eq!((&after["spec"], &after["status"]["summary"]), (&before["spec"], &before["status"]["summary"]));
}

#[test]
fn an_owner_that_no_object_could_be_is_not_the_workload() {
    let workload = |kind: &str, name: &str| {
        let owner = json!({"apiVersion": "x.io/v1", "kind": kind, "name": name, "uid": "1", "controller": true});
        let owned = unschedulable(pod("web", "1")).with(json!({"metadata": {"ownerReferences": [owner]}}));
        run(&EXPLAIN, &list(&[owned])).json()["items"][0]["spec"]["workload"].take()
    };
    assert_eq!(workload("RayCluster", "train-1.a"), json!({"kind": "RayCluster", "name": "train-1.a"}));
    for (kind, name) in [("Call 555 now", "a"), ("Job", "see http://x"), ("Job", &"a".repeat(254))] {
        assert_eq!(workload(kind, name), json!({"kind": "Pod", "name": "web"}));
    }
}

#[test]
fn one_malformed_object_is_reported_and_the_rest_are_diagnosed() {
    let ran = run(&EXPLAIN, &list(&[vec![pod("bad", "lots")], objects()].concat()));
    assert_eq!((ran.code, ran.json()["items"].as_array().unwrap().len()), (0, 1));
    assert_has(
        &ran.stderr,
        "item 1: Pod bad is left out: spec.containers[0].resources.requests.cpu: \"lots\" is not a quantity",
    );
}

#[test]
fn a_snapshot_holds_no_secrets() {
    let mut web = unschedulable(pod("web", "12")).with(json!({"metadata": {"annotations": {"note": "SECRET"}}}));
    web["spec"]["containers"][0] = web["spec"]["containers"][0]
        .clone()
        .with(json!({"env": [{"name": "KEY", "value": "SECRET"}], "args": ["SECRET"], "image": "SECRET"}));
    let others = ["Secret", "ConfigMap"].map(
        |kind| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "keys"}, "data": {"status": "SECRET"}}),
    );
    let ran = run(&["snapshot", "-f", "-"], &list(&[&objects()[..3], &[deployment(&web, 1), web], &others].concat()));
    assert!(!ran.stdout.contains("SECRET"));
    assert_has(&run(&["explain", "-f", "-"], ran.stdout.as_bytes()).stdout, "PodTooLarge");
}

#[test]
fn hostile_text_stays_inert_in_the_terminal_and_in_commands() {
    const NASTY: &str = "x'; touch pwned; '$(touch pwned)`touch pwned`\"\n\u{1b}[2J\u{202e}";
    let terms: Vec<Value> =
        (0..20_000).map(|number| json!({"matchExpressions": [one_of(&format!("k{number}"), &["v"])]})).collect();
    let specs = [
        json!({"schedulerName": NASTY.repeat(10_000)}),
        json!({"containers": [{"name": NASTY.split('"').next(), "resources": {"requests": {"cpu": "2000"}}}]}),
        json!({"nodeSelector": {NASTY: NASTY, "kubernetes.io/os": "linux"}}),
        mounts(&[NASTY]),
        json!({"containers": containers(json!({"cpu": "1e100", "memory": "1e100"}))}),
        json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}}),
    ];
    let pods: Vec<Value> = specs
        .into_iter()
        .zip(0..)
        .map(|(spec, number)| {
            unschedulable(replica(&pod("web", "1"), ["web", NASTY][usize::from(number == 0)], number)).with_spec(spec)
        })
        .collect();
    let forged = event(&pods[2], "karpenter", "FailedScheduling", &NASTY.repeat(1000), 0);
    let input = list(&[karpenter_cluster(), pods, vec![forged, volume_claim(NASTY, "gone")]].concat());

    let text = run(&["explain", "-f", "-"], &input).stdout;
    assert!(text.contains("touch pwned") && !text.contains(['\u{1b}', '\u{202e}']));
    let (items, folder) =
        (run(&["explain", "-f", "-", "-o", "json"], &input).json()["items"].take(), tempfile::tempdir().unwrap());
    assert_eq!(items.as_array().unwrap().iter().filter(|item| item.to_string().len() < 8192).count(), 6);
    let commands = items
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|item| item["status"]["fixes"].as_array().unwrap())
        .filter_map(|fix| fix["command"].as_str());
    let echoed: String = commands
        .map(|command| {
            output_of(
                Command::new("sh")
                    .current_dir(&folder)
                    .args(["-c", &format!("kubectl() {{ echo \"$@\"; }}; az() {{ :; }}; {command}")]),
            )
        })
        .collect();
    assert_has(&echoed, "touch pwned");
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn it_works_as_a_kubectl_plugin_and_has_completions() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(binary(), folder.path().join("kubectl-provdiag")).unwrap();
    let printed = output_of(
        Command::new(crate::harness::tool("kubernetes", "kubectl"))
            .env("PATH", folder.path())
            .args(["provdiag", "crd"]),
    );
    let saved = |name| std::fs::read_to_string(crate::harness::repository().join(format!("crds/{name}.yaml"))).unwrap();
    let both = ["provisioningdiagnoses", "provisioningincidents"].map(saved).join("---\n");
    assert_eq!(printed, both, "save each document of `provdiag crd` to its file in crds");
    assert_has(&run(&["completions", "bash"], b"").stdout, "--without-zone");
}

#[test]
fn a_replica_set_is_known_by_its_running_pods() {
    let running = replica(&pod("web", "1"), "web", 0).with_spec(json!({"nodeName": "any"}));
    let code = |target| run(&["explain", "-f", "-", target], &list(std::slice::from_ref(&running))).code;
    assert_eq!(["rs/web-7d9f", "rs/typo-7d9f"].map(code), [0, 2]);
}
