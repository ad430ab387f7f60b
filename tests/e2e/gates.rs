//! Gates that real pods open.

use crate::harness::*;

pub const CNI_KEY: &str = "readiness.k8s.io/cni";
const CNI_CONDITION: &str = "example.com/CNIReady";

/// Starts a DaemonSet that serves `/readiness` on port 9099 of each node, and is probed there.
pub fn start_agent(cluster: &Cluster) {
    let mut pod = busybox(&["httpd", "-f", "-p", "9099", "-h", "/served"]).with(json!({
        "hostNetwork": true,
        "tolerations": [{"operator": "Exists"}],
        "volumes": [{"name": "served", "hostPath": {"path": "/var/lib/agent", "type": "DirectoryOrCreate"}}],
    }));
    pod["containers"][0]["volumeMounts"] = json!([{"name": "served", "mountPath": "/served"}]);
    pod["containers"][0]["readinessProbe"] =
        json!({"httpGet": {"path": "/readiness", "port": 9099}, "periodSeconds": 1, "failureThreshold": 1});
    let labels = json!({"app": "agent"});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    cluster.api.create(
        "/apis/apps/v1/namespaces/default/daemonsets",
        &json!({"metadata": {"name": "agent", "labels": labels}, "spec": spec}),
    );
}

pub fn set_agent_healthy(cluster: &Cluster, node: &str, is_healthy: bool) {
    let file = cluster.scratch.write(&format!("{node}/lib/agent/readiness"), "ok");
    if !is_healthy {
        std::fs::remove_file(file).unwrap();
    }
}

#[test]
fn the_reporter_sample_and_a_daemon_set_rule_open_their_gates_and_a_kubelet_restart_closes_none() {
    let (cluster, machines) = RealCluster::start();
    cluster.deploy("");
    start_agent(&cluster);
    cluster.kubectl("apply -f config/samples/cni-bootstrap.yaml -f config/samples/cni-reporter.yaml").ok();
    let needs_agent = json!({"conditions": null, "daemonSets": [{"namespace": "default", "name": "agent"}]});
    cluster.add_rule("r", needs_agent.with(json!({"holdAfter": "0s"})));
    let held = || [KEY, CNI_KEY].map(|key| cluster.tainted_with(key));
    wait_eq(held, [NODE_NAMES; 2]);
    wait_eq(|| cluster.node("node-1").condition(CNI_CONDITION)["status"].clone(), "False");

    set_agent_healthy(&cluster, "node-1", true);
    wait_eq(held, [["node-2"]; 2]);
    set_agent_healthy(&cluster, "node-1", false);
    cluster.wait_tainted(&NODE_NAMES);
    set_agent_healthy(&cluster, "node-1", true);
    cluster.wait_tainted(&["node-2"]);

    cluster.edit_rule("r", in_service(json!({"holdAfter": null})));
    let agent = || cluster.api.list(&format!("{PODS}?fieldSelector=spec.nodeName=node-1")).remove(0);
    let (history, before) = (History::start(&cluster.api), agent().version());
    machines[0].restart_kubelet();
    wait_until("the pod to be Ready anew", || {
        let pod = agent();
        pod.version() > before && pod.condition("Ready")["status"] == "True"
    });
    set_agent_healthy(&cluster, "node-2", true);
    cluster.wait_tainted(&[]);
    assert_eq!(history.taints_of("node-1"), [false]);
}

#[test]
fn the_join_gate_holds_a_kubelet_under_node_restriction_until_a_reporter_that_impersonates_it_speaks() {
    let (cluster, _machines) = RealCluster::start();
    cluster.deploy(&format!("CONFIG={}", cluster.overlay(&["join-gate-v1beta1"])));
    cluster.kubectl("apply -f config/samples/cni-bootstrap.yaml").ok();
    wait_until("the join gate", || {
        cluster.api.create(&format!("{NODES}?dryRun=All"), &node("trial", "")).has_taint(CNI_KEY)
    });

    let history = History::start(&cluster.api);
    let _machine = Machine::boot(&cluster, 3);
    let registered = wait_for("the kubelet", || history.states().into_iter().find(|node| node.name() == "node-3"));
    assert!(registered.has_taint(CNI_KEY) && registered.annotated(RECORD).len() == 1, "{registered}");

    // The ServiceAccount may do nothing but impersonate, and only node-3.
    let mut sample = objects_in("config/samples/cni-reporter.yaml");
    sample.retain(|object| object["kind"] != "ClusterRoleBinding");
    let variables = sample.last_mut().unwrap().pointer_mut("/spec/template/spec/containers/0/env").unwrap();
    variables.as_array_mut().unwrap().push(json!({"name": "IMPERSONATE_NODE", "value": "true"}));
    for command in [
        "create clusterrole as-node-3 --verb=impersonate --resource=users --resource-name=system:node:node-3",
        "create clusterrolebinding as-node-3 --clusterrole=as-node-3 --serviceaccount=kube-system:cni-reporter",
        "create clusterrolebinding node-3 --clusterrole=readiness-condition-reporter --user=system:node:node-3",
    ] {
        cluster.kubectl(command).ok();
    }
    start_agent(&cluster);
    ["node-1", "node-3"].iter().for_each(|name| set_agent_healthy(&cluster, name, true));
    cluster.apply(&sample);
    wait_eq(|| cluster.tainted_with(CNI_KEY), NODE_NAMES);
    assert_eq!(cluster.node("node-3").condition(CNI_CONDITION)["reason"], "EndpointOK");
}

#[test]
fn a_daemon_set_selector_opens_one_gate_and_a_resource_that_the_kubelet_makes_allocatable_opens_another() {
    let (cluster, _machines) = RealCluster::start();
    cluster.deploy("");
    let agents = json!({"name": "agents", "namespace": "default", "selector": {"matchLabels": {"app": "agent"}}});
    cluster.add_rule("agents", json!({"conditions": null, "daemonSetSelectors": [agents]}));
    let (dongle, dongle_key) = ("example.com/dongle", "readiness.k8s.io/dongle");
    let needs_dongles =
        json!({"conditions": null, "resources": [{"name": dongle, "atLeast": 2}], "taint": {"key": dongle_key}});
    cluster.add_rule("dongles", needs_dongles);
    let held = || [KEY, dongle_key].map(|key| cluster.tainted_with(key));
    wait_eq(held, [NODE_NAMES; 2]);

    start_agent(&cluster);
    set_agent_healthy(&cluster, "node-1", true);
    for (node, amount) in [("node-1", "1"), ("node-2", "2")] {
        cluster.api.patch(&format!("{}/status", node_path(node)), &json!({"status": {"capacity": {dongle: amount}}}));
    }
    wait_eq(|| cluster.node("node-1")["status"]["allocatable"][dongle].clone(), "1");
    wait_eq(held, [["node-2"], ["node-1"]]);
}

#[test]
fn a_static_pod_opens_a_gate_whose_taint_it_does_not_tolerate() {
    let (cluster, _machines) = RealCluster::start();
    cluster.deploy("");
    let labels = json!({"app": "static"});
    let wanted = json!({"name": "static", "namespace": "default", "selector": {"matchLabels": labels}});
    cluster.add_rule("r", json!({"conditions": null, "pods": [wanted], "holdAfter": "0s"}));
    cluster.wait_tainted(&NODE_NAMES);

    let metadata = json!({"name": "agent", "namespace": "default", "labels": labels});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": busybox(&["sleep", "3600"])});
    let manifest = cluster.scratch.write("node-1/static-pods/agent.json", pod.to_string());
    cluster.wait_tainted(&["node-2"]);
    assert_eq!(cluster.api.get(&format!("{PODS}/agent-node-1"))["metadata"]["ownerReferences"][0]["kind"], "Node");
    std::fs::remove_file(manifest).unwrap();
    cluster.wait_tainted(&NODE_NAMES);
}
