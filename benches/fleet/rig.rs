//! A fleet on a real control plane, one watch that times it, and the bare client that sets the floor.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Condvar, Mutex},
    time::{Duration, Instant},
};

use serde::{Deserialize, de::IgnoredAny};

use crate::{realistic, support::*};

const LONGEST_WAVE: Duration = Duration::from_secs(1800);
const LONGEST_START: Duration = Duration::from_secs(180);

#[derive(Default)]
struct Seen {
    /// For each node, its number of taints and when that last changed.
    taints: HashMap<String, (usize, Instant)>,
    /// How many nodes have each number of taints.
    tally: HashMap<usize, usize>,
}

#[derive(Deserialize)]
struct Event {
    r#type: String,
    object: SlimNode,
}

#[derive(Deserialize)]
struct SlimNode {
    metadata: Named,
    spec: Taints,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Deserialize)]
struct Taints {
    #[serde(default)]
    taints: Vec<IgnoredAny>,
}

pub struct Rig {
    pub cluster: Cluster,
    pub nodes: usize,
    /// This client has the controller's token, so that the floor passes the same authorization and fairness queues.
    pub bare: Api,
    program: PathBuf,
    seen: Arc<(Mutex<Seen>, Condvar)>,
    watch: Option<Watch>,
}

pub struct Running {
    pub daemon: Daemon,
    pub ready_after: Duration,
    metrics: Api,
}

pub fn key(rule: usize) -> String {
    format!("readiness.k8s.io/gate-{rule}")
}

/// Waits for as long as a wave can take. The pause is fixed, so that asking adds a small and steady load.
pub fn poll(what: &str, pause: Duration, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < LONGEST_WAVE, "still waiting for {what} after {LONGEST_WAVE:?}");
        std::thread::sleep(pause);
    }
}

pub fn timed(work: impl FnOnce()) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

pub fn cpu_seconds(process: u32) -> f64 {
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).unwrap().flatten();
    let stats = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("schedstat")).ok());
    stats.map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap()).sum::<f64>() / 1e9
}

impl Rig {
    pub fn new(nodes: usize, program: &Path, make_node: impl Fn(usize) -> Value + Sync) -> Self {
        eprintln!("Starting a control plane with {nodes} nodes");
        let cluster = Cluster::disposable();
        // Another controller may need more than ours does.
        let rules = json!([{"apiGroups": ["", "readiness.node.x-k8s.io"], "resources": ["*"], "verbs": ["*"]}]);
        cluster.api.create(
            "/apis/rbac.authorization.k8s.io/v1/clusterroles",
            &json!({"metadata": {"name": "more"}, "rules": rules}),
        );
        cluster
            .kubectl(&format!(
                "create clusterrolebinding more --clusterrole=more --serviceaccount={NAMESPACE}:{ACCOUNT}"
            ))
            .ok();
        let bare = Api::new(&cluster.api.url, Some(&cluster.certificate), Some(&cluster.token_of(NAMESPACE, ACCOUNT)));
        let mut rig = Self { cluster, nodes, bare, program: program.to_owned(), seen: Arc::default(), watch: None };
        // The watch begins first, because the API server drops one that has a whole large fleet to catch up with.
        rig.watch_afresh();
        in_parallel(nodes, |index| assert!(rig.cluster.api.send("POST", NODES, JSON, &make_node(index)).is_ok()));
        rig.wait(|seen| seen.taints.len() >= nodes);
        rig
    }

    pub fn restart_server(&mut self) {
        self.watch = None;
        self.cluster.restart_server();
        self.watch_afresh();
        self.wait(|seen| seen.taints.len() >= self.nodes);
    }

    /// From version 0, a watch begins with every node as it is.
    fn watch_afresh(&mut self) {
        self.seen = Arc::default();
        let seen = self.seen.clone();
        self.watch = Some(Watch::start(&self.cluster.api, NODES, 0, move |line| {
            let Event { r#type, object: SlimNode { metadata: Named { name }, spec } } =
                serde_json::from_str(line).unwrap();
            let Seen { taints, tally } = &mut *seen.0.lock().unwrap();
            let (count, before) = (spec.taints.len(), taints.remove(&name));
            if let Some((count, _)) = before {
                *tally.entry(count).or_default() -= 1;
            }
            if r#type != "DELETED" {
                taints.insert(name, before.filter(|(old, _)| *old == count).unwrap_or((count, Instant::now())));
                *tally.entry(count).or_default() += 1;
            }
            seen.1.notify_all();
        }));
    }

    fn wait(&self, holds: impl Fn(&Seen) -> bool) {
        let (_seen, wait) =
            self.seen.1.wait_timeout_while(self.seen.0.lock().unwrap(), LONGEST_WAVE, |seen| !holds(seen)).unwrap();
        assert!(!wait.timed_out(), "the nodes did not get there in {LONGEST_WAVE:?}");
    }

    pub fn wait_for_count(&self, nodes: usize, taints: usize) {
        self.wait(|seen| seen.tally.get(&taints).is_some_and(|count| *count >= nodes));
    }

    pub fn wait_for_all(&self, taints: usize) {
        self.wait_for_count(self.nodes, taints);
    }

    /// When the watch showed the node with that many taints.
    pub fn wait_for_node(&self, name: &str, taints: usize) -> Instant {
        self.wait(|seen| seen.taints.get(name).is_some_and(|(count, _)| *count == taints));
        self.seen.0.lock().unwrap().taints[name].1
    }

    /// The patch that the controller would make for that many rules.
    pub fn bare_patch(&self, index: usize, rules: usize, holds: bool) {
        let record = |n| json!({"rule": format!("r{n}"), "key": key(n), "effect": "NoSchedule", "since": now(), "began": "in-service"});
        let annotation =
            |n| (format!("{RECORD}00000000-0000-0000-0000-{n:012}"), json!(holds.then(|| record(n).to_string())));
        let taints = Value::from_iter((0..rules).filter(|_| holds).map(|n| taint(&key(n))));
        let patch = json!({"metadata": {"annotations": Value::from_iter((0..rules).map(annotation))}, "spec": {"taints": taints}});
        assert!(self.bare.send("PATCH", &node_path(&realistic::name(index)), MERGE, &patch).is_ok());
    }

    /// The floor: how long the bare client takes to hold or release every node.
    pub fn bare_wave(&self, rules: usize, holds: bool) -> Duration {
        timed(|| {
            in_parallel(self.nodes, |index| self.bare_patch(index, rules, holds));
            self.wait_for_all(if holds { rules } else { 0 });
        })
    }

    /// Reports the node's condition `Up`. The answer is not parsed, as it is not for the floor.
    pub fn report(&self, index: usize, up: &str) {
        assert!(self.cluster.api.report(&realistic::name(index), condition("Up", up)).is_ok());
    }

    /// Adds a node, and returns how long it went without a taint.
    pub fn time_join(&self, name: &str) -> Duration {
        let began = Instant::now();
        self.cluster.add_node(realistic::node(name));
        self.wait_for_node(name, 1) - began
    }

    /// One full paged list, read and not parsed.
    pub fn bare_list(&self) -> Duration {
        timed(|| {
            let mut token = Some(String::new());
            while let Some(from) = token {
                let page = self.bare.fetch(&format!("{NODES}?limit=500&continue={from}")).text;
                let head = page.split_once("\"items\"").unwrap().0;
                token = head.split_once("\"continue\":\"").map(|(_, rest)| rest.split('"').next().unwrap().to_owned());
            }
        })
    }

    pub fn add_rules(&self, count: usize) {
        for n in 0..count {
            self.cluster.add_rule(&format!("r{n}"), json!({"taint": {"key": key(n)}, "disruptionBudget": "100%"}));
        }
    }

    pub fn delete_rules(&self) {
        self.cluster.api.delete(RULES);
    }

    /// Leaves the fleet as the next part expects it. A controller must be running.
    pub fn clear(&self) {
        self.delete_rules();
        self.wait_for_all(0);
        self.wait_for_no_rules();
    }

    /// Waits until every rule's status is about its present spec, and says that the rule is being enforced.
    pub fn wait_for_statuses(&self) {
        let is_current = |rule: &Value| {
            rule["status"]["observedGeneration"] == rule["metadata"]["generation"]
                && rule.condition("Ready")["reason"] == "Enforcing"
        };
        poll("the statuses", Duration::from_millis(500), || self.cluster.api.list(RULES).iter().all(is_current));
    }

    pub fn wait_for_no_rules(&self) {
        wait_eq(|| self.cluster.api.list(RULES).len(), 0);
    }

    /// Starts the controller, with only flags that upstream has too.
    pub fn start_controller(&self) -> Running {
        self.start_controller_with(&[])
    }

    pub fn start_controller_with(&self, flags: &[&str]) -> Running {
        self.start_controller_at(&self.bare.url, flags)
    }

    pub fn start_controller_at(&self, url: &str, flags: &[&str]) -> Running {
        let [probes, metrics] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
        let mut command = isolated(self.program.clone());
        command.args(["--kubeconfig", &self.cluster.kubeconfig_for(url, self.bare.token.as_ref().unwrap())]);
        command.args(["--health-probe-bind-address", &probes, "--metrics-bind-address", &metrics]).args(flags);
        let (began, probes) = (Instant::now(), Api::new(&format!("http://{probes}"), None, None));
        let mut daemon = Daemon::start(&mut command, &self.cluster.scratch);
        while !probes.fetch("/readyz").is_ok() {
            assert!(daemon.exit_status().is_none() && began.elapsed() < LONGEST_START, "{}", daemon.log_tail());
            std::thread::sleep(Duration::from_millis(10));
        }
        Running { daemon, ready_after: began.elapsed(), metrics: Api::new(&format!("http://{metrics}"), None, None) }
    }

    /// The number of requests of each kind that the API server has served, and the seconds that they took it.
    fn requests(&self) -> [(&'static str, f64, f64); 5] {
        let scrape = self.cluster.api.fetch("/metrics").text;
        // An event is a POST, and its repeat is a PATCH.
        let kinds = [
            ("reports", "nodes", "status", "PATCH"),
            ("taints", "nodes", "", "PATCH"),
            ("rule reads", "nodereadinessrules", "", "LIST"),
            ("statuses", "nodereadinessrules", "status", "PATCH"),
            ("events", "events", "", "P"),
        ];
        kinds.map(|(kind, resource, subresource, verb)| {
            let labels = [format!(",resource=\"{resource}\""), format!("subresource=\"{subresource}\",verb=\"{verb}")];
            let lines = Vec::from_iter(scrape.lines().filter(|line| labels.iter().all(|label| line.contains(label))));
            let total = |part| metric_in(&lines.join("\n"), &format!("apiserver_request_duration_seconds_{part}{{"));
            (kind, total("count").unwrap_or(0.0), total("sum").unwrap_or(0.0))
        })
    }

    /// Runs `work`, and says what the API server served meanwhile.
    pub fn profile(&self, work: impl FnOnce()) -> String {
        let before = self.requests();
        work();
        let describe =
            |((kind, count, seconds), (_, earlier_count, earlier_seconds)): ((_, f64, f64), (_, f64, f64))| {
                let count = count - earlier_count;
                format!("{count} {kind} of {:.1} ms", (seconds - earlier_seconds) * 1000.0 / count.max(1.0))
            };
        Vec::from_iter(self.requests().into_iter().zip(before).map(describe)).join(", ")
    }

    /// Writes of a resource, as the API server has counted them.
    pub fn writes(&self, resource: &str, subresource: &str) -> f64 {
        let scrape = self.cluster.api.fetch("/metrics").text;
        let labels = [format!(",resource=\"{resource}\""), format!("subresource=\"{subresource}\"")];
        let is_write =
            |line: &&str| ["PATCH", "PUT", "POST"].iter().any(|verb| line.contains(&format!("verb=\"{verb}\"")));
        let lines = scrape.lines().filter(is_write).filter(|line| labels.iter().all(|label| line.contains(label)));
        metric_in(&lines.collect::<Vec<_>>().join("\n"), "apiserver_request_total{").unwrap_or(0.0)
    }
}

impl Running {
    /// Reads the process's memory. The field is `VmHWM` for the peak, and `VmRSS` for now.
    pub fn mebibytes(&self, field: &str) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.daemon.id())).unwrap();
        status.split_once(&format!("{field}:")).unwrap().1.split_whitespace().next().unwrap().parse::<f64>().unwrap()
            / 1024.0
    }

    pub fn cpu_seconds(&self) -> f64 {
        cpu_seconds(self.daemon.id())
    }

    /// The CPU seconds that the controller uses while `work` runs.
    pub fn cpu_for(&self, work: impl FnOnce()) -> f64 {
        let before = self.cpu_seconds();
        work();
        self.cpu_seconds() - before
    }

    pub fn open_files(&self) -> f64 {
        std::fs::read_dir(format!("/proc/{}/fd", self.daemon.id())).unwrap().count() as f64
    }

    pub fn metric(&self, series: &str) -> f64 {
        metric_in(&self.metrics.fetch("/metrics").text, series).unwrap_or(0.0)
    }

    pub fn wait_until_idle(&self) {
        wait_until("an empty queue", || self.metric(r#"workqueue_depth{controller="node""#) == 0.0);
    }
}
