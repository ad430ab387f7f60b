//! The `readiness-condition-reporter` program: a sidecar that turns an HTTP health check into a node condition.

mod check;
mod condition;
mod settings;

use std::{process::ExitCode, time::Duration};

use axum::routing::get;
use clap::Parser;
use prometheus::{Histogram, HistogramOpts, IntCounterVec, Opts, Registry};
use serde::de::IgnoredAny;
use tokio::time::MissedTickBehavior;
use tracing::level_filters::LevelFilter;

use crate::{
    cluster::{
        self,
        client::{Client, load_config},
        error::ApiError,
        nodes,
        pacing::Retry,
    },
    process::{self, Fatal},
    server,
    telemetry::{
        logging::{self, Encoder},
        metrics::{declare, process_registry},
    },
};
use check::{Checker, Observation};
use settings::Settings;

const NAME: &str = "readiness-condition-reporter";
const PREFIX: &str = "node_readiness_reporter";
/// The kubelet and other reporters write the same status.
const CONFLICT_LIMIT: u32 = 10;

struct Reporter {
    settings: Settings,
    client: Client,
    checker: Checker,
    heartbeat_period: Duration,
}

/// Runs `readiness-condition-reporter` with the process's arguments and environment.
pub fn run_reporter() -> ExitCode {
    let settings = Settings::parse_from(process::go_style(std::env::args_os()));
    process::run(1, run(settings))
}

async fn run(settings: Settings) -> Result<ExitCode, Fatal> {
    let stop = process::stop_signal()?;
    logging::start(settings.verbosity.filter(|level| *level > 0).map(|_| LevelFilter::DEBUG), Encoder::Console);
    let mut config = load_config(settings.kubeconfig.as_deref(), None).await?;
    if let Some(user) = settings.user_to_impersonate() {
        (config.auth_info.impersonate, config.auth_info.impersonate_groups) = (Some(user), None);
    }
    let registry = process_registry(PREFIX);
    let source = registry.clone();
    let routes = server::metrics(move || source.gather()).route("/healthz", get(async || "ok"));
    match settings.metrics_bind_address.listen("metrics") {
        Ok(listener) => drop(listener.map(|listener| tokio::spawn(server::serve(listener, routes, None)))),
        // Two reporters on the host network share its ports.
        Err(problem) => tracing::error!("{problem}. Reporting goes on without them"),
    }
    let reporter = Reporter {
        client: Client::new(config, NAME)?,
        checker: Checker::new(settings.check_endpoint.clone())?,
        heartbeat_period: settings.heartbeat_period(),
        settings,
    };
    tokio::select! {
        never = reporter.keep_reporting(&registry) => never,
        () = stop => Ok(ExitCode::SUCCESS),
    }
}

impl Reporter {
    async fn keep_reporting(&self, registry: &Registry) -> ! {
        let results = |name: &str, help: &str, known: [&str; 3]| {
            let counters =
                declare(registry, IntCounterVec::new(Opts::new(format!("{PREFIX}_{name}"), help), &["result"]));
            known.iter().for_each(|result| drop(counters.with_label_values(&[result])));
            counters
        };
        let checks = results("checks_total", "Checks of the endpoint.", ["healthy", "unhealthy", "error"]);
        let writes = results("condition_writes_total", "Writes of the condition.", ["success", "error", "skipped"]);
        let duration = HistogramOpts::new(format!("{PREFIX}_check_duration_seconds"), "Time taken by a check.");
        let duration = declare(registry, Histogram::with_opts(duration));

        let (mut ticks, mut log, mut last_reason) =
            (tokio::time::interval(self.settings.check_interval()), Retry::default(), "");
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let timer = duration.start_timer();
            let seen = self.checker.check().await;
            timer.observe_duration();
            checks.with_label_values(&[seen.result]).inc();
            if std::mem::replace(&mut last_reason, seen.reason) == seen.reason {
                tracing::debug!(detail = seen.message, "{}", seen.reason);
            } else {
                tracing::info!(detail = seen.message, "{}", seen.reason);
            }
            let result = self.write(&seen).await.unwrap_or_else(|error| {
                let hint =
                    if error.lacks_permission() { ". Grant get on nodes and update on nodes/status" } else { "" };
                log.complain(format!(
                    "cannot update node {}, and will keep trying: {error}{hint}",
                    self.settings.node_name
                ));
                "error"
            });
            writes.with_label_values(&[result]).inc();
        }
    }

    /// Returns the result, as `condition_writes_total` names it.
    async fn write(&self, seen: &Observation) -> Result<&'static str, ApiError> {
        let (path, mut conflicts) = (nodes::path(&self.settings.node_name), 0);
        loop {
            let mut node = self.client.get(&path).await?;
            if !condition::update(&mut node, &self.settings.condition_type, seen, self.heartbeat_period, cluster::now())
            {
                return Ok("skipped");
            }
            match self.client.replace::<IgnoredAny>(&format!("{path}/status"), &node).await {
                Err(error) if error.code() == Some(409) && conflicts < CONFLICT_LIMIT => conflicts += 1,
                result => return result.map(|_| "success"),
            }
        }
    }
}
