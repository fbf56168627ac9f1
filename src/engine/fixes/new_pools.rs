//! A new pool, for pods that no existing one should be bent to take.

use super::edit::{Edit, Proposal, Step};
use super::like_sizes::like;
use super::workload::PodEdit;
use crate::cloud::{AgentPoolRecord, Measure, NVIDIA_GPU, Size};
use crate::engine::scene::Scene;
use crate::engine::world::agent_pool::AgentPool;
use crate::engine::world::daemons::EmptyNode;
use crate::name::Name;
use crate::objects::{Meta, NodePool, NodePoolSpec};
use crate::scheduling::{Expression, PODS, Requirement, STORAGE, Taint, keys};
use crate::text::pattern;

const LONGEST_NAME: usize = 12;
const LONGEST_WINDOWS_NAME: usize = 6;

/// The taint keeps ordinary pods off the new nodes, so the workload has to tolerate it.
fn with_toleration(at: &Scene, creation: Edit, taint: &Taint) -> Proposal {
    let toleration = taint.repels(&at.demand.spec().tolerations).then(|| PodEdit::Tolerate(taint.clone()).into());
    Proposal { edits: [creation].into_iter().chain(toleration).collect(), step: Step::Widen, undoes: None }
}

/// Two taints may not share a key.
fn taint_for(purpose: &str, others: &[Taint]) -> Taint {
    let (key, value) = match purpose {
        "gpu" => (NVIDIA_GPU, ""),
        _ if others.iter().any(|other| other.key == "dedicated") => (purpose, "true"),
        _ => ("dedicated", purpose),
    };
    Taint { key: key.into(), value: value.into(), effect: "NoSchedule".into() }
}

/// Like the scene's NodePool, with this in place of whatever contradicts it.
pub(super) fn node_pool(at: &Scene, key: &Name, wanted: &Requirement) -> Option<Proposal> {
    let (catalog, model) = (&at.world.catalog, at.node_pool().filter(|pool| pool.has_known_sizes)?);
    let mut sizes = catalog.matching(key, wanted).unwrap_or_else(|| catalog.all.clone());
    let has_gpus = catalog.members(&sizes).all(|size| at.cloud().appeal(size).is_exotic);
    let purpose = if has_gpus { "gpu".to_owned() } else { wanted.any_value()?.to_lowercase().replace('_', "-") };
    sizes = model.sizes_holding(catalog, &at.demand.requests, &sizes);

    let (mut spec, taint) = (model.pool.spec.clone(), taint_for(&purpose, model.taints()));
    let template = &mut spec.template.spec;
    template.requirements.retain(|rule| {
        let left = catalog.matching(keys::canonical(&rule.key), &rule.into()).map(|allowed| &sizes & &allowed);
        let is_kept = *key != keys::canonical(&rule.key) && left.as_ref().is_none_or(|left| !left.is_clear());
        sizes = left.filter(|_| is_kept).unwrap_or_else(|| sizes.clone());
        is_kept
    });
    template.requirements.iter_mut().for_each(|rule: &mut Expression| rule.min_values = None);
    template.requirements.extend(wanted.to_expressions(key));
    template.taints.retain(|own| own.key != taint.key);
    template.taints.push(taint.clone());

    let names = [purpose.clone(), format!("{}-{purpose}", model.name())].map(Name::from);
    let name = names.into_iter().find(|name| at.world.node_pool(name).is_none())?;
    let pool = NodePool { metadata: Meta { name, ..Meta::default() }, spec, ..NodePool::default() };
    Some(with_toleration(at, Edit::CreatePool(Box::new(pool)), &taint))
}

/// The scene's agent pool, or else one of the cluster's, as a new user pool with no nodes.
fn model(at: &Scene) -> Option<AgentPoolRecord> {
    let pools = &at.world.agent_pools;
    let pool = at.agent_pool().or_else(|| pools.iter().min_by_key(|pool| pool.is_system))?;
    let (sample, _) = at.world.samples_of(pool).next()?;
    let known = pool.record.clone().unwrap_or_default();
    let labels = pool
        .record
        .as_ref()
        .filter(|record| !record.lacks_shape)
        .map_or(&*sample.metadata.labels, |record| &record.labels);
    let own_labels = labels.iter().filter(|(key, _)| keys::is_users_own(key));
    let zones = pool.zones.iter().filter(|zone| **zone != keys::NO_ZONE).map(|zone| keys::zone_number(zone).into());
    Some(AgentPoolRecord {
        name: pool.name.clone(),
        size: at.world.size_of(pool)?.name.clone(),
        max_count: pool.max_count().filter(|_| !at.world.has_karpenter),
        max_pods: known.max_pods.or(sample.status.allocatable.get(PODS).map(|pods| pods.units() as u32)),
        zones: zones.collect(),
        labels: own_labels.map(|(key, value)| (key.clone(), value.clone())).collect(),
        taints: pool.taints.iter().filter(|taint| !taint.reserves_for_system()).cloned().collect(),
        spot: pool.is_spot(),
        windows: sample.metadata.label(keys::OS).is_some_and(|os| os == "windows"),
        os_sku: known.os_sku,
        os_disk_gb: known.os_disk_gb,
        subnet: known.subnet,
        pod_subnet: known.pod_subnet,
        ..AgentPoolRecord::default()
    })
}

/// Gives it a name that is free, from the model's and this ending.
fn addition(at: &Scene, record: AgentPoolRecord, ending: &str) -> Option<Edit> {
    let longest = if record.windows { LONGEST_WINDOWS_NAME } else { LONGEST_NAME };
    let stem = pattern!(r"z?\d*$").replace(&record.name, "").into_owned();
    let name = |number: usize| {
        let ending = if number == 1 { ending.to_owned() } else { format!("{ending}{number}") };
        Name::from(stem.chars().take(longest.saturating_sub(ending.len())).chain(ending.chars()).collect::<String>())
    };
    let is_free = |name: &Name| at.world.agent_pools.iter().all(|pool: &AgentPool| pool.name != *name);
    Some(Edit::AddAgentPool(Box::new(AgentPoolRecord { name: (1..10).map(name).find(is_free)?, ..record })))
}

fn plain(at: &Scene, record: AgentPoolRecord, ending: &str) -> Option<Proposal> {
    Some(Step::Widen.by(addition(at, record, ending)?))
}

pub(super) fn in_zone(at: &Scene, zone: &str) -> Option<Proposal> {
    let number = keys::zone_number(zone);
    let zones = if zone == keys::NO_ZONE { Vec::new() } else { vec![number.into()] };
    at.agent_pool()?;
    plain(at, AgentPoolRecord { zones, ..model(at)? }, &format!("z{number}"))
}

/// Like the scene's NodePool, for any team's pods.
fn untainted_node_pool(at: &Scene) -> Option<Proposal> {
    let model = at.node_pool()?;
    let is_ordinary = |size: &Size| !size.arm && !at.cloud().appeal(size).is_exotic;
    let is_for_anyone = model.requirements.allows(keys::CAPACITY_TYPE, "on-demand")
        && at.world.catalog.members(&model.sizes).any(is_ordinary);
    let mut spec = NodePoolSpec { weight: 0, ..model.pool.spec.clone() };
    spec.template.spec.taints.clear();
    spec.template.spec.requirements.retain(|rule| !keys::is_users_own(&rule.key));
    spec.template.metadata.labels.retain(|key, _| keys::describes_cluster(key));
    let name = ["apps", "general"].map(Name::from).into_iter().find(|name| at.world.node_pool(name).is_none())?;
    let pool = NodePool { metadata: Meta { name, ..Meta::default() }, spec, ..NodePool::default() };
    is_for_anyone.then(|| Step::Widen.by(Edit::CreatePool(Box::new(pool))))
}

pub(super) fn untainted(at: &Scene) -> Option<Proposal> {
    if at.node_pool().is_some() {
        return untainted_node_pool(at);
    }
    let (name, taints, labels) = Default::default();
    at.agent_pool().filter(|_| !at.world.has_karpenter)?;
    plain(at, AgentPoolRecord { name, taints, labels, spot: false, ..model(at)? }, "apps")
}

pub(super) fn labelled(at: &Scene) -> Option<Proposal> {
    let mut record = model(at).filter(|_| at.agent_pool().is_some() && !at.world.has_karpenter)?;
    let wanted = at.demand.terms[0].iter().filter(|(key, wanted)| keys::is_users_own(key) && !wanted.allows_absence());
    record.labels.extend(wanted.filter_map(|(key, wanted)| Some((key.clone(), wanted.any_value()?))));
    plain(at, record, "b")
}

pub(super) fn for_windows(at: &Scene) -> Option<Proposal> {
    let (name, os_sku, labels) = Default::default();
    let taint = taint_for("windows", &[]);
    let record =
        AgentPoolRecord { name, os_sku, labels, windows: true, spot: false, taints: vec![taint.clone()], ..model(at)? };
    Some(with_toleration(at, addition(at, record, "win")?, &taint))
}

/// Whether an empty node would hold the pod, and has the labels of the size that it selects.
fn holds_the_pod(at: &Scene, record: &AgentPoolRecord) -> bool {
    let node = at.cloud().agent_node(record);
    let room = EmptyNode::like(&node, at.world.cluster.placed.idle(), &at.world.daemons).room();
    let is_selected = [keys::ARCH, keys::INSTANCE_TYPE].into_iter().all(|key| {
        at.demand.terms.iter().any(|term| node.metadata.label(key).is_some_and(|own| term.allows(key, own)))
    });
    is_selected && at.demand.requests.fits(&room)
}

/// With a larger size of the same kind, or a larger disk.
pub(super) fn larger(at: &Scene) -> Option<Proposal> {
    let (own, mut record) = (at.world.size_of(at.agent_pool()?)?, model(at)?);
    // The system and images take about a quarter.
    let gigabytes = (at.demand.requests.get(STORAGE).units() >> 30) as u32 * 4 / 3 + 16;
    record.os_disk_gb = record.os_disk_gb.max((gigabytes > 128).then_some(gigabytes));
    let sizes = [own.name.clone()].into_iter().chain(like(at, own));
    let mut records = sizes.map(|size| AgentPoolRecord { size, ..record.clone() });
    plain(at, records.find(|record| record.os_disk_gb <= Some(2048) && holds_the_pod(at, record))?, "lg")
}

/// With a like size of another family, which has its own quota and its own hardware.
pub(super) fn of_another_family(at: &Scene) -> Option<Proposal> {
    let (own, record) = (at.world.size_of(at.agent_pool()?)?, model(at)?);
    let has_quota =
        |size: &Size| at.cloud().quota(&size.quota_family).is_none_or(|quota| quota.left() >= size.vcpus.into());
    let is_other = |name: &Name| {
        at.cloud().size(name).is_some_and(|size| size.quota_family != own.quota_family && has_quota(size))
    };
    let mut records = like(at, own).into_iter().filter(is_other).map(|size| AgentPoolRecord { size, ..record.clone() });
    plain(at, records.find(|record| holds_the_pod(at, record))?, "b")
}

/// With the cheapest current size that has the architecture, the name or the GPUs that the pod asks for.
pub(super) fn of_another_kind(at: &Scene) -> Option<Proposal> {
    let (catalog, record) = (&at.world.catalog, model(at).filter(|_| at.agent_pool().is_some())?);
    let fewest = at.cloud().size(&record.size)?.vcpus;
    let gpus = at.demand.requests.get(NVIDIA_GPU);
    let is_named = at.demand.insists_on(|key| key == keys::INSTANCE_TYPE).is_some();
    let is_fit = |size: &&Size| {
        let is_ordinary = size.vcpus >= fewest && !at.cloud().appeal(size).is_dated;
        (is_named || gpus.units() > 0 || is_ordinary)
            && catalog.amount(size, NVIDIA_GPU, Measure::Capacity) >= gpus
            && holds_the_pod(at, &AgentPoolRecord { size: size.name.clone(), ..record.clone() })
    };
    let current = catalog.current(catalog.listed.as_ref().unwrap_or(&catalog.all));
    let size = catalog.by_price(&current).map(|size| &catalog.sizes[size]).find(is_fit)?;

    let mut record = AgentPoolRecord { size: size.name.clone(), ..record };
    let Some(purpose) = (size.gpus > 0).then_some("gpu").or(size.arm.then_some("arm")) else {
        return plain(at, record, "b");
    };
    let taint = taint_for(purpose, &record.taints);
    record.taints.retain(|own| own.key != taint.key);
    record.taints.push(taint.clone());
    Some(with_toleration(at, addition(at, record, purpose)?, &taint))
}
