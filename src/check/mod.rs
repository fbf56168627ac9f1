//! Findings about a cluster or its manifests, before any pod is stuck.

mod corrections;
mod finding;
mod loss;
mod manifest;
mod pools;
mod refusals;
mod schema;
mod together;
mod untried;
mod workloads;
mod zones;

pub use finding::{Finding, Severity};
pub use loss::Loss;
pub use manifest::Manifests;

use std::collections::BTreeSet;

use crate::cluster::Cluster;
use crate::engine::{Engine, Timing};

pub struct Examined {
    pub findings: Vec<Finding>,
    /// The workloads that there was no pool to try on.
    pub untried: BTreeSet<String>,
}

/// Everything but the manifests' validity, errors first. With a loss, only what could not come back from it.
pub fn examine(mut cluster: Cluster, loss: &Loss, now: jiff::Timestamp) -> Examined {
    let trials = workloads::trials(&cluster, loss, now);
    loss.apply(&mut cluster);
    let mut engine = Engine::new(&cluster, &Timing::default(), now);
    let mut findings = workloads::examine(&mut engine, &trials, loss, now);
    if loss.is_none() {
        findings.extend(refusals::examine(engine.world(), &trials));
        findings.extend(pools::examine(engine.world()));
        findings.extend(zones::examine(engine.world()));
    }
    Examined { untried: untried::untried(&mut engine, &trials, &findings), findings }
}
