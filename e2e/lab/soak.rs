//! Whether the controller's memory and series stay flat while pods, claims, nodes and events come and go.

use std::thread::sleep;
use std::time::Duration;

use serde_json::Value;

use crate::churn;
use crate::harness::build::*;
use crate::harness::{Controller, Plane, equal, within};
use crate::large_cluster::{self, *};

const LIFETIME_SECONDS: usize = 60;
const REPLICAS: usize = 3;
/// How far the last quarter's peak may lie above the peak of the quarter before.
const MOST_GROWTH: f64 = 1.03;

/// What appears in one second: a stuck workload, a failed claim and a node with a pod, under names never used before.
fn arrivals(nodes: usize, second: usize) -> Vec<Value> {
    let number = nodes + second;
    let stuck: Vec<Value> = (0..REPLICAS).map(|replica| stuck_pod(number, replica)).collect();
    let claim = refused_claim(&format!("pool-{}-x{number}", 3 + second % 10 * 5), REGIONAL_QUOTA);
    let failure = event(&claim, "karpenter", "AsyncProvisioningError", REGIONAL_QUOTA, 0);
    let events: Vec<Value> = stuck.iter().map(refusal_of).chain([failure]).collect();
    [stuck, events, machine(number).into(), vec![claim, on_node(running_pod(number, RUNNING_PER_NODE - 1), number)]]
        .concat()
}

fn turn_over(plane: &Plane, nodes: usize, second: usize) {
    churn::background(plane, nodes, second);
    plane.create(&arrivals(nodes, second));
    let leaving = second.checked_sub(LIFETIME_SECONDS).map(|born| arrivals(nodes, born)).unwrap_or_default();
    leaving.iter().filter(|object| object["kind"] != "Event").for_each(|object| plane.delete(object));
}

pub fn run(nodes: usize, minutes: usize) {
    let plane = large_cluster::start(nodes);
    let controller = Controller::start(&plane, &[]);
    println!("| Minute | Anonymous MiB | Series | Writes | CPU seconds |\n|---|---|---|---|---|");
    let sample = |minute: usize| {
        sleep(Duration::from_secs(60));
        let series = controller.metrics().lines().filter(|line| !line.starts_with('#')).count();
        // The kernel may drop the binary's own pages at any time, which would hide a leak.
        let (memory, cpu) = (controller.process.memory("RssAnon"), controller.process.cpu_seconds());
        println!("| {minute} | {memory:.1} | {series} | {} | {cpu:.0} |", controller.writes());
        [memory, series as f64]
    };
    let samples: Vec<[f64; 2]> =
        churn::during(|second| turn_over(&plane, nodes, second), || (1..=minutes).map(sample).collect());

    within(120, || {
        let uids = |objects: Vec<Value>, pointer| objects.iter().map(|one| one.pointer(pointer).cloned()).collect();
        let stuck: Vec<_> = uids(plane.list("/api/v1/pods?fieldSelector=spec.nodeName="), "/metadata/uid");
        let diagnosed = uids(plane.list("/apis/provdiag.dev/v1alpha1/provisioningdiagnoses"), "/spec/podRef/uid");
        equal(stuck == diagnosed, true)
    });
    println!("Every stuck pod has its diagnosis, and no other is left.");
    let memory: Vec<f64> = samples[minutes / 2 - 1..].iter().map(|[memory, _]| *memory).collect();
    println!("Over the second half, memory changed by {:+.3} MiB a minute.", slope(&memory));
    for (column, name) in ["Memory", "The count of series"].into_iter().enumerate() {
        let mut peaks =
            samples.rchunks(minutes / 4).map(|quarter| quarter.iter().map(|row| row[column]).fold(0.0, f64::max));
        let growth = peaks.next().unwrap() / peaks.next().unwrap();
        println!("{name} changed by {:+.1}% from the third quarter to the last.", (growth - 1.0) * 100.0);
        assert!(growth <= MOST_GROWTH, "{name} is not flat");
    }
}

/// Of the least-squares line, because single readings swing by more than a slow rise.
fn slope(readings: &[f64]) -> f64 {
    let offsets = (0..readings.len()).map(|position| position as f64 - (readings.len() - 1) as f64 / 2.0);
    let spread: f64 = offsets.clone().map(|offset| offset * offset).sum();
    offsets.zip(readings).map(|(offset, reading)| offset * reading).sum::<f64>() / spread
}
