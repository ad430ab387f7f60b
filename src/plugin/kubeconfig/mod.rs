//! What only a command needs of a kubeconfig: kubectl's flags, and one login for all its requests.

mod exec;
mod oidc;
mod overrides;

use anyhow::{Context, ensure};
use kube::Config;
pub use overrides::Overrides;

use crate::cluster::kubeconfig::{self, FAILED};

/// Credentials are fetched here and now, so that nobody is asked to log in twice.
pub fn load(overrides: &Overrides) -> anyhow::Result<Config> {
    let overrides = &overrides.without_empty_flags();
    let mut config = load_with(overrides).context(FAILED)?;
    if oidc::has_expired(&config.auth_info) && oidc::renew_with_kubectl(overrides).context(FAILED)? {
        config = load_with(overrides).context(FAILED)?;
    }
    exec::run_once(&mut config.auth_info).context(FAILED)?;
    Ok(config)
}

/// Flags can stand in for each part of a context, so a part that they replace need not exist.
fn load_with(overrides: &Overrides) -> anyhow::Result<Config> {
    let (path, has_server) = (overrides.kubeconfig.as_deref(), overrides.server.is_some());
    let file = kubeconfig::read(path)?;
    let context = match kubeconfig::context_named(&file, overrides.context.as_ref().or(file.current_context.as_ref())) {
        Err(_) if overrides.context.is_none() && (has_server || overrides.cluster.is_some()) => Default::default(),
        found => found?,
    };
    let context = overrides.on_context(context);
    let user = kubeconfig::user_of(&file, &context);
    ensure!(user.is_some() || overrides.user.is_none(), "there is no user {:?}", context.user.unwrap_or_default());
    let cluster = match kubeconfig::cluster_of(&file, &context) {
        Err(_) if has_server && overrides.cluster.is_none() => Default::default(),
        found => found?,
    };
    let mut config = kubeconfig::assemble(&context, &overrides.on_cluster(cluster), user, path)?;
    overrides.on_config(&mut config);
    kubeconfig::choose_login(&mut config.auth_info)?;
    Ok(config)
}
