//! The controller beside the real Cluster Autoscaler, through each way that a scale-up can go.

mod first_fix;
mod kinds;
mod known_faults;
mod rig;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use self::rig::*;
use crate::harness::build::*;
use crate::harness::{Controller, Plane, binary, equal, eventually, output_of, repository, within};
use crate::offline::{assert_has, run};

/// As at full length, a VM is overdue for provdiag before the autoscaler gives up on it.
const TIMING: [&str; 2] = ["--pending-after=1s", "--register-within=8s"];
/// The deadline falls between two steps. On a step, upstream may write the VM off first, and then reports no timeout.
const RETRYING: [&str; 2] = ["--backoff=3s", "--max-node-provision-time=11125ms"];
/// Long enough for a pod to be diagnosed while its node is coming.
const SLOW_BOOT: &str = "--boot-time=5s";
const SIZE: &str = "Standard_D4s_v5";
/// A node of that size holds one such pod.
const CORES: &str = "3";

/// Full nodes, the autoscaler and the controller. The plane comes last, so that it ends last.
struct Stage {
    first_nodes: usize,
    rig: Rig,
    controller: Controller,
    plane: Plane,
}

impl Stage {
    fn new(flags: &[&str], pools: &[Value], faults: Value) -> Self {
        Self::timed(&TIMING, flags, pools, faults)
    }

    fn timed(timing: &[&str], flags: &[&str], pools: &[Value], faults: Value) -> Self {
        let plane = plane();
        let mut rig = Rig::spawn(&plane, flags);
        let pools = [&[system_pool()], pools].concat();
        rig.order(json!({"pools": pools, "faults": faults}));
        fill_nodes(&plane);
        rig.order(json!({"start": 0}));
        Self {
            first_nodes: plane.list("/api/v1/nodes").len(),
            rig,
            controller: Controller::start(&plane, timing),
            plane,
        }
    }

    fn await_failures(&self, count: usize) {
        eventually(|| equal(self.rig.failed_scale_ups().min(count), count));
    }

    fn await_status(&self, text: &str) -> String {
        eventually(|| {
            let path = "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status";
            let status = self.plane.request(reqwest::Method::GET, path, None)?["data"]["status"].to_string();
            if status.contains(text) { Ok(status) } else { Err(format!("{text:?} is not in {status}")) }
        })
    }

    #[track_caller]
    fn await_answer(&self, pod: &str, reason: &str, pool: &str) {
        within(15, || is_answer(&self.plane.diagnosis(pod).unwrap_or_default()["status"], reason, pool));
    }

    /// What the controller has said of the pod since the scheduler judged it. Its history shows what polling could miss.
    fn told(&self, pod: &str) -> Vec<Value> {
        let log = self.controller.process.log();
        let records = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let statuses = records.filter(|record| record["pod"] == pod).map(|record| record["status"].clone());
        // Between a node's arrival and the scheduler's next try, the answer is about that node and names no pool.
        let is_arrival = |status: &Value| status["reason"] == "NodeOnItsWay" && status["pool"].is_null();
        let has_grown = self.plane.list("/api/v1/nodes").len() > self.first_nodes;
        statuses
            .skip_while(|status| status["reason"] == "NotSeenByScheduler")
            .filter(|status| !(has_grown && is_arrival(status)))
            .collect()
    }

    /// Until the cause is told, a node may seem to be coming. After that, nothing else may be told.
    fn has_held(&self, pod: &str, reason: &str) -> Result<(), String> {
        let told = self.told(pod);
        let hopeful = told.iter().take_while(|status| status["reason"] == "NodeOnItsWay" && reason != "NodeOnItsWay");
        let since = &told[hopeful.count()..];
        if !since.is_empty() && since.iter().all(|status| is_answer(status, reason, "apps").is_ok()) {
            return Ok(());
        }
        let story: Vec<String> =
            told.iter().map(|status| format!("{}: {}", status["reason"], status["summary"])).collect();
        Err(format!("{pod} did not keep to {reason}:\n{}", story.join("\n")))
    }

    /// Requires that `web` has kept to the reason so far, and that this order makes its diagnosis go.
    #[track_caller]
    fn assert_held_until(&mut self, reason: &str, repair: Value) {
        let held = self.has_held("web", reason);
        self.rig.order(repair);
        self.await_all_placed();
        held.unwrap_or_else(|story| panic!("{story}"));
    }

    #[track_caller]
    fn assert_held(&self, pod: &str, reason: &str) {
        self.has_held(pod, reason).unwrap_or_else(|story| panic!("{story}"));
    }

    fn await_all_placed(&self) {
        eventually(|| equal(self.plane.list("/api/v1/pods?fieldSelector=spec.nodeName=").len(), 0));
        self.plane.await_no_diagnosis();
    }

    fn record(&self, name: &str) {
        if std::env::var_os("PROVDIAG_RECORD").is_some() {
            std::fs::write(fixture(name), output_of(self.plane.command(binary()).arg("snapshot"))).unwrap();
        }
    }
}

fn is_answer(status: &Value, reason: &str, pool: &str) -> Result<(), String> {
    equal([&status["reason"], &status["pool"]], [reason, pool])
        .map_err(|wrong| format!("{wrong}: {}", status["summary"]))
}

fn fixture(name: &str) -> PathBuf {
    repository().join(format!("e2e/fixtures/autoscaler/{name}.json"))
}

fn apps(max: u32) -> Value {
    agent_pool("apps", SIZE, 1, max)
}

macro_rules! failures {
    ($($name:ident: $fault:expr => $reason:literal naming $names:literal,)*) => {
        mod live {
            use super::*;
            $(#[test] #[ignore = "needs Go and PROVDIAG_DATA"] fn $name() { play(stringify!($name), $fault, $reason) })*
        }

        /// What the real autoscaler left behind gets the same answers.
        mod recorded {
            $(#[test] fn $name() { super::replay(stringify!($name), $reason, $names) })*
        }
    };
}

failures! {
    quota_old_wording: refused(OLD_WORDING, QUOTA) => "QuotaExceeded" naming "quota",
    quota_new_wording: refused(NEW_WORDING, QUOTA) => "QuotaExceeded" naming "quota",
    full_subnet_old_wording: refused(OLD_WORDING, SUBNET) => "SubnetFull" naming "snet-nodes",
    full_subnet_new_wording: refused(NEW_WORDING, SUBNET) => "SubnetFull" naming "snet-nodes",
    policy_old_wording: refused(OLD_WORDING, POLICY) => "PolicyDenied" naming "Only approved sizes",
    policy_new_wording: refused(NEW_WORDING, POLICY) => "PolicyDenied" naming "Only approved sizes",
    accepted_and_no_vm: no_vm() => "LaunchFailed" naming "failed to provision",
    bootstrap_fails: failed_bootstrap() => "NodeNotRegistered" naming "apps",
    vm_never_joins: never_joins() => "NodeNotRegistered" naming "apps",
}

fn play(name: &str, fault: Value, reason: &str) {
    let mut stage = Stage::new(&RETRYING, &[apps(5)], json!({"apps": fault}));
    stage.plane.create(&[pod("web", CORES)]);
    stage.await_failures(2);
    stage.await_status("status: Backoff");
    stage.record(name);
    stage.await_failures(3);
    stage.await_answer("web", reason, "apps");
    stage.assert_held_until(reason, json!({"faults": {}}));
}

fn replay(name: &str, reason: &str, names: &str) {
    let snapshot = std::fs::read(fixture(name)).unwrap();
    let ran = run(&[&["explain", "web", "-f", "-", "-o", "json"][..], &TIMING].concat(), &snapshot);
    let status = &ran.json()["items"][0]["status"];
    assert_eq!(is_answer(status, reason, "apps"), Ok(()), "{name}");
    assert_has(&status["summary"], names);
    assert!(!status.to_string().contains("12345678-1234"), "the subscription shows in {status}");
}

#[test]
fn recorded_overlapping_scale_ups_are_healthy() {
    replay("overlapping_scale_ups", "NodeOnItsWay", "apps");
}

#[test]
fn recorded_restarts_change_no_answer() {
    replay("restart_in_backoff", "QuotaExceeded", "quota");
    replay("restart_at_max_count", "AgentPoolAtMaxCount", "apps");
    replay("restart_in_scale_up", "NodeOnItsWay", "apps");
}

#[test]
#[ignore = "needs Go and PROVDIAG_DATA"]
fn a_failure_is_forgotten_once_the_pool_has_recovered() {
    let mut stage = Stage::new(&["--backoff=3s", SLOW_BOOT], &[apps(5)], json!({"apps": refused(OLD_WORDING, QUOTA)}));
    stage.plane.create(&[pod("web", CORES)]);
    stage.await_answer("web", "QuotaExceeded", "apps");
    stage.rig.order(json!({"faults": {}}));
    stage.await_all_placed();

    stage.plane.create(&[pod("later", CORES)]);
    stage.await_all_placed();
    stage.assert_held("later", "NodeOnItsWay");
}

#[test]
#[ignore = "needs Go and PROVDIAG_DATA"]
fn overlapping_scale_ups_are_healthy() {
    let stage = Stage::new(&[SLOW_BOOT], &[apps(20)], json!({}));
    // One scale-up begins before the last has ended, for twice as long as a VM may take.
    let pods: Vec<String> = (0..7).map(|number| format!("earlier-{number}")).chain(["web".into()]).collect();
    for name in &pods {
        stage.plane.create(&[pod(name, CORES)]);
        std::thread::sleep(Duration::from_secs(2));
        assert!(stage.await_status("nodeGroups").contains("status: InProgress"), "the scale-ups did not overlap");
    }
    stage.record("overlapping_scale_ups");
    stage.await_all_placed();
    for name in &pods {
        stage.assert_held(name, "NodeOnItsWay");
    }
}

/// The autoscaler is `Initializing` for three seconds, and then runs with nothing remembered.
fn restart(stage: &mut Stage, recording: &str) {
    stage.rig.order(json!({"start": 3}));
    stage.await_status("autoscalerStatus: Initializing");
    stage.record(recording);
    stage.await_status("autoscalerStatus: Running");
    std::thread::sleep(Duration::from_secs(2));
}

#[test]
#[ignore = "needs Go and PROVDIAG_DATA"]
fn a_failure_holds_through_a_restart() {
    let mut stage = Stage::new(&[], &[apps(5)], json!({"apps": refused(OLD_WORDING, QUOTA)}));
    stage.plane.create(&[pod("web", CORES)]);
    stage.await_answer("web", "QuotaExceeded", "apps");
    restart(&mut stage, "restart_in_backoff");
    stage.await_failures(2);
    // Only another restart ends a backoff of full length.
    stage.assert_held_until("QuotaExceeded", json!({"faults": {}, "start": 0}));
}

#[test]
#[ignore = "needs Go and PROVDIAG_DATA"]
fn a_maximum_holds_through_a_restart() {
    let mut stage = Stage::new(&[], &[apps(1)], json!({}));
    stage.plane.create(&[pod("web", CORES)]);
    stage.await_answer("web", "AgentPoolAtMaxCount", "apps");
    restart(&mut stage, "restart_at_max_count");
    stage.assert_held_until("AgentPoolAtMaxCount", json!({"pools": [apps(2)]}));
}

#[test]
#[ignore = "needs Go and PROVDIAG_DATA"]
fn a_node_stays_on_its_way_through_a_restart() {
    // The boot has to outlast the restart, and still be well within the usual time.
    let timing = ["--pending-after=1s", "--register-within=14s"];
    let mut stage = Stage::timed(&timing, &["--boot-time=7s"], &[apps(5)], json!({}));
    stage.plane.create(&[pod("web", CORES)]);
    stage.await_answer("web", "NodeOnItsWay", "apps");
    restart(&mut stage, "restart_in_scale_up");
    stage.await_all_placed();
    stage.assert_held("web", "NodeOnItsWay");
}

#[test]
#[ignore = "needs Go and PROVDIAG_DATA"]
fn a_raised_maximum_brings_a_node() {
    let mut stage = Stage::new(&[SLOW_BOOT], &[apps(1)], json!({}));
    stage.plane.create(&[pod("web", CORES)]);
    stage.await_answer("web", "AgentPoolAtMaxCount", "apps");
    std::thread::sleep(Duration::from_secs(2));
    stage.assert_held("web", "AgentPoolAtMaxCount");

    // The pool is at its new maximum at once, with this pod's node among those that it counts.
    stage.rig.order(json!({"pools": [apps(2)]}));
    stage.await_status("status: InProgress");
    await_last_answer(&stage, "NodeOnItsWay", "apps");
}

#[test]
#[ignore = "needs Go and PROVDIAG_DATA"]
fn a_second_pool_takes_over() {
    // The expander chooses at random, so the second pool has no room until the first has failed.
    let spare = |max| agent_pool("spare", "Standard_E4s_v5", 1, max);
    let mut stage = Stage::new(&[SLOW_BOOT], &[apps(5), spare(1)], json!({"apps": refused(OLD_WORDING, QUOTA)}));
    stage.plane.create(&[pod("web", CORES)]);
    stage.await_answer("web", "QuotaExceeded", "apps");

    stage.rig.order(json!({"pools": [spare(5)]}));
    assert!(stage.await_status("status: InProgress").contains("status: Backoff"));
    await_last_answer(&stage, "NodeOnItsWay", "spare");
}

/// The answer comes while the node boots, and the diagnosis goes when it is there.
#[track_caller]
fn await_last_answer(stage: &Stage, reason: &str, pool: &str) {
    let began = Instant::now();
    stage.await_all_placed();
    assert!(began.elapsed() > Duration::from_secs(2), "the node came too soon to be told of");
    assert_eq!(is_answer(stage.told("web").last().unwrap(), reason, pool), Ok(()));
}
