//! The real binary, under its own ServiceAccount.

use std::{
    ops::{Deref, DerefMut},
    path::PathBuf,
    process::Command,
};

use super::*;

/// The name of the node that [`Controller::wait_until_done`] sends through.
pub const SENTINEL: &str = "zz-sentinel";

pub struct Controller {
    daemon: Daemon,
    api: Api,
}

impl Deref for Controller {
    type Target = Daemon;

    fn deref(&self) -> &Daemon {
        &self.daemon
    }
}

impl DerefMut for Controller {
    fn deref_mut(&mut self) -> &mut Daemon {
        &mut self.daemon
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The controller's log ends:\n{}", self.log_tail());
        }
    }
}

pub fn controller_program() -> PathBuf {
    programs().join("node-readiness-controller")
}

impl ControlPlane {
    /// Starts a controller, and waits until it is ready.
    pub fn controller(&self) -> Controller {
        self.controller_at(&self.api.url, &[])
    }

    /// Does the same for a controller that talks to `url`.
    pub fn controller_at(&self, url: &str, flags: &[&str]) -> Controller {
        self.launch(&self.kubeconfig_for(url, &self.token_of(NAMESPACE, ACCOUNT)), flags).ready()
    }

    /// Starts a controller, and does not wait for it. Whatever `flags` say, it listens on loopback.
    pub fn launch(&self, kubeconfig: &str, flags: &[&str]) -> Controller {
        self.launch_program(controller_program(), kubeconfig, flags)
    }

    /// Does the same for another build of the controller.
    pub fn launch_program(&self, program: PathBuf, kubeconfig: &str, flags: &[&str]) -> Controller {
        let mut command = isolated(program);
        command.args(flags);
        self.launch_command(command, kubeconfig)
    }

    pub fn launch_command(&self, mut command: Command, kubeconfig: &str) -> Controller {
        command.args(["--kubeconfig", kubeconfig]);
        command
            .args(["health-probe", "metrics", "webhook"].map(|server| format!("--{server}-bind-address=127.0.0.1:0")));
        Controller { daemon: Daemon::start(&mut command, &self.scratch), api: self.api.clone() }
    }
}

/// The sum of the series whose name and labels begin with `series`.
pub fn metric_in(scrape: &str, series: &str) -> Option<f64> {
    let values = scrape.lines().filter(|line| line.starts_with(series)).map(|line| line.rsplit(' ').next().unwrap());
    values.map(|value| value.parse::<f64>().unwrap()).reduce(|a, b| a + b)
}

impl Controller {
    #[track_caller]
    pub fn address_of(&self, server: &str) -> String {
        self.wait_for_log(&format!("serving {server} on ")).split('"').next().unwrap().to_owned()
    }

    pub fn probe(&self, path: &str) -> u16 {
        Api::new(&format!("http://{}", self.address_of("probes")), None, None).fetch(path).code
    }

    #[track_caller]
    pub fn ready(self) -> Self {
        wait_eq(|| self.probe("/readyz"), 200);
        self
    }

    pub fn scrape(&self) -> String {
        Api::new(&format!("http://{}", self.address_of("metrics")), None, None).fetch("/metrics").text
    }

    pub fn metric(&self, series: &str) -> Option<f64> {
        metric_in(&self.scrape(), series)
    }

    /// `series` goes without the prefix `node_readiness_`.
    #[track_caller]
    pub fn wait_metric(&self, series: &str, value: u32) {
        wait_eq(|| self.metric(&format!("node_readiness_{series}")), Some(f64::from(value)));
    }

    pub fn leads(&self) -> bool {
        self.metric("leader_election_master_status") == Some(1.0)
    }

    /// Returns once the controller has acted on every change so far and published its events, so that a test can say
    /// what did not happen. Watches and events keep their order, so a node sent after the rest marks their end.
    #[track_caller]
    pub fn wait_until_done(&self) {
        self.send_sentinel();
        wait_until("the queue to drain", || {
            let scrape = self.scrape();
            metric_in(&scrape, r#"workqueue_adds_total{controller="node""#)
                == metric_in(&scrape, r#"controller_runtime_reconcile_total{controller="node""#)
        });
        // A controller says nothing of a node that is deleted before its write is answered, so the node stays until then.
        let path = format!("{EVENTS}?fieldSelector=regarding.uid={}", self.add_sentinel());
        wait_until("the sentinel's event", || !self.api.list(&path).is_empty());
        self.api.delete(&node_path(SENTINEL)).ok();
    }

    /// Returns once the controller has written a node that is created now.
    #[track_caller]
    pub fn send_sentinel(&self) {
        self.add_sentinel();
        self.api.delete(&node_path(SENTINEL)).ok();
    }

    /// Does the same, but leaves the node there and returns its UID.
    #[track_caller]
    fn add_sentinel(&self) -> String {
        let key = "readiness.k8s.io/sentinel";
        let record = json!({"rule": "gone", "key": key, "effect": "NoSchedule"}).to_string();
        let sentinel = json!({"metadata": {"name": SENTINEL, "annotations": {format!("{RECORD}gone"): record}}});
        let created = self.api.create(NODES, &sentinel.tainted(&[key]));
        wait_until("the sentinel's release", || !self.api.get(&node_path(SENTINEL)).has_taint(key));
        created.uid().to_owned()
    }
}
