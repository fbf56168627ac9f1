//! Things to run by hand against the local control plane: the demo, the benchmarks and the image's check.

#[path = "../harness/mod.rs"]
mod harness;

mod bench;
mod churn;
mod demo;
mod engine_bench;
mod image;
mod large_cluster;
mod latency;
mod prices;
mod scaling;
mod soak;
mod storm;

use std::path::PathBuf;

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
        /// Also measure this program's memory
        #[arg(long, value_name = "PROGRAM")]
        kube_state_metrics: Option<PathBuf>,
        /// Measure nothing, and keep the cluster up for profiling, until Ctrl-C
        #[arg(long)]
        stay: bool,
    },
    /// Check that memory and series stay flat while objects come and go
    Soak {
        #[arg(long, default_value_t = 200)]
        nodes: usize,
        #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u16).range(4..))]
        minutes: u16,
    },
    /// Check that memory is given back once many stuck pods have come and gone
    Storm {
        #[arg(long, default_value_t = 5000)]
        pods: usize,
    },
    /// Run the controller inside a buildah container, with the credentials that a pod has
    Image { container: String },
    /// Measure the engine alone
    Engine,
    /// Measure the commands on ten times the input, for each shape of input
    Scaling {
        /// All shapes if left out
        shapes: Vec<String>,
        /// Keep the generated inputs in this folder, and use those that it has
        #[arg(long, value_name = "FOLDER")]
        keep_in: Option<PathBuf>,
    },
    /// Rebuild the built-in price table from a CSV of list prices as of this date
    Prices { csv: PathBuf, date: jiff::civil::Date },
}

fn main() {
    // Ctrl-C ends the child processes too. Outliving it lets their owners clean up the temporary files.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let await_interrupt = || runtime.block_on(tokio::signal::ctrl_c()).unwrap();
    match Command::parse() {
        Command::Demo { stay } => demo::run(stay, await_interrupt),
        Command::Bench { nodes, stay: true, .. } => {
            let bench = bench::Bench::fill(nodes);
            println!("export KUBECONFIG={}", bench.plane.admin_kubeconfig().display());
            await_interrupt();
        }
        Command::Bench { nodes, kube_state_metrics, .. } => {
            bench::Bench::fill(nodes).run(kube_state_metrics.as_deref())
        }
        Command::Soak { nodes, minutes } => soak::run(nodes, minutes.into()),
        Command::Storm { pods } => storm::run(pods),
        Command::Image { container } => image::run(&container),
        Command::Engine => engine_bench::run(),
        Command::Scaling { shapes, keep_in } => scaling::run(&shapes, keep_in.as_deref()),
        Command::Prices { csv, date } => prices::run(&csv, date),
    }
}
