//! What pools, claims, events and the autoscaler's status tell of launches, taken into the memory as it arrives.

use jiff::{SignedDuration, Timestamp};

use super::change::{Change, change_if, put};
use super::events::Note;
use super::failure::{Failure, Origin};
use super::memory::Memory;
use super::model::{Cluster, MOST_DEPARTED};
use crate::api::Reason;
use crate::cloud::azure::built_in_size;
use crate::cloud::{LaunchError, NVIDIA_GPU, Size};
use crate::messages::{autoscaler, karpenter};
use crate::name::Name;
use crate::objects::{
    AUTOSCALER_STATUS, Conditions, ConfigMap, Event, Key, Kind, MEMORY_CONFIG_MAP, Meta, Node, NodeClaim, NodePool,
    pool_of_claim,
};
use crate::scheduling::{CPU, MEMORY, Quantity, ResourceList, keys};

const DEPARTED_RETENTION: SignedDuration = SignedDuration::from_mins(20);
/// Karpenter deletes a claim whose node has not joined after 15 minutes. One deleted sooner was merely not needed.
const REGISTRATION_TIMEOUT: SignedDuration = SignedDuration::from_mins(14);

impl Cluster {
    /// Joins what arrived in any order: failures to their claims and to later successes. Call it before diagnosing.
    pub fn settle(&mut self, now: Timestamp) {
        let mut failures = std::mem::take(&mut self.memory.failures);
        let oldest = failures.iter().filter(|failure| !failure.cleared).map(|failure| failure.last_seen).min();
        let doomed = |claim: &NodeClaim| failures.iter().any(|failure| failure.dooms(claim));
        let is_later = |claim: &&NodeClaim| oldest.is_some() && claim.launched() >= oldest && !doomed(claim);
        let launches: Vec<&NodeClaim> =
            self.node_claims.values().map(Box::as_ref).chain(&self.departed_claims).filter(is_later).collect();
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

    /// The failed launches that only this pod's events tell of. A tenant can forge those, so they are never remembered.
    pub fn failures_on_pod(&self, pod: &Meta) -> Vec<Failure> {
        let of_note = |note: &Note| {
            let (claim, error) = karpenter::failed_launch(&note.text).filter(|_| note.from_karpenter)?;
            let error = LaunchError::read(note.reason.clone(), error);
            let failure = Failure::new(Origin::Request, &claim.into(), pool_of_claim(claim), error, note.first_seen);
            let mut failure = Failure { last_seen: note.last_seen, count: note.count, ..failure };
            if let Some(claim) = self.any_claim(&failure.object) {
                failure.complete_from(claim);
            }
            let is_shared = self.memory.failures.iter().any(|shared| shared.object == failure.object);
            let mut claims = self.node_claims.values().map(Box::as_ref).chain(&self.departed_claims);
            let stands = failure.reason() != Reason::Unknown && !claims.any(|claim| failure.is_disproved_by(claim));
            (stands && !is_shared).then_some(failure)
        };
        self.events.on_pod(pod).filter_map(of_note).collect()
    }

    /// Drops notes on pods that are not waiting. Only for a model that has been filled whole.
    pub fn prune_events(&mut self, now: Timestamp) {
        self.events.prune(now, |pod| self.pending.contains_key(pod), |pool| self.node_pools.contains_key(pool));
        self.prune_complaints(now);
        self.claim_events.retain(|claim| self.volume_claims.get(claim).is_some_and(|claim| !claim.is_bound()));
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

    pub(super) fn apply_node_pool(&mut self, pool: NodePool, now: Timestamp) -> Change {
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

    pub(super) fn apply_claim(&mut self, mut claim: NodeClaim, now: Timestamp) -> Change {
        let previous = self.node_claims.get(claim.name()).and_then(|old| old.launch_error());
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
        claim.status.conditions.retain(|condition| {
            matches!(condition.kind.as_str(), "Launched" | "Registered" | "Initialized" | "Rebooting")
        });
        claim.status.conditions.shrink_to_fit();
        if claim.launched().is_some() {
            // They list up to 600 sizes, and the labels now say which one it was.
            claim.spec.requirements = Vec::new();
        }
        if claim.initialized().is_some() && claim.rebooting().is_none() {
            (claim.spec.resources, claim.status.allocatable) = Default::default();
        }
        let pool = Name::from(claim.pool());
        change_if(put(self.node_claims.edit(), claim.name().clone(), Box::new(claim)), Change::Launches(pool))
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

    pub(super) fn remove_claim(&mut self, name: &Name, now: Timestamp) -> Change {
        let Some(claim) = self.node_claims.edit().remove(name) else { return Change::Nothing };
        let waited = claim.metadata.deletion_timestamp.unwrap_or(now).duration_since(claim.created());
        if claim.launch_error().is_some() {
            self.end_refusals(name, now);
        } else if claim.launched().is_some() && claim.registered().is_none() && waited >= REGISTRATION_TIMEOUT {
            let error = LaunchError::read("RegistrationFailed".into(), "Deleted after its node failed to register");
            self.memory.record(Failure::new(Origin::Operation, name, claim.pool(), error, now));
        }
        let change = Change::Launches(claim.pool().into());
        self.departed_claims.push(*claim);
        self.departed_claims.drain(..self.departed_claims.len().saturating_sub(MOST_DEPARTED));
        change
    }

    pub(super) fn apply_event(&mut self, event: &Event, now: Timestamp) -> Change {
        if let Some(workload) = event.refused_workload() {
            return self.apply_complaint(workload, event, now);
        }
        let subject = &event.involved_object;
        self.events.has_karpenters |=
            event.is_karpenters() && (event.is_provisioners_word_on_pod() || event.is_shared_evidence());
        if event.is_provisioners_word_on_pod() {
            let pod = Key::new(&subject.namespace, &subject.name);
            let is_news = self.events.note_pod(pod.clone(), event, self.configured_at(), now);
            if self.pending.contains_key(&pod) {
                return if is_news { Change::Pod(pod) } else { Change::Load };
            }
            if !self.from_files && self.sees_all(Kind::Pod) {
                self.events.note_orphan(pod, |pod| self.pending.contains_key(pod));
            }
            return Change::Nothing;
        }
        if !event.is_shared_evidence() {
            return Change::Nothing;
        }
        let (origin, object, pool) = match (subject.kind.as_str(), autoscaler::group_named_in(event.text())) {
            ("NodePool", _) => {
                self.events.note_emptied_pool(event, now);
                return Change::Launches(subject.name.clone());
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
        change_if(self.memory.record(failure), Change::Launches(pool.into()))
    }

    pub(super) fn apply_config_map(&mut self, config_map: &ConfigMap, now: Timestamp) -> Result<Change, String> {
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
        self.witness_groups(&status, now);
        self.autoscaler = Some(status);
        Ok(change_if(changed, Change::Everything))
    }

    /// Notes a size that the table lacks, and what only labels and claims tell about any size.
    pub(super) fn learn_size(&mut self, meta: &Meta, capacity: &ResourceList, allocatable_memory: Option<Quantity>) {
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
