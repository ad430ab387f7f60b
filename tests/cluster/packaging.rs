//! What a user installs: `cargo install`, and the files of `make dist`.

use std::process::Command;

use crate::{install::accept_foreign_kinds, support::*};

#[test]
#[ignore = "makes a release build; `make test-install` runs it"]
fn cargo_install_from_a_path_and_from_git_gives_working_binaries() {
    // A repository of its own, so that it has the working tree and not the last commit.
    let repository = Scratch::new();
    for step in ["init --quiet", "add --all", "-c user.name=test -c user.email=test@example.com commit --message=test"]
    {
        let mut git = Command::new("git");
        run(git.args(["--git-dir", &repository.path(".git"), "--work-tree", ROOT]).args(step.split(' ')), b"").ok();
    }
    // The release build from the path is made as the Dockerfile makes it, and `make dist` uses it too. From git, the
    // question is only whether the repository has every file, and a debug build answers that.
    let [mut from_path, mut from_git, mut clean] = [(); 3].map(|()| builder(env!("CARGO")));
    // Cargo takes what it has checked out from git never to change, so it would use an earlier run's build of this crate.
    let target = format!("{ROOT}/target/from-git");
    run(clean.current_dir(ROOT).args(["clean", "--package", env!("CARGO_PKG_NAME"), "--target-dir", &target]), b"")
        .ok();
    from_path.env("PATH", format!("{ROOT}/.tools/release/bin:{}", std::env::var("PATH").unwrap()));
    from_path.args(["auditable", "install", "--path", ROOT]);
    from_git.args(["install", "--git", &format!("file://{}", repository.path(".git"))]);
    from_git.args(["--debug", "--target-dir", &target]);
    for mut cargo in [from_path, from_git] {
        let scratch = Scratch::new();
        run(cargo.args(["--locked", "--root", &scratch.path(".")]), b"").ok();
        let installed =
            |name: &str, argument| run(isolated(scratch.path(&format!("bin/{name}")).into()).arg(argument), b"").ok();
        assert_eq!(installed("node-readiness-controller", "crd"), committed_crds());
        for name in ["kubectl-readiness", "readiness-condition-reporter"] {
            assert_has(&installed(name, "--version"), &[env!("CARGO_PKG_VERSION")]);
        }
    }
}

#[test]
#[ignore = "makes a release build; `make test-install` runs it"]
fn make_dist_gives_manifests_a_chart_and_a_plugin_that_install() {
    let (cluster, version) = (Cluster::bare(), env!("CARGO_PKG_VERSION"));
    let (file, image) = (|name: &str| cluster.scratch.path(&format!("dist/{name}")), "localhost:5000/nrr:1.0");
    let mut make = builder("make");
    make.current_dir(ROOT).env("KUBECONFIG", "/dev/null");
    make.args(["dist", &format!("DIST={}", file("")), &format!("IMG={image}"), "DIST_URL=https://files.test/v1/"]);
    run(&mut make, b"").ok();
    run(Command::new("sha256sum").args(["--check", "SHA256SUMS"]).current_dir(file("")), b"").ok();

    cluster.install_crd(&file("install.yaml"));
    accept_foreign_kinds(&cluster);
    cluster.kubectl(&format!("apply --dry-run=server -f {}", file("install-full.yaml"))).ok();
    let chart = file(&format!("node-readiness-controller-{version}.tgz"));
    cluster.helm(&format!("install nrr {chart} --namespace charted --create-namespace --skip-crds")).ok();
    let images = cluster.kubectl("get deployments -A -o jsonpath={..image}").ok();
    assert_eq!(images, [image; 4].join(" "));

    // A scanner has read this out of the plugin's binary.
    let sbom = std::fs::read_to_string(file(&format!("node-readiness-controller-{version}.cdx.json"))).unwrap();
    let crates = serde_json::from_str::<Value>(&sbom).unwrap()["components"].each("purl").join(" ");
    assert_has(&crates, &["pkg:cargo/kube@", "pkg:cargo/rustls@", &format!("node-readiness-controller@{version}")]);
    assert!(!crates.contains("proptest") && !sbom.contains(ROOT), "{sbom}");

    let krew = objects(&std::fs::read_to_string(file("readiness.yaml")).unwrap()).remove(0);
    let platform = &krew["spec"]["platforms"][0];
    let archive = platform["uri"].text().strip_prefix("https://files.test/v1/").unwrap();
    assert_eq!((krew.name(), krew["spec"]["version"].text()), ("readiness", &*format!("v{version}")));
    assert_has(
        &std::fs::read_to_string(file("SHA256SUMS")).unwrap(),
        &[&format!("{} {archive}", platform["sha256"].text())],
    );
    run(Command::new("tar").args(["-xzf", archive]).current_dir(file("")), b"").ok();
    let mut plugin = isolated(file(platform["bin"].text()).into());
    assert_eq!(run(plugin.args(["status", "--kubeconfig", &cluster.kubeconfig]), b"").ok(), "There are no rules.\n");
}
