//! `kubectl readiness plan`.

use crate::{
    daemon_sets::*,
    plugin::{parsed, viewer},
    support::*,
};

fn sorted(keys: impl IntoIterator<Item = String>) -> Vec<String> {
    std::collections::BTreeSet::from_iter(keys).into_iter().collect()
}

#[test]
fn plan_predicts_exactly_what_the_controller_settles_in() {
    let cluster = Cluster::new();
    let (readiness, mut random) = (viewer(&cluster), fastrand::Rng::with_seed(7));
    let agent = cluster.api.create(DAEMON_SETS, &daemon_set(json!([{"operator": "Exists"}])));
    for n in 0..40 {
        let (name, mut pick) = (format!("n{n:02}"), |choices: &[&'static str]| choices[random.usize(..choices.len())]);
        let taints = [pick(&[KEY, "example.com/a", "example.com/b"])];
        cluster.add_node(node(&name, pick(&["True", "False", ""])).in_pool(pick(&["a", "a", "b"])).tainted(&taints));
        cluster.set(&name, "Other", pick(&["True", "False"]));
        cluster.api.create(PODS, &pod_of(&agent, &name));
        set_ready(&cluster, &name, pick(&["True", "False"]));
    }
    let own = |name: &str| json!({"taint": {"key": format!("readiness.k8s.io/{name}")}, "joinWindow": "0s"});
    let other = json!({"conditions": wanting(&["Other"])});
    let budget = own("budget").with(json!({"disruptionBudget": "15%"}));
    let once = own("once").with(json!({"enforcementMode": "bootstrap-only"}));
    let rounds = [
        vec![
            rule("up", json!({})),
            rule("other", other.clone()),
            rule("budget", budget.clone()),
            rule("once", once),
            rule("agent", needs_agent().with(own("agent"))),
        ],
        vec![
            rule("up", json!({"nodeSelector": on_pool("b")})),
            rule("budget", budget.with(other).with(json!({"disruptionBudget": 7}))),
        ],
    ];
    for rules in rounds {
        let file = cluster
            .scratch
            .write("rules.json", json!({"apiVersion": "v1", "kind": "List", "items": rules}).to_string());
        let (forecast, before) = (parsed(readiness(&format!("plan -f {file} -o json"))), cluster.api.list(NODES));
        assert!(forecast["nodes"].items().len() > 5);
        cluster.apply(&rules);
        let controller = cluster.controller();
        for rule in forecast["rules"].items() {
            let counts =
                json!({"matched": rule["matched"], "held": rule["held"].items().len(), "deferred": rule["deferred"]});
            let stored = cluster.rule(rule["name"].text());
            cluster.wait_status(
                stored.name(),
                json!({"summary": counts, "observedGeneration": stored["metadata"]["generation"]}),
            );
        }
        controller.wait_until_done();
        let after = cluster.api.list(NODES);
        for rule in forecast["rules"].items() {
            let uid = cluster.rule(rule["name"].text()).uid().to_owned();
            let with = |prefix| {
                Value::from_iter(after.iter().filter(|node| node.annotated(prefix).contains(&&*uid)).map(Value::name))
            };
            assert_eq!(
                (with(RECORD), with(MARKER)),
                (rule["held"].clone(), rule["complete"].clone()),
                "{}",
                rule["name"]
            );
        }
        for (before, after) in before.iter().zip(&after) {
            let taints =
                |node: &Value| node.taint_keys().iter().map(|key| format!("{key}:NoSchedule")).collect::<Vec<_>>();
            let change =
                forecast["nodes"].items().iter().find(|change| change["name"] == before.name()).unwrap_or(&Value::Null);
            let kept =
                taints(before).into_iter().filter(|taint| !change["removeTaints"].items().contains(&json!(taint)));
            assert_eq!(
                sorted(kept.chain(change["addTaints"].items().iter().map(|t| t.text().to_owned()))),
                sorted(taints(after))
            );
        }
        assert_has(
            &readiness(&format!("plan -f {file} --exit-code")).ok(),
            &["No node's taints would change", "(unchanged)"],
        );
    }
}

#[test]
fn a_rule_gives_the_same_answer_however_it_was_saved() {
    let cluster = Cluster::new();
    let readiness = viewer(&cluster);
    cluster.add_nodes(2, "False");
    cluster.add_rule("r", json!({}));
    let stored = cluster.rule("r");
    let [printed, listed] =
        ["get nrr r -o yaml", "get nrr -o yaml --show-managed-fields"].map(|get| cluster.kubectl(get).ok());
    cluster.strip_and_delete("r");
    let clean = serde_saphyr::to_string(&rule("r", json!({}))).unwrap();
    let plan = |text: &str| readiness(&format!("plan -f {}", cluster.scratch.write("rule.yaml", text)));
    let expected = plan(&clean).ok();
    assert_has(&expected, &["2 nodes would get a taint", "Taint: 2 nodes: n0000, n0001"]);
    let variants = [
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}"),
        format!("\u{feff}# one\r\n{}", clean.replace('\n', "  # why\r\n")),
        format!("---\n---\n# nothing\n---\n{clean}---\n\n---\n"),
        format!("apiVersion: v1\nkind: Namespace\nmetadata: {{name: x}}\n---\n{clean}"),
        serde_json::to_string_pretty(&stored).unwrap().replace("  ", "\t"),
        format!("\u{feff}{stored}"),
        printed,
        listed,
    ];
    for variant in variants {
        assert_eq!(plan(&variant).ok(), expected, "{variant}");
    }
    assert_eq!(cluster.kubectl_with("readiness plan -f -", &clean).ok(), expected);
    let line = clean.lines().position(|line| line.contains("requiredStatus")).unwrap() + 1;
    assert_has(
        &plan(&clean.replace("\"True\"", "True")).failure(),
        &[&format!("rule.yaml, line {line}:"), "Put it in quotes: \"True\""],
    );
    assert_has(&plan("# only this\n").failure(), &["no NodeReadinessRule"]);
}

#[test]
fn plan_flags_conflicts_empty_selections_and_misspelt_conditions() {
    let cluster = Cluster::new();
    cluster.add_node(node("n", "True"));
    cluster.set("n", "example.com/NetworkReady", "True");
    cluster.add_rule("existing", json!({}));
    let plan = |changes| cluster.kubectl_with("readiness plan -f -", &rule("new", changes).to_string()).ok();
    assert_has(&plan(json!({})), &["conflicts with existing rule 'existing'"]);
    assert_has(&plan(json!({"nodeSelector": on_pool("typo")})), &["The selector pool=typo matches no node."]);
    let misspelt = plan(json!({"conditions": wanting(&["example.com/NetworkRedy"]), "dryRun": true}));
    assert_has(
        &misspelt,
        &["The nearest that some do is example.com/NetworkReady.", "Dry run: would add 1 taint and remove 0 taints"],
    );
}

#[test]
fn plan_on_all_the_samples_says_each_thing_once_and_only_if_it_helps() {
    let cluster = Cluster::new();
    cluster.add_node(node("n", ""));
    cluster.set("n", "example.com/CNIReady", "True");
    let samples = std::fs::read_dir(format!("{ROOT}/config/samples")).unwrap();
    let files = sorted(samples.map(|file| format!("-f {}", file.unwrap().path().display()))).join(" ");
    let text = cluster.kubectl(&format!("readiness plan {files}")).ok();
    let prose = Vec::from_iter(text.split_whitespace()).join(" ");
    for once in [
        "The selector pool=autoscaled matches no node. The same goes for agent.",
        "DaemonSet kube-system/ebs-csi-node does not exist",
        "No node has the CSI driver ebs.csi.aws.com. The same goes for ebs-vendor-taint.",
        "No node reports example.com/SecurityAgentReady.",
    ] {
        assert_eq!(prose.matches(once).count(), 1, "{once} in {text}");
    }
    // The pools that would have these are empty, and the detector's conditions have a `defaultStatus`.
    for useless in ["The nearest", "No node advertises", "example.com/AgentReady", "KernelDeadlock", "1 taints"] {
        assert!(!prose.contains(useless), "{useless} in {text}");
    }
    let rules = parsed(cluster.kubectl(&format!("readiness plan {files} -o json")))["rules"].clone();
    let agent = rules.items().iter().find(|rule| rule["name"] == "agent").unwrap();
    assert_eq!(agent["warnings"], json!(["The selector pool=autoscaled matches no node."]));
}
