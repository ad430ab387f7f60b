//! A plain blocking client that shares nothing with the product's.

use std::io::Read;

use serde_json::{Value, json};
use ureq::{
    Agent,
    tls::{Certificate, RootCerts, TlsConfig},
};

use super::PATIENCE;

pub const NODES: &str = "/api/v1/nodes";
pub const RULES: &str = "/apis/readiness.node.x-k8s.io/v1alpha1/nodereadinessrules";
pub const EVALUATIONS: &str = "/apis/readiness.node.x-k8s.io/v1alpha1/nodereadinessevaluations";
pub const EVENTS: &str = "/apis/events.k8s.io/v1/namespaces/default/events";
pub const MERGE: &str = "application/merge-patch+json";
pub const STRATEGIC: &str = "application/strategic-merge-patch+json";
pub const JSON: &str = "application/json";

#[derive(Clone)]
pub struct Api {
    agent: Agent,
    pub url: String,
    pub token: Option<String>,
}

/// A `code` of 0 means that there was no answer.
#[derive(Debug)]
pub struct Reply {
    pub code: u16,
    pub text: String,
}

impl Reply {
    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.code)
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.is_ok(), "{self:?}");
        serde_json::from_str(&self.text).unwrap()
    }
}

impl Api {
    /// Trusts only `certificate`, or anything if there is none.
    pub fn new(url: &str, certificate: Option<&str>, token: Option<&str>) -> Self {
        #[allow(deprecated, reason = "ring is the provider that kube brings")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let roots = Vec::from_iter(certificate.map(|pem| Certificate::from_pem(pem.as_bytes()).unwrap()));
        let tls =
            TlsConfig::builder().root_certs(RootCerts::new_with_certs(&roots)).disable_verification(roots.is_empty());
        let config = Agent::config_builder().tls_config(tls.build()).proxy(None).http_status_as_error(false);
        let config =
            config.max_idle_connections(64).max_idle_connections_per_host(64).timeout_recv_response(Some(PATIENCE));
        Self { agent: config.build().into(), url: url.to_owned(), token: token.map(str::to_owned) }
    }

    pub fn open(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: &str,
    ) -> Result<(u16, impl Read + use<>), ureq::Error> {
        let mut request = http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let response = self.agent.run(request.header("content-type", content_type).body(body)?)?;
        Ok((response.status().as_u16(), response.into_body().into_reader()))
    }

    pub fn send(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Reply {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let reply = self.open(method, path, content_type, &body);
        let reply = reply.and_then(|(code, reader)| Ok(Reply { code, text: std::io::read_to_string(reader)? }));
        reply.unwrap_or_else(|error| Reply { code: 0, text: error.to_string() })
    }

    pub fn fetch(&self, path: &str) -> Reply {
        self.send("GET", path, JSON, &Value::Null)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.fetch(path).ok()
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path)["items"].take()).unwrap()
    }

    #[track_caller]
    pub fn create(&self, path: &str, object: &Value) -> Value {
        self.send("POST", path, JSON, object).ok()
    }

    #[track_caller]
    pub fn patch(&self, path: &str, patch: &Value) -> Value {
        self.send("PATCH", path, MERGE, patch).ok()
    }

    /// Sets one condition of a node, as a reporter does.
    pub fn report(&self, node: &str, condition: Value) -> Reply {
        let patch = json!({"status": {"conditions": [condition]}});
        self.send("PATCH", &format!("{NODES}/{node}/status"), STRATEGIC, &patch)
    }

    pub fn delete(&self, path: &str) -> Reply {
        self.send("DELETE", path, JSON, &Value::Null)
    }
}
