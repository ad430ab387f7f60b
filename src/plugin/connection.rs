//! The flags that say how to reach the cluster, and the clients that are made from them.

use std::time::Duration;

use kube::{Client, Config};
use tracing::level_filters::LevelFilter;

use super::{
    NAME,
    kubeconfig::{self, Overrides},
};
use crate::{
    api::syntax,
    cluster::client::{self, Options},
    telemetry::logging::{self, Encoder},
};

/// From this level on, kubectl logs each request.
const REQUEST_VERBOSITY: u32 = 6;
/// This stands for no timeout, and can still be added to an instant.
const A_YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(clap::Args)]
pub struct Connection {
    #[command(flatten)]
    overrides: Overrides,

    /// How long to wait for each answer, such as 5s; 0 waits for ever [default: 15s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = parse_timeout)]
    request_timeout: Option<Duration>,

    /// From 6 on, log each request to standard error
    #[arg(short, long = "v", global = true, value_name = "LEVEL")]
    verbosity: Option<u32>,
}

/// A bare number is in seconds.
fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    let timeout = text.parse().map(Duration::from_secs).ok().or_else(|| syntax::parse_duration(text));
    let timeout = timeout.ok_or("it must be a number of seconds, or have a unit, as in 5s or 2m")?;
    Ok(if timeout.is_zero() { A_YEAR } else { timeout.min(A_YEAR) })
}

impl Connection {
    pub fn start_logging(&self) {
        if self.verbosity >= Some(REQUEST_VERBOSITY) {
            logging::start(Some(LevelFilter::TRACE), Encoder::Console);
        }
    }

    pub fn client(&self) -> anyhow::Result<Client> {
        self.connect(kubeconfig::load(&self.overrides)?, false)
    }

    /// A client for requests and one for watches, from a single login.
    pub fn clients(&self) -> anyhow::Result<(Client, Client)> {
        let config = kubeconfig::load(&self.overrides)?;
        Ok((self.connect(config.clone(), false)?, self.connect(config, true)?))
    }

    fn connect(&self, config: Config, is_for_watches: bool) -> anyhow::Result<Client> {
        client::connect(config, NAME, Options { is_for_watches, deadline: self.request_timeout, ..Options::default() })
    }
}
