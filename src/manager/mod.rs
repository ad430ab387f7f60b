//! The `node-readiness-controller` program: servers, election, and the controller between them.

mod delete_rules;
mod flags;

use std::{path::Path, process::ExitCode, sync::Arc, time::Instant};

use anyhow::anyhow;
use clap::Parser;
use kube::{Client, Config};
use tokio::{sync::Mutex, task::JoinSet};

use crate::{
    CONTROLLER_NAME, USUAL_NAMESPACE, VERSION, api,
    cluster::{
        client::{self, Fence, Options},
        evaluations, kubeconfig,
        lease::Elector,
    },
    controller::{Operator, Settings},
    policy::text::counted,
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
            Some(Command::DeleteRules { names }) => return delete_rules::run(&start_hook(&flags)?, names).await,
            Some(Command::DeleteEvaluations) => {
                let client = start_hook(&flags)?;
                let names = evaluations::names(&client).await?;
                evaluations::delete_each(&client, &names).await?;
                tracing::info!("deleted {}", counted(names.len(), "NodeReadinessEvaluation"));
            }
            None => run(&flags).await?,
        }
        Ok(ExitCode::SUCCESS)
    })
}

/// Connects, for a command that the chart runs at an uninstall.
fn start_hook(flags: &Flags) -> anyhow::Result<Client> {
    client::connect(start(flags)?, CONTROLLER_NAME, Options::default())
}

/// Starts the log, and finds the cluster.
fn start(flags: &Flags) -> anyhow::Result<Config> {
    logging::start(flags.zap_log_level, flags.log_format());
    kubeconfig::load(given(&flags.kubeconfig).map(Path::new))
}

/// Where the ConfigMap of the taints' keys is kept. The order is upstream's.
fn own_namespace(flags: &Flags, of_lease: &str) -> String {
    let of_pod = std::env::var("POD_NAMESPACE").ok();
    let names_lease = flags.leader_elect || given(&flags.leader_election_namespace).is_some();
    given(&of_pod).unwrap_or(if names_lease { of_lease } else { USUAL_NAMESPACE }).to_owned()
}

/// Treats an empty flag as absent. Upstream does, and Helm charts pass empty flags.
fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}

async fn run(flags: &Flags) -> anyhow::Result<()> {
    let (started, stop) = (Instant::now(), process::stop_signal()?);
    let config = start(flags)?;
    tracing::info!("{CONTROLLER_NAME} {VERSION} is starting against {}", config.cluster_url);
    if !flags.without_effect().is_empty() {
        tracing::warn!("these flags are accepted and have no effect: {}", flags.without_effect().join(", "));
    }
    let connect = |options| client::connect(config.clone(), CONTROLLER_NAME, options);
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| CONTROLLER_NAME.to_owned());
    let instance = format!("{host}_{:016x}", fastrand::u64(..));
    let namespace = given(&flags.leader_election_namespace).unwrap_or(&config.default_namespace);
    let (fence, rate_limit) =
        (flags.leader_elect.then(Fence::closed), flags.rate_limit().map(Mutex::new).map(Arc::new));
    let writer = |gives_way| {
        connect(Options { rate_limit: rate_limit.clone(), gives_way, fence: fence.clone(), ..Options::default() })
    };
    let settings = Settings {
        // Upstream reads 0 as 1.
        node_workers: flags.node_concurrent_reconciles.max(1),
        rule_workers: flags.rule_concurrent_reconciles.max(1),
        status_node_limit: flags.status_node_limit.into(),
        extra_taint_keys: flags.extra_taint_keys.iter().map(|key| key.as_str().into()).collect(),
        instance: instance.clone(),
        own_namespace: own_namespace(flags, namespace),
        evaluations_client: flags.enable_node_readiness_evaluation.then(|| writer(true)).transpose()?,
    };
    let (operator, driver) =
        Operator::new(settings, writer(false)?, connect(Options { is_for_watches: true, ..Options::default() })?);
    let mut servers = start_servers(flags, &operator, connect(Options::default())?).await?;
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
