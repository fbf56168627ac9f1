//! Lease election. The election crate does not report a lease that ran out while the API server was out of reach, so
//! leadership here is a deadline, which only a renewal that we have read back moves on.

use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client};
use kube_lease_manager::LeaseManagerBuilder;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::digest::digest;
use super::input::Input;
use super::shared::Shared;

pub const LEASE_NAME: &str = "provdiag";
const LEASE_SECONDS: u64 = 15;
/// The lease is renewed this long before it ends.
const GRACE_SECONDS: u64 = 10;
/// Room for clock skew and for a write that is under way.
const MARGIN_SECONDS: u64 = 2;
const CHECK_INTERVAL: Duration = Duration::from_secs(2);

pub struct Election {
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Election {
    pub fn start(client: Client, namespace: String, shared: Arc<Shared>, inputs: mpsc::Sender<Input>) -> Self {
        let (stop, stopped) = oneshot::channel();
        Self { stop, task: tokio::spawn(contend(client, namespace, shared, inputs, stopped)) }
    }

    /// Releases the lease, so that the standby need not wait for it to run out.
    pub async fn resign(self) {
        self.stop.send(()).ok();
        timeout(Duration::from_secs(3), self.task).await.ok();
    }
}

async fn contend(
    client: Client,
    namespace: String,
    shared: Arc<Shared>,
    inputs: mpsc::Sender<Input>,
    mut stopped: oneshot::Receiver<()>,
) {
    // A restarted container keeps its pod's name, and must not take the old process's lease for its own.
    let identity = format!(
        "{}_{:08x}",
        std::env::var("HOSTNAME").unwrap_or_else(|_| LEASE_NAME.to_owned()),
        digest(std::process::id()) as u32
    );
    let manager = loop {
        let builder =
            LeaseManagerBuilder::new(client.clone(), LEASE_NAME).with_namespace(&namespace).with_identity(&identity);
        match builder.with_duration(LEASE_SECONDS).with_grace(GRACE_SECONDS).build().await {
            Ok(manager) => break manager,
            Err(error) => tracing::warn!(%error, "cannot create the lease"),
        }
        sleep(5 * CHECK_INTERVAL).await;
    };
    let (mut elected, renewing) = manager.watch().await;
    let leases: Api<Lease> = Api::namespaced(client, &namespace);
    let mut was_leader = false;
    loop {
        if !*elected.borrow_and_update() {
            shared.leadership.give_up();
        } else if let Ok(Ok(lease)) = timeout(CHECK_INTERVAL, leases.get(LEASE_NAME)).await {
            let renewed = lease
                .spec
                .filter(|spec| spec.holder_identity.as_ref() == Some(&identity))
                .and_then(|spec| spec.renew_time);
            let term = SignedDuration::from_secs((LEASE_SECONDS - MARGIN_SECONDS) as i64);
            match renewed {
                Some(time) => shared.leadership.hold_until(time.0 + term),
                None => shared.leadership.give_up(),
            }
        }

        if shared.leadership.is_held() != was_leader {
            was_leader = !was_leader;
            tracing::info!(identity, is_leader = was_leader, "leadership changed");
            inputs.send(Input::Wake).await.ok();
        }
        tokio::select! {
            _ = &mut stopped => break,
            Ok(()) = elected.changed() => {}
            () = sleep(CHECK_INTERVAL) => {}
        }
    }
    shared.leadership.give_up();
    drop(elected);
    renewing.await.ok();
}
