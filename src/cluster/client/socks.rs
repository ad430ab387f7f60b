//! A SOCKS proxy that asks for a password. kube would not send it, so this puts kube's layers on a connector that does.

use http_body_util::BodyExt;
use hyper_util::{
    client::{
        legacy::{
            Client as HttpClient,
            connect::{HttpConnector, proxy::SocksV5},
        },
        proxy::matcher::Matcher,
    },
    rt::TokioExecutor,
};
use kube::{
    Config,
    client::{Body, ClientBuilder, ConfigExt, DynBody},
};
use tower::{BoxError, ServiceBuilder, ServiceExt, util::BoxService};

type Service = BoxService<http::Request<Body>, http::Response<Box<DynBody>>, BoxError>;

/// A connector that logs in to the proxy, if that is a SOCKS proxy whose address has a user in it.
pub fn login(config: &Config) -> Option<SocksV5<HttpConnector>> {
    let matcher = Matcher::builder().all(config.proxy_url.as_ref()?.to_string()).build();
    let proxy = matcher.intercept(&config.cluster_url)?;
    let ((user, password), mut tcp) = (proxy.raw_auth()?, HttpConnector::new());
    tcp.enforce_http(false);
    Some(SocksV5::new(proxy.uri().clone(), tcp).with_auth(user.to_owned(), password.to_owned()))
}

pub fn builder(config: &Config, connector: SocksV5<HttpConnector>) -> kube::Result<ClientBuilder<Service>> {
    let http =
        HttpClient::builder(TokioExecutor::new()).build(config.rustls_https_connector_with_connector(connector)?);
    let http =
        http.map_response(|response| response.map(|body| Box::new(body.map_err(BoxError::from)) as Box<DynBody>));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(ClientBuilder::new(service.boxed(), &config.default_namespace))
}
