//! The command line, a file for each subcommand.

mod all_clear;
mod brief;
mod capacity;
mod check;
mod explain;
mod incidents;
mod input;
mod masking;
mod mcp;
mod output;
mod overview;
mod postmortem;
mod progress;
mod receipt;
mod report;
mod selection;
mod snapshot;
mod stored_incidents;
mod terminal;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::api::{ProvisioningDiagnosis, ProvisioningIncident};
use crate::controller;
use output::{Format, has_reader_left, print_as, warn};

/// Says why a pod on AKS is Pending and no node comes.
#[derive(Parser)]
#[command(name = "provdiag", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the controller, which writes a ProvisioningDiagnosis and metrics for each stuck pod
    Run(controller::Options),
    /// Diagnose stuck pods once, in a cluster or in saved files, with nothing installed
    Explain(explain::Args),
    /// List the causes that pods wait on, or waited on lately, with what changed
    Incidents(incidents::Args),
    /// Find trouble in pools and workloads before a pod is stuck
    Check(check::Args),
    /// Say how many replicas can run, on what, at what list price, and what stops the rest
    Capacity(capacity::Args),
    /// Print one file on which `explain -f` gives the same answers as on the cluster
    Snapshot(snapshot::Args),
    /// Serve explain, incidents, capacity and check to an assistant, read-only, over standard input and output
    Mcp(mcp::Args),
    /// Print the CustomResourceDefinitions
    Crd,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// 0 for an answer, 1 for an error of `check` or a wall of `capacity`, 2 when the call or the input cannot be used.
pub fn main() -> ExitCode {
    match run(Cli::parse().command) {
        Ok(code) => code,
        Err(error) if has_reader_left(&error) => ExitCode::SUCCESS,
        Err(error) => {
            warn(&format!("{error:#}"));
            ExitCode::from(2)
        }
    }
}

fn run(command: Command) -> Result<ExitCode> {
    #[allow(deprecated, reason = "ring is what the Kubernetes client uses, and one TLS provider is enough")]
    rustls::crypto::ring::default_provider().install_default().ok();
    if matches!(command, Command::Run(_)) {
        controller::heap::share_between_threads();
    }
    // Two workers are plenty for moving bytes, and a node's many cores would each cost memory.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Check(args) => return check::run(args).await,
            Command::Capacity(args) => return capacity::run(args).await,
            Command::Run(options) => controller::run(options).await?,
            Command::Explain(args) => explain::run(args).await?,
            Command::Incidents(args) => incidents::run(args).await?,
            Command::Snapshot(args) => snapshot::run(args).await?,
            Command::Mcp(args) => mcp::run(args).await?,
            Command::Crd => {
                print_as(Format::Yaml, &ProvisioningDiagnosis::definition())?;
                writeln!(std::io::stdout(), "---")?;
                print_as(Format::Yaml, &ProvisioningIncident::definition())?;
            }
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "provdiag", &mut script);
                std::io::stdout().write_all(&script)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    });
    // A download from Azure may still be under way, and is not worth waiting for.
    runtime.shutdown_background();
    outcome
}
