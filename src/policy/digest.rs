//! A short stand-in for a text, where all that matters is whether two texts are the same.

use std::{fmt, hash::Hasher, num::NonZeroU64, str::FromStr};

use fnv::FnvHasher;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// The 64-bit FNV-1a hash, written as 16 hexadecimal digits. Digests are stored, so the formula must stay as it is.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Digest(NonZeroU64);

impl Digest {
    pub fn of(text: &str) -> Self {
        let mut hasher = FnvHasher::default();
        hasher.write(text.as_bytes());
        Self(NonZeroU64::new(hasher.finish()).unwrap_or(NonZeroU64::MIN))
    }

    /// This is `None` for the empty text.
    pub fn unless_empty(text: &str) -> Option<Self> {
        (!text.is_empty()).then(|| Self::of(text))
    }
}

impl FromStr for Digest {
    type Err = &'static str;

    fn from_str(digits: &str) -> Result<Self, Self::Err> {
        u64::from_str_radix(digits, 16).ok().and_then(NonZeroU64::new).map(Self).ok_or("it is no digest")
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_formula_is_fixed() {
        assert_eq!(Digest::of("foobar").to_string(), "85944171f73967e8");
        assert_eq!("85944171f73967e8".parse(), Ok(Digest::of("foobar")));
    }
}
