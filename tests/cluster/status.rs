use crate::support::*;

#[test]
fn status_reports_each_node_and_moves_a_time_only_with_its_entry() {
    let cluster = Cluster::new();
    let _controller = cluster.controller();
    cluster.add_rule("r", json!({}));
    let zeros = json!({"matched": 0, "held": 0, "released": 0, "failed": 0, "omitted": 0});
    cluster.wait_status("r", json!({"observedGeneration": 1, "summary": zeros, "dryRunResults": null}));
    assert_eq!(cluster.rule("r").condition("NodesReleased")["status"], "True");

    for (name, up) in [("a", ""), ("b", "False"), ("c", "True")] {
        cluster.add_node(node(name, up));
    }
    cluster.add_node(node("other", "False").in_pool("b"));
    cluster.wait_status(
        "r",
        json!({"appliedNodes": ["a", "b", "c"], "summary": {"matched": 3, "held": 2, "released": 1}}),
    );
    let rule = cluster.rule("r");
    let entries = &rule["status"]["nodeEvaluations"];
    assert_eq!(entries.each("taintStatus"), ["Present", "Present", "Absent"]);
    let result =
        json!({"type": "Up", "currentStatus": "Unknown", "requiredStatus": "True", "defaultStatus": "Unknown"});
    assert_eq!(entries[0]["conditionResults"], json!([result]));
    assert_eq!(rule.condition("NodesReleased")["message"], "2 nodes held: 1 on Up (False), 1 on Up (not reported)");

    cluster.set("b", "Up", "True");
    cluster.edit_rule("r", json!({"conditionPolicy": "allOf"}));
    cluster.wait_status("r", json!({"observedGeneration": 2, "summary": {"held": 1}}));
    let later = &cluster.status("r")["nodeEvaluations"];
    assert_eq!((&later[0], &later[2]), (&entries[0], &entries[2]));
    assert_ne!(later[1]["lastEvaluationTime"], entries[1]["lastEvaluationTime"]);
    cluster.kubectl("wait nrr/r --for=condition=Ready").ok();
}

#[test]
fn past_the_limit_only_failed_and_held_nodes_are_listed() {
    let cluster = Cluster::new();
    let _controller = cluster.controller_at(&cluster.api.url, &["--status-node-limit=3"]);
    cluster.add_rule("r", json!({}));
    cluster.add_nodes(6, "True");
    cluster.wait_status(
        "r",
        json!({"nodeEvaluations": null, "appliedNodes": null, "summary": {"matched": 6, "omitted": 6}}),
    );
    cluster.refuse_writes("nodes", "object.metadata.name == 'n0005'");
    (1..6).for_each(|n| drop(cluster.set(&format!("n000{n}"), "Up", "False")));
    cluster.wait_status("r", json!({"summary": {"held": 4, "failed": 1, "omitted": 3}}));
    assert_eq!(cluster.status("r")["nodeEvaluations"].each("nodeName"), ["n0005", "n0001", "n0002"]);
}

#[test]
fn a_huge_status_is_cut_to_fit() {
    let cluster = Cluster::new();
    let types: Vec<_> = (0..32).map(|n| format!("{n:x>316}")).collect();
    cluster.add_rule("r", json!({"conditions": wanting(&types.iter().map(String::as_str).collect::<Vec<_>>())}));
    cluster.add_nodes(100, "");
    let _controller = cluster.controller_at(&cluster.api.url, &["--status-node-limit=5000"]);
    cluster.wait_status("r", json!({"summary": {"held": 100}}));
    let status = cluster.status("r");
    assert!(status["summary"]["omitted"].as_u64() > Some(0) && status.to_string().len() < 1 << 20);
}

#[test]
fn status_is_written_at_most_once_a_second_and_repaired_if_someone_changes_it() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let _controller = cluster.controller_at(&proxy.url, &[]);
    cluster.add_rule("r", json!({}));
    let mut joined = 0;
    wait_until("four writes", || {
        cluster.add_node(node(&format!("n{joined}"), "False"));
        joined += 1;
        proxy.calls(Call::writes_status).len() >= 4
    });
    assert!(proxy.calls(Call::writes_status).windows(2).all(|pair| (pair[1].at - pair[0].at).as_secs() >= 1));
    cluster.wait_status("r", json!({"summary": {"held": joined}}));
    cluster.api.patch(&format!("{}/status", rule_path("r")), &json!({"status": {"summary": {"held": 0}}}));
    cluster.wait_status("r", json!({"summary": {"held": joined}}));
}

#[test]
fn odd_conditions_meet_nothing_and_break_no_status() {
    let cluster = Cluster::new();
    cluster.add_rule("r", json!({"conditions": [{"type": "Up", "requiredStatus": "Unknown"}]}));
    cluster.add_node(node("lowercase", "true"));
    let twice = json!([condition("Up", "False"), condition("Up", "Unknown"), {"type": "", "status": ""}]);
    cluster.add_node(node("twice", "").with(json!({"status": {"conditions": twice}})));
    let _controller = cluster.controller();
    cluster.wait_status("r", json!({"summary": {"held": 2}}));
    assert_eq!(cluster.status("r")["nodeEvaluations"][0]["conditionResults"].each("currentStatus"), ["Unknown"]);
}
