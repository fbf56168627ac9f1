//! Cuts the objects out of one answer to a list, as its bytes arrive.

use std::pin::Pin;
use std::sync::LazyLock;

use futures::{AsyncRead, AsyncReadExt};
use kube::core::ListMeta;
use regex::bytes::Regex;

use super::raw::Raw;

const CHUNK: usize = 64 << 10;
/// Several times what etcd accepts.
const LARGEST_OBJECT: usize = 16 << 20;

static ITEMS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"(?-u)"items"\s*:\s*\["#).expect("the pattern is valid"));

type Body = Pin<Box<dyn AsyncRead + Send>>;

/// serde_json reads a stream a byte at a time, which is slow. So items are cut from a buffer instead.
pub struct Page {
    body: Body,
    /// What came before the items.
    head: Vec<u8>,
    buffer: Vec<u8>,
    consumed: usize,
}

impl Page {
    pub async fn open(body: Body) -> std::io::Result<Self> {
        let mut page = Self { body, head: Vec::new(), buffer: Vec::new(), consumed: 0 };
        page.fill().await?;
        page.consumed = ITEMS.find(&page.buffer).ok_or_else(|| std::io::Error::other("the answer is no list"))?.end();
        page.head = page.buffer[..page.consumed].to_vec();
        Ok(page)
    }

    /// At least doubles what is unread, so that a large object is not scanned again and again.
    async fn fill(&mut self) -> std::io::Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.consumed));
        let wanted = self.buffer.len().max(CHUNK);
        if wanted > LARGEST_OBJECT || (&mut self.body).take(wanted as u64).read_to_end(&mut self.buffer).await? == 0 {
            return Err(std::io::Error::other("the list breaks off"));
        }
        Ok(())
    }

    pub async fn next(&mut self) -> std::io::Result<Option<Raw>> {
        loop {
            let is_between = |byte: &&u8| **byte == b',' || byte.is_ascii_whitespace();
            self.consumed += self.buffer[self.consumed..].iter().take_while(is_between).count();
            let unread = &self.buffer[self.consumed..];
            if unread.starts_with(b"]") {
                return Ok(None);
            }
            let mut items = serde_json::Deserializer::from_slice(unread).into_iter();
            if let Some(Ok(raw)) = items.next() {
                self.consumed += items.byte_offset();
                return Ok(Some(raw));
            }
            self.fill().await?;
        }
    }

    /// It comes before the items for built-in kinds, and after them for custom ones.
    pub async fn metadata(&mut self) -> std::io::Result<ListMeta> {
        #[derive(serde::Deserialize)]
        struct Envelope {
            metadata: ListMeta,
        }
        self.head.extend(&self.buffer[self.consumed..]);
        self.body.read_to_end(&mut self.head).await?;
        Ok(serde_json::from_slice::<Envelope>(&self.head)?.metadata)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: String) -> std::io::Result<(Vec<String>, ListMeta)> {
        let items = async {
            let (mut page, mut items) = (Page::open(Box::pin(futures::io::Cursor::new(text))).await?, Vec::new());
            while let Some(raw) = page.next().await? {
                items.push(raw.json().to_owned());
            }
            Ok((items, page.metadata().await?))
        };
        futures::FutureExt::now_or_never(items).unwrap()
    }

    #[test]
    fn items_of_any_size_come_whole_and_a_list_that_breaks_off_is_an_error() {
        let mut random = fastrand::Rng::with_seed(5);
        let item = |_| format!(r#"{{"items":[1.5],"text":"{}"}}"#, r#"é]\","#.repeat(random.usize(..CHUNK / 2)));
        let items: Vec<String> = (0..20).map(item).collect();
        let list = format!(r#"{{"items": [{} ], "metadata": {{"resourceVersion": "7"}}}}"#, items.join(",\n"));
        let (found, meta) = read(list.clone()).unwrap();
        assert_eq!((found, meta.resource_version.as_deref()), (items, Some("7")));
        for end in [0, 11, list.find(",\n").unwrap(), list.len() - 1] {
            assert!(read(list[..end].to_owned()).is_err(), "cut at {end}");
        }
    }
}
