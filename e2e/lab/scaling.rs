//! How the commands' time grows with ten times the input, for each shape of input.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::{Value, json};

use crate::harness::binary;
use crate::harness::build::*;
use crate::large_cluster::{machine, on_node, platform, share_of};

const RUNS: usize = 3;
const COMMANDS: [&str; 3] = ["explain", "check", "capacity"];

/// Its name, its smaller size, and the objects of each unit of size.
type Shape = (&'static str, usize, fn(usize) -> Vec<Value>);

const SHAPES: [Shape; 7] = [
    ("usual", 500, share_of),
    ("rules", 100, with_rules),
    ("stateful", 100, stateful),
    ("bare", 100, bare),
    ("pools", 20, own_pool),
    ("quotas", 200, refused),
    ("devices", 100, claiming),
];

fn in_pool(number: usize, pod: Value) -> Value {
    pod.with_spec(json!({"nodeSelector": {"team": format!("pool-{}", number % 50)}}))
}

fn apart(app: &str, cpu: &str) -> Value {
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": app}}});
    let rule = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    pod(app, cpu).with_spec(spread(app, 1)).with_spec(json!({"affinity": rule}))
}

/// A node's 30 pods and 2 stuck ones, all in one namespace, with spread and anti-affinity.
fn with_rules(node: usize) -> Vec<Value> {
    let mut objects = Vec::from(machine(node));
    for slot in 0..30 {
        let app = format!("app-{}-{slot}", node / 10);
        objects.push(on_node(replica(&apart(&app, "100m"), &app, node), node));
        objects.extend(node.is_multiple_of(10).then(|| deployment(&apart(&app, "100m"), 10)));
    }
    let app = format!("stuck-{node}");
    let stuck = in_pool(node, apart(&app, "5"));
    objects.extend((0..2).map(|number| unschedulable(replica(&stuck, &app, number))).chain([deployment(&stuck, 2)]));
    objects
}

/// A node's 6 pods and 2 stuck ones, of one StatefulSet that spreads, each with its own labels and disk.
fn stateful(node: usize) -> Vec<Value> {
    let like = |cpu| pod("db", cpu).with_spec(spread("db", 1));
    let templates = json!({"volumeClaimTemplates": [volume_claim("data", "")]});
    let set = deployment(&like("5"), 8 * (node as u32 + 1)).with(json!({"kind": "StatefulSet", "spec": templates}));
    let mut objects = [&machine(node)[..], &[set]].concat();
    for ordinal in node * 8..(node + 1) * 8 {
        let (name, is_stuck) = (format!("db-{ordinal}"), ordinal % 8 < 2);
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "db", "controller": true});
        let meta =
            json!({"name": name, "labels": {"statefulset.kubernetes.io/pod-name": name}, "ownerReferences": [owner]});
        let pod = like(if is_stuck { "5" } else { "100m" })
            .with(json!({"metadata": meta, "spec": mounts(&[&format!("data-{name}")])}));
        objects.extend(disk(&format!("data-{name}"), &[&format!("eastus-{}", node % 3 + 1)]));
        objects.push(if is_stuck { unschedulable(in_pool(1, pod)) } else { on_node(pod, node) });
    }
    objects
}

/// A node's 30 pods and 2 stuck ones, with no owner, and no two alike.
fn bare(node: usize) -> Vec<Value> {
    let running = (0..30).map(|slot| on_node(pod(&format!("task-{node}-{slot}"), "100m"), node));
    let stuck = (0..2)
        .map(|slot| unschedulable(in_pool(node, pod(&format!("stuck-{node}-{slot}"), &format!("{}m", 4000 + node)))));
    machine(node).into_iter().chain(running).chain(stuck).collect()
}

/// A team's pool at its limit, and a workload that waits for it.
fn own_pool(team: usize) -> Vec<Value> {
    let name = format!("team-{team}");
    let stuck = pod(&name, "5").with_spec(json!({"nodeSelector": {"team": name}}));
    let pool = node_pool(&name, &[])
        .with_spec(json!({"limits": {"cpu": "2"}, "template": {"metadata": {"labels": {"team": name}}}}));
    (0..20).map(|number| unschedulable(replica(&stuck, &name, number))).chain([pool, deployment(&stuck, 20)]).collect()
}

/// A namespace whose quota refuses its one workload's pods.
fn refused(team: usize) -> Vec<Value> {
    let name = format!("team-{team}");
    let refusal = [condition(
        "ReplicaFailure",
        "True",
        "FailedCreate",
        "exceeded quota: team, requested: pods=1, used: pods=0, limited: pods=0",
        9,
    )];
    let workload = deployment(&in_pool(team, pod("web", "1")), 5)
        .with(json!({"metadata": {"namespace": name}, "status": {"observedGeneration": 1, "conditions": refusal}}));
    vec![namespace(&name), resource_quota(&name, json!({"pods": "0"})), workload]
}

/// A node with eight devices, and a workload that selects none of them.
fn claiming(node: usize) -> Vec<Value> {
    let (dra, app) = (
        |kind, namespace, name: &str| object("resource.k8s.io/v1", kind, namespace, name),
        format!("train-{}", node / 10),
    );
    let (mut objects, cel) = (share_of(node), |source: &str| json!([{"cel": {"expression": source}}]));
    objects.retain(|object| !object["metadata"]["name"].as_str().unwrap().starts_with("stuck-"));
    let host = objects[0]["metadata"]["name"].clone();
    let devices: Vec<Value> =
        (0..8).map(|number| json!({"name": format!("d{number}"), "attributes": {"model": {"string": "t4"}}})).collect();
    let way = json!({"deviceClassName": "gpu", "selectors": cel("device.attributes['a.io'].model == 'a100'")});
    let stuck =
        pod(&app, "10m").with_spec(json!({"resourceClaims": [{"name": "c", "resourceClaimTemplateName": "card"}]}));
    objects.extend([
        dra("DeviceClass", "", "gpu").with_spec(json!({"selectors": cel("device.driver == 'a.io'")})),
        dra("ResourceSlice", "", host.as_str().unwrap())
            .with_spec(json!({"driver": "a.io", "nodeName": host, "pool": {"name": host}, "devices": devices})),
        dra("ResourceClaimTemplate", "shop", "card")
            .with_spec(json!({"spec": {"devices": {"requests": [{"name": "r", "exactly": way}]}}})),
        unschedulable(replica(&stuck, &app, node)),
        deployment(&stuck, 10),
    ]);
    objects
}

/// As kubectl prints a list.
fn save(path: &Path, objects: impl Iterator<Item = Value>) {
    let (mut file, is_yaml) = (BufWriter::new(File::create(path).unwrap()), path.extension().unwrap() == "yaml");
    write!(file, "{}", if is_yaml { "apiVersion: v1\nitems:\n" } else { "{\"apiVersion\": \"v1\", \"items\": [\n" })
        .unwrap();
    for (number, object) in platform().into_iter().chain(objects).enumerate() {
        let text = match is_yaml {
            true => serde_saphyr::to_string(&[object]).unwrap(),
            false => format!("{}{object:#}\n", if number > 0 { "," } else { "" }),
        };
        file.write_all(text.as_bytes()).unwrap();
    }
    writeln!(file, "{}", if is_yaml { "kind: List" } else { "], \"kind\": \"List\"}" }).unwrap();
}

/// The best of a few runs. The commands use one core.
fn seconds(command: &str, file: &Path) -> f64 {
    let once = || {
        let (began, mut run) = (Instant::now(), Command::new(binary()));
        let status = run.args([command, "-f"]).arg(file).stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap();
        // Pods without an owner give `capacity` nothing to plan.
        if status.code() == Some(2) { f64::NAN } else { began.elapsed().as_secs_f64() }
    };
    let first = once();
    (1..RUNS).take_while(|_| first < 5.0).map(|_| once()).fold(first, f64::min)
}

pub fn run(only: &[String], keep_in: Option<&Path>) {
    keep_in.into_iter().for_each(|folder| std::fs::create_dir_all(folder).unwrap());
    let temporary = tempfile::tempdir().unwrap();
    let saved = |(name, _, unit): Shape, size: usize, ending: &str| {
        let path = keep_in.unwrap_or(temporary.path()).join(format!("{name}-{size}.{ending}"));
        if !path.exists() {
            save(&path, (0..size).flat_map(unit));
        }
        path
    };
    println!("| Input | {} |\n|---|---|---|---|", COMMANDS.join(" | "));
    for shape in SHAPES.into_iter().filter(|(name, ..)| only.is_empty() || only.iter().any(|own| own == name)) {
        let files = [shape.1, 10 * shape.1].map(|size| saved(shape, size, "json"));
        let cells = COMMANDS.map(|command| {
            let [small, large] = files.each_ref().map(|file| seconds(command, file));
            if small.is_nan() {
                String::new()
            } else {
                format!("{small:.2} s, {large:.2} s: {:.1} times", large / small)
            }
        });
        println!("| {} | {} |", shape.0, cells.join(" | "));
    }
    let [json, yaml] = ["json", "yaml"].map(|ending| seconds("explain", &saved(SHAPES[0], SHAPES[0].1, ending)));
    println!("explain on the smaller usual input: {json:.2} s as JSON, {yaml:.2} s as YAML: {:.1} times", yaml / json);
}
