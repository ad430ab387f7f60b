//! The `kubectl readiness` plugin. It decides with the controller's code, straight from the API server.

mod bypass;
mod cleanup;
mod connection;
mod explain;
mod facts;
mod follow;
mod history;
mod kubeconfig;
mod layout;
mod leader;
mod output;
mod plan;
mod recheck;
mod requests;
mod startup;
mod status;
mod tolerations;
mod unowned;
mod wait;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use clap::{CommandFactory, Parser, Subcommand, error::ErrorKind};
use connection::Connection;
use explain::{Target, node::About};
use output::{Answer, Format};

use crate::{api::syntax, process};

const NAME: &str = "kubectl-readiness";
const FAILED: u8 = 1;
const NOT_ALL_CLEAR: u8 = 3;
const WARNED: u8 = 4;

const AFTER_HELP: &str = "\
Examples:
  kubectl readiness explain pod/web -n shop   Why is this pod Pending?
  kubectl readiness explain worker-3          Why is this node held, and what now?
  kubectl readiness status                    Which rule holds how many nodes, and on what?
  kubectl readiness status cni                Which nodes does this rule hold?
  kubectl readiness startup                   What do new nodes wait for, and how long?
  kubectl readiness plan -f rule.yaml         What would this rule do?
  kubectl readiness tolerations               Which DaemonSets do the taints keep off?
  kubectl readiness wait -l pool=gpu          End once these nodes are ready for work
  kubectl readiness recheck gpu-7 --wait      Run the checks on this node again
  kubectl readiness bypass cni --for 2h       Let every node in while this rule is being mended
  kubectl readiness cleanup                   What did an uninstall leave behind?

Exit codes:
  0  the question was answered
  1  it was not: no CRD, no permission, no such node, pod or rule, a bad file, a refused cleanup
  2  a bad command line
  3  wait timed out; recheck --wait saw a node fail, or timed out; or, with --exit-code, something
     is held, is kept off or would change
  4  plan --strict gave a warning";

/// Says why NodeReadinessRules hold nodes and keep pods Pending, and what a rule would do.
#[derive(Parser)]
#[command(name = NAME, bin_name = "kubectl readiness", version, after_help = AFTER_HELP, max_term_width = 100)]
#[command(args_override_self = true)]
struct Arguments {
    #[command(subcommand)]
    command: Command,

    /// Print for a program to read; name is for status alone
    #[arg(short, long, global = true, value_name = "FORMAT")]
    output: Option<Format>,

    /// Exit with 3 if something is held (status, explain), is kept off (tolerations), or would change (plan, cleanup, recheck)
    #[arg(long, global = true)]
    exit_code: bool,

    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Command {
    /// Each rule's counts and top blockers; with a name, every node that it holds
    #[command(after_help = "Examples:\n  kubectl readiness status --watch\n  kubectl readiness status cni -o json\n  \
                            kubectl readiness status --timed-out -o name | xargs -r kubectl describe")]
    Status {
        #[command(flatten)]
        question: status::Question,

        /// Keep running, and answer again each time the answer changes
        #[arg(short, long)]
        watch: bool,
    },

    /// Why a node is held and what happens next, or which taints keep a pod Pending
    #[command(
        after_help = "Examples:\n  kubectl readiness explain worker-3\n  kubectl readiness explain pod/web -n shop"
    )]
    Explain {
        /// A node's name, node/NAME or pod/NAME
        node: String,
        /// The name, if the kind came as a word of its own
        #[arg(hide = true)]
        name: Option<String>,
    },

    /// How long joining nodes waited for each requirement
    #[command(after_help = "Examples:\n  kubectl readiness startup\n  kubectl readiness startup gpu --within 20m")]
    Startup {
        /// Only this rule
        rule: Option<String>,

        /// Take a change that came later than this after a node joined for one in service
        #[arg(long, value_name = "DURATION", default_value = "1h")]
        #[arg(value_parser = |text: &str| syntax::parse_duration(text).ok_or("it must have a unit, as in 20m"))]
        within: Duration,
    },

    /// What applying these rules would do to which nodes
    #[command(after_help = "Examples:\n  kubectl readiness plan -f rule.yaml\n  \
                            kubectl kustomize . | kubectl readiness plan -f -")]
    Plan {
        /// YAML or JSON with rules, and any DaemonSets and PodTemplates that go with them, or - for standard input; may be
        /// repeated
        #[arg(short, long, value_name = "FILE", required = true)]
        filename: Vec<PathBuf>,

        /// Exit with 4 if there is any warning
        #[arg(long)]
        strict: bool,
    },

    /// The DaemonSets that each rule's taint keeps off its nodes, and a patch for each
    #[command(after_help = "Examples:\n  kubectl readiness tolerations\n  kubectl readiness tolerations gpu-driver")]
    Tolerations {
        /// Only this rule
        rule: Option<String>,
    },

    /// End once enough nodes pass every rule and carry no readiness taint
    #[command(after_help = "Examples:\n  kubectl readiness wait -l pool=gpu --min-nodes 4 --timeout 20m\n  \
                            kubectl readiness wait cni")]
    Wait(wait::Goal),

    /// Run the checks again on nodes that are in service or have failed
    #[command(after_help = "Examples:\n  kubectl readiness recheck gpu-7 --wait\n  \
                            kubectl readiness recheck -l pool=gpu --yes\n  kubectl readiness recheck --untested")]
    Recheck(recheck::Request),

    /// Make a rule fail open for a while: it releases its nodes, and lets new ones in
    #[command(after_help = "Examples:\n  kubectl readiness bypass cni --for 2h\n  kubectl readiness bypass cni --end")]
    Bypass(bypass::Request),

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

/// Runs `kubectl-readiness` with the process's arguments.
pub fn run_plugin() -> ExitCode {
    process::run(FAILED, Arguments::parse().run())
}

fn refuse(problem: &str) -> ! {
    Arguments::command().error(ErrorKind::InvalidValue, problem).exit()
}

impl Arguments {
    async fn run(self) -> anyhow::Result<ExitCode> {
        let (connection, wants_names) = (&self.connection, self.output == Some(Format::Name));
        connection.start_logging();
        match &self.command {
            Command::Status { watch: true, .. } if self.exit_code => {
                refuse("--watch never ends, so it has no --exit-code")
            }
            Command::Status { question, watch: true } => {
                status::watch::follow(connection, question, output::stream(self.output))
                    .await
                    .map(|()| ExitCode::SUCCESS)
            }
            Command::Status { question, .. } => match status::ask(&connection.client()?, question).await? {
                found if wants_names => process::print(&output::node_names(&found.names)).map(|()| self.code(&found)),
                found => self.show(&found),
            },
            _ if wants_names => refuse("only status takes -o name"),
            Command::Explain { node, name } => match Target::parse(node, name.as_deref()) {
                Ok(Target::Node(name)) => match explain::node::ask(&connection.client()?, name).await? {
                    About::Present(node) => self.show(&*node),
                    About::Gone(node) => self.show(&node),
                },
                Ok(Target::Pod(name)) => self.show(&explain::pod::ask(&connection.client()?, name).await?),
                Err(problem) => refuse(&problem),
            },
            Command::Startup { rule, within } => {
                self.show(&startup::ask(&connection.client()?, rule.as_deref(), *within).await?)
            }
            Command::Plan { filename, strict } => {
                let input = plan::read_input(filename)?;
                let plan = plan::ask(&connection.client()?, &input).await?;
                self.show(&plan).map(|code| if *strict && plan.has_warnings() { WARNED.into() } else { code })
            }
            Command::Tolerations { rule } => {
                self.show(&tolerations::ask(&connection.client()?, rule.as_deref()).await?)
            }
            Command::Wait(goal) => {
                let progress = goal.wait(connection).await?;
                self.show(&progress).map(|code| if progress.is_all_clear() { code } else { NOT_ALL_CLEAR.into() })
            }
            Command::Recheck(request) => self.recheck(request).await,
            Command::Bypass(request) => self.show(&bypass::set(&connection.client()?, request).await?),
            Command::Cleanup { yes } => {
                let client = connection.client()?;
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

    async fn recheck(&self, request: &recheck::Request) -> anyhow::Result<ExitCode> {
        let mut recheck = request.send(&self.connection.client()?).await?;
        if !request.waits_for(&recheck) {
            return self.show(&recheck);
        }
        // People hear up front what will keep a node from being tested. A program gets one document, at the end.
        if self.output.is_none() {
            process::print(&(output::render(&recheck, None)? + "\n"))?;
        }
        recheck.results = Some(request.follow(&self.connection, &recheck).await?);
        self.show(&recheck).map(|code| if recheck.is_all_clear() { code } else { NOT_ALL_CLEAR.into() })
    }

    fn show(&self, answer: &impl Answer) -> anyhow::Result<ExitCode> {
        process::print(&output::render(answer, self.output)?).map(|()| self.code(answer))
    }

    fn code(&self, answer: &impl Answer) -> ExitCode {
        if self.exit_code && !answer.is_all_clear() { NOT_ALL_CLEAR.into() } else { ExitCode::SUCCESS }
    }
}
