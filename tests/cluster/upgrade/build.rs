//! One version of the project: its programs and its manifests.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
};

use crate::support::*;

pub const CONTROLLER: &str = "node-readiness-controller";
pub const REPORTER: &str = "readiness-condition-reporter";
pub const PLUGIN: &str = "kubectl-readiness";

pub struct Build {
    pub source: String,
    programs: PathBuf,
}

impl Build {
    pub fn today() -> Self {
        Self { source: ROOT.to_owned(), programs: programs() }
    }

    /// Builds the commit from git history, unless an earlier run has left it in `target/releases`.
    pub fn release(commit: &str) -> Self {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock().unwrap();
        let workspace = format!("{ROOT}/target/releases/{commit}");
        let (source, stamp) = (format!("{workspace}/{commit}"), Path::new(&workspace).join("finished"));
        if !stamp.exists() {
            println!("building release {commit}");
            unpack(commit, &source);
            build_as_member(commit, &workspace);
            fs::write(stamp, "").unwrap();
        }
        Self { source, programs: Path::new(&workspace).join("debug") }
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.programs.join(name)
    }

    pub fn command(&self, program: &str) -> Command {
        isolated(self.program(program))
    }

    /// Applies this version's CRD and its default install.
    pub fn install(&self, cluster: &Cluster) {
        cluster.install_crd(&format!("{}/crds", self.source));
        cluster.kubectl(&format!("apply -k {}/config/default", self.source)).ok();
    }

    /// Starts a replica that talks to `url`, and waits until it is ready.
    pub fn replica(&self, cluster: &Cluster, url: &str) -> Controller {
        let kubeconfig = cluster.kubeconfig_for(url, &cluster.token_of(NAMESPACE, ACCOUNT));
        cluster.launch_program(self.program(CONTROLLER), &kubeconfig, &["--leader-elect"]).ready()
    }
}

fn unpack(commit: &str, folder: &str) {
    fs::create_dir_all(folder).unwrap();
    let archive = format!("{folder}/source.tar");
    let git = run(Command::new("git").args(["-C", ROOT, "archive", "--output", &archive, commit]), b"");
    assert_eq!(git.code, 0, "cannot read {commit}; a shallow clone needs `git fetch --unshallow`: {git:?}");
    run(Command::new("tar").args(["-xf", &archive, "-C", folder]), b"").ok();
}

/// A release shares its build directory with today's build, so a dependency that both have is compiled once. Cargo tells
/// two versions of this crate apart only by their paths within their workspaces. So each release is made the one member
/// of a workspace, in a folder that is named after its commit.
fn build_as_member(commit: &str, workspace: &str) {
    let manifest = format!("workspace = {{members = [{commit:?}], resolver = \"3\"}}\nprofile.dev.debug = false\n");
    fs::write(format!("{workspace}/Cargo.toml"), manifest).unwrap();
    fs::copy(format!("{workspace}/{commit}/Cargo.lock"), format!("{workspace}/Cargo.lock")).unwrap();
    let mut cargo = cargo_sharing_dependencies();
    run(cargo.args(["build", "--locked", "--bins", "--target-dir", "."]).current_dir(workspace), b"").ok();
}
