//! What one pod asks for, and what has happened to it.

mod census;
pub mod demand;
pub mod device_claims;
pub mod devices;
pub mod history;
pub mod provisioning;
pub mod recount;
pub mod scaling;
pub mod shape;
pub mod topology;
pub mod volume_need;
pub mod volumes;
