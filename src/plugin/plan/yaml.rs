//! YAML or JSON as plain values that remember their lines.

use std::{collections::BTreeMap, fmt, io::Read};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;
use serde_saphyr::Spanned;

pub type Located = Spanned<Tree>;

pub enum Tree {
    Scalar(Value),
    List(Vec<Located>),
    Map(BTreeMap<String, Located>),
}

pub fn documents(mut input: impl Read) -> Result<Vec<Located>, serde_saphyr::Error> {
    // The parser's excerpt is left out, because it would put the file's own bytes on the terminal.
    serde_saphyr::read_with_options(&mut input, serde_saphyr::options! { with_snippet: false }).collect()
}

impl Tree {
    pub fn field(&self, name: &str) -> Option<&Located> {
        match self {
            Self::Map(fields) => fields.get(name),
            Self::List(items) => items.get(name.parse::<usize>().ok()?),
            Self::Scalar(_) => None,
        }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        match &self.field(name)?.value {
            Self::Scalar(value) => value.as_str(),
            _ => None,
        }
    }

    pub fn to_json(&self) -> Value {
        match self {
            Self::Scalar(value) => value.clone(),
            Self::List(items) => items.iter().map(|item| item.value.to_json()).collect(),
            Self::Map(fields) => fields.iter().map(|(name, field)| (name.clone(), field.value.to_json())).collect(),
        }
    }
}

/// As much of a path such as `spec.conditions[0].type` as exists. A key may have dots in it.
pub fn nearest<'a>(root: &'a Located, path: &str) -> &'a Located {
    let path = path.trim_start_matches(['.', '[', ']', '"']);
    let ends = path.match_indices(['.', '[', ']', '"']).map(|(end, _)| end).chain([path.len()]);
    let mut rules = ends
        .filter_map(|end| path.split_at_checked(end))
        .filter_map(|(key, rest)| Some((root.value.field(key)?, rest)));
    rules.next_back().map_or(root, |(child, rest)| nearest(child, rest))
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TreeVisitor)
    }
}

struct TreeVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),*) => {
        $(fn $method<E>(self, value: $type) -> Result<Tree, E> {
            Ok(Tree::Scalar(value.into()))
        })*
    };
}

impl<'de> Visitor<'de> for TreeVisitor {
    type Value = Tree;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Tree, E> {
        Ok(Tree::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Tree, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Tree::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Tree, A::Error> {
        std::iter::from_fn(|| fields.next_entry().transpose()).collect::<Result<_, _>>().map(Tree::Map)
    }
}
