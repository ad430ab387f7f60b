//! The reporter's settings, each a variable and a flag.

use std::{path::PathBuf, time::Duration};

use clap::{Arg, ArgAction, Parser, builder::NonEmptyStringValueParser};
use reqwest::Url;

use crate::{api::syntax, process::go_boolean, server::BindAddress};

/// Polls an HTTP endpoint and keeps one condition of a node up to date.
#[derive(Debug, Parser)]
#[command(name = super::NAME, version, args_override_self = true, allow_negative_numbers = true, max_term_width = 100)]
#[command(args = klog_flags(), after_help = "klog's other flags are accepted, and have no effect.")]
pub struct Settings {
    /// The node to report on
    #[arg(long, env, value_parser = NonEmptyStringValueParser::new())]
    pub node_name: String,

    /// The condition to keep, such as example.com/NetworkReady
    #[arg(long, env, value_parser = NonEmptyStringValueParser::new())]
    pub condition_type: String,

    /// The http or https URL to poll; any 2xx answer is healthy
    #[arg(long, env, hide_env_values = true, value_parser = endpoint)]
    pub check_endpoint: Url,

    /// How often to poll [default: 30s]
    #[arg(long, env, allow_hyphen_values = true)]
    check_interval: Option<String>,

    /// How often to write a condition that has not changed [default: 5m]
    #[arg(long, env, allow_hyphen_values = true)]
    heartbeat_period: Option<String>,

    /// With "true", act as the user system:node:NODE_NAME
    #[arg(long, env, num_args = 0..=1, default_missing_value = "true")]
    impersonate_node: Option<String>,

    /// Where to serve /metrics and /healthz: HOST:PORT, :PORT for every interface, or 0 for off
    #[arg(long, env, default_value = ":9445")]
    pub metrics_bind_address: BindAddress,

    /// The kubeconfig to use in place of KUBECONFIG or in-cluster credentials
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// 1 or more logs every check
    #[arg(short = 'v', long = "v", value_name = "LEVEL")]
    pub verbosity: Option<u8>,
}

/// Upstream's reporter logs with klog, so existing manifests pass these.
fn klog_flags() -> impl Iterator<Item = Arg> {
    let switches = [
        "add_dir_header",
        "alsologtostderr",
        "legacy_stderr_threshold_behavior",
        "logtostderr",
        "one_output",
        "skip_headers",
        "skip_log_headers",
    ];
    let with_values = [
        "alsologtostderrthreshold",
        "log_backtrace_at",
        "log_dir",
        "log_file",
        "log_file_max_size",
        "stderrthreshold",
        "vmodule",
    ];
    let flag = |name| Arg::new(name).long(name).hide(true);
    switches.map(|name| go_boolean(flag(name).action(ArgAction::SetTrue))).into_iter().chain(with_values.map(flag))
}

fn endpoint(text: &str) -> Result<Url, &'static str> {
    let is_web = |url: &Url| matches!(url.scheme(), "http" | "https");
    text.parse().ok().filter(is_web).ok_or("write a URL such as http://localhost:9099/readiness")
}

/// A bad period gives way to the default, because a reporter that stopped over it would leave its node held.
fn period(name: &str, text: Option<&str>, default: Duration) -> Duration {
    let Some(text) = text.filter(|text| !text.is_empty()) else { return default };
    syntax::parse_duration(text).filter(|period| !period.is_zero()).unwrap_or_else(|| {
        tracing::error!("{name} is {text:?}, which is not a duration above zero such as 30s; using {default:?}");
        default
    })
}

impl Settings {
    pub fn check_interval(&self) -> Duration {
        period("CHECK_INTERVAL", self.check_interval.as_deref(), Duration::from_secs(30))
    }

    pub fn heartbeat_period(&self) -> Duration {
        period("HEARTBEAT_PERIOD", self.heartbeat_period.as_deref(), Duration::from_secs(300))
    }

    pub fn user_to_impersonate(&self) -> Option<String> {
        (self.impersonate_node.as_deref() == Some("true")).then(|| format!("system:node:{}", self.node_name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_period_gives_the_default() {
        let default = Duration::from_secs(30);
        for text in ["", "0", "0s", "-5s", "10", "soon"] {
            assert_eq!(period("X", Some(text), default), default, "{text}");
        }
        assert_eq!(period("X", Some("1m30s"), default), Duration::from_secs(90));
    }
}
