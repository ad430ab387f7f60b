//! Asking the endpoint how it is.

use std::time::Duration;

use http::{Request, Uri, header};
use http_body_util::{BodyExt, Empty};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use rustls::{ClientConfig, RootCertStore};
use tokio::time::{Instant, timeout_at};

use crate::{cluster::root_cause, policy::text::printable};

const DEADLINE: Duration = Duration::from_secs(10);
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
    client: Client<HttpsConnector<HttpConnector>, Empty<&'static [u8]>>,
    endpoint: Uri,
}

impl Checker {
    pub fn new(endpoint: Uri) -> anyhow::Result<Self> {
        #[allow(deprecated, reason = "kube uses ring, and one crypto provider is enough")]
        let tls = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let tls = tls.with_safe_default_protocol_versions()?;
        let tls = match endpoint.scheme_str() {
            Some("https") => tls.with_native_roots().map_err(|error| {
                anyhow::anyhow!("cannot load CA certificates for CHECK_ENDPOINT: {error}. Point SSL_CERT_FILE at them")
            })?,
            _ => tls.with_root_certificates(RootCertStore::empty()),
        };
        let builder = HttpsConnectorBuilder::new().with_tls_config(tls.with_no_client_auth());
        // Each check makes a new connection, because an old one would still work when the server accepts no more.
        let client = Client::builder(TokioExecutor::new())
            .pool_max_idle_per_host(0)
            .build(builder.https_or_http().enable_http1().build());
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
        let deadline = Instant::now() + DEADLINE;
        let request = Request::get(&self.endpoint).header(header::USER_AGENT, super::NAME).body(Empty::new());
        let response = timeout_at(deadline, self.client.request(request.map_err(|error| error.to_string())?)).await;
        let response =
            response.map_err(|_| format!("timed out after {DEADLINE:?}"))?.map_err(|error| root_cause(&error))?;
        let (head, mut body) = response.into_parts();
        let answered = format!("{} answered {}", self.shown_endpoint(), head.status);
        if head.status.is_success() {
            return Ok(Observation { is_healthy: true, reason: "EndpointOK", message: answered, result: "healthy" });
        }
        let mut bytes = Vec::new();
        while bytes.len() < BODY_BYTES
            && let Ok(Some(Ok(frame))) = timeout_at(deadline, body.frame()).await
        {
            bytes.extend(frame.data_ref().into_iter().flatten().take(BODY_BYTES - bytes.len()));
        }
        let words = printable(&String::from_utf8_lossy(&bytes));
        let message = if words.is_empty() { answered } else { format!("{answered}: {words}") };
        Ok(Observation { is_healthy: false, reason: "EndpointNotReady", message, result: "unhealthy" })
    }

    /// The URL without its user and query. Those can hold secrets, and many people can read a Node.
    fn shown_endpoint(&self) -> String {
        let uri = &self.endpoint;
        let host = uri.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
        format!("{}://{host}{}", uri.scheme_str().unwrap_or_default(), uri.path())
    }
}
