//! `explain pod/NAME`, beside the real scheduler.

use super::{assert_tidy, parsed, viewer};
use crate::support::*;

const PODS: &str = "/api/v1/namespaces/default/pods";

fn add_pod(cluster: &Cluster, name: &str, spec: Value) -> String {
    let spec = json!({"containers": [{"name": "app", "image": "app"}]}).with(spec);
    cluster.api.create(PODS, &json!({"metadata": {"name": name}, "spec": spec}));
    wait_until("the scheduler", || cluster.api.get(&format!("{PODS}/{name}")).condition("PodScheduled").is_object());
    format!("explain pod/{name} -n default")
}

#[test]
fn a_pending_pod_is_explained_by_rule_and_requirement_or_said_to_have_another_cause() {
    let cluster = Cluster::new();
    let (readiness, controller) = (viewer(&cluster), cluster.controller());
    let gpu_key = "readiness.k8s.io/gpu";
    cluster.add_rule("cni", json!({"nodeSelector": {"matchLabels": {"pool": null, "kubernetes.io/os": "linux"}}}));
    cluster.add_rule(
        "gpu",
        json!({"conditions": null, "resources": [{"name": "example.com/gpu"}], "taint": {"key": gpu_key}}),
    );
    cluster.add_nodes(3, "False");
    cluster.add_node(node("silent", ""));
    cluster.add_node(node("elsewhere", "False").in_pool("b"));
    cluster.add_node(node("open", "True").in_pool("b"));
    cluster.add_node(node("reserved", "False").in_pool("c").tainted(&["example.com/dedicated"]));
    cluster.add_node(node("stray", "True").in_pool("d").tainted(&[gpu_key]));
    controller.wait_until_done();
    let _scheduler = cluster.scheduler();

    let in_pool = |pool: &str| json!({"nodeSelector": {"pool": pool}});
    let web = add_pod(&cluster, "web", in_pool("a"));
    let text = readiness(&web).ok();
    assert_tidy(&text);
    let expected = [
        "Pod default/web: Readiness taints keep the pod Pending.",
        "allow 4 of 8 nodes, and readiness taints keep it off 4 of those.",
        "Rule cni keeps it off 4 nodes with readiness.k8s.io/gate:NoSchedule 3 waiting for Up (False) 1 waiting for Up (not reported)",
        "Rule gpu keeps it off 4 nodes with readiness.k8s.io/gpu:NoSchedule 4 waiting for resource/example.com/gpu",
        "Next: kubectl readiness explain n0000",
    ];
    assert_has(&text, &expected);
    assert_eq!(readiness(&format!("{web} --exit-code")).code, 3);
    assert_has(&cluster.kubectl("readiness explain pod web").ok(), &expected[..1]);

    let by_name = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["silent"]}]});
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [by_name]}}});
    let tolerant = json!({"affinity": affinity, "tolerations": [{"key": KEY, "operator": "Exists"}]});
    let answer = parsed(readiness(&(add_pod(&cluster, "tolerant", tolerant) + " -o json")));
    assert_eq!(
        (&answer["held"], &answer["allowedNodes"], &answer["keptOffNodes"]),
        (&json!(true), &json!(1), &json!(1))
    );
    assert_eq!(
        (answer["rules"].each("name"), &answer["rules"][0]["nodes"]),
        (vec!["gpu".to_owned()], &json!(["silent"]))
    );
    let stray = readiness(&add_pod(&cluster, "stray", in_pool("d"))).ok();
    assert_has(&stray, &["keep the pod Pending", "Rule gpu has this taint", "the label pool=a"]);

    let too_large = json!({"containers": [{"name": "app", "image": "app", "resources": {"requests": {"cpu": "64"}}}]});
    let on_open = json!({"nodeSelector": {"kubernetes.io/hostname": "open"}});
    let hosts = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["open", "reserved"]}]});
    let on_either = json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [hosts]}}}});
    let not_ours = [
        (on_either.with(too_large.clone()), vec!["are not the cause", "No taint keeps it off 1 node"]),
        (in_pool("none"), vec!["are not the cause", "allow no node: the label pool=none is missing on 8 nodes"]),
        (
            in_pool("c"),
            vec!["not the only cause", "1 with example.com/dedicated:NoSchedule", "Rule cni keeps it off 1 node"],
        ),
        (on_open.clone().with(too_large.clone()), vec!["are not the cause", "The scheduler says:", "Insufficient cpu"]),
        (in_pool("b").with(too_large), vec!["not the only cause", "No taint keeps it off 1 node", "Insufficient cpu"]),
        (
            in_pool("a").with(json!({"schedulingGates": [{"name": "quota"}]})),
            vec!["are not the cause", "gates go: quota"],
        ),
        (on_open, vec!["are not the cause", "already bound to node open"]),
    ];
    for (index, (spec, words)) in not_ours.into_iter().enumerate() {
        assert_has(&readiness(&(add_pod(&cluster, &format!("p{index}"), spec) + " --exit-code")).ok(), &words);
    }
}

#[test]
fn what_a_node_is_held_for_is_no_second_cause() {
    let cluster = Cluster::new();
    let (readiness, _controller, _scheduler) = (viewer(&cluster), cluster.controller(), cluster.scheduler());
    let label = json!({"key": "example.com/driver", "operator": "In", "values": ["ready"]});
    let gpus = json!({"name": "example.com/gpu", "allHealthy": true});
    cluster.add_rule("gpu", json!({"conditions": null, "resources": [gpus], "labels": [label]}));
    cluster.add_node(node("new", ""));
    let five_of_eight = json!({"allocatable": {"example.com/gpu": "5"}, "capacity": {"example.com/gpu": "8"}});
    cluster.add_node(node("ailing", "").with(json!({"status": five_of_eight})));
    cluster.wait_tainted(&["ailing", "new"]);

    let cases = [
        ("new", "example.com/gpu", 16, "Cause"),
        ("ailing", "example.com/gpu", 8, "Cause"),
        ("ailing", "example.com/gpu", 16, "NotTheOnlyCause"),
        ("new", "example.com/nic", 1, "NotTheOnlyCause"),
    ];
    for (number, (node, resource, count, verdict)) in cases.into_iter().enumerate() {
        let container = json!({"name": "app", "image": "app", "resources": {"limits": {resource: count}}});
        let selector = json!({"kubernetes.io/hostname": node, "example.com/driver": "ready"});
        let explain =
            add_pod(&cluster, &format!("p{number}"), json!({"containers": [container], "nodeSelector": selector}));
        assert_eq!(
            parsed(readiness(&format!("{explain} -o json")))["verdict"],
            verdict,
            "{count} {resource} on {node}"
        );
    }
}
