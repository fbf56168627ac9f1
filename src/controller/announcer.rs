//! Sends Events at a fixed rate. A cause waits for its turn and is never dropped for lesser news.

use foldhash::HashMap;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::Event;

use super::bucket::Bucket;
use super::queue::FairQueue;
use super::writer::Writer;
use crate::cluster::WorkloadId;
use crate::objects::Key;

const EVENTS_PER_SECOND: u32 = 10;

/// In the order that they are served.
#[derive(Clone, Copy, PartialEq)]
pub enum News {
    CauseOnWorkload,
    CauseOnPod,
    Other,
}

/// The most that wait, of each kind of news.
const MOST_QUEUED: [usize; 3] = [10_000, 3000, 100];

/// Only the latest Event about each object waits.
#[derive(Default)]
struct Outbox {
    turns: FairQueue,
    events: HashMap<Key, (Event, ObjectReference)>,
}

pub struct Announcer {
    outboxes: [Outbox; 3],
    tokens: Bucket,
    writer: Writer,
}

impl Announcer {
    pub fn new(writer: Writer) -> Self {
        Self { outboxes: Default::default(), tokens: Bucket::new(EVENTS_PER_SECOND), writer }
    }

    pub fn queue(&mut self, news: News, workload: &WorkloadId, event: Event, regarding: ObjectReference) {
        let [kind, name] = [&regarding.kind, &regarding.name].map(|part| part.as_deref().unwrap_or_default());
        let object = Key::new(&workload.namespace, &format!("{kind}/{name}").into());
        // What was said before would otherwise arrive after it.
        self.outboxes[News::Other as usize].events.remove(&object);
        let outbox = &mut self.outboxes[news as usize];
        if outbox.turns.len() < MOST_QUEUED[news as usize] || outbox.turns.contains(&object) {
            outbox.turns.push(workload, &object);
            outbox.events.insert(object, (event, regarding));
        }
    }

    pub fn is_idle(&self) -> bool {
        self.outboxes.iter().all(|outbox| outbox.turns.is_empty())
    }

    pub fn send_due(&mut self) {
        for outbox in &mut self.outboxes {
            while self.tokens.has_token()
                && let Some(object) = outbox.turns.pop()
            {
                if let Some((event, regarding)) = outbox.events.remove(&object) {
                    self.tokens.take();
                    self.writer.emit(event, regarding);
                }
            }
        }
    }
}
