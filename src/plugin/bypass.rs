//! `bypass`: making a rule fail open for a while.

use std::time::Duration;

use anyhow::{Context, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Client;
use serde::Serialize;

use super::{
    Answer,
    facts::no_such_rule,
    layout::{CAUTION, GOOD, PLAIN, Page},
    leader::Leader,
    requests,
};
use crate::{api::syntax, cluster};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("how_long").required(true))]
pub struct Request {
    /// The rule's name
    rule: String,

    /// For how long from now, such as 2h
    #[arg(long = "for", value_name = "DURATION", group = "how_long", value_parser = parse_length)]
    length: Option<Duration>,

    /// End the bypass now
    #[arg(long, group = "how_long")]
    end: bool,
}

fn parse_length(text: &str) -> Result<Duration, &'static str> {
    let length = syntax::parse_duration(text).filter(|length| length.as_secs() > 0);
    length.ok_or("it must be at least 1s, and have a unit, as in 30m or 2h")
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Bypass {
    rule: String,
    bypass_until: Option<Time>,
    lease: Leader,
}

pub async fn set(client: &Client, Request { rule, length, .. }: &Request) -> anyhow::Result<Bypass> {
    ensure!(syntax::is_dns_subdomain(rule), no_such_rule(rule));
    let bypass_until = length.map(|length| cluster::now().wall.plus(length).api_time());
    let stored =
        requests::set_bypass(client, rule, bypass_until.as_ref()).await?.with_context(|| no_such_rule(rule))?;
    if bypass_until.is_some() {
        let spec = stored.compile().spec.map_err(anyhow::Error::from);
        let spec = spec.context("the rule is invalid, so a bypass releases no node. Mend the rule or delete it")?;
        ensure!(
            spec.bypass_until.is_some(),
            "the installed CRD is older than bypassUntil, and has dropped it. Run `kubectl apply -f crds` first"
        );
    }
    Ok(Bypass { rule: rule.clone(), bypass_until, lease: Leader::read(client).await })
}

impl Answer for Bypass {
    fn write(&self, page: &mut Page) {
        let rule = &self.rule;
        match &self.bypass_until {
            Some(Time(until)) => {
                page.say(
                    CAUTION,
                    &format!("Rule {rule} is bypassed until {until}. Nodes that fail it take pods until then."),
                );
                page.item(PLAIN, "To end it sooner: ", &format!("kubectl readiness bypass {rule} --end"));
            }
            None => page.say(GOOD, &format!("Rule {rule} is not bypassed.")),
        }
        if self.lease.is_down() {
            self.lease.write(page, true);
        }
    }

    fn is_all_clear(&self) -> bool {
        true
    }
}
