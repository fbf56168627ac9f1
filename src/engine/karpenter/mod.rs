//! Karpenter's side: its decision re-derived for every pool, and its launches followed.

mod attempt;
mod claims;
mod decision;
mod doubt;
mod idle_pool;
mod relaxation;
mod shortage;
mod sizing;
mod vanished_claims;

pub use attempt::Attempt;
pub use claims::follow_claim;
pub use decision::{Decision, decide};
pub use doubt::may_know_better;
pub use idle_pool::follow_pool;
pub use relaxation::{Stage, stages};
pub use shortage::shortage_of;
pub use sizing::Planned;
pub use vanished_claims::{behind_vanished_claims, failures_on_pod};
