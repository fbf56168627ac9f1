//! The API server refuses to make a workload's pods.

use serde::{Deserialize, Serialize};

use crate::api::{Confidence, Reason};
use crate::cluster::{Cluster, Complaint, WorkloadId};
use crate::engine::admission::quota::{charge, exceeded, quotas_over, resource_of, unstated};
use crate::engine::admission::ranges::{Bound, Breach, bounds, breach};
use crate::engine::world::World;
use crate::messages::admission::Refusal;
use crate::name::Name;
use crate::objects::{Kind, PodSpec};
use crate::scheduling::{Quantity, ResourceList};

/// Laxest first.
const SECURITY_LEVELS: [&str; 3] = ["privileged", "baseline", "restricted"];

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Bar {
    Missing {
        kind: Kind,
        name: Name,
        meant: Option<Name>,
    },
    OutOfRange(Breach),
    Unstated {
        quota: Name,
        container: Name,
        entries: Vec<Name>,
    },
    /// What one pod needs of the entries that have no room for it.
    OverQuota {
        quota: Name,
        needs: ResourceList,
    },
    /// No object that we hold shows it.
    Told(Refusal),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Barred {
    pub bar: Bar,
    /// The API server gives only the first.
    pub behind: Vec<Bar>,
    pub confidence: Confidence,
}

impl Bar {
    pub fn reason(&self) -> Reason {
        match self {
            Self::OverQuota { .. } | Self::Told(Refusal::OverQuota { .. }) => Reason::NamespaceQuotaExceeded,
            _ => Reason::PodCreationRefused,
        }
    }

    /// What would refuse such a pod however few there were, in the API server's order. `spec` is as admitted.
    pub fn lasting(cluster: &Cluster, workload: &WorkloadId, spec: &PodSpec) -> Vec<Self> {
        let namespace = &workload.namespace;
        let references = [
            (Kind::ServiceAccount, &spec.service_account_name),
            (Kind::PriorityClass, &spec.priority_class_name),
            (Kind::RuntimeClass, &spec.runtime_class_name),
        ];
        let missing = references.into_iter().filter(|(kind, name)| is_surely_missing(cluster, *kind, namespace, name));
        let mut bars: Vec<Self> = missing.map(|(kind, name)| Self::missing(cluster, kind, namespace, name)).collect();
        bars.extend(breach(cluster, namespace, spec).map(Self::OutOfRange));

        let without_figure = quotas_over(cluster, namespace, spec).into_iter().find_map(|quota| {
            let (container, entries) =
                unstated(quota, spec).filter(|(_, entries)| !is_injected(cluster, workload, spec, entries))?;
            Some(Self::Unstated { quota: quota.metadata.name.clone(), container, entries })
        });
        bars.extend(without_figure);
        bars
    }

    fn over_quotas(cluster: &Cluster, namespace: &Name, spec: &PodSpec) -> impl Iterator<Item = Self> {
        quotas_over(cluster, namespace, spec).into_iter().filter_map(move |quota| {
            let needs = exceeded(quota, charge(quota, spec));
            (!needs.is_empty()).then(|| Self::OverQuota { quota: quota.metadata.name.clone(), needs })
        })
    }

    fn missing(cluster: &Cluster, kind: Kind, namespace: &Name, name: &Name) -> Self {
        Self::Missing {
            kind,
            name: name.clone(),
            meant: cluster.optional.meant_by(kind, &kind.key_from(namespace, name)),
        }
    }

    fn explains(&self, refusal: &Refusal) -> bool {
        match (self, refusal) {
            (Self::Missing { kind, name, .. }, Refusal::Missing { kind: said, name: named }) => {
                (kind, name) == (said, named)
            }
            (Self::OutOfRange(breach), Refusal::OutOfRange { .. }) => breach.bound != Bound::DefaultLimit,
            (Self::OutOfRange(breach), Refusal::RequestOverLimit { .. }) => breach.bound == Bound::DefaultLimit,
            (Self::Unstated { quota, .. }, Refusal::Unstated { quota: named })
            | (Self::OverQuota { quota, .. }, Refusal::OverQuota { quota: named, .. }) => quota == named,
            _ => false,
        }
    }

    /// Whether this is what the API server spoke of.
    pub fn is_behind(&self, refusal: &Refusal) -> bool {
        self.explains(refusal) || matches!(self, Self::Told(told) if told == refusal)
    }

    /// `None` where the objects show that it has been lifted since.
    fn still_told(cluster: &Cluster, namespace: &Name, refusal: &Refusal) -> Option<Self> {
        let is_in_a_range = |resource: &Name, figure: Quantity| {
            let items = ["Container", "Pod", "PersistentVolumeClaim"]
                .into_iter()
                .flat_map(|kind| cluster.ranges(namespace, kind));
            let mut figures = items.flat_map(|(_, item)| bounds(item));
            !sees_all_in(cluster, Kind::LimitRange, namespace)
                || figures.any(|(_, own, bound)| (own, bound) == (resource, figure))
        };
        let stands = match refusal {
            Refusal::OverQuota { quota: name, requested, .. } => match cluster.optional.quotas.get(namespace, name) {
                Some(quota) => {
                    let needs = exceeded(quota, requested.clone());
                    return (!needs.is_empty()).then(|| Self::OverQuota { quota: name.clone(), needs });
                }
                None => !sees_all_in(cluster, Kind::ResourceQuota, namespace),
            },
            Refusal::Unstated { quota } => match cluster.optional.quotas.get(namespace, quota) {
                Some(quota) => {
                    let has_defaults = cluster.ranges(namespace, "Container").next().is_some();
                    let spec = PodSpec { containers: vec![Default::default()], ..PodSpec::default() };
                    unstated(quota, &if has_defaults { cluster.as_admitted(namespace, spec) } else { spec }).is_some()
                }
                None => !sees_all_in(cluster, Kind::ResourceQuota, namespace),
            },
            Refusal::OutOfRange { resource, bound: figure } | Refusal::RequestOverLimit { resource, limit: figure } => {
                is_in_a_range(resource, *figure)
            }
            Refusal::Missing { kind, name } => {
                let is_made = cluster.optional.has(*kind, &kind.key_from(namespace, name));
                return (!is_made).then(|| Self::missing(cluster, *kind, namespace, name));
            }
            Refusal::PodSecurity { level } => {
                let rank = |level: &Name| SECURITY_LEVELS.iter().position(|known| *level == *known);
                let today = cluster
                    .namespaces
                    .get(namespace)
                    .and_then(|labels| labels.get("pod-security.kubernetes.io/enforce"));
                today.is_none_or(|today| rank(today) >= rank(level))
            }
            Refusal::WebhookDenies(_) | Refusal::WebhookFails(_) | Refusal::Policy(_) | Refusal::Other => true,
        };
        stands.then(|| Self::Told(refusal.clone()))
    }
}

impl Barred {
    pub fn reason(&self) -> Reason {
        self.bar.reason()
    }

    /// For a workload that lacks pods. `None` if nothing refuses them now.
    pub fn find(world: &World, workload: &WorkloadId, spec: &PodSpec, complaint: Option<&Complaint>) -> Option<Self> {
        let (cluster, namespace) = (world.cluster, &workload.namespace);
        let mut bars = Bar::lasting(cluster, workload, spec);
        bars.extend(Bar::over_quotas(cluster, namespace, spec));

        // A live cluster would have an event, unless a webhook mends the pod or its controller has yet to try.
        let should_have_said = complaint.is_none() && cluster.sees_all(Kind::Event) && !cluster.from_files;
        let mut confidence = if should_have_said { Confidence::Suspected } else { Confidence::Derived };
        if let Some(Complaint { refusal, last_seen, .. }) = complaint {
            let explained = bars.iter().position(|bar| bar.explains(refusal)).map(|place| bars.remove(place));
            let is_old = last_seen.is_some_and(|last| world.clock.elapsed(last, Complaint::REPEATED_WITHIN));
            match explained.or_else(|| Bar::still_told(cluster, namespace, refusal)) {
                // The objects are fresher than a condition or an old event.
                Some(told @ Bar::Told(_)) if !bars.is_empty() && (is_old || last_seen.is_none()) => bars.push(told),
                Some(told) => {
                    let is_unsure = told == Bar::Told(Refusal::Other) || (is_old && matches!(told, Bar::Told(_)));
                    confidence = if is_unsure { Confidence::Suspected } else { Confidence::Confirmed };
                    bars.insert(0, told);
                }
                None => {}
            }
        }
        (!bars.is_empty()).then(|| Self { bar: bars.remove(0), behind: bars, confidence })
    }
}

fn has_any_in(cluster: &Cluster, kind: Kind, namespace: &Name) -> bool {
    let all = &cluster.optional;
    match kind {
        Kind::ResourceQuota => all.quotas.in_namespace(namespace).next().is_some(),
        Kind::LimitRange => all.limit_ranges.in_namespace(namespace).next().is_some(),
        _ => all.accounts.in_namespace(namespace).next().is_some(),
    }
}

/// Files may hold only another namespace's.
fn sees_all_in(cluster: &Cluster, kind: Kind, namespace: &Name) -> bool {
    cluster.sees_all(kind) && (!cluster.from_files || has_any_in(cluster, kind, namespace))
}

fn is_surely_missing(cluster: &Cluster, kind: Kind, namespace: &Name, name: &Name) -> bool {
    // Every cluster has its system classes, and every namespace that has been made has its default account.
    let is_given = matches!(
        (kind, name.as_str()),
        (_, "")
            | (Kind::ServiceAccount, "default")
            | (Kind::PriorityClass, "system-cluster-critical" | "system-node-critical")
    );
    let would_be_seen = cluster.sees_all(kind) && (!kind.is_namespaced() || has_any_in(cluster, kind, namespace));
    let key = kind.key_from(namespace, name);
    !is_given && !cluster.optional.has(kind, &key) && (would_be_seen || cluster.deleted.contains(&(kind, key)))
}

/// Whether the workload's running pods have a figure that its template lacks, as a webhook gives them.
fn is_injected(cluster: &Cluster, workload: &WorkloadId, spec: &PodSpec, entries: &[Name]) -> bool {
    let (Some(own), requests) = (cluster.workload(workload), spec.requests()) else { return false };
    let is_unedited = own.metadata.edits().next().is_none() && own.metadata.creation_timestamp.is_some();
    let running = || cluster.placed.replicas_of(&workload.namespace, &own.spec);
    let mut resources = entries.iter().filter_map(|entry| resource_of(entry));
    is_unedited
        && resources.any(|(resource, _)| running().any(|(pod, _)| pod.requests.get(resource) > requests.get(resource)))
}
