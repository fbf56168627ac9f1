//! The engine: a pure function from the cluster model and a time to typed diagnoses. It holds no sentences.
//!
//! ```text
//! World ──► Demand ──► Simulation ──► RootCause ──► Diagnosis
//! the model  one shape  every pool's   with what has  with blind spots
//! indexed    of pod     blockers,      happened to    and fixes
//!                       nearest first  the pod
//! ```

pub mod admission;
mod agent;
pub mod blind_spots;
mod cause_key;
pub mod causes;
pub mod changes;
mod clock;
pub mod devices;
mod diagnosis;
mod events_alone;
pub mod fixes;
mod held;
mod karpenter;
pub mod next;
pub mod packing;
pub mod pod;
pub mod pool_fit;
pub mod prospects;
pub mod ranking;
mod root_cause;
pub mod scene;
pub mod scheduler;
pub mod simulation;
#[cfg(test)]
mod testing;
mod timing;
mod unsaved;
pub mod world;
pub mod zones;

pub use cause_key::{CauseKey, Subject};
pub use causes::Cause;
pub use diagnosis::{Diagnosis, Engine, PodDiagnosis};
pub use timing::Timing;
pub use world::World;
