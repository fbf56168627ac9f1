//! Agent pools: fixed sets of like nodes, which the Cluster Autoscaler may grow.

mod arrivals;
mod fit;
mod growth;
mod progress;
mod refusal;

pub use fit::{fit, new_nodes};
pub use progress::Progress;
