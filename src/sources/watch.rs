//! Keeps one source flowing, and says when it does not.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, sleep, timeout};

use super::backoff::Backoff;
use super::feed::Feed;
use super::kubernetes::{describe, is_refusal, sight_after, status_code};
use super::raw::{Identity, Raw};
use super::resume::{Change, Watch};
use crate::cluster::Sight;

/// A shorter outage leaves the model as it is. Doubting every diagnosis at each blip would mean rewriting them all,
/// just when the API server is struggling.
const PATIENCE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// How often an optional kind that is absent or forbidden is asked for again.
const OPTIONAL_PAUSE: Duration = Duration::from_secs(60);
/// How often a quiet watch is looked at, until it is known to work.
const PROOF_INTERVAL: Duration = Duration::from_millis(250);

pub enum Update<T> {
    /// A list begins. Whatever it does not hold by `Listed` is gone.
    Listing,
    Seen(T),
    Gone(Box<Identity>),
    Listed,
    /// The source fails. `Some` once that is more than a blip.
    Down(Option<Sight>),
    Up,
}

impl Update<Raw> {
    pub fn read<T>(self, read: impl FnOnce(&Raw) -> T) -> Update<T> {
        match self {
            Self::Seen(raw) => Update::Seen(read(&raw)),
            Self::Listing => Update::Listing,
            Self::Gone(identity) => Update::Gone(identity),
            Self::Listed => Update::Listed,
            Self::Down(sight) => Update::Down(sight),
            Self::Up => Update::Up,
        }
    }
}

pub struct Watcher<Input, Convert> {
    feed: Feed,
    inputs: Sender<Input>,
    convert: Convert,
    /// The latest that we have seen. A later list must not be older.
    version: Option<String>,
    is_down: bool,
    /// A kind that is not installed is down, and does not count as failing.
    failing_since: Option<Instant>,
    backoff: Backoff,
}

impl<Input, Convert: Fn(Update<Raw>) -> Input> Watcher<Input, Convert> {
    pub fn new(feed: Feed, inputs: Sender<Input>, convert: Convert) -> Self {
        let backoff = Backoff::up_to(LONGEST_PAUSE);
        Self { feed, inputs, convert, version: None, is_down: false, failing_since: None, backoff }
    }

    /// Never ends.
    pub async fn run(mut self) {
        loop {
            self.list_until_done().await;
            self.watch_until_lost().await;
        }
    }

    async fn send(&self, update: Update<Raw>) {
        self.inputs.send((self.convert)(update)).await.ok();
    }

    async fn list_until_done(&mut self) {
        let mut in_pages = false;
        while let Err(error) = self.list(in_pages).await {
            // The cache's one answer breaks off or times out where we cannot read it in the time allowed.
            in_pages |= status_code(&error) == 504 || matches!(error, kube::Error::ReadEvents(_));
            self.back_off(&error).await;
        }
    }

    async fn list(&mut self, in_pages: bool) -> kube::Result<()> {
        let mut listing =
            if in_pages { self.feed.list_in_pages() } else { self.feed.list_from_cache(self.version.as_deref()) };

        self.send(Update::Listing).await;
        while let Some(raw) = listing.next().await? {
            self.send(Update::Seen(raw)).await;
        }
        self.version = listing.version;
        self.send(Update::Listed).await;
        Ok(())
    }

    /// Returns once only a new list can tell what there is, as when the kind is gone or the version has expired.
    async fn watch_until_lost(&mut self) {
        let mut watch = self.feed.watch_from(self.version.as_deref().unwrap_or_default());
        loop {
            let Err(error) = self.follow(&mut watch).await;
            self.back_off(&error).await;
            let has_skipped_an_event = matches!(error, kube::Error::SerdeError(_));
            if has_skipped_an_event || matches!(status_code(&error), 404 | 410) {
                return;
            }
        }
    }

    /// A list that works proves nothing about the watch, so recovery is noted here.
    async fn follow(&mut self, watch: &mut Watch) -> kube::Result<Infallible> {
        while !watch.has_stayed_open() {
            if let Ok(change) = timeout(PROOF_INTERVAL, watch.next()).await {
                self.take(change?).await;
                break;
            }
        }
        self.report_success().await;

        loop {
            self.take(watch.next().await?).await;
        }
    }

    async fn take(&mut self, change: Change) {
        let (version, update) = match change {
            Change::Applied { version, raw } => (version, Update::Seen(raw)),
            Change::Deleted(identity) => (identity.resource_version.clone(), Update::Gone(Box::new(identity))),
        };
        self.version = Some(version);
        self.send(update).await;
    }

    async fn back_off(&mut self, error: &kube::Error) {
        // An expired version is routine.
        if status_code(error) != 410 {
            self.report_failure(error).await;
        }
        let is_withheld =
            self.feed.source.is_optional() && self.version.is_none() && matches!(status_code(error), 403 | 404);
        sleep(if is_withheld { OPTIONAL_PAUSE } else { self.backoff.next_pause() }).await;
    }

    async fn report_success(&mut self) {
        self.backoff.reset();
        self.failing_since = None;
        if std::mem::take(&mut self.is_down) {
            tracing::info!(source = self.feed.source.name(), "watching again");
            self.send(Update::Up).await;
        }
    }

    async fn report_failure(&mut self, error: &kube::Error) {
        let sight = sight_after(error);
        let is_lasting = if sight == Sight::NotInstalled {
            self.failing_since = None;
            true
        } else {
            if self.failing_since.is_none() {
                tracing::warn!(source = self.feed.source.name(), error = describe(error), "cannot watch");
            }
            // An API server that is starting refuses what it allowed before, until it has read the roles.
            let was_never_allowed = is_refusal(error) && self.version.is_none();
            self.failing_since.get_or_insert_with(Instant::now).elapsed() >= PATIENCE || was_never_allowed
        };
        self.is_down = true;
        self.send(Update::Down(is_lasting.then_some(sight))).await;
    }
}
