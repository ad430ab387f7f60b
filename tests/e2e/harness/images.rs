//! Images with the layout that the Dockerfile gives them, made without a builder, as archives that each node imports.

use std::{fs, path::Path, process::Command};

use super::machine::node_tools;
use crate::support::*;

/// The same controller under two tags, for a rolling update.
pub const CONTROLLER_IMAGES: [&str; 2] = ["node-readiness-controller:1", "node-readiness-controller:2"];
pub const BUSYBOX: &str = "busybox:e2e";

pub fn build_all(scratch: &Scratch) {
    let reporter = programs().join("readiness-condition-reporter");
    build(scratch, &CONTROLLER_IMAGES, &controller_program(), &["/manager"]);
    build(scratch, &["readiness-condition-reporter:latest"], &reporter, &["/reporter"]);
    build(scratch, &[BUSYBOX], &node_tools().join("busybox"), &["/busybox", "sleep", "infinity"]);
}

fn build(scratch: &Scratch, tags: &[&str], program: &Path, entry_point: &[&str]) {
    let output = |program: &str, arguments: &[&str]| run(Command::new(program).args(arguments), b"");
    let (work, program) = (format!("build{}", entry_point[0]), program.to_str().unwrap());
    let path = |name: &str| scratch.path(&format!("{work}/{name}"));
    // The Dockerfile links statically. These builds do not, so their libraries go in too.
    let linked = output("ldd", &[program]).stdout;
    let libraries = linked.split_whitespace().filter(|word| word.starts_with('/')).map(|library| (library, library));
    for (from, to) in libraries.chain([(program, entry_point[0])]) {
        fs::copy(from, scratch.write(&format!("{work}/root{to}"), "")).unwrap();
    }
    output("tar", &["--mode=a+rX", "-C", &path("root"), "-cf", &path("layer.tar"), "."]).ok();

    let digest = output("sha256sum", &[&path("layer.tar")]).ok();
    let config = json!({
        "os": "linux",
        "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
        "config": {"Entrypoint": entry_point, "User": "65532:65532"},
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", digest.split(' ').next().unwrap())]},
    });
    let manifest = json!([{"Config": "config.json", "RepoTags": tags, "Layers": ["layer.tar"]}]);
    fs::write(path("config.json"), config.to_string()).unwrap();
    fs::write(path("manifest.json"), manifest.to_string()).unwrap();
    let archive = scratch.write(&format!("images{}.tar", entry_point[0]), "");
    output("tar", &["-C", &path(""), "-cf", &archive, "manifest.json", "config.json", "layer.tar"]).ok();
}
