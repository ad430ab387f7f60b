//! `tolerations`, whose commands are run as they are printed, beside the real DaemonSet controller and scheduler.

use super::*;
use crate::daemon_sets::{DAEMON_SETS, PODS};

const GPU_KEY: &str = "readiness.k8s.io/gpu";

fn in_shell(cluster: &Cluster, script: &str) -> Output {
    let kubectl = tool("kubectl").get_program().display().to_string();
    run(cluster.command("sh").args(["-ec", &script.replace("kubectl ", &format!("{kubectl} "))]), b"")
}

fn tolerations_of(cluster: &Cluster, name: &str) -> Value {
    cluster.api.get(&format!("{DAEMON_SETS}/{name}"))["spec"]["template"]["spec"]["tolerations"].take()
}

#[test]
fn the_printed_patches_let_each_daemon_set_onto_a_held_node_and_keep_what_it_tolerated() {
    let cluster = Cluster::new();
    let (readiness, _controller) = (viewer(&cluster), cluster.controller());
    let _kubernetes = (cluster.scheduler(), cluster.daemon_set_controller());
    cluster.add_rule("cni", awaiting("network", KEY));
    cluster.add_rule(
        "gpu",
        json!({"conditions": null, "resources": [{"name": "example.com/gpu"}], "taint": {"key": GPU_KEY}}),
    );
    cluster.add_node(node("n", "").tainted(&[KEY, GPU_KEY]));
    cluster.add_node(node("reserved", "").in_pool("b").tainted(&["example.com/dedicated"]));
    cluster.apply(&[
        agent("device-plugin", json!({})),
        agent("elsewhere", json!({"nodeSelector": {"pool": "b"}})),
        agent("network", tolerating(&["example.com/own", KEY])),
        agent("tolerant", json!({"tolerations": [{"operator": "Exists"}]})),
    ]);
    let before = ["device-plugin", "network"].map(|name| tolerations_of(&cluster, name));

    let text = readiness("tolerations").ok();
    let is_new = "None of its nodes is in service yet, so these are all that could be meant for one.";
    let expected = [
        "Readiness taints keep 2 DaemonSets off held nodes.",
        &format!("Rule cni keeps off 1 DaemonSet with {KEY}:NoSchedule {is_new} default/device-plugin Rule gpu"),
        &format!(
            "2 DaemonSets with {GPU_KEY}:NoSchedule {is_new} default/network, awaited by cni default/device-plugin"
        ),
        "Patching a DaemonSet restarts its pods",
    ];
    assert_has(&text, &expected);
    assert_eq!(readiness("tolerations --exit-code").code, 3);
    let of_one_rule = parsed(readiness("tolerations cni -o json"));
    assert_eq!(of_one_rule["daemonSets"].each("name"), ["device-plugin"]);
    assert_eq!(["device-plugin", "network"].map(|name| tolerations_of(&cluster, name)), before);

    let sections =
        Vec::from_iter(text.split("\nDaemonSet default/").skip(1).map(|rest| rest.split_once('\n').unwrap()));
    assert_eq!(Vec::from_iter(sections.iter().map(|(name, _)| *name)), ["network", "device-plugin"]);
    for (name, section) in sections {
        let (command, yaml) = section.split_once("\n\n").unwrap();
        in_shell(&cluster, command).ok();
        assert_eq!(objects(yaml)[0]["tolerations"], tolerations_of(&cluster, name));
    }
    assert_eq!(tolerations_of(&cluster, "network").each("key"), ["example.com/own", KEY, GPU_KEY]);
    // This command was printed when there was no list, and would now replace one.
    in_shell(&cluster, of_one_rule["daemonSets"][0]["command"].text()).failure();
    assert_eq!(tolerations_of(&cluster, "device-plugin").each("key"), [KEY, GPU_KEY]);

    let on_node = || cluster.api.list(&format!("{PODS}?fieldSelector=spec.nodeName=n"));
    let agents = || Vec::from_iter(on_node().iter().map(|pod| pod["metadata"]["labels"]["app"].clone()));
    wait_eq(agents, ["device-plugin", "network", "tolerant"]);
    assert_has(&readiness("tolerations --exit-code").ok(), &["No DaemonSet is kept off"]);
}

#[test]
fn a_pool_with_no_node_or_only_a_new_one_is_judged_by_its_selector() {
    let cluster = Cluster::new();
    cluster.add_rule("gpu", json!({"dryRun": true}));
    let needing = |label: &str, value: &str| json!({"nodeSelector": {label: value}});
    cluster.apply(&[agent("driver", needing("gpu", "yes")), agent("elsewhere", needing("pool", "b"))]);
    let readiness = viewer(&cluster);
    let lists_the_driver = || {
        let output = readiness("tolerations --exit-code");
        assert_has(&output.stdout, &["keeps off 1 DaemonSet", "None of its nodes is in service yet", "default/driver"]);
        assert_eq!(output.code, 3);
    };
    lists_the_driver();
    cluster.add_node(node("not-labelled-yet", ""));
    lists_the_driver();
    cluster.edit_rule("gpu", in_service(json!({})));
    readiness("tolerations --exit-code").ok();
}
