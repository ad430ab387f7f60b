//! The `kubectl readiness` plugin. It decides with the controller's code, straight from the API server.

mod cleanup;
mod explain;
mod facts;
mod layout;
mod manifest;
mod next_step;
mod plan;
mod reboot;
mod status;
mod yaml;

use std::{path::PathBuf, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand, ValueEnum};
use kube::Client;
use serde::Serialize;

use crate::{
    cluster::client::{self, load_config},
    process,
};
use layout::Page;

const NAME: &str = "kubectl-readiness";
const FAILED: u8 = 1;
const NOT_ALL_CLEAR: u8 = 3;

const AFTER_HELP: &str = "\
Examples:
  kubectl readiness status                 Which rule holds how many nodes, and on what?
  kubectl readiness status cni             Which nodes does this rule hold?
  kubectl readiness explain worker-3       Why is this node held, and what now?
  kubectl readiness plan -f rule.yaml      What would this rule do?
  kubectl readiness cleanup                What did an uninstall leave behind?

Exit codes:
  0  the question was answered
  1  it was not: no CRD, no permission, no such node or rule, a bad file, a refused cleanup
  2  a bad command line
  3  only with --exit-code: a node is held (status, explain) or would change (plan, cleanup)";

/// Says why nodes are held by NodeReadinessRules, and what a rule would do.
#[derive(Parser)]
#[command(name = NAME, bin_name = "kubectl readiness", version, after_help = AFTER_HELP, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: Command,

    /// The kubeconfig to use in place of KUBECONFIG
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,

    /// Print for a program to read
    #[arg(short, long, global = true, value_name = "FORMAT")]
    output: Option<Format>,

    /// Exit with 3 if a node is held (status, explain) or would change (plan, cleanup)
    #[arg(long, global = true)]
    exit_code: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Each rule's counts and top blockers; with a name, every node that it holds
    #[command(after_help = "Examples:\n  kubectl readiness status\n  kubectl readiness status cni -o json")]
    Status { rule: Option<String> },

    /// What each rule wants of a node, what the node shows, and what happens next
    #[command(after_help = "Examples:\n  kubectl readiness explain worker-3")]
    Explain { node: String },

    /// What applying these rules would do to which nodes
    #[command(after_help = "Examples:\n  kubectl readiness plan -f rule.yaml\n  \
                            kubectl kustomize . | kubectl readiness plan -f -")]
    Plan {
        /// YAML or JSON with rules in it, or - for standard input; may be repeated
        #[arg(short, long, value_name = "FILE", required = true)]
        filename: Vec<PathBuf>,
    },

    /// After an uninstall, release every held node and remove the rules' finalizers
    #[command(after_help = "Examples:\n  kubectl readiness cleanup\n  kubectl readiness cleanup --yes")]
    Cleanup {
        /// Make the changes, and do not just list them
        #[arg(long)]
        yes: bool,
    },

    /// Print a shell's completions for kubectl-readiness
    #[command(after_help = "Examples:\n  source <(kubectl readiness completion bash)")]
    Completion { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Json,
    Yaml,
}

/// A command's result. Its serialized form is an interface: fields may be added, and never change.
trait Answer: Serialize {
    fn write(&self, page: &mut Page);
    fn is_all_clear(&self) -> bool;
}

/// Runs `kubectl-readiness` with the process's arguments.
pub fn run_plugin() -> ExitCode {
    process::run(FAILED, Arguments::parse().run())
}

impl Arguments {
    async fn run(self) -> anyhow::Result<ExitCode> {
        match &self.command {
            Command::Status { rule } => self.show(&status::ask(&self.connect().await?, rule.as_deref()).await?),
            Command::Explain { node } => self.show(&explain::ask(&self.connect().await?, node).await?),
            Command::Plan { filename } => {
                let manifests = manifest::read(filename)?;
                self.show(&plan::ask(&self.connect().await?, &manifests).await?)
            }
            Command::Cleanup { yes } => {
                let client = self.connect().await?;
                let cleanup = cleanup::prepare(&client, *yes).await?;
                let code = self.show(&cleanup)?;
                if *yes { cleanup.carry_out(&client).await.map(|()| ExitCode::SUCCESS) } else { Ok(code) }
            }
            Command::Completion { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(*shell, &mut Self::command(), NAME, &mut script);
                process::print(&String::from_utf8(script)?).map(|()| ExitCode::SUCCESS)
            }
        }
    }

    async fn connect(&self) -> anyhow::Result<Client> {
        let config = load_config(self.kubeconfig.as_deref(), self.context.clone()).await?;
        Ok(client::connect(config, NAME, client::Options::default())?)
    }

    fn show(&self, answer: &impl Answer) -> anyhow::Result<ExitCode> {
        process::print(&match self.output {
            Some(Format::Json) => serde_json::to_string_pretty(answer)? + "\n",
            Some(Format::Yaml) => serde_saphyr::to_string(answer)?,
            None => {
                let mut page = Page::for_stdout();
                answer.write(&mut page);
                page.finish()
            }
        })?;
        Ok(if self.exit_code && !answer.is_all_clear() { NOT_ALL_CLEAR.into() } else { ExitCode::SUCCESS })
    }
}
