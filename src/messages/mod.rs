//! Parsers for what the scheduler, Karpenter, the Cluster Autoscaler and Azure say. None of them can fail: text that
//! they do not know stays evidence.

pub mod autoscaler;
pub mod karpenter;
mod launch_error;
pub mod scheduler;

pub use launch_error::{LaunchError, Quota, Reach};
