//! What has happened to one pod, without the times and counts that would tell replicas apart.

use jiff::{SignedDuration, Timestamp};

use super::provisioning::Provisioning;
use super::scaling::Scaling;
use crate::cluster::{Failure, Note, PendingPod};
use crate::engine::world::World;
use crate::messages::karpenter::Nomination;
use crate::messages::scheduler;
use crate::messages::scheduler::Filter;
use crate::name::{Message, Name};

/// Provisioners repeat themselves every five minutes, and the event recorder may drop one repeat.
pub const STILL_CURRENT: SignedDuration = SignedDuration::from_mins(12);

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct PodHistory {
    /// The reason and message of `PodScheduled`, once a scheduler has judged the pod.
    pub scheduled: Option<(Name, Message)>,
    /// The node that the scheduler has named, to preempt there or while something else is made ready.
    pub nominated_node: Option<Name>,
    /// Of the claims that a provisioner has been asked for, the one in the most trouble.
    pub provisioning: Option<Provisioning>,
    /// Latest first.
    pub nominations: Vec<Nomination>,
    /// A Ready node that Karpenter keeps nominating.
    pub disputed_node: Option<Name>,
    /// Karpenter's latest word, if it is a refusal that is recent and newer than the last edit to any pool.
    pub refusal: Option<Message>,
    pub scaling: Scaling,
    pub has_word_from_autoscaler: bool,
    /// It has waited long enough for a provisioner to have acted.
    pub overdue: bool,
    /// The time of the last failure before the wait began.
    earlier_failure: Option<Timestamp>,
}

impl PodHistory {
    pub fn of(world: &World, pending: &PendingPod) -> Self {
        let (pod, cluster, clock) = (&pending.pod, world.cluster, &world.clock);
        let notes = || cluster.events.on_pod(&pod.metadata).rev();
        let is_current = |note: &&Note| !clock.elapsed(note.last_seen, STILL_CURRENT);
        let karpenters_last = notes().find(|note| note.from_karpenter).filter(is_current);
        let disputed = |note: &Note| {
            let name = Nomination::parse(&note.text)?.node?;
            let ready = world.node(&name)?.node.ready_since()?;
            (note.last_seen.duration_since(ready) > SignedDuration::from_mins(1)).then_some(name)
        };
        let since = pending.since();
        // Each eviction by Kueue replaces the pods, so their Job's wait is the one that counts.
        let entry = pending.entry().map_or_else(
            || cluster.entry_of(&pod.metadata),
            |name| cluster.optional.entries.get(&pod.metadata.namespace, name),
        );
        let began = entry
            .filter(|entry| entry.evictions_while_unready() > 0)
            .and_then(|entry| entry.metadata.creation_timestamp);
        let failure_times = cluster.memory.failures.iter().map(|failure| failure.last_seen);
        let earlier_failure = failure_times.filter(|at| *at < began.unwrap_or(since)).max();
        if pending.absence.is_some() {
            return Self { earlier_failure, ..Self::fresh() };
        }

        Self {
            scheduled: pod.scheduled().map(|condition| (condition.reason.clone(), condition.message.clone())),
            nominated_node: pod.status.nominated_node_name.non_empty().cloned(),
            provisioning: Provisioning::of_pod(world, pod),
            nominations: notes().filter_map(|note| Nomination::parse(&note.text)).collect(),
            disputed_node: karpenters_last.and_then(disputed),
            refusal: karpenters_last
                .filter(|note| note.reason == "FailedScheduling" && Some(note.last_seen) >= world.configured_at)
                .map(|note| note.text.clone()),
            scaling: Scaling::of(world, pending, is_current),
            has_word_from_autoscaler: notes().any(|note| !note.from_karpenter),
            overdue: clock.elapsed(since, world.timing.silent_after),
            earlier_failure,
        }
    }

    /// A pod that the scheduler has only just turned down.
    pub fn fresh() -> Self {
        Self {
            scheduled: Some(("Unschedulable".into(), Message::default())),
            earlier_failure: Some(Timestamp::MAX),
            ..Self::default()
        }
    }

    pub fn scheduler_message(&self) -> &str {
        self.scheduled.as_ref().map_or("", |(_, message)| message)
    }

    pub fn scheduler_said(&self, filter: Filter) -> bool {
        scheduler::rejections(self.scheduler_message()).any(|rejection| rejection.filter == Some(filter))
    }

    /// Latest first.
    pub fn nominated_claims(&self) -> impl Iterator<Item = &Name> {
        self.nominations.iter().filter_map(|nomination| nomination.claim.as_ref())
    }

    pub fn was_nominated_to(&self, claim: &Name) -> bool {
        self.nominated_claims().any(|name| name == claim)
    }

    pub fn waited_through(&self, failure: &Failure) -> bool {
        Some(failure.last_seen) > self.earlier_failure || self.was_nominated_to(&failure.object)
    }
}
