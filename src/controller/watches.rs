//! Starts a watch for every source, each sending its updates to the reconciler.

use std::sync::Arc;

use tokio::sync::{Notify, mpsc};

use super::incidents::StoredIncident;
use super::input::Input;
use super::stored::Stored;
use crate::objects::Kind;
use crate::sources::feed::Feed;
use crate::sources::kubernetes::Source;
use crate::sources::raw::Raw;
use crate::sources::watch::{Update, Watcher};

pub fn start(client: &kube::Client, namespace: &str, inputs: &mpsc::Sender<Input>) {
    let pods_answered = Arc::new(Notify::new());
    for source in Source::of_model().chain(Source::OWN) {
        let (tell, wait) = (pods_answered.clone(), pods_answered.clone());
        let convert = move |update: Update<Raw>| {
            if source == Source::Kind(Kind::Pod) && matches!(update, Update::Listed | Update::Down(_)) {
                tell.notify_one();
            }
            to_input(source, update)
        };

        let watcher = Watcher::new(Feed::new(client, source, namespace), inputs.clone(), convert);
        tokio::spawn(async move {
            // Once the pods are known, events about all other pods need not be kept.
            if source == Source::Kind(Kind::Event) {
                wait.notified().await;
            }
            watcher.run().await;
        });
    }
}

fn to_input(source: Source, update: Update<Raw>) -> Input {
    if source == Source::Incidents {
        return Input::Incidents(update.read(|raw| Box::new(StoredIncident::read(raw))));
    }
    let Some(kind) = source.kind() else { return Input::Diagnoses(update.read(Stored::read)) };
    let read = |raw: &Raw| raw.read(kind).map_err(|problem| (raw.identity().key(), problem));
    Input::Model(source, update.read(read))
}
