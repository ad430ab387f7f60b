//! Each rule's counters and histograms.
//!
//! The rule is a constant label, because the library would hash the variable labels ("a", "bc") and ("ab", "c") to
//! one series, and because a deleted rule's series then go together.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use prometheus::{
    Gauge, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts, Registry, proto::MetricFamily,
};

use crate::{
    policy::{
        plan::checks::attempts::PodResult,
        rule::{Rule, RuleSet},
        text::Text,
    },
    process::lock,
    telemetry::metrics::declare,
};

const LATENCY_BUCKETS: [f64; 12] = [0.01, 0.05, 0.1, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0];
const BOOTSTRAP_BUCKETS: [f64; 9] = [1.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1200.0];
/// These are closest together over the minutes that a node takes to start.
const HOLD_BUCKETS: [f64; 14] =
    [1.0, 5.0, 10.0, 20.0, 30.0, 60.0, 120.0, 180.0, 300.0, 600.0, 1200.0, 3600.0, 14400.0, 86400.0];

/// The series are kept by UID, so that a rule which is created again starts afresh.
#[derive(Default)]
pub struct RuleMetrics(Mutex<HashMap<Text, Arc<Series>>>);

pub struct Series {
    registry: Registry,
    pub taint_operations: IntCounterVec,
    pub failures: IntCounterVec,
    pub bootstraps: IntCounter,
    pub condition_failures: IntCounterVec,
    pub conflicts: IntCounterVec,
    pub evaluation_duration: Histogram,
    pub latency: HistogramVec,
    /// The same times as `latency`, under the newer of the two names that upstream has for them.
    pub enforcement_latency: HistogramVec,
    pub bootstrap_duration: Histogram,
    pub hold_duration: HistogramVec,
    pub last_requirements: IntCounterVec,
    pub last_reconciliation: Gauge,
    pub check_results: IntCounterVec,
    pub check_duration: HistogramVec,
    pub replacements: IntCounter,
    pub replacements_paused: Gauge,
}

pub fn opts(rule: &Rule, name: &str, help: &str) -> Opts {
    Opts::new(format!("node_readiness_{name}"), help).const_label("rule", &*rule.name)
}

impl RuleMetrics {
    pub fn of(&self, rule: &Rule) -> Arc<Series> {
        lock(&self.0).entry(rule.uid.clone()).or_insert_with(|| Arc::new(Series::new(rule))).clone()
    }

    pub fn keep_only(&self, rules: &RuleSet) {
        lock(&self.0).retain(|uid, _| rules.by_uid(uid).is_some());
    }
}

impl Series {
    fn new(rule: &Rule) -> Self {
        let registry = Registry::new();
        let counters = |name, help, label, known: &[&str]| {
            let counters = declare(&registry, IntCounterVec::new(opts(rule, name, help), &[label]));
            // A series that is born at 1 shows no increase, and its alert would miss the first failure.
            known.iter().for_each(|value| drop(counters.with_label_values(&[value])));
            counters
        };
        let spread =
            |name, help, buckets: &[f64]| HistogramOpts::from(opts(rule, name, help)).buckets(buckets.to_vec());
        let evaluation = spread("evaluation_duration_seconds", "Time to evaluate a node.", prometheus::DEFAULT_BUCKETS);
        let latency =
            spread("reconciliation_latency_seconds", "From a condition's transition to the write.", &LATENCY_BUCKETS);
        let enforcement =
            spread("enforcement_latency_seconds", "From a condition's change to the taint's.", &LATENCY_BUCKETS);
        let bootstrap =
            spread("bootstrap_duration_seconds", "From a node's creation to its completion.", &BOOTSTRAP_BUCKETS);
        let hold = spread("hold_duration_seconds", "From the beginning of a hold to its end.", &HOLD_BUCKETS);
        let completed = opts(rule, "bootstrap_completed_total", "Nodes that completed a bootstrap-only rule.");
        let reconciled = opts(rule, "rule_last_reconciliation_timestamp_seconds", "When the status was last checked.");
        let results = opts(rule, "check_results_total", "Pods of checks that have ended, by result.");
        let check = spread("check_duration_seconds", "From the start of a check's pod to its verdict.", &HOLD_BUCKETS);
        let replaced = opts(rule, "replacements_total", "Nodes deleted by timeoutAction Replace.");
        let paused = opts(rule, "replacements_paused", "1 while the rule gives up only one node an hour, else 0.");
        let write_errors =
            ["AddTaintError", "RemoveTaintError", "EvaluationError", "StatusUpdateError", "FinalizerError"];
        Self {
            taint_operations: counters(
                "taint_operations_total",
                "Taints added and removed.",
                "operation",
                &["add", "remove"],
            ),
            failures: counters("failures_total", "Failures, by the reason of their Warning.", "reason", &write_errors),
            condition_failures: counters(
                "condition_failures_total",
                "Evaluations that found it unmet.",
                "condition",
                &[],
            ),
            conflicts: counters(
                "api_conflicts_total",
                "Writes that met a newer object.",
                "operation",
                &["add_taint", "remove_taint"],
            ),
            bootstraps: declare(&registry, IntCounter::with_opts(completed)),
            evaluation_duration: declare(&registry, Histogram::with_opts(evaluation)),
            latency: declare(&registry, HistogramVec::new(latency, &["operation"])),
            enforcement_latency: declare(&registry, HistogramVec::new(enforcement, &["operation"])),
            bootstrap_duration: declare(&registry, Histogram::with_opts(bootstrap)),
            hold_duration: declare(&registry, HistogramVec::new(hold, &["began", "outcome"])),
            last_requirements: counters(
                "last_requirement_total",
                "Holds that ended when this requirement was met.",
                "condition",
                &rule.valid().iter().flat_map(|spec| spec.names()).map(|name| &**name).collect::<Vec<_>>(),
            ),
            last_reconciliation: declare(&registry, Gauge::with_opts(reconciled)),
            check_results: declare(&registry, IntCounterVec::new(results, &["check", "result"])),
            check_duration: declare(&registry, HistogramVec::new(check, &["check", "result"])),
            replacements: declare(&registry, IntCounter::with_opts(replaced)),
            replacements_paused: declare(&registry, Gauge::with_opts(paused)),
            registry,
        }
    }

    /// Starts the check's counters at 0, so that its first result shows as an increase.
    pub fn declare_check(&self, name: &str) {
        for outcome in PodResult::ALL {
            self.check_results.with_label_values(&[name, outcome.label()]);
        }
    }

    pub fn gather(&self) -> Vec<MetricFamily> {
        self.registry.gather()
    }
}
