//! Which files are read, and what may be in them.

use super::*;

#[test]
fn a_list_may_have_files_that_are_missing_empty_or_partial() {
    let cluster = Cluster::new();
    let (whole, missing) = (&cluster.kubeconfig, cluster.scratch.path("missing"));
    let blank = save(&cluster, &json!({"apiVersion": "v1", "kind": "Config", "current-context": "", "users": null}));
    let empty = cluster.scratch.write("empty", "# Nothing yet.\n");
    for list in [format!("{missing}:{whole}"), format!(":{whole}:{missing}:"), format!("{blank}:{empty}:{whole}")] {
        Call::with_list(&cluster, &list).works();
    }
    let stranger = save(&cluster, &json!({"users": [{"name": "local", "user": {"token": "wrong"}}]}));
    Call::with_list(&cluster, &format!("{whole}:{stranger}")).works();
    Call::with_list(&cluster, &format!("{stranger}:{whole}")).fails("Unauthorized");
    Call::with_list(&cluster, whole).flags(&format!("--kubeconfig {missing}")).fails(&missing);
    // With no cluster at all, kubectl would try a port of this machine.
    assert_has(&Call::with_list(&cluster, &missing).plugin().failure(), &["no kubeconfig names a cluster"]);

    cluster.scratch.write("own-home/.kube/config", std::fs::read(whole).unwrap());
    Call::with_list(&cluster, "").set("HOME", &cluster.scratch.path("own-home")).works();
    let broken = cluster.scratch.write("broken", "users:\n- name: a\n  user: {token: secret-token\n");
    Call::with_list(&cluster, &broken).fails(&broken);
    assert!(!Call::with_list(&cluster, &broken).plugin().stderr.contains("secret-token"));
}

#[test]
fn a_file_may_be_saved_in_any_way_and_have_unfinished_entries() {
    let cluster = Cluster::new();
    let (url, token) = (&cluster.api.url, cluster.api.token.as_ref().unwrap());
    let text = format!(
        "# Edited by hand.
current-context: old
current-context: local
clusters: [{{name: local, cluster: {{server: '{url}', certificate-authority: tls.crt}}}}]
contexts:
- {{name: local, context: {{cluster: local, user: local}}}}
- {{name: unfinished, context: {{namespace: shop}}}}
- {{name: empty, context: null}}
users:
- {{name: local, user: {{token: '{token}'}}}}
- {{name: former, user: {{auth-provider: {{name: oidc, config: null}}}}}}
---
"
    );
    let on_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let in_utf16 = on_windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into_bytes(), on_windows.into_bytes(), in_utf16] {
        Call::with_list(&cluster, &cluster.scratch.write("edited", bytes)).works();
    }
}

#[test]
fn fields_may_be_empty_wrapped_or_relative() {
    let cluster = Cluster::new();
    let token = cluster.api.token.clone().unwrap();
    cluster.scratch.write("token-lf", format!("{token}\n"));
    cluster.scratch.write("token-crlf", format!("{token}\r\n"));
    cluster.scratch.write("token-bare", &token);
    let users = [
        json!({"tokenFile": "token-lf"}),
        json!({"tokenFile": cluster.scratch.path("token-crlf")}),
        json!({"tokenFile": "token-bare", "token": ""}),
        json!({"tokenFile": "token-bare", "token": "outdated"}),
        json!({"token": token, "client-certificate": "", "client-key-data": "", "as": "", "username": "", "password": ""}),
    ];
    users.into_iter().for_each(|user| Call::with(&cluster, &kubeconfig(&cluster, json!({}), user)).works());

    let encoded = base64(&cluster.certificate);
    let lines = encoded.as_bytes().chunks(76).map(|line| std::str::from_utf8(line).unwrap());
    let clusters = [
        json!({"certificate-authority-data": lines.collect::<Vec<_>>().join("\n")}),
        json!({"certificate-authority-data": "", "certificate-authority": "tls.crt", "tls-server-name": "", "proxy-url": ""}),
        json!({"certificate-authority-data": null, "insecure-skip-tls-verify": true}),
        json!({"server": format!("{}/", cluster.api.url), "tls-server-name": "localhost"}),
    ];
    for changes in clusters {
        Call::with(&cluster, &kubeconfig(&cluster, changes, administrator(&cluster))).works();
    }
    Call::with(&cluster, &kubeconfig(&cluster, json!({}), json!({"tokenFile": "lost"})))
        .fails("cannot read the tokenFile");
}
