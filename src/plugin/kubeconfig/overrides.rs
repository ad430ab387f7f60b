//! kubectl's flags that take the place of a part of the kubeconfig.

use std::path::PathBuf;

use kube::{
    Config,
    config::{Cluster, Context},
};

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Connection, as in kubectl")]
pub struct Overrides {
    /// The kubeconfig to use in place of KUBECONFIG
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,

    /// The kubeconfig's cluster to use
    #[arg(long, global = true, value_name = "NAME")]
    pub cluster: Option<String>,

    /// The kubeconfig's user to use
    #[arg(long, global = true, value_name = "NAME")]
    pub user: Option<String>,

    /// The namespace of the pod to explain, or of the objects to plan that name none
    #[arg(short, long, global = true, value_name = "NAME")]
    pub namespace: Option<String>,

    /// The address of the API server
    #[arg(short, long, global = true, value_name = "URL")]
    pub server: Option<String>,

    /// The bearer token to send
    #[arg(long, global = true)]
    pub token: Option<String>,

    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    pub as_user: Option<String>,

    /// A group to impersonate; may be repeated
    #[arg(long, global = true, value_name = "GROUP")]
    pub as_group: Vec<String>,

    /// The UID to impersonate
    #[arg(long, global = true, value_name = "UID")]
    pub as_uid: Option<String>,

    /// The certificates to trust
    #[arg(long, global = true, value_name = "FILE")]
    pub certificate_authority: Option<String>,

    /// Do not check the API server's certificate
    #[arg(long, global = true, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", hide_possible_values = true)]
    pub insecure_skip_tls_verify: Option<bool>,
}

/// An empty flag, as a script with an unset variable passes it, counts as none.
fn given(flag: &Option<String>) -> Option<String> {
    flag.clone().filter(|value| !value.is_empty())
}

impl Overrides {
    pub(super) fn without_empty_flags(&self) -> Self {
        Self {
            context: given(&self.context),
            cluster: given(&self.cluster),
            user: given(&self.user),
            namespace: given(&self.namespace),
            server: given(&self.server),
            token: given(&self.token),
            as_user: given(&self.as_user),
            ..self.clone()
        }
    }

    pub(super) fn on_context(&self, context: Context) -> Context {
        Context {
            cluster: self.cluster.clone().unwrap_or(context.cluster),
            user: self.user.clone().or(context.user),
            namespace: self.namespace.clone().or(context.namespace),
            ..context
        }
    }

    pub(super) fn on_cluster(&self, mut cluster: Cluster) -> Cluster {
        if self.server.is_some() {
            (cluster.server, cluster.tls_server_name) = (self.server.clone(), None);
        }
        if self.certificate_authority.is_some() || self.insecure_skip_tls_verify == Some(true) {
            cluster.certificate_authority.clone_from(&self.certificate_authority);
            (cluster.certificate_authority_data, cluster.insecure_skip_tls_verify) =
                (None, self.insecure_skip_tls_verify);
        }
        cluster
    }

    pub(super) fn on_config(&self, Config { auth_info: user, .. }: &mut Config) {
        if let Some(token) = &self.token {
            (user.token, user.token_file) = (Some(token.as_str().into()), None);
        }
        user.impersonate = self.as_user.clone().or(user.impersonate.take());
        user.impersonate_uid = self.as_uid.clone().or(user.impersonate_uid.take());
        if !self.as_group.is_empty() {
            user.impersonate_groups = Some(self.as_group.clone());
        }
    }
}
