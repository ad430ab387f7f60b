//! `daemonSetSelectors`: each DaemonSet that matches a selector and is meant for the node must have a Ready pod there.
//! `cluster::sources::daemon_sets` is its source.

use std::sync::Arc;

use super::{
    Agent, Basis, Blueprint, Explain, Finding, Found, Interest, Report, Requirement, Setting, Trouble, Verdict,
    known_daemon_set::{self, DaemonSet, Filter, NO_DAEMON_SET, Query, as_agents, known},
    pods::{NO_POD, OLD_POD, OLD_POD_ADVICE, POD_NOT_READY},
    sources::SourceId,
};
use crate::{
    api::{ConditionStatus, DaemonSetSelectorRequirement},
    policy::{
        node::{Node, Selector},
        text::Text,
    },
};

const NONE_MEANT: Found = Found::present("none meant for this node", ConditionStatus::True);
const TOO_FEW: Found = Found::absent("too few meant for this node");

/// A message names no more skipped DaemonSets than this.
const MOST_NAMED: usize = 20;

#[derive(Debug)]
struct RequiredDaemonSets {
    name: Text,
    /// The namespace and the selector, in words.
    wanted: String,
    selector: Selector,
    source: SourceId,
    minimum: usize,
    has_all_namespaces: bool,
}

pub(super) fn compile(wanted: &DaemonSetSelectorRequirement) -> Arc<dyn Requirement> {
    let (namespace, selector) = (wanted.namespace.as_deref(), Selector::from(&wanted.selector));
    let labels = selector.to_string();
    let matching = if labels.is_empty() { String::new() } else { format!(" that matches {labels:?}") };
    let except = wanted.except.iter().flatten().map(|one| format!("{}/{}", one.namespace, one.name).as_str().into());
    Arc::new(RequiredDaemonSets {
        name: format!("daemonsets/{}", wanted.name).as_str().into(),
        wanted: format!("in {}{matching}", namespace.unwrap_or("any namespace")),
        selector,
        source: SourceId::DaemonSets(Query {
            namespace: namespace.map(Text::from),
            filter: Filter::Labels(labels.as_str().into()),
            except: except.collect(),
        }),
        minimum: wanted.minimum.unwrap_or(1),
        has_all_namespaces: namespace.is_none(),
    })
}

impl RequiredDaemonSets {
    /// Anyone can add a DaemonSet to their own namespace. If its pods cannot run on a held node, waiting for it would
    /// stop every node from joining.
    fn skips(&self, daemon_set: &DaemonSet, setting: &Setting) -> bool {
        self.has_all_namespaces && daemon_set.placement.is_kept_off_by(setting.taint)
    }

    /// The DaemonSets that are known and are not skipped.
    fn counted<'a>(&self, setting: &Setting<'a>) -> impl Iterator<Item = &'a DaemonSet> {
        known(&self.source, setting).into_iter().flatten().filter(|found| !self.skips(found, setting))
    }

    fn needed_on<'a>(&self, node: &Node, setting: &Setting<'a>) -> Vec<&'a DaemonSet> {
        self.counted(setting).filter(|found| found.is_meant_for(node, setting)).collect()
    }

    /// The first DaemonSet that the node needs, and of which it has no Ready pod.
    fn late_on<'a>(&self, node: &Node, setting: &Setting<'a>) -> Option<&'a DaemonSet> {
        self.needed_on(node, setting).into_iter().find(|meant| !meant.examine(node, setting).is_met())
    }
}

impl Requirement for RequiredDaemonSets {
    fn name(&self) -> &Text {
        &self.name
    }

    fn examine(&self, node: &Node, setting: &Setting) -> Finding {
        let all = match known(&self.source, setting) {
            Ok(all) => all,
            Err(unknown) => return unknown,
        };
        let mut findings =
            Vec::from_iter(self.needed_on(node, setting).iter().map(|meant| meant.examine(node, setting)));
        if findings.len() < self.minimum {
            findings.insert(0, Finding::new(if all.is_empty() { NO_DAEMON_SET } else { TOO_FEW }, Verdict::Excused));
        }
        let worst = findings.iter().min_by_key(|finding| finding.verdict);
        let finding =
            worst.map_or(Finding::new(NONE_MEANT, Verdict::Met).resting_on(Basis::Assumed), |worst| Finding {
                transition: findings
                    .iter()
                    .filter(|other| other.verdict == worst.verdict)
                    .filter_map(|f| f.transition)
                    .max(),
                expires_in: findings.iter().filter_map(|finding| finding.expires_in).min(),
                ..*worst
            });
        let by_taints = self
            .counted(setting)
            .filter_map(|found| found.avoids(node, setting))
            .filter(|basis| *basis == Basis::Taint);
        findings.iter().map(|finding| finding.basis).chain(by_taints).fold(finding, Finding::resting_on)
    }

    fn source(&self) -> Option<SourceId> {
        Some(self.source.clone())
    }

    /// A missing toleration matters only on a node that its DaemonSet is meant for, so `status::deadlock` finds those.
    fn trouble(&self, setting: &Setting) -> Option<Trouble> {
        known_daemon_set::trouble(&self.source, setting, || {
            let result = match self.minimum {
                0 => "With a minimum of 0, every node passes.",
                _ => "Joining nodes are held; nodes in service are not tainted for it.",
            };
            format!("There is no DaemonSet {}, which {} asks for. {result}", self.wanted, self.name)
        })
    }

    fn agents<'a>(&self, setting: &Setting<'a>) -> Vec<&'a dyn Agent> {
        as_agents(self.counted(setting))
    }

    fn awaited<'a>(&self, node: &Node, setting: &Setting<'a>) -> Vec<&'a dyn Agent> {
        as_agents(self.needed_on(node, setting))
    }

    fn reports(&self, node: &Node, setting: &Setting) -> Vec<Report> {
        known_daemon_set::reports(&self.name, &self.needed_on(node, setting), node)
    }
}

impl Explain for RequiredDaemonSets {
    fn how_to_meet(&self, found: Found) -> Option<String> {
        match found {
            TOO_FEW => Some(format!("Check that the DaemonSets for this node exist: it needs {}.", self.minimum)),
            OLD_POD => Some(OLD_POD_ADVICE.to_owned()),
            NO_POD | POD_NOT_READY => {
                Some("Find out why the DaemonSet above has no Ready pod on this node.".to_owned())
            }
            _ => None,
        }
    }

    fn note(&self, setting: &Setting) -> Option<String> {
        let skipped = Vec::from_iter(known(&self.source, setting).ok()?.iter().filter(|one| self.skips(one, setting)));
        let mut names = Vec::from_iter(skipped.iter().take(MOST_NAMED).map(ToString::to_string));
        if skipped.len() > MOST_NAMED {
            names.push(format!("and {} more", skipped.len() - MOST_NAMED));
        }
        (!names.is_empty()).then(|| {
            format!("{} skips the DaemonSets that do not tolerate the taint: {}.", self.name, names.join(", "))
        })
    }

    fn has_unnamed_agent(&self) -> bool {
        false
    }

    fn interest_in(&self, Blueprint { daemon_set, labels, .. }: &Blueprint, setting: &Setting) -> Interest {
        let is_in_scope = matches!(&self.source, SourceId::DaemonSets(query) if query.has_in_scope(daemon_set));
        match Interest::awaits_if(is_in_scope && self.selector.admits(labels)) {
            Interest::Awaits if self.skips(daemon_set, setting) => Interest::Skips,
            interest => interest,
        }
    }

    fn late_pod(&self, node: &Node, setting: &Setting) -> Option<(Text, Text)> {
        self.late_on(node, setting)?.pod_name_on(node)
    }

    fn obstacles(&self, node: &Node, setting: &Setting) -> Vec<String> {
        let mut needed = self.needed_on(node, setting);
        if needed.len() < self.minimum {
            needed = known(&self.source, setting).into_iter().flatten().collect();
        }
        needed.iter().filter_map(|found| found.obstacle(node)).collect()
    }

    fn details(&self, node: &Node, setting: &Setting) -> Option<String> {
        let late = self.late_on(node, setting)?;
        Some(match late.command_for_details(node) {
            Some(command) => format!("DaemonSet {late}: {command}"),
            None => format!("DaemonSet {late} has no pod there."),
        })
    }
}
