//! The connections to the API server, with kube's own layers on top.
//!
//! kube's `ClientBuilder` makes connections that hold back each small packet, which costs a new one 40 ms. It also sends
//! no password to a SOCKS proxy, and refuses a self-signed server that kubectl takes.

use std::error::Error;

use http::{Request, Response, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::{
    client::{
        legacy::{
            self,
            connect::{self, HttpConnector, proxy},
        },
        proxy::matcher::Matcher,
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Config,
    client::{Body, ConfigExt},
};
use tower::{BoxError, Service, ServiceBuilder, util::BoxCloneService};

use super::token_file;
use crate::trust;

/// One read brings at most one TLS record, which is this large. Each piece of a body keeps its whole buffer until the body
/// has ended, so larger buffers would only multiply the memory that a page takes. An answer's headers must fit in it too.
const READ_BUFFER_BYTES: usize = 16 << 10;

pub type Answer = Response<hyper::body::Incoming>;
pub type Transport = BoxCloneService<Request<Body>, Answer, BoxError>;

pub fn transport(config: &Config) -> anyhow::Result<Transport> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let matcher = config.proxy_url.as_ref().map(|url| Matcher::builder().all(url.to_string()).build());
    let Some(proxy) = matcher.and_then(|matcher| matcher.intercept(&config.cluster_url)) else {
        return transport_on(tcp, config);
    };
    if proxy.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks")) {
        let log_in =
            |socks: proxy::SocksV5<_>, (user, password): (&str, &str)| socks.with_auth(user.into(), password.into());
        transport_on(proxy.raw_auth().into_iter().fold(proxy::SocksV5::new(proxy.uri().clone(), tcp), log_in), config)
    } else {
        let tunnel = proxy::Tunnel::new(proxy.uri().clone(), with_tls(tcp, config)?);
        transport_on(proxy.basic_auth().cloned().into_iter().fold(tunnel, proxy::Tunnel::with_auth), config)
    }
}

fn with_tls<C>(connector: C, config: &Config) -> anyhow::Result<HttpsConnector<C>> {
    let mut tls = config.rustls_client_config()?;
    // Inside a cluster the roots come from a file, which kube reads again as it changes.
    if let Some(roots) = config.root_cert.clone()
        && !config.accept_invalid_certs
        && config.root_cert_file.is_none()
    {
        tls.dangerous().set_certificate_verifier(trust::verifier(roots.into_iter().map(Into::into).collect())?);
    }
    let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    Ok(builder.enable_http1().wrap_connector(connector))
}

fn transport_on<C>(connector: C, config: &Config) -> anyhow::Result<Transport>
where
    C: Service<Uri, Future: Send, Error: Error + Send + Sync> + Clone + Send + Sync + 'static,
    C::Response: connect::Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin,
{
    let mut connector = TimeoutConnector::new(with_tls(connector, config)?);
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_read_timeout(config.read_timeout);
    connector.set_write_timeout(config.write_timeout);
    connector.set_reset_reader_on_write(true);
    let mut client = legacy::Client::builder(TokioExecutor::new());
    client.pool_timer(TokioTimer::new()).http1_max_buf_size(READ_BUFFER_BYTES);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_request(token_file::keep_current(config.auth_info.token_file.clone()))
        .map_err(BoxError::from)
        .service(client.build(connector));
    Ok(BoxCloneService::new(service))
}
