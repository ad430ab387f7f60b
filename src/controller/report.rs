//! Telling people what happened to a node: events, the log and counters.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use super::{entry::Entry, refusal::Refusal, rule_metrics::RuleMetrics};
use crate::{
    cluster::events::{Outbox, Reason},
    pacing::RateLimit,
    policy::{
        Context,
        change::{Action, RuleChange, TaintChange},
        decision::{ReleaseReason, time_left},
        node::Node,
        requirement::Verdict,
        rule::Rule,
        time::brief,
    },
    process::lock,
};

pub struct Report {
    pub outbox: Outbox,
    pub metrics: RuleMetrics,
    failure_log: Mutex<RateLimit>,
}

pub fn failure_reason(step: &RuleChange) -> Reason {
    match step.action {
        Some(Action::Added(_)) => Reason::ADD_TAINT_ERROR,
        Some(Action::Removed(..)) => Reason::REMOVE_TAINT_ERROR,
        Some(Action::Adopted(_)) | None => Reason::EVALUATION_ERROR,
    }
}

impl Report {
    pub fn new() -> Self {
        Self {
            outbox: Outbox::default(),
            metrics: RuleMetrics::default(),
            failure_log: Mutex::new(RateLimit::new(Duration::from_secs(1), 20)),
        }
    }

    pub fn evaluated(&self, node: &Node, took: Duration, context: &Context) {
        tracing::debug!(node = &*node.name, ?took, "evaluated");
        for (rule, spec) in context.rules.iter().filter_map(|rule| Some((rule, rule.live()?))) {
            if spec.selector.matches(node) {
                let metrics = self.metrics.of(rule);
                metrics.evaluation_duration.observe(took.as_secs_f64());
                for (requirement, _) in spec.findings(node, context).filter(|(_, f)| f.verdict < Verdict::Undecided) {
                    metrics.condition_failures.with_label_values(&[&*requirement.name]).inc();
                }
            }
        }
    }

    /// `node` is as it was before the write.
    pub fn written(&self, node: &Node, changes: &[&TaintChange], context: &Context) {
        for step in changes.iter().flat_map(|change| &change.rules) {
            let rule = context.rules.by_uid(&step.uid);
            if let Some(action) = &step.action {
                self.tell_action(node, step, action, rule, context);
            }
            let Some(rule) = rule else { continue };
            if step.timed_out {
                self.tell_timeout(node, rule, "and has released it", context);
            }
            if step.mark {
                let metrics = self.metrics.of(rule);
                metrics.bootstraps.inc();
                if node.created >= rule.created {
                    metrics.bootstrap_duration.observe(context.now.since(node.created).as_secs_f64());
                }
            }
        }
    }

    fn tell_action(&self, node: &Node, step: &RuleChange, action: &Action, rule: Option<&Rule>, context: &Context) {
        let waiting = || format!("waiting for {}", blockers(node, rule, context));
        let (reason, taint, verb, why) = match action {
            Action::Added(taint) => (Reason::TAINT_ADDED, taint, "added by", waiting()),
            Action::Adopted(taint) => (Reason::TAINT_ADOPTED, taint, "is now managed by", waiting()),
            Action::Removed(taint, reason) => {
                (Reason::TAINT_REMOVED, taint, "removed by", reason.describe().to_owned())
            }
        };
        let note = format!("Taint '{taint}' {verb} rule '{}': {why}", step.name);
        tracing::info!(node = &*node.name, rule = &*step.name, taint = %taint, why, "{}", reason.name);
        self.outbox.post(node, reason, &note);

        let Some((rule, spec)) = rule.and_then(|rule| Some((rule, rule.valid()?))) else { return };
        let (operation, timed_as, cause_is_met) = match action {
            Action::Added(_) => ("add", "add_taint", Some(false)),
            Action::Removed(_, reason) => ("remove", "remove_taint", (*reason == ReleaseReason::Met).then_some(true)),
            Action::Adopted(_) => return,
        };
        let metrics = self.metrics.of(rule);
        metrics.taint_operations.with_label_values(&[operation]).inc();
        let causes = spec.findings(node, context).filter(|(_, f)| Some(f.verdict == Verdict::Met) == cause_is_met);
        if let Some(transition) = causes.filter_map(|(_, finding)| finding.transition).max() {
            metrics.latency.with_label_values(&[timed_as]).observe(context.now.since(transition).as_secs_f64());
        }
    }

    /// Warns once about each hold that has timed out and goes on.
    pub fn timeouts(&self, entry: &mut Entry, context: &Context) {
        let timed_out = context.rules.iter().filter(|rule| {
            rule.live().is_some_and(|spec| !spec.release_on_timeout)
                && time_left(rule, &entry.node, context) == Some(Duration::ZERO)
        });
        let told = std::mem::take(&mut entry.attempts.timeouts_told);
        for rule in timed_out {
            entry.attempts.timeouts_told.push(rule.uid.clone());
            if !told.contains(&rule.uid) {
                self.tell_timeout(&entry.node, rule, "and goes on holding it", context);
            }
        }
    }

    fn tell_timeout(&self, node: &Node, rule: &Rule, outcome: &str, context: &Context) {
        let timeout = brief(rule.valid().and_then(|spec| spec.hold_timeout).unwrap_or_default());
        let blockers = blockers(node, Some(rule), context);
        let note =
            format!("Rule '{}' has held the node for over {timeout}, {outcome}: waiting for {blockers}", rule.name);
        tracing::warn!(node = &*node.name, rule = &*rule.name, why = blockers, "{}", Reason::HOLD_TIMED_OUT.name);
        self.outbox.post(node, Reason::HOLD_TIMED_OUT, &note);
        self.outbox.summarize(rule, Reason::HOLD_TIMED_OUT, &node.name, &note);
    }

    pub fn conflicts(&self, refusals: &[(TaintChange, Refusal)], context: &Context) {
        for step in refusals.iter().filter(|(_, error)| error.code == Some(409)).flat_map(|(change, _)| &change.rules) {
            let operation = match step.action {
                Some(Action::Added(_)) => "add_taint",
                Some(Action::Removed(..)) => "remove_taint",
                Some(Action::Adopted(_)) | None => "annotate",
            };
            if let Some(rule) = context.rules.by_uid(&step.uid) {
                self.metrics.of(rule).conflicts.with_label_values(&[operation]).inc();
            }
        }
    }

    pub fn refused(&self, entry: &Entry, refusals: &[(TaintChange, Refusal)], context: &Context) {
        let (node, tries) = (&entry.node, entry.attempts.failed_in_a_row);
        for (step, error) in
            refusals.iter().flat_map(|(change, error)| change.rules.iter().map(move |step| (step, error)))
        {
            let (reason, name) = (failure_reason(step), &step.name);
            let note = match &step.action {
                Some(Action::Added(taint)) => format!("Cannot add taint '{taint}' for rule '{name}': {error}"),
                Some(Action::Removed(taint, _)) => format!("Cannot remove taint '{taint}' for rule '{name}': {error}"),
                Some(Action::Adopted(_)) | None => format!("Cannot update the annotations of rule '{name}': {error}"),
            };
            // Ever more rarely, but often enough that the event outlives the API server's hour.
            if tries.is_power_of_two() || tries.is_multiple_of(32) {
                self.outbox.post(node, reason, &note);
            }
            if lock(&self.failure_log).allow(Instant::now()) {
                tracing::error!(
                    node = &*node.name,
                    rule = &**name,
                    tries,
                    cause = error.with_advice,
                    "{}",
                    reason.name
                );
            }
            if let Some(rule) = context.rules.by_uid(&step.uid) {
                self.outbox.summarize(rule, reason, &node.name, &note);
                self.metrics.of(rule).failures.with_label_values(&[reason.name]).inc();
            }
        }
    }

    /// A Warning about the rule as a whole.
    pub fn rule_trouble(&self, rule: &Rule, reason: Reason, note: &str) {
        tracing::warn!(rule = &*rule.name, cause = note, "{}", reason.name);
        self.outbox.post(rule, reason, note);
        self.metrics.of(rule).failures.with_label_values(&[reason.name]).inc();
    }
}

fn blockers(node: &Node, rule: Option<&Rule>, context: &Context) -> String {
    let blockers = rule.and_then(Rule::valid).map(|spec| spec.blockers(node, context)).unwrap_or_default();
    if blockers.is_empty() { "releaseAfter".to_owned() } else { blockers.join(", ") }
}
