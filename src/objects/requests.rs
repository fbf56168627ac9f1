//! How a pod's requests add up.

use super::pod_spec::{Container, PodSpec, ResourceNeeds};
use crate::name::Name;
use crate::scheduling::{CPU, MEMORY, PODS, Quantity, ResourceList, Resources};

#[derive(Debug, PartialEq)]
pub enum RequestSource {
    PodLevel,
    /// It asks for more than the pod does once it runs.
    InitContainer(Name),
    Sidecar(Name),
    Overhead,
}

impl Container {
    /// The API server copies a limit into a missing request, but only on pods, not on their templates.
    pub fn requests(&self) -> Resources {
        let mut requests = Resources::from(&self.resources.limits);
        self.resources.requests.iter().for_each(|(resource, amount)| requests.set(resource, *amount));
        requests
    }
}

impl PodSpec {
    /// What a node must have free: the peak over start-up and running, plus overhead and one pod slot.
    pub fn requests(&self) -> Resources {
        self.requests_by(Container::requests, |whole| whole)
    }

    /// The same, where a container that keeps running, or the pod as a whole, may have been resized.
    pub(super) fn requests_by(
        &self,
        of_running: impl Fn(&Container) -> Resources,
        of_whole: impl Fn(Resources) -> Resources,
    ) -> Resources {
        let (mut running, mut peak) = (Resources::default(), Resources::default());
        for container in &self.init_containers {
            let mut during = if container.is_sidecar() { of_running(container) } else { container.requests() };
            during.add(&running);
            peak.raise_to(&during);
            if container.is_sidecar() {
                running = during;
            }
        }
        self.containers.iter().for_each(|container| running.add(&of_running(container)));
        running.raise_to(&peak);

        let stated = self.pod_level_requests();
        let whole = of_whole((&stated).into());
        stated.keys().for_each(|resource| running.set(resource, whole.get(resource)));
        running.add(&Resources::from(&self.overhead));
        running.set(PODS, Quantity::whole(1));
        running
    }

    /// The limits, added up in the same way. Overhead counts only for a resource that has a limit.
    pub fn limits(&self) -> Resources {
        let mut spec = self.clone();
        let all = spec.containers.iter_mut().chain(&mut spec.init_containers).map(|container| &mut container.resources);
        all.chain([&mut spec.resources]).for_each(|needs| needs.requests.clone_from(&needs.limits));
        let overhead = std::mem::take(&mut spec.overhead);
        let mut limits = spec.requests();
        for (resource, amount) in overhead {
            if limits.get(&resource) > Quantity::ZERO {
                limits.set(&resource, limits.get(&resource) + amount);
            }
        }
        limits
    }

    /// They replace the containers' sum. The API server makes a limit the request where nothing else asks for the
    /// resource, but only on pods, not on their templates.
    pub fn pod_level_requests(&self) -> ResourceList {
        let is_unasked = |resource: &Name| {
            let mut needs = self.containers.iter().chain(&self.init_containers).map(|container| &container.resources);
            !needs.any(|needs| needs.requests.contains_key(resource) || needs.limits.contains_key(resource))
        };
        let is_huge = |resource: &Name| resource.starts_with("hugepages-");
        let defaults = self.resources.limits.iter().filter(|(resource, _)| is_huge(resource) || is_unasked(resource));
        let stated = defaults.chain(&self.resources.requests).map(|(resource, amount)| (resource.clone(), *amount));
        stated.filter(|(resource, _)| *resource == CPU || *resource == MEMORY || is_huge(resource)).collect()
    }

    /// What a request comes from, besides the pod's ordinary containers.
    pub fn sources_of(&self, resource: &str) -> Vec<(RequestSource, Quantity)> {
        let (sidecars, initial): (Vec<_>, Vec<_>) = self.init_containers.iter().partition(|one| one.is_sidecar());
        let asked = |container: &Container| container.requests().get(resource);
        let overhead = self.overhead.get(resource).copied().unwrap_or_default();
        let running = self.containers.iter().chain(sidecars.iter().copied()).map(asked).fold(overhead, |a, b| a + b);

        let mut sources =
            match (self.pod_level_requests().get(resource), initial.into_iter().max_by_key(|one| asked(one))) {
                (Some(whole), _) => vec![(RequestSource::PodLevel, *whole)],
                (None, Some(largest)) if self.requests().get(resource) > running => {
                    vec![(RequestSource::InitContainer(largest.name.clone()), asked(largest))]
                }
                _ => sidecars.into_iter().map(|one| (RequestSource::Sidecar(one.name.clone()), asked(one))).collect(),
            };
        sources.push((RequestSource::Overhead, overhead));
        sources.retain(|(_, amount)| *amount > Quantity::ZERO);
        sources
    }

    /// Whether `spec.resources` asks for more than the containers do.
    pub fn asks_more_at_pod_level(&self) -> bool {
        let of_containers = || Self { resources: ResourceNeeds::default(), ..self.clone() }.requests();
        self.resources != ResourceNeeds::default() && !self.requests().fits(&of_containers())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn cpu_of(spec: serde_json::Value) -> String {
        serde_json::from_value::<PodSpec>(spec).unwrap().requests().get(CPU).to_string()
    }

    #[test]
    fn an_init_container_runs_beside_the_sidecars_before_it() {
        let cpu = |amount: &str| json!({"requests": {"cpu": amount}});
        let sidecar = json!({"restartPolicy": "Always", "resources": cpu("1")});
        let (init, main) = (json!({"resources": cpu("4")}), json!({"resources": cpu("2")}));
        assert_eq!(cpu_of(json!({"initContainers": [sidecar, init], "containers": [main]})), "5");
        assert_eq!(cpu_of(json!({"initContainers": [init, sidecar], "containers": [main]})), "4");
        assert_eq!(
            cpu_of(json!({"initContainers": [sidecar], "containers": [main], "overhead": {"cpu": "250m"}})),
            "3250m"
        );
        assert_eq!(cpu_of(json!({"containers": [main], "resources": cpu("7")})), "7");
        assert_eq!(cpu_of(json!({"containers": [{"resources": {"limits": {"cpu": 3}}}]})), "3");
    }

    #[test]
    fn a_pod_level_limit_is_the_request_where_no_container_asks() {
        let limit = json!({"limits": {"cpu": "5"}});
        assert_eq!(cpu_of(json!({"containers": [{}], "resources": limit})), "5");
        assert_eq!(cpu_of(json!({"containers": [{"resources": {"requests": {"cpu": "1"}}}], "resources": limit})), "1");
        assert_eq!(cpu_of(json!({"resources": {"limits": {"cpu": "5"}, "requests": {"cpu": "2"}}})), "2");
    }
}
