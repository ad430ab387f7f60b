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
        let source = format!("{ROOT}/target/releases/{commit}");
        let (programs, stamp) = (Path::new(&source).join("target/debug"), Path::new(&source).join("built"));
        if !stamp.exists() {
            println!("building release {commit}, which takes minutes");
            fs::create_dir_all(&source).unwrap();
            let archive = format!("{source}/source.tar");
            let git = run(Command::new("git").args(["-C", ROOT, "archive", "--output", &archive, commit]), b"");
            assert_eq!(git.code, 0, "cannot read {commit}; a shallow clone needs `git fetch --unshallow`: {git:?}");
            run(Command::new("tar").args(["-xf", &archive, "-C", &source]), b"").ok();
            let arguments = ["build", "--locked", "--bins", "--target-dir", "target"];
            run(Command::new(env!("CARGO")).args(arguments).current_dir(&source), b"").ok();
            fs::write(stamp, "").unwrap();
        }
        Self { source, programs }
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
