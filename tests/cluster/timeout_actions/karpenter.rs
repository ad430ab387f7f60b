//! Stand-ins for Karpenter, and what keeps the real one from running away.

use std::sync::{Arc, Mutex};

use super::*;

const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

pub fn of_karpenter(node: Value) -> Value {
    node.with(json!({"metadata": {"finalizers": ["karpenter.sh/termination"]}}))
}

/// Its Nodes have its finalizer, and it replaces each one that is deleted.
pub struct Karpenter {
    replaced: Arc<Mutex<Vec<String>>>,
    _watch: Watch,
}

impl Karpenter {
    /// Each new node registers with the taint [`KEY`] and with `Up=False`. It has its predecessor's labels, and that
    /// one's name and an `x`.
    pub fn start(api: &Api) -> Self {
        let (client, replaced) = (api.clone(), Arc::<Mutex<Vec<String>>>::default());
        let shared = replaced.clone();
        let watch = Watch::start(api, NODES, api.get(NODES).version(), move |line| {
            let old = serde_json::from_str::<Value>(line).unwrap()["object"].take();
            if old["metadata"]["deletionTimestamp"].is_string()
                && !shared.lock().unwrap().contains(&old.name().to_owned())
            {
                wait_until("the drain", || pods_on(&client, old.name()).iter().all(|pod| !blocks_drain(pod)));
                client.patch(&node_path(old.name()), &json!({"metadata": {"finalizers": null}}));
                let new = of_karpenter(node(&format!("{}x", old.name()), "False").tainted(&[KEY]));
                client.create(NODES, &new.with(json!({"metadata": {"labels": old["metadata"]["labels"]}})));
                shared.lock().unwrap().push(old.name().to_owned());
            }
        });
        Self { replaced, _watch: watch }
    }

    pub fn replaced(&self) -> Vec<String> {
        self.replaced.lock().unwrap().clone()
    }
}

/// The node's pods that have not ended.
fn pods_on(api: &Api, node: &str) -> Vec<Value> {
    api.list(&format!("/api/v1/pods?fieldSelector=spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed"))
}

fn blocks_drain(pod: &Value) -> bool {
    pod["metadata"]["annotations"][DO_NOT_DISRUPT] == "true" && pod["metadata"]["deletionTimestamp"].is_null()
}

fn taking_cpus(cpus: u32) -> Value {
    json!({"containers": [{"name": "burn", "image": "i", "resources": {"limits": {"cpu": cpus.to_string()}}}]})
}

/// One pass of Karpenter's provisioner, for one waiting pod that needs all four CPUs of a node.
///
/// It overlooks a start-up taint, and takes the requests of every pod that has not ended off a node's room. If no node has
/// room, it buys one with these labels, and returns its name.
fn provision(lab: &Lab, labels: &Value) -> Option<String> {
    let cpus = |pod: &Value| pod["spec"]["containers"][0]["resources"]["requests"]["cpu"].text().parse().unwrap_or(0);
    let nodes = lab.api.list(NODES);
    if nodes.iter().any(|node| pods_on(&lab.api, node.name()).iter().map(cpus).sum::<u32>() == 0) {
        return None;
    }
    // Karpenter gathers pods for a second before it buys.
    let began = now();
    wait_until("the next second", || now() != began);
    let new = of_karpenter(node(&format!("n{}", nodes.len()), "True").tainted(&[KEY]));
    Some(lab.add_node(new.with(json!({"metadata": {"labels": labels}}))).name().to_owned())
}

fn in_node_pool(pool: &str) -> Value {
    json!({"karpenter.sh/nodepool": pool})
}

fn lab_with_check(cpus: u32, rule: Value) -> Lab {
    let lab = Lab::new();
    lab.api.patch(&format!("{TEMPLATES}/burn"), &pod_template(taking_cpus(cpus)));
    lab.add_rule("r", rule);
    lab
}

#[test]
fn a_check_that_fills_its_node_makes_the_stand_in_run_away_where_nothing_shows_that_it_is_karpenter() {
    let lab = lab_with_check(4, checking(json!({})));
    let _controller = lab.controller();
    for _ in 0..5 {
        lab.next_check_pod(&provision(&lab, &json!({})).unwrap());
    }
}

#[test]
fn one_pod_brings_two_nodes_through_two_large_checks_and_a_second_attempt() {
    let lab = lab_with_check(4, json!({"checks": [check("burn-in"), check("second")]}));
    let (_controller, labels) = (lab.controller(), in_node_pool("gpu"));
    lab.api.create(PODS, &json!({"metadata": {"name": "work"}, "spec": taking_cpus(4)}));
    assert_eq!(provision(&lab, &labels).unwrap(), "n0");
    let first = lab.next_check_pod("n0");
    assert_eq!(first["metadata"]["annotations"][DO_NOT_DISRUPT], "true");
    assert_eq!(provision(&lab, &labels).unwrap(), "n1");
    lab.wait_result("n1", "owed");
    assert_has(&explain(&lab, "n1"), &["It waits for the check on n0, which began in NodePool gpu before this node"]);

    for code in [1, 0, 0] {
        let pod = lab.next_check_pod("n0");
        assert_eq!((provision(&lab, &labels), lab.check_pods("n1").len()), (None, 0));
        lab.set_pod_status(&pod, exited(code, ""));
    }
    wait_eq(|| lab.api.get(&format!("{PODS}/work"))["spec"]["nodeName"].clone(), "n0");
    lab.next_check_pod("n1");
}

#[test]
fn nodes_that_came_together_or_are_in_another_node_pool_and_small_checks_do_not_wait() {
    let lab = lab_with_check(2, checking(json!({})));
    let add = |name: &str, pool, cpus: &str| {
        let (labels, room) = (in_node_pool(pool), json!({"allocatable": {"cpu": cpus}, "capacity": {"cpu": cpus}}));
        lab.add_node(node(name, "True").tainted(&[KEY]).with(json!({"metadata": {"labels": labels}, "status": room})))
    };
    ["first", "together"].iter().for_each(|name| drop(add(name, "a", "4")));
    lab.set("together", "Up", "False");
    let _controller = lab.controller();
    wait_until_older(&lab.next_check_pod("first"), 1);
    add("later", "a", "4");
    add("other-pool", "b", "4");
    add("big", "a", "8");
    lab.set("together", "Up", "True");
    let [together, ..] = ["together", "other-pool", "big"].map(|name| lab.next_check_pod(name));
    assert!(lab.check_pods("later").is_empty());
    lab.run_check("first", 0);
    lab.next_check_pod("later");
    assert!(together["status"]["containerStatuses"].is_null());
}

#[test]
fn a_pod_that_hangs_does_not_block_the_replacement_of_its_node() {
    let lab = lab();
    let (_controller, karpenter) = (lab.controller(), Karpenter::start(&lab.api));
    lab.add_rule("r", checking(json!({"attempts": 1, "timeout": "1s"})).with(json!({"timeoutAction": "Replace"})));
    lab.add_node(of_karpenter(node("n", "True").tainted(&[KEY])));
    assert!(blocks_drain(&lab.set_pod_status(&lab.next_check_pod("n"), running())));
    wait_eq(|| karpenter.replaced(), ["n"]);
}

#[test]
fn of_karpenters_taints_only_two_are_expected_to_go() {
    let cluster = Cluster::new();
    let _controller = cluster.controller();
    cluster.api.create(DAEMON_SETS, &daemon_set(json!([{"key": KEY, "operator": "Exists"}])));
    cluster.add_rule("r", json!({"conditions": null, "daemonSetSelectors": [{"name": "all", "minimum": 0}]}));
    for name in ["controller", "disrupted", "unregistered"] {
        cluster.add_node(node(name, "").tainted(&[KEY, &format!("karpenter.sh/{name}")]));
    }
    cluster.wait_status("r", json!({"summary": {"matched": 3, "passing": 1}}));
    cluster.wait_tainted(&["disrupted", "unregistered"]);
}
