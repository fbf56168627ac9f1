//! The engine alone, on one core: 50 NodePools over the whole size table.

use std::io::{BufWriter, Write};
use std::time::Instant;

use provdiag::cluster::{Cluster, PendingPod};
use provdiag::engine::packing::{Outlook, Replicas};
use provdiag::engine::{Engine, Timing};
use provdiag::explain::Explainer;
use provdiag::sources::{Loader, files};
use serde_json::{Value, json};

use crate::harness::build::*;
use crate::large_cluster::{platform, share_of, stuck_pod};

const PODS: usize = 10_000;
const NODES: usize = 5000;
const RUNS: usize = 5;

struct Model(Cluster, jiff::Timestamp);

impl Model {
    fn of(objects: impl Iterator<Item = Value>) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut writer = BufWriter::new(&file);
        platform().into_iter().chain(objects).for_each(|object| writeln!(writer, "{object}").unwrap());
        writer.flush().unwrap();
        let mut loader = Loader::new(None, true);
        assert!(files::read(&[file.path().to_owned()], &mut loader).unwrap().problems.is_empty());
        let (cluster, now) = loader.finish();
        Self(cluster, now)
    }

    /// What it takes to index the cluster and diagnose the pods whose names begin so, at best.
    fn milliseconds(&self, prefix: &str, with_fixes: bool) -> f64 {
        let pods = self.0.pending.values().map(Box::as_ref);
        let pods: Vec<&PendingPod> = pods.filter(|pending| pending.pod.metadata.name.starts_with(prefix)).collect();
        assert!(!pods.is_empty());
        let once = |_| {
            let began = Instant::now();
            let mut engine = Explainer::new(&self.0, &Timing::default(), self.1);
            let mut reports: Vec<_> = pods.iter().map(|pending| engine.diagnose(pending)).collect();
            if with_fixes {
                let shared = engine.shared_fixes(pods.iter().copied());
                reports.iter_mut().for_each(|report| engine.add_fixes(report, &shared));
            }
            std::hint::black_box(reports);
            began.elapsed().as_secs_f64() * 1000.0
        };
        (0..RUNS).map(once).fold(f64::MAX, f64::min)
    }

    /// What it takes to index the cluster and plan a workload with its walls, at best; and how many pods get a place.
    fn plan(&self, name: &str, wanted: usize) -> (f64, usize) {
        let once = |_| {
            let began = Instant::now();
            let workload = Replicas::workloads(&self.0).find(|(id, _)| id.name == name).unwrap();
            let replicas = Replicas::of(&self.0, workload, wanted, |_| true, self.1);
            let engine = Engine::new(&self.0, &Timing::default(), self.1);
            let outlooks = Outlook::of(engine.world(), &[], &[replicas.batches(engine.world())]);
            (began.elapsed().as_secs_f64() * 1000.0, outlooks[0].reach.placed())
        };
        (0..RUNS).map(once).min_by(|a, b| a.0.total_cmp(&b.0)).unwrap()
    }
}

/// Its OR-ed terms each fail at their last expression, and its rules each count every node and every running pod.
fn hostile_pod(name: &str, terms: usize, rules: usize) -> Value {
    let term = |number: usize| {
        let met = (0..31).map(|label| one_of(&format!("example.com/label-{label}"), &["value"]));
        json!({"matchExpressions": met.chain([one_of("team", &[&format!("absent-{number}")])]).collect::<Value>()})
    };
    let rule = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {}, "namespaceSelector": {}});
    let rules = json!({"requiredDuringSchedulingIgnoredDuringExecution": vec![rule; rules]});
    let terms = json!({"nodeSelectorTerms": (0..terms).map(term).collect::<Value>()});
    unschedulable(pod(name, "1")).with_spec(json!({
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}, "podAntiAffinity": rules},
    }))
}

fn plans() {
    let apart = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "apart"}}}]);
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}}});
    let kinds = [
        ("plain", "open", json!({})),
        ("spread", "open", spread("spread", 3)),
        ("apart", "open", apart),
        ("walled", "limited", json!({})),
    ];
    let workloads = kinds.clone().map(|(name, pool, rules)| {
        deployment(
            &pod(name, "1").with_spec(rules).with_spec(json!({"nodeSelector": {"karpenter.sh/nodepool": pool}})),
            0,
        )
    });
    let pools = [node_pool("open", &[]), node_pool("limited", &[]).with_spec(json!({"limits": {"cpu": "500"}}))];
    let model = Model::of(pools.into_iter().chain(workloads));
    for (name, ..) in kinds {
        for wanted in [1000, PODS, 10 * PODS] {
            let (milliseconds, placed) = model.plan(name, wanted);
            println!("a plan for {wanted} {name} replicas, of which {placed} can run: {milliseconds:.0} ms");
        }
    }
}

pub fn run() {
    plans();
    let rate = |pods: usize, with_fixes| {
        let model = Model::of((0..pods).map(|number| stuck_pod(number, 0)));
        pods as f64 * 1000.0 / model.milliseconds("", with_fixes)
    };
    println!("every pod a different shape: {:.0} pods a second", rate(PODS, false));
    println!("the same with the search for fixes: {:.0} pods a second", rate(1000, true));
    let replicas = |count| Model::of((0..count).map(|number| stuck_pod(0, number))).milliseconds("", false);
    println!("one pod: {:.1} ms; {PODS} replicas of it: {:.1} ms", replicas(1), replicas(PODS));

    // The first two are past the limits. The last is within them, and so gets a search for fixes.
    let hostile = [("many-terms", 100, 100), ("many-rules", 1, 100), ("within-limits", 2, 10)];
    let hostile_pods = hostile.map(|(name, terms, rules)| hostile_pod(name, terms, rules));
    let largest = Model::of((0..NODES).flat_map(share_of).chain(hostile_pods));
    println!("on {NODES} nodes, all {PODS} stuck pods: {:.0} ms", largest.milliseconds("stuck-", false));
    println!("  with fixes, one workload: {:.0} ms", largest.milliseconds("stuck-1-", true));
    for (name, ..) in hostile {
        println!("  with fixes, the hostile pod {name}: {:.0} ms", largest.milliseconds(name, true));
    }
}
