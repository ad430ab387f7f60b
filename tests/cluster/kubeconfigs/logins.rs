//! Credential plugins, client certificates and OIDC.

use std::{
    os::unix::fs::PermissionsExt,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    routing::{get, post},
};
use axum_server::tls_rustls::RustlsConfig;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::StatusCode;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::*;

/// Writes a script that notes each of its runs in the file `runs`, and then does this. Returns a user who has it.
fn credential_plugin(cluster: &Cluster, body: &str) -> Value {
    let script =
        format!("#!/bin/sh\necho \"$1 $WHO $KUBERNETES_EXEC_INFO\" >>{}\n{body}\n", cluster.scratch.path("runs"));
    let path = cluster.scratch.write("login.sh", script);
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o700)).unwrap();
    json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "./login.sh",
        "args": ["first"],
        "env": [{"name": "WHO", "value": "ann"}, {"name": "UNSET", "value": ""}],
        "interactiveMode": "IfAvailable",
        "provideClusterInfo": true,
    }})
}

fn printing(status: &Value) -> String {
    let answer = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
    format!("cat <<'END'\n{answer}\nEND")
}

/// The runs of the script since this was last asked.
fn take_runs(cluster: &Cluster) -> Vec<String> {
    let runs = std::fs::read_to_string(cluster.scratch.path("runs")).unwrap_or_default();
    cluster.scratch.write("runs", "");
    runs.lines().filter(|line| !line.is_empty()).map(str::to_owned).collect()
}

/// Makes `name.crt` and `name.key`, for an administrator.
fn make_certificate(scratch: &Scratch, name: &str, flags: &str) -> [String; 2] {
    let common = "req -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1";
    let own = format!("-subj /O=system:masters/CN={name} -out {name}.crt -keyout {name}.key {flags}");
    run(tool("openssl").args(common.split(' ')).args(own.split(' ')).current_dir(scratch.path("")), b"").ok();
    ["crt", "key"].map(|ending| scratch.path(&format!("{name}.{ending}")))
}

#[test]
fn a_credential_plugin_runs_once_and_a_version_1_certificate_is_named_as_such() {
    let files = Scratch::new();
    let [ca, _] = make_certificate(&files, "ca", "-x509 -addext basicConstraints=critical,CA:true");
    let current = make_certificate(&files, "v3", "-CA ca.crt -CAkey ca.key -addext extendedKeyUsage=clientAuth");
    let outdated = make_certificate(&files, "v1", "-CA ca.crt -CAkey ca.key -x509v1");
    let cluster =
        Cluster::bare_with(ServerSetup { flags: vec![format!("--client-ca-file={ca}")], ..ServerSetup::default() });
    cluster.install_crd("crds");
    let call = |user: Value| Call::with(&cluster, &kubeconfig(&cluster, json!({}), user));
    let from_files = |[certificate, key]: &[String; 2]| json!({"client-certificate": certificate, "client-key": key});
    call(from_files(&current)).works();
    call(from_files(&outdated)).kubectl().ok();
    assert_has(
        &call(from_files(&outdated)).plugin().failure(),
        &["is X.509 version 1", "signed again with an extension"],
    );

    let [certificate, key] = current.map(|path| std::fs::read_to_string(path).unwrap());
    let soon = Timestamp::now().round(k8s_openapi::jiff::Unit::Second).unwrap() + SignedDuration::from_secs(59);
    let statuses = [
        administrator(&cluster).with(json!({"expirationTimestamp": soon})),
        administrator(&cluster),
        json!({"clientCertificateData": certificate, "clientKeyData": key}),
    ];
    for status in &statuses {
        let call = call(credential_plugin(&cluster, &printing(status)));
        for program in [Call::kubectl, Call::plugin] {
            program(&call).ok();
            let runs = take_runs(&cluster);
            assert_eq!(runs.len(), 1, "{runs:?}");
            let server = format!(r#""server":"{}""#, cluster.api.url);
            assert_has(&runs[0], &["first ann", r#""interactive":false"#, &server]);
        }
    }
    let refusing = credential_plugin(&cluster, "echo 'Log in first.' >&2; exit 1");
    call(refusing.clone()).flags(&format!("--token {}", cluster.api.token.as_ref().unwrap())).works();
    assert_eq!(take_runs(&cluster), [""; 0]);
    call(refusing.clone()).fails("Log in first.");
    std::fs::remove_file(cluster.scratch.path("login.sh")).unwrap();
    call(refusing.with(json!({"exec": {"installHint": "Ask the platform team."}}))).fails("Ask the platform team.");
}

#[test]
fn a_watch_logs_in_again_when_its_token_is_no_longer_taken() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let user = credential_plugin(&cluster, &printing(&administrator(&cluster)));
    let call = Call::with(&cluster, &kubeconfig(&cluster, json!({"server": proxy.url}), user));
    let watch = Daemon::start(&mut call.command("readiness status --watch"), &cluster.scratch);
    watch.wait_for_log("There are no rules.");
    assert_eq!(take_runs(&cluster).len(), 1);
    let runs = cluster.scratch.path("runs");
    proxy.inject(Fault::Refuse(401), move |_| std::fs::read(&runs).unwrap().is_empty());
    proxy.expire_watches();
    wait_until("another login", || !std::fs::read(cluster.scratch.path("runs")).unwrap().is_empty());
    cluster.add_rule("r", json!({}));
    watch.wait_for_log("No node is held");
}

fn id_token(expiry: i64) -> String {
    format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": expiry}).to_string()))
}

/// An issuer that takes each refresh token once, and gives out this ID token. The tokens are `0`, `1` and so on.
fn issuer(cluster: &Cluster, id_token: String) -> (String, tokio::runtime::Runtime) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap().into_std().unwrap();
    let (url, next) = (format!("https://{}", listener.local_addr().unwrap()), Arc::new(Mutex::new(0)));
    let discovery = Json(json!({"token_endpoint": format!("{url}/token")}));
    let renew = move |form: String| {
        let next = &mut *next.lock().unwrap();
        let is_valid = form.split('&').any(|field| field == format!("refresh_token={next}"));
        *next += usize::from(is_valid);
        let tokens = json!({"access_token": "unused", "id_token": id_token, "refresh_token": next.to_string()});
        std::future::ready(is_valid.then_some(Json(tokens)).ok_or(StatusCode::BAD_REQUEST))
    };
    let routes = Router::new().route("/.well-known/openid-configuration", get(discovery)).route("/token", post(renew));
    let [certificate, key] = ["tls.crt", "tls.key"].map(|name| std::fs::read(cluster.scratch.path(name)).unwrap());
    runtime.spawn(async move {
        let tls = RustlsConfig::from_pem(certificate, key).await.unwrap();
        axum_server::from_tcp_rustls(listener, tls).unwrap().serve(routes.into_make_service()).await
    });
    (url, runtime)
}

#[test]
fn an_oidc_token_is_renewed_and_kubectl_stays_logged_in() {
    // The API server knows this token from its file, so the issuer need not sign it.
    let (current, expired) = (id_token(4_000_000_000), id_token(1));
    let cluster = Cluster::bare_with(ServerSetup {
        users: format!("{current},ann,ann,system:masters\n"),
        ..ServerSetup::default()
    });
    cluster.install_crd("crds");
    let ((url, _issuer), ca) = (issuer(&cluster, current.clone()), cluster.scratch.path("tls.crt"));
    let kubectl = std::path::PathBuf::from(tool("kubectl").get_program());
    let path =
        format!("{}:{}:{}", programs().display(), kubectl.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let call = |id_token: &str, refresh_token: &str| {
        let settings = json!({"client-id": "cli", "idp-issuer-url": url, "idp-certificate-authority": ca});
        let settings = settings.with(json!({"id-token": id_token, "refresh-token": refresh_token}));
        let user = json!({"auth-provider": {"name": "oidc", "config": settings}});
        Call::with(&cluster, &kubeconfig(&cluster, json!({}), user)).set("PATH", &path)
    };
    call(&current, "unused").works();
    call(&expired, "0").kubectl().ok();
    let renewing = call(&expired, "1");
    renewing.plugin().ok();
    assert_has(&run(&mut renewing.command("config view --raw"), b"").ok(), &[&current, r#"refresh-token: "2""#]);
    call(&expired, "1").fails("the OIDC token has expired, and kubectl cannot renew it");

    let without_kubectl = call(&expired, "2").set("PATH", programs().to_str().unwrap()).set("SSL_CERT_FILE", &ca);
    without_kubectl.plugin().ok();
}
