//! The order in which Kueue tries Workloads.

use std::cmp::Reverse;

use foldhash::HashMap;

use crate::cluster::Cluster;
use crate::name::Name;
use crate::objects::Key;

/// For each StrictFIFO queue, the oldest of those with the highest priority.
pub(super) fn heads(cluster: &Cluster) -> HashMap<Name, Key> {
    let waiting = cluster.optional.entries.all().filter(|entry| !entry.is("QuotaReserved") && !entry.is_inactive());
    let strict = |entry| Some((entry, cluster.queue_of(entry).filter(|queue| queue.is_strict())?));
    let mut all: Vec<_> = waiting.filter_map(strict).collect();
    all.sort_by_key(|(entry, _)| (entry.spec.priority, Reverse(entry.metadata.creation_timestamp)));
    all.into_iter().map(|(entry, queue)| (queue.metadata.name.clone(), entry.metadata.key())).collect()
}
