//! `provdiag run`. Watches and Azure's pollers feed one thread that owns the model and decides what to write; the
//! async side only moves bytes.

mod announcer;
mod azure;
mod bucket;
mod digest;
mod election;
mod entry;
mod forecast;
pub mod heap;
mod history;
mod http;
mod incidents;
mod input;
mod leadership;
mod listed_keys;
mod metrics;
mod options;
mod queue;
mod rechecks;
mod reconciler;
mod refusals;
mod saver;
mod shared;
mod source_health;
mod stored;
mod stuck_pods;
mod timing;
mod turns;
mod watches;
mod worklist;
mod writer;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result};
use tokio::sync::mpsc;

pub use election::LEASE_NAME;
use input::Input;
pub use options::Options;
use shared::Shared;
pub use timing::{TimingArgs, duration};

pub async fn run(options: Options) -> Result<()> {
    init_logging(options.log_level);
    let client = options.connection.client_without_retries().await?;
    let listener = tokio::net::TcpListener::bind(options.listen)
        .await
        .with_context(|| format!("cannot listen on {}", options.listen))?;
    #[cfg(unix)]
    let (mut terminate, mut interrupt) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?)
    };
    #[cfg(windows)]
    let (mut terminate, mut interrupt) = (tokio::signal::windows::ctrl_close()?, tokio::signal::windows::ctrl_c()?);
    let shared = Arc::new(Shared::new(options.leader_elect)?);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), listen = %listener.local_addr()?, "starting");
    tokio::spawn(http::serve(listener, shared.clone()));

    // Bounded, so that a list waits for the reconciler rather than piling up in memory.
    let (inputs, receiver) = mpsc::channel(1024);
    let namespace = &options.connection.controller_namespace;
    watches::start(&client, namespace, &inputs);
    let azure = azure::Pollers::start(&options.azure, options.azure_refresh.unsigned_abs(), &inputs)?;
    let election = options
        .leader_elect
        .then(|| election::Election::start(client.clone(), namespace.clone(), shared.clone(), inputs.clone()));

    let writer = writer::Writer::new(client, namespace, shared.clone(), inputs.clone());
    let reconciler = reconciler::Reconciler::new(&options, shared.clone(), writer, azure);
    let mut reconciling = tokio::task::spawn_blocking(move || reconciler.run(receiver));
    tokio::select! {
        ended = &mut reconciling => return ended.context("the reconciler failed"),
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }

    tracing::info!("stopping");
    shared.stopping.store(true, Ordering::Relaxed);
    inputs.send(Input::Wake).await.ok();
    reconciling.await?;
    if let Some(election) = election {
        election.resign().await;
    }
    Ok(())
}

fn init_logging(level: tracing::Level) {
    use tracing_subscriber::prelude::*;
    // Libraries log each retry of what we report once, and at debug level they log requests.
    let ours_only = tracing_subscriber::filter::Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let format =
        tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false).with_writer(std::io::stderr);
    tracing_subscriber::registry().with(format).with(ours_only).init();
}
