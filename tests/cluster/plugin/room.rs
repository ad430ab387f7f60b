//! The verdicts of `explain pod/NAME`, with the real scheduler as the control.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::daemon_sets::PODS;

const SEEDS: u64 = 120;

fn container(name: &str, requests: Value) -> Value {
    json!({"name": name, "image": "i", "resources": {"requests": requests, "limits": requests}})
}

fn pod(name: &str, spec: Value) -> Value {
    json!({"metadata": {"name": name}, "spec": spec.with(json!({"terminationGracePeriodSeconds": 0}))})
}

/// Starts a scheduler, and says for each pod whether it got a node, if need be by preemption.
fn schedule(cluster: &Cluster, names: &[&str]) -> Vec<bool> {
    let _scheduler = cluster.scheduler();
    let outcome = |pod: Value| {
        let has_node = pod["spec"]["nodeName"].is_string() || pod["status"]["nominatedNodeName"].is_string();
        (has_node || pod.condition("PodScheduled")["reason"] == "Unschedulable").then_some(has_node)
    };
    names.iter().map(|name| wait_for(name, || outcome(cluster.api.get(&format!("{PODS}/{name}"))))).collect()
}

fn lift_our_taints(cluster: &Cluster) {
    for node in cluster.api.list(NODES).iter().filter(|node| node.has_taint(KEY)) {
        let others = Vec::from_iter(node["spec"]["taints"].items().iter().filter(|taint| taint["key"] != KEY));
        cluster.patch_node(node.name(), json!({"spec": {"taints": others}}));
    }
}

#[test]
fn full_and_cordoned_nodes_are_not_open_and_what_is_not_judged_is_said() {
    let cluster = Cluster::new();
    let readiness = viewer(&cluster);
    cluster.add_rule("r", json!({}));
    cluster.add_node(node("full", "True"));
    cluster.add_node(node("cordoned", "True").with(json!({"spec": {"unschedulable": true}})));
    cluster.add_node(node("new", "False").tainted(&[KEY]));
    let needing = |cpu: &str| json!({"containers": [container("c", json!({"cpu": cpu}))]});
    cluster.api.create(PODS, &pod("tenant", needing("3500m").with(json!({"nodeName": "full"}))));
    cluster.api.create(PODS, &pod("web", needing("1")));
    let claim = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    cluster.api.create(PODS, &pod("database", needing("1").with(claim)));
    assert_eq!(schedule(&cluster, &["web", "database"]), [false; 2]);

    let text = readiness("explain pod/web -n default").ok();
    assert_tidy(&text);
    let expected =
        ["Readiness taints keep the pod Pending.", "1 cordoned 1 without enough free cpu", "readiness explain new"];
    assert_has(&text, &expected);
    assert_has(&readiness("explain pod/database -n default").ok(), &["cannot tell", "does not judge its volumes"]);

    // The scheduler has stopped, so its refusal stands though this node is open.
    cluster.add_node(node("open", "True"));
    assert_has(&readiness("explain pod/web -n default").ok(), &["cannot tell", "has refused the pod all the same"]);
    cluster.api.delete(&node_path("open")).ok();
    let term = json!({"topologyKey": "pool", "labelSelector": {}});
    let aloof = json!({"nodeName": "full", "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    cluster.api.create(PODS, &pod("aloof", needing("0").with(aloof)));
    assert_has(
        &readiness("explain pod/web -n default").ok(),
        &["cannot tell", "anti-affinity that other pods have to it"],
    );

    // This user can read the pod, and cannot list the others.
    cluster.kubectl("create clusterrole few --verb=get --resource=pods").ok();
    cluster.kubectl("create clusterrole some --verb=list --resource=nodes,nodereadinessrules").ok();
    let limited = cluster.kubeconfig_for(&cluster.api.url, &cluster.token_with(&["few", "some"]));
    let ask = || Some(cluster.kubectl(&format!("readiness explain pod/web -n default --kubeconfig {limited}")));
    let text = wait_for("the roles", || ask().filter(|output| output.code == 0)).stdout;
    assert_has(&text, &["cannot tell", "does not judge what other pods take, because it cannot list them"]);
}

/// Some of all that takes room on a node.
fn random_claims(random: &mut Rng) -> Value {
    let mut requests = || {
        let gpus = (random.u8(..5) == 0).then(|| random.u8(1..3).to_string());
        let (cpu, memory) = (format!("{}m", 100 * random.u32(..16)), format!("{}Gi", random.u8(..7)));
        json!({}).with(json!({"cpu": cpu, "memory": memory, "example.com/gpu": gpus}))
    };
    let (mut main, mut sidecar, init) =
        (container("main", requests()), container("side", requests()), container("init", requests()));
    sidecar["restartPolicy"] = json!("Always");
    if random.u8(..4) == 0 {
        let address = random.choice(["", "127.0.0.1", "127.0.0.2"]).unwrap();
        main["ports"] = json!([{"containerPort": 80, "hostPort": 80, "hostIP": address}]);
    }
    let mut inits = Vec::from_iter([sidecar, init].into_iter().filter(|_| random.u8(..3) == 0));
    random.shuffle(&mut inits);
    let priority = random.choice([None, None, None, Some("high"), Some("patient")]).unwrap();
    json!({"containers": [main], "initContainers": inits, "priorityClassName": priority})
}

/// Makes a pool of nodes with pods on them, and returns a pod for that pool.
fn random_pool(cluster: &Cluster, seed: u64) -> Value {
    let (mut random, pool) = (Rng::with_seed(seed), format!("s{seed}"));
    for index in 0..random.u8(1..4) {
        let name = format!("{pool}-{index}");
        let taints = [(KEY, 6), ("example.com/dedicated", 1)].into_iter().filter(|(_, odds)| random.u8(..10) < *odds);
        let taints = Vec::from_iter(taints.map(|(key, _)| key));
        let room =
            json!({"pods": random.choice(["2", "110", "110"]), "example.com/gpu": random.choice([None, Some("2")])});
        let changes =
            json!({"spec": {"unschedulable": random.u8(..6) == 0}, "status": {"allocatable": room, "capacity": room}});
        cluster.add_node(node(&name, "False").in_pool(&pool).tainted(&taints).with(changes));
        for tenant in 0..random.u8(..4) {
            let spec = random_claims(&mut random).with(json!({"nodeName": name}));
            let path =
                format!("{PODS}/{}/status", cluster.api.create(PODS, &pod(&format!("{name}-{tenant}"), spec)).name());
            let phase = random.choice(["Running", "Running", "Running", "Succeeded"]);
            cluster.api.patch(&path, &json!({"status": {"phase": phase}}));
        }
    }
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "absent"}}});
    let extra = match random.u8(..12) {
        0 => json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}),
        1 => tolerating(&["node.kubernetes.io/unschedulable", "example.com/dedicated"]),
        2 => tolerating(&[KEY]),
        _ => json!({}),
    };
    pod(&pool, random_claims(&mut random).with(extra).with(json!({"nodeSelector": {"pool": pool}})))
}

#[test]
fn our_taints_are_called_the_cause_exactly_when_lifting_them_gets_the_pod_scheduled() {
    let cluster = Cluster::new();
    let kubeconfig = cluster.kubeconfig_for(&cluster.api.url, &viewer_token(&cluster));
    let readiness = |arguments: &str| cluster.plugin(&format!("{arguments} --kubeconfig {kubeconfig}"), "");
    cluster.add_rule("r", json!({"nodeSelector": {"matchLabels": {"pool": null, "kubernetes.io/os": "linux"}}}));
    cluster.kubectl("create priorityclass high --value=20").ok();
    cluster.kubectl("create priorityclass patient --value=10 --preemption-policy=Never").ok();
    let pods = Vec::from_iter((0..SEEDS).map(|seed| random_pool(&cluster, seed)));
    pods.iter().for_each(|pod| drop(cluster.api.create(PODS, pod)));
    let names = Vec::from_iter(pods.iter().map(Value::name));
    let answers =
        Vec::from_iter(names.iter().map(|name| parsed(readiness(&format!("explain pod/{name} -n default -o json")))));

    let with_taints = schedule(&cluster, &names);
    // A new pod has no earlier refusal, so the next one shows that the scheduler has tried it.
    for (pod, _) in pods.iter().zip(&with_taints).filter(|(_, has_node)| !**has_node) {
        cluster.api.delete(&format!("{PODS}/{}", pod.name())).ok();
        cluster.api.create(PODS, pod);
    }
    lift_our_taints(&cluster);
    let without_taints = schedule(&cluster, &names);

    let mut counts = BTreeMap::<_, usize>::new();
    for (((pod, answer), with_taints), without_taints) in pods.iter().zip(&answers).zip(with_taints).zip(without_taints)
    {
        let verdict = answer["verdict"].text();
        *counts.entry(verdict).or_default() += 1;
        assert_eq!(verdict == "Cause", !with_taints && without_taints, "{answer}\n{pod}");
        if pod["spec"]["affinity"].is_null() {
            assert_ne!(verdict, "CannotTell", "{answer}");
            assert_eq!(
                (answer["openNodes"] != 0, &answer["held"]),
                (with_taints, &json!(verdict == "Cause")),
                "{answer}\n{pod}"
            );
        }
    }
    assert!(counts.len() == 4 && counts["Cause"] >= 15, "the seeds should give every verdict: {counts:?}");
}
