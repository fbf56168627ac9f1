//! Places many pods at once: on today's nodes, and then on those that the provisioners would add.
//!
//! ```text
//! Replicas ──► Board ◄── Round (Karpenter) ◄── Market ◄── Ledger        Packer runs them until nothing changes.
//! what is      nodes ◄── scale_up (autoscaler) what is    limits,       Outlook lifts each wall, to find the next
//! wanted       and pods                        for sale   quota, IPs    and the figures that would do.
//! ```

mod board;
mod claim;
mod gate;
mod ledger;
mod market;
mod member;
mod needs;
mod outlook;
mod packer;
mod replicas;
mod round;
mod scale_up;
mod shelves;
mod site;
mod uncounted;
mod wall;

pub use gate::{Admitted, Closed, admit};
pub use ledger::Ceiling;
pub use needs::{Plan, figure_needed};
pub use outlook::{Outlook, Reach};
pub use replicas::{Batch, MOST_REPLICAS, Replicas, Template};
pub use site::NewNode;
pub use uncounted::Uncounted;
pub use wall::Wall;
