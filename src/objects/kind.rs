//! The kinds that we read, and one type that holds an object of any of them.

use kube::core::{ApiResource, GroupVersionKind};
use serde::{Deserialize, Deserializer, Serialize};

use super::admission::{LimitRange, PriorityClass, ResourceQuota, RuntimeClass, ServiceAccount};
use super::config_map::ConfigMap;
use super::devices::{DeviceClaim, DeviceClaimTemplate, DeviceClass, DeviceSlice};
use super::event::Event;
use super::karpenter::{NodeClaim, NodeClass, NodeOverlay, NodePool};
use super::meta::{Key, Meta, Namespace};
use super::node::Node;
use super::pod::Pod;
use super::queue::{AdmissionCheck, ClusterQueue, LocalQueue, ProvisioningRequest, QueueEntry, ResourceFlavor};
use super::scaler::Scaler;
use super::storage::{CsiNode, PersistentVolume, StorageClass, VolumeAttachment, VolumeClaim};
use super::workload::Workload;
use crate::name::Name;
use crate::spelling::near_miss;

macro_rules! kinds {
    ($($kind:ident($type:ty) = $api_version:literal $name:literal $plural:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Kind { $($kind,)* }

        #[derive(Clone, Debug, Serialize)]
        #[serde(untagged)]
        pub enum Object { $($kind(Box<$type>),)* }

        impl Kind {
            pub const ALL: &[Kind] = &[$(Kind::$kind,)*];

            pub fn api_version(self) -> &'static str {
                match self { $(Kind::$kind => $api_version,)* }
            }

            pub fn name(self) -> &'static str {
                match self { $(Kind::$kind => $name,)* }
            }

            pub fn plural(self) -> &'static str {
                match self { $(Kind::$kind => $plural,)* }
            }

            pub fn read<'de, D: Deserializer<'de>>(self, source: D) -> Result<Object, D::Error> {
                match self { $(Kind::$kind => Deserialize::deserialize(source).map(Object::$kind),)* }
            }
        }

        impl Object {
            pub fn kind(&self) -> Kind {
                match self { $(Object::$kind(_) => Kind::$kind,)* }
            }

            pub fn meta(&self) -> &Meta {
                match self { $(Object::$kind(object) => &object.metadata,)* }
            }

            pub fn meta_mut(&mut self) -> &mut Meta {
                match self { $(Object::$kind(object) => &mut object.metadata,)* }
            }
        }
    };
}

kinds! {
    Pod(Pod) = "v1" "Pod" "pods",
    Node(Node) = "v1" "Node" "nodes",
    Namespace(Namespace) = "v1" "Namespace" "namespaces",
    Event(Event) = "v1" "Event" "events",
    ConfigMap(ConfigMap) = "v1" "ConfigMap" "configmaps",
    VolumeClaim(VolumeClaim) = "v1" "PersistentVolumeClaim" "persistentvolumeclaims",
    PersistentVolume(PersistentVolume) = "v1" "PersistentVolume" "persistentvolumes",
    StorageClass(StorageClass) = "storage.k8s.io/v1" "StorageClass" "storageclasses",
    CsiNode(CsiNode) = "storage.k8s.io/v1" "CSINode" "csinodes",
    VolumeAttachment(VolumeAttachment) = "storage.k8s.io/v1" "VolumeAttachment" "volumeattachments",
    DaemonSet(Workload) = "apps/v1" "DaemonSet" "daemonsets",
    Deployment(Workload) = "apps/v1" "Deployment" "deployments",
    StatefulSet(Workload) = "apps/v1" "StatefulSet" "statefulsets",
    Job(Workload) = "batch/v1" "Job" "jobs",
    CronJob(Workload) = "batch/v1" "CronJob" "cronjobs",
    Scaler(Scaler) = "autoscaling/v2" "HorizontalPodAutoscaler" "horizontalpodautoscalers",
    NodePool(NodePool) = "karpenter.sh/v1" "NodePool" "nodepools",
    NodeClaim(NodeClaim) = "karpenter.sh/v1" "NodeClaim" "nodeclaims",
    NodeOverlay(NodeOverlay) = "karpenter.sh/v1alpha1" "NodeOverlay" "nodeoverlays",
    NodeClass(NodeClass) = "karpenter.azure.com/v1beta1" "AKSNodeClass" "aksnodeclasses",
    ResourceQuota(ResourceQuota) = "v1" "ResourceQuota" "resourcequotas",
    LimitRange(LimitRange) = "v1" "LimitRange" "limitranges",
    ServiceAccount(ServiceAccount) = "v1" "ServiceAccount" "serviceaccounts",
    PriorityClass(PriorityClass) = "scheduling.k8s.io/v1" "PriorityClass" "priorityclasses",
    RuntimeClass(RuntimeClass) = "node.k8s.io/v1" "RuntimeClass" "runtimeclasses",
    DeviceClaim(DeviceClaim) = "resource.k8s.io/v1" "ResourceClaim" "resourceclaims",
    DeviceClaimTemplate(DeviceClaimTemplate) = "resource.k8s.io/v1" "ResourceClaimTemplate" "resourceclaimtemplates",
    DeviceClass(DeviceClass) = "resource.k8s.io/v1" "DeviceClass" "deviceclasses",
    DeviceSlice(DeviceSlice) = "resource.k8s.io/v1" "ResourceSlice" "resourceslices",
    QueueEntry(QueueEntry) = "kueue.x-k8s.io/v1beta2" "Workload" "workloads",
    LocalQueue(LocalQueue) = "kueue.x-k8s.io/v1beta2" "LocalQueue" "localqueues",
    ClusterQueue(ClusterQueue) = "kueue.x-k8s.io/v1beta2" "ClusterQueue" "clusterqueues",
    ResourceFlavor(ResourceFlavor) = "kueue.x-k8s.io/v1beta2" "ResourceFlavor" "resourceflavors",
    AdmissionCheck(AdmissionCheck) = "kueue.x-k8s.io/v1beta2" "AdmissionCheck" "admissionchecks",
    ProvisioningRequest(ProvisioningRequest) = "autoscaling.x-k8s.io/v1" "ProvisioningRequest" "provisioningrequests",
}

fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl Kind {
    /// Other projects have kinds named NodePool or Job, so the group must match where it is given.
    pub fn find(api_version: Option<&str>, name: &str) -> Option<Self> {
        let kind = Self::ALL.iter().copied().find(|kind| kind.name() == name)?;
        api_version.map(group_of).is_none_or(|group| group == kind.group() || group == "events.k8s.io").then_some(kind)
    }

    /// The kind that was meant, if kubectl would refuse this pair for a slip. Other projects' kinds are no slips.
    pub fn meant_by(api_version: &str, name: &str) -> Option<Self> {
        let group = group_of(api_version);
        let required = || Self::ALL.iter().copied().filter(|kind| !kind.is_optional());
        let is_its_group = |kind: &Self| {
            // A custom resource's group has a dot.
            !group.contains('.')
                || required().any(|known| known.group().eq_ignore_ascii_case(group))
                || near_miss(group, [kind.group()]).is_some()
                || (kind.is_karpenters() && group.starts_with("karpenter."))
        };
        let is_its_name = |kind: &Self| {
            let is_shortened = *kind == Self::NodeClass && name.eq_ignore_ascii_case("NodeClass");
            [kind.name(), kind.plural()].contains(&name)
                || is_shortened
                || near_miss(name, [kind.name(), kind.plural()]).is_some()
        };
        let kind = required().find(|kind| is_its_name(kind) && is_its_group(kind))?;
        (kind.name() != name || !kind.is_served_as(api_version)).then_some(kind)
    }

    fn is_served_as(self, api_version: &str) -> bool {
        api_version == self.api_version()
            || matches!(
                (self, api_version),
                (Self::Event, "events.k8s.io/v1")
                    | (Self::NodeClass, "karpenter.azure.com/v1alpha2")
                    | (Self::Scaler, "autoscaling/v1")
            )
    }

    pub fn group(self) -> &'static str {
        group_of(self.api_version())
    }

    pub fn is_karpenters(self) -> bool {
        self.group().starts_with("karpenter.")
    }

    pub fn is_workload(self) -> bool {
        matches!(self.group(), "apps" | "batch")
    }

    /// A cluster may lack it or keep it from us, and that is no fault.
    pub fn is_optional(self) -> bool {
        self >= Self::ResourceQuota
    }

    pub fn is_namespaced(self) -> bool {
        self.is_workload()
            || matches!(self, Kind::ResourceQuota | Kind::LimitRange | Kind::ServiceAccount)
            || matches!(self, Kind::DeviceClaim | Kind::DeviceClaimTemplate)
            || matches!(self, Kind::QueueEntry | Kind::LocalQueue | Kind::ProvisioningRequest)
            || matches!(self, Kind::Pod | Kind::Event | Kind::ConfigMap | Kind::VolumeClaim | Kind::Scaler)
    }

    /// The key of one that something in this namespace refers to.
    pub fn key_from(self, namespace: &Name, name: &Name) -> Key {
        Key { namespace: if self.is_namespaced() { namespace.clone() } else { Name::default() }, name: name.clone() }
    }

    pub fn api_resource(self) -> ApiResource {
        let version = self.api_version().rsplit('/').next().unwrap_or_default();
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(self.group(), version, self.name()), self.plural())
    }
}
