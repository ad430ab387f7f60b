//! Turning the fleet's notices into events, log lines and counters.

use std::{
    fmt::Display,
    sync::Mutex,
    time::{Duration, Instant},
};

use super::rule_metrics::RuleMetrics;
use crate::{
    api::{TIMED_OUT_CONDITION, TimeoutAction},
    cluster::events::{Outbox, Reason},
    fleet::{Evaluation, Fleet, Notice, Refusal},
    pacing::RateLimit,
    policy::{
        condemn::{self, Condemned, Spared},
        node::{Began, MarkerKind, Node, boot::Rejoined, check_result::CheckState},
        plan::{
            Context,
            change::{Action, Operation, RuleChange, TaintChange, TaintEdit},
            checks::{self, attempts::PodResult, edits::CheckEdit},
            decision::ReleaseReason,
            timeout_label,
        },
        requirements::Verdict,
        rule::{Rule, RuleSet},
        text::{counted, printable},
        time::brief,
        waits::Decisive,
    },
    process::lock,
    telemetry::metrics::{METRICS, Reconciled},
};

pub struct Recorder {
    pub outbox: Outbox,
    pub metrics: RuleMetrics,
    failure_log: Mutex<RateLimit>,
}

impl Recorder {
    pub fn new() -> Self {
        Self {
            outbox: Outbox::default(),
            metrics: RuleMetrics::default(),
            failure_log: Mutex::new(RateLimit::new(Duration::from_secs(1), 20)),
        }
    }

    /// Nothing is said of a node that has been deleted since the notice was given.
    pub fn record(&self, notice: Notice, fleet: &Fleet) {
        let (context, find) = (&fleet.context(), |name| fleet.node(&name));
        match notice {
            Notice::Queued(count) => METRICS.nodes.adds.inc_by(count),
            Notice::Dequeued(waited) => METRICS.nodes.queue_duration.observe(waited.as_secs_f64()),
            Notice::Evaluated { node, result, took } => self.evaluated(find(node), result, took, context),
            Notice::Written { before, changes, rules, decisive } => {
                self.written(&before, &changes, &decisive, &Context { rules: &rules, ..*context });
            }
            Notice::TimedOut { node, rule_uid } => {
                if let Some((node, rule)) = find(node).zip(context.rules.by_uid(&rule_uid)) {
                    self.tell_timeout(node, rule, "and goes on holding it", context);
                }
            }
            Notice::Conflict(change) => change.rules.iter().for_each(|change| self.conflict(change, context)),
            Notice::Failed { node, change, refusal, tries } => {
                if let Some(node) = find(node) {
                    self.failed(node, &change, &refusal, tries, context);
                }
            }
        }
    }

    /// Gives a Warning about the rule as a whole.
    pub fn warn_about(&self, rule: &Rule, reason: Reason, note: &str) {
        tracing::warn!(rule = &*rule.name, cause = note, "{}", reason.name);
        self.outbox.post(rule, reason, note);
        self.metrics.of(rule).failures.with_label_values(&[reason.name]).inc();
    }

    /// Gives a Warning on the node, and counts the node in the rule's own Warning. `why` is for the log.
    fn warn_about_node(&self, node: &Node, rule: &Rule, reason: Reason, note: &str, why: &str) {
        tracing::warn!(node = &*node.name, rule = &*rule.name, why, "{}", reason.name);
        self.outbox.post(node, reason, note);
        self.outbox.summarize(rule, reason, &node.name, note);
    }

    /// Counts the pods whose outcome has been stored, and warns of a check that the node has failed by that.
    fn tell_results(&self, node: &Node, rule: &Rule, edits: &[CheckEdit]) {
        let metrics = self.metrics.of(rule);
        for edit in edits {
            let CheckEdit::Store { key, result, recorded } = edit else { continue };
            let Some(check) = rule.valid().and_then(|spec| spec.check(key)).filter(|_| rule.selects(node)) else {
                continue;
            };
            for pod in recorded {
                let labels = [&*check.name, pod.result.label()];
                metrics.check_results.with_label_values(&labels).inc();
                if pod.result != PodResult::CouldNotRun {
                    metrics.check_duration.with_label_values(&labels).observe(pod.ran.as_secs_f64());
                }
            }
            if result.state == CheckState::Failed && !recorded.is_empty() {
                let (attempts, how) = (counted(result.spent.len(), "attempt"), check.describe_last_pod(result));
                let note =
                    format!("The node has failed check '{}' of rule '{}' in {attempts}. {how}", check.name, rule.name);
                self.warn_about_node(node, rule, Reason::CHECK_FAILED, &note, &note);
            }
        }
    }

    pub fn gave_up(&self, condemned: &Condemned, rule: &Rule, context: &Context) {
        let (node, reason) = (condemned.node(), Reason::NODE_REPLACED);
        let (why, machine) = (blockers(node, Some(rule), context), node.provider_id.as_deref());
        if condemned.action() == condemn::Action::SetCondition {
            return tracing::warn!(
                node = &*node.name,
                rule = &*rule.name,
                why,
                machine,
                "{TIMED_OUT_CONDITION} is set"
            );
        }
        let id = machine.map(|id| format!(". Its machine is {id}")).unwrap_or_default();
        let note = format!("Rule '{}' has deleted {}, which timed out waiting for {why}{id}", rule.name, node.name);
        tracing::warn!(node = &*node.name, rule = &*rule.name, why, machine, "{}", reason.name);
        self.outbox.post(node, reason, &note);
        self.outbox.post(rule, reason, &note);
        self.metrics.of(rule).replacements.inc();
    }

    pub fn spared(&self, node: &Node, rule: &Rule, why: &Spared) {
        let note = format!("Rule '{}' does not replace the node, because {why}", rule.name);
        self.warn_about_node(node, rule, Reason::NODE_SPARED, &note, &note);
    }

    pub fn action_failed(&self, node: &Node, rule: &Rule, why: impl Display) {
        if rule.valid().is_some_and(|spec| spec.on_timeout == TimeoutAction::Replace) {
            return self.warn_about(rule, Reason::REPLACE_ERROR, &format!("{} is not replaced: {why}", node.name));
        }
        let reason = Reason::failed(Operation::Annotate);
        let note = format!("Cannot set the condition {TIMED_OUT_CONDITION} on {}: {why}", node.name);
        self.outbox.post(node, reason, &note);
        self.warn_about(rule, reason, &note);
    }

    /// Warns that `rival`, a field manager, keeps undoing the change.
    pub fn contested(&self, node: &Node, change: &TaintChange, rival: Option<String>, rules: &RuleSet) {
        let (taint, keeps, ours) = match &change.taint {
            Some(TaintEdit::Add(taint, _)) => (taint, "removing", "adds"),
            Some(TaintEdit::Remove(taint)) => (taint, "adding", "removes"),
            None => return,
        };
        let rival = rival.map_or("Another writer".to_owned(), |name| format!("Field manager '{}'", printable(&name)));
        let reason = Reason::TAINT_CONTESTED;
        for RuleChange { uid, name, .. } in change.rules.iter().filter(|rule| rule.action.is_some()) {
            let note =
                format!("{rival} keeps {keeps} taint '{taint}', which rule '{name}' now {ours} ever more slowly");
            if lock(&self.failure_log).try_take_turn(Instant::now()) {
                tracing::warn!(node = &*node.name, rule = &**name, cause = note, "{}", reason.name);
            }
            self.outbox.post(node, reason, &note);
            if let Some(rule) = rules.by_uid(uid) {
                self.outbox.summarize(rule, reason, &node.name, &note);
            }
        }
    }

    fn evaluated(&self, node: Option<&Node>, result: Evaluation, took: Duration, context: &Context) {
        METRICS.nodes.duration.observe(took.as_secs_f64());
        METRICS.nodes.count(match result {
            Evaluation::Succeeded => Reconciled::Success,
            Evaluation::Requeued => Reconciled::Requeue,
            Evaluation::Failed => Reconciled::Error,
        });
        let Some(node) = node else { return };
        tracing::debug!(node = &*node.name, ?took, "evaluated");
        for (rule, spec) in context.rules.iter().filter_map(|rule| Some((rule, rule.live()?))) {
            if spec.selector.matches(node) {
                let metrics = self.metrics.of(rule);
                metrics.evaluation_duration.observe(took.as_secs_f64());
                for (name, _) in context.findings(rule, node).filter(|(_, f)| f.verdict < Verdict::Undecided) {
                    metrics.condition_failures.with_label_values(&[&**name]).inc();
                }
            }
        }
    }

    /// `node` is as it was before the write.
    fn written(&self, node: &Node, changes: &[TaintChange], decisive: &Decisive, context: &Context) {
        for change in changes.iter().flat_map(|change| &change.rules) {
            let rule = context.rules.by_uid(&change.uid);
            self.tell_rejoining(node, change);
            if let Some(action) = &change.action {
                self.tell_action(node, change, action, rule, context);
            }
            let Some(rule) = rule else { continue };
            self.tell_results(node, rule, &change.checks);
            if let Some((reason, began, lasted)) = ended_hold(node, change, context) {
                let labels = [began.label(), reason.label()];
                self.metrics.of(rule).hold_duration.with_label_values(&labels).observe(lasted.as_secs_f64());
            }
            if change.ends_hold == Some(ReleaseReason::Met)
                && let Some(requirement) = decisive.came_last(rule, node, context)
            {
                self.metrics.of(rule).last_requirements.with_label_values(&[&*requirement]).inc();
            }
            if change.timed_out {
                self.tell_timeout(node, rule, "and has released it", context);
            }
            if change.mark == Some(MarkerKind::Completed) {
                let metrics = self.metrics.of(rule);
                metrics.bootstraps.inc();
                if node.created >= rule.created && rule.boot_on(node).is_none_or(|boot| boot.rejoined == Rejoined::No) {
                    metrics.bootstrap_duration.observe(context.now.wall.since(node.created).as_secs_f64());
                }
            }
        }
    }

    fn tell_rejoining(&self, node: &Node, change: &RuleChange) {
        let how = match change.rejoined {
            Rejoined::Joining => "it is joining again",
            Rejoined::InService => "this was found late, so holdAfter and disruptionBudget apply",
            Rejoined::No => return,
        };
        tracing::info!(node = &*node.name, rule = &*change.name, why = how, "{}", Reason::NODE_REJOINED.name);
        let note = format!("The node has rebooted, and must meet rule '{}' anew: {how}", change.name);
        self.outbox.post(node, Reason::NODE_REJOINED, &note);
    }

    fn tell_action(&self, node: &Node, change: &RuleChange, action: &Action, rule: Option<&Rule>, context: &Context) {
        let waiting = || format!("waiting for {}", blockers(node, rule, context));
        let (reason, taint, verb, why) = match action {
            Action::Added(taint) => (Reason::TAINT_ADDED, taint, "added by", waiting()),
            Action::Adopted(taint) => (Reason::TAINT_ADOPTED, taint, "is now managed by", waiting()),
            Action::Removed(taint, reason) => {
                // Whole seconds let the events of a node that flaps quickly still form a series.
                let lasted =
                    ended_hold(node, change, context).map(|(.., lasted)| Duration::from_secs(lasted.as_secs()));
                let lasted = lasted.map(|lasted| format!(". The hold lasted {}", brief(lasted))).unwrap_or_default();
                (Reason::TAINT_REMOVED, taint, "removed by", reason.describe().to_owned() + &lasted)
            }
        };
        let note = format!("Taint '{taint}' {verb} rule '{}': {why}", change.name);
        tracing::info!(node = &*node.name, rule = &*change.name, taint = %taint, why, "{}", reason.name);
        self.outbox.post(node, reason, &note);

        let Some(rule) = rule.filter(|rule| rule.valid().is_some()) else { return };
        let (operation, timed_as, cause_is_met) = match action {
            Action::Added(_) => ("add", "add_taint", Some(false)),
            Action::Removed(_, reason) => ("remove", "remove_taint", (*reason == ReleaseReason::Met).then_some(true)),
            Action::Adopted(_) => return,
        };
        let metrics = self.metrics.of(rule);
        metrics.taint_operations.with_label_values(&[operation]).inc();
        let causes = context.findings(rule, node).filter(|(_, f)| Some(f.is_met()) == cause_is_met);
        if let Some(transition) = causes.filter_map(|(_, finding)| finding.transition).max() {
            let seconds = context.now.wall.since(transition).as_secs_f64();
            metrics.latency.with_label_values(&[timed_as]).observe(seconds);
            metrics.enforcement_latency.with_label_values(&[operation]).observe(seconds);
        }
    }

    fn tell_timeout(&self, node: &Node, rule: &Rule, outcome: &str, context: &Context) {
        let timeout = brief(rule.valid().and_then(|spec| spec.hold_timeout).unwrap_or_default());
        let blockers = blockers(node, Some(rule), context);
        let why = match checks::failure(rule, node, context) {
            Some(_) => "has timed the node out for a failed check".to_owned(),
            None => format!("has held the node for over {timeout}"),
        };
        let note = format!("Rule '{}' {why}, {outcome}: waiting for {blockers}", rule.name);
        self.warn_about_node(node, rule, Reason::HOLD_TIMED_OUT, &note, &blockers);
    }

    fn conflict(&self, change: &RuleChange, context: &Context) {
        let operation = match change.operation() {
            Operation::AddTaint => "add_taint",
            Operation::RemoveTaint => "remove_taint",
            Operation::Annotate => "annotate",
        };
        if let Some(rule) = context.rules.by_uid(&change.uid) {
            self.metrics.of(rule).conflicts.with_label_values(&[operation]).inc();
        }
    }

    fn failed(&self, node: &Node, change: &TaintChange, refusal: &Refusal, tries: u32, context: &Context) {
        let cause = refusal.cause();
        let tell = |reason: Reason, rule: Option<&str>, what: String| {
            let note = format!("Cannot {what}: {}", cause.message);
            // The event is repeated ever more rarely, but often enough to outlive the hour for which it is stored.
            if tries.is_power_of_two() || tries.is_multiple_of(32) {
                self.outbox.post(node, reason, &note);
            }
            if lock(&self.failure_log).try_take_turn(Instant::now()) {
                tracing::error!(node = &*node.name, rule, tries, cause = cause.with_advice, "{}", reason.name);
            }
            note
        };
        if change.removes_label {
            tell(Reason::failed(Operation::Annotate), None, format!("remove the label {}", timeout_label::KEY));
        }
        if change.removes_condition {
            tell(Reason::failed(Operation::Annotate), None, format!("remove the condition {TIMED_OUT_CONDITION}"));
        }
        for change @ RuleChange { uid, name, .. } in &change.rules {
            let what = match &change.action {
                Some(Action::Added(taint)) => format!("add taint '{taint}' for rule '{name}'"),
                Some(Action::Removed(taint, _)) => format!("remove taint '{taint}' for rule '{name}'"),
                Some(Action::Adopted(_)) | None => format!("update the annotations of rule '{name}'"),
            };
            let reason = Reason::failed(change.operation());
            let note = tell(reason, Some(name), what);
            if let Some(rule) = context.rules.by_uid(uid) {
                self.outbox.summarize(rule, reason, &node.name, &note);
                self.metrics.of(rule).failures.with_label_values(&[reason.name]).inc();
            }
        }
    }
}

/// If the change ends a hold: why, how the hold began, and how long it lasted.
fn ended_hold(node: &Node, change: &RuleChange, context: &Context) -> Option<(ReleaseReason, Began, Duration)> {
    let (reason, record) = change.ends_hold.zip(node.record(&change.uid))?;
    Some((reason, record.began, context.now.wall.since(node.held_since(record))))
}

fn blockers(node: &Node, rule: Option<&Rule>, context: &Context) -> String {
    let blockers = rule.map(|rule| context.blockers(rule, node)).unwrap_or_default();
    if blockers.is_empty() { "releaseAfter".to_owned() } else { blockers.join(", ") }
}
