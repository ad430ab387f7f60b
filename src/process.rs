//! What the three programs share as processes: arguments, the runtime, signals and the exit code.

use std::{error::Error, ffi::OsString, io::Write, process::ExitCode};

use tokio::signal::unix::{SignalKind, signal};

pub type Fatal = Box<dyn Error + Send + Sync>;

/// Go's `-flag` as `--flag`, because existing manifests use both.
pub fn go_style(arguments: impl IntoIterator<Item = OsString>) -> impl Iterator<Item = OsString> {
    arguments.into_iter().map(|argument| match argument.as_encoded_bytes() {
        [b'-', first, second, ..] if first.is_ascii_alphabetic() && second.is_ascii_alphabetic() => {
            [OsString::from("-"), argument].into_iter().collect()
        }
        _ => argument,
    })
}

/// Runs `program` on one thread: it mostly waits for the API server, and each further thread would cost memory.
pub fn run(failure: u8, program: impl Future<Output = Result<ExitCode, Fatal>>) -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(Fatal::from).and_then(|runtime| {
        let result = runtime.block_on(program);
        // A name lookup that hangs must not delay the exit.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "error: {error}");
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

/// A reader that has had enough, such as `head`, is no error.
pub fn print(text: &str) -> Result<(), Fatal> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
