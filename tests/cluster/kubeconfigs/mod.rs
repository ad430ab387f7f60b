//! Whatever kubeconfig, flags and proxy variables kubectl takes, the plugin takes. kubectl is the control in each case.

mod files;
mod flags;
mod logins;
mod long_running;
mod proxies;

use std::process::Command;

use crate::support::*;

/// The administrator's kubeconfig, with these changes to its cluster and this in place of its user.
fn kubeconfig(cluster: &Cluster, changes: Value, user: Value) -> Value {
    let mut file: Value = serde_json::from_slice(&std::fs::read(&cluster.kubeconfig).unwrap()).unwrap();
    json_patch::merge(&mut file["clusters"][0]["cluster"], &changes);
    file["users"][0]["user"] = user;
    file
}

fn administrator(cluster: &Cluster) -> Value {
    json!({"token": cluster.api.token})
}

fn save(cluster: &Cluster, file: &Value) -> String {
    cluster.scratch.write(&format!("config-{:x}", fastrand::u32(..)), file.to_string())
}

/// One way to call kubectl, and the plugin.
struct Call<'a> {
    cluster: &'a Cluster,
    variables: Vec<(&'a str, String)>,
    flags: String,
}

impl<'a> Call<'a> {
    /// `list` is the value of `KUBECONFIG`.
    fn with_list(cluster: &'a Cluster, list: &str) -> Self {
        Self { cluster, variables: vec![("KUBECONFIG", list.to_owned())], flags: String::new() }
    }

    fn with(cluster: &'a Cluster, file: &Value) -> Self {
        Self::with_list(cluster, &save(cluster, file))
    }

    fn set(mut self, variable: &'a str, value: &str) -> Self {
        self.variables.push((variable, value.to_owned()));
        self
    }

    fn flags(self, flags: &str) -> Self {
        Self { flags: flags.to_owned(), ..self }
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = self.cluster.command("kubectl");
        command.envs(self.variables.clone()).args(arguments.split(' ')).args(self.flags.split_whitespace());
        command
    }

    fn kubectl(&self) -> Output {
        run(&mut self.command(&format!("get --raw {RULES}")), b"")
    }

    fn plugin(&self) -> Output {
        run(&mut self.command("readiness status"), b"")
    }

    #[track_caller]
    fn works(&self) {
        self.kubectl().ok();
        assert_eq!(self.plugin().ok(), "There are no rules.\n");
    }

    #[track_caller]
    fn fails(&self, words: &str) {
        self.kubectl().failure();
        assert_has(&self.plugin().failure(), &[words]);
    }
}
