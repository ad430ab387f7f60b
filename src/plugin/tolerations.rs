//! `tolerations`: the DaemonSets that each gate keeps off its nodes, and how to let them in.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Toleration;
use kube::Client;
use serde::Serialize;
use serde_json::json;

use super::{
    Answer,
    facts::Facts,
    layout::{BAD, CAUTION, GOOD, PLAIN, Page, STRONG, some_of},
    requests::{daemon_sets, list_nodes},
};
use crate::policy::{
    node::TaintId,
    plan::Forecast,
    requirements::known_daemon_set::DaemonSet,
    text::{Text, counted},
    tolerations::{KeptOff, gates, has_node_in_service, kept_off_by},
};

const PATH: &str = "/spec/template/spec/tolerations";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tolerations {
    rules: Vec<Gate>,
    /// Each DaemonSet has one patch for all the gates, so that its pods restart only once.
    daemon_sets: Vec<Remedy>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Gate {
    name: Text,
    taint: String,
    matched: usize,
    #[serde(skip)]
    has_node_in_service: bool,
    kept_off: Vec<Outsider>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Outsider {
    namespace: Text,
    name: Text,
    awaited_by: Vec<Text>,
}

#[derive(Serialize)]
struct Remedy {
    namespace: Text,
    name: Text,
    /// The whole list, with the missing tolerations at its end.
    tolerations: Vec<Toleration>,
    command: String,
    #[serde(skip)]
    values: String,
}

pub async fn ask(client: &Client, only: Option<&str>) -> anyhow::Result<Tolerations> {
    let facts = Facts::read_rules(client).await?;
    facts.ensure_valid_rule(only)?;
    let (nodes, blueprints) = tokio::try_join!(list_nodes(client), daemon_sets::list_all(client))?;
    let (fleet, context) = (Vec::from_iter(&nodes), facts.context(Forecast::Now));

    let (mut rules, mut pairs) = (Vec::new(), Vec::new());
    for (rule, spec) in gates(&context).filter(|(rule, _)| only.is_none_or(|name| name == &*rule.name)) {
        let kept_off = kept_off_by(spec, &blueprints, &fleet, &context);
        rules.push(Gate {
            name: rule.name.clone(),
            taint: spec.taint.to_string(),
            matched: fleet.iter().filter(|node| rule.selects(node)).count(),
            has_node_in_service: has_node_in_service(spec, &fleet, &context),
            kept_off: kept_off.iter().map(Outsider::from).collect(),
        });
        pairs.extend(kept_off.into_iter().map(|kept_off| (kept_off, &spec.taint)));
    }
    pairs.sort_by_key(|(kept_off, _)| kept_off.awaited_by.is_empty());
    let mut missing: Vec<(&DaemonSet, Vec<&TaintId>)> = Vec::new();
    for (KeptOff { blueprint, .. }, taint) in pairs {
        match missing.iter_mut().find(|(known, _)| known.uid == blueprint.daemon_set.uid) {
            Some((_, taints)) if taints.contains(&taint) => {}
            Some((_, taints)) => taints.push(taint),
            None => missing.push((&blueprint.daemon_set, vec![taint])),
        }
    }
    let remedies = missing.iter().map(|(daemon_set, taints)| Remedy::new(daemon_set, taints));
    Ok(Tolerations { rules, daemon_sets: remedies.collect::<anyhow::Result<_>>()? })
}

impl From<&KeptOff<'_>> for Outsider {
    fn from(KeptOff { blueprint, awaited_by }: &KeptOff) -> Self {
        let DaemonSet { namespace, name, .. } = &blueprint.daemon_set;
        let awaited_by = awaited_by.iter().map(|rule| rule.name.clone()).collect();
        Self { namespace: namespace.clone(), name: name.clone(), awaited_by }
    }
}

impl Remedy {
    fn new(DaemonSet { namespace, name, placement, .. }: &DaemonSet, taints: &[&TaintId]) -> anyhow::Result<Self> {
        let missing = Vec::from_iter(taints.iter().map(|taint| Toleration {
            key: Some(taint.key.to_string()),
            operator: Some("Exists".to_owned()),
            effect: Some(taint.effect.as_str().to_owned()),
            ..Toleration::default()
        }));
        // A merge patch would replace the whole list. A JSON patch can append, but only to a list that is there. Where it
        // has to make the list, it first tests that nobody else has done so since.
        let mut patch = Vec::new();
        if placement.tolerations.is_empty() {
            patch.push(json!({"op": "test", "path": PATH, "value": null}));
            patch.push(json!({"op": "add", "path": PATH, "value": missing}));
        } else {
            patch.extend(missing.iter().map(|one| json!({"op": "add", "path": format!("{PATH}/-"), "value": one})));
        }
        let tolerations = [placement.tolerations.as_slice(), &missing].concat();
        Ok(Self {
            namespace: namespace.clone(),
            name: name.clone(),
            command: format!("kubectl patch daemonset -n {namespace} {name} --type=json -p '{}'", json!(patch)),
            values: serde_saphyr::to_string(&BTreeMap::from([("tolerations", &tolerations)]))?,
            tolerations,
        })
    }
}

impl Answer for Tolerations {
    fn write(&self, page: &mut Page) {
        if self.rules.is_empty() {
            return page.say(PLAIN, "There is no valid rule.");
        } else if self.daemon_sets.is_empty() {
            return page.say(GOOD, "No DaemonSet is kept off a node that it is meant for.");
        }
        page.say(
            CAUTION,
            &format!("Readiness taints keep {} off held nodes.", counted(self.daemon_sets.len(), "DaemonSet")),
        );
        self.rules.iter().for_each(|gate| gate.write(page));
        page.gap();
        page.say(
            PLAIN,
            "Patch each DaemonSet that a rule waits for, and each that a node needs in order to pass, such as a device \
             plugin. The others can start once the node is released. Patching a DaemonSet restarts its pods. If a chart or \
             an operator manages it, put the YAML in its values, because it would undo a patch. Nothing has been changed.",
        );
        for Remedy { namespace, name, command, values, .. } in &self.daemon_sets {
            page.gap();
            page.say(STRONG, &format!("DaemonSet {namespace}/{name}"));
            page.command(command);
            page.gap();
            page.block(values);
        }
    }

    fn is_all_clear(&self) -> bool {
        self.daemon_sets.is_empty()
    }
}

impl Gate {
    fn write(&self, page: &mut Page) {
        let Self { name, taint, kept_off, .. } = self;
        page.gap();
        page.say(STRONG, &format!("Rule {name} keeps off {} with {taint}", counted(kept_off.len(), "DaemonSet")));
        if !self.has_node_in_service && !kept_off.is_empty() {
            page.item(
                PLAIN,
                "  ",
                "None of its nodes is in service yet, so these are all that could be meant for one.",
            );
        }
        for Outsider { namespace, name, awaited_by } in kept_off {
            match awaited_by.is_empty() {
                true => page.item(PLAIN, "  ", &format!("{namespace}/{name}")),
                false => page.item(BAD, "  ", &format!("{namespace}/{name}, awaited by {}", some_of(awaited_by))),
            }
        }
    }
}
