//! Interned names. A large cluster repeats the same few thousand labels, so each is stored once.

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};
use std::sync::LazyLock;
use std::{fmt, ops::Deref};

use internment::ArcIntern;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::text;

/// The longest legal label key: a 253-character prefix, a slash and 63 more.
const LONGEST: usize = 317;

/// A short identifier from the cluster: bounded, free of control characters, and cheap to clone and compare.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(ArcIntern<String>);

// Most fields of most objects are empty, and interning takes a lock.
impl Default for Name {
    fn default() -> Self {
        static EMPTY: LazyLock<Name> = LazyLock::new(|| Name(ArcIntern::default()));
        EMPTY.clone()
    }
}

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The same for equal names, for as long as one of them lives. It is quicker to hash than the text.
    pub fn address(&self) -> usize {
        std::ptr::from_ref::<String>(&self.0).addr()
    }

    pub fn non_empty(&self) -> Option<&Name> {
        (!self.is_empty()).then_some(self)
    }
}

impl From<&str> for Name {
    fn from(raw: &str) -> Self {
        if raw.len() <= LONGEST && raw.bytes().all(|byte| byte.is_ascii_graphic()) {
            Self(ArcIntern::from_ref(raw))
        } else {
            Self(ArcIntern::new(text::one_line(raw, LONGEST)))
        }
    }
}

impl From<String> for Name {
    fn from(raw: String) -> Self {
        raw.as_str().into()
    }
}

impl Deref for Name {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        self
    }
}

// By content, not by address, so that maps can be searched with a `&str`.
impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl PartialEq<str> for Name {
    fn eq(&self, other: &str) -> bool {
        self.as_str() == other
    }
}

impl PartialEq<&str> for Name {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Scalar(|text| Ok(Name::from(text))))
    }
}

/// Reads any scalar as its text, because people leave numbers and booleans unquoted in YAML.
pub struct Scalar<T>(pub fn(&str) -> Result<T, String>);

impl<T> de::Visitor<'_> for Scalar<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }
    fn visit_str<E: de::Error>(self, value: &str) -> Result<T, E> {
        self.0(value).map_err(E::custom)
    }
    fn visit_bool<E: de::Error>(self, value: bool) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }
    fn visit_i64<E: de::Error>(self, value: i64) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }
    fn visit_u64<E: de::Error>(self, value: u64) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }
    fn visit_f64<E: de::Error>(self, value: f64) -> Result<T, E> {
        self.visit_str(&format!("{value:?}"))
    }
}

/// What a controller or Azure said: bounded, on one line, and shared between the pods that were told the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Message(ArcIntern<String>);

impl From<&str> for Message {
    fn from(raw: &str) -> Self {
        Self(ArcIntern::new(text::one_line(raw, 2400)))
    }
}

impl Deref for Message {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Message {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Scalar(|text| Ok(Message::from(text))))
    }
}
