//! What keeps a pod off the nodes that it is meant for: taints, counted by who owns them, cordons, and a lack of room.

use std::{
    borrow::Cow,
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use serde::Serialize;

use super::room::Room;
use crate::{
    api::TaintEffect,
    plugin::{
        layout::{CAUTION, PLAIN, Page, STRONG, some_of},
        status::{Blocker, UnownedTaint},
        unowned::Unowned,
    },
    policy::{
        node::{Node, Placement, Taint, TaintId},
        plan::{Context, plan_for},
        preview::NodeCopy,
        rule::{Rule, RuleSet},
        status::unowned_taints,
        text::{Text, counted},
    },
};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Obstacles {
    /// The nodes that the pod's selector and affinity allow. Each of the other counts is of these.
    pub allowed_nodes: usize,
    pub kept_off_nodes: usize,
    /// The nodes with an untolerated taint that is not ours, whether or not they also have one of ours.
    pub otherwise_tainted_nodes: usize,
    /// The nodes that no taint keeps the pod off, that are not cordoned, and that have room for it.
    pub open_nodes: usize,
    /// The nodes that would be open without our taints.
    pub gated_nodes: Vec<Text>,
    /// The nodes that no taint keeps the pod off, whatever else does.
    #[serde(skip)]
    pub untainted_nodes: usize,
    pub cordoned_nodes: usize,
    /// For each thing that the pod needs, the number of nodes that lack it. A node counts only for the first.
    pub lacking: BTreeMap<String, usize>,
    pub rules: Vec<Gate>,
    pub unowned_taints: Vec<UnownedTaint>,
    pub other_taints: BTreeMap<String, usize>,
}

/// One rule, and the nodes on which its taint is in the pod's way.
#[derive(Default, Serialize)]
pub struct Gate {
    name: Text,
    taint: String,
    pub nodes: Vec<Text>,
    blockers: Vec<Blocker>,
    /// The nodes that the controller has yet to write.
    pub pending: usize,
    /// The nodes that meet every requirement.
    met: usize,
}

impl Obstacles {
    pub fn find(placement: &Placement, room: &Room, fleet: &[NodeCopy], context: &Context) -> Self {
        let cordon = TaintId { key: "node.kubernetes.io/unschedulable".into(), effect: TaintEffect::NoSchedule };
        let minds_cordons = placement.is_kept_off_by(&cordon.with_value(None));
        let (mut found, mut gates, mut unowned) = (Self::default(), BTreeMap::<_, Gate>::new(), Vec::new());
        for copy @ NodeCopy { node, .. } in fleet {
            let released = once_released(node, placement, context);
            if !placement.is_meant_for(&released) {
                continue;
            }
            let (mut has_ours, mut has_other) = (false, false);
            for taint in node.taints.iter().filter(|taint| placement.is_kept_off_by(taint)) {
                let owners = owners(taint, node, context.rules);
                for (name, rule) in &owners {
                    let new = || Gate { name: (*name).clone(), taint: taint.to_string(), ..Gate::default() };
                    gates.entry(*name).or_insert_with(new).add(*rule, copy, context);
                }
                if !owners.is_empty() {
                    has_ours = true;
                } else if unowned_taints(node, context).any(|stray| stray == taint) {
                    has_ours = true;
                    unowned.push((Unowned::new(taint, node, context.rules), &node.name));
                } else {
                    has_other = true;
                    *found.other_taints.entry(taint.to_string()).or_default() += 1;
                }
            }
            found.allowed_nodes += 1;
            found.kept_off_nodes += usize::from(has_ours);
            found.otherwise_tainted_nodes += usize::from(has_other);
            found.untainted_nodes += usize::from(!has_ours && !has_other);
            match room.lack_on(&released) {
                _ if node.is_cordoned && minds_cordons => found.cordoned_nodes += 1,
                _ if has_other => {}
                Some(lack) => *found.lacking.entry(lack).or_default() += 1,
                None if has_ours => found.gated_nodes.push(node.name.clone()),
                None => found.open_nodes += 1,
            }
        }
        found.rules = gates.into_values().collect();
        found.rules.sort_by_key(|gate| Reverse(gate.nodes.len()));
        found.rules.iter_mut().for_each(|gate| gate.blockers.sort_by_key(|blocker| Reverse(blocker.nodes)));
        Self { unowned_taints: UnownedTaint::group(unowned), ..found }
    }

    /// Whether no node is open to the pod, and some node would be without our taints.
    pub fn are_ours(&self) -> bool {
        self.open_nodes == 0 && !self.gated_nodes.is_empty()
    }

    pub fn write_others(&self, page: &mut Page) {
        let taints = self.other_taints.iter().map(|(taint, nodes)| (*nodes, format!("with {taint}")));
        let cordons = (self.cordoned_nodes > 0).then(|| (self.cordoned_nodes, "cordoned".to_owned()));
        let lacks = self.lacking.iter().map(|(lack, nodes)| (*nodes, format!("without {lack}")));
        let all = Vec::from_iter(taints.chain(cordons).chain(lacks));
        if !all.is_empty() {
            page.gap();
            page.say(STRONG, "Nodes that something else keeps it off");
            all.iter().for_each(|(nodes, why)| page.item(PLAIN, &format!("{nodes:>6} "), why));
        }
    }
}

/// The node with what the rules that keep the pod off it are waiting for. A GPU that is missing is no second cause if it is
/// the very thing that the node is held for.
fn once_released<'a>(node: &'a Node, placement: &Placement, context: &Context) -> Cow<'a, Node> {
    let taints = node.taints.iter().filter(|taint| placement.is_kept_off_by(taint));
    let holders = taints.flat_map(|taint| owners(taint, node, context.rules)).filter_map(|(_, rule)| rule);
    let mut released = Cow::Borrowed(node);
    for (requirement, finding) in holders.flat_map(|rule| context.requirement_findings(rule, node)) {
        if !finding.is_met() {
            requirement.imagine_met(released.to_mut());
        }
    }
    released
}

/// The rules on whose account the taint is on the node. One that is gone has only its name, from its record.
fn owners<'a>(taint: &Taint, node: &'a Node, rules: &'a RuleSet) -> Vec<(&'a Text, Option<&'a Rule>)> {
    let records = node.records.iter().filter_map(|(uid, record)| Some((uid, record.as_ref()?)));
    let recorded = records.filter(|(_, record)| taint.is(&record.taint));
    let owners: BTreeMap<_, _> = recorded.map(|(uid, record)| (&record.rule, rules.by_uid(uid))).collect();
    if !owners.is_empty() {
        return owners.into_iter().collect();
    }
    let has_it = |rule: &&Rule| rule.selects(node) && rule.valid().is_some_and(|spec| taint.is(&spec.taint));
    rules.iter().filter(has_it).map(|rule| (&rule.name, Some(rule))).collect()
}

impl Gate {
    fn add(&mut self, rule: Option<&Rule>, copy @ NodeCopy { node, .. }: &NodeCopy, context: &Context) {
        self.nodes.push(node.name.clone());
        let has_work = rule.is_none_or(|rule| plan_for(rule, node, copy.memory(), context).has_work);
        self.pending += usize::from(has_work);
        let Some(rule) = rule else { return };
        let unmet = context.findings(rule, node).filter(|(_, finding)| !finding.is_met());
        let unmet = BTreeSet::from_iter(unmet.map(|(name, finding)| (name, finding.found.words)));
        self.met += usize::from(unmet.is_empty() && rule.valid().is_some());
        for (requirement, found) in unmet {
            match self.blockers.iter_mut().find(|known| known.requirement == *requirement && known.found == found) {
                Some(known) => known.nodes += 1,
                None => self.blockers.push(Blocker { requirement: requirement.clone(), found, nodes: 1 }),
            }
        }
    }

    pub fn write(&self, page: &mut Page) {
        let Self { name, taint, nodes, .. } = self;
        page.gap();
        page.say(STRONG, &format!("Rule {name} keeps it off {} with {taint}", counted(nodes.len(), "node")));
        self.blockers.iter().for_each(|blocker| blocker.write(page));
        let notes =
            [(self.met, "meeting every requirement, and not yet released"), (self.pending, "yet to be written")];
        for (count, note) in notes.into_iter().filter(|(count, _)| *count > 0) {
            page.item(CAUTION, &format!("{count:>6} "), note);
        }
        Self::write_nodes(page, nodes);
    }

    pub fn write_nodes(page: &mut Page, nodes: &[Text]) {
        page.item(PLAIN, "  Nodes:  ", &some_of(nodes));
    }
}
