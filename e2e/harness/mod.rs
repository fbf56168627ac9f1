//! A real control plane on loopback, the controller beside it, and objects to put in it. The tests and the lab share it.
#![allow(dead_code, unused_imports, reason = "the tests and the lab each use a part")]

pub mod build;
mod controller;
mod plane;
mod process;
mod tls;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use controller::*;
pub use plane::{CONTROLLER_USER, Plane, TENANT_USER};
pub use process::{Process, free_port, output_of, tool};
pub use tls::serve_tls;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Cargo tells a test where the binary is. The lab finds it beside its own folder.
pub fn binary() -> PathBuf {
    let beside_lab = || std::env::current_exe().unwrap().parent().unwrap().with_file_name("provdiag");
    std::env::var_os("PROVDIAG_BINARY")
        .map(PathBuf::from)
        .or(option_env!("CARGO_BIN_EXE_provdiag").map(PathBuf::from))
        .unwrap_or_else(beside_lab)
}

/// Polls until `probe` succeeds, and panics with its last complaint if that takes too long.
#[track_caller]
pub fn within<T>(seconds: u64, mut probe: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    loop {
        match probe() {
            Ok(value) => return value,
            Err(complaint) if Instant::now() > deadline => panic!("after {seconds} s: {complaint}"),
            Err(_) => std::thread::sleep(Duration::from_millis(100)),
        }
    }
}

#[track_caller]
pub fn eventually<T>(probe: impl FnMut() -> Result<T, String>) -> T {
    within(90, probe)
}

pub fn equal<T: PartialEq<U> + std::fmt::Debug, U: std::fmt::Debug>(found: T, wanted: U) -> Result<(), String> {
    if found == wanted { Ok(()) } else { Err(format!("found {found:?}, wanted {wanted:?}")) }
}

pub fn http() -> reqwest::blocking::Client {
    #[allow(deprecated, reason = "the same provider as the product's")]
    rustls::crypto::ring::default_provider().install_default().ok();
    // Every server here is our own, on loopback, with a certificate that it made itself.
    reqwest::blocking::Client::builder()
        .no_proxy()
        .danger_accept_invalid_certs(true)
        .timeout(Duration::from_secs(300))
        .build()
        .unwrap()
}
