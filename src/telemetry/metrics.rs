//! The metrics that belong to the process and not to a rule, and the means to declare others.

use std::sync::LazyLock;

use prometheus::{Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, Opts, Registry, core::Collector};

use crate::LEASE_NAME;

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

pub struct Metrics {
    pub registry: Registry,
    pub requests: IntCounterVec,
    pub events_dropped: IntCounter,
    pub is_leader: IntGauge,
    pub nodes: WorkMetrics,
    pub rules: WorkMetrics,
}

/// The metrics of one queue. They have controller-runtime's names, because upstream's dashboards and alerts read them.
pub struct WorkMetrics {
    pub depth: IntGauge,
    pub adds: IntCounter,
    pub retries: IntCounter,
    pub queue_duration: Histogram,
    results: IntCounterVec,
    errors: IntCounter,
    pub duration: Histogram,
}

/// How a reconcile or an evaluation ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Reconciled {
    Success,
    Error,
    Requeue,
    RequeueAfter,
}

impl Reconciled {
    fn label(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Error => "error",
            Self::Requeue => "requeue",
            Self::RequeueAfter => "requeue_after",
        }
    }
}

/// Registers a metric. Only a bad or repeated name is refused. The names are constants, and tests scrape them all.
#[expect(clippy::expect_used)]
pub fn declare<M: Collector + Clone + 'static>(registry: &Registry, metric: prometheus::Result<M>) -> M {
    let registered = metric.and_then(|metric| registry.register(Box::new(metric.clone())).map(|()| metric));
    registered.expect("metric names are valid and distinct")
}

/// A registry that has `process_*` and `<prefix>_build_info` in it.
pub fn process_registry(prefix: &str) -> Registry {
    let registry = Registry::new();
    #[cfg(target_os = "linux")]
    if let Err(error) = registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self())) {
        tracing::warn!("the process_* metrics are missing: {error}");
    }
    let build = Opts::new(format!("{prefix}_build_info"), "Always 1.").const_label("version", crate::VERSION);
    declare(&registry, IntGauge::with_opts(build)).set(1);
    registry
}

impl Metrics {
    fn new() -> Self {
        let registry = process_registry("node_readiness");
        let requests = Opts::new("rest_client_requests_total", "Requests to the API server.");
        let dropped = Opts::new("node_readiness_events_dropped_total", "Events that were not published.");
        let leader = Opts::new("leader_election_master_status", "1 on the replica that writes, else 0.");
        Self {
            requests: declare(&registry, IntCounterVec::new(requests, &["code", "method", "host"])),
            events_dropped: declare(&registry, IntCounter::with_opts(dropped)),
            is_leader: declare(&registry, IntGauge::with_opts(leader.const_label("name", LEASE_NAME))),
            nodes: WorkMetrics::new(&registry, "node"),
            rules: WorkMetrics::new(&registry, "nodereadiness-controller"),
            registry,
        }
    }
}

impl WorkMetrics {
    fn new(registry: &Registry, controller: &str) -> Self {
        let opts = |name: &str, help: &str| Opts::new(name, help).const_label("controller", controller);
        let queue = |name: &str, help| opts(&format!("workqueue_{name}"), help).const_label("name", controller);
        let run = |name: &str, help| opts(&format!("controller_runtime_reconcile_{name}"), help);
        let histogram = |opts: Opts| {
            let buckets = vec![0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0];
            declare(registry, Histogram::with_opts(HistogramOpts::from(opts).buckets(buckets)))
        };
        let counter = |opts: Opts| declare(registry, IntCounter::with_opts(opts));
        let results = declare(registry, IntCounterVec::new(run("total", "Evaluations, by result."), &["result"]));
        for result in [Reconciled::Success, Reconciled::Error, Reconciled::Requeue, Reconciled::RequeueAfter] {
            results.with_label_values(&[result.label()]);
        }
        Self {
            depth: declare(registry, IntGauge::with_opts(queue("depth", "Objects that wait to be evaluated."))),
            adds: counter(queue("adds_total", "Objects queued.")),
            retries: counter(queue("retries_total", "Objects queued again after a failure or a conflict.")),
            queue_duration: histogram(queue("queue_duration_seconds", "Time spent in the queue.")),
            results,
            errors: counter(run("errors_total", "Evaluations that failed.")),
            duration: histogram(run("time_seconds", "Time taken by an evaluation.")),
        }
    }

    pub fn count(&self, result: Reconciled) {
        self.results.with_label_values(&[result.label()]).inc();
        self.errors.inc_by(u64::from(result == Reconciled::Error));
        self.retries.inc_by(u64::from(matches!(result, Reconciled::Error | Reconciled::Requeue)));
    }
}
