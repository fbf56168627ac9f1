//! Tests of the `provdiag` binary, in one test program so that it is linked once. Those marked `ignore` need Go or
//! third-party data, and `.ci/run` runs them; `docs/testing.md` says how.

#[path = "../harness/mod.rs"]
mod harness;

mod cases;
mod controller;
mod karpenter;
mod offline;
mod placement;
mod reasons;
mod scheduler;
mod sizes;
