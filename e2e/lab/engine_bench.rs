//! The engine alone, on one core: 50 NodePools over the whole size table.

use std::time::Instant;

use provdiag::diagnose::{Engine, Timing};
use provdiag::sources::{Loader, files};
use serde_json::Value;

use crate::large_cluster::{platform, stuck_pod};

const PODS: usize = 10_000;

/// The seconds that it takes to index the cluster and diagnose these pods, at best of three.
fn seconds(pods: impl Iterator<Item = Value>, with_fixes: bool) -> f64 {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, platform().into_iter().chain(pods).collect::<Value>().to_string()).unwrap();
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

pub fn run() {
    let distinct = || (0..PODS).map(|number| stuck_pod(number, 0));
    println!("every pod a different shape: {:.0} pods a second", PODS as f64 / seconds(distinct(), false));
    println!("the same with the search for fixes: {:.0} pods a second", 1000.0 / seconds(distinct().take(1000), true));
    let replicas = |count| seconds((0..count).map(|number| stuck_pod(0, number)), false) * 1000.0;
    println!("one pod: {:.1} ms; {PODS} replicas of it: {:.1} ms", replicas(1), replicas(PODS));
}
