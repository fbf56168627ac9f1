//! The `ProvisioningDiagnosis` and `ProvisioningIncident` resources.

mod incident;
mod parts;
mod reason;
mod resource;

pub use incident::*;
pub use reason::{Category, Confidence, Reason, Stage, State};
pub use resource::*;
