//! Streams the items of documents one at a time, so that a long list is not held in memory.
//! The exception is a list that names its items' kind only after them.

use std::cell::Cell;
use std::fmt;
use std::io::Read;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

pub enum Piece {
    /// A member of a list. `list_kind` is such as `PodList`, whose items may have no kind of their own.
    Item { value: Value, line: usize, list_kind: Option<String> },
    /// A document that is no list.
    Whole { value: Value, line: usize },
    /// A list's other fields, after its items.
    ListEnd(Value),
}

/// Takes a document's top-level fields as a parser meets them.
pub(super) struct Document<'a> {
    sink: &'a mut dyn FnMut(Piece),
    fields: Map<String, Value>,
    is_list: bool,
    /// Objects without a kind, as JSON. YAML with sorted keys gives the list's kind only after them.
    held: Vec<(String, usize)>,
    /// Of its first field.
    line: usize,
}

impl<'a> Document<'a> {
    pub fn new(sink: &'a mut dyn FnMut(Piece)) -> Self {
        Self { sink, fields: Map::new(), is_list: false, held: Vec::new(), line: 0 }
    }

    /// A document that is a bare array.
    pub fn array(sink: &'a mut dyn FnMut(Piece)) -> Self {
        Self { is_list: true, ..Self::new(sink) }
    }

    /// Returns whether the key's value is the list's items.
    pub fn begin_field(&mut self, key: &str, line: usize) -> bool {
        // Outputs that were appended to one file with no `---` read as one mapping whose keys start over.
        let starts_over = match key {
            "apiVersion" | "kind" => self.fields.contains_key(key) && (self.is_list || self.kind().is_some()),
            _ => key == "items" && self.is_list,
        };
        if starts_over {
            self.end();
        }
        if self.fields.is_empty() {
            self.line = line;
        }
        // ARM's lists are under `value`, which in a PriorityClass is a number. Prices are under `Items`.
        let is_items = key.eq_ignore_ascii_case("items")
            || (key == "value" && self.fields.keys().all(|earlier| earlier == "nextLink"));
        self.is_list |= is_items;
        is_items
    }

    pub fn fields(&mut self) -> &mut Map<String, Value> {
        &mut self.fields
    }

    pub fn item(&mut self, value: Value, line: usize) {
        match self.kind() {
            None if value.get("kind").is_none() && value.get("metadata").is_some() => {
                self.held.push((value.to_string(), line))
            }
            list_kind => (self.sink)(Piece::Item { value, line, list_kind }),
        }
    }

    pub fn end(&mut self) {
        let list_kind = self.kind();
        for (value, line) in
            self.held.drain(..).filter_map(|(json, line)| Some((serde_json::from_str(&json).ok()?, line)))
        {
            (self.sink)(Piece::Item { value, line, list_kind: list_kind.clone() });
        }
        let fields = std::mem::take(&mut self.fields).into();
        (self.sink)(if std::mem::take(&mut self.is_list) {
            Piece::ListEnd(fields)
        } else {
            Piece::Whole { value: fields, line: self.line }
        });
    }

    fn kind(&self) -> Option<String> {
        self.fields.get("kind").and_then(Value::as_str).map(str::to_owned)
    }
}

/// The line that a JSON reader has come to. The parser takes a byte at a time, so that is its own.
pub type Line = Cell<usize>;

pub struct CountingLines<'a, R>(pub R, pub &'a Line);

impl<R: Read> Read for CountingLines<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.update(|line| line + buffer[..length].iter().filter(|byte| **byte == b'\n').count());
        Ok(length)
    }
}

struct Item<'a>(&'a Line);

impl<'de> DeserializeSeed<'de> for Item<'_> {
    type Value = (usize, Value);
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        Ok((self.0.get(), serde::Deserialize::deserialize(deserializer)?))
    }
}

struct Items<'d, 'a>(&'d mut Document<'a>, &'d Line);

impl<'de> DeserializeSeed<'de> for Items<'_, '_> {
    type Value = ();
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Items<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some((line, value)) = items.next_element_seed(Item(self.1))? {
            self.0.item(value, line);
        }
        Ok(())
    }
}

struct JsonDocument<'a>(&'a mut dyn FnMut(Piece), &'a Line);

impl<'de> Visitor<'de> for JsonDocument<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Kubernetes objects or Azure's JSON")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<(), A::Error> {
        let mut document = Document::array(self.0);
        Items(&mut document, self.1).visit_seq(items)?;
        document.end();
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (mut document, line) = (Document::new(self.0), self.1.get());
        while let Some(key) = map.next_key::<String>()? {
            if document.begin_field(&key, line) {
                map.next_value_seed(Items(&mut document, self.1))?;
            } else {
                document.fields.insert(key, map.next_value()?);
            }
        }
        document.end();
        Ok(())
    }
}

/// Reads one or more JSON values, from a reader that has a buffer.
pub fn read_json(reader: impl Read, line: &Line, sink: &mut dyn FnMut(Piece)) -> serde_json::Result<()> {
    let mut json = serde_json::Deserializer::from_reader(reader);
    while json.end().is_err() {
        json.deserialize_any(JsonDocument(sink, line))?;
    }
    Ok(())
}
