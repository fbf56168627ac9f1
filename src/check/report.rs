//! All that `check` found, and the part of it that one change or one namespace answers for.

use std::collections::{BTreeMap, BTreeSet};

use super::finding::{Finding, Subject};
use super::manifest;
use crate::objects::{Kind, PodTemplate};
use crate::sources::Location;

/// The kinds by which a change reaches objects outside its files, likeliest first.
const SHARED: [Kind; 6] =
    [Kind::NodePool, Kind::NodeClass, Kind::NodeOverlay, Kind::DaemonSet, Kind::ResourceQuota, Kind::LimitRange];

pub struct Report {
    /// Errors first.
    pub findings: Vec<Finding>,
    /// The workloads that there was no pool to try on.
    pub without_pool: BTreeSet<Subject>,
    /// What runs pods from a template that we cannot read.
    pub unusual: BTreeSet<Subject>,
    /// On nodes that the change has replaced, and of no workload that was read.
    pub unowned_pods: usize,
    pub(super) is_all_new: bool,
    /// How many findings were there before the change, and are left out.
    pub old: usize,
    pub has_read_all: bool,
    pub(super) locations: BTreeMap<Subject, Location>,
    /// What each workload that has a finding asks for.
    pub(super) demands: BTreeMap<Subject, (PodTemplate, u32)>,
}

impl Report {
    /// A workload outside the files is pointed out at the pool that strands it.
    pub(super) fn locate(&mut self) {
        for finding in self.findings.iter_mut().filter(|finding| finding.location.is_none()) {
            let of_pool = || self.locations.get(&Subject::named(Kind::NodePool.name(), finding.pool.as_ref()?));
            finding.location = self.locations.get(&finding.object).or_else(of_pool).cloned();
        }
    }

    /// Figures in a message move with other workloads, so its words count only for an object that was itself edited.
    pub fn keep_new_since(&mut self, before: &Self) {
        let mut known: BTreeMap<(&Subject, &str), Vec<&Finding>> = BTreeMap::new();
        before.findings.iter().for_each(|old| known.entry((&old.object, &old.code)).or_default().push(old));
        let is_old = |new: &Finding| {
            let is_edited =
                new.code == manifest::CODE || self.demands.get(&new.object) != before.demands.get(&new.object);
            let is_same = |old: &&Finding| {
                (old.message == new.message || !is_edited)
                    && new.replicas >= old.replicas
                    && new.severity >= old.severity
            };
            known.get(&(&new.object, new.code.as_str())).is_some_and(|olds| olds.iter().any(is_same))
        };
        let all = self.findings.len();
        self.findings.retain(|finding| !is_old(finding));
        (self.old, self.is_all_new) = (all - self.findings.len(), true);
        for finding in self.findings.iter_mut().filter(|finding| finding.location.is_none()) {
            let bears = |subject: &Subject, kind: Kind| {
                let is_near = !kind.is_namespaced()
                    || kind == Kind::DaemonSet
                    || subject.key.namespace == finding.object.key.namespace;
                subject.kind == kind.name() && is_near
            };
            let first_of = |kind| self.locations.iter().find(|(subject, _)| bears(subject, kind));
            finding.location = SHARED.into_iter().find_map(first_of).map(|(_, at)| at.clone());
        }
        self.without_pool
            .retain(|subject| self.locations.contains_key(subject) || !before.without_pool.contains(subject));
    }

    /// What has no namespace stays if it is among the files, or is the change's doing.
    pub fn keep_namespace(&mut self, namespace: &str) {
        let is_kept = |subject: &Subject| match subject.key.namespace.non_empty() {
            Some(own) => *own == namespace,
            None => self.is_all_new || self.locations.contains_key(subject),
        };
        self.findings.retain(|finding| is_kept(&finding.object));
        self.without_pool.retain(is_kept);
        self.unusual.retain(is_kept);
    }
}
