//! The log, on standard error.

use std::io::IsTerminal;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Encoder {
    Console,
    Json,
}

/// A `level` that was asked for wins over `RUST_LOG`.
pub fn start(level: Option<LevelFilter>, encoder: Encoder) {
    // The libraries' own lines would repeat each failure that is reported here with its remedy.
    let ours = |level: LevelFilter| EnvFilter::new(format!("node_readiness_controller={level}"));
    let from_environment = || std::env::var("RUST_LOG").ok().filter(|value| !value.is_empty()).map(EnvFilter::new);
    let filter = level.map(ours).or_else(from_environment).unwrap_or_else(|| ours(LevelFilter::INFO));
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    // The library would report a closed standard error on standard error, and panic at that.
    let log = log.log_internal_errors(false);
    match encoder {
        Encoder::Console => log.with_ansi(std::io::stderr().is_terminal()).init(),
        Encoder::Json => log.json().flatten_event(true).init(),
    }
}
