//! The engine alone, on one core: 50 NodePools over the whole size table.

use std::time::Instant;

use provdiag::diagnose::{Engine, Timing};
use provdiag::sources::{Loader, files};
use serde_json::{Value, json};

use crate::harness::build::*;
use crate::large_cluster::{machine, platform, stuck_pod};

const PODS: usize = 10_000;

/// The seconds that it takes to index the cluster and diagnose the pods among these objects, at best of three.
fn seconds(objects: impl Iterator<Item = Value>, with_fixes: bool) -> f64 {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, platform().into_iter().chain(objects).collect::<Value>().to_string()).unwrap();
    let mut loader = Loader::new(None, true);
    assert!(files::read(&[file.path().to_owned()], &mut loader).unwrap().is_empty());
    let (cluster, now) = loader.finish();
    let once = |_| {
        let began = Instant::now();
        let mut engine = Engine::new(&cluster, &Timing::default(), now);
        engine.set_fix_search(with_fixes);
        cluster.pending.values().for_each(|pending| drop(std::hint::black_box(engine.diagnose(pending))));
        began.elapsed().as_secs_f64()
    };
    (0..3).map(once).fold(f64::MAX, f64::min)
}

/// Past every limit, with OR-ed terms that each fail at their last expression, and rules that each count every node.
fn hostile_pod() -> Value {
    let term = |number: usize| {
        let met = (0..31).map(|label| one_of(&format!("example.com/label-{label}"), &["value"]));
        json!({"matchExpressions": met.chain([one_of("team", &[&format!("absent-{number}")])]).collect::<Value>()})
    };
    let spreads: Value = (0..100).map(|_| spread("any", 1)["topologySpreadConstraints"][0].clone()).collect();
    let rule = json!({"topologyKey": ZONE, "labelSelector": {}, "namespaceSelector": {}});
    let rules = json!({"requiredDuringSchedulingIgnoredDuringExecution": vec![rule; 100]});
    let terms = json!({"nodeSelectorTerms": (0..100).map(term).collect::<Value>()});
    unschedulable(pod("hostile", "1")).with_spec(json!({
        "topologySpreadConstraints": spreads,
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}, "podAffinity": rules, "podAntiAffinity": rules},
    }))
}

pub fn run() {
    let distinct = || (0..PODS).map(|number| stuck_pod(number, 0));
    println!("every pod a different shape: {:.0} pods a second", PODS as f64 / seconds(distinct(), false));
    println!("the same with the search for fixes: {:.0} pods a second", 1000.0 / seconds(distinct().take(1000), true));
    let replicas = |count| seconds((0..count).map(|number| stuck_pod(0, number)), false) * 1000.0;
    println!("one pod: {:.1} ms; {PODS} replicas of it: {:.1} ms", replicas(1), replicas(PODS));
    let beside_nodes = |pod: Value| seconds((0..5000).flat_map(machine).chain([pod]), true) * 1000.0;
    let [ordinary, hostile] = [stuck_pod(1, 0), hostile_pod()].map(beside_nodes);
    println!("with 5000 nodes and fixes, one pod: {ordinary:.0} ms; a hostile one: {hostile:.0} ms");
}
