//! One size of machine.

use serde::{Deserialize, Serialize};

use crate::name::Name;
use crate::scheduling::Quantity;

pub const NVIDIA_GPU: &str = "nvidia.com/gpu";
pub const AMD_GPU: &str = "amd.com/gpu";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Size {
    pub name: Name,
    /// Empty where only a node has shown the size.
    pub quota_family: Name,
    pub vcpus: u32,
    pub memory_mib: u32,
    pub gpus: u32,
    pub arm: bool,
    pub premium_storage: bool,
    pub accelerated_networking: Option<bool>,
    pub encryption_at_host: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trusted_launch: Option<bool>,
    /// `Some(0)` where the size has no ephemeral OS disk.
    pub ephemeral_os_gb: Option<u32>,
    /// Karpenter's own figure, from a NodeClaim. It reflects settings that we cannot see.
    pub reported_allocatable_memory: Option<Quantity>,
}

/// What is known of one label of one size.
pub enum LabelValue {
    Is(String),
    Absent,
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Life {
    Current,
    /// It is still sold, and its end has been announced.
    Retiring,
    Retired,
}

/// Pods must fit a size's allocatable resources; limits count its capacity.
#[derive(Clone, Copy)]
pub enum Measure {
    Allocatable,
    Capacity,
}

impl Size {
    pub fn arch(&self) -> &'static str {
        if self.arm { "arm64" } else { "amd64" }
    }
}
