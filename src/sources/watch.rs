//! Keeps one source flowing, and says when it does not.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{Api, ListParams};
use kube::runtime::watcher::{self, Event, watcher};
use tokio::time::{Instant, sleep, timeout};

use super::kubernetes::{Raw, Source, WATCH_SECONDS, describe, is_refusal, sight_after};
use crate::cluster::Sight;

/// A shorter outage leaves the model as it is. Doubting every diagnosis at each blip would mean rewriting them all,
/// just when the API server is struggling.
const PATIENCE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// A renewed watch reports nothing, so it counts as working once it has not failed for this long.
const QUIET_PROOF: Duration = Duration::from_secs(1);

pub enum Update<T> {
    /// A list begins. Whatever it does not hold by `Listed` is gone.
    Listing,
    Seen(T),
    Gone(Box<Raw>),
    Listed,
    /// The source fails. `Some` once that is more than a blip.
    Down(Option<Sight>),
    Up,
}

/// Runs until `send` returns false.
pub async fn run<T, Sent: Future<Output = bool>>(
    api: Api<Raw>,
    source: Source,
    read: impl Fn(&Raw) -> T,
    send: impl Fn(Update<T>) -> Sent,
) {
    let fields = source.field_selector();
    let start = || watcher(api.clone(), watcher::Config::default().fields(&fields).timeout(WATCH_SECONDS));
    let mut stream = pin!(start());
    let (mut down_since, mut pause, mut is_listed) = (None::<Instant>, Duration::ZERO, false);
    loop {
        let may_have_recovered = down_since.is_some() && is_listed;
        let next = if may_have_recovered { timeout(QUIET_PROOF, stream.next()).await } else { Ok(stream.next().await) };
        let event = match next {
            Ok(Some(event)) => event.map(Some).map_err(as_client_error),
            Ok(None) => return,
            Err(_quiet) => api
                .list(&ListParams::default().limit(1).fields(probe_fields(source, &fields)))
                .await
                .map(|_| None)
                .map_err(Some),
        };
        let update = match event {
            Ok(None) => None,
            Ok(Some(Event::Init)) => Some(Update::Listing),
            Ok(Some(Event::InitApply(raw) | Event::Apply(raw))) => Some(Update::Seen(read(&raw))),
            Ok(Some(Event::Delete(raw))) => Some(Update::Gone(Box::new(raw))),
            Ok(Some(Event::InitDone)) => Some(Update::Listed),
            // The watch expired, and the watcher lists again by itself.
            Err(None) => {
                sleep(Duration::from_millis(500)).await;
                continue;
            }
            Err(Some(error)) => {
                let sight = sight_after(&error);
                if down_since.is_none() && sight != Sight::NotInstalled {
                    tracing::warn!(source = source.name(), error = describe(&error), "cannot watch");
                }
                if sight == Sight::NotInstalled {
                    stream.set(start());
                    is_listed = false;
                }
                let is_lasting = down_since.get_or_insert_with(Instant::now).elapsed() >= PATIENCE
                    || is_refusal(&error)
                    || sight == Sight::NotInstalled;
                if !send(Update::Down(is_lasting.then_some(sight))).await {
                    return;
                }
                pause = (pause * 2).clamp(Duration::from_millis(500), LONGEST_PAUSE);
                sleep(pause).await;
                continue;
            }
        };
        // A list that works proves nothing about the watch, so recovery waits for an event or for quiet after it.
        let was_listed = is_listed;
        is_listed = matches!(update, Some(Update::Listed)) || (is_listed && !matches!(update, Some(Update::Listing)));
        let has_recovered = was_listed && is_listed && down_since.take().is_some();
        for update in update.into_iter().chain(has_recovered.then_some(Update::Up)) {
            if !send(update).await {
                return;
            }
        }
        if has_recovered {
            tracing::info!(source = source.name(), "watching again");
            pause = Duration::ZERO;
        }
    }
}

/// A filtered list may scan everything for its one item. Only the ConfigMaps need their filter, for RBAC.
fn probe_fields(source: Source, fields: &str) -> &str {
    if source.kind() == Some(crate::objects::Kind::ConfigMap) { fields } else { "" }
}

/// `None` for an expired watch, which is routine.
fn as_client_error(error: watcher::Error) -> Option<kube::Error> {
    let error = match error {
        watcher::Error::InitialListFailed(error)
        | watcher::Error::WatchStartFailed(error)
        | watcher::Error::WatchFailed(error) => error,
        watcher::Error::WatchError(status) => kube::Error::Api(status),
        other @ watcher::Error::NoResourceVersion => kube::Error::Service(other.into()),
    };
    (!matches!(&error, kube::Error::Api(status) if status.code == 410)).then_some(error)
}
