//! The controller's command line: upstream's flags, in Go's forms, and a few more.

use std::{path::PathBuf, time::Duration};

use clap::{Parser, Subcommand, builder::BoolishValueParser, value_parser};
use tracing::level_filters::LevelFilter;

use crate::{
    api::{syntax, validation::message},
    pacing::RateLimit,
    process::go_boolean,
    server::BindAddress,
    telemetry::logging::Encoder,
};

/// Keeps a taint on each node until a NodeReadinessRule is met.
#[derive(Debug, Parser)]
#[command(name = crate::CONTROLLER_NAME, version, args_override_self = true, allow_negative_numbers = true)]
#[command(max_term_width = 100, mut_args = go_boolean)]
pub struct Flags {
    #[command(subcommand)]
    pub command: Option<Command>,

    /// The kubeconfig to use in place of KUBECONFIG or in-cluster credentials
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<String>,

    /// Where to serve /healthz and /readyz: HOST:PORT, :PORT for every interface, or 0 for off
    #[arg(long, value_name = "ADDRESS", default_value = ":8081")]
    pub health_probe_bind_address: BindAddress,

    /// Where to serve /metrics
    #[arg(long, value_name = "ADDRESS", default_value = "0")]
    pub metrics_bind_address: BindAddress,

    /// Serve metrics over HTTPS, and only to callers whom the API server allows to get /metrics
    #[arg(long)]
    pub metrics_secure: bool,

    /// The directory with tls.crt and tls.key for secure metrics. Until they are there, a self-signed one is used
    #[arg(long, value_name = "DIR")]
    pub metrics_cert_dir: Option<String>,

    /// Write only while holding the Lease, so that several replicas can run
    #[arg(long)]
    pub leader_elect: bool,

    /// The namespace of the Lease [default: the ServiceAccount's]
    #[arg(long, value_name = "NAMESPACE")]
    pub leader_election_namespace: Option<String>,

    /// Serve the validating webhook
    #[arg(long)]
    pub enable_webhook: bool,

    /// Where to serve the webhook
    #[arg(long, value_name = "ADDRESS", default_value = ":9443")]
    pub webhook_bind_address: BindAddress,

    /// The directory with tls.crt and tls.key for the webhook; they are reloaded when they change
    #[arg(long, value_name = "DIR", default_value = "/tmp/k8s-webhook-server/serving-certs")]
    pub webhook_cert_dir: PathBuf,

    /// The most requests a second, watches and the Lease apart; zero or less is no limit
    #[arg(long, value_name = "RATE", default_value = "-1")]
    kube_api_qps: f64,

    /// The most requests in a burst under --kube-api-qps; zero or less is one second's worth
    #[arg(long, value_name = "COUNT", default_value = "-1")]
    kube_api_burst: i32,

    /// How many nodes to write at once
    #[arg(long, value_name = "COUNT", default_value = "16", value_parser = value_parser!(u16).range(0..=1024))]
    pub node_concurrent_reconciles: u16,

    /// How many rules to write at once
    #[arg(long, value_name = "COUNT", default_value = "2", value_parser = value_parser!(u16).range(0..=1024))]
    pub rule_concurrent_reconciles: u16,

    /// A rule that selects more nodes than this lists only the failed and held ones in its status, up to this many
    #[arg(long, value_name = "COUNT", default_value = "250", value_parser = value_parser!(u16).range(0..=5000))]
    pub status_node_limit: u16,

    /// Other people's taint keys that a rule with removeOnly may lift, separated by commas
    #[arg(long, value_name = "KEYS", value_delimiter = ',', value_parser = extra_taint_key)]
    pub extra_taint_keys: Vec<String>,

    /// Keep a NodeReadinessEvaluation for each node, which says why it is held
    #[arg(long)]
    pub enable_node_readiness_evaluation: bool,

    /// debug, info, error, panic, or a number above 0 for debug [default: RUST_LOG, else info]
    #[arg(long, value_name = "LEVEL", value_parser = log_level)]
    pub zap_log_level: Option<LevelFilter>,

    /// The format of the log [default: json with --zap-devel=false, else console]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    zap_encoder: Option<Encoder>,

    /// With false, the log is JSON unless --zap-encoder says otherwise
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    zap_devel: Option<bool>,

    /// No effect: the metrics that it turns on upstream are always on
    #[arg(long)]
    enable_node_state_metrics: bool,

    /// No effect
    #[arg(long, value_name = "LEVEL")]
    zap_stacktrace_level: Option<String>,

    /// No effect: times are RFC 3339
    #[arg(long, value_name = "FORMAT")]
    zap_time_encoding: Option<String>,

    /// No effect
    #[arg(long, value_name = "ADDRESS")]
    pprof_bind_address: Option<String>,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Print the CustomResourceDefinitions
    Crd,
    /// Delete these rules, and wait until a running controller has released their nodes. Refuses if another rule would be left
    DeleteRules {
        #[arg(value_name = "RULE", value_parser = rule_name)]
        names: Vec<String>,
    },
    /// Delete every NodeReadinessEvaluation, once no controller is left to keep them true
    DeleteEvaluations,
}

fn rule_name(text: &str) -> Result<String, &'static str> {
    syntax::is_dns_subdomain(text).then(|| text.to_owned()).ok_or("a rule has a lowercase DNS name")
}

/// The empty text stands for no key, so that a template can pass an empty list.
fn extra_taint_key(text: &str) -> Result<String, String> {
    match text.trim() {
        key if !key.is_empty() && !syntax::is_qualified_name(key) => Err(message::KEY_DOMAIN.to_owned()),
        key if syntax::is_reserved_key(key) && syntax::is_managed_key(key) => {
            Err("leave it out, because any rule may have a key under this prefix".to_owned())
        }
        key if syntax::is_reserved_key(key) => Err(message::reserved_key()),
        key => Ok(key.to_owned()),
    }
}

fn log_level(text: &str) -> Result<LevelFilter, &'static str> {
    match (text.to_lowercase().as_str(), text.parse::<u8>()) {
        ("debug", _) | (_, Ok(1..)) => Ok(LevelFilter::DEBUG),
        ("info", _) | (_, Ok(0)) => Ok(LevelFilter::INFO),
        ("error", _) => Ok(LevelFilter::ERROR),
        ("panic", _) => Ok(LevelFilter::OFF),
        _ => Err("write debug, info, error, panic or a number"),
    }
}

impl Flags {
    pub fn rate_limit(&self) -> Option<RateLimit> {
        // A slower rate would overflow the clock before it let a request through.
        let rate = Some(self.kube_api_qps).filter(|rate| *rate > 0.0)?.max(0.001);
        let burst = u32::try_from(self.kube_api_burst).ok().filter(|burst| *burst > 0).unwrap_or(rate.ceil() as u32);
        Some(RateLimit::new(Duration::from_secs_f64(1.0 / rate), burst))
    }

    pub fn log_format(&self) -> Encoder {
        self.zap_encoder.unwrap_or(if self.zap_devel == Some(false) { Encoder::Json } else { Encoder::Console })
    }

    pub fn without_effect(&self) -> Vec<&'static str> {
        let given = [
            ("--enable-node-state-metrics", self.enable_node_state_metrics),
            ("--zap-stacktrace-level", self.zap_stacktrace_level.is_some()),
            ("--zap-time-encoding", self.zap_time_encoding.is_some()),
            ("--pprof-bind-address", self.pprof_bind_address.is_some()),
        ];
        given.into_iter().filter(|(_, is_given)| *is_given).map(|(flag, _)| flag).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::go_style;

    fn parse(line: &str) -> Result<Flags, clap::Error> {
        Flags::try_parse_from(go_style(format!("manager {line}").split_whitespace().map(Into::into)))
    }

    #[test]
    fn go_forms_are_understood_and_the_last_one_wins() {
        let flags =
            parse("-leader-elect --enable-webhook --enable-webhook=false --metrics-secure=1 -kube-api-qps -1").unwrap();
        assert_eq!((flags.leader_elect, flags.enable_webhook, flags.metrics_secure), (true, false, true));
        assert!(flags.rate_limit().is_none());
        assert!(parse("--kube-api-qps=2.5").unwrap().rate_limit().is_some());
        assert_eq!(parse("--zap-log-level=4").unwrap().zap_log_level, Some(LevelFilter::DEBUG));
    }

    #[test]
    fn flags_without_effect_are_accepted_and_named() {
        let flags = parse("--zap-devel --pprof-bind-address=:6060 --zap-time-encoding iso8601").unwrap();
        assert_eq!(flags.without_effect(), ["--zap-time-encoding", "--pprof-bind-address"]);
    }

    #[test]
    fn the_log_is_json_out_of_development_unless_a_format_is_named() {
        for (line, format) in [
            ("", Encoder::Console),
            ("--zap-devel", Encoder::Console),
            ("-zap-devel=false", Encoder::Json),
            ("--zap-devel=false --zap-devel=true", Encoder::Console),
            ("--zap-encoder=console --zap-devel=false", Encoder::Console),
            ("--zap-encoder=json --zap-devel", Encoder::Json),
        ] {
            assert_eq!(parse(line).unwrap().log_format(), format, "{line}");
        }
    }

    #[test]
    fn a_bad_value_is_named() {
        for flag in ["--status-node-limit=5001", "--leader-elect=perhaps", "--zap-log-level=loud", "--zap-encoder=xml"]
        {
            let error = parse(flag).unwrap_err().to_string();
            assert!(flag.split('=').all(|part| error.contains(part)), "{error}");
        }
    }
}
