use std::process::Command;

use crate::support::*;

#[test]
#[ignore = "makes release builds; `make test-install` runs it"]
fn cargo_install_from_a_path_and_from_git_gives_working_binaries() {
    let committed = std::fs::read_to_string(format!("{ROOT}/crds/nodereadinessrules.yaml")).unwrap();
    for source in [["--path", ROOT], ["--git", &format!("file://{ROOT}")]] {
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
