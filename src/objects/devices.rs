//! Dynamic resource allocation: claims, their templates, classes, and the slices that drivers publish.

use std::collections::BTreeMap;

use internment::ArcIntern;
use serde::{Deserialize, Deserializer};

use super::meta::{Meta, Named};
use crate::name::Name;
use crate::scheduling::{NodeSelector, Quantity, Taint, Toleration};
use crate::slim::slim;

/// As the API server allows.
const MOST_REQUESTS: usize = 32;

slim! {
    pub struct DeviceClaim {
        pub metadata: Meta,
        pub spec: DeviceClaimSpec,
        pub status: DeviceClaimStatus,
    }

    pub struct DeviceClaimTemplate {
        pub metadata: Meta,
        pub spec: DeviceTemplateSpec,
    }

    pub struct DeviceTemplateSpec {
        pub spec: DeviceClaimSpec,
    }

    pub struct DeviceClaimSpec {
        #[serde(deserialize_with = "bounded")]
        pub devices: ArcIntern<WantedDevices>,
    }

    pub struct WantedDevices {
        pub requests: Vec<DeviceRequest>,
        pub constraints: Vec<DeviceConstraint>,
    }

    pub struct DeviceRequest {
        pub name: Name,
        pub exactly: Option<DeviceOption>,
        pub first_available: Vec<DeviceOption>,
    }

    /// One way to meet a request.
    pub struct DeviceOption {
        pub name: Name,
        pub device_class_name: Name,
        pub selectors: Vec<DeviceSelector>,
        pub allocation_mode: Name,
        pub count: usize,
        pub admin_access: bool,
        pub tolerations: Vec<Toleration>,
    }

    pub struct DeviceSelector {
        pub cel: CelSource,
    }

    pub struct CelSource {
        pub expression: String,
    }

    pub struct DeviceConstraint {
        pub requests: Vec<Name>,
        pub match_attribute: Name,
    }

    pub struct DeviceClaimStatus {
        pub allocation: Option<Allocation>,
        pub reserved_for: Vec<Named>,
    }

    pub struct Allocation {
        pub devices: AllocatedDevices,
        pub node_selector: Option<NodeSelector>,
    }

    pub struct AllocatedDevices {
        pub results: Vec<AllocatedDevice>,
    }

    pub struct AllocatedDevice {
        pub driver: Name,
        pub pool: Name,
        pub device: Name,
        pub admin_access: bool,
    }

    pub struct DeviceClass {
        pub metadata: Meta,
        pub spec: DeviceClassSpec,
    }

    pub struct DeviceClassSpec {
        pub selectors: Vec<DeviceSelector>,
        pub extended_resource_name: Name,
    }

    pub struct DeviceSlice {
        pub metadata: Meta,
        pub spec: DeviceSliceSpec,
    }

    pub struct DeviceSliceSpec {
        pub driver: Name,
        pub pool: DevicePool,
        pub node_name: Name,
        pub node_selector: Option<NodeSelector>,
        pub devices: Vec<Device>,
    }

    pub struct DevicePool {
        pub name: Name,
        pub generation: i64,
    }

    pub struct Device {
        pub name: Name,
        pub attributes: BTreeMap<Name, Attribute>,
        pub capacity: BTreeMap<Name, DeviceCapacity>,
        pub taints: Vec<Taint>,
        pub allow_multiple_allocations: bool,
    }

    pub struct Attribute {
        pub int: Option<i64>,
        pub bool: Option<bool>,
        pub string: Option<Name>,
        pub version: Option<Name>,
    }

    pub struct DeviceCapacity {
        pub value: Quantity,
    }

    /// An entry of a pod's `resourceClaims`, or of its `resourceClaimStatuses`.
    pub struct PodDeviceClaim {
        pub name: Name,
        pub resource_claim_name: Name,
        pub resource_claim_template_name: Name,
    }
}

fn bounded<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ArcIntern<WantedDevices>, D::Error> {
    let wanted = WantedDevices::deserialize(deserializer)?;
    if wanted.requests.len().max(wanted.constraints.len()) > MOST_REQUESTS {
        return Err(serde::de::Error::custom(format!("it has more than {MOST_REQUESTS} requests or constraints")));
    }
    Ok(ArcIntern::new(wanted))
}

impl DeviceRequest {
    /// In the order that they are tried.
    pub fn options(&self) -> &[DeviceOption] {
        self.exactly.as_ref().map_or(&self.first_available, std::slice::from_ref)
    }
}

impl DeviceOption {
    /// `None` where it takes all that match.
    pub fn wanted(&self) -> Option<usize> {
        (self.allocation_mode != "All").then_some(self.count.max(1))
    }
}

/// A device's attribute or capacity without a domain is in its driver's.
pub fn qualified<'a>(name: &'a str, driver: &'a str) -> (&'a str, &'a str) {
    name.split_once('/').unwrap_or((driver, name))
}
