//! What `plan` makes of DaemonSets and PodTemplates, in the cluster and in its input, and `--strict`.

use super::*;
use crate::daemon_sets::{DAEMON_SETS, PODS, pod_of, set_ready};

const NEW_KEY: &str = "readiness.k8s.io/new";

/// Plans the objects with `--strict`, under the viewer role.
fn planner(cluster: &Cluster) -> impl Fn(&[Value], &str) -> Output {
    let readiness = viewer(cluster);
    move |objects, flags| {
        let documents = Vec::from_iter(objects.iter().map(|object| serde_saphyr::to_string(object).unwrap()));
        let file = cluster.scratch.write("change.yaml", documents.join("---\n"));
        readiness(&format!("plan --strict -n default -f {file} {flags}"))
    }
}

#[track_caller]
fn warned(output: Output) -> String {
    assert_eq!(output.code, 4, "{output:?}");
    output.stdout
}

#[test]
fn a_new_taint_that_keeps_off_an_awaited_daemon_set_fails_strict_until_the_change_mends_that() {
    let cluster = Cluster::new();
    let plan = planner(&cluster);
    cluster.add_node(node("n", "True"));
    cluster.apply(&[agent("network", tolerating(&[KEY])), agent("logs", json!({}))]);
    cluster.api.create(PODS, &pod_of(&cluster.api.get(&format!("{DAEMON_SETS}/network")), "n"));
    set_ready(&cluster, "n", "True");
    cluster.add_rule("cni", awaiting("network", KEY));

    let new = rule("new", json!({"taint": {"key": NEW_KEY}}));
    let warning = "The taint of rule new keeps off 1 DaemonSet that rule cni waits for: default/network.";
    assert_has(
        &warned(plan(std::slice::from_ref(&new), "")),
        &[warning, "{key: readiness.k8s.io/new, operator: Exists"],
    );
    cluster.kubectl_with("readiness plan -f -", &new.to_string()).ok();
    let apart = new.clone().with(json!({"spec": {"nodeSelector": on_pool("b")}}));
    assert!(!warned(plan(&[apart], "")).contains("rule cni waits"), "no node can be in both pools");

    let mended = [new.clone(), agent("network", tolerating(&[KEY, NEW_KEY]))];
    let text = plan(&mended, "--exit-code").ok();
    assert_has(
        &text,
        &["No node's taints would change", "Note: The taint keeps off 1 DaemonSet that no rule names: default/logs."],
    );
    cluster.apply(&mended);
    let answer: Value =
        serde_json::from_str(&warned(plan(&[agent("network", tolerating(&[KEY]))], "-o json"))).unwrap();
    assert_has(answer["warnings"][0].text(), &[warning]);

    // Once someone has put the gates in that order, planning the same files again is no cause to fail.
    cluster.apply(&[agent("network", tolerating(&[KEY]))]);
    plan(&[new, agent("network", tolerating(&[KEY]))], "").ok();
}

#[test]
fn one_change_can_bring_both_an_agent_and_its_rule() {
    let cluster = Cluster::new();
    let plan = planner(&cluster);
    cluster.add_node(node("n", ""));
    let selector = json!({"matchLabels": {"app": "network"}});
    let ways = [
        awaiting("network", KEY),
        json!({"conditions": null, "daemonSetSelectors": [{"name": "a", "namespace": "default", "selector": selector}]}),
        json!({"conditions": null, "pods": [{"name": "a", "namespace": "default", "selector": selector}]}),
    ];
    for way in ways.map(|changes| rule("cni", changes)) {
        warned(plan(std::slice::from_ref(&way), ""));
        assert_has(&plan(&[agent("network", tolerating(&[KEY])), way.clone()], "").ok(), &["Taint: 1 node: n"]);
        let text = warned(plan(&[way.clone(), agent("network", json!({}))], ""));
        assert_eq!(text.matches("The pods of DaemonSet default/network cannot run").count(), 1, "{text}");
        let elsewhere = agent("network", tolerating(&[KEY])).with(json!({"metadata": {"namespace": "other"}}));
        warned(plan(&[way, elsewhere], ""));
    }
    let unquoted = agent("network", json!({"nodeSelector": {"gpu": true}}));
    assert_has(&plan(&[unquoted], "").failure(), &["change.yaml, line", "nodeSelector.gpu", "Put it in quotes"]);
    assert_eq!(cluster.api.list(DAEMON_SETS).len(), 0);
}

#[test]
fn a_check_needs_a_template_that_can_run_on_its_nodes() {
    let cluster = Cluster::new();
    let (plan, _controller) = (planner(&cluster), cluster.controller());
    cluster.add_components(&["checks"]);
    cluster.add_node(node("n", "True").tainted(&["example.com/gpu"]));
    let checked = rule("r", json!({"checks": [check("burn-in")]}));
    let template = |spec| pod_template(spec).with(json!({"metadata": {"namespace": "node-checks"}}));
    let alone = std::slice::from_ref(&checked);
    assert_has(&warned(plan(alone, "")), &["PodTemplate node-checks/burn is neither in the cluster nor in the input"]);
    let cannot_run =
        "On 1 node (n): Check burn-in cannot run there, because PodTemplate node-checks/burn does not tolerate";
    assert_has(&warned(plan(&[checked.clone(), template(json!({}))], "")), &[cannot_run, "example.com/gpu"]);

    cluster.apply(alone);
    cluster.wait_ready("r", "False", "CheckCannotRun");
    plan(&[checked.clone(), template(tolerating(&["example.com/gpu"]))], "").ok();
    cluster.apply(&[template(json!({}))]);
    assert_has(&warned(plan(alone, "")), &[cannot_run]);
}
