//! What would keep nodes from being tested, found by running the request on a copy of the fleet.

use std::collections::BTreeMap;

use serde::Serialize;

use super::testers;
use crate::{
    plugin::layout::{CAUTION, PLAIN, Page, some_of},
    policy::{
        digest::Digest,
        plan::{
            Context,
            decision::{Decision, SkipReason},
            plan_for,
        },
        preview::{self, NodeCopy},
        rule::Rule,
        status::Tally,
        text::{Text, counted},
    },
};

#[derive(Serialize)]
pub struct Caution {
    rule: Text,
    message: String,
    nodes: Vec<Text>,
}

/// `names` must be in order.
pub fn cautions(names: &[Text], request: &str, mut fleet: Vec<NodeCopy>, context: &Context) -> Vec<Caution> {
    let is_chosen = |copy: &NodeCopy| names.binary_search(&copy.node.name).is_ok();
    fleet.iter_mut().filter(|copy| is_chosen(copy)).for_each(|copy| copy.node.recheck = Some(Digest::of(request)));
    preview::run_to_end(&mut fleet, context);
    let (mut found, mut tallies) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
    for copy in fleet.iter().filter(|copy| is_chosen(copy)) {
        for rule in testers(&copy.node, context) {
            let tally =
                tallies.entry(&rule.uid).or_insert_with(|| Tally::of(rule, fleet.iter().map(NodeCopy::state), context));
            if let Some(message) = hindrance(rule, copy, tally, context) {
                found.entry((rule.name.clone(), message)).or_default().push(copy.node.name.clone());
            }
        }
    }
    found.into_iter().map(|((rule, message), nodes)| Caution { rule, message, nodes }).collect()
}

/// Why the rule does not test the node at once, if it does not.
fn hindrance(rule: &Rule, copy @ NodeCopy { node, .. }: &NodeCopy, tally: &Tally, context: &Context) -> Option<String> {
    let limit = || Some(tally.usage(rule, &rule.valid()?.group_of(node))?.limit);
    Some(match plan_for(rule, node, copy.memory(), context).decision {
        Decision::Skip(SkipReason::Budget) => match limit()? {
            0 => "will not be tested, because its disruptionBudget is 0. A cordoned node needs no place in the budget"
                .to_owned(),
            limit => format!(
                "must wait for a place in its disruptionBudget of {limit}. A node that fails keeps its place, and a \
                 cordoned node needs none"
            ),
        },
        Decision::Skip(SkipReason::WouldEvict) => {
            "will not be tested, because its taint is NoExecute, and a check never \
                                                   evicts. Drain each node, and add the rule's taint to it yourself"
                .to_owned()
        }
        Decision::Skip(SkipReason::RemoveOnly) => {
            "will not be tested, because it has removeOnly and never adds its taint".to_owned()
        }
        Decision::Frozen => "will not be tested while it is suspended".to_owned(),
        Decision::Release(reason) => format!("will not be tested while {}", reason.describe()),
        Decision::Skip(_) => {
            "will not be held for the test until its trouble is mended. `kubectl readiness status` names that"
                .to_owned()
        }
        Decision::Hold(_) | Decision::Keep | Decision::AwaitingRelease | Decision::Undecided | Decision::Unrelated => {
            return None;
        }
    })
}

impl Caution {
    pub fn write(&self, page: &mut Page) {
        page.gap();
        page.say(
            CAUTION,
            &format!("Under rule {}, {} {}.", self.rule, counted(self.nodes.len(), "node"), self.message),
        );
        page.item(PLAIN, "  ", &some_of(&self.nodes));
    }
}
