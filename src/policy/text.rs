//! Interned strings. A fleet repeats the same few label keys, condition types and taints on every node, so each is
//! stored once and costs a node one pointer.

use std::{
    borrow::Borrow,
    cmp::Ordering,
    collections::HashSet,
    fmt,
    hash::{Hash, Hasher},
    ops::Deref,
    sync::{LazyLock, Mutex, PoisonError},
};

use arcstr::ArcStr;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

#[derive(Clone, Eq)]
pub struct Text(ArcStr);

#[derive(Default)]
struct Pool {
    texts: HashSet<Text>,
    sweep_at: usize,
}

static POOL: LazyLock<Mutex<Pool>> = LazyLock::new(Mutex::default);

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = pool.texts.get(text) {
            return known.clone();
        }
        // Sweeping after every quarter of growth keeps replaced nodes from piling up, at a constant amortized cost.
        if pool.texts.len() >= pool.sweep_at {
            pool.texts.retain(|text| ArcStr::strong_count(&text.0) != Some(1));
            pool.sweep_at = pool.texts.len() * 5 / 4 + 256;
        }
        let new = Self(text.into());
        pool.texts.insert(new.clone());
        new
    }
}

impl Default for Text {
    fn default() -> Self {
        "".into()
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Text {
    fn borrow(&self) -> &str {
        self
    }
}

/// Equal texts are one allocation, because the pool forgets only those that nobody holds.
impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        ArcStr::ptr_eq(&self.0, &other.0)
    }
}

impl Hash for Text {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl Ord for Text {
    fn cmp(&self, other: &Self) -> Ordering {
        (**self).cmp(other)
    }
}

impl PartialOrd for Text {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&**self, f)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&**self, f)
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl de::Visitor<'_> for Visitor {
            type Value = Text;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_str<E>(self, text: &str) -> Result<Text, E> {
                Ok(text.into())
            }
        }
        deserializer.deserialize_str(Visitor)
    }
}

/// At most `limit` bytes of `text`, cut between characters and marked where it was cut.
pub fn shorten(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let kept = text.get(..text.floor_char_boundary(limit.saturating_sub(3))).unwrap_or_default();
    format!("{kept}...")
}

/// Puts the text on one line, without the characters that could steer a terminal or reorder what it shows.
pub fn printable(text: &str) -> String {
    let is_hidden = |c: char| {
        c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let words = text.split_whitespace().map(|word| word.replace(is_hidden, ""));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// The name that a misspelt one was most likely meant to be. One that differs in over a third of its letters is another name.
pub fn nearest<'a>(known: impl Iterator<Item = &'a Text>, misspelt: &str) -> Option<&'a Text> {
    let distance = |name: &&Text| strsim::damerau_levenshtein(&name.to_lowercase(), &misspelt.to_lowercase());
    // Unrelated names often have one domain, so that is no likeness.
    let letters = |name: &Text| match (name.split_once('/'), misspelt.split_once('/')) {
        (Some((domain, one)), Some((same, other))) if domain == same => one.len().min(other.len()),
        _ => name.len().min(misspelt.len()),
    };
    known.filter(|name| distance(name) * 3 <= letters(name)).min_by_key(distance)
}

/// A count with its noun, such as "1 node" or "2 nodes".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_held_text_stays_equal_to_itself_across_sweeps_and_dropped_ones_go() {
        let held = Text::from("held through sweeps");
        (0..50_000).for_each(|n| drop(Text::from(format!("passing {n}").as_str())));
        assert_eq!(held, Text::from("held through sweeps"));
        assert!(!POOL.lock().unwrap().texts.contains("passing 0"));
    }

    #[test]
    fn only_a_name_that_is_close_is_suggested() {
        let known = ["cpu", "memory", "nvidia.com/gpu", "example.com/CNIReady"].map(Text::from);
        let suggested = |count: usize, name| nearest(known[..count].iter(), name).map(|name| &**name);
        assert_eq!([suggested(3, "memroy"), suggested(3, "nvida.com/GPU")], [Some("memory"), Some("nvidia.com/gpu")]);
        assert_eq!([suggested(2, "nvidia.com/gpu"), suggested(4, "example.com/AgentReady")], [None; 2]);
        assert_eq!(suggested(4, "example.com/CNIRedy"), Some("example.com/CNIReady"));
    }

    #[test]
    fn shortening_cuts_between_characters() {
        assert_eq!(shorten("ééééé", 8), "éé...");
        assert_eq!(shorten("éééé", 8), "éééé");
    }
}
