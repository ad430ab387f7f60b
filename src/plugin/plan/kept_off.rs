//! What `plan` says of the DaemonSets that taints would keep off their nodes.

use std::collections::BTreeMap;

use super::agents::Agents;
use crate::{
    plugin::layout::some_of,
    policy::{
        node::Node,
        plan::Context,
        requirements::{Agent, known_daemon_set::DaemonSet},
        rule::{Rule, ValidSpec},
        text::{Text, counted},
        tolerations::{KeptOff, gates, kept_off_by},
    },
};

/// Each map is by the name of the rule that the text is shown under.
#[derive(Default)]
pub struct Remarks {
    pub warnings: BTreeMap<Text, Vec<String>>,
    pub notes: BTreeMap<Text, Vec<String>>,
    /// The warnings about a DaemonSet in the input, where no rule in the input has a part.
    pub other_warnings: Vec<String>,
}

impl Remarks {
    /// `changed` names the rules that the input adds or edits. Gates can be put in an order on purpose, so what the input
    /// leaves as it is gets no warning.
    pub fn find(changed: &[&Text], agents: &Agents, fleet: &[&Node], context: &Context) -> Self {
        let mut remarks = Self::default();
        for (gate, spec) in gates(context) {
            let kept_off = kept_off_by(spec, &agents.all, fleet, context);
            for (waiter, _) in gates(context) {
                let is_awaited = |one: &&KeptOff| one.awaited_by.iter().any(|rule| rule.uid == waiter.uid);
                let awaited = kept_off.iter().filter(is_awaited).map(|one| &one.blueprint.daemon_set);
                match [gate, waiter].into_iter().find(|rule| changed.contains(&&rule.name)) {
                    Some(rule) => {
                        let warnings = warn((gate, spec), waiter, awaited.collect());
                        remarks.warnings.entry(rule.name.clone()).or_default().extend(warnings);
                    }
                    None => {
                        let changed = awaited.filter(|daemon_set| agents.has_changed(daemon_set));
                        remarks.other_warnings.extend(warn((gate, spec), waiter, changed.collect()));
                    }
                }
            }
            remarks.notes.insert(gate.name.clone(), Vec::from_iter(note(spec, &kept_off, agents)));
        }
        remarks
    }
}

fn warn((gate, spec): (&Rule, &ValidSpec), waiter: &Rule, awaited: Vec<&DaemonSet>) -> Vec<String> {
    if awaited.is_empty() || gate.uid == waiter.uid {
        return awaited.iter().filter_map(|daemon_set| daemon_set.missing_toleration(&spec.whole_taint)).collect();
    }
    let (gate, waiter, key, effect) = (&gate.name, &waiter.name, &spec.taint.key, spec.taint.effect.as_str());
    vec![format!(
        "The taint of rule {gate} keeps off {} that rule {waiter} waits for: {}. A new node is stuck if it needs such a \
         pod to pass {gate}. Add this toleration: {{key: {key}, operator: Exists, effect: {effect}}}",
        counted(awaited.len(), "DaemonSet"),
        some_of(&awaited),
    )]
}

/// Most clusters have DaemonSets that can well wait for a gate to open, so these are no cause for a warning.
fn note(spec: &ValidSpec, kept_off: &[KeptOff], agents: &Agents) -> Option<String> {
    if let Some(cause) = &agents.unlisted {
        return Some(format!("The tolerations of the cluster's DaemonSets were not checked, because you {cause}."));
    }
    let unnamed = spec.requirements.iter().filter(|requirement| requirement.has_unnamed_agent());
    let unnamed = Vec::from_iter(unnamed.map(|requirement| requirement.name()));
    let others = kept_off.iter().filter(|one| one.awaited_by.is_empty());
    let others = Vec::from_iter(others.map(|one| &one.blueprint.daemon_set));
    (!unnamed.is_empty() && !others.is_empty()).then(|| {
        format!(
            "The taint keeps off {} that no rule names: {}. A new node is stuck if it needs such a pod for {}.",
            counted(others.len(), "DaemonSet"),
            some_of(&others),
            some_of(&unnamed),
        )
    })
}
