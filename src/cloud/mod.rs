//! What a cloud contributes to a diagnosis: sizes, labels, allocatable resources, quota and launch errors.
//!
//! The engine asks through `Cloud`, which has two sides: Azure, and a cloud that we know nothing of.

mod account;
pub mod azure;
mod catalog;
mod class;
mod clouds;
mod price;
mod seam;
mod size;
mod unknown;

pub use account::{AgentPoolRecord, Outage, Sku, SubnetUsage, Usage};
pub use azure::{LaunchError, Quota, Reach, Setting, Unanswered};
pub use catalog::{Catalog, Offering, Offerings, SizeSet};
pub use class::{ClassEffects, ClassFilter};
pub use clouds::{Clouds, KeptCatalog};
pub use price::{Price, PriceSource};
pub use seam::{Appeal, Cloud, NewerSizes, SubnetShortage};
pub use size::{AMD_GPU, LabelValue, Measure, NVIDIA_GPU, Size};
