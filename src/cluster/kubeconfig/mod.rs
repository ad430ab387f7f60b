//! Making kube's `Config` from a kubeconfig, as kubectl would. The plugin adds kubectl's flags to these steps.

mod files;
mod proxy;

use std::path::Path;

use anyhow::{Context as _, anyhow, ensure};
pub use files::read;
use kube::{
    Config,
    config::{AuthInfo, Cluster, Context, ExecAuthCluster, Kubeconfig},
};
use rustls::pki_types::{CertificateDer, pem::PemObject};

pub const FAILED: &str = "cannot load the cluster's credentials";

/// For a program that keeps running. Its credentials are renewed as they expire.
pub fn load(path: Option<&Path>) -> anyhow::Result<Config> {
    let load = || {
        let file = read(path)?;
        let context = context_named(&file, file.current_context.as_ref())?;
        let mut config = assemble(&context, &cluster_of(&file, &context)?, user_of(&file, &context), path)?;
        choose_login(&mut config.auth_info).map(|()| config)
    };
    load().context(FAILED)
}

/// Without a name, the context is empty.
pub fn context_named(file: &Kubeconfig, name: Option<&String>) -> anyhow::Result<Context> {
    let Some(name) = name else { return Ok(Context::default()) };
    let found = file.contexts.iter().find(|named| named.name == *name);
    let found =
        found.with_context(|| format!("there is no context {name:?}. `kubectl config get-contexts` lists them"))?;
    Ok(found.context.clone().unwrap_or_default())
}

pub fn cluster_of(file: &Kubeconfig, context: &Context) -> anyhow::Result<Cluster> {
    let found = file.clusters.iter().find(|named| named.name == context.cluster);
    ensure!(found.is_some() || context.cluster.is_empty(), "there is no cluster {:?}", context.cluster);
    Ok(found.and_then(|named| named.cluster.clone()).unwrap_or_default())
}

pub fn user_of(file: &Kubeconfig, context: &Context) -> Option<AuthInfo> {
    let found = file.auth_infos.iter().find(|named| Some(&named.name) == context.user.as_ref())?;
    Some(found.auth_info.clone().unwrap_or_default())
}

/// If nothing names a cluster, and no file was asked for, this is the configuration of a pod.
pub fn assemble(
    context: &Context,
    cluster: &Cluster,
    user: Option<AuthInfo>,
    asked_for: Option<&Path>,
) -> anyhow::Result<Config> {
    let mut config = if !context.cluster.is_empty() || cluster.server.is_some() || asked_for.is_some() {
        config_for(cluster, user.unwrap_or_default())?
    } else {
        let advice = "no kubeconfig names a cluster. Pass --kubeconfig or set KUBECONFIG, or run inside a cluster";
        Config::incluster().map_err(|cause| anyhow!("{advice} ({cause})"))?
    };
    config.default_namespace = context.namespace.clone().unwrap_or(config.default_namespace);
    Ok(config)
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
pub fn choose_login(user: &mut AuthInfo) -> anyhow::Result<()> {
    if let Some(path) = &user.token_file {
        match std::fs::read_to_string(path) {
            Ok(text) => user.token = Some(text.trim().into()),
            Err(cause) => ensure!(user.token.is_some(), "cannot read the tokenFile {path}: {cause}"),
        }
    }
    if user.token.is_some() || user.token_file.is_some() {
        (user.auth_provider, user.exec, user.username) = (None, None, None);
    }
    // kube demands a secret for OIDC, which a public client does not have.
    if let Some(provider) = user.auth_provider.as_mut().filter(|provider| provider.name == "oidc") {
        provider.config.entry("client-secret".to_owned()).or_default();
    }
    Ok(())
}

/// kube's errors have their cause in their message, so their chain would say it twice.
fn plainly(error: impl std::error::Error) -> anyhow::Error {
    anyhow!("{error}")
}
