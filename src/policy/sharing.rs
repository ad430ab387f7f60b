//! What becomes of one taint on one node, once everyone with a say in it has been heard.

use std::time::Duration;

use super::{
    World,
    memory::Memory,
    node::{Node, TaintId},
    record::{Began, Record},
    requirement::sooner,
    rule::Rule,
    stance::{Ground, Stance, judge},
    text::Text,
};
use crate::api::syntax;

/// A rule, or the record that a vanished rule left behind.
pub struct Party<'a> {
    pub uid: &'a Text,
    pub name: &'a Text,
    pub rule: Option<&'a Rule>,
    pub record: Option<&'a Record>,
    /// Upstream put the taint here for this rule, and left no record.
    pub inherited: bool,
    pub stance: Stance,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    Add,
    Remove,
}

pub struct Outcome<'a> {
    pub parties: Vec<Party<'a>>,
    pub edit: Option<Edit>,
    pub wake_in: Option<Duration>,
}

impl Party<'_> {
    /// Whether its record is on the node after the write.
    pub fn will_hold(&self) -> bool {
        match self.stance {
            Stance::Hold(_) | Stance::Keep => true,
            Stance::Frozen | Stance::Undecided | Stance::Linger => self.record.is_some() || self.inherited,
            Stance::Unrelated | Stance::Spare(_) | Stance::Release(_) => false,
        }
    }
}

impl Outcome<'_> {
    pub fn stance_of(&self, rule: &Rule) -> Stance {
        self.parties.iter().find(|party| *party.uid == rule.uid).map_or(Stance::Unrelated, |party| party.stance)
    }
}

/// The taint in which a rule has a say on this node. For an invalid rule only its record can tell.
pub fn taint_of<'a>(rule: &'a Rule, node: &'a Node) -> Option<&'a TaintId> {
    rule.valid().map(|terms| &terms.taint).or_else(|| node.record(&rule.uid).map(|record| &record.taint))
}

pub fn decide<'a>(taint: &TaintId, node: &'a Node, memory: &Memory, world: &World<'a>) -> Outcome<'a> {
    let present = node.has_taint(taint);
    let (mut parties, mut wake_in) = hear(taint, node, memory, present, world);
    let adding = !present && parties.iter().any(|party| matches!(party.stance, Stance::Hold(_)));
    if adding {
        // The others must answer to the taint that is about to be there, or the next plan would not be empty.
        let (with_taint, then_wake_in) = hear(taint, node, memory, true, world);
        wake_in = sooner(wake_in, then_wake_in);
        for (party, then) in parties.iter_mut().zip(with_taint) {
            if matches!(party.stance, Stance::Spare(_)) {
                party.stance = then.stance;
            }
        }
    }
    if !parties.iter().any(Party::will_hold) {
        // A taint that stays only on a rule's account needs its record meanwhile, or a relabelling would strand it.
        let is_let_go = present && parties.iter().any(|party| matches!(party.stance, Stance::Release(_)));
        let takes_over = |stance| stance == Stance::Linger || (stance == Stance::Undecided && is_let_go);
        for party in parties.iter_mut().filter(|party| takes_over(party.stance)) {
            party.stance = Stance::Hold(Began::Adopted);
        }
    }
    let stays = |party: &Party| party.will_hold() || matches!(party.stance, Stance::Undecided | Stance::Linger);
    // A node can forge a record, so outside the managed prefixes a record alone lifts nothing.
    let lifts = |party: &Party| {
        matches!(party.stance, Stance::Release(_))
            && (syntax::is_managed_key(&taint.key) || party.rule.is_some_and(|rule| rule.selects(node)))
    };
    let removing = present && !parties.iter().any(stays) && parties.iter().any(lifts);
    Outcome { parties, edit: adding.then_some(Edit::Add).or(removing.then_some(Edit::Remove)), wake_in }
}

fn hear<'a>(
    taint: &TaintId,
    node: &'a Node,
    memory: &Memory,
    tainted: bool,
    world: &World<'a>,
) -> (Vec<Party<'a>>, Option<Duration>) {
    let mut parties = Vec::new();
    let mut wake_in = None;
    for rule in world.rules.iter().filter(|rule| taint_of(rule, node) == Some(taint)) {
        let judgement = judge(rule, node, memory, tainted, world);
        wake_in = sooner(wake_in, judgement.wake_in);
        parties.push(Party {
            uid: &rule.uid,
            name: &rule.name,
            rule: Some(rule),
            record: rule.record_on(node),
            inherited: memory.inherited_from(rule).is_some() && node.has_taint(taint),
            stance: judgement.stance,
        });
    }
    for (uid, record) in &node.records {
        if let Some(record) = record.as_ref().filter(|r| r.taint == *taint && world.rules.by_uid(uid).is_none()) {
            let stance = Stance::Release(Ground::Deleted);
            parties.push(Party { uid, name: &record.rule, rule: None, record: Some(record), inherited: false, stance });
        }
    }
    (parties, wake_in)
}
