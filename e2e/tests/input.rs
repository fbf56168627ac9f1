//! Input as people have it, bad input, and hostile input.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::build::*;
use crate::harness::{binary, output_of};
use crate::offline::{assert_has, list, run};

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
        ("unquoted numbers", unquoted.into_bytes()),
        ("empty documents and unknown kinds", format!("{others}{text}---\n").into_bytes()),
    ] {
        let ran = run(&EXPLAIN, &bytes);
        assert_eq!((ran.stderr.as_str(), &ran.stdout), ("", &clean.stdout), "{form}");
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
        (format!("a0: &a0 [x]\n{bomb}"), "standard input"),
        ("[".repeat(100_000), "recursion limit"),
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
        json!({"nodeSelector": {NASTY: NASTY}}),
        mounts(&[NASTY]),
        json!({"containers": containers(json!({"cpu": "1e100", "memory": "1e100"}))}),
        json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}}),
    ];
    let pods: Vec<Value> = specs
        .into_iter()
        .zip(0..)
        .map(|(spec, number)| unschedulable(replica(&pod("web", "1"), NASTY, number)).with_spec(spec))
        .collect();
    let forged = event(&pods[1], "karpenter", "FailedScheduling", &NASTY.repeat(1000), 0);
    let input = list(&[karpenter_cluster(), pods, vec![forged, volume_claim(NASTY, "gone")]].concat());

    let text = run(&["explain", "-f", "-"], &input).stdout;
    assert!(text.contains("touch pwned") && !text.contains(['\u{1b}', '\u{202e}']));
    let (items, folder) =
        (run(&["explain", "-f", "-", "-o", "json"], &input).json()["items"].take(), tempfile::tempdir().unwrap());
    assert_eq!(items.as_array().unwrap().iter().filter(|item| item.to_string().len() < 8192).count(), 5);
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
    assert_eq!(
        printed,
        std::fs::read_to_string(crate::harness::repository().join("crds/provisioningdiagnoses.yaml")).unwrap(),
        "run: provdiag crd > crds/provisioningdiagnoses.yaml"
    );
    assert_has(&run(&["completions", "bash"], b"").stdout, "--without-zone");
}

#[test]
fn a_replica_set_is_known_by_its_running_pods() {
    let running = replica(&pod("web", "1"), "web", 0).with_spec(json!({"nodeName": "any"}));
    let code = |target| run(&["explain", "-f", "-", target], &list(std::slice::from_ref(&running))).code;
    assert_eq!(["rs/web-7d9f", "rs/typo-7d9f"].map(code), [0, 2]);
}
