//! What `explain` says of a node's exemptions.

use serde::Serialize;

use crate::{
    api::syntax,
    plugin::layout::{CAUTION, Page},
    policy::{
        node::{Node, record::EXEMPT_KEY},
        rule::RuleSet,
        text::{Text, nearest, printable, shorten},
    },
};

/// The node can write this annotation, so only this many of its names are shown, each cut to the length of a rule's.
const MOST_SHOWN: usize = 10;
const NAME_BYTES: usize = 253;

/// A name in the node's exemptions that no rule has.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UnknownExemption {
    name: String,
    nearest_rule: Option<Text>,
}

fn names_on(node: &Node) -> impl Iterator<Item = &str> {
    node.exempt_from.iter().flat_map(|list| list.split(',')).map(str::trim)
}

impl UnknownExemption {
    pub fn all_on(node: &Node, rules: &RuleSet) -> Vec<Self> {
        let unknown = names_on(node).filter(|name| !["", "*"].contains(name) && rules.by_name(name).is_none());
        let shown = unknown.take(MOST_SHOWN).map(|name| shorten(&printable(name), NAME_BYTES));
        shown
            .map(|name| Self { nearest_rule: nearest(rules.iter().map(|rule| &rule.name), &name).cloned(), name })
            .collect()
    }

    pub fn write(&self, page: &mut Page) {
        let hint = self.nearest_rule.as_ref().map(|rule| format!(" The nearest rule is {rule}."));
        let problem = format!("Its annotation {EXEMPT_KEY} names {:?}, and no rule has that name.", self.name);
        page.gap();
        page.say(CAUTION, &(problem + &hint.unwrap_or_default()));
    }
}

/// The command that forces the node back into service, keeping the exemptions that it has.
pub fn command(node: &Node, rules: &[&str]) -> String {
    // Only valid names are kept, because the node can write this annotation and the command is pasted into a shell.
    let names: Vec<_> =
        names_on(node).filter(|name| syntax::is_dns_subdomain(name)).chain(rules.iter().copied()).collect();
    format!("kubectl annotate --overwrite node {} {EXEMPT_KEY}={}", node.name, names.join(","))
}
