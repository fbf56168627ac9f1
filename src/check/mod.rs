//! Findings about a cluster or its manifests, before any pod is stuck.

mod aftermath;
mod corrections;
mod finding;
mod loss;
mod manifest;
mod other_kinds;
mod pools;
mod proposal;
mod queues;
mod quota_use;
mod refusals;
mod report;
mod schema;
mod together;
mod untried;
mod workloads;
mod zones;

pub use finding::{Finding, Severity, Subject};
pub use loss::Loss;
pub use proposal::Proposal;
pub use report::Report;

use crate::engine::{Engine, Timing};
use aftermath::Aftermath;

/// With a loss, the findings about the cluster are only what could not come back from it.
pub fn examine(proposal: Proposal, loss: &Loss) -> Result<Report, String> {
    let Proposal { loader, manifests, replaced, locations, unusual, .. } = proposal;
    let mut findings = manifests.validate()?;
    let (mut cluster, now) = loader.finish();
    let Aftermath { unowned_pods, rollouts } = replaced.play_out(&mut cluster, now);
    let trials = workloads::trials(&cluster, loss, now);
    loss.apply(&mut cluster);

    let mut engine = Engine::new(&cluster, &Timing::default(), now);
    findings.extend(workloads::examine(&mut engine, &trials, loss, now));
    if loss.is_none() {
        findings.extend(refusals::examine(engine.world(), &trials, &rollouts));
        findings.extend(queues::examine(&cluster));
        findings.extend(pools::examine(engine.world()));
        findings.extend(zones::examine(engine.world()));
    }
    let mut without_pool = untried::untried(&mut engine, &trials, &findings);
    findings.extend(untried::stranded(engine.world(), &mut without_pool));
    findings.sort_by(|a, b| (a.severity, &a.object).cmp(&(b.severity, &b.object)));

    let demand_of = |finding: &Finding| {
        let spec = &cluster.workload(&finding.object.as_workload())?.spec;
        Some((finding.object.clone(), (spec.pod_template().clone(), spec.wanted_pods())))
    };
    let demands = findings.iter().filter_map(demand_of).collect();
    let mut report = Report {
        findings,
        without_pool,
        unusual,
        unowned_pods,
        is_all_new: false,
        old: 0,
        has_read_all: true,
        locations,
        demands,
    };
    report.locate();
    Ok(report)
}
