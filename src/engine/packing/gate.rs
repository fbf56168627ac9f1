//! Admission, through which a workload's new pods pass before any node matters.

use std::collections::BTreeMap;

use super::replicas::Batch;
use crate::api::Reason;
use crate::cluster::Cluster;
use crate::engine::admission::quota::{add_up, charge, quotas_over};
use crate::engine::causes::admission::Bar;
use crate::objects::Key;
use crate::scheduling::ResourceList;

#[derive(Clone)]
pub enum Closed {
    Barred(Bar),
    /// With the figures at which it would admit all that were asked for.
    Quota {
        quota: Key,
        needed: ResourceList,
    },
}

impl Closed {
    pub fn reason(&self) -> Reason {
        match self {
            Self::Barred(bar) => bar.reason(),
            Self::Quota { .. } => Reason::NamespaceQuotaExceeded,
        }
    }
}

pub struct Admitted {
    /// With the counts that pass.
    pub batches: Vec<Batch>,
    pub closed: Option<Closed>,
}

/// By quota.
type Charges = BTreeMap<Key, ResourceList>;

/// The workloads share their namespace's quotas in the order given.
pub fn admit<'a>(cluster: &Cluster, workloads: impl IntoIterator<Item = &'a [Batch]>) -> Vec<Admitted> {
    let (mut granted, mut asked) = (Charges::new(), Charges::new());
    let mut pass = |batch: &Batch, closed: &mut Option<Closed>| {
        let (spec, namespace) = (&batch.shape.spec, &batch.shape.workload.namespace);
        let quotas = if batch.unmade == 0 { return batch.clone() } else { quotas_over(cluster, namespace, spec) };
        let bar = Bar::lasting(cluster, &batch.shape.workload, spec).into_iter().next();
        let mut allowed = if bar.is_some() { 0 } else { batch.unmade };
        let mut stop = bar.map(Closed::Barred);
        for quota in &quotas {
            let (key, so_far) = (quota.metadata.key(), granted.entry(quota.metadata.key()).or_default());
            for (entry, amount) in charge(quota, spec) {
                let left = quota.left(&entry).unwrap_or_default() - so_far.get(&entry).copied().unwrap_or_default();
                if left.times_holding(amount) < allowed {
                    (allowed, stop) = (
                        left.times_holding(amount),
                        Some(Closed::Quota { quota: key.clone(), needed: ResourceList::new() }),
                    );
                }
            }
        }
        for (charges, count) in [(&mut granted, allowed), (&mut asked, batch.unmade)] {
            for quota in &quotas {
                add_up(charges.entry(quota.metadata.key()).or_default(), charge(quota, spec), count);
            }
        }
        *closed = closed.take().or(stop);
        Batch { count: batch.count - (batch.unmade - allowed), unmade: allowed, ..batch.clone() }
    };
    let of_workload = |batches: &[Batch]| {
        let mut closed = None;
        let batches = batches.iter().map(|batch| pass(batch, &mut closed)).collect();
        Admitted { batches, closed }
    };
    let mut all: Vec<Admitted> = workloads.into_iter().map(of_workload).collect();

    for admitted in &mut all {
        let Some(Closed::Quota { quota: key, needed }) = &mut admitted.closed else { continue };
        let Some(quota) = cluster.optional.quotas.get(&key.namespace, &key.name) else { continue };
        let short = asked[key].iter().filter(|(entry, sum)| quota.left(entry) < Some(**sum));
        needed.extend(short.map(|(entry, sum)| (entry.clone(), quota.used(entry) + *sum)));
    }
    all
}
