//! The pods that a workload lacks, as batches of like pods.

use std::rc::Rc;

use internment::ArcIntern;
use jiff::Timestamp;

use crate::cluster::{Cluster, Footprint, PendingPod, WorkloadId};
use crate::engine::pod::shape::Shape;
use crate::engine::world::World;
use crate::name::Name;
use crate::objects::{
    ClaimSource, Condition, Key, Kind, Meta, Node, Owner, Pod, PodSpec, Volume, VolumeClaim, Workload,
};

/// As many pods as Kubernetes supports in a cluster.
pub const MOST_REPLICAS: usize = 150_000;

/// The replicas of a StatefulSet whose claims are looked up. Each has a shape of its own.
const MOST_ORDINALS: usize = 1000;

const KEPT_OF_NAME: usize = 47;

/// Like pods that have yet to be made.
pub struct Template {
    /// One of them, as if the scheduler had just turned it down.
    pub pod: PendingPod,
    pub count: usize,
    /// How many of them the API server has yet to admit.
    unmade: usize,
    /// The claims that are made with each pod, where it goes.
    new_claims: Vec<VolumeClaim>,
}

#[derive(Clone)]
pub struct Batch {
    pub shape: Rc<Shape>,
    pub count: usize,
    /// How many of them the API server has yet to admit.
    pub unmade: usize,
    pub new_claims: Vec<VolumeClaim>,
    /// Nodes that look free, and on which the scheduler has refused these pods.
    pub passed_over: Vec<usize>,
}

pub struct Replicas {
    pub workload: WorkloadId,
    pub wanted: usize,
    /// The node of each pod that it has.
    pub running: Vec<Name>,
    /// The last has no claims of its own yet. It and the first may have a count of zero.
    pub missing: Vec<Template>,
}

impl Batch {
    pub fn of_made(shape: Rc<Shape>, count: usize) -> Self {
        Self { shape, count, unmade: 0, new_claims: Vec::new(), passed_over: Vec::new() }
    }
}

impl Template {
    pub fn new(cluster: &Cluster, metadata: Meta, mut spec: PodSpec, count: usize, now: Timestamp) -> Self {
        let is_made = |claim: Name| cluster.volume_claims.contains_key(&Key::new(&metadata.namespace, &claim));
        let is_to_come =
            |volume: &mut Volume| volume.ephemeral.is_some() && !volume.claim_name(&metadata.name).is_some_and(is_made);
        let to_come = spec.volumes.extract_if(.., is_to_come).filter_map(|volume| volume.ephemeral);
        let new_claims = to_come.map(|source| source.volume_claim_template).collect();

        let mut pod = Pod { metadata, spec: ArcIntern::new(spec), ..Pod::default() };
        pod.status.conditions.push(Condition {
            kind: "PodScheduled".into(),
            status: "False".into(),
            reason: "Unschedulable".into(),
            last_transition_time: Some(now),
            ..Condition::default()
        });
        Self { pod: PendingPod::new(pod), count, unmade: 0, new_claims }
    }

    pub fn batch(&self, world: &World) -> Batch {
        let shape = Rc::new(Shape::of(world, &self.pod.pod));
        Batch { unmade: self.unmade, new_claims: self.new_claims.clone(), ..Batch::of_made(shape, self.count) }
    }
}

impl Replicas {
    /// The workloads that make pods of their own accord.
    pub fn workloads(cluster: &Cluster) -> impl Iterator<Item = (WorkloadId, &Workload)> {
        let is_top = |workload: &Workload| workload.metadata.owner().is_none_or(|owner| owner.kind != "CronJob");
        cluster
            .all_workloads()
            .filter(move |(id, own)| id.kind != Kind::DaemonSet.name() && is_top(own) && !own.is_over())
    }

    /// Pods on nodes that are not `up` have to be made again.
    pub fn of(
        cluster: &Cluster,
        (id, workload): (WorkloadId, &Workload),
        wanted: usize,
        up: impl Fn(&Node) -> bool,
        now: Timestamp,
    ) -> Self {
        let own = cluster.placed.replicas_of(&id.namespace, &workload.spec).filter(|(pod, _)| !pod.terminating);
        let running: Vec<(&Footprint, &Name)> = own
            .flat_map(|(pod, nodes)| nodes.iter().map(move |node| (pod, node)))
            .filter(|(_, node)| cluster.nodes.get(*node).is_some_and(|known| up(&known.node)))
            .collect();

        let (template, claim_templates) = (workload.spec.pod_template(), &workload.spec.volume_claim_templates);
        let like_pods = |name: &str, claims: Vec<Name>, count: usize| {
            let owner = Owner { kind: id.kind.clone(), name: id.name.clone(), controller: true, ..Owner::default() };
            let metadata = Meta {
                name: name.into(),
                namespace: id.namespace.clone(),
                labels: ArcIntern::new(template.metadata.labels.clone()),
                owner_references: vec![owner],
                ..Meta::default()
            };
            let mut spec = cluster.as_admitted(&id.namespace, (*template.spec).clone());
            let mount =
                |claim_name| Volume { persistent_volume_claim: Some(ClaimSource { claim_name }), ..Volume::default() };
            spec.volumes.extend(claims.into_iter().map(mount));
            Template::new(cluster, metadata, spec, count, now)
        };

        // A StatefulSet's replica that has claims already must go where they are.
        let mounted: foldhash::HashSet<&Name> = running.iter().flat_map(|(pod, _)| &pod.volume_claims).collect();
        let mut lacking = wanted.saturating_sub(running.len());
        let with_claims = |ordinal: usize| {
            let name = format!("{}-{ordinal}", id.name);
            let claims = claim_templates.iter().map(|claim| Name::from(format!("{}-{name}", claim.metadata.name)));
            let exists = |claim: &Name| cluster.volume_claims.contains_key(&Key::new(&id.namespace, claim));
            let claims: Vec<Name> = claims.filter(exists).collect();
            let count = usize::from(!mounted.contains(claims.first()?)).min(lacking);
            lacking -= count;
            (count > 0 || ordinal == 0).then(|| like_pods(&name, claims, count))
        };
        let ordinals = if claim_templates.is_empty() { 0 } else { wanted.min(MOST_ORDINALS) };
        let mut missing: Vec<Template> = (0..ordinals).filter_map(with_claims).collect();

        let mut rest = like_pods(&id.name, Vec::new(), lacking);
        rest.new_claims.extend(claim_templates.iter().cloned());
        missing.push(rest);

        // Counting them takes a pass over its pending pods.
        let has_made_all = running.len() >= wanted;
        let mut unmade = if has_made_all { 0 } else { wanted.saturating_sub(made(cluster, &id, workload)) };
        for template in missing.iter_mut().rev() {
            template.unmade = template.count.min(unmade);
            unmade -= template.unmade;
        }
        Self { running: running.into_iter().map(|(_, node)| node.clone()).collect(), missing, wanted, workload: id }
    }

    pub fn lacking(&self) -> usize {
        self.missing.iter().map(|template| template.count).sum()
    }

    pub fn batches(&self, world: &World) -> Vec<Batch> {
        self.missing.iter().filter(|template| template.count > 0).map(|template| template.batch(world)).collect()
    }
}

/// Those that a quota counts already. One that is evicted gives its share to the pod that replaces it.
fn made(cluster: &Cluster, id: &WorkloadId, workload: &Workload) -> usize {
    // A controller names its pods after their workload, of which the API server keeps this many characters.
    let start = id.name.get(..KEPT_OF_NAME).unwrap_or(&id.name);
    let named_so = cluster.pending.range(Key::new(&id.namespace, &start.into())..);
    let named_so = named_so.take_while(|(key, _)| key.namespace == id.namespace && key.name.starts_with(start));
    let pending = named_so.filter(|(_, pending)| cluster.workload_of(&pending.pod.metadata) == *id);
    cluster.placed.count_replicas(&id.namespace, &workload.spec) + pending.count()
}
