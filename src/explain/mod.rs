//! Puts the engine's diagnoses into words: a file for each family of causes, with its wording and advice.

mod agent_pool;
mod blind_spots;
mod capacity;
mod commands;
mod device_plugin;
mod explainer;
mod families;
mod fixes;
mod labels;
mod launch;
mod limits;
mod names;
mod node;
mod notes;
mod overlay;
mod pod;
mod pod_level;
mod pool;
mod provisioner;
mod provisioning;
mod reboot;
mod report;
mod reported;
mod room;
mod sizes;
mod status;
mod storage;
mod supply;
mod tally;
mod topology;
mod zones;

pub use capacity::{Capacity, Nodes};
pub use explainer::Explainer;
pub use families::summary_of;
pub use report::PodReport;
pub use status::Explanation;
