//! Who last wrote to a spec, and when: all that is kept of `managedFields`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::name::Name;
use crate::slim::slim;

const MOST_STAMPS: usize = 4;

/// A part of an object that can keep a pod from a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Area {
    Existence,
    Labels,
    Requirements,
    Taints,
    StartupTaints,
    Limits,
    ClassRef,
    Replicas,
    OsDisk,
    MaxPods,
    Subnet,
    /// The settings of a node class that rule sizes out.
    Image,
    Capacity,
    NodeSelector,
    NodeAffinity,
    Tolerations,
    Requests,
    HostPorts,
    Spread,
    PodAffinity,
    Volumes,
    Scheduler,
    MaxCount,
}

slim! {
    pub struct Stamp {
        pub manager: Name,
        pub time: Timestamp,
        /// What the manager owns. Its last write changed some of that, or something beside it. Empty for anything.
        pub areas: Vec<Area>,
    }

    pub struct ManagedFields {
        pub manager: Name,
        pub time: Option<Timestamp>,
        pub subresource: Name,
        #[serde(rename = "fieldsV1")]
        pub fields: Value,
    }
}

impl Area {
    fn of_field(field: &str) -> Option<Self> {
        Some(match field.strip_prefix("f:")? {
            "labels" => Self::Labels,
            "requirements" => Self::Requirements,
            "taints" => Self::Taints,
            "startupTaints" => Self::StartupTaints,
            "limits" => Self::Limits,
            "nodeClassRef" => Self::ClassRef,
            "replicas" => Self::Replicas,
            "osDiskSizeGB" => Self::OsDisk,
            "maxPods" => Self::MaxPods,
            "vnetSubnetID" => Self::Subnet,
            "imageFamily" | "fipsMode" | "security" | "artifactStreaming" | "gpu" => Self::Image,
            "capacity" => Self::Capacity,
            "nodeSelector" => Self::NodeSelector,
            "nodeAffinity" => Self::NodeAffinity,
            "tolerations" => Self::Tolerations,
            "resources" => Self::Requests,
            "hostPort" | "hostNetwork" => Self::HostPorts,
            "topologySpreadConstraints" => Self::Spread,
            "podAffinity" | "podAntiAffinity" => Self::PodAffinity,
            "persistentVolumeClaim" => Self::Volumes,
            "schedulerName" => Self::Scheduler,
            _ => return None,
        })
    }

    fn gather(fields: &Value, found: &mut BTreeSet<Self>) {
        for (field, below) in fields.as_object().into_iter().flatten() {
            match Self::of_field(field) {
                Some(area) => _ = found.insert(area),
                None => Self::gather(below, found),
            }
        }
    }
}

impl Stamp {
    /// Newest first. A manager that owns nothing which bears on placement leaves none.
    pub(super) fn all(entries: &[ManagedFields]) -> Vec<Self> {
        let stamp = |entry: &ManagedFields| {
            let (spec, mut areas) =
                (entry.fields.get("f:spec").filter(|_| entry.subresource.is_empty())?, BTreeSet::new());
            Area::gather(spec, &mut areas);
            let matters = !areas.is_empty() || spec.as_object()?.is_empty();
            let stamp = Self { manager: entry.manager.clone(), time: entry.time?, areas: areas.into_iter().collect() };
            matters.then_some(stamp)
        };
        let mut stamps: Vec<Self> = entries.iter().filter_map(stamp).collect();
        stamps.sort_by_key(|stamp| std::cmp::Reverse(stamp.time));
        stamps.truncate(MOST_STAMPS);
        stamps.shrink_to_fit();
        stamps
    }

    pub fn covers(&self, area: Area) -> bool {
        area != Area::Existence && (self.areas.is_empty() || self.areas.contains(&area))
    }
}
