//! What the three programs share as processes: arguments, the runtime, signals and the exit code.

use std::{
    ffi::OsString,
    io::Write,
    process::ExitCode,
    sync::{Mutex, MutexGuard, PoisonError},
};

use clap::{ArgAction, builder::BoolishValueParser};
use tokio::signal::unix::{SignalKind, signal};

/// Rewrites Go's `-flag` as `--flag`, because existing manifests use both.
pub fn go_style(arguments: impl IntoIterator<Item = OsString>) -> impl Iterator<Item = OsString> {
    arguments.into_iter().map(|argument| match argument.as_encoded_bytes() {
        [b'-', first, second, ..] if first.is_ascii_alphabetic() && second.is_ascii_alphabetic() => {
            [OsString::from("-"), argument].into_iter().collect()
        }
        _ => argument,
    })
}

/// Lets a switch take `=true` and `=false`.
pub fn go_boolean(flag: clap::Arg) -> clap::Arg {
    if !matches!(flag.get_action(), ArgAction::SetTrue) {
        return flag;
    }
    let flag = flag.action(ArgAction::Set).num_args(0..=1).require_equals(true).value_name("BOOL");
    let flag = flag.default_value("false").default_missing_value("true").hide_default_value(true);
    flag.value_parser(BoolishValueParser::new()).hide_possible_values(true)
}

/// Runs `program` on one thread: it mostly waits for the API server, and each further thread would cost memory.
pub fn run(failure: u8, program: impl Future<Output = anyhow::Result<ExitCode>>) -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
        let result = runtime.block_on(program);
        // A name lookup that hangs must not delay the exit.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        note(&format!("error: {error:#}"));
        ExitCode::from(failure)
    })
}

/// Takes over SIGTERM and SIGINT now, and completes at the first of them.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Prints to standard output. It is no error if the reader has had enough, as `head` may have.
pub fn print(text: &str) -> anyhow::Result<()> {
    print_if_read(text).map(drop)
}

/// Does the same, and returns whether there is still a reader.
pub fn print_if_read(text: &str) -> anyhow::Result<bool> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        written => Ok(written.is_ok()),
    }
}

/// Writes a line to standard error. `eprintln!` would panic if that is closed, and then there is nobody left to tell.
pub fn note(line: &str) {
    drop(writeln!(std::io::stderr(), "{line}"));
}

/// Locks the mutex, poisoned or not. A task that panics ends the process, so there is nothing to recover from.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
