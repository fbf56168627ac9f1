//! Keeps one source flowing, and says when it does not. It stands in for kube-runtime's watcher, which holds each page
//! of a list whole.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use kube::core::WatchEvent;
use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::feed::{Feed, Raw};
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
    Gone(Box<Raw>),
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
            Self::Gone(raw) => Update::Gone(raw),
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
    /// Where the next watch resumes. `None` calls for a list.
    version: Option<String>,
    /// A list broke off. One answer may be more than we can read in the time allowed, so the next comes in pages.
    needs_pages: bool,
    down_since: Option<Instant>,
    pause: Duration,
}

impl<Input, Convert: Fn(Update<Raw>) -> Input> Watcher<Input, Convert> {
    pub fn new(feed: Feed, inputs: Sender<Input>, convert: Convert) -> Self {
        Self { feed, inputs, convert, version: None, needs_pages: false, down_since: None, pause: Duration::ZERO }
    }

    pub async fn run(mut self) {
        while !self.inputs.is_closed() {
            let outcome = match self.version.clone() {
                Some(version) => self.watch(&version).await,
                None => self.list().await,
            };
            match outcome {
                Ok(()) => continue,
                Err(kube::Error::Api(status)) if status.code == 410 => self.version = None,
                Err(error) => self.report(&error).await,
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
        let mut listing = if self.needs_pages { self.feed.list_in_pages() } else { self.feed.list_from_cache() };
        while let Some(raw) = listing.next().await? {
            self.needs_pages = true;
            self.send(Update::Seen(raw)).await;
        }
        (self.version, self.needs_pages) = (listing.version, false);
        self.send(Update::Listed).await;
        Ok(())
    }

    /// Follows one watch until it ends. A list that works proves nothing about the watch, so recovery is noted here.
    async fn watch(&mut self, version: &str) -> kube::Result<()> {
        let (began, mut is_proven) = (Instant::now(), false);
        let mut events = pin!(self.feed.watch(version).await?);
        loop {
            match timeout(if is_proven { HUNG_AFTER } else { QUIET_PROOF }, events.next()).await {
                Ok(Some(event)) => self.take(event?).await?,
                Err(_quiet) if !is_proven => {}
                Ok(None) | Err(_) => break,
            }
            (is_proven, self.pause) = (true, Duration::ZERO);
            if self.down_since.take().is_some() {
                tracing::info!(source = self.feed.source.name(), "watching again");
                self.send(Update::Up).await;
            }
        }
        // Something in between may end each watch at once.
        sleep_until(began + QUIET_PROOF).await;
        Ok(())
    }

    async fn take(&mut self, event: WatchEvent<Raw>) -> kube::Result<()> {
        let (version, update) = match event {
            WatchEvent::Added(raw) | WatchEvent::Modified(raw) => {
                (raw.meta().resource_version, Some(Update::Seen(raw)))
            }
            WatchEvent::Deleted(raw) => (raw.meta().resource_version, Some(Update::Gone(Box::new(raw)))),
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
        if sight == Sight::NotInstalled {
            self.version = None;
        } else if self.down_since.is_none() {
            tracing::warn!(source = self.feed.source.name(), error = describe(error), "cannot watch");
        }
        let is_lasting = self.down_since.get_or_insert_with(Instant::now).elapsed() >= PATIENCE
            || is_refusal(error)
            || sight == Sight::NotInstalled;
        self.send(Update::Down(is_lasting.then_some(sight))).await;
    }
}
