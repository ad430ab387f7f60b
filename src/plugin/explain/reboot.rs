//! What `explain` says of a reboot.

use serde::Serialize;

use crate::plugin::layout::age;
use crate::policy::{
    node::{Node, boot::Rejoined},
    plan::{
        Context,
        reboot::{BEFORE_BOOT, present_boot},
    },
    rule::Rule,
    text::Text,
    time::Moment,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RebootView {
    /// When a controller first saw the new boot ID. This is `None` until one has stored that.
    seen: Option<Moment>,
    age_seconds: Option<u64>,
    /// The requirements whose last report is from before the boot.
    waiting_for: Vec<Text>,
}

impl RebootView {
    pub fn of(rule: &Rule, node: &Node, context: &Context) -> Option<Self> {
        let boot = present_boot(rule, node, context).filter(|boot| boot.rejoined != Rejoined::No)?;
        let seen = (!rule.has_unrecorded_reboot(node)).then_some(boot.seen);
        let void = context.findings(rule, node).filter(|(_, finding)| finding.found == BEFORE_BOOT);
        Some(Self {
            seen,
            age_seconds: seen.map(|seen| context.now.wall.since(seen).as_secs()),
            waiting_for: void.map(|(name, _)| name.clone()).collect(),
        })
    }

    pub fn describe(&self) -> String {
        let when = match self.seen.zip(self.age_seconds) {
            Some((seen, seconds)) => format!("The node rebooted {} ago, at {}.", age(seconds), seen.api_time().0),
            None => "The node has rebooted, and the controller has yet to act on that.".to_owned(),
        };
        let names: Vec<_> = self.waiting_for.iter().map(|name| &**name).collect();
        if names.is_empty() { when } else { format!("{when} Still waiting for a new report of {}.", names.join(", ")) }
    }
}
