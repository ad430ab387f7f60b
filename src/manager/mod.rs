//! The `node-readiness-controller` program: servers, election, and the controller between them.

mod delete_rules;
mod flags;

use std::{path::Path, process::ExitCode, sync::Arc, time::Instant};

use anyhow::anyhow;
use clap::Parser;
use kube::Client;
use tokio::task::JoinSet;

use crate::{
    CONTROLLER_NAME, VERSION, api,
    cluster::{
        client::{self, Fence, Options},
        kubeconfig,
        lease::Elector,
    },
    controller::{Operator, Settings},
    process,
    server::{self, CONNECTIONS, Certificate, WEBHOOK_CONNECTIONS},
    telemetry::logging,
};
use flags::{Command, Flags};

/// Runs `node-readiness-controller` with the process's arguments.
pub fn run_controller() -> ExitCode {
    let flags = Flags::parse_from(process::go_style(std::env::args_os()));
    process::run(1, async {
        match &flags.command {
            Some(Command::Crd) => process::print(&api::crd_yaml()?)?,
            Some(Command::DeleteRules { names }) => {
                logging::start(flags.zap_log_level, flags.zap_encoder);
                let config = kubeconfig::load(given(&flags.kubeconfig).map(Path::new))?;
                delete_rules::run(&client::connect(config, CONTROLLER_NAME, Options::default())?, names).await?;
            }
            None => run(&flags).await?,
        }
        Ok(ExitCode::SUCCESS)
    })
}

/// Treats an empty flag as absent. Upstream does, and Helm charts pass empty flags.
fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}

async fn run(flags: &Flags) -> anyhow::Result<()> {
    let (started, stop) = (Instant::now(), process::stop_signal()?);
    logging::start(flags.zap_log_level, flags.zap_encoder);
    let config = kubeconfig::load(given(&flags.kubeconfig).map(Path::new))?;
    tracing::info!("{CONTROLLER_NAME} {VERSION} is starting against {}", config.cluster_url);
    if !flags.without_effect().is_empty() {
        tracing::warn!("these flags are accepted and have no effect: {}", flags.without_effect().join(", "));
    }
    let connect = |options| client::connect(config.clone(), CONTROLLER_NAME, options);
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| CONTROLLER_NAME.to_owned());
    let instance = format!("{host}_{:016x}", fastrand::u64(..));
    let settings = Settings {
        // Upstream reads 0 as 1.
        node_workers: flags.node_concurrent_reconciles.max(1),
        rule_workers: flags.rule_concurrent_reconciles.max(1),
        status_node_limit: flags.status_node_limit.into(),
        extra_taint_keys: flags.extra_taint_keys.iter().map(|key| key.as_str().into()).collect(),
        instance: instance.clone(),
    };
    let fence = flags.leader_elect.then(Fence::closed);
    let client = connect(Options { rate_limit: flags.rate_limit(), fence: fence.clone(), ..Options::default() })?;
    let (operator, driver) =
        Operator::new(settings, client, connect(Options { is_for_watches: true, ..Options::default() })?);
    let mut servers = start_servers(flags, &operator, connect(Options::default())?).await?;
    let namespace = given(&flags.leader_election_namespace).unwrap_or(&config.default_namespace);
    let mut elector = match fence {
        Some(fence) => {
            let operator = operator.clone();
            let on_write = move |has_landed| operator.note_write(has_landed);
            Some(Elector::new(connect(Options::default())?, namespace, instance, fence, on_write))
        }
        None => None,
    };

    let lead = async {
        match &mut elector {
            Some(elector) => lead_when_elected(&operator, elector).await,
            None => operator.lead(started).await,
        }
    };
    let stop = async {
        stop.await;
        tracing::info!("stopping");
        operator.drain().await;
    };
    let result = tokio::select! {
        () = driver.run() => Err(anyhow!("a watch ended")),
        () = lead => Err(anyhow!("the rule controller ended")),
        Some(ended) = servers.join_next() => Err(anyhow!("a server ended: {ended:?}")),
        () = stop => Ok(()),
    };
    if let Some(elector) = elector {
        elector.release().await;
    }
    result
}

/// Returns only if the rule controller has ended. A leader that loses the Lease stands by, with its caches still warm.
async fn lead_when_elected(operator: &Arc<Operator>, elector: &mut Elector) {
    loop {
        tracing::info!("standing by for the lease");
        elector.acquire().await;
        tracing::info!("this replica is now the leader");
        tokio::select! {
            () = operator.lead(Instant::now()) => return,
            () = elector.keep() => tracing::error!("the lease was lost, so this replica has stopped writing"),
        }
        operator.step_down().await;
    }
}

async fn start_servers(
    flags: &Flags,
    operator: &Arc<Operator>,
    reviewer: Client,
) -> anyhow::Result<JoinSet<anyhow::Result<()>>> {
    let mut servers = JoinSet::new();
    if let Some(listener) = flags.health_probe_bind_address.listen("probes")? {
        servers.spawn(server::serve(listener, server::probes(operator.clone()), None, CONNECTIONS));
    }
    if let Some(listener) = flags.metrics_bind_address.listen("metrics")? {
        let source = operator.clone();
        let routes = server::metrics(move || source.clone().gather_metrics());
        if flags.metrics_secure {
            let certificate = Certificate::load_or_self_signed(given(&flags.metrics_cert_dir).map(Path::new)).await?;
            servers.spawn(server::serve(
                listener,
                server::require_scrape_permission(routes, reviewer),
                Some(certificate),
                CONNECTIONS,
            ));
        } else {
            servers.spawn(server::serve(listener, routes, None, CONNECTIONS));
        }
    }
    if flags.enable_webhook
        && let Some(listener) = flags.webhook_bind_address.listen("the webhook")?
    {
        let certificate = Certificate::load(&flags.webhook_cert_dir).await?;
        servers.spawn(server::serve(
            listener,
            server::webhook(operator.clone()),
            Some(certificate),
            WEBHOOK_CONNECTIONS,
        ));
    }
    Ok(servers)
}
