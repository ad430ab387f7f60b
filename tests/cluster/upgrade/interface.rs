//! All that users may have written against in one build, as a set of lines. It is collected by running the build.

use std::collections::BTreeSet;

use super::build::{Build, CONTROLLER, PLUGIN, REPORTER};
use crate::{daemon_sets::*, support::*};

type Names = BTreeSet<String>;

pub fn of(build: &Build) -> Names {
    let cluster = Cluster::as_upstream_left_it();
    let mut controller = provoke_everything(&cluster, build);
    let mut names = Names::new();
    add_flags(&mut names, build);
    add_crd(&mut names, build);
    add_events(&mut names, &cluster);
    add_metrics(&mut names, &controller.scrape());
    add_metrics(&mut names, &reporter_scrape(&cluster, build));
    controller.terminate();
    add_plugin_fields(&mut names, &cluster, build);
    // One name of each kind, so that a collector which finds nothing cannot pass.
    for name in [
        "node-readiness-controller --kube-api-qps",
        "readiness-condition-reporter variable NODE_NAME",
        "kubectl-readiness cleanup --yes",
        "crd field .spec.conditions[].requiredStatus: \"string\"",
        "crd column Held",
        "event Warning MissingToleration Evaluate on NodeReadinessRule",
        "metric node_readiness_blocked_nodes{condition,rule}",
        "metric node_readiness_reporter_checks_total{result}",
        "plugin explain .rules[].requirements[].found: string",
    ] {
        assert!(names.contains(name), "{name} is not in {names:#?}");
    }
    names
}

/// Gives the controller cause for every event and every metric.
fn provoke_everything(cluster: &Cluster, build: &Build) -> Controller {
    let on = |pool: &str, changes: Value| changes.with(json!({"nodeSelector": on_pool(pool)}));
    // Only upstream's CRD lets an invalid rule be stored.
    cluster.add_rule("invalid", json!({"nodeSelector": {"matchExpressions": [{"key": "pool", "operator": "Like"}]}}));
    build.install(cluster);
    wait_until("the new CRD", || {
        let trial = cluster.api.send("POST", &format!("{RULES}?dryRun=All"), JSON, &rule("x", needs_agent()));
        trial.is_ok() && trial.text.contains("\"daemonSets\"")
    });
    let controller = build.replica(cluster, &cluster.api.url);
    cluster.wait_event("invalid", "InvalidSpec");

    cluster.add_rule("r", json!({"holdTimeout": "1s"}));
    cluster.add_rule("dry", json!({"dryRun": true, "taint": {"key": "readiness.k8s.io/dry"}}));
    cluster.add_rule("once", on("once", json!({"enforcementMode": "bootstrap-only"})));
    cluster.add_rule("budget", on("budget", json!({"disruptionBudget": 1, "joinWindow": "0s"})));
    cluster.add_rule("agent", on("agent", needs_agent()));
    for (name, pool) in [("held", "a"), ("recovers", "a"), ("done", "once"), ("b1", "budget"), ("b2", "budget")] {
        cluster.add_node(node(name, "False").in_pool(pool));
    }
    cluster.add_node(node("adopted", "False").tainted(&[KEY, "readiness.k8s.io/stray"]));
    cluster.report("held", condition("Up", "False").with(json!({"reason": "Down", "message": "It is down."})));
    controller.wait_until_done();
    ["recovers", "done"].iter().for_each(|name| drop(cluster.set(name, "Up", "True")));
    cluster.wait_event("r", "HoldTimedOut");
    cluster.wait_event("budget", "DisruptionBudgetExhausted");
    cluster.wait_event("agent", "DaemonSetNotFound");
    cluster.api.create(DAEMON_SETS, &daemon_set(json!([])));
    cluster.wait_event("agent", "MissingToleration");
    cluster.revoke("get", "daemonsets");
    let mut rounds = 0..;
    wait_until("DaemonSetUnreadable", || {
        let labels = json!({"round": rounds.next().unwrap().to_string()});
        cluster.api.patch(&format!("{DAEMON_SETS}/agent"), &json!({"metadata": {"labels": labels}}));
        cluster.reasons("agent").contains(&"DaemonSetUnreadable".to_owned())
    });

    for (resource, reason) in
        [("nodereadinessrules", "FinalizerError"), ("nodereadinessrules/status", "StatusUpdateError")]
    {
        cluster.refuse_writes(resource, "true");
        cluster.add_rule(&reason.to_lowercase(), on("none", json!({})));
        cluster.wait_event(&reason.to_lowercase(), reason);
    }
    cluster.refuse_writes("nodes", "object.metadata.name.startsWith('no-')");
    cluster.add_node(node("no-add", "False"));
    cluster.add_node(node("no-remove", "True").tainted(&[KEY]));
    cluster.add_node(node("no-adopt", "False").tainted(&[KEY]));
    ["AddTaintError", "RemoveTaintError", "EvaluationError"]
        .iter()
        .for_each(|reason| drop(cluster.wait_event("r", reason)));
    cluster.wait_status("r", json!({"summary": {"failed": 3}}));
    controller.wait_until_done();
    controller
}

fn add_flags(names: &mut Names, build: &Build) {
    let mut commands: Vec<_> = [CONTROLLER, REPORTER, PLUGIN].map(str::to_owned).into();
    while let Some(command) = commands.pop() {
        let mut words = command.split(' ');
        let help = run(build.command(words.next().unwrap()).args(words).arg("--help"), b"").ok();
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
        let subcommands = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        commands
            .extend(subcommands.filter(|name| !["", "help"].contains(name)).map(|name| format!("{command} {name}")));

        let flags = help.lines().flat_map(|line| line.split_whitespace().take_while(|word| word.starts_with('-')));
        names.extend(flags.map(|flag| format!("{command} {}", flag.trim_end_matches(',').split('[').next().unwrap())));
        let variables = help.split("[env:").skip(1).map(|rest| rest.split(['=', ']']).next().unwrap().trim());
        names.extend(variables.map(|variable| format!("{command} variable {variable}")));
    }
}

fn add_crd(names: &mut Names, build: &Build) {
    fn add_fields(names: &mut Names, path: &str, schema: &Value) {
        names.insert(format!("crd field {path}: {}", schema["type"]));
        names.extend(schema["enum"].items().iter().map(|value| format!("crd field {path} = {value}")));
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            add_fields(names, &format!("{path}.{name}"), field);
        }
        schema.get("items").into_iter().for_each(|items| add_fields(names, &format!("{path}[]"), items));
    }
    let yaml = std::fs::read_to_string(format!("{}/crds/nodereadinessrules.yaml", build.source)).unwrap();
    let crd: Value = serde_saphyr::from_str(&yaml).unwrap();
    names.extend(crd["spec"]["names"]["shortNames"].items().iter().map(|name| format!("crd short name {name}")));
    for version in crd["spec"]["versions"].items() {
        names.insert(format!("crd version {}", version["name"]));
        names.extend(version["additionalPrinterColumns"].each("name").iter().map(|name| format!("crd column {name}")));
        names.extend(version["selectableFields"].each("jsonPath").iter().map(|path| format!("crd selectable {path}")));
        add_fields(names, "", &version["schema"]["openAPIV3Schema"]);
    }
}

fn add_events(names: &mut Names, cluster: &Cluster) {
    for event in cluster.api.list(EVENTS).iter().filter(|event| event["reportingController"] == CONTROLLER) {
        let [type_, reason, action] = ["type", "reason", "action"].map(|field| event[field].text());
        names.insert(format!("event {type_} {reason} {action} on {}", event["regarding"]["kind"].text()));
    }
}

/// Each metric with its type, and each series with the names of its labels.
fn add_metrics(names: &mut Names, scrape: &str) {
    for line in scrape.lines().filter(|line| !line.starts_with("# HELP")) {
        if let Some(name_and_type) = line.strip_prefix("# TYPE ") {
            names.insert(format!("metric {name_and_type}"));
        } else if let Some((name, labels)) = line.split_once('{') {
            let labels: Vec<_> = labels.split("\",").map(|label| label.split('=').next().unwrap()).collect();
            names.insert(format!("metric {name}{{{}}}", labels.join(",")));
        }
    }
}

fn reporter_scrape(cluster: &Cluster, build: &Build) -> String {
    let (url, _server) = serve(axum::Router::new().fallback(async || "ok"));
    let mut command = build.command(REPORTER);
    command.envs([("NODE_NAME", "done"), ("CONDITION_TYPE", "Reported"), ("CHECK_ENDPOINT", &url)]);
    command.envs([("KUBECONFIG", &*cluster.kubeconfig), ("METRICS_BIND_ADDRESS", "127.0.0.1:0")]);
    let reporter = Daemon::start(&mut command, &cluster.scratch);
    wait_until("a report", || !cluster.node("done").condition("Reported").is_null());
    Api::new(&format!("http://{}", reporter.wait_for_log("serving metrics on ")), None, None).fetch("/metrics").text
}

fn add_plugin_fields(names: &mut Names, cluster: &Cluster, build: &Build) {
    fn add_fields(names: &mut Names, path: &str, value: &Value) {
        let type_ = match value {
            Value::Null => "",
            Value::Bool(_) => ": boolean",
            Value::Number(_) => ": number",
            Value::String(_) => ": string",
            Value::Array(_) => ": list",
            Value::Object(_) => ": object",
        };
        names.extend([path.to_owned(), format!("{path}{type_}")]);
        value.items().iter().for_each(|item| add_fields(names, &format!("{path}[]"), item));
        for (name, field) in value.as_object().into_iter().flatten() {
            add_fields(names, &format!("{path}.{name}"), field);
        }
    }
    let planned =
        [rule("new", json!({"taint": {"key": "readiness.k8s.io/new"}})), rule("dry-too", json!({"dryRun": true}))];
    let input = json!({"kind": "List", "items": planned}).to_string();
    for arguments in ["status", "status r", "explain held", "explain adopted", "explain no-add", "plan -f -", "cleanup"]
    {
        let mut plugin = build.command(PLUGIN);
        plugin.args(arguments.split(' ')).args(["-o", "json", "--kubeconfig", &cluster.kubeconfig]);
        let answer = serde_json::from_str(&run(&mut plugin, input.as_bytes()).ok()).unwrap();
        add_fields(names, &format!("plugin {} ", arguments.split(' ').next().unwrap()), &answer);
    }
}
