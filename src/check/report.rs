//! All that `check` found, and the part of it that one change or one namespace answers for.

use std::collections::{BTreeMap, BTreeSet};

use super::finding::{Finding, Subject};
use super::manifest;
use crate::objects::{Kind, PodTemplate};
use crate::sources::Location;

pub struct Report {
    /// Errors first.
    pub findings: Vec<Finding>,
    /// The workloads that there was no pool to try on.
    pub without_pool: BTreeSet<Subject>,
    /// What runs pods from a template that we cannot read.
    pub unusual: BTreeSet<Subject>,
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
        let mut pools = self.locations.iter().filter(|(subject, _)| subject.kind == Kind::NodePool.name());
        let only_pool = pools.next().filter(|_| pools.next().is_none()).map(|(_, at)| at);
        for finding in self.findings.iter_mut().filter(|finding| finding.location.is_none()) {
            let of_pool = || match &finding.pool {
                Some(pool) => self.locations.get(&Subject::named(Kind::NodePool.name(), pool)),
                None => only_pool.filter(|_| self.locations.len() == 1),
            };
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
        self.old = all - self.findings.len();
        self.without_pool
            .retain(|subject| self.locations.contains_key(subject) || !before.without_pool.contains(subject));
    }

    /// What has no namespace stays if it is among the files.
    pub fn keep_namespace(&mut self, namespace: &str) {
        let is_kept = |subject: &Subject| match subject.key.namespace.non_empty() {
            Some(own) => *own == namespace,
            None => self.locations.contains_key(subject),
        };
        self.findings.retain(|finding| is_kept(&finding.object));
        self.without_pool.retain(is_kept);
        self.unusual.retain(is_kept);
    }
}
