//! etcd and kube-apiserver, on loopback unless a test has a network of its own. Other components start on request.

use std::{
    net::TcpListener,
    process::Command,
    sync::{
        LazyLock, Mutex,
        atomic::{AtomicU32, Ordering},
    },
};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Api, Daemon, Output, ROOT, RULES, Scratch, run, tool, wait_until};

pub const NAMESPACE: &str = "nrr-system";
pub const ACCOUNT: &str = "nrr-controller-manager";

pub struct ControlPlane {
    pub api: Api,
    pub certificate: String,
    /// The path of the administrator's kubeconfig.
    pub kubeconfig: String,
    server: Mutex<(Daemon, Command)>,
    etcd: Mutex<(Daemon, Command)>,
    pub(super) etcd_api: Api,
    pub scratch: Scratch,
}

/// How an API server differs from the usual one.
#[derive(Default)]
pub struct ServerSetup {
    /// Whether it listens on [`SERVICE_ADDRESS`], which only a test with a network of its own can ask for.
    pub serves_pods: bool,
    pub flags: Vec<String>,
    /// More lines for its file of tokens.
    pub users: String,
    pub lacks_join_gate_api: bool,
}

const JOIN_GATE_FLAGS: [&str; 2] =
    ["--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true"];

/// The 34 of Kubernetes 1.34.3.
pub fn minor_version() -> u32 {
    static MINOR: LazyLock<u32> = LazyLock::new(|| {
        run(tool("kube-apiserver").arg("--version"), b"").ok().split('.').nth(1).unwrap().parse().unwrap()
    });
    *MINOR
}

/// Whether the API server is new enough for [`JOIN_GATE_FLAGS`].
pub fn has_join_gate_api() -> bool {
    minor_version() >= 34
}

/// The address of the Service `kubernetes`, which is where pods look for the API server.
pub const SERVICE_ADDRESS: &str = "10.96.0.1";

/// A certificate for the addresses that tests listen on, and its key, in PEM.
pub fn new_certificate() -> (String, String) {
    let made =
        rcgen::generate_simple_self_signed(["127.0.0.1", "localhost", SERVICE_ADDRESS].map(str::to_owned)).unwrap();
    (made.cert.pem(), made.signing_key.serialize_pem())
}

pub fn base64(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}

/// Picks a port from below the range of outgoing connections, so that it is still free when the server is restarted.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| AtomicU32::new(fastrand::u32(..20_000)));
    let next = || 12_000 + (NEXT.fetch_add(1, Ordering::Relaxed) % 20_000) as u16;
    std::iter::repeat_with(next).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

impl ControlPlane {
    /// Starts a control plane with nothing installed.
    pub fn start(ServerSetup { serves_pods, flags, users, lacks_join_gate_api }: ServerSetup) -> Self {
        let (scratch, (certificate, key), token) =
            (Scratch::new(), new_certificate(), format!("{:x}", fastrand::u128(..)));
        let (client_url, peer_url) =
            (format!("http://127.0.0.1:{}", free_port()), format!("http://127.0.0.1:{}", free_port()));
        let mut etcd = tool("etcd");
        etcd.args(["--data-dir", &scratch.path("etcd"), "--unsafe-no-fsync", "--quota-backend-bytes=8000000000"]);
        etcd.args([
            "--listen-client-urls",
            &client_url,
            "--advertise-client-urls",
            &client_url,
            "--listen-peer-urls",
            &peer_url,
        ]);
        // A lone member need not wait long to elect itself.
        etcd.arg("--election-timeout=500").env("ETCD_UNSUPPORTED_ARCH", "arm64");
        let etcd = Mutex::new((Daemon::start(&mut etcd, &scratch), etcd));

        let (host, port) = if serves_pods { (SERVICE_ADDRESS, 443) } else { ("127.0.0.1", free_port()) };
        let key = scratch.write("tls.key", key);
        let mut server = tool("kube-apiserver");
        server.args([
            format!("--etcd-servers={client_url}"),
            format!("--bind-address={host}"),
            format!("--advertise-address={host}"),
            format!("--secure-port={port}"),
            format!("--tls-cert-file={}", scratch.write("tls.crt", &certificate)),
            format!("--tls-private-key-file={key}"),
            format!("--service-account-key-file={}", scratch.path("tls.crt")),
            format!("--service-account-signing-key-file={key}"),
            format!(
                "--token-auth-file={}",
                scratch.write("tokens", format!("{token},admin,admin,system:masters\n{users}"))
            ),
        ]);
        server.args([
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--service-account-issuer=https://kubernetes.default.svc",
        ]);
        if serves_pods {
            // With these the API server can fetch a pod's log from its kubelet.
            server.arg(format!("--kubelet-client-certificate={}", scratch.path("tls.crt")));
            server.args([&format!("--kubelet-client-key={key}"), "--kubelet-preferred-address-types=InternalIP"]);
        }
        // An older server would not start with these.
        if !lacks_join_gate_api && has_join_gate_api() {
            server.args(JOIN_GATE_FLAGS);
        }
        server.args(flags).args(match serves_pods {
            true => ["--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction"],
            false => ["--authorization-mode=RBAC", "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition"],
        });
        let api = Api::new(&format!("https://{host}:{port}"), Some(&certificate), Some(&token));
        let server = Mutex::new((Daemon::start(&mut server, &scratch), server));
        let etcd_api = Api::new(&client_url, None, None);
        let mut plane = Self { api, certificate, kubeconfig: String::new(), server, etcd, etcd_api, scratch };
        plane.kubeconfig = plane.kubeconfig_for(&plane.api.url, &token);
        plane.wait_for_server();
        plane
    }

    /// Starts a control plane with the shipped CRD and the default install.
    pub fn installed() -> Self {
        let plane = Self::start(ServerSetup::default());
        plane.install_crd("crds");
        plane.kubectl("apply -k config/default").ok();
        plane
    }

    pub fn install_crd(&self, path: &str) {
        self.kubectl(&format!("apply -f {path}")).ok();
        wait_until("the CRD to be served", || self.api.fetch(RULES).is_ok());
    }

    fn wait_for_server(&self) {
        let (server, _) = &mut *self.server.lock().unwrap();
        wait_until("the API server", || {
            assert!(
                server.exit_status().is_none(),
                "kube-apiserver:\n{}\netcd:\n{}",
                server.log_tail(),
                self.etcd.lock().unwrap().0.log_tail()
            );
            self.api.fetch("/readyz").is_ok() && self.api.fetch("/api/v1/namespaces/default").is_ok()
        });
    }

    /// Raises or clears the alarm that a full etcd raises. Reads and watches go on working under it.
    pub fn set_etcd_read_only(&self, is_read_only: bool) {
        let alarm = json!({"action": if is_read_only { "ACTIVATE" } else { "DEACTIVATE" }, "alarm": "NOSPACE", "memberID": "1"});
        self.etcd_api.create("/v3/maintenance/alarm", &alarm);
    }

    /// Saves a snapshot of etcd, and returns its path.
    pub fn back_up_etcd(&self) -> String {
        let snapshot = self.scratch.path("snapshot");
        run(tool("etcdctl").args(["--endpoints", &self.etcd_api.url, "snapshot", "save", &snapshot]), b"").ok();
        snapshot
    }

    /// Restores etcd as its manual says, with the API server stopped meanwhile.
    pub fn restore_etcd(&self, snapshot: &str) {
        self.stop_server();
        let (mut etcd, data) = (self.etcd.lock().unwrap(), self.scratch.path("etcd"));
        etcd.0.kill();
        std::fs::remove_dir_all(&data).unwrap();
        run(tool("etcdctl").args(["snapshot", "restore", snapshot, "--data-dir", &data]), b"").ok();
        etcd.0 = Daemon::start(&mut etcd.1, &self.scratch);
        drop(etcd);
        self.restart_server();
    }

    pub fn stop_server(&self) {
        self.server.lock().unwrap().0.kill();
    }

    pub fn restart_server(&self) {
        self.stop_server();
        let mut server = self.server.lock().unwrap();
        server.0 = Daemon::start(&mut server.1, &self.scratch);
        drop(server);
        self.wait_for_server();
    }

    /// The process IDs of kube-apiserver and etcd.
    pub fn process_ids(&self) -> [u32; 2] {
        [self.server.lock().unwrap().0.id(), self.etcd.lock().unwrap().0.id()]
    }

    pub fn scheduler(&self) -> Daemon {
        self.component("kube-scheduler", &[])
    }

    pub fn daemon_set_controller(&self) -> Daemon {
        self.controller_manager("daemonset,garbagecollector")
    }

    /// Runs those of Kubernetes' own controllers that are named, with commas between them.
    pub fn controller_manager(&self, controllers: &str) -> Daemon {
        self.controller_manager_with(controllers, &[])
    }

    pub fn controller_manager_with(&self, controllers: &str, more_flags: &[&str]) -> Daemon {
        let mut flags = vec![
            format!("--controllers={controllers}"),
            format!("--root-ca-file={}", self.scratch.path("tls.crt")),
            format!("--service-account-private-key-file={}", self.scratch.path("tls.key")),
            // It would make the default directory on the machine.
            format!("--flex-volume-plugin-dir={}", self.scratch.path("flex")),
        ];
        flags.extend(more_flags.iter().map(ToString::to_string));
        self.component("kube-controller-manager", &flags)
    }

    fn component(&self, name: &str, arguments: &[String]) -> Daemon {
        let common = ["--kubeconfig", &self.kubeconfig, "--leader-elect=false", "--secure-port=0"];
        Daemon::start(tool(name).args(common).args(arguments), &self.scratch)
    }

    pub fn token_of(&self, namespace: &str, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let answer = self.api.create(&path, &json!({"spec": {"expirationSeconds": 7 * 24 * 3600}}));
        answer["status"]["token"].as_str().unwrap().to_owned()
    }

    /// The token of a new ServiceAccount that has only these ClusterRoles.
    pub fn token_with(&self, roles: &[&str]) -> String {
        let name = format!("user-{:x}", fastrand::u32(..));
        self.api.create("/api/v1/namespaces/default/serviceaccounts", &json!({"metadata": {"name": name}}));
        for role in roles {
            self.kubectl(&format!(
                "create clusterrolebinding {name}-{role} --clusterrole={role} --serviceaccount=default:{name}"
            ))
            .ok();
        }
        self.token_of("default", &name)
    }

    pub fn kubeconfig_for(&self, url: &str, token: &str) -> String {
        let namespace = if Some(token) == self.api.token.as_deref() { "default" } else { NAMESPACE };
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "clusters": [{"name": "local", "cluster": {"server": url, "certificate-authority-data": base64(&self.certificate)}}],
            "users": [{"name": "local", "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local", "namespace": namespace}}],
        });
        self.scratch.write(&format!("kubeconfig-{:x}", fastrand::u32(..)), config.to_string())
    }

    /// A tool that acts as the administrator, and keeps its caches in the scratch directory.
    pub fn command(&self, name: &str) -> Command {
        let mut command = tool(name);
        command.env("KUBECONFIG", &self.kubeconfig).env("HOME", self.scratch.path("home"));
        command
    }

    pub fn kubectl(&self, arguments: &str) -> Output {
        self.kubectl_with(arguments, "")
    }

    /// Runs the plugin without kubectl, which takes longer to start than the plugin takes to answer.
    pub fn plugin(&self, arguments: &str, input: &str) -> Output {
        run(self.command("kubectl-readiness").args(arguments.split_whitespace()), input.as_bytes())
    }

    pub fn helm(&self, arguments: &str) -> Output {
        run(self.command("helm").args(arguments.split_whitespace()), b"")
    }

    pub fn make(&self, arguments: &str) -> Output {
        let kubectl = format!("KUBECTL={}", tool("kubectl").get_program().display());
        run(self.command("make").arg(kubectl).args(arguments.split_whitespace()), b"")
    }

    /// Lets a path of this project be found under `name` in the scratch directory.
    pub fn link(&self, path: &str, name: &str) {
        let link = std::path::PathBuf::from(self.scratch.path(name));
        std::fs::create_dir_all(link.parent().unwrap()).unwrap();
        // An earlier test on this control plane may have made it.
        let _ = std::os::unix::fs::symlink(format!("{ROOT}/{path}"), link);
    }

    /// Makes the scratch directory stand in for a checkout, so that the manual's commands leave no file in the real one.
    pub fn checkout(&self) -> String {
        // `kubectl apply -f` does not follow a link to a directory.
        let crds = ["crds/nodereadinessrules.yaml", "crds/nodereadinessevaluations.yaml"];
        ["config", "Makefile", "Cargo.toml"].iter().chain(&crds).for_each(|path| self.link(path, path));
        self.scratch.path("")
    }

    /// Makes a user's overlay on the default install, and returns its path.
    pub fn overlay(&self, components: &[&str]) -> String {
        self.link("config", "config");
        let components: Vec<_> = components.iter().map(|name| format!("../config/components/{name}")).collect();
        let kustomization = json!({"resources": ["../config/default"], "components": components});
        self.scratch.write("overlay/kustomization.yaml", kustomization.to_string());
        self.scratch.path("overlay")
    }

    pub fn kubectl_with(&self, arguments: &str, input: &str) -> Output {
        run(self.command("kubectl").args(arguments.split_whitespace()), input.as_bytes())
    }

    #[track_caller]
    pub fn apply(&self, objects: &[Value]) {
        self.kubectl_with("apply -f -", &json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())
            .ok();
    }
}
