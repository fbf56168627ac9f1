//! provdiag says why a pod on AKS is Pending and no node comes.
//!
//! The library's public surface is [`api`], the types of its two resources. The other modules
//! serve the binary, the tests and the benchmarks, and may change in any release.

pub mod api;

mod check;
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod cloud;
#[doc(hidden)]
pub mod cluster;
mod controller;
#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
pub mod explain;
#[doc(hidden)]
pub mod messages;
mod name;
mod objects;
mod phrases;
#[doc(hidden)]
pub mod scheduling;
mod slim;
#[doc(hidden)]
pub mod sources;
mod spelling;
mod text;
