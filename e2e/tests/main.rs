//! Tests of the `provdiag` binary, in one test program so that it is linked once. Those marked `ignore` need Go or
//! third-party data, and `.ci/run` runs them; `docs/testing.md` says how.

#[path = "../harness/mod.rs"]
mod harness;

mod arm_stand_in;
mod automatic;
mod autoscaler;
mod azure;
mod batch;
mod capacity;
mod cases;
mod check;
mod client;
mod closed_loop;
mod controller;
mod deepest;
mod dice;
mod docs;
mod fault_proxy;
mod faults;
mod first_fix;
mod fixes;
mod incidents;
mod input;
mod karpenter;
mod laptop;
mod layers;
mod manifests;
mod mcp;
mod monitoring;
mod newer_karpenter;
mod offline;
mod packaging;
mod parsers;
mod placement;
mod pull_requests;
mod reasons;
mod released;
#[path = "../oracles/scheduler.rs"]
mod scheduler;
mod sizes;
mod stored;
mod tunnel;
mod unseen;
mod upgrade;
mod volumes;
