//! Keeps one source flowing, and says when it does not. It stands in for kube-runtime's watcher, which holds each page
//! of a list whole.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use kube::core::WatchEvent;
use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::feed::{Feed, Identity, Raw};
use super::kubernetes::{WATCH_SECONDS, describe, is_refusal, sight_after};
use crate::cluster::Sight;

/// A shorter outage leaves the model as it is. Doubting every diagnosis at each blip would mean rewriting them all,
/// just when the API server is struggling.
const PATIENCE: Duration = Duration::from_secs(30);
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// A watch that cannot be served says so in its first event, so one that is quiet for this long works.
const QUIET_PROOF: Duration = Duration::from_secs(1);
const HUNG_AFTER: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);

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

#[derive(Clone, Copy, PartialEq)]
enum Step {
    ListFromCache,
    /// The cache's one answer broke off or timed out, as it does where we cannot read it in the time allowed.
    ListInPages,
    Watch,
}

pub struct Watcher<Input, Convert> {
    feed: Feed,
    inputs: Sender<Input>,
    convert: Convert,
    next: Step,
    /// The latest that we have seen.
    version: Option<String>,
    is_down: bool,
    /// A kind that is not installed is down, and does not count as failing.
    failing_since: Option<Instant>,
    pause: Duration,
}

impl<Input, Convert: Fn(Update<Raw>) -> Input> Watcher<Input, Convert> {
    pub fn new(feed: Feed, inputs: Sender<Input>, convert: Convert) -> Self {
        let (version, is_down, failing_since, pause) = Default::default();
        Self { feed, inputs, convert, next: Step::ListFromCache, version, is_down, failing_since, pause }
    }

    pub async fn run(mut self) {
        while !self.inputs.is_closed() {
            let outcome = if self.next == Step::Watch { self.watch().await } else { self.list().await };
            let Err(error) = outcome else { continue };
            let code = if let kube::Error::Api(status) = &error { status.code } else { 0 };
            let is_too_slow = code == 504 || matches!(error, kube::Error::ReadEvents(_));
            self.next = match self.next {
                Step::Watch if matches!(code, 404 | 410) => Step::ListFromCache,
                Step::ListFromCache if is_too_slow => Step::ListInPages,
                same => same,
            };
            // An expired watch is routine.
            if code != 410 {
                self.report(&error).await;
            }
            self.pause = (self.pause * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            sleep(self.pause).await;
        }
    }

    async fn send(&self, update: Update<Raw>) {
        self.inputs.send((self.convert)(update)).await.ok();
    }

    async fn list(&mut self) -> kube::Result<()> {
        self.send(Update::Listing).await;
        let mut listing = match self.next {
            Step::ListInPages => self.feed.list_in_pages(),
            _ => self.feed.list_from_cache(self.version.as_deref()),
        };
        while let Some(raw) = listing.next().await? {
            self.send(Update::Seen(raw)).await;
        }
        (self.version, self.next) = (listing.version, Step::Watch);
        self.send(Update::Listed).await;
        Ok(())
    }

    /// Follows one watch until it ends. A list that works proves nothing about the watch, so recovery is noted here.
    async fn watch(&mut self) -> kube::Result<()> {
        let (began, mut is_proven) = (Instant::now(), false);
        let mut events = pin!(self.feed.watch(self.version.as_deref().unwrap_or_default()).await?);
        loop {
            match timeout(if is_proven { HUNG_AFTER } else { QUIET_PROOF }, events.next()).await {
                Ok(Some(event)) => self.take(event?).await?,
                Err(_quiet) if !is_proven => {}
                Ok(None) if !is_proven => return Err(kube::Error::Service("the watch was closed at once".into())),
                Ok(None) | Err(_) => break,
            }
            (is_proven, self.pause, self.failing_since) = (true, Duration::ZERO, None);
            if std::mem::take(&mut self.is_down) {
                tracing::info!(source = self.feed.source.name(), "watching again");
                self.send(Update::Up).await;
            }
        }
        // Something in between may end each watch after its first event.
        sleep_until(began + QUIET_PROOF).await;
        Ok(())
    }

    async fn take(&mut self, event: WatchEvent<Raw>) -> kube::Result<()> {
        let (version, update) = match event {
            WatchEvent::Added(raw) | WatchEvent::Modified(raw) => {
                (raw.identity().resource_version, Some(Update::Seen(raw)))
            }
            WatchEvent::Deleted(raw) => {
                let identity = raw.identity();
                (identity.resource_version.clone(), Some(Update::Gone(Box::new(identity))))
            }
            WatchEvent::Bookmark(bookmark) => (bookmark.metadata.resource_version, None),
            WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
        };
        self.version = Some(version);
        if let Some(update) = update {
            self.send(update).await;
        }
        Ok(())
    }

    async fn report(&mut self, error: &kube::Error) {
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
