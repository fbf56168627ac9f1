//! Slim projections of Kubernetes objects: only the fields that we reason about, in their usual shape.
//!
//! Watches and files both read into these types, and `snapshot` writes them, so a field that is not declared here
//! (an environment value, an argument, most annotations) never enters the program.

mod admission;
mod bounds;
mod config_map;
mod devices;
mod event;
mod karpenter;
mod kind;
mod lacking;
mod limits;
mod meta;
mod node;
mod pod;
mod pod_spec;
mod queue;
mod requests;
mod revision;
mod scaler;
mod stamp;
mod storage;
mod workload;

pub use admission::*;
pub use config_map::*;
pub use devices::*;
pub use event::*;
pub use karpenter::*;
pub use kind::*;
pub use meta::*;
pub use node::*;
pub use pod::*;
pub use pod_spec::*;
pub use queue::*;
pub use requests::*;
pub use revision::*;
pub use scaler::*;
pub use stamp::{Area, Stamp};
pub use storage::*;
pub use workload::*;
