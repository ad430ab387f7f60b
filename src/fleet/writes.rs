//! One node's write, from its plan to the last answer about it. What follows from that is in [`super::outcomes`].
//!
//! Most writes are one patch. After a conflict or a lost answer the node is read again, to see where things stand. A
//! patch that is refused for what it holds is sent again one taint at a time, so that one rule cannot block another.
//! A change that only the passing of time has called for is first checked against a fresh read of its sources.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Effect, Fleet, Refusal, Report, Timer, contact::Contact, contests, observe::Versions};
use crate::policy::{
    node::Node,
    plan::{
        change::{RuleChange, TaintChange},
        plan,
    },
    requirements::sources::{SourceId, State},
    rule::{Rule, RuleSet},
    text::Text,
};

/// The wait after a 429 that has no `Retry-After`.
const DEFAULT_PAUSE: Duration = Duration::from_secs(1);

pub struct Write {
    /// The node as the plan saw it, or as this write's last patch left it.
    pub node: Node,
    rules: Arc<RuleSet>,
    pub began: Instant,
    /// The UIDs and names of the rules that have a share in the write.
    pub sharers: Vec<(Text, Text)>,
    /// The changes in the latest patch, or in the first one while the sources are read.
    sent: Vec<TaintChange>,
    /// What that patch was answered with, while the node is read again.
    patch_error: Option<Refusal>,
    /// The changes that have yet to be sent on their own.
    unsent: VecDeque<TaintChange>,
    /// The changes that were refused before, and are left out so that a retry is one request.
    pub left_out: Vec<TaintChange>,
    /// Whether the patch is one of the changes that were refused before. If it passes, the others are sent too.
    is_trial: bool,
    /// Whether the write is there to put lost records back, in place of the plan.
    pub began_with_repair: bool,
    has_sent_repair: bool,
    pub refused: Vec<(RuleChange, Refusal)>,
}

impl Write {
    pub fn is_for(&self, node: &Node) -> bool {
        self.node.uid == node.uid
    }

    pub fn concerns(&self, rule: &Rule) -> bool {
        self.sharers.iter().any(|(uid, _)| *uid == rule.uid)
    }

    fn refuse_sent(&mut self, refusal: &Refusal) {
        let changes = self.sent.drain(..).flat_map(|change| change.rules);
        self.refused.extend(changes.map(|change| (change, refusal.clone())));
    }
}

/// Whether `after` lacks a taint, record or marker that `changes` would have left on the node.
fn has_lost_more(before: &Node, changes: &[TaintChange], after: &Node) -> bool {
    let mut expected = before.clone();
    changes.iter().for_each(|change| change.apply_to(&mut expected));
    expected
        .taints
        .iter()
        .any(|taint| !after.taints.iter().any(|kept| kept.key == taint.key && kept.effect == taint.effect))
        || expected.records.iter().any(|(uid, _)| !after.has_record_annotation(uid))
        || expected.markers.iter().any(|marker| !after.markers.contains(marker))
}

/// The sources that must be read afresh before the change is written.
fn sources_to_check<'a>(change: &'a TaintChange, rules: &'a RuleSet) -> impl Iterator<Item = SourceId> {
    let waited = change.rules.iter().filter(|rule| rule.rests_on_wait);
    waited.filter_map(|rule| rules.by_uid(&rule.uid)?.valid()).flat_map(|spec| spec.sources())
}

impl Fleet {
    /// Plans for a node that has just left the queue, and begins its write if it needs one.
    pub(super) fn evaluate(&mut self, name: &Text) {
        let repair = self.repair_for(name);
        let began_with_repair = repair.is_some();
        let planned = repair.map_or_else(|| self.plan_without_contested(name), |repair| vec![repair]);
        let Some(entry) = self.nodes.get(name).filter(|_| !planned.is_empty()) else {
            return self.conclude_without_write(name);
        };

        let sharers =
            planned.iter().flat_map(|change| &change.rules).map(|rule| (rule.uid.clone(), rule.name.clone())).collect();
        let sources = BTreeSet::from_iter(planned.iter().flat_map(|change| sources_to_check(change, &self.view.rules)));
        let (mut left_out, mut changes): (Vec<_>, Vec<_>) =
            planned.into_iter().partition(|change| self.work.retries.was_refused(name, change));
        let is_trial = changes.is_empty();
        if is_trial {
            // The refused changes take turns, so that one which is allowed again is found.
            changes.push(left_out.remove(self.work.retries.failed_in_a_row(name) as usize % left_out.len()));
        }
        let write = Write {
            node: entry.node.clone(),
            rules: self.view.rules.clone(),
            began: self.now.instant,
            sharers,
            sent: changes.clone(),
            patch_error: None,
            unsent: VecDeque::new(),
            left_out,
            is_trial,
            began_with_repair,
            has_sent_repair: began_with_repair,
            refused: Vec::new(),
        };
        self.work.writes.insert(name.clone(), write);
        self.work.pace.note_write(self.settings.wave, self.now.instant);
        if sources.is_empty() {
            self.send(name, changes);
        } else {
            self.effects.push(Effect::ReadSources { name: name.clone(), sources });
        }
    }

    /// Sends the changes that the fresh read bears out. It is not taken in, because the watch would then roll it back.
    pub(super) fn sources_read(&mut self, name: &Text, states: &[(SourceId, State)]) {
        let Some(write) = self.work.writes.get_mut(name) else { return };
        // If the watch has brought news meanwhile, it may agree with the read, and the plan be out of date all the same.
        let has_news = self.nodes.get(name).is_none_or(|entry| entry.changed_at > write.began);
        for (source, read) in states {
            if has_news || !self.view.sources.get(source).is_some_and(|watched| watched.agrees_on(read, name)) {
                let rests_on_it =
                    |change: &mut TaintChange| sources_to_check(change, &write.rules).any(|own| own == *source);
                let unconfirmed =
                    write.sent.extract_if(.., rests_on_it).chain(write.left_out.extract_if(.., rests_on_it));
                let refusal = Refusal::unconfirmed(source, read);
                write
                    .refused
                    .extend(unconfirmed.flat_map(|change| change.rules).map(|change| (change, refusal.clone())));
            }
        }
        match std::mem::take(&mut write.sent) {
            confirmed if confirmed.is_empty() => self.conclude(name),
            confirmed => self.send(name, confirmed),
        }
    }

    fn repair_for(&mut self, name: &Text) -> Option<TaintChange> {
        self.work.lost_records.repair(&self.nodes.get(name)?.node)
    }

    pub(super) fn plan_without_contested(&mut self, name: &Text) -> Vec<TaintChange> {
        let Some(entry) = self.nodes.get(name) else { return Vec::new() };
        let mut changes = plan(&entry.node, &entry.memory, &self.view.context(self.now));
        changes.retain(|change| {
            let held_back = self.work.contests.hold_back(&entry.node, change, self.now.instant);
            if held_back == Some(true) {
                self.effects.push(Effect::TellOfContest { node: Box::new(entry.node.clone()), change: change.clone() });
            }
            held_back.is_none()
        });
        changes
    }

    fn send(&mut self, name: &Text, changes: Vec<TaintChange>) {
        let Some(write) = self.work.writes.get_mut(name) else { return };
        write.sent.clone_from(&changes);
        self.effects.push(Effect::PatchNode { node: Box::new(write.node.clone()), changes });
    }

    pub(super) fn patched(&mut self, name: &Text, result: Result<Node, Refusal>) {
        match &result {
            Ok(_) => self.write_landed(),
            Err(refusal) if refusal.stops_any_write => self.update_contact(Contact::write_failed),
            Err(_) => {}
        }
        let Some(write) = self.work.writes.get_mut(name) else { return };
        match result {
            Ok(written) => {
                let before = std::mem::replace(&mut write.node, written.clone());
                self.compare(before, &written, &Refusal::undone());
                self.node_returned(written, Versions::Consecutive);
            }
            Err(refusal) if refusal.calls_for_read() => {
                let (version, leaves_doubt) = (write.node.version, refusal.leaves_doubt);
                write.patch_error = Some(refusal);
                if leaves_doubt {
                    self.doubt_write(name, version);
                }
                return self.effects.push(Effect::GetNode(name.clone()));
            }
            Err(refusal) if refusal.is_about_content && write.sent.len() > 1 => {
                write.unsent.extend(write.sent.drain(..))
            }
            Err(refusal) => write.refuse_sent(&refusal),
        }
        self.go_on(name);
    }

    pub(super) fn fetched(&mut self, name: &Text, result: Result<Option<Node>, Refusal>) {
        let Some(write) = self.work.writes.get_mut(name) else { return };
        let Some(patch_error) = write.patch_error.take() else { return };
        let before = write.node.clone();
        match result {
            Ok(Some(node)) => {
                if node.version < before.version && self.view.contact.is_watching() {
                    // Only a restore of etcd takes a version back, so nothing that is known can be trusted.
                    self.effects.push(Effect::WatchAfresh);
                }
                if patch_error.leaves_doubt {
                    self.compare(before, &node, &patch_error);
                } else {
                    write.refuse_sent(&patch_error);
                }
                self.node_returned(node, Versions::MayBeSkipped);
            }
            Ok(None) => {
                (write.unsent, write.left_out) = Default::default();
                self.node_gone(&before);
            }
            Err(_) => write.refuse_sent(&patch_error),
        }
        self.go_on(name);
    }

    /// Counts a change as written only if the node shows it. The others are refused with `refusal`.
    fn compare(&mut self, before: Node, after: &Node, refusal: &Refusal) {
        let Some(write) = self.work.writes.get_mut(&before.name) else { return };
        if after.uid != before.uid || !self.nodes.has(after) {
            return write.refuse_sent(refusal);
        }
        let changes: Vec<_> = write.sent.extract_if(.., |change| change.is_applied_to(after)).collect();
        if has_lost_more(&before, &changes, after) {
            // The plan had counted on what is gone, so the node needs a new one.
            let landed = changes.iter().flat_map(|change| change.rules.clone());
            write.refused.extend(landed.map(|change| (change, Refusal::lost_more())));
        }
        // A node that is back from a backup may lack a record too, but this write did not lose it.
        if after.version > before.version {
            write.sent.iter().for_each(|change| self.work.lost_records.note_undone(&before, change));
        }
        write.refuse_sent(refusal);
        for change in &changes {
            if self.work.contests.note_written(&before, change, self.now.instant, self.jitter.u64(..)) {
                self.deadlines.set(Timer::ContestOver(before.name.clone()), Some(self.now.instant + contests::QUIET));
            }
        }
        if !changes.is_empty() {
            let rules = write.rules.clone();
            let came_last = self.take_last_requirements(&before, &changes);
            self.report(Report::Written { before: Box::new(before), changes, rules, came_last });
        }
    }

    fn go_on(&mut self, name: &Text) {
        let repair = self.repair_for(name);
        let Some(write) = self.work.writes.get_mut(name) else { return };
        if let Some(repair) = repair.filter(|_| !std::mem::replace(&mut write.has_sent_repair, true)) {
            self.send(name, vec![repair]);
        } else if let Some(change) = write.unsent.pop_front() {
            self.send(name, vec![change]);
        } else if write.is_trial && write.refused.is_empty() && !write.left_out.is_empty() {
            let others = std::mem::take(&mut write.left_out);
            self.send(name, others);
        } else if let Some((_, throttled)) = write.refused.iter().find(|(_, refusal)| refusal.is_throttling()) {
            // The write keeps its worker through the pause, which is what slows the whole wave down.
            let until = self.now.instant + throttled.retry_after.unwrap_or(DEFAULT_PAUSE);
            self.deadlines.set(Timer::Pause(name.clone()), Some(until));
        } else {
            self.conclude(name);
        }
    }
}
