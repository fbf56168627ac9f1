//! Reads a cluster once.

use super::feed::Feed;
use super::kubernetes::{Source, describe, is_refusal, sight_after};
use super::receipt::Receipt;
use super::sink::{Found, Sink};
use crate::cluster::Sight;
use crate::objects::Kind;

pub enum ListError {
    /// We lack a right without which nothing can be worked out.
    Refused(String),
    Failed(String),
}

/// The least that is worth reading.
#[derive(Clone, Copy)]
pub enum Need<'a> {
    AllPodsAndNodes,
    /// The pods of this namespace, or of all.
    PodsOf(Option<&'a str>),
}

pub async fn read(
    client: &kube::Client,
    controller_namespace: &str,
    need: Need<'_>,
    sink: &mut dyn Sink,
) -> Result<Receipt, ListError> {
    let mut reading = Reading { sink, receipt: Receipt::default() };
    for (source, kind) in Source::of_model().filter_map(|source| Some((source, source.kind()?))) {
        let feed = || Feed::new(client, source, controller_namespace);
        let sight = match reading.list(feed(), kind).await {
            Ok(sight) => sight,
            Err(error) => {
                let sentence = format!("cannot list {}: {}", source.name(), describe(&error));
                let is_vital = matches!(kind, Kind::Pod | Kind::Node);
                let is_missed = kind != Kind::Scaler && !kind.is_optional();
                let own = match need {
                    Need::PodsOf(own) if is_refusal(&error) && (kind != Kind::Pod || own.is_some()) => own,
                    _ if is_vital => return Err(ListError::of(&error, sentence)),
                    _ => None,
                };
                let sight = sight_after(&error);
                if is_vital {
                    reading.receipt.refusal.get_or_insert(sentence);
                } else if reading.receipt.refusal.is_none() && sight != Sight::NotInstalled && is_missed {
                    reading.receipt.problems.push(sentence);
                }
                match own.filter(|_| kind.is_namespaced() && kind != Kind::ConfigMap) {
                    Some(namespace) => reading.list_own(feed().in_namespace(namespace), kind).await?.unwrap_or(sight),
                    None => sight,
                }
            }
        };
        if source != Source::Memory {
            reading.receipt.problems.extend(reading.sink.take(Found::Sight(kind, sight)).err());
        }
    }
    Ok(reading.receipt)
}

impl ListError {
    fn of(error: &kube::Error, sentence: String) -> Self {
        if is_refusal(error) { Self::Refused(sentence) } else { Self::Failed(sentence) }
    }
}

struct Reading<'a> {
    sink: &'a mut dyn Sink,
    receipt: Receipt,
}

impl Reading<'_> {
    async fn list(&mut self, feed: Feed, kind: Kind) -> kube::Result<Sight> {
        let (mut listing, mut sight) = (feed.list_in_pages(), Sight::Complete);
        while let Some(raw) = listing.next().await? {
            if let Err(problem) = raw.read(kind).and_then(|object| self.sink.take(Found::Object(object))) {
                self.receipt.leave_out(Some(kind), &problem);
                // A tenant could otherwise lower the confidence of everyone's answers.
                if !kind.is_namespaced() {
                    sight = Sight::Partial;
                }
            }
        }
        Ok(sight)
    }

    /// Returns a sight only for the kinds of which other namespaces' have no bearing on a pod.
    async fn list_own(&mut self, feed: Feed, kind: Kind) -> Result<Option<Sight>, ListError> {
        match self.list(feed, kind).await {
            Err(error) if kind == Kind::Pod => {
                Err(ListError::of(&error, format!("cannot list pods: {}", describe(&error))))
            }
            listed => Ok(listed
                .ok()
                .filter(|_| kind == Kind::VolumeClaim || (kind.is_optional() && kind != Kind::DeviceClaim))),
        }
    }
}
