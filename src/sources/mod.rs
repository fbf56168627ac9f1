//! Everything that fills the cluster model: files, the API server and Azure.

pub mod arm;
pub mod backoff;
pub mod connection;
mod credential_plugin;
pub mod definitions;
pub mod discovery;
mod documents;
pub mod feed;
pub mod files;
pub mod kubernetes;
mod listing;
mod loader;
pub mod once;
pub mod page;
mod proxy;
pub mod raw;
mod receipt;
mod resume;
pub mod revisions;
mod sink;
mod snapshot;
pub mod watch;
mod yaml;

pub use loader::Loader;
pub use receipt::Receipt;
pub use sink::{Found, Location, Sink};
pub use snapshot::{SNAPSHOT_KIND, SNAPSHOT_VERSION, SnapshotHeader};
