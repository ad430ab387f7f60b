//! The `readiness-condition-reporter` program: a sidecar that turns an HTTP health check into a node condition.

mod check;
mod condition;
mod settings;

use std::{process::ExitCode, time::Duration};

use axum::routing::get;
use clap::Parser;
use kube::{Client, api::PostParams};
use prometheus::{Histogram, HistogramOpts, IntCounterVec, Opts, Registry};
use tokio::time::MissedTickBehavior;
use tracing::level_filters::LevelFilter;

use crate::{
    cluster::{self, RequestError, client, kubeconfig, nodes},
    pacing::ProblemLog,
    process, server,
    telemetry::{
        logging::{self, Encoder},
        metrics::{declare, process_registry},
    },
};
use check::{Checker, Observation};
use settings::Settings;

const NAME: &str = "readiness-condition-reporter";
const PREFIX: &str = "node_readiness_reporter";
/// How often a write is tried again after a conflict. The kubelet and other reporters write the same status.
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

async fn run(settings: Settings) -> anyhow::Result<ExitCode> {
    let stop = process::stop_signal()?;
    logging::start(settings.verbosity.filter(|level| *level > 0).map(|_| LevelFilter::DEBUG), Encoder::Console);
    let mut config = kubeconfig::load(settings.kubeconfig.as_deref())?;
    if let Some(user) = settings.user_to_impersonate() {
        (config.auth_info.impersonate, config.auth_info.impersonate_groups) = (Some(user), None);
    }
    let registry = process_registry(PREFIX);
    let source = registry.clone();
    let routes = server::metrics(move || std::future::ready(source.gather())).route("/healthz", get(async || "ok"));
    match settings.metrics_bind_address.listen("metrics") {
        Ok(listener) => {
            drop(listener.map(|listener| tokio::spawn(server::serve(listener, routes, None, server::CONNECTIONS))))
        }
        // A port that is taken is no reason to stop, because two reporters on the host network share its ports.
        Err(problem) => tracing::error!("{problem}. Reporting goes on without them"),
    }
    let reporter = Reporter {
        client: client::connect(config, NAME, client::Options::default())?,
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
            (tokio::time::interval(self.settings.check_interval()), ProblemLog::default(), "");
        let mut has_written = false;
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
            let result = self.write(&seen, has_written).await.unwrap_or_else(|error| {
                let (node, cause) = (&self.settings.node_name, &error.cause);
                let hint =
                    if cause.lacks_permission() { ". Grant get on nodes and update on nodes/status" } else { "" };
                log.will_retry(format_args!("cannot update node {node}: {}{hint}", cause.describe()));
                "error"
            });
            has_written |= result == "success";
            writes.with_label_values(&[result]).inc();
        }
    }

    /// Returns the result, as `condition_writes_total` names it.
    async fn write(&self, seen: &Observation, has_written: bool) -> Result<&'static str, cluster::Error> {
        let (name, mut conflicts) = (&self.settings.node_name, 0);
        let period = if has_written { self.heartbeat_period } else { Duration::ZERO };
        loop {
            let mut node = nodes::get_whole(&self.client, name).await?;
            let before = node.data.clone();
            // Times are in whole seconds, so a second write within one would change nothing, and prove nothing.
            if !condition::update(&mut node.data, &self.settings.condition_type, seen, period, cluster::now().wall)
                || node.data == before
            {
                return Ok("skipped");
            }
            match nodes::whole_api(&self.client).replace_status(name, &PostParams::default(), &node).await {
                Err(error) if error.code() == Some(409) && conflicts < CONFLICT_LIMIT => conflicts += 1,
                result => return result.map(|_| "success").map_err(cluster::cannot("update the node's status")),
            }
        }
    }
}
