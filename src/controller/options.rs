//! The flags of `provdiag run`.

use std::net::SocketAddr;

use jiff::SignedDuration;

use super::timing::{TimingArgs, duration};
use crate::sources::arm::AzureArgs;
use crate::sources::connection::Connection;

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// Where /metrics, /healthz and /readyz are served
    #[arg(long, env = "PROVDIAG_LISTEN", default_value = "0.0.0.0:8080", value_name = "ADDRESS")]
    pub listen: SocketAddr,
    /// Write and export only while holding the Lease, so that several replicas can run
    #[arg(long, env = "PROVDIAG_LEADER_ELECT")]
    pub leader_elect: bool,
    /// The most diagnoses written or deleted in a second
    #[arg(long, env = "PROVDIAG_WRITE_QPS", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..), value_name = "N")]
    pub write_qps: u32,
    /// The most diagnoses kept at once; metrics count the pods beyond it too
    #[arg(long, env = "PROVDIAG_MAX_DIAGNOSES", default_value_t = 10_000, value_name = "N")]
    pub max_diagnoses: usize,
    /// How long a resolved incident is kept
    #[arg(long, env = "PROVDIAG_KEEP_INCIDENTS", default_value = "168h", value_parser = duration, value_name = "DURATION")]
    pub keep_incidents: SignedDuration,
    /// The least severe messages logged: error, warn, info or debug
    #[arg(long, env = "PROVDIAG_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    pub log_level: tracing::Level,
    #[command(flatten)]
    pub timing: TimingArgs,
    #[command(flatten)]
    pub connection: Connection,
    #[command(flatten)]
    pub azure: AzureArgs,
    /// How often Azure's quota, pools and subnets are read; the SKU list is read 72 times less often
    #[arg(long, env = "PROVDIAG_AZURE_REFRESH", default_value = "5m", value_parser = duration, value_name = "DURATION")]
    pub azure_refresh: SignedDuration,
}
