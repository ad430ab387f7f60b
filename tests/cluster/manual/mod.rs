//! The commands in the manual, run as they are written.

mod procedures;
mod walk_throughs;

use std::{collections::VecDeque, os::unix::fs::PermissionsExt};

use crate::{daemon_sets::daemon_set, install::run_as_deployed, support::*};

/// A stand-in for a program whose work other tests cover. It only says how it was called.
const ECHO: &str = "#!/bin/sh\necho \"${0##*/} $*\"\n";

pub struct Guide<'a> {
    cluster: &'a Cluster,
    /// The blocks of commands that have yet to be run.
    blocks: VecDeque<String>,
}

/// `name` is the page's path in `docs`, without its ending.
fn page(name: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/docs/{name}.md")).unwrap()
}

impl<'a> Guide<'a> {
    fn open(cluster: &'a Cluster, name: &str) -> Self {
        Self::of_text(cluster, &page(name))
    }

    /// Only the sections of the page that have these headings.
    pub fn sections(cluster: &'a Cluster, name: &str, headings: &[&str]) -> Self {
        let text = page(name);
        let section = |heading: &&str| text.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
        Self::of_text(cluster, &String::from_iter(headings.iter().map(section)))
    }

    fn of_text(cluster: &'a Cluster, text: &str) -> Self {
        for program in ["docker", "cargo"] {
            let path = cluster.scratch.write(&format!("stand-ins/{program}"), ECHO);
            std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
        }
        let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0.to_owned());
        Self { cluster, blocks: blocks.collect() }
    }

    #[track_caller]
    pub fn run_next(&mut self) -> String {
        let (stand_ins, rest) = (self.cluster.scratch.path("stand-ins"), std::env::var("PATH").unwrap());
        // Some commands would wait for an hour.
        let mut shell = self.cluster.command("timeout");
        shell.args(["5m", "sh", "-ec", &self.blocks.pop_front().unwrap()]).current_dir(self.cluster.checkout());
        shell.env("PATH", format!("{stand_ins}:{}:{rest}", path_to_tools()));
        run(shell.envs([("REGISTRY", "registry.test"), ("NODE", "new")]), b"").ok()
    }
}

impl Drop for Guide<'_> {
    fn drop(&mut self) {
        assert!(self.blocks.is_empty() || std::thread::panicking(), "not run: {:?}", self.blocks);
    }
}

fn add_agent(cluster: &Cluster, (namespace, name): (&str, &str), tolerated: &str) -> Value {
    cluster.kubectl(&format!("create namespace {namespace}"));
    let metadata = json!({"name": name, "labels": {"app.kubernetes.io/component": name}});
    let wanted = daemon_set(json!([{"key": tolerated, "operator": "Exists"}])).with(json!({"metadata": metadata}));
    cluster.api.create(&format!("/apis/apps/v1/namespaces/{namespace}/daemonsets"), &wanted)
}
