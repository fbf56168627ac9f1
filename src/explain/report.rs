//! One pod's report: the explanation that its replicas share, and the evidence that is its own.

use std::hash::Hasher;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::changes::word_change;
use super::notes::{evidence, tidy, to_time};
use super::status::Explanation;
use crate::api::{DiagnosisSpec, DiagnosisStatus, PodRef, PoolVerdict, ProvisioningDiagnosis, State, WorkloadRef};
use crate::cluster::{Alteration, Cluster, PendingPod, WorkloadId};
use crate::engine::CauseKey;
use crate::messages::scheduler;
use crate::name::{Message, Name};
use crate::objects::{Key, Owner};

/// With its incident's name and the API server's managed fields, the stored object stays under 8 KiB.
const MOST_BYTES: usize = 7200;
const MOST_CHANGES: usize = 3;

/// Something said about this very pod.
#[derive(Clone, Debug, PartialEq, Hash)]
struct Remark {
    source: &'static str,
    text: Message,
    first_seen: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub struct PodReport {
    pub pod: Key,
    pub uid: Name,
    pub workload: WorkloadId,
    pub since: Timestamp,
    /// Where it is about a workload that lacks pods: that workload, and how many.
    pub missing: Option<Box<(Owner, usize)>>,
    pub explanation: Arc<Explanation>,
    /// When the answer may change although nothing else does.
    pub expires: Option<Timestamp>,
    remarks: Vec<(Remark, u32)>,
}

impl PodReport {
    pub fn new(
        cluster: &Cluster,
        pending: &PendingPod,
        workload: WorkloadId,
        explanation: Arc<Explanation>,
        expires: Option<Timestamp>,
    ) -> Self {
        let meta = &pending.pod.metadata;
        let notes = cluster.events.on_pod(meta).rev().take(2).map(|note| {
            let source = if note.from_karpenter { "karpenter" } else { "cluster-autoscaler" };
            (Remark { source, text: note.text.clone(), first_seen: Some(note.first_seen) }, note.count)
        });
        let scheduled = pending.pod.scheduled().filter(|condition| !condition.message.is_empty()).map(|condition| {
            (
                Remark {
                    source: "kube-scheduler",
                    text: condition.message.clone(),
                    first_seen: condition.last_transition_time,
                },
                1,
            )
        });
        Self {
            pod: meta.key(),
            uid: meta.uid.clone(),
            workload,
            since: pending.since(),
            missing: pending
                .absence
                .as_ref()
                .zip(meta.owner())
                .map(|(own, owner)| Box::new((owner.clone(), own.missing))),
            explanation,
            expires,
            remarks: notes.chain(scheduled).collect(),
        }
    }

    /// Feeds in what is this pod's own. Counts are left out: a provisioner repeating itself is no news.
    pub fn hash_own_part(&self, hasher: &mut impl Hasher) {
        use std::hash::Hash;
        (&self.uid, &self.workload, self.since).hash(hasher);
        self.remarks.iter().for_each(|(remark, _)| (remark.source, &*remark.text).hash(hasher));
    }

    pub fn pods(&self) -> usize {
        self.missing.as_ref().map_or(1, |missing| missing.1)
    }

    pub fn changes(&self) -> impl Iterator<Item = &Alteration> {
        self.explanation.changes.found.iter().filter(|change| change.is_timely_for(self.since)).take(MOST_CHANGES)
    }

    pub fn key(&self) -> CauseKey {
        self.explanation.key.after(self.changes())
    }

    /// An ordinary wait is no incident.
    pub fn incident_key(&self) -> Option<CauseKey> {
        (self.explanation.reason.state() != State::Waiting).then(|| self.key())
    }

    pub fn to_resource(&self) -> ProvisioningDiagnosis {
        let mut status = self.explanation.status.clone();
        status.pending_since = Some(to_time(self.since));
        status.changes = self.changes().map(|change| word_change(change, Some(&self.pod.namespace))).collect();
        status.conditions.iter_mut().for_each(|condition| condition.last_transition_time = Some(to_time(self.since)));
        for (remark, count) in &self.remarks {
            let mut text =
                if remark.source == "kube-scheduler" { scheduler::verdict(&remark.text) } else { &remark.text }
                    .to_owned();
            tidy(&mut text, 350);
            status.evidence.push(evidence(
                remark.source,
                format!("Pod/{}", self.pod.name),
                &text,
                remark.first_seen,
                *count,
            ));
        }
        let (name, uid) = (self.pod.name.to_string(), self.uid.to_string());
        let (api_version, kind, owner, pod_ref) = match self.missing.as_deref() {
            Some((owner, _)) => (&*owner.api_version, &*owner.kind, &owner.name, PodRef::default()),
            None => ("v1", "Pod", &self.pod.name, PodRef { name: name.clone(), uid: uid.clone() }),
        };
        let workload = WorkloadRef { kind: self.workload.kind.to_string(), name: self.workload.name.to_string() };
        let mut resource = ProvisioningDiagnosis::new(&name, DiagnosisSpec { pod_ref, workload });
        resource.metadata.namespace = Some(self.pod.namespace.to_string());
        resource.metadata.labels = Some([("velero.io/exclude-from-backup".to_owned(), "true".to_owned())].into());
        let (api_version, kind, name) = (api_version.to_owned(), kind.to_owned(), owner.to_string());
        let owner = OwnerReference { api_version, kind, name, uid, ..OwnerReference::default() };
        resource.metadata.owner_references = (!self.uid.is_empty()).then(|| vec![owner]);
        let room = MOST_BYTES.saturating_sub(json_length(&resource));
        while json_length(&status) > room && shed(&mut status) {}
        resource.status = Some(status);
        resource
    }
}

fn json_length(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

/// A second blocker of one reason says less than another pool's first.
fn drop_a_repeat(pool: &mut PoolVerdict) -> bool {
    let is_repeat =
        |place: &usize| pool.blockers[..*place].iter().any(|own| own.reason == pool.blockers[*place].reason);
    (0..pool.blockers.len()).rfind(is_repeat).map(|place| pool.blockers.remove(place)).is_some()
}

/// Drops the least useful entry, and counts it in `omitted`. Returns false if there is none left to drop.
fn shed(status: &mut DiagnosisStatus) -> bool {
    fn pop<T>(list: &mut Vec<T>, keep: usize) -> bool {
        list.len() > keep && list.pop().is_some()
    }
    // How many entries each list keeps, in rounds of rising severity.
    const ROUNDS: [[usize; 7]; 4] = [[2, 3, 5, 3, 5, 4, 8], [1, 2, 4, 2, 4, 2, 6], [0, 1, 1, 1, 3, 1, 4], [0; 7]];
    let shed_from = ROUNDS.iter().find_map(|[nodes, evidence, pools, fixes, zones, unknowns, chain]| {
        (pop(&mut status.nodes, *nodes).then_some("nodes"))
            .or_else(|| pop(&mut status.evidence, *evidence).then_some("evidence"))
            .or_else(|| status.pools.iter_mut().rev().any(drop_a_repeat).then_some("blockers"))
            .or_else(|| pop(&mut status.pools, *pools).then_some("pools"))
            .or_else(|| pop(&mut status.fixes, *fixes).then_some("fixes"))
            .or_else(|| pop(&mut status.zones, *zones).then_some("zones"))
            .or_else(|| pop(&mut status.unknowns, *unknowns).then_some("unknowns"))
            .or_else(|| pop(&mut status.chain, *chain).then_some("chain"))
    });
    shed_from.map(|list| *status.omitted.entry(list.to_owned()).or_default() += 1).is_some()
}
