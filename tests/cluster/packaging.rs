use std::process::Command;

use crate::support::*;

#[test]
#[ignore = "makes release builds; `make test-install` runs it"]
fn cargo_install_from_a_path_and_from_git_gives_working_binaries() {
    let committed = std::fs::read_to_string(format!("{ROOT}/crds/nodereadinessrules.yaml")).unwrap();
    // A repository of its own, so that it has the working tree and not the last commit.
    let repository = Scratch::new();
    for step in ["init --quiet", "add --all", "-c user.name=test -c user.email=test@example.com commit --message=test"]
    {
        let mut git = Command::new("git");
        run(git.args(["--git-dir", &repository.path(".git"), "--work-tree", ROOT]).args(step.split(' ')), b"").ok();
    }
    for source in [["--path", ROOT], ["--git", &format!("file://{}", repository.path(".git"))]] {
        let (scratch, mut cargo) = (Scratch::new(), Command::new(env!("CARGO")));
        cargo.args([
            "install",
            "--locked",
            "--root",
            &scratch.path("."),
            "--target-dir",
            &format!("{ROOT}/target/install"),
        ]);
        run(cargo.args(source), b"").ok();
        let installed =
            |name: &str, argument| run(isolated(scratch.path(&format!("bin/{name}")).into()).arg(argument), b"").ok();
        assert_eq!(installed("node-readiness-controller", "crd"), committed);
        for name in ["kubectl-readiness", "readiness-condition-reporter"] {
            assert_has(&installed(name, "--version"), &[env!("CARGO_PKG_VERSION")]);
        }
    }
}
