//! Reads a cluster once, a page at a time.

use std::cell::RefCell;

use futures::{StreamExt, TryStreamExt};
use kube::api::{Api, ListParams};

use super::Found;
use super::files::Sink;
use super::kubernetes::{Raw, Source, describe, is_refusal, sight_after};
use crate::cluster::Sight;
use crate::objects::Kind;

pub enum ListError {
    /// We lack a right without which nothing can be worked out.
    Refused(String),
    Failed(String),
}

/// Returns one sentence for each object or kind that had to be left out. `progress` is given the count so far.
pub async fn read(
    client: &kube::Client,
    controller_namespace: &str,
    sink: &mut dyn Sink,
    progress: &dyn Fn(usize),
) -> Result<Vec<String>, ListError> {
    let state = RefCell::new((sink, Vec::new(), 0));
    let read_source = async |source: Source| {
        let Some(kind) = source.kind() else { return Ok(()) };
        let take_page = |page: Vec<Raw>| {
            let (sink, problems, count) = &mut *state.borrow_mut();
            *count += page.len();
            problems.extend(
                page.iter().filter_map(|raw| raw.read(kind).and_then(|object| sink.take(Found::Object(object))).err()),
            );
            progress(*count);
        };
        let sight = match pages(source.api(client.clone(), controller_namespace), source, take_page).await {
            Ok(()) => Sight::Complete,
            Err(error) if matches!(kind, Kind::Pod | Kind::Node) => {
                let sentence = format!("cannot list {}: {}", kind.plural(), describe(&error));
                return Err(if is_refusal(&error) {
                    ListError::Refused(sentence)
                } else {
                    ListError::Failed(sentence)
                });
            }
            Err(error) => sight_after(&error),
        };
        let (sink, problems, _) = &mut *state.borrow_mut();
        if let Sight::Unreadable(error) = &sight {
            problems.push(format!("cannot list {}: {}", source.name(), &**error));
        }
        if source != Source::Memory {
            problems.extend(sink.take(Found::Sight(kind, sight)).err());
        }
        Ok(())
    };
    futures::stream::iter(Source::of_model()).map(read_source).buffer_unordered(4).try_collect::<()>().await?;
    Ok(state.into_inner().1)
}

async fn pages(api: Api<Raw>, source: Source, take: impl Fn(Vec<Raw>)) -> kube::Result<()> {
    let mut params = ListParams::default().limit(500).fields(&source.field_selector());
    loop {
        let page = api.list(&params).await?;
        take(page.items);
        match page.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => params.continue_token = Some(token),
            None => return Ok(()),
        }
    }
}
