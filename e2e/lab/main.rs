//! Things to run by hand against the local control plane: the demo and the benchmark.

#[path = "../harness/mod.rs"]
mod harness;

mod bench;
mod demo;
mod engine_bench;

use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Load some stuck workloads, run the controller, and print its diagnoses
    Demo {
        /// Keep the cluster up for exploring, until Ctrl-C
        #[arg(long)]
        stay: bool,
    },
    /// Measure the controller on a cluster of this many nodes, with 30 running and 2 stuck pods for each
    Bench {
        #[arg(long, default_value_t = 500)]
        nodes: usize,
    },
    /// Measure the engine alone
    Engine,
}

fn main() {
    // Ctrl-C ends the child processes too. Outliving it lets their owners clean up the temporary files.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    match Command::parse() {
        Command::Demo { stay } => demo::run(stay, || runtime.block_on(tokio::signal::ctrl_c()).unwrap()),
        Command::Bench { nodes } => bench::run(nodes),
        Command::Engine => engine_bench::run(),
    }
}
