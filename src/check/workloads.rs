//! Tries each workload's next pods against the pools, as if they were pending now.

use std::collections::BTreeSet;

use internment::ArcIntern;
use jiff::Timestamp;

use super::finding::{Finding, Severity, Subject};
use super::loss::Loss;
use super::together;
use crate::api::{Confidence, Reason, State};
use crate::cluster::{Cluster, WorkloadId};
use crate::engine::packing::{Replicas, Template};
use crate::engine::prospects::Prospects;
use crate::engine::{Cause, Engine};
use crate::explain::Explanation;
use crate::name::Name;
use crate::objects::{Kind, PodSpec, Workload};
use crate::scheduling::Toleration;

/// Bounds the work for a StatefulSet, whose replicas are diagnosed one by one because each has its own disks.
const MOST_ORDINALS: usize = 50;

pub struct Trial {
    pub replicas: Replicas,
    /// The agent pool that its running pods are on.
    fixed_pool: Option<Name>,
}

enum Verdict {
    Fails(Finding),
    /// It may be stuck, or may only seem so for what we cannot see.
    Unsure,
    Passes {
        has_node_pool: bool,
    },
}

impl Trial {
    pub fn object(&self) -> Subject {
        (&self.replicas.workload).into()
    }
}

pub fn trials(cluster: &Cluster, loss: &Loss, now: Timestamp) -> Vec<Trial> {
    let of_workloads =
        Replicas::workloads(cluster).filter_map(|(id, workload)| trial_of(cluster, id, workload, loss, now));
    let (mut trials, mut seen): (Vec<Trial>, _) = (of_workloads.collect(), BTreeSet::new());
    trials
        .extend(cluster.workloads_of(Kind::Job).filter(|_| loss.is_none()).filter_map(|job| queued(cluster, job, now)));
    for pod in cluster.pending.values().filter(|_| loss.is_none()).map(|pending| &pending.pod) {
        let workload = cluster.workload_of(&pod.metadata);
        if cluster.workload(&workload).is_none() && workload.kind != "DaemonSet" && seen.insert(workload.clone()) {
            let missing = vec![Template::new(cluster, pod.metadata.clone(), (*pod.spec).clone(), 1, now)];
            trials.push(Trial {
                replicas: Replicas { workload, wanted: 1, running: Vec::new(), missing },
                fixed_pool: None,
            });
        }
    }
    trials
}

/// Kueue chooses when such a Job runs and may add tolerations, so only what would stop any of its pods counts.
fn queued(cluster: &Cluster, job: &Workload, now: Timestamp) -> Option<Trial> {
    job.queue_ahead()?;
    let (mut job, tolerations) = (job.clone(), vec![Toleration { operator: "Exists".into(), ..Toleration::default() }]);
    job.spec.template.spec = ArcIntern::new(PodSpec { tolerations, ..(*job.spec.template.spec).clone() });
    let id = WorkloadId::new(&job.metadata.namespace, Kind::Job.name(), &job.metadata.name);
    Some(Trial { replicas: Replicas::of(cluster, (id, &job), 0, |_| true, now), fixed_pool: None })
}

fn trial_of(cluster: &Cluster, id: WorkloadId, workload: &Workload, loss: &Loss, now: Timestamp) -> Option<Trial> {
    let wanted = Some(workload.spec.wanted_pods() as usize).filter(|wanted| *wanted > 0)?;
    let mut replicas = Replicas::of(cluster, (id.clone(), workload), wanted, |_| true, now);
    let fixed_pool = replicas.running.iter().filter_map(|node| cluster.nodes[node].node.agent_pool()).min().cloned();
    if !loss.is_none() {
        // What does not run today is not the loss's doing, unless nothing does, as with manifests.
        let wanted = if replicas.running.is_empty() { wanted } else { replicas.running.len().min(wanted) };
        replicas = Replicas::of(cluster, (id, workload), wanted, |node| !loss.takes(node), now);
        replicas.missing.retain(|template| template.count > 0);
    }
    (!replicas.missing.is_empty()).then_some(Trial { replicas, fixed_pool })
}

pub fn examine(engine: &mut Engine, trials: &[Trial], loss: &Loss, now: Timestamp) -> Vec<Finding> {
    let (mut findings, mut passed, mut uncovered) = (Vec::new(), Vec::new(), Vec::new());
    for trial in trials {
        let Some((last, others)) = trial.replicas.missing.split_last() else { continue };
        let mut verdicts = others.iter().take(MOST_ORDINALS).map(|pods| judge(engine, pods, trial.object()));
        let failure = verdicts.find(|verdict| matches!(verdict, Verdict::Fails(_)));
        match failure.unwrap_or_else(|| judge(engine, last, trial.object())) {
            Verdict::Fails(finding) => findings.push(finding),
            Verdict::Unsure => {}
            Verdict::Passes { has_node_pool } => {
                passed.push(&trial.replicas);
                uncovered.extend((!has_node_pool).then_some(trial));
            }
        }
    }

    let world = engine.world();
    findings.extend(together::examine(world, &passed));
    let mut warnings = if loss.is_none() { together::examine_maxima(world, &passed, now) } else { Vec::new() };
    warnings.extend(uncovered.into_iter().filter(|_| world.has_karpenter).filter_map(not_covered));
    warnings.retain(|warning| findings.iter().all(|error| error.object != warning.object));
    findings.extend(warnings);
    findings
}

fn not_covered(trial: &Trial) -> Option<Finding> {
    let pool = trial.fixed_pool.as_ref().filter(|_| trial.replicas.workload.namespace != "kube-system")?;
    let message =
        format!("It runs on agent pool \"{pool}\", and no NodePool would admit it; keep that pool until one does");
    Some(Finding::warning("NotCoveredByNodePool", trial.object(), &message))
}

fn judge(engine: &mut Engine, pods: &Template, object: Subject) -> Verdict {
    let diagnosis = engine.diagnose(&pods.pod).shared;
    let (reason, world) = (diagnosis.cause.reason(), engine.world());
    let prospects = Prospects::of(world, &diagnosis.simulation);
    // With every replica running, the next pod takes the place of one of them, so lack of room is no fault.
    let is_about_room = matches!(
        reason,
        Reason::NodesFull
            | Reason::PinnedToFixedPool
            | Reason::AgentPoolAtMaxCount
            | Reason::NodePoolLimitReached
            | Reason::QuotaExceeded
            | Reason::SubnetFull
            | Reason::VolumeInUse
            | Reason::TopologySpreadUnsatisfiable
            | Reason::PodAffinityUnsatisfiable
            | Reason::ZoneWithoutPool
            | Reason::HostPortConflict
    ) || matches!(&diagnosis.cause, Cause::Devices(fault) if fault.may_pass());
    // Files alone may lack the pool or the other pod that a rule refers to.
    let is_unknowable = !world.cluster.sees_all(Kind::Pod)
        && (matches!(reason, Reason::NoNodePools | Reason::PinnedToFixedPool | Reason::IgnoredByProvisioner)
            || (reason == Reason::PodAffinityUnsatisfiable && prospects.lacks_companion));
    // A gate does not pass a pod on the chance that a larger size has come out.
    let outgrows_known_sizes = matches!(diagnosis.cause, Cause::TooLarge(_))
        && diagnosis.cause.is_certain()
        && !diagnosis.blind_spots.iter().any(|spot| spot.casts_doubt);
    let is_blocked = reason.state() == State::Blocked
        && reason != Reason::NotSeenByScheduler
        && (diagnosis.confidence != Confidence::Suspected || outgrows_known_sizes);
    if is_blocked && !is_unknowable && (pods.count > 0 || !is_about_room) {
        let status = Explanation::with_own_fixes(engine, &pods.pod).status;
        let stop = if status.summary.ends_with('?') { "" } else { "." };
        let advice = status.fixes.first().map(|fix| format!("{stop} {}", fix.summary)).unwrap_or_default();
        let finding = Finding::new(Severity::Error, reason, object, &format!("{}{advice}", status.summary));
        return Verdict::Fails(Finding { pool: status.pool.map(Name::from), ..finding });
    }
    if is_unknowable { Verdict::Unsure } else { Verdict::Passes { has_node_pool: prospects.has_node_pool } }
}
