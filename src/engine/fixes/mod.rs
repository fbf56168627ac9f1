//! Fixes that are tried before they are advised: each is made to a copy of the model, on which all who wait are packed.
//!
//! ```text
//! undo, slips,     ──► Proposal ──► Draft ──► Effect ──► TriedFix
//! sizing, candidates   edits to     the copy  who gets   with its patch and
//! within safeguards    one object             what node  the object's owner
//! ```

mod candidates;
mod crowd;
mod diff;
mod draft;
pub mod edit;
pub mod effect;
mod like_sizes;
mod lists;
pub mod namespace_quota;
mod new_pools;
pub mod owner;
pub mod patch;
pub mod platform;
pub mod rise;
pub mod safeguards;
mod search;
mod sizing;
pub mod slips;
mod trial;
mod undo;
pub mod workload;

pub use crowd::Crowd;
pub use search::{Reach, TriedFix, search_fixes};
