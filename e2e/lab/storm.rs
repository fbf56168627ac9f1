//! How much of the memory that a storm of stuck pods took the controller gives back afterwards.

use std::thread::sleep;
use std::time::Duration;

use crate::harness::{Controller, equal, within};
use crate::large_cluster::{self, STUCK_PER_NODE, in_parallel, nth_stuck_pod, refusal_of};

const NODES: usize = 200;
/// Two rounds of housekeeping, for the pods' events to be forgotten too.
const SETTLING: Duration = Duration::from_secs(130);
const LEAST_GIVEN_BACK: f64 = 0.5;

pub fn run(pods: usize) {
    let plane = large_cluster::start(NODES);
    let controller = Controller::start(&plane, &["--write-qps=200", "--max-diagnoses=1000000"]);
    let standing = NODES * STUCK_PER_NODE;
    let memory_with = |stuck: usize, after: Duration| {
        let counts = || ["provdiag_stuck_pods", "provdiag_queue_depth"].map(|name| controller.metric(name, &[]));
        within(900, || {
            sleep(Duration::from_secs(5));
            equal(counts(), [stuck as f64, 0.0])
        });
        sleep(after);
        controller.process.memory("RssAnon")
    };

    let before = memory_with(standing, Duration::ZERO);
    let pod = |number: usize| nth_stuck_pod(standing + number);
    in_parallel(pods, |number| drop(plane.create(&[pod(number), refusal_of(&pod(number))])));
    let during = memory_with(standing + pods, Duration::ZERO);
    in_parallel(pods, |number| plane.delete(&pod(number)));
    let after = memory_with(standing, SETTLING);

    let share = (during - after) / (during - before);
    println!("Anonymous MiB before, with and after {pods} more stuck pods: {before:.1}, {during:.1} and {after:.1}.");
    println!("{:.0}% of the rise was given back.", share * 100.0);
    assert!(share >= LEAST_GIVEN_BACK, "the memory is kept");
}
