//! The Jobs among the manifests that Kueue could never admit.

use super::finding::{Finding, Severity};
use crate::api::Reason;
use crate::cluster::{Cluster, WorkloadId};
use crate::engine::causes::queue::{Never, by_objects};
use crate::explain::describe_never;
use crate::objects::{Kind, PodSet, QueueEntry, Workload};

pub fn examine(cluster: &Cluster) -> impl Iterator<Item = Finding> {
    cluster.workloads_of(Kind::Job).filter_map(|job| {
        let entry = entry_of(job)?;
        let never = by_objects(cluster, &entry)?;
        // Someone may open a queue again with no change to the Job.
        let is_closed = matches!(never, Never::Stopped { .. } | Never::Inactive(_));
        let severity = if is_closed { Severity::Warning } else { Severity::Error };
        let id = WorkloadId::new(&job.metadata.namespace, Kind::Job.name(), &job.metadata.name);
        Some(Finding::new(severity, Reason::QueueCannotAdmit, (&id).into(), &describe_never(&never, cluster, &entry)))
    })
}

/// The Workload that Kueue will make of it.
fn entry_of(job: &Workload) -> Option<QueueEntry> {
    let mut entry = QueueEntry { metadata: job.metadata.clone(), ..QueueEntry::default() };
    entry.spec.queue_name = job.queue_ahead()?.clone();
    let min_count = job.metadata.annotations.min_parallelism.as_ref().and_then(|count| count.parse().ok());
    entry.spec.pod_sets =
        vec![PodSet { count: job.spec.wanted_pods() as usize, min_count, template: job.spec.template.clone() }];
    Some(entry)
}
