//! A mutating webhook on loopback, through which the real API server changes or delays the controller's writes.

use std::{
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use axum::{Json, Router};
use axum_server::tls_rustls::RustlsConfig;

use super::*;

const CONFIGURATIONS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";

/// The webhook is removed when this is dropped.
pub struct MutatingWebhook {
    api: Api,
    _runtime: tokio::runtime::Runtime,
}

impl Drop for MutatingWebhook {
    fn drop(&mut self) {
        self.api.delete(CONFIGURATIONS);
    }
}

impl Cluster {
    /// Has `mutate` turn the old and the new Node into the one to store, for every update but the administrator's. It
    /// may block, and may change the annotations and the spec.
    pub fn mutate_node_updates(
        &self,
        mutate: impl Fn(&Value, Value) -> Value + Send + Sync + 'static,
    ) -> MutatingWebhook {
        let was_called = Arc::new(AtomicBool::new(false));
        let (mutate, called) = (Arc::new(mutate), was_called.clone());
        let review = move |Json(review): Json<Value>| async move {
            called.store(true, Ordering::SeqCst);
            Json(tokio::task::spawn_blocking(move || answer(&review["request"], &*mutate)).await.unwrap())
        };

        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (listener, (certificate, key)) = (TcpListener::bind("127.0.0.1:0").unwrap(), new_certificate());
        listener.set_nonblocking(true).unwrap();
        let client =
            json!({"url": format!("https://{}", listener.local_addr().unwrap()), "caBundle": base64(&certificate)});
        runtime.spawn(async move {
            let tls = RustlsConfig::from_pem(certificate.into(), key.into()).await.unwrap();
            let routes = Router::new().fallback(review).into_make_service();
            axum_server::from_tcp_rustls(listener, tls).unwrap().serve(routes).await
        });

        let on = |operation, resource| json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": [resource]});
        let webhook = json!({
            "name": "test.example.com",
            "clientConfig": client,
            "rules": [on("UPDATE", "nodes"), on("CREATE", "configmaps")],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Ignore",
            "timeoutSeconds": 30,
        });
        self.api.create(CONFIGURATIONS, &json!({"metadata": {"name": "mutate"}, "webhooks": [webhook]}));
        wait_until("the webhook to be called", || self.probe_admission() && was_called.load(Ordering::SeqCst));
        MutatingWebhook { api: self.api.clone(), _runtime: runtime }
    }
}

fn answer(request: &Value, mutate: &impl Fn(&Value, Value) -> Value) -> Value {
    let mut response = json!({"uid": request["uid"], "allowed": true});
    if request["kind"]["kind"] == "Node" && request["userInfo"]["username"] != "admin" {
        let node = mutate(&request["oldObject"], request["object"].clone());
        let set = |path| json!({"op": "add", "path": path, "value": node.pointer(path).unwrap_or(&json!({}))});
        let patch = json!([set("/metadata/annotations"), set("/spec")]);
        response = response.with(json!({"patchType": "JSONPatch", "patch": base64(&patch.to_string())}));
    }
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}
