//! A node's UID or boot ID. Every node has its own, so the usual kind is kept in a third of the memory that text would take.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use uuid::Uuid;

use crate::policy::text::{Text, shorten};

/// A node can report a boot ID of any length.
const MOST_BYTES: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Id {
    Uuid(Uuid),
    Other(Text),
}

impl Id {
    /// This is `None` for the empty text, which is what a node reports if it has no boot ID.
    pub fn parse(text: &str) -> Option<Self> {
        (!text.is_empty()).then(|| text.into())
    }
}

impl From<&str> for Id {
    fn from(text: &str) -> Self {
        Uuid::try_parse(text).map_or_else(|_| Self::Other(shorten(text, MOST_BYTES).as_str().into()), Self::Uuid)
    }
}

impl Default for Id {
    fn default() -> Self {
        Self::Uuid(Uuid::nil())
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Uuid(id) => id.fmt(f),
            Self::Other(text) => text.fmt(f),
        }
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|text| text.as_str().into())
    }
}
