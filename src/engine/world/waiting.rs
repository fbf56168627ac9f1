//! The pending pods by spec and by owner. A namespace is indexed when it is first asked about.

use std::cell::RefCell;

use foldhash::HashMap;
use internment::ArcIntern;

use crate::cluster::{Cluster, PendingPod};
use crate::name::Name;
use crate::objects::{Key, Pod, PodSpec};

#[derive(Default)]
pub struct Waiting {
    by_spec: RefCell<HashMap<Name, HashMap<ArcIntern<PodSpec>, usize>>>,
    by_owner: RefCell<HashMap<Name, HashMap<Key, Vec<Key>>>>,
}

impl Waiting {
    pub fn like(&self, cluster: &Cluster, pod: &Pod) -> Option<usize> {
        let mut namespaces = self.by_spec.borrow_mut();
        let counts = namespaces.entry(pod.metadata.namespace.clone()).or_insert_with_key(|namespace| {
            let mut counts = HashMap::default();
            cluster.pending_in(namespace).for_each(|own| *counts.entry(own.pod.spec.clone()).or_default() += 1);
            counts
        });
        counts.get(&pod.spec).copied()
    }

    pub fn siblings_of<'c>(&self, cluster: &'c Cluster, pod: &Pod) -> Vec<&'c PendingPod> {
        let Some(known) = cluster.pending.get(&pod.metadata.key()) else { return Vec::new() };
        let mut namespaces = self.by_owner.borrow_mut();
        let owners = namespaces.entry(pod.metadata.namespace.clone()).or_insert_with_key(|namespace| {
            let mut owners: HashMap<Key, Vec<Key>> = HashMap::default();
            let all = cluster.pending_in(namespace).map(|own| &own.pod.metadata);
            all.for_each(|meta| owners.entry(meta.owner_key()).or_default().push(meta.key()));
            owners
        });
        owners[&known.pod.metadata.owner_key()].iter().map(|key| &*cluster.pending[key]).collect()
    }
}
