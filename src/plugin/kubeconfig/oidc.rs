//! The `oidc` auth provider.
//!
//! kube can renew an ID token, but does not save the new refresh token. Many providers take each one only once, so that
//! would log the user out of kubectl. So a command leaves the renewal to kubectl, and kube does it only without one.

use std::process::{Command, Stdio};

use anyhow::ensure;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use k8s_openapi::jiff::Timestamp;
use kube::config::AuthInfo;

use super::Overrides;

/// kubectl renews a token that has less than this left.
const LEAST_SECONDS_LEFT: f64 = 10.0;

pub fn has_expired(user: &AuthInfo) -> bool {
    let Some(provider) = user.auth_provider.as_ref().filter(|provider| provider.name == "oidc") else { return false };
    let soon = Timestamp::now().as_second() as f64 + LEAST_SECONDS_LEFT;
    provider.config.get("id-token").and_then(|token| expiry(token)).is_none_or(|expiry| expiry <= soon)
}

fn expiry(token: &str) -> Option<f64> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    serde_json::from_slice::<serde_json::Value>(&claims).ok()?.get("exp")?.as_f64()
}

/// Has kubectl make a request, for which it renews the token and saves it. Returns whether there is a kubectl.
pub fn renew_with_kubectl(overrides: &Overrides) -> anyhow::Result<bool> {
    let mut kubectl = Command::new("kubectl");
    kubectl.args(["get", "--raw=/version", "--request-timeout=15s"]).stdin(Stdio::null());
    if let Some(path) = &overrides.kubeconfig {
        kubectl.arg("--kubeconfig").arg(path);
    }
    let flags = [
        ("context", &overrides.context),
        ("cluster", &overrides.cluster),
        ("user", &overrides.user),
        ("server", &overrides.server),
        ("certificate-authority", &overrides.certificate_authority),
        ("insecure-skip-tls-verify", &overrides.insecure_skip_tls_verify.map(|is_on| is_on.to_string())),
    ];
    kubectl.args(flags.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?))));
    let Ok(output) = kubectl.output() else { return Ok(false) };
    let cause = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "the OIDC token has expired, and kubectl cannot renew it: {}", cause.trim());
    Ok(true)
}
