//! Making kube's `Config` from a kubeconfig, as kubectl would. Every adjustment for where the two differ is in here.

mod exec;
mod files;
mod oidc;
mod overrides;
mod proxy;

use std::path::Path;

use anyhow::{Context as _, anyhow, ensure};
use kube::{
    Config,
    config::{AuthInfo, Cluster, Context, ExecAuthCluster, Kubeconfig},
};
pub use overrides::Overrides;
use rustls::pki_types::{CertificateDer, pem::PemObject};

const FAILED: &str = "cannot load the cluster's credentials";

/// For a program that keeps running. kube renews its credentials as they expire.
pub fn load(kubeconfig: Option<&Path>) -> anyhow::Result<Config> {
    load_with(&Overrides { kubeconfig: kubeconfig.map(Path::to_owned), ..Overrides::default() }).context(FAILED)
}

/// For one command. Credentials are fetched here and now, so that nobody is asked to log in twice.
pub fn load_for_command(overrides: &Overrides) -> anyhow::Result<Config> {
    let overrides = &overrides.without_empty_flags();
    let mut config = load_with(overrides).context(FAILED)?;
    if oidc::has_expired(&config.auth_info) && oidc::renew_with_kubectl(overrides).context(FAILED)? {
        config = load_with(overrides).context(FAILED)?;
    }
    exec::run_once(&mut config.auth_info).context(FAILED)?;
    Ok(config)
}

fn load_with(overrides: &Overrides) -> anyhow::Result<Config> {
    let file = files::read(overrides.kubeconfig.as_deref())?;
    let context = choose_context(&file, overrides)?;
    let cluster = file.clusters.iter().find(|named| named.name == context.cluster);
    let user = file.auth_infos.iter().find(|named| Some(&named.name) == context.user.as_ref());
    ensure!(user.is_some() || overrides.user.is_none(), "there is no user {:?}", context.user.unwrap_or_default());
    let is_named = !context.cluster.is_empty();
    let is_replaced = overrides.server.is_some() && overrides.cluster.is_none();
    ensure!(cluster.is_some() || !is_named || is_replaced, "there is no cluster {:?}", context.cluster);

    let cluster = overrides.on_cluster(cluster.and_then(|named| named.cluster.clone()).unwrap_or_default());
    let mut config = if is_named || cluster.server.is_some() || overrides.kubeconfig.is_some() {
        config_for(&cluster, user.and_then(|named| named.auth_info.clone()).unwrap_or_default())?
    } else {
        let advice = "no kubeconfig names a cluster. Pass --kubeconfig or set KUBECONFIG, or run inside a cluster";
        Config::incluster().map_err(|cause| anyhow!("{advice} ({cause})"))?
    };
    config.default_namespace = context.namespace.unwrap_or(config.default_namespace);
    overrides.on_config(&mut config);
    prefer_token(&mut config.auth_info)?;
    oidc::allow_public_client(&mut config.auth_info);
    Ok(config)
}

/// Flags can stand in for each part of a context, so there need not be one.
fn choose_context(file: &Kubeconfig, overrides: &Overrides) -> anyhow::Result<Context> {
    let name = overrides.context.as_ref().or(file.current_context.as_ref());
    let found = file.contexts.iter().find(|named| Some(&named.name) == name);
    if let Some(name) = name.filter(|_| found.is_none()) {
        let is_replaced = overrides.context.is_none() && (overrides.server.is_some() || overrides.cluster.is_some());
        ensure!(is_replaced, "there is no context {name:?}. `kubectl config get-contexts` lists them");
    }
    Ok(overrides.on_context(found.and_then(|named| named.context.clone()).unwrap_or_default()))
}

/// kube's own loader would also read the proxy variables, and it fails on values of `NO_PROXY` that kubectl takes.
fn config_for(cluster: &Cluster, mut user: AuthInfo) -> anyhow::Result<Config> {
    let loaded = ExecAuthCluster::try_from(cluster).map_err(plainly)?;
    let (roots, is_unchecked) = (&loaded.certificate_authority_data, cluster.insecure_skip_tls_verify == Some(true));
    let server = cluster.server.as_deref().context("the kubeconfig names no server. Pass --context or --server")?;
    let uses_tls =
        roots.is_some() || is_unchecked || user.client_certificate.is_some() || user.client_certificate_data.is_some();
    let url = with_scheme(server, if uses_tls { "https" } else { "http" });

    let mut config = Config::new(url.parse().with_context(|| format!("the server {server:?} is not a URL"))?);
    let parse = |pem: &Vec<u8>| CertificateDer::pem_slice_iter(pem).map(|der| der.map(|der| der.to_vec())).collect();
    let roots: Result<_, rustls::pki_types::pem::Error> = roots.as_ref().map(parse).transpose();
    config.root_cert = roots.context("the certificate authority is not in PEM")?;
    config.accept_invalid_certs = is_unchecked;
    config.tls_server_name.clone_from(&cluster.tls_server_name);
    config.proxy_url =
        proxy::choose(cluster.proxy_url.as_deref(), &config.cluster_url, |name| std::env::var(name).ok())?;
    if let Some(plugin) = user.exec.as_mut().filter(|plugin| plugin.provide_cluster_info) {
        plugin.cluster = Some(loaded);
    }
    config.auth_info = user;
    Ok(config)
}

fn with_scheme(address: &str, scheme: &str) -> String {
    if address.contains("://") { address.to_owned() } else { format!("{scheme}://{address}") }
}

/// A token's file counts before a token, and either before any other way to log in.
fn prefer_token(user: &mut AuthInfo) -> anyhow::Result<()> {
    if let Some(path) = &user.token_file {
        match std::fs::read_to_string(path) {
            // kube reads the file again as it changes, but would send the newline at its end too.
            Ok(text) => user.token = (text.trim() != text).then(|| text.trim().into()),
            Err(cause) => ensure!(user.token.is_some(), "cannot read the tokenFile {path}: {cause}"),
        }
    }
    if user.token.is_some() || user.token_file.is_some() {
        (user.auth_provider, user.exec, user.username) = (None, None, None);
    }
    Ok(())
}

/// kube's errors have their cause in their message, so their chain would say it twice.
fn plainly(error: impl std::error::Error) -> anyhow::Error {
    anyhow!("{error}")
}
