//! What admission and Kueue add to a template on its way to being a pod that can be scheduled.

use super::model::Cluster;
use crate::name::Name;
use crate::objects::{ClusterQueue, PodSpec, QueueEntry, RangeItem, ResourceFlavor};

impl Cluster {
    /// Each with its LimitRange's name. `kind` is Container or Pod.
    pub fn ranges<'a>(
        &'a self,
        namespace: &Name,
        kind: &'a str,
    ) -> impl Iterator<Item = (&'a Name, &'a RangeItem)> + use<'a> {
        let ranges = self.optional.limit_ranges.in_namespace(namespace);
        let items = ranges.flat_map(|range| range.spec.limits.iter().map(|item| (&range.metadata.name, item)));
        items.filter(move |(_, item)| item.kind == kind)
    }

    /// With a LimitRange's defaults, its priority, and its RuntimeClass's overhead and rules. Webhooks may add more.
    pub fn as_admitted(&self, namespace: &Name, mut spec: PodSpec) -> PodSpec {
        for (_, item) in self.ranges(namespace, "Container") {
            for needs in spec.containers.iter_mut().chain(&mut spec.init_containers).map(|own| &mut own.resources) {
                for (resource, amount) in needs.limits.iter().chain(item.default_requests()) {
                    needs.requests.entry(resource.clone()).or_insert(*amount);
                }
                for (resource, amount) in item.default_limits() {
                    needs.limits.entry(resource.clone()).or_insert(*amount);
                }
            }
        }

        let classes = &self.optional.priority_classes;
        let class = match spec.priority_class_name.non_empty() {
            Some(name) => classes.named(name),
            None => classes.all().find(|class| class.global_default),
        };
        if let Some(class) = class {
            (spec.priority, spec.priority_class_name) = (class.value, class.metadata.name.clone());
        }

        if let Some(class) = self.optional.runtime_classes.named(&spec.runtime_class_name) {
            spec.overhead.clone_from(&class.overhead.pod_fixed);
            spec.node_selector.extend(class.scheduling.node_selector.clone());
            let new = class.scheduling.tolerations.iter().filter(|own| !spec.tolerations.contains(own));
            spec.tolerations.extend(new.cloned().collect::<Vec<_>>());
        }
        spec
    }

    pub fn queue_of(&self, entry: &QueueEntry) -> Option<&ClusterQueue> {
        let local = self.optional.local_queues.get(&entry.metadata.namespace, &entry.spec.queue_name)?;
        self.optional.cluster_queues.named(&local.spec.cluster_queue)
    }

    /// Those that Kueue has assigned, or else all that it may.
    pub fn flavors_of<'a>(&'a self, entry: &'a QueueEntry) -> Vec<&'a ResourceFlavor> {
        let assignments = entry.status.admission.iter().flat_map(|admission| &admission.pod_set_assignments);
        let mut names: Vec<&Name> = assignments.flat_map(|assignment| assignment.flavors.values()).collect();
        if names.is_empty() {
            let groups = self.queue_of(entry).into_iter().flat_map(|queue| &queue.spec.resource_groups);
            let is_asked = |resource: &Name| {
                entry
                    .spec
                    .pod_sets
                    .iter()
                    .any(|set| set.template.spec.requests().iter().any(|(own, _)| *resource == own))
            };
            let groups = groups.filter(|group| group.covered_resources.iter().any(is_asked));
            names.extend(groups.flat_map(|group| &group.flavors).map(|flavor| &flavor.name));
        }
        names.sort();
        names.dedup();
        names.into_iter().filter_map(|name| self.optional.flavors.named(name)).collect()
    }

    /// With the tolerations of any flavor that it may get, and the labels of the one that it must.
    pub fn as_released(&self, entry: &QueueEntry, mut spec: PodSpec) -> PodSpec {
        let flavors = self.flavors_of(entry);
        spec.tolerations.extend(flavors.iter().flat_map(|flavor| flavor.spec.tolerations.clone()));
        if flavors.len() == 1 || entry.status.admission.is_some() {
            spec.node_selector.extend(flavors.iter().flat_map(|flavor| flavor.spec.node_labels.clone()));
        }
        spec
    }
}
