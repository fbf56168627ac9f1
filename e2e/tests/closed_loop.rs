//! Judges the headline: one known fault is made in a random healthy cluster, the real programs write their events,
//! and the reason and pool must be that fault's. Each provisioner brings its own faults.

use std::collections::BTreeMap;
use std::ffi::OsString;

use fastrand::Rng;
use serde_json::Value;

use crate::harness::{Plane, binary, output_of, repository};

/// The pod in `shop` that each fault leaves Pending.
pub const POD: &str = "web";
const LEAST_PERCENT_RIGHT: usize = 98;
const MOST_TRIES: usize = 5;

pub trait Provisioner {
    const NAME: &str;

    fn plane(&self) -> &Plane;

    fn kinds_of_fault(&self) -> usize;

    /// The usual times, where the last fault is one of waiting too long.
    fn timing(&self) -> &[&str] {
        &[]
    }

    /// Replaces the cluster with a new one that has this fault, and returns once the programs have reacted to it.
    fn make_fault(&mut self, kind: usize, dice: &mut Rng) -> Fault;

    /// Whether the cloud's error is gone from every object, so that only a running controller could know of it.
    fn has_erased_error(&self) -> bool {
        false
    }
}

pub struct Fault {
    pub name: &'static str,
    pub reason: &'static str,
    pub pool: String,
    /// What provdiag is told beyond the cluster, such as `--azure-data`.
    pub flags: Vec<OsString>,
}

#[derive(Default)]
struct Tally {
    /// Right answers and trials, by kind of fault.
    by_fault: BTreeMap<&'static str, (usize, usize)>,
    confidently_wrong: usize,
}

pub fn pick<T: Clone>(dice: &mut Rng, from: &[T]) -> T {
    from[dice.usize(..from.len())].clone()
}

/// Takes the kinds in turn, `PROVDIAG_FAULTS` times in all, or else once each.
pub fn run<P: Provisioner>(mut provisioner: P) {
    let setting = |name: &str| std::env::var(name).ok().map(|text| text.parse::<usize>().expect(name));
    let kinds = provisioner.kinds_of_fault();
    let (seed, trials) = (setting("PROVDIAG_SEED").unwrap_or(1), setting("PROVDIAG_FAULTS").unwrap_or(kinds));
    let (mut seeds, mut tally) = (Rng::with_seed(seed as u64), Tally::default());
    for trial in 0..trials {
        let (dice, mut tries) = (seeds.fork(), 0);
        let (fault, status) = loop {
            let fault = provisioner.make_fault(trial % kinds, &mut dice.clone());
            let status = explain(&provisioner, &fault);
            let is_unsure = status["reason"] != fault.reason && status["confidence"] == "Suspected";
            tries += 1;
            if !is_unsure || tries == MOST_TRIES || !provisioner.has_erased_error() {
                break (fault, status);
            }
            println!("trial {trial} is made again: the error of {} was erased before it was read", fault.name);
        };
        if !tally.count(&fault, &status) {
            let name = format!("{}-seed-{seed}-trial-{trial}-{}", P::NAME, fault.name);
            save(provisioner.plane(), &name, &fault, &status);
        }
    }
    tally.report();
}

fn explain(provisioner: &impl Provisioner, fault: &Fault) -> Value {
    let mut command = provisioner.plane().command(binary());
    command.args(["explain", POD, "-n", "shop", "-o", "json", "--pending-after=0s"]).args(&fault.flags);
    command.args(provisioner.timing());
    serde_json::from_str::<Value>(&output_of(&mut command)).unwrap()["items"][0]["status"].take()
}

fn save(plane: &Plane, name: &str, fault: &Fault, status: &Value) {
    let verdict = format!(
        "  wanted {} in {}\n  found  {} in {} ({}): {}\n",
        fault.reason, fault.pool, status["reason"], status["pool"], status["confidence"], status["summary"]
    );
    print!("{name}\n{verdict}");
    let folder = repository().join("target/wrong-headlines").join(name);
    std::fs::create_dir_all(&folder).unwrap();
    let snapshot = output_of(plane.command(binary()).arg("snapshot").args(&fault.flags));
    std::fs::write(folder.join("snapshot.json"), snapshot).unwrap();
    std::fs::write(folder.join("verdict.txt"), verdict).unwrap();
}

impl Tally {
    fn count(&mut self, fault: &Fault, status: &Value) -> bool {
        let is_right = status["reason"] == fault.reason && status["pool"] == fault.pool;
        let (right, trials) = self.by_fault.entry(fault.name).or_default();
        *right += usize::from(is_right);
        *trials += 1;
        self.confidently_wrong += usize::from(!is_right && status["confidence"] != "Suspected");
        is_right
    }

    fn report(&self) {
        for (name, (right, trials)) in &self.by_fault {
            println!("{name:<28} {right:>4} of {trials:>4}");
        }
        let right: usize = self.by_fault.values().map(|(right, _)| right).sum();
        let trials: usize = self.by_fault.values().map(|(_, trials)| trials).sum();
        println!("right on {right} of {trials}; {} wrong with a confidence above Suspected", self.confidently_wrong);
        assert!(trials > 0 && 100 * right >= LEAST_PERCENT_RIGHT * trials && self.confidently_wrong == 0);
    }
}
