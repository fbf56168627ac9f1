//! The workloads of which files alone can say nothing, because they hold no pool to try them on.

use std::collections::BTreeSet;

use super::finding::{Finding, Severity, Subject};
use super::workloads::Trial;
use crate::api::Reason;
use crate::engine::{Cause, Engine, World};
use crate::objects::Kind;

/// One that has a finding was judged.
pub fn untried(engine: &mut Engine, trials: &[Trial], findings: &[Finding]) -> BTreeSet<Subject> {
    let world = engine.world();
    if world.cluster.sees_all(Kind::Pod) && !world.cluster.from_files {
        return BTreeSet::new();
    }
    let has_no_pools = world.node_pools.is_empty() && world.agent_pools.is_empty();
    let mut lacks_its_pool = |trial: &Trial| {
        let Some(pods) = trial.replicas.missing.last() else { return false };
        let cause = &engine.diagnose(&pods.pod).shared.cause;
        cause.reason() == Reason::NoNodePools || matches!(cause, Cause::Pinned(_))
    };
    let mut untried: BTreeSet<Subject> =
        trials.iter().filter(|trial| has_no_pools || lacks_its_pool(trial)).map(Trial::object).collect();
    for finding in findings {
        untried.remove(&finding.object);
    }
    untried
}

/// Where it is the change that deletes the last pool, they have been judged after all.
pub fn stranded(world: &World, untried: &mut BTreeSet<Subject>) -> Vec<Finding> {
    let has_deleted_one = world.cluster.deleted.iter().any(|(kind, _)| *kind == Kind::NodePool);
    let is_stranded = has_deleted_one && world.node_pools.is_empty() && world.agent_pools.is_empty();
    let finding = |subject| {
        Finding::new(Severity::Error, Reason::NoNodePools, subject, "The change deletes the last NodePool of the files")
    };
    untried.extract_if(.., |_| is_stranded).map(finding).collect()
}
