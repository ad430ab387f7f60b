//! What one turn of a node sends, and what has come of that so far.
//!
//! Most attempts are one patch. One that is refused for what it holds is sent again one taint at a time, so that one rule
//! cannot block another.

use std::{collections::VecDeque, sync::Arc, time::Instant};

use crate::{
    fleet::{Effect, Refusal},
    policy::{node::Node, plan::change::TaintChange, requirements::sources::SourceId, rule::RuleSet, text::Text},
};

pub struct Attempt {
    /// The node as the plan saw it, or as the last patch left it.
    pub node: Node,
    pub rules: Arc<RuleSet>,
    pub began: Instant,
    /// The UIDs of the rules that have a share in the attempt.
    pub sharers: Vec<Text>,
    /// The changes in the patch that is on its way, or in the first one while the sources are read.
    pub(super) sent: Vec<TaintChange>,
    /// The changes that have yet to be sent, each on its own.
    pub(super) unsent: VecDeque<TaintChange>,
    /// The changes that were refused in an earlier turn, and are left out so that a retry is one request.
    pub(super) left_out: Vec<TaintChange>,
    pub refused: Vec<(TaintChange, Refusal)>,
}

impl Attempt {
    pub(super) fn refuse_what_rests_on(&mut self, source: &SourceId, refusal: &Refusal) {
        let unconfirmed =
            self.sent.extract_if(.., |change| change.sources_to_confirm(&self.rules).any(|own| own == *source));
        self.refused.extend(unconfirmed.map(|change| (change, refusal.clone())));
    }

    pub(super) fn refuse_sent(&mut self, refusal: &Refusal) {
        self.refused.extend(self.sent.drain(..).map(|change| (change, refusal.clone())));
    }

    /// The next patch, if anything is left to send.
    pub(super) fn next_patch(&mut self) -> Option<Effect> {
        if self.sent.is_empty() {
            self.sent.push(self.unsent.pop_front()?);
        }
        // The condition goes first, so that a node is never in service while it says that it has timed out.
        if let Some(position) = self.sent.iter().position(|change| change.removes_condition) {
            let alone = vec![self.sent.remove(position)];
            self.unsent.extend(std::mem::replace(&mut self.sent, alone));
        }
        Some(Effect::PatchNode { node: self.node.clone().into(), changes: self.sent.clone() })
    }

    /// The UIDs of the rules whose change was never sent.
    pub fn untried(&self) -> impl Iterator<Item = &Text> {
        self.unsent.iter().chain(&self.left_out).flat_map(|change| &change.rules).map(|rule| &rule.uid)
    }
}
