//! One real node. The script `boot` is what runs on it.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use super::BUSYBOX;
use crate::support::*;

/// Dropping it cuts its power.
pub struct Machine {
    pub name: String,
    power: Daemon,
}

pub fn node_tools() -> PathBuf {
    Path::new(ROOT).join(".tools/node")
}

fn ip(arguments: &str) -> Output {
    run(Command::new("ip").args(arguments.split(' ')), b"")
}

fn write_configuration(scratch: &Scratch, name: &str, number: u8) {
    let addresses = json!({"type": "host-local", "subnet": format!("10.97.{number}.0/24")});
    let bridge = json!({"type": "bridge", "bridge": "pods", "isDefaultGateway": true, "ipam": addresses});
    let network = json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]});
    scratch.write(&format!("{name}/cni/pods.conflist"), network.to_string());
    let containerd = format!(
        r#"version = 2
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = {BUSYBOX:?}
        containerd.snapshotter = "native"
        cni = {{bin_dir = {:?}, conf_dir = {:?}}}
        restrict_oom_score_adj = true
        disable_apparmor = true
        disable_hugetlb_controller = true"#,
        node_tools(),
        scratch.path(&format!("{name}/cni")),
    );
    scratch.write(&format!("{name}/containerd.toml"), containerd);
    // The kubelet manages nothing that the nodes share: the machine's memory, disk, swap and firewall.
    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": scratch.path("tls.crt")}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "evictionHard": {"memory.available": "1Mi"},
        "failSwapOn": false,
        "imageGCHighThresholdPercent": 100,
        "localStorageCapacityIsolation": false,
        "makeIPTablesUtilChains": false,
        "nodeStatusUpdateFrequency": "2s",
        "oomScoreAdj": 0,
        "resolvConf": "",
        "staticPodPath": scratch.path(&format!("{name}/static-pods")),
        "fileCheckFrequency": "1s",
    });
    scratch.write(&format!("{name}/kubelet.json"), kubelet.to_string());
}

impl Machine {
    /// Boots `node-NUMBER`, and does not wait for it.
    pub fn boot(cluster: &Cluster, number: u8) -> Self {
        let name = format!("node-{number}");
        write_configuration(&cluster.scratch, &name, number);
        let mut command = isolated("unshare".into());
        command.args("--net --mount --pid --uts --ipc --fork --kill-child --mount-proc tests/e2e/boot".split(' '));
        command.args([&number.to_string(), &cluster.scratch.path(&name), "--node-labels=pool=a"]);
        command.args(["--kubeconfig", &cluster.kubeconfig_for(&cluster.api.url, &name)]);
        command.env("PATH", format!("{}:{}", node_tools().display(), std::env::var("PATH").unwrap()));
        let power = Daemon::start(command.env("KUBELET", tool("kubelet").get_program()), &cluster.scratch);

        let network = |process: &str| fs::read_link(format!("/proc/{process}/ns/net")).unwrap();
        wait_until("the node's network", || network(&power.id().to_string()) != network("self"));
        ip(&format!("link add {name} master fleet up type veth peer name eth0 netns {}", power.id())).ok();
        ip(&format!("route replace 10.97.{number}.0/24 via 10.96.1.{number}")).ok();
        Self { name, power }
    }

    /// The folders in `/proc` of the node's processes whose program has this name.
    pub fn processes(&self, program: &str) -> Vec<PathBuf> {
        let mut found = vec![PathBuf::from(format!("/proc/{}", self.power.id()))];
        let mut next = 0;
        while let Some(parent) = found.get(next).cloned() {
            let threads = fs::read_dir(parent.join("task")).into_iter().flatten().flatten();
            let children =
                String::from_iter(threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))));
            found.extend(children.split_whitespace().map(|id| Path::new("/proc").join(id)));
            next += 1;
        }
        found.retain(|process| fs::read_to_string(process.join("comm")).is_ok_and(|name| name.trim() == program));
        found
    }

    pub fn restart_kubelet(&self) {
        let kubelet = self.processes("kubelet").remove(0);
        run(Command::new("sh").args(["-c", &format!("kill {}", kubelet.file_name().unwrap().display())]), b"").ok();
        wait_until("a new kubelet", || self.processes("kubelet").first().is_some_and(|new| *new != kubelet));
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The log of {} ends:\n{}", self.name, self.power.log_tail());
        }
        // The kernel would remove the cable only some time later, and the next boot needs its name.
        ip(&format!("link delete {}", self.name));
        let runtime = self.processes("containerd");
        self.power.kill();
        wait_until("the node to be off", || runtime.iter().all(|process| !process.exists()));
    }
}
