//! The steady changes of a busy cluster.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::Plane;
use crate::harness::build::*;
use crate::large_cluster::*;

/// Karpenter repeats its event about each stuck pod this often.
const SECONDS_BETWEEN_REPEATS: usize = 300;
const NODES_PER_REPLACED_POD: usize = 500;

/// Runs `work` while `each_second` is called with the count of seconds so far.
pub fn during<T>(each_second: impl Fn(usize) + Sync, work: impl FnOnce() -> T) -> T {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let (is_over, began) = (AtomicBool::new(false), Instant::now());
    scope(|threads| {
        threads.spawn(|| {
            for second in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                each_second(second);
                sleep(Duration::from_secs(second as u64 + 1).saturating_sub(began.elapsed()));
            }
        });
        // Also when `work` panics, or the scope would never end.
        let _stop = Stop(&is_over);
        work()
    })
}

/// One second of Karpenter repeating itself.
pub fn repeat_events(plane: &Plane, nodes: usize, second: usize) {
    for number in (second % SECONDS_BETWEEN_REPEATS..nodes * STUCK_PER_NODE).step_by(SECONDS_BETWEEN_REPEATS) {
        let repeat = json!({"count": second + 2, "lastTimestamp": minutes_ago(0)});
        plane.patch(&Plane::path_of(&refusal_of(&nth_stuck_pod(number))), repeat);
    }
}

/// One second of what changes no answer: repeated events, and running pods that are replaced.
pub fn background(plane: &Plane, nodes: usize, second: usize) {
    repeat_events(plane, nodes, second);
    for node in (second % NODES_PER_REPLACED_POD..nodes).step_by(NODES_PER_REPLACED_POD) {
        let pod = on_node(running_pod(node, RUNNING_PER_NODE - 1), node);
        plane.delete(&pod);
        plane.create(&[pod.clone(), event(&pod, "kubelet", "Started", "Started container main", 0)]);
    }
}
