//! The evaluation of one node, from its plan to the last answer about its write.
//!
//! Most writes are one patch. After a conflict or a lost answer the node is read again, to see where things stand. A
//! patch that is refused for what it holds is sent again one taint at a time, so that one rule cannot block another.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Effect, Evaluation, Fleet, Refusal, Report, Timer, queue::Lane};
use crate::policy::{
    node::Node,
    plan::{
        change::{RuleChange, TaintChange},
        decision::time_left,
        plan,
    },
    rule::{Rule, RuleSet},
    text::Text,
};

/// The wait after a 429 that has no `Retry-After`.
const DEFAULT_PAUSE: Duration = Duration::from_secs(1);

pub struct Write {
    /// The node as the plan saw it, or as this write's last patch left it.
    node: Node,
    rules: Arc<RuleSet>,
    began: Instant,
    /// The UIDs and names of the rules that have a share in the write.
    sharers: Vec<(Text, Text)>,
    /// The changes in the latest patch.
    sent: Vec<TaintChange>,
    /// What that patch was answered with, while the node is read again.
    patch_error: Option<Refusal>,
    /// The changes that have yet to be sent on their own.
    unsent: VecDeque<TaintChange>,
    refused: Vec<(RuleChange, Refusal)>,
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

impl Fleet {
    /// Plans for a node that has just left the queue, and begins its write if it needs one.
    pub(super) fn evaluate(&mut self, name: &Text) {
        let Some(entry) = self.nodes.get(name) else {
            return self.finish(name, Evaluation::Succeeded, self.now.instant);
        };
        let changes = plan(&entry.node, &entry.memory, &self.view.context(self.now));
        if changes.is_empty() {
            self.work.retries.forget(name);
            self.settle(name);
            return self.finish(name, Evaluation::Succeeded, self.now.instant);
        }
        let sharers = changes.iter().flat_map(|change| &change.rules).map(|rule| (rule.uid.clone(), rule.name.clone()));
        let write = Write {
            node: entry.node.clone(),
            rules: self.view.rules.clone(),
            began: self.now.instant,
            sharers: sharers.collect(),
            sent: Vec::new(),
            patch_error: None,
            unsent: VecDeque::new(),
            refused: Vec::new(),
        };
        self.work.writes.insert(name.clone(), write);
        self.send(name, changes);
    }

    fn send(&mut self, name: &Text, changes: Vec<TaintChange>) {
        let Some(write) = self.work.writes.get_mut(name) else { return };
        write.sent.clone_from(&changes);
        self.effects.push(Effect::PatchNode { node: Box::new(write.node.clone()), changes });
    }

    pub(super) fn patched(&mut self, name: &Text, result: Result<Node, Refusal>) {
        let Some(write) = self.work.writes.get_mut(name) else { return };
        match result {
            Ok(written) => {
                let before = std::mem::replace(&mut write.node, written.clone());
                self.compare(before, written, &Refusal::undone());
            }
            Err(refusal) if refusal.calls_for_read() => {
                let doubted = refusal.leaves_doubt.then(|| write.node.clone());
                write.patch_error = Some(refusal);
                doubted.iter().for_each(|node| self.doubt_write(node));
                return self.effects.push(Effect::GetNode(name.clone()));
            }
            Err(refusal) if refusal.objects_to_content && write.sent.len() > 1 => {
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
            Ok(Some(node)) if patch_error.leaves_doubt => self.compare(before, node, &patch_error),
            Ok(Some(node)) => {
                write.refuse_sent(&patch_error);
                self.node_returned(node);
            }
            Ok(None) => {
                write.unsent.clear();
                self.node_gone(&before);
            }
            Err(_) => write.refuse_sent(&patch_error),
        }
        self.go_on(name);
    }

    /// Counts a change as written only if the node shows it. The others are refused with `refusal`.
    fn compare(&mut self, before: Node, after: Node, refusal: &Refusal) {
        let Some(write) = self.work.writes.get_mut(&before.name) else { return };
        let is_shown = |change: &mut TaintChange| after.uid == before.uid && change.is_applied_to(&after);
        let changes: Vec<_> = write.sent.extract_if(.., is_shown).collect();
        write.refuse_sent(refusal);
        if !changes.is_empty() {
            let rules = write.rules.clone();
            self.report(Report::Written { before: Box::new(before), changes, rules });
        }
        self.node_returned(after);
    }

    fn go_on(&mut self, name: &Text) {
        let Some(write) = self.work.writes.get_mut(name) else { return };
        if let Some(change) = write.unsent.pop_front() {
            self.send(name, vec![change]);
        } else if let Some((_, throttled)) = write.refused.iter().find(|(_, refusal)| refusal.is_throttling()) {
            // The write keeps its worker through the pause, which is what slows the whole wave down.
            let until = self.now.instant + throttled.retry_after.unwrap_or(DEFAULT_PAUSE);
            self.deadlines.set(Timer::Pause(name.clone()), Some(until));
        } else {
            self.conclude(name);
        }
    }

    pub(super) fn conclude(&mut self, name: &Text) {
        let Some(write) = self.work.writes.remove(name) else { return };
        // A finalizer may have waited for this write, and a failure may have a new message.
        self.work.rules_with_news.extend(write.sharers.into_iter().map(|(_, name)| name));
        let Some(entry) = self.nodes.get(name).filter(|entry| entry.node.uid == write.node.uid) else {
            return self.finish(name, Evaluation::Succeeded, write.began);
        };
        if entry.changed_in > write.node.version {
            // The node has changed in a way that the plan neither knew nor made.
            self.changed(name, Lane::Changed);
        }
        let result = self.note_refusals(name, write.refused);
        if result == Evaluation::Requeued {
            self.work.queue.push(name, Lane::Urgent, self.now.instant);
        } else {
            self.settle(name);
        }
        self.finish(name, result, write.began);
    }

    fn note_refusals(&mut self, name: &Text, refused: Vec<(RuleChange, Refusal)>) -> Evaluation {
        if refused.is_empty() {
            self.work.retries.forget(name);
            return Evaluation::Succeeded;
        }
        for (change, _) in refused.iter().filter(|(_, refusal)| refusal.is_conflict()) {
            self.report(Report::Conflict(change.clone()));
        }
        let is_setback = refused.iter().any(|(_, refusal)| refusal.is_conflict() || refusal.is_throttling());
        if is_setback && !self.work.retries.count_setback(name) {
            return Evaluation::Requeued;
        }
        let tries = self.work.retries.fail(name, &refused, self.work.queue.backlog(), self.now, &mut self.jitter);
        for (change, refusal) in refused {
            self.report(Report::Failed { node: name.clone(), change, refusal, tries });
        }
        Evaluation::Failed
    }

    /// Does what is left once each rule has had its way with the node, or has failed to.
    fn settle(&mut self, name: &Text) {
        let Some(entry) = self.nodes.get(name) else { return };
        let failures = self.work.retries.failures(name);
        let has_failed = |rule: &Rule| failures.iter().any(|failure| failure.rule_uid == rule.uid);
        self.view.takeover.settle(&entry.node, &self.view.rules, has_failed);

        // Each hold that has timed out and goes on gets one Warning.
        let context = self.view.context(self.now);
        let keeps_holding = |rule: &&Rule| rule.live().is_some_and(|spec| !spec.release_on_timeout);
        let has_timed_out = |rule: &&Rule| time_left(rule, &entry.node, &context) == Some(Duration::ZERO);
        let told = self.work.timeouts_told.remove(name).unwrap_or_default();
        for rule in context.rules.iter().filter(keeps_holding).filter(has_timed_out) {
            self.work.timeouts_told.entry(name.clone()).or_default().push(rule.uid.clone());
            if !told.contains(&rule.uid) {
                self.effects.push(Effect::Report(Report::TimedOut { node: name.clone(), rule_uid: rule.uid.clone() }));
            }
        }
    }

    fn finish(&mut self, name: &Text, result: Evaluation, began: Instant) {
        self.work.queue.done(name);
        self.report(Report::Evaluated { node: name.clone(), result, took: self.now.since(began) });
        self.recount(name);
    }
}
