//! The model that every source fills and every diagnosis reads.

mod absent;
mod admitted;
mod attachments;
mod change;
mod claim_events;
mod complaints;
mod events;
mod evidence;
mod failure;
mod journal;
mod memory;
mod model;
mod optional;
mod pending;
mod placements;
mod settings;
mod stand_ins;
mod update;
mod witness;

pub use change::Change;
pub use claim_events::Step;
pub use complaints::Complaint;
pub use events::{Events, Note};
pub use failure::{Failure, Origin};
pub use journal::{Alteration, CLOCK_SLACK, Journal, ObjectId};
pub use memory::{Memory, WorkloadClock};
pub use model::{Cluster, DepartedNode, KnownNode, Sight};
pub use pending::{Absence, PendingPod, WorkloadId};
pub use placements::{Footprint, Load, Placements};
pub use settings::{Entry, Field, Settings, Value};
