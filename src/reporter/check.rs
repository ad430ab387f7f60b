//! Asking the endpoint how it is.

use std::time::Duration;

use reqwest::{Client, Url, redirect};
use rustls::{ClientConfig, RootCertStore};

use crate::{cluster::root_cause, policy::text::printable, trust};

/// This is for a whole check, with its redirects and its body.
const DEADLINE: Duration = Duration::from_secs(10);
const MOST_REDIRECTS: usize = 10;
/// This is enough to say what is wrong, and little enough for every Node in the cluster to carry.
const BODY_BYTES: usize = 512;

#[derive(Clone, Debug, PartialEq)]
pub struct Observation {
    pub is_healthy: bool,
    pub reason: &'static str,
    pub message: String,
    /// The result of the check, as `checks_total` names it.
    pub result: &'static str,
}

pub struct Checker {
    client: Client,
    endpoint: Url,
}

/// Another host's health says nothing of this node, so a redirect to one is taken as the answer.
fn follow_on_same_host(attempt: redirect::Attempt) -> redirect::Action {
    let is_same_host = attempt.previous().first().is_some_and(|first| first.host() == attempt.url().host());
    if is_same_host && attempt.previous().len() <= MOST_REDIRECTS { attempt.follow() } else { attempt.stop() }
}

/// Trusts what `SSL_CERT_FILE` names, or else the system's bundle. Having neither is an error only if TLS `is_needed`.
fn tls_config(is_needed: bool) -> anyhow::Result<ClientConfig> {
    let loaded = rustls_native_certs::load_native_certs();
    let builder = ClientConfig::builder_with_provider(trust::provider()).with_safe_default_protocol_versions()?;
    let builder = match trust::verifier(loaded.certs) {
        Ok(verifier) => builder.dangerous().with_custom_certificate_verifier(verifier),
        Err(_) if !is_needed => builder.with_root_certificates(RootCertStore::empty()),
        Err(_) => {
            let cause = loaded.errors.first().map_or("none was found".to_owned(), ToString::to_string);
            anyhow::bail!("cannot load CA certificates for CHECK_ENDPOINT: {cause}. Point SSL_CERT_FILE at them")
        }
    };
    Ok(builder.with_no_client_auth())
}

impl Checker {
    pub fn new(endpoint: Url) -> anyhow::Result<Self> {
        let client = Client::builder()
            .tls_backend_preconfigured(tls_config(endpoint.scheme() == "https")?)
            .redirect(redirect::Policy::custom(follow_on_same_host))
            .referer(false)
            .no_proxy()
            .user_agent(super::NAME)
            .timeout(DEADLINE)
            // Each check makes a new connection, because an old one would still work when the server accepts no more.
            .pool_max_idle_per_host(0)
            .build()?;
        Ok(Self { client, endpoint })
    }

    pub async fn check(&self) -> Observation {
        self.ask().await.unwrap_or_else(|cause| Observation {
            is_healthy: false,
            reason: "EndpointConnectionError",
            message: format!("No answer from {}: {cause}", self.shown_endpoint()),
            result: "error",
        })
    }

    async fn ask(&self) -> Result<Observation, String> {
        let mut response =
            self.client.get(self.endpoint.clone()).send().await.map_err(|error| match error.is_timeout() {
                true => format!("timed out after {DEADLINE:?}"),
                false => root_cause(&error.without_url()),
            })?;
        let answered = format!("{} answered {}", self.shown_endpoint(), response.status());
        if response.status().is_success() {
            return Ok(Observation { is_healthy: true, reason: "EndpointOK", message: answered, result: "healthy" });
        }
        let mut bytes = Vec::new();
        while bytes.len() < BODY_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            bytes.extend(chunk.iter().take(BODY_BYTES - bytes.len()));
        }
        let words = printable(&String::from_utf8_lossy(&bytes));
        let message = if words.is_empty() { answered } else { format!("{answered}: {words}") };
        Ok(Observation { is_healthy: false, reason: "EndpointNotReady", message, result: "unhealthy" })
    }

    /// The URL without its user and query. Those can hold secrets, and many people can read a Node.
    fn shown_endpoint(&self) -> String {
        format!("{}{}", self.endpoint.origin().ascii_serialization(), self.endpoint.path())
    }
}
