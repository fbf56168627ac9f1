//! Builds documents from the YAML parser's events.
//!
//! The serde front ends lose the text of a scalar such as `12e4567`, and cannot bound the bytes that aliases expand to
//! without bounding the size of a list too.

use std::io::BufRead;

use foldhash::HashMap;
use granit_parser::{ErrorKind, Event, InputIoError, Options, ParseResult, Parser, ScalarStyle};
use serde_json::{Map, Number, Value};

use super::documents::{Document, Piece};

/// Nothing that Kubernetes or Azure prints nests half as deep.
const MOST_DEPTH: usize = 100;
/// The bytes of memory that anchors and aliases may copy: these, and more for each character of the file.
const FREE_COPIES: usize = 32 << 20;
const COPIES_PER_CHARACTER: usize = 32;

/// How to read an unquoted scalar that could be more than text, such as `1.10`, `007` or `N`.
#[derive(Clone, Copy, PartialEq)]
pub enum Scalars {
    /// It is a number only if it would be printed the same, so no label loses a digit.
    AsWritten,
    /// As the API server would be sent it.
    AsApplied,
}

pub enum YamlFault {
    Syntax { line: usize },
    SyntaxInList { line: usize },
    AliasesTooLarge { line: usize },
}

pub fn read_yaml(reader: impl BufRead, scalars: Scalars, sink: &mut dyn FnMut(Piece)) -> Result<(), YamlFault> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let events = Parser::new_from_fallible_iter_with_options(characters(reader), options);
    let mut composer = Composer { events, scalars, anchors: HashMap::default(), copied: 0, line: 1, characters: 0 };
    loop {
        match composer.next()? {
            Event::StreamEnd => return Ok(()),
            Event::DocumentStart(..) => composer.document(sink)?,
            _ => {}
        }
    }
}

fn characters(mut reader: impl BufRead) -> impl Iterator<Item = Result<char, ErrorKind>> {
    let (mut line, mut position) = (String::new(), 0);
    std::iter::from_fn(move || {
        if position == line.len() {
            line.clear();
            position = 0;
            if let Err(error) = reader.read_line(&mut line) {
                return Some(Err(ErrorKind::InputIo { error: InputIoError::from_io(error) }));
            }
        }
        let character = line[position..].chars().next()?;
        position += character.len_utf8();
        Some(Ok(character))
    })
}

struct Anchored {
    value: Value,
    bytes: usize,
    height: usize,
}

struct Composer<E> {
    events: E,
    scalars: Scalars,
    anchors: HashMap<usize, Anchored>,
    copied: usize,
    line: usize,
    characters: usize,
}

impl<'t, E: Iterator<Item = ParseResult<'t>>> Composer<E> {
    fn next(&mut self) -> Result<Event<'t>, YamlFault> {
        let parsed = self.events.next().ok_or(self.syntax())?;
        let (event, span) = parsed.map_err(|error| YamlFault::Syntax { line: error.marker().line() })?;
        (self.line, self.characters) = (span.start.line(), span.end.index());
        Ok(event)
    }

    /// The start of the next member of the sequence or mapping that is open.
    fn member(&mut self) -> Result<Option<Event<'t>>, YamlFault> {
        Ok(Some(self.next()?).filter(|event| !matches!(event, Event::SequenceEnd | Event::MappingEnd)))
    }

    fn syntax(&self) -> YamlFault {
        YamlFault::Syntax { line: self.line }
    }

    fn document(&mut self, sink: &mut dyn FnMut(Piece)) -> Result<(), YamlFault> {
        self.anchors.clear();
        match self.next()? {
            Event::SequenceStart(..) => {
                let mut document = Document::array(sink);
                self.items(&mut document)?;
                document.end();
            }
            Event::MappingStart(..) => {
                let mut document = Document::new(sink);
                while let Some(start) = self.member()? {
                    let key = self.key(start)?;
                    match (document.begin_field(&key, self.line), self.next()?) {
                        (true, Event::SequenceStart(_, 0, _)) => self.items(&mut document)?,
                        (true, start) => match self.value(start, 1)? {
                            Value::Array(items) => items.into_iter().for_each(|item| document.item(item, self.line)),
                            Value::Null => {}
                            _ => return Err(self.syntax()),
                        },
                        (false, start) => put(document.fields(), key, self.value(start, 1)?),
                    }
                }
                document.end();
            }
            scalar => self.value(scalar, 0)?.as_null().ok_or(self.syntax())?,
        }
        Ok(())
    }

    fn items(&mut self, document: &mut Document) -> Result<(), YamlFault> {
        let in_list = |fault| match fault {
            YamlFault::Syntax { line } => YamlFault::SyntaxInList { line },
            other => other,
        };
        while let Some(start) = self.member().map_err(in_list)? {
            let line = self.line;
            document.item(self.value(start, 2).map_err(in_list)?, line);
        }
        Ok(())
    }

    fn key(&mut self, start: Event<'t>) -> Result<String, YamlFault> {
        if let Event::Scalar(text, _, 0, _) = start {
            return Ok(text.into_owned());
        }
        match self.value(start, MOST_DEPTH - 1)? {
            Value::String(text) => Ok(text),
            // A template that was not rendered, such as `{{ .Values.name }}`, reads as a mapping with such a key.
            Value::Array(_) | Value::Object(_) => Err(self.syntax()),
            scalar => Ok(scalar.to_string()),
        }
    }

    fn value(&mut self, start: Event<'t>, depth: usize) -> Result<Value, YamlFault> {
        let (anchor, value) = match start {
            _ if depth > MOST_DEPTH => return Err(self.syntax()),
            Event::Alias(anchor) => {
                let fitting = self.anchors.get(&anchor).filter(|anchored| depth + anchored.height <= MOST_DEPTH);
                self.charge(fitting.ok_or(self.syntax())?.bytes)?;
                return Ok(self.anchors[&anchor].value.clone());
            }
            Event::Scalar(text, style, anchor, tag) => {
                let is_text =
                    tag.map_or(style != ScalarStyle::Plain, |tag| matches!(tag.core_suffix(), Some("str") | None));
                let typed = if is_text { None } else { self.scalars.resolve(&text) };
                (anchor, typed.unwrap_or_else(|| text.into_owned().into()))
            }
            Event::SequenceStart(_, anchor, _) => {
                let mut items = Vec::new();
                while let Some(start) = self.member()? {
                    items.push(self.value(start, depth + 1)?);
                }
                (anchor, items.into())
            }
            Event::MappingStart(_, anchor, _) => {
                let mut fields = Map::new();
                while let Some(start) = self.member()? {
                    let (key, start) = (self.key(start)?, self.next()?);
                    put(&mut fields, key, self.value(start, depth + 1)?);
                }
                (anchor, fields.into())
            }
            _ => return Err(self.syntax()),
        };
        if anchor != 0 {
            let (bytes, height) = measure(&value);
            self.charge(bytes)?;
            self.anchors.insert(anchor, Anchored { value: value.clone(), bytes, height });
        }
        Ok(value)
    }

    fn charge(&mut self, bytes: usize) -> Result<(), YamlFault> {
        self.copied += bytes;
        let is_within = self.copied <= FREE_COPIES + COPIES_PER_CHARACTER * self.characters;
        is_within.then_some(()).ok_or(YamlFault::AliasesTooLarge { line: self.line })
    }
}

/// Of a repeated key the last counts, as in kubectl. A merge brings only the keys that are not there yet.
fn put(fields: &mut Map<String, Value>, key: String, value: Value) {
    match value {
        Value::Array(merged) if key == "<<" => merged.into_iter().for_each(|one| put(fields, key.clone(), one)),
        Value::Object(merged) if key == "<<" => merged.into_iter().for_each(|(key, value)| {
            fields.entry(key).or_insert(value);
        }),
        _ => drop(fields.insert(key, value)),
    }
}

/// Roughly the bytes that a copy takes, and how deep it nests.
fn measure(value: &Value) -> (usize, usize) {
    const SLOT: usize = size_of::<Value>();
    let around = |(bytes, height): (usize, usize), (own, below): (usize, usize)| (bytes + own, height.max(below + 1));
    match value {
        Value::String(text) => (SLOT + text.len(), 0),
        Value::Array(items) => items.iter().map(measure).fold((SLOT, 0), around),
        Value::Object(fields) => {
            let keys: usize = fields.keys().map(|key| SLOT + key.len()).sum();
            fields.values().map(measure).fold((16 * SLOT + keys, 0), around)
        }
        _ => (SLOT, 0),
    }
}

impl Scalars {
    /// `None` for text.
    fn resolve(self, plain: &str) -> Option<Value> {
        match plain {
            "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
            "true" | "True" | "TRUE" => Some(true.into()),
            "false" | "False" | "FALSE" => Some(false.into()),
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => (self == Self::AsApplied).then_some(true.into()),
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => (self == Self::AsApplied).then_some(false.into()),
            _ if !plain.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) => None,
            _ if self == Self::AsApplied => applied_number(&plain.replace('_', "")),
            _ => plain.parse::<Number>().ok().filter(|number| number.to_string() == plain).map(Value::from),
        }
    }
}

/// kubectl follows YAML 1.1, and sends a float without a fraction as a whole number.
fn applied_number(digits: &str) -> Option<Value> {
    let prefixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let whole =
        prefixes.iter().find_map(|(prefix, radix)| i64::from_str_radix(digits.strip_prefix(prefix)?, *radix).ok());
    whole.map(Value::from).or_else(|| {
        let number = digits.parse::<f64>().ok().filter(|number| number.is_finite())?;
        Some(if number == (number as i64) as f64 { (number as i64).into() } else { number.into() })
    })
}
