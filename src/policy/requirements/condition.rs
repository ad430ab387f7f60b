//! `conditions`: a node condition must have a certain status, and must be fresh if the rule has `maxConditionAge`.

use std::{sync::Arc, time::Duration};

use super::{Absence, Basis, Explain, Finding, Found, Report, Requirement, Setting, Verdict};
use crate::{
    api::{ConditionRequirement, ConditionStatus, RuleSpec, syntax},
    policy::{node::Node, text::Text},
};

const NOT_REPORTED: Found = Found::absent("not reported");
const DATED_AHEAD: Found = Found::present("dated in the future", ConditionStatus::Unknown);
const STALE: Found = Found::present("stale", ConditionStatus::Unknown);

#[derive(Debug)]
struct RequiredCondition {
    type_: Text,
    required: ConditionStatus,
    default: ConditionStatus,
    max_age: Option<Duration>,
}

pub(super) fn compile(condition: &ConditionRequirement, spec: &RuleSpec) -> Arc<dyn Requirement> {
    Arc::new(RequiredCondition {
        type_: condition.type_.as_str().into(),
        required: condition.required_status,
        default: condition.default_status.unwrap_or(ConditionStatus::Unknown),
        max_age: spec.max_condition_age.as_deref().and_then(syntax::parse_duration),
    })
}

fn found(status: Option<ConditionStatus>) -> Found {
    let words = match status {
        Some(ConditionStatus::True) => "True",
        Some(ConditionStatus::False) => "False",
        Some(ConditionStatus::Unknown) => "Unknown",
        None => "not a valid status",
    };
    Found::present(words, status.unwrap_or(ConditionStatus::Unknown))
}

impl Requirement for RequiredCondition {
    fn name(&self) -> &Text {
        &self.type_
    }

    fn examine(&self, node: &Node, &Setting { now, watched_for, .. }: &Setting) -> Finding {
        let verdict = |status| if status == Some(self.required) { Verdict::Met } else { Verdict::Unmet };
        let Some(condition) = node.condition(&self.type_) else {
            let missing = Finding::new(NOT_REPORTED, verdict(Some(self.default)));
            return Finding { counts_as: Some(self.default), ..missing.resting_on(Basis::Assumed) };
        };
        let reported = Finding::new(found(condition.status), verdict(condition.status)).since(condition.transition);
        let Some(max_age) = self.max_age.filter(|_| reported.is_met()) else { return reported };
        // A reporter's clock can be wrong either way, so a change that was seen counts before the date that it bears.
        let age = condition.seen_changing.map_or(now.wall.since(condition.heartbeat), |seen| now.since(seen.into()));
        if age < max_age && condition.is_unproven {
            Finding { expires_in: Some(max_age - age), ..Finding::new(DATED_AHEAD, Verdict::Undecided) }
        } else if age < max_age {
            Finding { expires_in: Some(max_age - age), ..reported }
        } else if watched_for < max_age {
            // Nobody can report while the API server is away, so the silence proves nothing yet.
            Finding { expires_in: Some(max_age - watched_for), ..Finding::new(STALE, Verdict::Undecided) }
        } else {
            Finding::new(STALE, Verdict::Unmet)
        }
    }

    fn reports(&self, node: &Node, _: &Setting) -> Vec<Report> {
        Vec::from_iter(node.condition(&self.type_).map(|found| Report::Condition {
            name: self.type_.clone(),
            stamp: found.stamp(),
            date: found.heartbeat.max(found.transition),
            boot: found.boot,
        }))
    }

    fn has_reporter(&self) -> bool {
        true
    }
}

impl Explain for RequiredCondition {
    fn how_to_meet(&self, found: Found) -> Option<String> {
        let name = &self.type_;
        Some(match found {
            NOT_REPORTED => format!("Check that the reporter of {name} runs here and tolerates the taint."),
            STALE => format!("Check that the reporter of {name} still runs here."),
            _ => format!("Fix what {name} reports."),
        })
    }

    fn required_status(&self) -> ConditionStatus {
        self.required
    }

    fn default_status(&self) -> ConditionStatus {
        self.default
    }

    fn absence(&self, fleet: &[&Node], _: &Setting) -> Option<Absence> {
        let reported = fleet.iter().flat_map(|node| &node.conditions).map(|condition| &condition.type_);
        let absence = Absence::unless_among(reported, "reports", &self.type_)?;
        Some(Absence { is_expected: self.default != ConditionStatus::Unknown, ..absence })
    }
}
