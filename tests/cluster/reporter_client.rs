//! How the reporter reaches its endpoint: redirects, credentials and certificates.

use axum::{Router, extract::Path, response::Redirect, routing::get};
use axum_server::tls_rustls::RustlsConfig;
use http::{HeaderMap, StatusCode};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};

use crate::{
    reporter::{CONDITION, reporter},
    support::*,
};

/// The reason and the message of the first report about this URL.
fn first_report(cluster: &Cluster, url: &str, settings: &[(&str, &str)]) -> String {
    cluster.api.delete(&node_path("n"));
    cluster.add_node(node("n", ""));
    let _reporter = reporter(cluster, cluster.api.token.as_ref().unwrap(), url, settings);
    let found = wait_for("a report", || Some(cluster.node("n").condition(CONDITION).clone()).filter(Value::is_object));
    format!("{}: {}", found["reason"].text(), found["message"].text())
}

#[test]
fn ten_redirects_on_the_same_host_are_followed_with_the_credentials_of_the_url() {
    let cluster = Cluster::new();
    let guarded = async |headers: HeaderMap| match headers.get("authorization") {
        Some(given) if *given == format!("Basic {}", base64("user:p@ss")) => StatusCode::OK,
        _ => StatusCode::UNAUTHORIZED,
    };
    let hop = async |Path(left): Path<u8>| Redirect::to(&format!("/hops/{}", left - 1));
    let away = async |headers: HeaderMap| {
        Redirect::to(&format!("http://{}/hops/0", headers["host"].to_str().unwrap().replace("127.0.0.1", "localhost")))
    };
    let (url, _server) =
        serve(Router::new().route("/hops/0", get(guarded)).route("/hops/{left}", get(hop)).route("/away", get(away)));
    let report = |path: &str| first_report(&cluster, &(url.replace("://", "://user:p%40ss@") + path), &[]);
    assert_eq!(report("/hops/10"), format!("EndpointOK: {url}/hops/10 answered 200 OK"));
    assert_eq!(report("/hops/11"), format!("EndpointNotReady: {url}/hops/11 answered 303 See Other"));
    assert_eq!(report("/away"), format!("EndpointNotReady: {url}/away answered 303 See Other"));
    assert_has(&first_report(&cluster, &format!("{url}/hops/0"), &[]), &["401"]);
}

/// A certificate as `openssl req -x509` makes it, and its key.
pub fn self_signed_ca(name: &str, last_year: i32) -> (String, String) {
    let (mut parameters, key) = (CertificateParams::new([name.to_owned()]).unwrap(), KeyPair::generate().unwrap());
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.not_after = rcgen::date_time_ymd(last_year, 1, 1);
    (parameters.self_signed(&key).unwrap().pem(), key.serialize_pem())
}

/// Serves `routes` on loopback, and returns their URL.
pub fn serve_tls(runtime: &tokio::runtime::Runtime, certificate: String, key: String, routes: Router) -> String {
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap().into_std().unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    runtime.spawn(async move {
        let tls = RustlsConfig::from_pem(certificate.into(), key.into()).await.unwrap();
        axum_server::from_tcp_rustls(listener, tls).unwrap().serve(routes.into_make_service()).await
    });
    url
}

#[test]
fn a_self_signed_certificate_is_trusted_if_it_is_named_current_and_for_that_host() {
    let (cluster, runtime) = (Cluster::new(), tokio::runtime::Runtime::new().unwrap());
    let stranger = self_signed_ca("127.0.0.1", 3000).0;
    let cases = [
        (new_certificate(), None, "EndpointOK"),
        (self_signed_ca("127.0.0.1", 3000), None, "EndpointOK"),
        (self_signed_ca("127.0.0.1", 3000), Some(stranger), "UnknownIssuer"),
        (self_signed_ca("127.0.0.1", 2000), None, "expired"),
        (self_signed_ca("elsewhere.test", 3000), None, "not valid for name"),
    ];
    for ((certificate, key), trusted_instead, words) in cases {
        let trusted = cluster.scratch.write("trusted.pem", trusted_instead.as_ref().unwrap_or(&certificate));
        let url = serve_tls(&runtime, certificate, key, Router::new().fallback(async || "ok")) + "/";
        assert_has(&first_report(&cluster, &url, &[("SSL_CERT_FILE", &trusted)]), &[words]);
    }
}
