//! Keeps the model in step with the objects, and says what each change may affect.

use std::collections::BTreeMap;

use internment::ArcIntern;
use jiff::{SignedDuration, Timestamp};

use super::{Cluster, DepartedNode, Failure, KnownNode, Memory, Origin, PendingPod};
use crate::azure::{NVIDIA_GPU, Size, built_in_size};
use crate::messages::{LaunchError, autoscaler};
use crate::name::Name;
use crate::objects::{
    AUTOSCALER_STATUS, Conditions, ConfigMap, Event, Key, Kind, MEMORY_CONFIG_MAP, Meta, Node, NodeClaim, NodePool,
    Object, Pod, pool_of_claim,
};
use crate::scheduling::{CPU, MEMORY, Quantity, ResourceList, keys};

const MOST_DEPARTED: usize = 256;
const DEPARTED_RETENTION: SignedDuration = SignedDuration::from_mins(20);
/// Karpenter deletes a claim whose node has not joined after 15 minutes. One deleted sooner was merely not needed.
const REGISTRATION_TIMEOUT: SignedDuration = SignedDuration::from_mins(14);

/// Whose diagnosis an update may have changed.
#[derive(Debug, PartialEq)]
pub enum Change {
    Nothing,
    /// One pending pod, which may have stopped being one.
    Pod(Key),
    Namespace(Name),
    /// Free room and pod counts. These change all the time and rarely change an answer.
    Load,
    /// Anyone's, and most likely those of this pool's pods.
    Pool(Name),
    Everything,
}

fn change_if(changed: bool, change: Change) -> Change {
    if changed { change } else { Change::Nothing }
}

/// Returns whether the map changed.
fn put<K: Ord, V: PartialEq>(map: &mut BTreeMap<K, V>, key: K, value: V) -> bool {
    map.get(&key) != Some(&value) && {
        map.insert(key, value);
        true
    }
}

impl Cluster {
    /// Adds or replaces an object, seen at `now`. The error is for a ConfigMap whose content cannot be read.
    pub fn apply(&mut self, mut object: Object, now: Timestamp) -> Result<Change, String> {
        let (kind, key) = (object.kind(), object.meta().key());
        let name = key.name.clone();
        if !matches!(kind, Kind::Pod | Kind::Job | Kind::Deployment | Kind::StatefulSet | Kind::CronJob) {
            // Large clusters have thousands of these, and only pods and their owners are looked up by UID.
            (object.meta_mut().uid, object.meta_mut().owner_references) = Default::default();
        }
        Ok(match object {
            Object::Pod(pod) => self.apply_pod(*pod, now),
            Object::Node(node) => self.apply_node(*node),
            Object::Event(event) => self.apply_event(&event, now),
            Object::ConfigMap(config_map) => self.apply_config_map(&config_map, now)?,
            Object::NodePool(pool) => self.apply_node_pool(*pool, now),
            Object::NodeClaim(claim) => self.apply_claim(*claim, now),
            Object::NodeClass(class) => {
                if self.node_classes.get(&name).is_some_and(|old| old.spec != class.spec) {
                    self.edited_at = Some(now);
                }
                change_if(put(&mut self.node_classes, name, *class), Change::Everything)
            }
            Object::NodeOverlay(overlay) => change_if(put(&mut self.overlays, name, *overlay), Change::Everything),
            Object::StorageClass(class) => change_if(put(&mut self.storage_classes, name, *class), Change::Everything),
            Object::Namespace(namespace) => {
                change_if(put(&mut self.namespaces, name, namespace.metadata.labels), Change::Load)
            }
            Object::VolumeClaim(claim) => {
                let changed = self.volume_claims.insert(key.clone(), (*claim).clone()).is_none_or(|old| old != *claim);
                change_if(changed, Change::Namespace(key.namespace))
            }
            Object::PersistentVolume(volume) => {
                change_if(self.volumes.insert(name, (*volume).clone()).is_none_or(|old| old != *volume), Change::Load)
            }
            Object::CsiNode(node) => {
                change_if(self.csi_nodes.insert(name, (*node).clone()).is_none_or(|old| old != *node), Change::Load)
            }
            Object::DaemonSet(mut workload)
            | Object::Deployment(mut workload)
            | Object::StatefulSet(mut workload)
            | Object::Job(mut workload)
            | Object::CronJob(mut workload) => {
                let template = workload.spec.pod_template_mut();
                template.spec = ArcIntern::new(template.spec.bounded());
                workload.metadata.labels = ArcIntern::default();
                change_if(put(&mut self.workloads, (kind, key.clone()), *workload), Self::reach_of_workload(kind, key))
            }
        })
    }

    fn reach_of_workload(kind: Kind, key: Key) -> Change {
        if kind == Kind::DaemonSet { Change::Everything } else { Change::Namespace(key.namespace) }
    }

    pub fn remove(&mut self, kind: Kind, key: &Key, now: Timestamp) -> Change {
        let name = &key.name;
        match kind {
            Kind::Pod if self.pending.remove(key).is_some() => Change::Pod(key.clone()),
            Kind::Pod => change_if(self.placed.remove(key), Change::Load),
            Kind::Node => self.remove_node(name, now),
            Kind::NodeClaim => self.remove_claim(name, now),
            Kind::Event => Change::Nothing,
            Kind::ConfigMap => {
                change_if(*name == AUTOSCALER_STATUS && self.autoscaler.take().is_some(), Change::Everything)
            }
            Kind::NodePool => change_if(self.node_pools.remove(name).is_some(), Change::Pool(name.clone())),
            Kind::NodeClass => change_if(self.node_classes.remove(name).is_some(), Change::Everything),
            Kind::NodeOverlay => change_if(self.overlays.remove(name).is_some(), Change::Everything),
            Kind::StorageClass => change_if(self.storage_classes.remove(name).is_some(), Change::Everything),
            Kind::Namespace => change_if(self.namespaces.remove(name).is_some(), Change::Load),
            Kind::VolumeClaim => {
                change_if(self.volume_claims.remove(key).is_some(), Change::Namespace(key.namespace.clone()))
            }
            Kind::PersistentVolume => change_if(self.volumes.remove(name).is_some(), Change::Load),
            Kind::CsiNode => change_if(self.csi_nodes.remove(name).is_some(), Change::Load),
            Kind::DaemonSet | Kind::Deployment | Kind::StatefulSet | Kind::Job | Kind::CronJob => {
                let removed = self.workloads.remove(&(kind, key.clone())).is_some();
                change_if(removed, Self::reach_of_workload(kind, key.clone()))
            }
        }
    }

    /// The namespace and name of every object of a kind, for finding what a relist no longer has.
    pub fn keys(&self, kind: Kind) -> Box<dyn Iterator<Item = (&str, &str)> + '_> {
        fn names<'a>(names: impl Iterator<Item = &'a Name> + 'a) -> Box<dyn Iterator<Item = (&'a str, &'a str)> + 'a> {
            Box::new(names.map(|name| ("", name.as_str())))
        }
        fn parts(key: &Key) -> (&str, &str) {
            (&key.namespace, &key.name)
        }
        match kind {
            Kind::Pod => Box::new(self.pending.keys().map(parts).chain(self.placed.keys())),
            Kind::Node => names(self.nodes.keys()),
            Kind::NodeClaim => names(self.node_claims.keys()),
            Kind::NodePool => names(self.node_pools.keys()),
            Kind::NodeClass => names(self.node_classes.keys()),
            Kind::NodeOverlay => names(self.overlays.keys()),
            Kind::StorageClass => names(self.storage_classes.keys()),
            Kind::Namespace => names(self.namespaces.keys()),
            Kind::PersistentVolume => names(self.volumes.keys()),
            Kind::CsiNode => names(self.csi_nodes.keys()),
            Kind::VolumeClaim => Box::new(self.volume_claims.keys().map(parts)),
            Kind::Event => Box::new(std::iter::empty()),
            Kind::ConfigMap => Box::new(self.autoscaler.iter().map(|_| ("kube-system", AUTOSCALER_STATUS))),
            Kind::DaemonSet | Kind::Deployment | Kind::StatefulSet | Kind::Job | Kind::CronJob => Box::new(
                self.workloads_of(kind).map(|workload| (&*workload.metadata.namespace, &*workload.metadata.name)),
            ),
        }
    }

    /// Joins what arrived in any order: failures to their claims and to later successes. Call it before diagnosing.
    pub fn settle(&mut self, now: Timestamp) {
        let mut failures = std::mem::take(&mut self.memory.failures);
        let oldest = failures.iter().filter(|failure| !failure.cleared).map(|failure| failure.last_seen).min();
        let doomed = |claim: &NodeClaim| {
            failures.iter().any(|failure| failure.origin == Origin::Operation && failure.object == *claim.name())
        };
        let is_later = |claim: &&NodeClaim| oldest.is_some() && claim.launched() >= oldest && !doomed(claim);
        let launches: Vec<&NodeClaim> =
            self.node_claims.values().chain(&self.departed_claims).filter(is_later).collect();
        for failure in failures.iter_mut().filter(|failure| !failure.cleared) {
            if failure.origin == Origin::Autoscaler {
                let joined = |node: &Node| {
                    node.metadata.creation_timestamp > Some(failure.last_seen) && node.ready_since().is_some()
                };
                failure.cleared = self
                    .nodes
                    .values()
                    .any(|known| joined(&known.node) && known.node.agent_pool() == Some(&failure.pool));
                continue;
            }
            if let Some(claim) = self.any_claim(&failure.object) {
                failure.complete_from(claim);
            }
            failure.cleared = !self.is_ongoing(failure) && launches.iter().any(|claim| failure.is_disproved_by(claim));
        }
        self.memory.failures = failures;
        self.memory.forget_old(now);
        self.departed_nodes.retain(|departed| now.duration_since(departed.at) < DEPARTED_RETENTION);
    }

    /// Drops notes on pods that are not waiting. Only for a model that has been filled whole.
    pub fn prune_events(&mut self, now: Timestamp) {
        self.events.prune(now, |pod| self.pending.contains_key(pod), |pool| self.node_pools.contains_key(pool));
    }

    /// Whether the failure's claim is still being retried, or its node group is still in backoff.
    pub fn is_ongoing(&self, failure: &Failure) -> bool {
        match failure.origin {
            Origin::Request => {
                self.node_claims.get(&failure.object).is_some_and(|claim| claim.launch_error().is_some())
            }
            Origin::Autoscaler => self.autoscaler.iter().flat_map(|status| &status.groups).any(|group| {
                group.name == failure.object
                    && group.activity == autoscaler::Activity::Backoff
                    && group.error.as_ref().is_some_and(|(code, _)| *code == failure.error.code)
            }),
            Origin::Operation | Origin::PoolCondition => false,
        }
    }

    fn apply_pod(&mut self, mut pod: Pod, now: Timestamp) -> Change {
        let key = pod.metadata.key();
        let is_bound = !pod.spec.node_name.is_empty();
        if pod.is_finished() || (!is_bound && pod.metadata.is_deleting()) {
            return self.remove(Kind::Pod, &key, now);
        }
        if is_bound {
            let changed = self.placed.insert(&pod);
            return if self.pending.remove(&key).is_some() {
                Change::Pod(key)
            } else {
                change_if(changed, Change::Load)
            };
        }
        self.placed.remove(&key);
        pod.spec = ArcIntern::new(pod.spec.bounded());
        pod.status.conditions.retain(|condition| condition.kind == "PodScheduled");
        pod.status.conditions.shrink_to_fit();
        pod.metadata.owner_references = pod.metadata.owner().cloned().into_iter().collect();
        let ungated_at = match self.pending.get(&key).filter(|old| old.pod.metadata.uid == pod.metadata.uid) {
            Some(old) if old.pod == pod => return Change::Nothing,
            Some(old) if !old.pod.spec.scheduling_gates.is_empty() && pod.spec.scheduling_gates.is_empty() => {
                Timestamp::from_second(now.as_second()).ok()
            }
            old => old.and_then(|old| old.ungated_at),
        };
        self.pending.insert(key.clone(), PendingPod { pod, ungated_at });
        Change::Pod(key)
    }

    fn apply_node(&mut self, mut node: Node) -> Change {
        node.status.conditions.retain(|condition| condition.kind == "Ready");
        node.status.conditions.shrink_to_fit();
        self.learn_size(&node.metadata, &std::mem::take(&mut node.status.capacity), None);
        if self.nodes.get(node.name()).is_some_and(|old| old.node == node) {
            return Change::Nothing;
        }
        let change = Change::Pool(node.node_pool().or(node.agent_pool()).cloned().unwrap_or_default());
        self.nodes.insert(node.name().clone(), KnownNode { allocatable: (&node.status.allocatable).into(), node });
        change
    }

    fn remove_node(&mut self, name: &Name, now: Timestamp) -> Change {
        let Some(known) = self.nodes.remove(name) else { return Change::Nothing };
        let node = &known.node;
        let change = Change::Pool(node.node_pool().or(node.agent_pool()).cloned().unwrap_or_default());
        let is_sibling =
            |other: &KnownNode| other.node.agent_pool() == node.agent_pool() && other.node.zone() == node.zone();
        if node.node_pool().is_some() {
            self.departed_nodes.push(DepartedNode { daemons: self.placed.load(name).daemons(), known, at: now });
            self.departed_nodes.drain(..self.departed_nodes.len().saturating_sub(MOST_DEPARTED));
        } else if node.agent_pool().is_some() && !self.nodes.values().any(is_sibling) {
            let mut shape = known.node;
            (shape.spec.provider_id, shape.status.conditions) = Default::default();
            self.memory.remember_shape(shape);
        }
        change
    }

    fn apply_node_pool(&mut self, pool: NodePool, now: Timestamp) -> Change {
        let name = pool.metadata.name.clone();
        if self.node_pools.get(&name).is_some_and(|old| old.spec != pool.spec) {
            self.edited_at = Some(now);
        }
        if let Some(unhealthy) =
            pool.status.conditions.named("NodeRegistrationHealthy").filter(|health| health.is_false())
        {
            let error = LaunchError::read(unhealthy.reason.clone(), &unhealthy.message);
            let at = unhealthy.last_transition_time.unwrap_or(now);
            self.memory.record(Failure { count: 2, ..Failure::new(Origin::PoolCondition, &name, &name, error, at) });
        }
        change_if(put(&mut self.node_pools, name.clone(), pool), Change::Pool(name))
    }

    fn apply_claim(&mut self, mut claim: NodeClaim, now: Timestamp) -> Change {
        let previous = self.node_claims.get(claim.name()).and_then(NodeClaim::launch_error);
        let (was_failing, same_error) = (previous.is_some(), previous == claim.launch_error());
        if was_failing && !same_error {
            self.end_refusals(claim.name(), claim.launched().unwrap_or(now));
        }
        if let Some(refused) = claim.launch_error().filter(|_| !same_error) {
            // A change of message leaves the condition's time as it was.
            let at = refused.last_transition_time.filter(|_| !was_failing).unwrap_or(now);
            let error = LaunchError::read(refused.reason.clone(), &refused.message);
            self.memory.record(Failure::new(Origin::Request, claim.name(), claim.pool(), error, at));
        }
        self.learn_size(&claim.metadata, &claim.status.capacity, claim.status.allocatable.get(MEMORY).copied());
        claim
            .status
            .conditions
            .retain(|condition| matches!(condition.kind.as_str(), "Launched" | "Registered" | "Initialized"));
        claim.status.conditions.shrink_to_fit();
        if claim.launched().is_some() {
            // They list up to 600 sizes, and the labels now say which one it was.
            claim.spec.requirements = Vec::new();
        }
        if claim.initialized().is_some() {
            (claim.spec.resources, claim.status.allocatable) = Default::default();
        }
        let pool = Name::from(claim.pool());
        change_if(put(&mut self.node_claims, claim.name().clone(), claim), Change::Pool(pool))
    }

    /// A claim's latest refusal held until the claim moved on.
    fn end_refusals(&mut self, claim: &Name, at: Timestamp) {
        let latest = self
            .memory
            .failures
            .iter_mut()
            .rfind(|failure| failure.origin == Origin::Request && failure.object == *claim);
        if let Some(failure) = latest {
            failure.last_seen = failure.last_seen.max(at);
        }
    }

    fn remove_claim(&mut self, name: &Name, now: Timestamp) -> Change {
        let Some(claim) = self.node_claims.remove(name) else { return Change::Nothing };
        let waited = claim.metadata.deletion_timestamp.unwrap_or(now).duration_since(claim.created());
        if claim.launch_error().is_some() {
            self.end_refusals(name, now);
        } else if claim.launched().is_some() && claim.registered().is_none() && waited >= REGISTRATION_TIMEOUT {
            let error = LaunchError::read("RegistrationFailed".into(), "Deleted after its node failed to register");
            self.memory.record(Failure::new(Origin::Operation, name, claim.pool(), error, now));
        }
        let change = Change::Pool(claim.pool().into());
        self.departed_claims.push(claim);
        self.departed_claims.drain(..self.departed_claims.len().saturating_sub(MOST_DEPARTED));
        change
    }

    fn apply_event(&mut self, event: &Event, now: Timestamp) -> Change {
        let subject = &event.involved_object;
        if event.is_provisioners_word_on_pod() {
            let pod = Key::new(&subject.namespace, &subject.name);
            self.events.note_pod(pod.clone(), event, now);
            return change_if(self.pending.contains_key(&pod), Change::Pod(pod));
        }
        if !event.is_shared_evidence() {
            return Change::Nothing;
        }
        let (origin, object, pool) = match (subject.kind.as_str(), autoscaler::group_named_in(event.text())) {
            ("NodePool", _) => {
                self.events.note_emptied_pool(event, now);
                return Change::Pool(subject.name.clone());
            }
            ("NodeClaim", _) if event.reason == "AsyncProvisioningError" => {
                (Origin::Operation, subject.name.clone(), pool_of_claim(&subject.name))
            }
            ("NodeClaim", _) => (Origin::Request, subject.name.clone(), pool_of_claim(&subject.name)),
            (_, Some(group)) => (Origin::Autoscaler, group.into(), autoscaler::pool_of_group(group)),
            (_, None) => return Change::Nothing,
        };
        let error = LaunchError::read(event.reason.clone(), event.text());
        let failure = Failure::new(origin, &object, pool, error, event.first_seen().min(now));
        let failure = Failure { last_seen: event.last_seen().min(now), count: event.occurrences(), ..failure };
        change_if(self.memory.record(failure), Change::Pool(pool.into()))
    }

    fn apply_config_map(&mut self, config_map: &ConfigMap, now: Timestamp) -> Result<Change, String> {
        let meta = &config_map.metadata;
        if meta.name == MEMORY_CONFIG_MAP {
            self.memory.merge(Memory::parse(&config_map.data.memory)?);
            return Ok(Change::Everything);
        }
        if meta.name != AUTOSCALER_STATUS || meta.namespace != "kube-system" {
            return Ok(Change::Nothing);
        }
        let status = autoscaler::Status::parse(&config_map.data.status)?;
        for group in &status.groups {
            if let Some((code, message)) =
                group.error.as_ref().filter(|_| group.activity == autoscaler::Activity::Backoff)
            {
                let (pool, error) = (autoscaler::pool_of_group(&group.name), LaunchError::read(code.clone(), message));
                let unchanged = self.autoscaler.as_ref().is_some_and(|old| old.groups.contains(group));
                if !unchanged {
                    self.memory.record(Failure::new(
                        Origin::Autoscaler,
                        &group.name,
                        pool,
                        error,
                        group.since.unwrap_or(now),
                    ));
                }
            }
        }
        // It is rewritten every ten seconds, usually with nothing new but the time.
        let continues = |old: &autoscaler::Status| {
            let gap = status.written.zip(old.written).map(|(new, old)| new.duration_since(old));
            old.groups == status.groups && old.halted == status.halted && gap < Some(SignedDuration::from_mins(2))
        };
        let changed = !self.autoscaler.as_ref().is_some_and(continues);
        self.autoscaler = Some(status);
        Ok(change_if(changed, Change::Everything))
    }

    /// Notes a size that the table lacks, and what only labels and claims tell about any size.
    fn learn_size(&mut self, meta: &Meta, capacity: &ResourceList, allocatable_memory: Option<Quantity>) {
        let Some(name) = meta.label(keys::INSTANCE_TYPE).filter(|name| name.starts_with("Standard_")) else { return };
        let number = |key: &str| meta.label(key).and_then(|value| value.parse::<u32>().ok());
        let units = |resource: &str| capacity.get(resource).map(|amount| amount.units());
        let listed = built_in_size(name);
        let from_labels = || {
            let vcpus = number(keys::SKU_CPU).or(units(CPU).map(|cores| cores as u32))?;
            // A node reports a little under its nominal memory, which is a whole number of GiB.
            let memory_mib =
                number(keys::SKU_MEMORY).or(units(MEMORY).map(|bytes| (((bytes >> 30) + 1) << 10) as u32))?;
            let gpus = number(keys::GPU_COUNT).or(units(NVIDIA_GPU).map(|count| count as u32)).unwrap_or(0);
            let arm = meta.label(keys::ARCH).is_some_and(|arch| arch == "arm64");
            Some(Size { gpus, arm, ..Size::named(name.clone(), vcpus, memory_mib) })
        };
        let Some(mut size) = self.memory.sizes.get(name).or(listed).cloned().or_else(from_labels) else { return };
        size.reported_allocatable_memory = allocatable_memory
            .filter(|reported| *reported != size.allocatable_memory())
            .or(size.reported_allocatable_memory);
        size.accelerated_networking =
            meta.label(keys::ACCELERATED_NETWORKING).map(|value| value == "true").or(size.accelerated_networking);
        size.ephemeral_os_gb = number(keys::EPHEMERAL_OS_SIZE).or(size.ephemeral_os_gb);
        if listed != Some(&size) {
            self.memory.remember_size(size);
        }
    }
}
