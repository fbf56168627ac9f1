//! Tries each workload's next pods against the pools, as if they were pending now.

use std::collections::BTreeSet;

use internment::ArcIntern;
use jiff::Timestamp;

use super::{Finding, Severity};
use crate::api::{Confidence, Reason, State};
use crate::cluster::{Cluster, PendingPod, WorkloadId};
use crate::diagnose::Engine;
use crate::name::Name;
use crate::objects::{ClaimSource, Condition, Key, Kind, Meta, Owner, Pod, PodSpec, Volume, Workload};
use crate::scheduling::{Expression, Labels, Operator, keys};
use crate::text::counted;

/// Bounds the work for a StatefulSet, whose replicas are tried one by one because each has its own disks.
const MOST_ORDINALS: u32 = 50;

/// What if this zone or pool were gone.
#[derive(Default)]
pub struct Outage {
    pub zone: Option<String>,
    pub pool: Option<String>,
}

impl Outage {
    pub fn is_none(&self) -> bool {
        self.zone.is_none() && self.pool.is_none()
    }

    /// A zone is given as `eastus-2`, or as Azure's bare `2`.
    fn is_zone(&self, zone: &str) -> bool {
        self.zone.as_ref().is_some_and(|lost| {
            zone == lost || zone.rsplit('-').next() == Some(lost) || lost.rsplit('-').next() == Some(zone)
        })
    }

    fn takes(&self, node: &crate::objects::Node) -> bool {
        self.is_zone(node.zone())
            || node.node_pool().or(node.agent_pool()).is_some_and(|pool| Some(pool.as_str()) == self.pool.as_deref())
    }

    /// A mistyped name would otherwise pass as an outage that harms no one.
    pub fn unknown_part(&self, cluster: &Cluster) -> Option<String> {
        let nodes = || cluster.nodes.values().map(|known| &known.node);
        let is_pool = |name: &str| {
            cluster.node_pools.contains_key(name)
                || cluster.azure.pools.contains_key(name)
                || nodes().any(|node| node.agent_pool().is_some_and(|pool| pool == name))
        };
        let region = nodes().find_map(|node| node.metadata.label(keys::REGION));
        let is_zone = |zone: &str| {
            zone.strip_prefix(region.map_or("", Name::as_str))
                .unwrap_or(zone)
                .trim_start_matches('-')
                .parse::<u8>()
                .is_ok()
                || (region.is_none() && zone.contains('-'))
        };
        let pool = self.pool.as_deref().filter(|name| !is_pool(name)).map(|name| format!("pool \"{name}\""));
        pool.or(self.zone.as_deref().filter(|zone| !is_zone(zone)).map(|zone| format!("zone \"{zone}\"")))
    }

    pub(super) fn apply(&self, cluster: &mut Cluster) {
        let region = cluster.nodes.values().find_map(|known| known.node.metadata.label(keys::REGION)).cloned();
        let full_name = |zone: &String| {
            region
                .as_ref()
                .filter(|_| !zone.contains('-'))
                .map_or_else(|| zone.clone(), |region| format!("{region}-{zone}"))
        };
        let had_nodes: BTreeSet<Name> =
            cluster.nodes.values().filter_map(|known| known.node.agent_pool().cloned()).collect();
        let lost: Vec<_> =
            cluster.nodes.extract_if(.., |_, known| self.takes(&known.node)).map(|(_, known)| known).collect();
        for known in &lost {
            let usage = known
                .node
                .node_pool()
                .and_then(|pool| cluster.node_pools.get_mut(pool))
                .map(|pool| &mut pool.status.resources);
            usage.into_iter().flatten().for_each(|(resource, used)| *used = *used - known.allocatable.get(resource));
        }
        let is_gone = |pool: &str| {
            Some(pool) == self.pool.as_deref()
                || (had_nodes.contains(pool)
                    && !cluster.nodes.values().any(|known| known.node.agent_pool().is_some_and(|own| own == pool)))
        };
        cluster.node_pools.retain(|name, _| !is_gone(name));
        cluster.azure.pools.retain(|name, record| {
            !is_gone(name) && (record.zones.is_empty() || !record.zones.iter().all(|zone| self.is_zone(zone)))
        });
        cluster.azure.pools.values_mut().for_each(|record| record.zones.retain(|zone| !self.is_zone(zone)));
        cluster.autoscaler.iter_mut().for_each(|status| {
            status.groups.retain(|group| !is_gone(crate::messages::autoscaler::pool_of_group(&group.name)))
        });
        cluster.memory.shapes.retain(|shape| !self.takes(shape));
        for (pool, zone) in cluster.node_pools.values_mut().filter_map(|pool| Some((pool, self.zone.as_ref()?))) {
            pool.spec.template.spec.requirements.push(Expression {
                operator: Operator::NotIn,
                ..Expression::one_of(keys::ZONE, [full_name(zone).into()])
            });
        }
    }
}

pub struct Trial {
    workload: WorkloadId,
    pod: PendingPod,
    /// How many such pods need a place.
    count: usize,
    /// The agent pool that its running pods are on.
    fixed_pool: Option<Name>,
}

/// A pod that the scheduler has just turned down.
pub(super) fn fresh_pod(metadata: Meta, spec: ArcIntern<PodSpec>, now: Timestamp) -> PendingPod {
    let mut pod = Pod { metadata, spec, ..Pod::default() };
    let unscheduled = Condition {
        kind: "PodScheduled".into(),
        status: "False".into(),
        reason: "Unschedulable".into(),
        last_transition_time: Some(now),
        ..Condition::default()
    };
    pod.status.conditions.push(unscheduled);
    PendingPod { pod, ungated_at: None }
}

pub fn trials(cluster: &Cluster, outage: &Outage, now: Timestamp) -> Vec<Trial> {
    let is_top = |((kind, _), workload): &(&(Kind, Key), &Workload)| {
        *kind != Kind::DaemonSet && workload.metadata.owner().is_none_or(|owner| owner.kind != "CronJob")
    };
    let workloads = cluster
        .workloads
        .iter()
        .map(|(id, workload)| (id, &**workload))
        .filter(is_top)
        .filter(|(_, workload)| !workload.is_over());
    let mut trials: Vec<Trial> =
        workloads.flat_map(|((kind, _), workload)| trials_of(cluster, *kind, workload, outage, now)).collect();
    let mut seen = BTreeSet::new();
    for pending in cluster.pending.values().filter(|_| outage.is_none()) {
        let workload = cluster.workload_of(&pending.pod.metadata);
        if cluster.workload(&workload).is_none() && workload.kind != "DaemonSet" && seen.insert(workload.clone()) {
            trials.push(Trial {
                workload,
                pod: fresh_pod(pending.pod.metadata.clone(), pending.pod.spec.clone(), now),
                count: 1,
                fixed_pool: None,
            });
        }
    }
    trials
}

fn trials_of(cluster: &Cluster, kind: Kind, workload: &Workload, outage: &Outage, now: Timestamp) -> Vec<Trial> {
    let (meta, template) = (&workload.metadata, workload.spec.pod_template());
    let is_replica = |labels: &Labels| {
        !template.metadata.labels.is_empty()
            && template.metadata.labels.iter().all(|(key, value)| labels.get(key) == Some(value))
    };
    let replicas = cluster.placed.in_namespace(&meta.namespace).filter(|(pod, _)| is_replica(&pod.labels));
    let running: Vec<_> = replicas
        .flat_map(|(pod, nodes)| nodes.iter().filter_map(move |node| Some((pod, &cluster.nodes.get(node)?.node))))
        .collect();
    let lost: Vec<_> = running.iter().filter(|(_, node)| outage.takes(node)).collect();
    let wanted = workload.spec.wanted_pods();
    let missing = if outage.is_none() || running.is_empty() {
        (wanted as usize).saturating_sub(running.len())
    } else {
        lost.len()
    };

    let trial = |name: String, spec: ArcIntern<PodSpec>, count: usize| {
        let owner = Owner { kind: kind.name().into(), name: meta.name.clone(), controller: true, ..Owner::default() };
        let metadata = Meta {
            name: name.into(),
            namespace: meta.namespace.clone(),
            labels: ArcIntern::new(template.metadata.labels.clone()),
            owner_references: vec![owner],
            ..Meta::default()
        };
        let id = WorkloadId { namespace: meta.namespace.clone(), kind: kind.name().into(), name: meta.name.clone() };
        Trial {
            workload: id,
            pod: fresh_pod(metadata, spec, now),
            count,
            fixed_pool: running.iter().filter_map(|(_, node)| node.agent_pool()).min().cloned(),
        }
    };
    if wanted == 0 || (missing == 0 && !outage.is_none()) {
        return Vec::new();
    }
    if workload.spec.volume_claim_templates.is_empty() {
        return vec![trial(meta.name.to_string(), template.spec.clone(), missing)];
    }
    let of_ordinal = |ordinal: u32| {
        let (name, mut spec) = (format!("{}-{ordinal}", meta.name), (*template.spec).clone());
        let claims: Vec<Name> = workload
            .spec
            .volume_claim_templates
            .iter()
            .map(|claim| format!("{}-{name}", claim.metadata.name).into())
            .collect();
        let is_up = running.iter().any(|(pod, node)| pod.volume_claims.contains(&claims[0]) && !outage.takes(node));
        // A claim that is still to be made will be made where the pod goes.
        let existing =
            claims.into_iter().filter(|claim| cluster.volume_claims.contains_key(&Key::new(&meta.namespace, claim)));
        spec.volumes.extend(existing.map(|claim_name| Volume {
            persistent_volume_claim: Some(ClaimSource { claim_name }),
            ..Volume::default()
        }));
        (!is_up || (ordinal == 0 && outage.is_none())).then(|| trial(name, ArcIntern::new(spec), usize::from(!is_up)))
    };
    (0..wanted.min(MOST_ORDINALS)).filter_map(of_ordinal).collect()
}

pub fn examine(engine: &mut Engine, trials: &[Trial]) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    for trial in trials {
        let WorkloadId { namespace, kind, name } = &trial.workload;
        let object = format!("{kind}/{namespace}/{name}");
        if findings.last().is_none_or(|last| last.object != object) {
            findings.extend(judge(engine, trial, object));
        }
    }
    findings
}

fn judge(engine: &mut Engine, trial: &Trial, object: String) -> Option<Finding> {
    let verdict = engine.diagnose(&trial.pod);
    let (reason, status, world) = (verdict.answer.reason, &verdict.answer.status, engine.world());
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
    );
    // Files alone may lack the pool or the other pod that a rule refers to.
    let is_unknowable = !world.cluster.sees_all(Kind::Pod)
        && (matches!(reason, Reason::NoNodePools | Reason::PinnedToFixedPool | Reason::IgnoredByProvisioner)
            || status.summary.contains("none runs"));
    let is_blocked = reason.state() == State::Blocked
        && reason != Reason::NotSeenByScheduler
        && status.confidence != Confidence::Suspected.to_string();
    if is_blocked && !is_unknowable && (trial.count > 0 || !is_about_room) {
        let advice = status.fixes.first().map(|fix| format!(". {}", fix.summary)).unwrap_or_default();
        return Some(Finding::new(Severity::Error, reason, object, &format!("{}{advice}", status.summary)));
    }
    let room = engine.room_for(&trial.pod);
    if let Some((most, reason)) = room.most.filter(|(most, _)| !is_blocked && *most < trial.count) {
        let message = format!("{} need a place, and there is room for at most {most}", counted(trial.count, "replica"));
        return Some(Finding::new(Severity::Error, reason, object, &message));
    }
    let pool = trial
        .fixed_pool
        .as_ref()
        .filter(|_| engine.world().has_karpenter && !room.has_node_pool && trial.workload.namespace != "kube-system")?;
    Some(Finding::warning(
        "NotCoveredByNodePool",
        object,
        &format!("It runs on agent pool \"{pool}\", and no NodePool would admit it; keep that pool until one does"),
    ))
}
