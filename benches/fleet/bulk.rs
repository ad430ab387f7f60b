//! Memory under the largest objects that a cluster can send.

use std::path::Path;

use crate::{Table, realistic, rig::Rig, support::*};

const WEBHOOK: &str = "/validate-readiness-node-x-k8s-io-v1alpha1-nodereadinessrule";

pub fn annotations(program: &Path, table: &mut Table) {
    let bulk = json!({"metadata": {"annotations": {"example.com/bulk": "x".repeat(250_000)}}});
    let rig = Rig::new(300, program, |index| realistic::numbered(index).with(bulk.clone()));
    let controller = rig.start_controller();
    rig.add_rules(1);
    rig.wait_for_all(1);
    rig.clear();
    table.limit("Peak RSS with 300 nodes of 250 KB of annotations", controller.mebibytes("VmHWM"), " MiB", 64.0);
}

/// Many tiny values cost the most once they are decoded.
pub fn webhook_requests(rig: &Rig, table: &mut Table) {
    eprintln!("Large webhook requests");
    let ((certificate, key), scratch) = (new_certificate(), &rig.cluster.scratch);
    scratch.write("webhook/tls.key", key);
    scratch.write("webhook/tls.crt", &certificate);
    let address = format!("127.0.0.1:{}", free_port());
    let controller = rig.start_controller_with(&[
        "--enable-webhook",
        "--webhook-cert-dir",
        &scratch.path("webhook"),
        "--webhook-bind-address",
        &address,
    ]);
    let with_values = |count| {
        let expression = json!({"key": "pool", "operator": "In", "values": vec!["a"; count]});
        rule("new", json!({"nodeSelector": {"matchExpressions": [expression]}}))
    };
    let requests = [
        json!({"object": with_values(1), "options": {"bulk": vec![json!({"a": 0}); 850_000]}}),
        json!({"object": with_values(1_700_000)}),
        json!({"object": with_values(65_000), "oldObject": with_values(64_999), "options": vec![0; 3_100_000]}),
    ];
    let webhook = Api::new(&format!("https://{address}"), Some(&certificate), None);
    for request in requests {
        let review = json!({"apiVersion": "admission.k8s.io/v1", "request": request.with(json!({"uid": "1"}))});
        assert_eq!(webhook.create(WEBHOOK, &review)["response"]["allowed"], true);
    }
    table.limit("Peak RSS after webhook requests of 6.8 MB", controller.mebibytes("VmHWM"), " MiB", 64.0);
}
