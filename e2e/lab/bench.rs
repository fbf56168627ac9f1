//! The controller on a large cluster, beside baselines from the same run. `docs/performance.md` has the method.

use std::fmt::Display;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::json;

use crate::churn;
use crate::harness::build::*;
use crate::harness::{CONTROLLER_USER, Controller, Plane, Process, equal, free_port, sample, within};
use crate::large_cluster::{self, RUNNING_PER_NODE, STUCK_PER_NODE};
use crate::latency::{Probe, percentile};

const PROBES: usize = 200;
const ROOM_FOR_PROBES: &str = "--max-diagnoses=1000000";
/// One whole cycle of Karpenter's events, and of the renewal of every watch.
const CPU_SECONDS: u64 = 300;
/// How long the scheduler then works on the stuck pods.
const SCHEDULER_SECONDS: u64 = 30;

fn row(measure: &str, result: impl Display) {
    println!("| {measure} | {result} |");
}

fn timed<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let began = Instant::now();
    let outcome = work();
    (began.elapsed().as_secs_f64(), outcome)
}

fn spread_of(seconds: &[f64]) -> String {
    format!("{:.2} s; median {:.2} s of {}", percentile(seconds, 99), percentile(seconds, 50), seconds.len())
}

pub struct Bench {
    pub plane: Plane,
    nodes: usize,
    stuck: usize,
}

impl Bench {
    pub fn fill(nodes: usize) -> Self {
        let ((filling, plane), stuck) = (timed(|| large_cluster::start(nodes)), nodes * STUCK_PER_NODE);
        println!(
            "{nodes} nodes, {} running and {stuck} stuck pods, filled in {filling:.0} s",
            nodes * RUNNING_PER_NODE
        );
        Self { plane, nodes, stuck }
    }

    pub fn run(mut self, kube_state_metrics: Option<&Path>) {
        println!("\n| Measure | Result |\n|---|---|");
        let controller = self.start_up();
        churn::during(|second| churn::repeat_events(&self.plane, self.nodes, second), || self.storm(&controller));
        row("At rest", cost_of_waiting(&controller));
        let scrapes: Vec<f64> = (0..20).map(|_| timed(|| controller.metrics()).0 * 1000.0).collect();
        let size = controller.metrics().len() / 1000;
        row("A scrape, the slowest of 20", format!("{:.0} ms; {size} KB", percentile(&scrapes, 100)));
        let peak = controller.process.memory("VmHWM");
        drop(controller);

        let (seconds, controller) = self.start(&[ROOM_FOR_PROBES]);
        await_rest(&controller);
        row("A restart, with every diagnosis stored", format!("{seconds:.1} s; {} writes", controller.writes()));
        self.relist(&controller);
        churn::during(|second| churn::background(&self.plane, self.nodes, second), || self.busy_hour(&controller));
        let peak = peak.max(controller.process.memory("VmHWM"));
        row("Peak resident memory through all of the above", format!("{peak:.0} MiB"));
        drop(controller);

        let compare = |name: &str, other: f64| row(name, format!("{other:.0} MiB; {:.1} times ours", other / peak));
        if let Some(program) = kube_state_metrics {
            compare("kube-state-metrics' peak", self.kube_state_metrics_memory(program));
        }
        compare("kube-scheduler's peak", self.scheduler_memory());
    }

    /// Also returns the seconds until the metrics count every stuck pod.
    fn start(&self, flags: &[&str]) -> (f64, Controller) {
        let mut command = Controller::command(&self.plane.kubeconfig(CONTROLLER_USER, None));
        command.env_remove("PROVDIAG_PENDING_AFTER");
        timed(|| {
            let controller = Controller::spawn(&self.plane, command.args(flags)).ready();
            assert!(controller.metric("provdiag_stuck_pods", &[]) >= self.stuck as f64);
            controller
        })
    }

    /// Lists and starts in turn, three times. Only the last controller may write, so that all find the same cluster.
    fn start_up(&self) -> Controller {
        let download = |path: &str| {
            let mut response = self.plane.send(Method::GET, path).send().unwrap().error_for_status().unwrap();
            response.copy_to(&mut std::io::sink()).unwrap()
        };
        let (mut lists, mut starts, mut bytes, mut controller) = (Vec::new(), Vec::new(), 0, None);
        let api_server = self.plane.api_server.as_ref().unwrap();
        let (mut our_cpu, mut its_cpu) = (Vec::new(), Vec::new());
        for flags in [&["--max-diagnoses=0"][..], &["--max-diagnoses=0"], &[ROOM_FOR_PROBES]] {
            drop(controller.take());
            lists.push(timed(|| bytes = download("/api/v1/pods") + download("/api/v1/nodes")).0);
            let before = api_server.cpu_seconds();
            let (seconds, started) = self.start(flags);
            starts.push(seconds);
            our_cpu.push(started.process.cpu_seconds());
            its_cpu.push(api_server.cpu_seconds() - before);
            controller = Some(started);
        }
        let (list, start) = (percentile(&lists, 50), percentile(&starts, 50));
        row(
            "Raw LIST of pods and nodes",
            format!("{} MB in {list:.1} s, the median of {lists:.1?}", bytes / 1_000_000),
        );
        let cached =
            timed(|| download("/api/v1/pods?resourceVersion=0") + download("/api/v1/nodes?resourceVersion=0")).0;
        row("The same from the API server's cache", format!("{cached:.1} s"));
        row(
            "Start to every stuck pod counted",
            format!("{start:.1} s, the median of {starts:.1?}; {:.2} times the LIST", start / list),
        );
        let [ours, its] = [our_cpu, its_cpu].map(|seconds| percentile(&seconds, 50));
        row("CPU time of a start", format!("{ours:.2} s ours; {its:.2} s the API server's"));
        controller.unwrap()
    }

    fn storm(&self, controller: &Controller) {
        let mut probe = Probe::new(&self.plane);
        let is_raging = |_: &usize| controller.metric("provdiag_queue_depth", &["write"]) > 0.0;
        let in_storm: Vec<f64> = (0..PROBES).take_while(is_raging).map(|number| probe.new_workload(number)).collect();
        row("A new workload to its diagnosis during the storm, p99", spread_of(&in_storm));
        await_rest(controller);
        row("Writes", format!("{} for {} new diagnoses", controller.writes(), self.stuck + in_storm.len()));
    }

    fn busy_hour(&self, controller: &Controller) {
        row("With events repeated and running pods replaced", cost_of_waiting(controller));
        let probe = |pool| spread_of(&Probe::new(&self.plane).launch_failures(pool, PROBES));
        row("A failed launch to the changed diagnosis, p99", probe("probe"));
        row("The same in a pool whose other waiting pods all change too", probe("pool-4"));
    }

    /// A restarted API server has no history to resume a watch from, so every source is listed again.
    fn relist(&mut self, controller: &Controller) {
        let writes = controller.writes();
        self.plane.api_server = None;
        self.plane.start_api_server();
        self.plane.create(&[unschedulable(pod("after-relist", "5000"))]);
        within(900, || equal(self.plane.diagnosis("after-relist").is_some(), true));
        await_rest(controller);
        row("Writes over a restart of the API server, and one new pod", controller.writes() - writes);
    }

    fn scheduler_memory(&mut self) -> f64 {
        // Its priority takes it past the stuck pods, so its verdict shows that the scheduler has read the cluster.
        let witness = pod("witness", "5000").with_spec(json!({"priorityClassName": "system-cluster-critical"}));
        let path = Plane::path_of(&self.plane.create(&[witness]));
        self.plane.start_scheduler();
        within(900, || equal(self.plane.request(Method::GET, &path, None)?["status"]["conditions"].is_array(), true));
        sleep(Duration::from_secs(SCHEDULER_SECONDS));
        self.plane.scheduler.take().unwrap().memory("VmHWM")
    }

    fn kube_state_metrics_memory(&self, program: &Path) -> f64 {
        let (mut command, port) = (Command::new(program), free_port());
        command.arg("--kubeconfig").arg(self.plane.admin_kubeconfig()).args([
            "--host=127.0.0.1".to_owned(),
            "--telemetry-host=127.0.0.1".to_owned(),
            format!("--port={port}"),
            format!("--telemetry-port={}", free_port()),
        ]);
        let process = Process::start(&mut command, &self.plane.path("kube-state-metrics.log"));
        within(900, || {
            sleep(Duration::from_secs(5));
            let scrape = self.plane.http.get(format!("http://127.0.0.1:{port}/metrics")).send();
            let metrics = scrape.and_then(|response| response.text()).map_err(|error| error.to_string())?;
            equal(sample(&metrics, "kube_pod_info", &[]) >= (self.nodes * RUNNING_PER_NODE + self.stuck) as f64, true)
        });
        process.memory("VmHWM")
    }
}

/// In the first cycle the pods' events grow stale or are news, and only the second is steady.
fn cost_of_waiting(controller: &Controller) -> String {
    let cycle = || {
        let (writes, cpu) = (controller.writes(), controller.process.cpu_seconds());
        sleep(Duration::from_secs(CPU_SECONDS));
        let share = (controller.process.cpu_seconds() - cpu) * 100.0 / CPU_SECONDS as f64;
        format!("{share:.2}% of a core and {} writes", controller.writes() - writes)
    };
    format!("{}; then {}", cycle(), cycle())
}

/// Until every source is up and nothing has been queued or written for five seconds.
fn await_rest(controller: &Controller) {
    within(1200, || {
        let writes = controller.writes();
        sleep(Duration::from_secs(5));
        let metrics = controller.metrics();
        let is_blind = crate::harness::samples(&metrics, "provdiag_source_up", &[]).contains(&0.0);
        equal((sample(&metrics, "provdiag_queue_depth", &[]), controller.writes(), is_blind), (0.0, writes, false))
    });
}
