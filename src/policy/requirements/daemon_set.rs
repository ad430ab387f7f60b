//! `daemonSets`: a DaemonSet must have a Ready pod on the node. `cluster::sources::daemon_sets` is its source.

use std::sync::Arc;

use super::{
    Agent, Basis, Blueprint, Explain, Finding, Found, Interest, Report, Requirement, Setting, Trouble, Verdict,
    known_daemon_set::{self, DaemonSet, NO_DAEMON_SET, Query, as_agents, known},
    pods::{NO_POD, OLD_POD, OLD_POD_ADVICE},
    sources::SourceId,
};
use crate::{
    api::{ConditionStatus, DaemonSetRequirement},
    policy::{node::Node, text::Text},
};

const NOT_MEANT: Found = Found::present("not meant for this node", ConditionStatus::True);

#[derive(Debug)]
struct RequiredDaemonSet {
    name: Text,
    /// The namespace and the name, with a slash between them.
    id: String,
    source: SourceId,
    where_scheduled: bool,
}

pub(super) fn compile(wanted: &DaemonSetRequirement) -> Arc<dyn Requirement> {
    let id = format!("{}/{}", wanted.namespace, wanted.name);
    Arc::new(RequiredDaemonSet {
        name: format!("daemonset/{id}").as_str().into(),
        id,
        source: SourceId::DaemonSets(Query::by_name(&wanted.namespace, &wanted.name)),
        where_scheduled: wanted.where_scheduled.unwrap_or(false),
    })
}

impl RequiredDaemonSet {
    fn find<'a>(&self, setting: &Setting<'a>) -> Option<&'a DaemonSet> {
        known(&self.source, setting).ok()?.first()
    }

    fn needed_on<'a>(&self, node: &Node, setting: &Setting<'a>) -> Option<&'a DaemonSet> {
        self.find(setting).filter(|found| self.waiver(found, node, setting).is_none())
    }

    /// What the node's pass rests on, if it needs no pod.
    fn waiver(&self, daemon_set: &DaemonSet, node: &Node, setting: &Setting) -> Option<Basis> {
        self.where_scheduled.then(|| daemon_set.avoids(node, setting))?
    }
}

impl Requirement for RequiredDaemonSet {
    fn name(&self) -> &Text {
        &self.name
    }

    fn examine(&self, node: &Node, setting: &Setting) -> Finding {
        match known(&self.source, setting) {
            Err(unknown) => unknown,
            Ok([]) => Finding::new(NO_DAEMON_SET, Verdict::Excused),
            Ok([found, ..]) => match self.waiver(found, node, setting) {
                Some(basis) => Finding::new(NOT_MEANT, Verdict::Met).resting_on(basis),
                None => found.examine(node, setting),
            },
        }
    }

    fn source(&self) -> Option<SourceId> {
        Some(self.source.clone())
    }

    fn trouble(&self, setting: &Setting) -> Option<Trouble> {
        let if_none = || {
            format!(
                "DaemonSet {} does not exist. Joining nodes are held; nodes in service are not tainted for it.",
                self.id
            )
        };
        known_daemon_set::trouble(&self.source, setting, if_none)
            .or_else(|| Some(Trouble::missing_toleration(self.find(setting)?.missing_toleration(setting.taint)?)))
    }

    fn agents<'a>(&self, setting: &Setting<'a>) -> Vec<&'a dyn Agent> {
        as_agents(self.find(setting))
    }

    fn awaited<'a>(&self, node: &Node, setting: &Setting<'a>) -> Vec<&'a dyn Agent> {
        as_agents(self.needed_on(node, setting))
    }

    fn reports(&self, node: &Node, setting: &Setting) -> Vec<Report> {
        known_daemon_set::reports(&self.name, self.needed_on(node, setting).as_slice(), node)
    }
}

impl Explain for RequiredDaemonSet {
    fn how_to_meet(&self, found: Found) -> Option<String> {
        match found {
            // The rule's trouble says what to do about that.
            NO_DAEMON_SET => None,
            OLD_POD => Some(OLD_POD_ADVICE.to_owned()),
            NO_POD => Some(format!("Find out why DaemonSet {} has no pod on this node.", self.id)),
            _ => Some(format!("Find out why the pod of DaemonSet {} is not Ready.", self.id)),
        }
    }

    fn has_unnamed_agent(&self) -> bool {
        false
    }

    fn interest_in(&self, blueprint: &Blueprint, _: &Setting) -> Interest {
        Interest::awaits_if(blueprint.daemon_set.to_string() == self.id)
    }

    fn late_pod(&self, node: &Node, setting: &Setting) -> Option<(Text, Text)> {
        self.needed_on(node, setting)?.pod_name_on(node)
    }

    fn obstacles(&self, node: &Node, setting: &Setting) -> Vec<String> {
        Vec::from_iter(self.needed_on(node, setting).and_then(|needed| needed.obstacle(node)))
    }

    fn details(&self, node: &Node, setting: &Setting) -> Option<String> {
        let found = self.find(setting)?;
        found.command_for_details(node).or_else(|| found.obstacle(node))
    }
}
