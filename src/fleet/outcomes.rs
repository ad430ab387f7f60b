//! The end of a node's evaluation: its failures, its retry, and what is left to tell.

use std::time::Instant;

use super::{Effect, Evaluation, Fleet, Refusal, Report, queue::Lane};
use crate::policy::{
    plan::{
        change::RuleChange,
        decision::{Decision, SkipReason},
        plan_for,
        timeout::has_timed_out,
    },
    rule::Rule,
    text::Text,
};

impl Fleet {
    pub(super) fn conclude_without_write(&mut self, name: &Text) {
        let result = self.note_refusals(name, Vec::new(), Vec::new());
        self.settle(name);
        self.finish(name, result, self.now.instant);
    }

    /// Ends the turn of a node that keeps changing before rules can be read for it. What it needs counts as failed.
    pub(super) fn conclude_starved(&mut self, name: &Text) {
        let needed = self.plan_without_contested(name).into_iter().flat_map(|change| change.rules);
        let result = self.note_refusals(name, needed.map(|change| (change, Refusal::starved())).collect(), Vec::new());
        self.finish(name, result, self.now.instant);
        // Its last change has yet to be judged under fresh rules.
        self.enqueue(name, Lane::Retry);
    }

    /// Ends the turn of a node that may not be written yet. Its failures stand.
    pub(super) fn put_off(&mut self, name: &Text, until: Instant) {
        self.work.retries.postpone(name, until);
        self.finish(name, Evaluation::Requeued, self.now.instant);
    }

    pub(super) fn conclude(&mut self, name: &Text) {
        let Some(write) = self.work.writes.remove(name) else { return };
        // A finalizer may have waited for this write, and a failure may have a new message.
        self.work.rules_with_news.extend(write.sharers.iter().map(|(_, name)| name.clone()));
        let Some(entry) = self.nodes.get(name).filter(|entry| write.is_for(&entry.node)) else {
            return self.finish(name, Evaluation::Succeeded, write.began);
        };
        if entry.changed_in > write.node.version {
            // The node has changed in a way that the plan neither knew nor made.
            self.changed(name, Lane::Changed);
        }
        let leaves_work = write.began_with_repair || !write.left_out.is_empty();
        let untried = write.left_out.into_iter().flat_map(|change| change.rules).map(|rule| rule.uid).collect();
        let result = self.note_refusals(name, write.refused, untried);
        if leaves_work && self.work.retries.backs_off_until(name, self.now.instant).is_none() {
            // Some of the node's plan has not been sent, and no retry is coming that would send it.
            self.enqueue(name, Lane::Changed);
        }
        if result == Evaluation::Requeued {
            self.enqueue(name, Lane::Requeued);
        } else {
            self.settle(name);
        }
        self.finish(name, result, write.began);
    }

    /// `untried` has the UIDs of the rules whose change was left out of the write. Their failures stand.
    fn note_refusals(&mut self, name: &Text, refused: Vec<(RuleChange, Refusal)>, untried: Vec<Text>) -> Evaluation {
        for (change, _) in refused.iter().filter(|(_, refusal)| refusal.is_conflict()) {
            self.report(Report::Conflict(change.clone()));
        }
        let is_setback = refused.iter().any(|(_, refusal)| refusal.is_setback());
        if is_setback && !self.work.retries.count_setback(name) {
            return Evaluation::Requeued;
        }
        let mut still_failing = self.failing_without_place(name);
        self.work.retries.let_lapse(name, &still_failing, self.now.instant);
        still_failing.extend(refused.iter().map(|(change, _)| change.uid.clone()).chain(untried));
        self.work.retries.keep_only(name, &still_failing);
        if refused.is_empty() {
            return Evaluation::Succeeded;
        }
        self.work.retries.fail(name, &refused, self.work.queue.backlog(), self.now, &mut self.jitter);
        self.let_doubt_run_out(name);
        let tries = self.work.retries.failed_in_a_row(name);
        for (change, refusal) in refused {
            self.report(Report::Failed { node: name.clone(), change, refusal, tries });
        }
        Evaluation::Failed
    }

    /// The UIDs of the rules for which the node has failed, and has given up its place in the budget. Those failures
    /// stand until the node is tried again, which keeps it behind the nodes that have not failed.
    fn failing_without_place(&self, name: &Text) -> Vec<Text> {
        let (Some(state), context) = (self.node(name), self.context()) else { return Vec::new() };
        let waits = |rule: &&Rule| {
            let has_places =
                rule.valid().and_then(|spec| spec.budget).is_some_and(|budget| !budget.gates_new_nodes_only());
            has_places
                && plan_for(rule, state.node, state.memory, &context).decision == Decision::Skip(SkipReason::Budget)
        };
        let failing = state.failures.iter().filter_map(|failure| context.rules.by_uid(&failure.rule_uid));
        failing.filter(waits).map(|rule| rule.uid.clone()).collect()
    }

    /// Does what is left once each rule has had its way with the node, or has failed to.
    fn settle(&mut self, name: &Text) {
        let Some(entry) = self.nodes.get(name) else { return };
        self.view.takeover.settle(&entry.node, &self.view.rules, |rule| self.work.retries.has_failed(name, rule));

        // Each hold that has timed out and goes on gets one Warning.
        let context = self.view.context(self.now);
        let keeps_holding = |rule: &&Rule| rule.live().is_some_and(|spec| !spec.release_on_timeout);
        let told = self.work.timeouts_told.remove(name).unwrap_or_default();
        // A source that is being loaded may be about to show that the time has been standing still.
        let is_sure =
            |rule: &Rule| told.contains(&rule.uid) || rule.valid().is_some_and(|spec| context.is_current(spec));
        let has_timed_out = |rule: &&Rule| has_timed_out(rule, &entry.node, &context) && is_sure(rule);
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
