//! Parsers for what admission, Kueue, the scheduler and the provisioners of nodes and volumes say. None of them can
//! fail: text that they do not know stays evidence.

pub mod admission;
pub mod autoscaler;
pub mod karpenter;
pub mod kueue;
pub mod provisioning;
pub mod scheduler;
