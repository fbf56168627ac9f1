//! A cluster with manifests laid over it, as if they had been applied.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::aftermath::Replaced;
use super::finding::Subject;
use super::manifest::{Manifests, is_stored};
use super::other_kinds::OtherKind;
use crate::cluster::{Sight, WorkloadId};
use crate::name::Name;
use crate::objects::{Kind, Object, Workload};
use crate::sources::{Found, Loader, Location, Sink};

#[derive(Clone)]
pub struct Proposal {
    pub loader: Loader,
    pub manifests: Manifests,
    /// Of manifests that name none.
    namespace: Name,
    pub(super) replaced: Replaced,
    pub(super) locations: BTreeMap<Subject, Location>,
    /// Those of `locations` that no API server has stored.
    unapplied: BTreeSet<Subject>,
    /// They run pods, from a template that we cannot read.
    pub(super) unusual: BTreeSet<Subject>,
    /// The kinds of which the files hold an object that an API server has stored.
    stored_kinds: BTreeSet<Kind>,
}

impl Proposal {
    pub fn new(mut loader: Loader, namespace: Name) -> Self {
        loader.cluster.is_proposal = true;
        let (manifests, replaced, locations, unapplied, unusual, stored_kinds) = Default::default();
        Self { loader, manifests, namespace, replaced, locations, unapplied, unusual, stored_kinds }
    }

    /// Files with a cluster's nodes are its record, so a class or a queue that their lists lack does not exist.
    pub fn trust_saved_lists(&mut self) {
        let is_a_record = self.stored_kinds.contains(&Kind::Node);
        for kind in self.stored_kinds.iter().filter(|kind| is_a_record && kind.is_optional()) {
            self.loader.cluster.sight.entry(*kind).or_insert(Sight::Complete);
        }
    }

    /// From here on, what was read counts as the cluster. Returns the manifests among it.
    pub fn end_baseline(&mut self) -> BTreeSet<Subject> {
        self.manifests.clear();
        (self.locations, self.unusual) = Default::default();
        std::mem::take(&mut self.unapplied)
    }

    pub fn has_file_of(&self, subject: &Subject) -> bool {
        self.locations.contains_key(subject)
    }

    pub fn delete(&mut self, subject: &Subject) {
        self.note_replaced(subject);
        let now = self.loader.now();
        let cluster = &mut self.loader.cluster;
        if let (None, Some(kind)) =
            (cluster.other_workloads.remove(&subject.as_workload()), Kind::find(None, &subject.kind))
        {
            cluster.remove(kind, &subject.key, now);
            cluster.deleted.insert((kind, subject.key.clone()));
        }
    }

    /// A manifest that leaves them to an autoscaler leaves them as they are.
    fn keep_replicas(&self, id: &WorkloadId, new: &mut Workload) {
        new.spec.replicas = new.spec.replicas.or_else(|| self.loader.cluster.workload(id)?.spec.replicas);
    }

    /// Kueue's webhook does so as a Job is made.
    fn suspend_if_queued(&self, job: &mut Workload) {
        let may_have_kueue = *self.loader.cluster.sight_of(Kind::QueueEntry) != Sight::NotInstalled;
        job.spec.suspend |= may_have_kueue && job.queue_asked_for().is_some();
    }

    fn note_replaced(&mut self, subject: &Subject) {
        let (cluster, name) = (&self.loader.cluster, &subject.key.name);
        if let Some(pool) = cluster.node_pools.get(name).filter(|_| subject.kind == Kind::NodePool.name()) {
            self.replaced.pools.entry(name.clone()).or_insert_with(|| pool.spec.template.clone());
        } else if let Some(workload) = cluster.workload(&subject.as_workload()) {
            self.replaced.workloads.entry(subject.as_workload()).or_insert_with(|| workload.spec.clone());
        }
    }
}

impl Sink for Proposal {
    fn take(&mut self, found: Found) -> Result<(), String> {
        match found {
            // An object that the files only refer to is unknown, not missing.
            Found::Sight(..) => Ok(()),
            Found::Object(Object::NodePool(mut pool)) => {
                // Applying a manifest leaves what the pool's nodes use of its limits.
                if let Some(live) =
                    self.loader.cluster.node_pools.get(&pool.metadata.name).filter(|_| pool.status.resources.is_empty())
                {
                    pool.status.resources.clone_from(&live.status.resources);
                }
                self.loader.take(Found::Object(Object::NodePool(pool)))
            }
            Found::Object(mut object) => {
                let id = WorkloadId::new(&object.meta().namespace, object.kind().name(), &object.meta().name);
                match &mut object {
                    Object::Deployment(workload) | Object::StatefulSet(workload) => self.keep_replicas(&id, workload),
                    Object::Job(job) => self.suspend_if_queued(job),
                    _ => {}
                }
                self.loader.take(Found::Object(object))
            }
            other => self.loader.take(other),
        }
    }

    fn inspect(&mut self, manifest: &Value, at: &Location) -> bool {
        let subject = Subject::of_manifest(manifest, &self.namespace);
        self.note_replaced(&subject);
        self.locations.insert(subject.clone(), at.clone());
        if self.manifests.add(manifest, &subject, at) {
            return true;
        }
        let other = OtherKind::recognise(manifest, &subject);
        let kind = Kind::find(manifest["apiVersion"].as_str(), &subject.kind);
        self.stored_kinds.extend(kind.filter(|_| is_stored(manifest)));
        let is_modelled = other.is_some() || kind.is_some();
        self.unapplied.extend((is_modelled && !is_stored(manifest)).then(|| subject.clone()));
        match other {
            Some(OtherKind::Usual(workload)) => {
                _ = self.loader.cluster.other_workloads.insert(subject.as_workload(), *workload)
            }
            Some(OtherKind::Unusual) => _ = self.unusual.insert(subject),
            None => return false,
        }
        true
    }

    fn applies_in(&self) -> Option<Name> {
        Some(self.namespace.clone())
    }
}
