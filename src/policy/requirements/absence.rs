//! That no node at all has what a requirement asks for, which often means that a name is misspelt.

use std::{collections::BTreeSet, fmt};

use crate::policy::text::{Text, nearest};

pub struct Absence {
    /// What no node does, in words that follow "No node".
    pub(super) what: String,
    /// A name that some node does have, and that may be the one which was meant.
    pub(super) nearest: Option<Text>,
    /// Whether the rule says itself that nodes may lack it.
    pub(super) is_expected: bool,
}

impl Absence {
    pub(super) fn of(what: String) -> Self {
        Self { what, nearest: None, is_expected: false }
    }

    pub(super) fn unless_among<'a>(known: impl Iterator<Item = &'a Text>, verb: &str, wanted: &Text) -> Option<Self> {
        let known = BTreeSet::from_iter(known);
        let nearest = nearest(known.iter().copied(), wanted).cloned();
        (!known.contains(wanted)).then(|| Self { nearest, ..Self::of(format!("{verb} {wanted}")) })
    }

    /// If the rule selects no node, it is no news that no node has what the rule's nodes will have.
    pub fn is_worth_a_warning(&self, selects_a_node: bool) -> bool {
        self.nearest.is_some() || (selects_a_node && !self.is_expected)
    }
}

impl fmt::Display for Absence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "No node {}.", self.what)?;
        self.nearest.iter().try_for_each(|nearest| write!(f, " The nearest that some do is {nearest}."))
    }
}
