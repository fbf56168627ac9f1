//! Azure: its VM sizes, its errors, and what it says about the subscription and the cluster.

mod agent_node;
mod cut;
mod data;
mod inventory;
mod labels;
mod launch_error;
mod prices;
pub(super) mod provider;
mod records;
mod size;
mod table;

pub use cut::Cut;
pub use data::{AzureData, Call, ManagedCluster};
pub use launch_error::{LaunchError, Quota, Reach, Setting, Unanswered};
pub use records::Record;
pub use size::SizeName;
pub use table::{built_in, built_in_size};
