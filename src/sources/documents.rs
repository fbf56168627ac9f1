//! Streams the items of YAML and JSON documents one at a time, so that a long list is not held in memory.
//! The exception is a list that names its items' kind only after them.

use std::cell::RefCell;
use std::fmt;
use std::io::{BufRead, Read};
use std::sync::mpsc::{SyncSender, sync_channel};

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// Nothing that Kubernetes or Azure prints nests half as deep.
const MOST_DEPTH: usize = 100;

pub enum Piece {
    /// A member of a list. `list_kind` is such as `PodList`, whose items may have no kind of their own.
    Item { value: Value, list_kind: Option<String> },
    /// A document that is no list.
    Whole(Value),
    /// A list's other fields, after its items.
    ListEnd(Value),
}

struct Document<'a>(&'a mut dyn FnMut(Piece));

struct Items<'a> {
    sink: &'a mut dyn FnMut(Piece),
    list_kind: Option<String>,
    /// Objects without a kind, as JSON. YAML with sorted keys gives the list's kind only after them.
    held: Option<&'a mut Vec<String>>,
}

impl<'de> DeserializeSeed<'de> for Items<'_> {
    type Value = ();
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Items<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(value) = items.next_element::<Value>()? {
            let is_kindless =
                self.list_kind.is_none() && value.get("kind").is_none() && value.get("metadata").is_some();
            match &mut self.held {
                Some(held) if is_kindless => held.push(value.to_string()),
                _ => (self.sink)(Piece::Item { value, list_kind: self.list_kind.clone() }),
            }
        }
        Ok(())
    }
}

impl<'de> Visitor<'de> for Document<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Kubernetes objects or Azure's JSON")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E: de::Error>(self, _: &str) -> Result<(), E> {
        Err(E::custom("this is plain text, not the output of -o yaml or -o json"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<(), A::Error> {
        Items { sink: self.0, list_kind: None, held: None }.visit_seq(items)?;
        self.0(Piece::ListEnd(Value::Null));
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (mut fields, mut is_list, mut held) = (Map::new(), false, Vec::new());
        let kind_in = |fields: &Map<String, Value>| fields.get("kind").and_then(Value::as_str).map(str::to_owned);
        while let Some(key) = map.next_key::<String>()? {
            // ARM's lists are under `value`, which in a PriorityClass is a number.
            let is_azures = key == "value" && fields.keys().all(|earlier| earlier == "nextLink");
            if key == "items" || is_azures {
                is_list = true;
                map.next_value_seed(Items { sink: self.0, list_kind: kind_in(&fields), held: Some(&mut held) })?;
            } else {
                fields.insert(key, map.next_value()?);
            }
        }
        for json in held {
            let value = serde_json::from_str(&json).map_err(de::Error::custom)?;
            self.0(Piece::Item { value, list_kind: kind_in(&fields) });
        }
        self.0(if is_list { Piece::ListEnd(fields.into()) } else { Piece::Whole(fields.into()) });
        Ok(())
    }
}

/// Reads one or more JSON values.
pub fn read_json(reader: impl BufRead, sink: &mut dyn FnMut(Piece)) -> Result<(), String> {
    let mut json = serde_json::Deserializer::from_reader(reader);
    while json.end().is_err() {
        json.deserialize_any(Document(sink)).map_err(|error| error.to_string())?;
    }
    Ok(())
}

thread_local! {
    /// The YAML library reads a stream of documents only into a type, which leaves no other way to hand it a sink.
    static YAML_SINK: RefCell<Option<SyncSender<Piece>>> = const { RefCell::new(None) };
}

struct YamlDocument;

impl<'de> de::Deserialize<'de> for YamlDocument {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut send = |piece| YAML_SINK.with_borrow(|sink| drop(sink.as_ref().map(|sink| sink.send(piece))));
        deserializer.deserialize_any(Document(&mut send)).map(|()| Self)
    }
}

pub fn read_yaml(mut reader: impl Read + Send, sink: &mut dyn FnMut(Piece)) -> Result<(), String> {
    let (sender, pieces) = sync_channel(16);
    let parse = move || {
        YAML_SINK.set(Some(sender));
        // The file's size is limited by the caller. What aliases may expand to is limited here.
        let options = serde_saphyr::options! {
            strict_booleans: true,
            with_snippet: false,
            alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 200_000 },
            budget: serde_saphyr::budget! {
                max_reader_input_bytes: None,
                max_events: usize::MAX,
                max_nodes: usize::MAX,
                max_documents: usize::MAX,
                max_total_scalar_bytes: usize::MAX,
                max_total_comment_bytes: usize::MAX,
                max_depth: MOST_DEPTH,
            },
        };
        let documents = serde_saphyr::read_with_options::<_, YamlDocument>(&mut reader, options);
        let outcome =
            documents.into_iter().try_for_each(|document| document.map(drop).map_err(|error| error.to_string()));
        YAML_SINK.set(None);
        outcome
    };
    std::thread::scope(|scope| {
        let parser = scope.spawn(parse);
        pieces.into_iter().for_each(sink);
        parser.join().unwrap_or_else(|_| Err("the YAML parser failed".to_owned()))
    })
}
