//! Telling people what happened to a node: events, the log and counters.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use super::{entry::Entry, rule_metrics::RuleMetrics};
use crate::{
    cluster::{
        error::ApiError,
        events::{Outbox, Reason},
        lock,
        pacing::RateLimit,
    },
    policy::{
        World,
        moment::brief,
        node::Node,
        requirement::Verdict,
        rule::Rule,
        stance::{Ground, time_left},
        write::{Deed, Part, Step},
    },
};

pub struct Report {
    pub outbox: Outbox,
    pub metrics: RuleMetrics,
    failure_log: Mutex<RateLimit>,
}

pub fn failure_reason(step: &Step) -> Reason {
    match step.deed {
        Some(Deed::Added(_)) => Reason::ADD_TAINT_ERROR,
        Some(Deed::Removed(..)) => Reason::REMOVE_TAINT_ERROR,
        Some(Deed::Adopted(_)) | None => Reason::EVALUATION_ERROR,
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

    pub fn evaluated(&self, node: &Node, took: Duration, world: &World) {
        tracing::debug!(node = &*node.name, ?took, "evaluated");
        for (rule, terms) in world.rules.iter().filter_map(|rule| Some((rule, rule.live()?))) {
            if terms.selector.matches(node) {
                let metrics = self.metrics.of(rule);
                metrics.evaluation_duration.observe(took.as_secs_f64());
                for (requirement, _) in terms.findings(node, world).filter(|(_, f)| f.verdict < Verdict::Undecided) {
                    metrics.condition_failures.with_label_values(&[&*requirement.name]).inc();
                }
            }
        }
    }

    /// `node` is as it was before the write.
    pub fn written(&self, node: &Node, parts: &[&Part], world: &World) {
        for step in parts.iter().flat_map(|part| &part.steps) {
            let rule = world.rules.by_uid(&step.uid);
            if let Some(deed) = &step.deed {
                self.tell_deed(node, step, deed, rule, world);
            }
            let Some(rule) = rule else { continue };
            if step.timed_out {
                self.tell_timeout(node, rule, "and has released it", world);
            }
            if step.mark {
                let metrics = self.metrics.of(rule);
                metrics.bootstraps.inc();
                if node.created >= rule.created {
                    metrics.bootstrap_duration.observe(world.now.since(node.created).as_secs_f64());
                }
            }
        }
    }

    fn tell_deed(&self, node: &Node, step: &Step, deed: &Deed, rule: Option<&Rule>, world: &World) {
        let waiting = || format!("waiting for {}", blockers(node, rule, world));
        let (reason, taint, verb, why) = match deed {
            Deed::Added(taint) => (Reason::TAINT_ADDED, taint, "added by", waiting()),
            Deed::Adopted(taint) => (Reason::TAINT_ADOPTED, taint, "is now managed by", waiting()),
            Deed::Removed(taint, ground) => (Reason::TAINT_REMOVED, taint, "removed by", ground.describe().to_owned()),
        };
        let note = format!("Taint '{taint}' {verb} rule '{}': {why}", step.name);
        tracing::info!(node = &*node.name, rule = &*step.name, taint = %taint, why, "{}", reason.name);
        self.outbox.post(node, reason, &note);

        let Some((rule, terms)) = rule.and_then(|rule| Some((rule, rule.valid()?))) else { return };
        let (operation, timed_as, cause_is_met) = match deed {
            Deed::Added(_) => ("add", "add_taint", Some(false)),
            Deed::Removed(_, ground) => ("remove", "remove_taint", (*ground == Ground::Met).then_some(true)),
            Deed::Adopted(_) => return,
        };
        let metrics = self.metrics.of(rule);
        metrics.taint_operations.with_label_values(&[operation]).inc();
        let causes = terms.findings(node, world).filter(|(_, f)| Some(f.verdict == Verdict::Met) == cause_is_met);
        if let Some(transition) = causes.filter_map(|(_, finding)| finding.transition).max() {
            metrics.latency.with_label_values(&[timed_as]).observe(world.now.since(transition).as_secs_f64());
        }
    }

    /// Warns once about each hold that has timed out and goes on.
    pub fn timeouts(&self, entry: &mut Entry, world: &World) {
        let timed_out = world.rules.iter().filter(|rule| {
            rule.live().is_some_and(|terms| !terms.release_on_timeout)
                && time_left(rule, &entry.node, world) == Some(Duration::ZERO)
        });
        let told = std::mem::take(&mut entry.attempts.timeouts_told);
        for rule in timed_out {
            entry.attempts.timeouts_told.push(rule.uid.clone());
            if !told.contains(&rule.uid) {
                self.tell_timeout(&entry.node, rule, "and goes on holding it", world);
            }
        }
    }

    fn tell_timeout(&self, node: &Node, rule: &Rule, outcome: &str, world: &World) {
        let timeout = brief(rule.valid().and_then(|terms| terms.hold_timeout).unwrap_or_default());
        let blockers = blockers(node, Some(rule), world);
        let note =
            format!("Rule '{}' has held the node for over {timeout}, {outcome}: waiting for {blockers}", rule.name);
        tracing::warn!(node = &*node.name, rule = &*rule.name, why = blockers, "{}", Reason::HOLD_TIMED_OUT.name);
        self.outbox.post(node, Reason::HOLD_TIMED_OUT, &note);
        self.outbox.summarize(rule, Reason::HOLD_TIMED_OUT, &node.name, &note);
    }

    pub fn conflicts(&self, refusals: &[(Part, ApiError)], world: &World) {
        for step in refusals.iter().filter(|(_, error)| error.code() == Some(409)).flat_map(|(part, _)| &part.steps) {
            let operation = match step.deed {
                Some(Deed::Added(_)) => "add_taint",
                Some(Deed::Removed(..)) => "remove_taint",
                Some(Deed::Adopted(_)) | None => "annotate",
            };
            if let Some(rule) = world.rules.by_uid(&step.uid) {
                self.metrics.of(rule).conflicts.with_label_values(&[operation]).inc();
            }
        }
    }

    pub fn refused(&self, entry: &Entry, refusals: &[(Part, ApiError)], world: &World) {
        let (node, tries) = (&entry.node, entry.attempts.failed_in_a_row);
        for (step, error) in refusals.iter().flat_map(|(part, error)| part.steps.iter().map(move |step| (step, error)))
        {
            let (reason, name) = (failure_reason(step), &step.name);
            let note = match &step.deed {
                Some(Deed::Added(taint)) => format!("Cannot add taint '{taint}' for rule '{name}': {error}"),
                Some(Deed::Removed(taint, _)) => format!("Cannot remove taint '{taint}' for rule '{name}': {error}"),
                Some(Deed::Adopted(_)) | None => format!("Cannot update the annotations of rule '{name}': {error}"),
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
                    cause = error.with_advice(),
                    "{}",
                    reason.name
                );
            }
            if let Some(rule) = world.rules.by_uid(&step.uid) {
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

fn blockers(node: &Node, rule: Option<&Rule>, world: &World) -> String {
    let blockers = rule.and_then(Rule::valid).map(|terms| terms.blockers(node, world)).unwrap_or_default();
    if blockers.is_empty() { "releaseAfter".to_owned() } else { blockers.join(", ") }
}
