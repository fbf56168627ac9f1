//! The `ProvisioningDiagnosis` resource.

mod reason;
mod resource;

pub use reason::{Category, Confidence, Reason, Stage, State};
pub use resource::*;
