//! What the controller and the reporter take from a kubeconfig.

use axum::{Json, Router};
use http::StatusCode;

use super::*;
use crate::{
    reporter::{CONDITION, reporter},
    reporter_client::{self_signed_ca, serve_tls},
};

#[test]
fn a_token_file_is_read_again_after_a_rotation_also_when_it_ends_in_a_newline() {
    let cluster = Cluster::new();
    let token_file = cluster.scratch.write("token", "expired\n");
    let file = save(&cluster, &kubeconfig(&cluster, json!({}), json!({"tokenFile": token_file})));
    cluster.add_node(node("n", "False"));
    cluster.add_rule("r", json!({}));
    let (url, _endpoint) = serve(Router::new().fallback(async || "ok"));
    let (controller, reporter) =
        (cluster.launch(&file, &[]), reporter(&cluster, "unused", &url, &[("KUBECONFIG", &file)]));
    controller.wait_for_log("Unauthorized");
    reporter.wait_for_log("Unauthorized");

    cluster.scratch.write("token", format!("{}\n", cluster.api.token.as_ref().unwrap()));
    cluster.wait_tainted(&["n"]);
    wait_eq(|| cluster.node("n").condition(CONDITION)["status"].clone(), "True");
}

#[test]
fn a_server_whose_self_signed_certificate_is_the_one_in_the_kubeconfig_is_trusted() {
    const REACHED: &str = "the request reached the server";
    let (cluster, runtime) = (Cluster::new(), tokio::runtime::Runtime::new().unwrap());
    let (certificate, key) = self_signed_ca("127.0.0.1", 3000);
    let refusal = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": 403, "message": REACHED});
    let refuse = async move || (StatusCode::FORBIDDEN, Json(refusal));
    let server = serve_tls(&runtime, certificate.clone(), key, Router::new().fallback(refuse));
    let stranger = self_signed_ca("127.0.0.1", 3000).0;
    for (trusted, words) in [(certificate, REACHED), (stranger, "UnknownIssuer")] {
        let changes = json!({"server": server, "certificate-authority-data": base64(&trusted)});
        let file = kubeconfig(&cluster, changes, json!({"token": "any"}));
        assert_eq!(Call::with(&cluster, &file).kubectl().failure().contains(REACHED), words == REACHED);
        Call::with(&cluster, &file).fails(words);
        cluster.launch(&save(&cluster, &file), &[]).wait_for_log(words);
    }
}
