//! Child processes and scratch directories that cannot outlive their parent, however it ends.

use std::{
    fs::File,
    io::Write,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
};

use super::{IS_BENCHMARK, wait_for};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Finds a tool in `KUBEBUILDER_ASSETS`, or else in `.tools`, or else on the `PATH`.
pub fn tool(name: &str) -> Command {
    let assets = std::env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
    let mut candidates = assets.into_iter().chain([Path::new(ROOT).join(".tools/bin")]).map(|dir| dir.join(name));
    let mut command = isolated(candidates.find(|path| path.exists()).unwrap_or(name.into()));
    // Many of these Go programs run at once, and would spend much of their time collecting garbage and waking threads.
    // The benchmark runs them as users do.
    if !IS_BENCHMARK {
        command.env("GOGC", "400").env("GOMAXPROCS", "1");
    }
    command
}

/// The start of a `PATH` that has this project's programs, kubectl and Helm.
pub fn path_to_tools() -> String {
    let tools = ["kubectl", "helm"].map(|name| PathBuf::from(tool(name).get_program()));
    let mut folders = vec![programs()];
    folders.extend(tools.iter().filter(|tool| tool.is_absolute()).filter_map(|tool| Some(tool.parent()?.to_owned())));
    folders.dedup();
    std::env::join_paths(folders).unwrap().into_string().unwrap()
}

/// Where this project's programs are.
pub fn programs() -> PathBuf {
    let known = option_env!("CARGO_BIN_EXE_node-readiness-controller").map(PathBuf::from);
    let sibling = known.unwrap_or_else(|| std::env::current_exe().unwrap().parent().unwrap().to_owned());
    sibling.parent().unwrap().to_owned()
}

/// A command that builds with Cargo. It goes without the variables that Cargo has set for this test, because the build
/// script of `ring` reads those. With them, `ring` and all that uses it would be compiled anew here, and again afterwards.
pub fn builder(program: &str) -> Command {
    let mut command = Command::new(program);
    let is_for_this_test = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_for_this_test)) {
        command.env_remove(name);
    }
    command
}

/// Cargo, for a debug build of another copy of this crate. It uses the dependencies that have been compiled for the tests.
/// Give it a `--target-dir`, so that its programs do not replace those under test.
pub fn cargo_sharing_dependencies() -> Command {
    let mut cargo = builder(env!("CARGO"));
    cargo.env("CARGO_BUILD_BUILD_DIR", programs().parent().unwrap());
    cargo.args(["--config", "profile.dev.package.node-readiness-controller.incremental=false"]);
    cargo
}

/// A command with no ambient kubeconfig, proxy or log filter.
pub fn isolated(program: PathBuf) -> Command {
    let path = std::env::var("PATH").unwrap_or_default();
    let mut command = Command::new(program);
    command.env_clear().env("PATH", format!("{}:{path}", programs().display())).env("KUBECONFIG", "/dev/null");
    command.current_dir(ROOT);
    command
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}\n{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn failure(self) -> String {
        assert_ne!(self.code, 0, "it succeeded: {}", self.stdout);
        self.stderr
    }
}

fn start(command: &mut Command) -> Child {
    command.spawn().unwrap_or_else(|error| panic!("cannot run {:?}: {error}. Run `make tools`", command.get_program()))
}

pub fn run(command: &mut Command, input: &[u8]) -> Output {
    let mut child = start(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()));
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.to_vec());
    std::thread::spawn(move || stdin.write_all(&input));
    let output = child.wait_with_output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Output { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// A shell that runs a command once this process has gone, which it learns from the end of a pipe.
struct Will(Child);

impl Will {
    fn new(script: &str, argument: &str) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("read _; {script}"), "sh", argument]).process_group(0);
        Self(start(shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null())))
    }

    fn revoke(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

pub struct Scratch(tempfile::TempDir, Will);

impl Scratch {
    pub fn new() -> Self {
        let directory = tempfile::Builder::new().prefix("nrr-").tempdir().unwrap();
        let will = Will::new(r#"sleep 1; rm -rf "$1""#, directory.path().to_str().unwrap());
        Self(directory, will)
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::create_dir_all(Path::new(&self.path(name)).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.1.revoke();
    }
}

/// A child process that is killed when this is dropped.
pub struct Daemon {
    child: Child,
    will: Will,
    log: String,
}

impl Daemon {
    pub fn start(command: &mut Command, scratch: &Scratch) -> Self {
        Self::start_with_stderr(command, scratch, None)
    }

    /// Standard error goes to the log, unless another place is given.
    pub fn start_with_stderr(command: &mut Command, scratch: &Scratch, stderr: Option<Stdio>) -> Self {
        let log = scratch.path(&format!("{:x}.log", fastrand::u64(..)));
        let file = File::create(&log).unwrap();
        let stderr = stderr.unwrap_or_else(|| file.try_clone().unwrap().into());
        let child = start(command.stdin(Stdio::null()).stdout(file).stderr(stderr).process_group(0));
        Self { will: Will::new(r#"kill -9 "$1""#, &child.id().to_string()), child, log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn log_tail(&self) -> String {
        let log = self.log();
        log.lines().skip(log.lines().count().saturating_sub(30)).collect::<Vec<_>>().join("\n")
    }

    /// What follows `words` in the first line that has them.
    #[track_caller]
    pub fn wait_for_log(&self, words: &str) -> String {
        wait_for(words, || Some(self.log().split_once(words)?.1.split_once('\n')?.0.to_owned()))
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap().inspect(|_| self.will.revoke())
    }

    pub fn signal(&self, name: &str) {
        run(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())]), b"").ok();
    }

    pub fn terminate(&mut self) -> ExitStatus {
        self.signal("TERM");
        wait_for("the process to exit", || self.exit_status())
    }

    pub fn kill(&mut self) {
        self.will.revoke();
        let _ = (self.child.kill(), self.child.wait());
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}
