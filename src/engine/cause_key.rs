//! What tells one cause from another across pods: its reason, and the thing that someone would change.

use serde::{Deserialize, Serialize};

use super::causes::Cause;
use super::causes::admission::Bar;
use super::causes::devices::{DeviceFault, Lack};
use super::causes::launch::LaunchFailing;
use super::causes::pod::Refused;
use super::causes::provisioner::Silent;
use super::causes::queue::{Hold, Never};
use super::causes::supply::Shortage;
use super::pod::volumes::VolumeFault;
use super::scene::Scene;
use crate::api::Reason;
use crate::cloud::{Quota, Usage};
use crate::cluster::{Alteration, Value, WorkloadId};
use crate::messages::admission::Refusal;
use crate::name::Name;
use crate::objects::{Key, Kind};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CauseKey {
    pub reason: Reason,
    pub subject: Subject,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Subject {
    Quota(Name),
    Subnet(Name),
    Zone(Name),
    NodeClass(Name),
    NodePool(Name),
    PoolLimit {
        pool: Name,
        resource: Name,
    },
    AgentPool(Name),
    NodeClaim(Name),
    DaemonSet {
        namespace: Name,
        name: Name,
    },
    /// A label that the pods of one namespace select.
    Label {
        namespace: Name,
        key: Name,
    },
    /// What refuses, queues or serves pods. The namespace is empty for one that all tenants share.
    Object {
        kind: Name,
        namespace: Name,
        name: Name,
    },
    /// Something that the cluster as a whole lacks.
    Cluster,
    Workload(WorkloadId),
}

impl CauseKey {
    pub fn of(cause: &Cause, at: &Scene) -> Self {
        let subject = shared_subject(cause, at).unwrap_or_else(|| Subject::Workload(at.demand.shape.workload.clone()));
        Self { reason: cause.reason(), subject }
    }

    /// Where one edit to a pool or a class shut many workloads out, that is what someone would change.
    pub fn after<'a>(&self, changes: impl Iterator<Item = &'a Alteration>) -> Self {
        let shared = |change: &Alteration| match &change.object {
            pool if pool.is(Kind::NodePool) => Some(Subject::NodePool(pool.name.clone())),
            class if class.is(Kind::NodeClass) => Some(Subject::NodeClass(class.name.clone())),
            _ => None,
        };
        let is_a_tenants = matches!(self.subject, Subject::Label { .. } | Subject::Workload(_));
        let sure = changes.filter(|change| is_a_tenants && change.from != Value::Unknown);
        let subjects: Option<Vec<Subject>> = sure.map(shared).collect();
        let subject = subjects.and_then(|all| all.into_iter().next()).unwrap_or_else(|| self.subject.clone());
        Self { reason: self.reason, subject }
    }
}

impl Subject {
    /// The tenant that can make any number of these.
    pub fn namespace(&self) -> Option<&Name> {
        match self {
            Self::DaemonSet { namespace, .. } | Self::Label { namespace, .. } => Some(namespace),
            Self::Workload(id) => Some(&id.namespace),
            Self::Object { namespace, .. } => namespace.non_empty(),
            _ => None,
        }
    }
}

/// `None` where it is the workload that someone would change.
fn shared_subject(cause: &Cause, at: &Scene) -> Option<Subject> {
    let label = |key: &Name| Some(Subject::Label { namespace: at.demand.namespace().clone(), key: key.clone() });
    // A tenant can make up the names in its events and claims, so only what we hold is shared between namespaces.
    let object = |(kind, name): (&str, &Name)| {
        let is_shared = Kind::find(None, kind)
            .is_some_and(|kind| at.world.cluster.optional.has(kind, &Key { name: name.clone(), ..Key::default() }));
        let namespace = if is_shared { Name::default() } else { at.demand.namespace().clone() };
        Subject::Object { kind: kind.into(), namespace, name: name.clone() }
    };
    match cause {
        Cause::Barred(barred) => what_refuses(&barred.bar, at.demand.namespace()).map(object),
        Cause::Queued(queued) => what_queues(&queued.hold).map(|(kind, name)| object((kind.name(), name))),
        Cause::Devices(DeviceFault::Missing { kind, name, .. }) => Some(object((kind.name(), name))),
        Cause::Devices(DeviceFault::Scarce { class, lack: Lack::NonePublished | Lack::Taken { .. } }) => {
            Some(object((Kind::DeviceClass.name(), class)))
        }
        Cause::Undefined(undefined) => label(&undefined.key),
        Cause::Conflict(conflict) => label(&conflict.key),
        Cause::Pinned(pinned) => label(&pinned.key),
        Cause::Refused(Refused::RestrictedLabel { key, .. }) => label(key),
        Cause::NoSizeMatches(sizes) if sizes.by_pod => label(&sizes.key),

        Cause::TooLarge(too_large) => {
            let hog = too_large.shortfall.as_ref()?.hog(&at.world.daemons)?;
            Some(Subject::DaemonSet { namespace: hog.footprint.namespace.clone(), name: hog.name.clone() })
        }
        // One taint holds all the pods that make no attempt to tolerate it.
        Cause::Untolerated(untolerated) if untolerated.attempt.is_none() && !cause.is_system_taint() => the_pool(at),
        Cause::PortHeld(held) => {
            Some(Subject::DaemonSet { namespace: held.namespace.clone(), name: held.daemon_set.clone() })
        }
        Cause::Volume(VolumeFault::Elsewhere { missing_zone, .. }) => missing_zone.clone().map(Subject::Zone),
        Cause::ZoneDown(down) => Some(Subject::Zone(down.zone.clone())),
        Cause::RuleUnmet(unmet) => unmet.uncovered.first().cloned().map(Subject::Zone),

        Cause::PoolSkipped(fault) if fault.lies_in_class() => {
            Some(Subject::NodeClass(at.node_pool()?.class_name().clone()))
        }
        Cause::LimitReached(limit) => {
            Some(Subject::PoolLimit { pool: at.pool_name()?.clone(), resource: limit.resource.clone() })
        }
        Cause::NoNodePools | Cause::Silent(Silent::ClusterCap | Silent::AutoscalerHalted | Silent::StaleStatus) => {
            Some(Subject::Cluster)
        }

        Cause::Shortage(Shortage::Quota(spent)) => Some(quota(&spent.quota.name)),
        Cause::Shortage(Shortage::Subnet(short)) => Some(subnet(short.subnet.name())),
        Cause::LaunchFailing(failing) if failing.is_only_on_pod => None,
        Cause::LaunchFailing(failing) => of_launch(failing, at).or_else(|| the_pool(at)),
        Cause::Rebooting(reboot) => Some(Subject::NodeClaim(reboot.claim.name.clone())),
        Cause::Stalled(stalled) => Some(Subject::NodeClaim(stalled.claim.clone())),

        Cause::PoolSkipped(_)
        | Cause::NoSizeMatches(_)
        | Cause::TooFewValues(_)
        | Cause::Crowded(_)
        | Cause::AtMaxCount(_)
        | Cause::SeesNoFit(_)
        | Cause::Shortage(Shortage::NotOffered(_) | Shortage::NothingOnOffer(_))
        | Cause::Overlay(_)
        | Cause::NewNode(_)
        | Cause::Silent(_) => the_pool(at),

        Cause::Pod(_)
        | Cause::Devices(_)
        | Cause::Refused(_)
        | Cause::PreferenceMisleads(_)
        | Cause::Volume(_)
        | Cause::Provisioning(_)
        | Cause::Untolerated(_)
        | Cause::PodLevel(_)
        | Cause::OnItsWay(_)
        | Cause::KarpenterRefuses(_)
        | Cause::Reported(_)
        | Cause::Unexplained(_) => None,
    }
}

fn what_refuses<'a>(bar: &'a Bar, namespace: &'a Name) -> Option<(&'static str, &'a Name)> {
    match bar {
        Bar::OverQuota { quota, .. } | Bar::Told(Refusal::OverQuota { quota, .. }) => {
            Some((Kind::ResourceQuota.name(), quota))
        }
        Bar::Missing { kind, name, .. } => Some((kind.name(), name)),
        Bar::Told(Refusal::WebhookFails(name)) => Some(("Webhook", name)),
        Bar::Told(Refusal::PodSecurity { .. }) => Some(("PodSecurity", namespace)),
        _ => None,
    }
}

fn what_queues(hold: &Hold) -> Option<(Kind, &Name)> {
    match hold {
        Hold::Never(Never::Missing { kind, name, .. } | Never::Stopped { kind, name }) => Some((*kind, name)),
        Hold::Never(Never::Inactive(queue) | Never::BehindHopeless { queue, .. }) => Some((Kind::ClusterQueue, queue)),
        Hold::Never(Never::RequestUnserved(check) | Never::RequestUntaken(check)) => {
            Some((Kind::AdmissionCheck, check))
        }
        _ => None,
    }
}

fn the_pool(at: &Scene) -> Option<Subject> {
    let name = at.pool_name()?.clone();
    Some(if at.node_pool().is_some() { Subject::NodePool(name) } else { Subject::AgentPool(name) })
}

/// An error and the account's own figures spell one quota differently.
fn quota(name: &str) -> Subject {
    Subject::Quota(Usage::key(name).into())
}

fn subnet(name: &str) -> Subject {
    Subject::Subnet(name.to_ascii_lowercase().into())
}

fn of_launch(failing: &LaunchFailing, at: &Scene) -> Option<Subject> {
    match &failing.lead.error.quota {
        Some(Quota::Regional) => Some(quota(Usage::REGIONAL)),
        Some(Quota::Spot) => Some(quota(Usage::SPOT)),
        Some(Quota::Family(_)) => Some(quota(failing.quota_family(at)?)),
        None if failing.reason() == Reason::SubnetFull => failing.subnet(at).map(subnet),
        None => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::testing::*;

    #[test]
    fn workloads_share_a_key_where_one_change_helps_them_all() {
        let key = |name, cpu| diagnose([node_pool("main", &[family("D")]).pool_limit("0")], pod(name, cpu)).key;
        let limit = Subject::PoolLimit { pool: "main".into(), resource: "cpu".into() };
        assert_eq!(key("web", "1"), CauseKey { reason: Reason::NodePoolLimitReached, subject: limit });
        assert_eq!(key("web", "1"), key("cart", "7"));
        assert_ne!(key("web", "999"), key("cart", "999"));
    }

    #[test]
    fn a_cause_and_its_key_survive_storage() {
        let pods = [
            pod("web", "999"),
            pod("web", "1").selecting("teir", "fast"),
            pod("web", "1").with_spec(mounts(&["gone"])),
        ];
        for pod in pods {
            let outcome = diagnose([node_pool("main", &[family("D")]).pool_label("tier", "fast")], pod);
            let before = (outcome.diagnosis.cause.clone(), outcome.key);
            assert_eq!(serde_json::from_str::<(Cause, CauseKey)>(&json!(before).to_string()).unwrap(), before);
        }
    }
}
