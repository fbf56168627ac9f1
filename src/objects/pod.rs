//! Pods.

use internment::ArcIntern;

use super::devices::PodDeviceClaim;
use super::meta::{Condition, Conditions, Meta};
use super::pod_spec::{Container, PodSpec};
use crate::name::Name;
use crate::scheduling::{ResourceList, Resources};
use crate::slim::slim;

slim! {
    pub struct Pod {
        pub metadata: Meta,
        #[serde(deserialize_with = "super::bounds::pod_spec")]
        pub spec: ArcIntern<PodSpec>,
        pub status: PodStatus,
    }

    pub struct PodStatus {
        pub phase: Name,
        pub conditions: Vec<Condition>,
        pub nominated_node_name: Name,
        pub resource_claim_statuses: Vec<PodDeviceClaim>,
        pub container_statuses: Vec<ContainerStatus>,
        pub init_container_statuses: Vec<ContainerStatus>,
        pub resources: Option<Granted>,
        pub allocated_resources: ResourceList,
    }

    pub struct ContainerStatus {
        pub name: Name,
        pub resources: Option<Granted>,
        pub allocated_resources: ResourceList,
    }

    pub struct Granted {
        pub requests: ResourceList,
    }
}

impl Pod {
    pub fn scheduled(&self) -> Option<&Condition> {
        self.status.conditions.named("PodScheduled")
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    /// What the scheduler counts. During a resize that is the larger of the old and the new figure, unless the new
    /// one can never be granted.
    pub fn requests(&self) -> Resources {
        let status = &self.status;
        let is_refused =
            status.conditions.named("PodResizePending").is_some_and(|resize| resize.reason == "Infeasible");
        let in_effect = |asked: Resources, granted: &Option<Granted>, allocated: &ResourceList| {
            let Some(granted) = granted else { return asked };
            let mut largest = if is_refused { Resources::default() } else { asked };
            largest.raise_to(&(&granted.requests).into());
            largest.raise_to(&allocated.into());
            largest
        };
        let of_container = |container: &Container| {
            let mut statuses = status.container_statuses.iter().chain(&status.init_container_statuses);
            match statuses.find(|status| status.name == container.name) {
                Some(status) => in_effect(container.requests(), &status.resources, &status.allocated_resources),
                None => container.requests(),
            }
        };
        self.spec.requests_by(of_container, |whole| in_effect(whole, &status.resources, &status.allocated_resources))
    }

    pub fn daemon_set(&self) -> Option<&Name> {
        self.metadata.owner().filter(|owner| owner.kind == "DaemonSet").map(|owner| &owner.name)
    }
}
