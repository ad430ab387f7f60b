//! A loopback proxy to the real API server that counts, delays and breaks requests.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{
    body::{Body, Bytes},
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream};
use http_body_util::{BodyExt, Full};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use rustls::pki_types::{CertificateDer, pem::PemObject};

use super::*;

const POLL: Duration = Duration::from_millis(5);

/// A request, with its URL parsed, so that no test depends on how a client orders or spells its parameters.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub path: String,
    pub query: BTreeMap<String, String>,
    pub at: Instant,
}

impl Call {
    pub fn parameter(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    pub fn is_watch(&self) -> bool {
        self.parameter("watch") == "true"
    }

    pub fn watches_nodes(&self) -> bool {
        self.is_watch() && self.path == NODES
    }

    pub fn writes(&self) -> bool {
        self.method != "GET"
    }

    pub fn writes_node(&self) -> bool {
        self.writes() && self.path.starts_with(NODES) && self.path != node_path(SENTINEL)
    }

    pub fn writes_status(&self) -> bool {
        self.writes() && self.path.starts_with(RULES) && self.path.ends_with("/status")
    }

    pub fn reads_rules(&self) -> bool {
        !self.writes() && self.path.starts_with(RULES) && !self.is_watch() && !self.checks_version()
    }

    /// Whether this is the list of nothing that comes before a watch is renewed.
    pub fn checks_version(&self) -> bool {
        self.parameter("fieldSelector") == "metadata.name=-"
    }

    /// The path and the query, with no page larger than `page_size`.
    fn target(&self, page_size: usize) -> String {
        let mut query = self.query.clone();
        query.entry("limit".to_owned()).and_modify(|limit| *limit = page_size.min(limit.parse().unwrap()).to_string());
        format!("{}?{}", self.path, form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    /// Answers with this code, and with Retry-After for 429.
    Refuse(u16),
    /// Answers with this code and a web page, as a gateway would.
    RefuseInHtml(u16),
    /// Forwards the request and cuts the answer off.
    LoseReply,
    /// Forwards the request after this long.
    Delay(Duration),
    /// Keeps the request, or an open watch's events, back for as long as this is the verdict.
    Hold,
}

type Judge = Arc<dyn Fn(&Call) -> Fault + Send + Sync>;

struct Shared {
    url: String,
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    settings: Mutex<Settings>,
}

struct Settings {
    calls: Vec<Call>,
    judge: Judge,
    page_size: usize,
    /// Watches that were opened before these instants get a 410, or nothing ever again.
    expired_before: Instant,
    /// Only the watches whose path begins with this expire. If it is not empty, they do so even while they are silent.
    expired_path: &'static str,
    silent_before: Instant,
}

pub struct Proxy {
    pub url: String,
    shared: Arc<Shared>,
    _runtime: tokio::runtime::Runtime,
}

/// Serves `routes` on loopback until the runtime is dropped.
pub fn serve(routes: axum::Router) -> (String, tokio::runtime::Runtime) {
    use axum::serve::ListenerExt;
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    runtime.spawn(axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), routes).into_future());
    (url, runtime)
}

impl Proxy {
    #[allow(deprecated, reason = "ring is the provider that kube brings")]
    pub fn to(plane: &ControlPlane) -> Self {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(plane.certificate.as_bytes()).unwrap()).unwrap();
        let tls = rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_only().enable_http1().build();
        let (judge, now) = (Arc::new(|_: &Call| Fault::None), Instant::now());
        let settings = Settings {
            calls: Vec::new(),
            judge,
            page_size: 500,
            expired_before: now,
            expired_path: "",
            silent_before: now,
        };
        let client = Client::builder(TokioExecutor::new()).build(connector);
        let shared = Arc::new(Shared { url: plane.api.url.clone(), client, settings: Mutex::new(settings) });
        let (url, runtime) = serve(axum::Router::new().fallback(forward).with_state(shared.clone()));
        Self { url, shared, _runtime: runtime }
    }

    pub fn judge(&self, judge: impl Fn(&Call) -> Fault + Send + Sync + 'static) {
        self.shared.settings.lock().unwrap().judge = Arc::new(judge);
    }

    pub fn inject(&self, fault: Fault, when: impl Fn(&Call) -> bool + Send + Sync + 'static) {
        self.judge(move |call| if when(call) { fault } else { Fault::None });
    }

    pub fn heal(&self) {
        self.judge(|_| Fault::None);
    }

    pub fn shrink_pages(&self, size: usize) {
        self.shared.settings.lock().unwrap().page_size = size;
    }

    pub fn expire_watches(&self) {
        self.expire_watches_of("");
    }

    pub fn expire_watches_of(&self, path: &'static str) {
        let mut settings = self.shared.settings.lock().unwrap();
        (settings.expired_before, settings.expired_path) = (Instant::now(), path);
    }

    pub fn silence_watches(&self) {
        self.shared.settings.lock().unwrap().silent_before = Instant::now();
    }

    pub fn calls(&self, wanted: impl Fn(&Call) -> bool) -> Vec<Call> {
        self.shared.settings.lock().unwrap().calls.iter().filter(|call| wanted(call)).cloned().collect()
    }

    pub fn forget_calls(&self) {
        self.shared.settings.lock().unwrap().calls.clear();
    }
}

impl Shared {
    fn verdict(&self, call: &Call) -> Fault {
        let judge = self.settings.lock().unwrap().judge.clone();
        judge(call)
    }
}

fn status(code: u16) -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure", "code": code, "message": format!("injected {code}")})
}

fn broken_answer() -> Response {
    Body::from_stream(stream::iter([Err::<Bytes, _>(io::Error::other("cut"))])).into_response()
}

async fn forward(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
    let call = Call { method: head.method.to_string(), path: head.uri.path().to_owned(), query, at: Instant::now() };
    let page_size = {
        let mut settings = shared.settings.lock().unwrap();
        settings.calls.push(call.clone());
        settings.page_size
    };
    let fault = loop {
        match shared.verdict(&call) {
            Fault::Hold => tokio::time::sleep(POLL).await,
            fault => break fault,
        }
    };
    if let Fault::Delay(delay) = fault {
        tokio::time::sleep(delay).await;
    }
    if let Fault::Refuse(code) = fault {
        let headers = axum::response::AppendHeaders((code == 429).then_some(("retry-after", "1")));
        return (http::StatusCode::from_u16(code).unwrap(), headers, axum::Json(status(code))).into_response();
    }
    if let Fault::RefuseInHtml(code) = fault {
        return (http::StatusCode::from_u16(code).unwrap(), axum::response::Html("<h1>No route</h1>")).into_response();
    }
    head.uri = format!("{}{}", shared.url, call.target(page_size)).parse().unwrap();
    let Ok(body) = body.collect().await else { return broken_answer() };
    match shared.client.request(Request::from_parts(head, Full::new(body.to_bytes()))).await {
        Ok(_) if fault == Fault::LoseReply => broken_answer(),
        Ok(response) if call.is_watch() && response.status().is_success() => {
            relay(shared, call, Body::new(response.into_body()))
        }
        Ok(response) => response.map(Body::new),
        Err(_) => broken_answer(),
    }
}

/// Passes a watch on in whole lines, so that an error can be put between two.
fn relay(shared: Arc<Shared>, call: Call, body: Body) -> Response {
    let lines = stream::unfold(Some((body.into_data_stream(), Vec::new(), false)), move |state| {
        let (shared, call) = (shared.clone(), call.clone());
        async move {
            let (mut chunks, mut buffer, mut has_ended) = state?;
            loop {
                let (is_expired, is_silent) = {
                    let settings = shared.settings.lock().unwrap();
                    let is_expired = call.at < settings.expired_before && call.path.starts_with(settings.expired_path);
                    let is_named = is_expired && !settings.expired_path.is_empty();
                    (is_expired, call.at < settings.silent_before && !is_named)
                };
                if is_expired && !is_silent {
                    return Some((format!("{}\n", json!({"type": "ERROR", "object": status(410)})).into_bytes(), None));
                } else if is_silent || shared.verdict(&call) == Fault::Hold {
                    tokio::time::sleep(POLL).await;
                } else if let Some(end) = buffer.iter().rposition(|byte| *byte == b'\n') {
                    return Some((buffer.drain(..=end).collect(), Some((chunks, buffer, has_ended))));
                } else if has_ended {
                    return None;
                } else {
                    match tokio::time::timeout(4 * POLL, chunks.next()).await {
                        Ok(Some(Ok(chunk))) => buffer.extend(chunk),
                        Ok(_) => has_ended = true,
                        Err(_) => {}
                    }
                }
            }
        }
    });
    Body::from_stream(lines.map(Ok::<_, io::Error>)).into_response()
}
