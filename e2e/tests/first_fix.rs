//! Judges the first fix: one everyday mistake is made in a random healthy cluster, a shell runs the first fix's
//! command, and the real provisioner and scheduler must then run every pod, at about the quoted price.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::closed_loop::pick;
use crate::harness::build::*;
use crate::harness::{Controller, Plane, binary, equal, output_of, repository, within};
use crate::offline::shared_data;

/// The pool that the workloads run on. It has this `team` label and `dedicated` taint, and zones 1 and 2.
pub const TEAM: &str = "payments";
const AT_ONCE: usize = 3;
const TIME_TO_RUN: Duration = Duration::from_secs(120);

pub trait Provisioner: Sized + 'static {
    const REGION: &str;
    /// Those that only this provisioner's pools can have.
    const MISTAKES: &[Mistake<Self>];

    /// A cluster with a scheduler, the workload controllers and the pool.
    fn start(dice: &mut Rng) -> (Self, Plane);

    /// What provdiag is told beyond the cluster.
    fn flags(&mut self, _: &Plane) -> Vec<String> {
        Vec::new()
    }

    fn run(&mut self, shell: &mut Command, _: &Plane) -> bool {
        shell.status().unwrap().success()
    }
}

/// Its name, the kind and name of the object that it changes, and how to make it.
pub type Mistake<P> = (&'static str, Option<(&'static str, &'static str)>, fn(&mut Trial<P>));

pub struct Trial<P> {
    pub provisioner: P,
    pub dice: Rng,
    /// The first is `web`.
    pub workloads: Vec<Value>,
    controller: Option<Controller>,
    pub plane: Plane,
}

const WEB: Option<(&str, &str)> = Some(("Deployment", "web"));

fn mistakes_in_a_workload<P: Provisioner>() -> [Mistake<P>; 10] {
    [
        ("cpu-lacks-its-m", WEB, |trial| trial.request("cpu", "500")),
        ("memory-in-the-wrong-unit", WEB, |trial| trial.request("memory", "512Gi")),
        ("request-raised", WEB, |trial| trial.request("cpu", "40")),
        ("label-misspelt", WEB, |trial| trial.edit_web(json!({"nodeSelector": {"team": null, "taem": TEAM}}))),
        ("value-misspelt", WEB, |trial| trial.edit_web(json!({"nodeSelector": {"team": "paymnets"}}))),
        ("zone-of-another-region", WEB, |trial| trial.edit_web(json!({"nodeSelector": {ZONE: "westeurope-2"}}))),
        ("toleration-dropped", WEB, |trial| trial.edit_web(json!({"tolerations": null}))),
        ("scheduler-absent", WEB, |trial| trial.edit_web(json!({"schedulerName": "volcano"}))),
        ("spread-over-racks", WEB, |trial| {
            let mut spec = spread("web", 1);
            spec["topologySpreadConstraints"][0]["topologyKey"] = json!("rack");
            trial.edit_web(spec)
        }),
        ("affinity-to-no-pod", WEB, |trial| {
            let term = json!({"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "gone"}}});
            trial.edit_web(
                json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}),
            )
        }),
    ]
}

impl<P: Provisioner> Trial<P> {
    fn healthy(mut dice: Rng) -> Self {
        let (provisioner, plane) = P::start(&mut dice);
        let mut workload = |name: &str| {
            let requests =
                json!({"cpu": pick(&mut dice, &["1", "1500m", "2"]), "memory": "1Gi", "ephemeral-storage": "2Gi"});
            let spec = json!({
                "containers": containers(requests), "terminationGracePeriodSeconds": 0,
                "nodeSelector": {"team": TEAM, "kubernetes.io/arch": "amd64"}, "tolerations": [{"key": "dedicated", "value": TEAM}],
            });
            // No kubelet makes a pod ready, so a rolling update would never end.
            deployment(&pod(name, "1").with_spec(spec), 1).with_spec(json!({"strategy": {"type": "Recreate"}}))
        };
        let mut workloads = vec![workload("web"), workload("api"), workload("mail")];
        workloads.truncate(dice.usize(1..=3));
        plane.create(&workloads);
        let mut trial = Self { provisioner, dice, workloads, controller: None, plane };
        within(120, || equal(trial.count_pods(), (trial.workloads.len(), 0)));
        if trial.dice.bool() {
            trial.start_controller();
        }
        // Times are kept in whole seconds.
        std::thread::sleep(Duration::from_secs(1));
        trial
    }

    /// Only a controller can know what a deleted object was like.
    pub fn start_controller(&mut self) {
        let flags = self.provisioner.flags(&self.plane);
        let flags: Vec<&str> = flags.iter().map(String::as_str).collect();
        self.controller.get_or_insert_with(|| Controller::start(&self.plane, &flags));
    }

    pub fn edit(&self, object: &str, spec: Value) {
        let patch = json!({"spec": spec}).to_string();
        self.plane.kubectl(&["-n", "shop", "patch", object, "--type=merge", "--field-manager=release", "-p", &patch]);
    }

    pub fn edit_web(&mut self, spec: Value) {
        self.edit("deployment/web", json!({"template": {"spec": spec}}));
        self.workloads.truncate(1);
    }

    pub fn request(&mut self, resource: &str, amount: &str) {
        let own = self.workloads[0]["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"].clone();
        self.edit_web(json!({"containers": containers(own.with(json!({resource: amount})))}));
    }

    /// Those with a node, and those without.
    fn count_pods(&self) -> (usize, usize) {
        let pods = self.plane.list("/api/v1/namespaces/shop/pods");
        let running = pods.iter().filter(|pod| pod["spec"]["nodeName"].is_string()).count();
        (running, pods.len() - running)
    }

    /// Returns once the number of waiting pods has stood still for longer than a provisioner's round.
    fn scale_up(&mut self) {
        for workload in &self.workloads {
            self.plane.patch(&Plane::path_of(workload), json!({"spec": {"replicas": self.dice.u32(8..16)}}));
        }
        let (mut last, mut since) = ((0, 0), Instant::now());
        within(120, || {
            let now = self.count_pods();
            if std::mem::replace(&mut last, now) != now {
                since = Instant::now();
            }
            equal(now.1 > 0 && since.elapsed() > Duration::from_secs(12), true)
        });
    }

    /// The controller rests between searches, so its fix is sized for the last pods a little after they come.
    fn settled_diagnoses(&self) -> Vec<Value> {
        let began = Instant::now();
        loop {
            let (all, waiting) = (Vec::from_iter(self.plane.diagnoses().into_values()), self.count_pods().1);
            let is_for_all = |diagnosis: &Value| diagnosis["status"]["fixes"][0]["pods"]["waiting"] == waiting;
            if (all.len() == waiting && all.iter().all(is_for_all)) || began.elapsed() > TIME_TO_RUN {
                return all;
            }
            std::thread::sleep(Duration::from_secs(1));
        }
    }

    /// From the controller, if one runs, and else from the command line.
    fn statuses(&mut self) -> Vec<Value> {
        let diagnoses = if self.controller.is_some() {
            self.settled_diagnoses()
        } else {
            let flags = self.provisioner.flags(&self.plane);
            let asked = output_of(
                self.plane.command(binary()).args(["explain", "-A", "-o", "json", "--pending-after=0s"]).args(flags),
            );
            serde_json::from_str::<Value>(&asked).unwrap()["items"].as_array().unwrap().clone()
        };
        diagnoses.into_iter().map(|mut diagnosis| diagnosis["status"].take()).collect()
    }

    fn prices_of_nodes(&self) -> BTreeMap<String, f64> {
        let table = std::fs::read_to_string(shared_data("vm-prices/prices.csv")).unwrap();
        let rows: Vec<Vec<&str>> = table.lines().map(|line| line.split(',').collect()).collect();
        let column = rows[0].iter().position(|region| *region == P::REGION).unwrap();
        let price = |node: &Value| {
            let size = &node["metadata"]["labels"]["node.kubernetes.io/instance-type"];
            rows.iter().find(|row| size == row[0]).unwrap()[column].parse::<f64>().unwrap()
        };
        self.plane
            .list("/api/v1/nodes")
            .iter()
            .map(|node| (node["metadata"]["name"].to_string(), price(node)))
            .collect()
    }

    fn play(mut self, (name, changed, make): &Mistake<P>, label: &str) -> Verdict {
        make(&mut self);
        self.scale_up();
        let (statuses, (running, waiting), nodes_before) = (self.statuses(), self.count_pods(), self.prices_of_nodes());
        let fix = statuses.first().map(|status| status["fixes"][0].clone()).unwrap_or_default();
        let command = fix["command"].as_str().unwrap_or("false");
        let commands: BTreeSet<_> = statuses.iter().map(|status| status["fixes"][0]["command"].as_str()).collect();
        let snapshot =
            output_of(self.plane.command(binary()).arg("snapshot").args(self.provisioner.flags(&self.plane)));

        let (began, mut shell) = (Instant::now(), self.plane.command("sh"));
        let has_run = self.provisioner.run(shell.args(["-c", &format!("({command}) >/dev/null")]), &self.plane);
        let all_run = || self.count_pods() == (running + waiting, 0);
        while has_run && !all_run() && began.elapsed() < TIME_TO_RUN {
            std::thread::sleep(Duration::from_millis(500));
        }
        // A node that was launched in vain still costs.
        std::thread::sleep(Duration::from_secs(3));
        let (cost, quoted) = (
            self.prices_of_nodes()
                .iter()
                .filter(|(name, _)| !nodes_before.contains_key(*name))
                .map(|(_, price)| price)
                .sum::<f64>(),
            fix["hourlyCost"].as_str().map(|cost| cost.parse::<f64>().unwrap()),
        );
        let is_about = |(kind, name): (&str, &str)| match &fix["target"] {
            Value::Null => command.contains(name),
            target => target["kind"] == kind && target["name"] == name,
        };
        let verdict = Verdict {
            cures: all_run(),
            is_shared: commands.len() == 1,
            is_priced: quoted.is_some_and(|quoted| (cost - quoted).abs() <= 0.15 * quoted + 1e-6),
            is_aimed: changed.map(is_about),
            is_verified: fix["verified"] == true,
        };
        let source = if self.controller.is_some() { "controller" } else { "explain" };
        println!(
            "{label} {name} ({source}, {waiting} waiting): {verdict:?}, ${cost:.3} for {quoted:?}\n  {}",
            fix["summary"]
        );
        if !verdict.is_right() || verdict.is_aimed == Some(false) {
            let folder = repository().join("target/wrong-fixes");
            std::fs::create_dir_all(&folder).unwrap();
            std::fs::write(folder.join(format!("{label}-{name}.json")), snapshot).unwrap();
        }
        verdict
    }
}

#[derive(Debug)]
struct Verdict {
    cures: bool,
    /// Every diagnosis has this command.
    is_shared: bool,
    is_priced: bool,
    /// `None` where nothing was changed.
    is_aimed: Option<bool>,
    is_verified: bool,
}

impl Verdict {
    fn is_right(&self) -> bool {
        self.cures && self.is_shared && self.is_priced
    }
}

/// Takes the kinds in turn, `PROVDIAG_FAULTS` times in all, or else once each.
pub fn run<P: Provisioner>() {
    let setting = |name: &str| std::env::var(name).ok().map(|text| text.parse::<usize>().expect(name));
    let kinds = [P::MISTAKES, &mistakes_in_a_workload()].concat();
    let (seed, trials) = (setting("PROVDIAG_SEED").unwrap_or(1), setting("PROVDIAG_FAULTS").unwrap_or(kinds.len()));
    let (next, verdicts) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let work = || {
        for number in
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|number| *number < trials)
        {
            let trial = Trial::<P>::healthy(Rng::with_seed((seed * 1000 + number) as u64));
            let verdict = trial.play(&kinds[number % kinds.len()], &format!("{}-{seed}-{number}", P::REGION));
            verdicts.lock().push(verdict);
        }
    };
    std::thread::scope(|scope| (0..AT_ONCE).for_each(|_| drop(scope.spawn(work))));

    let verdicts = verdicts.into_inner();
    let count = |test: fn(&Verdict) -> bool| verdicts.iter().filter(|verdict| test(verdict)).count();
    let (cured, right) = (count(|own| own.cures), count(Verdict::is_right));
    let (aimed, changed) = (count(|own| own.is_aimed == Some(true)), count(|own| own.is_aimed.is_some()));
    println!(
        "of {trials}, every pod ran in {cured}, and at the quoted price in {right}; {aimed} of {changed} were aimed at the change"
    );
    assert_eq!(count(|own| own.is_verified && !own.cures), 0, "a verified fix left pods waiting");
    assert!(100 * cured >= 97 * trials && 100 * aimed >= 98 * changed);
    // One node more is over 15% of a small trial's price, and a short run has too few trials to absorb that.
    assert!(100 * (right + 3) >= 97 * trials);
}
