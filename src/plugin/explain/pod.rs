//! Which of our taints keep a pod off the nodes that it could run on.

use std::{cmp::Reverse, collections::BTreeMap};

use anyhow::Context as _;
use kube::Client;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::obstacles::{Gate, Obstacles};
use crate::{
    api::syntax,
    plugin::{
        Answer,
        facts::Facts,
        layout::{BAD, GOOD, PLAIN, Page, STRONG},
        leader::Leader,
        requests,
    },
    policy::{
        node::Placement,
        plan::Forecast,
        preview::NodeCopy,
        text::{counted, printable, shorten},
    },
};

const MESSAGE_BYTES: usize = 1000;
const NOT_OURS: &str = "Readiness taints are not the cause.";
const NOT_ONLY_OURS: &str = "Readiness taints are not the only cause.";

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodExplanation {
    pod: String,
    namespace: String,
    /// Whether our taints are all that keeps the pod off some node, and no other node is open to it.
    held: bool,
    summary: String,
    /// The node that the pod is bound to.
    node: Option<String>,
    nodes: usize,
    #[serde(flatten)]
    obstacles: Obstacles,
    scheduler_message: Option<String>,
    lease: Leader,
}

pub async fn ask(client: &Client, name: &str) -> anyhow::Result<PodExplanation> {
    let namespace = client.default_namespace();
    let is_valid = syntax::is_dns_subdomain(name) && syntax::is_dns_label(namespace);
    let pod = if is_valid { requests::get_pod(client, namespace, name).await? } else { None };
    let pod =
        pod.with_context(|| format!("there is no pod named {name:?} in namespace {namespace:?}. -n names another"))?;
    let text_at = |path| pod.data.pointer(path).and_then(Value::as_str).filter(|text| !text.is_empty());
    let named = PodExplanation { pod: name.to_owned(), namespace: namespace.to_owned(), ..PodExplanation::default() };
    if let Some(node) = text_at("/spec/nodeName") {
        let phase = text_at("/status/phase").unwrap_or("Pending");
        let summary = printable(&format!("{NOT_OURS} The pod is already bound to node {node}, and is {phase}."));
        return Ok(PodExplanation { summary, node: Some(node.to_owned()), ..named });
    }

    let placement = Placement::deserialize(pod.data.get("spec").context("the pod has no spec")?)?;
    let (facts, fleet) = Facts::read_with_fleet(client, None).await?;
    let obstacles = Obstacles::find(&placement, &fleet, &facts.context(Forecast::Now));
    let gates: Vec<_> =
        items(&pod.data, "/spec/schedulingGates").filter_map(|gate| gate.get("name")?.as_str()).collect();
    let summary = match (obstacles.allowed_nodes, gates.is_empty()) {
        (_, false) => {
            format!("{NOT_OURS} The scheduler leaves the pod alone until its gates go: {}.", gates.join(", "))
        }
        (0, _) => format!("{NOT_OURS} {}", why_none_is_allowed(&placement, &fleet)),
        _ => summarize(&obstacles, fleet.len()),
    };
    Ok(PodExplanation {
        held: gates.is_empty() && obstacles.are_ours(),
        summary: printable(&summary),
        nodes: fleet.len(),
        scheduler_message: scheduler_message(&pod.data),
        lease: facts.leader,
        obstacles,
        ..named
    })
}

fn items<'a>(pod: &'a Value, path: &str) -> impl Iterator<Item = &'a Value> {
    pod.pointer(path).and_then(Value::as_array).into_iter().flatten()
}

fn scheduler_message(pod: &Value) -> Option<String> {
    let is_about_scheduling = |condition: &&Value| condition.get("type").is_some_and(|type_| type_ == "PodScheduled");
    let message = items(pod, "/status/conditions").find(is_about_scheduling)?.get("message")?.as_str()?;
    Some(shorten(&printable(message), MESSAGE_BYTES))
}

fn why_none_is_allowed(placement: &Placement, fleet: &[NodeCopy]) -> String {
    let mut needs = BTreeMap::<_, usize>::new();
    fleet
        .iter()
        .filter_map(|copy| placement.unmet_need(&copy.node))
        .for_each(|need| *needs.entry(need).or_default() += 1);
    match needs.into_iter().min_by_key(|(_, nodes)| Reverse(*nodes)) {
        Some((need, nodes)) => {
            format!("The pod's selector and affinity allow no node: {need} is missing on {}.", counted(nodes, "node"))
        }
        None => "The cluster has no nodes.".to_owned(),
    }
}

fn summarize(obstacles: &Obstacles, nodes: usize) -> String {
    let Obstacles { allowed_nodes, kept_off_nodes, otherwise_tainted_nodes, open_nodes, .. } = *obstacles;
    let allowed = format!("The pod's selector and affinity allow {allowed_nodes} of {}", counted(nodes, "node"));
    let kept_off = format!("readiness taints keep it off {kept_off_nodes} of those");
    let has_only_ours = allowed_nodes - open_nodes - otherwise_tainted_nodes;
    if obstacles.are_ours() {
        format!("Readiness taints keep the pod Pending. {allowed}, and {kept_off}.")
    } else if kept_off_nodes == 0 {
        format!("{NOT_OURS} {allowed}, and none has a readiness taint that it does not tolerate.")
    } else if open_nodes == 0 {
        format!("{NOT_ONLY_OURS} {allowed}, and {kept_off}. Each allowed node also has another taint in its way.")
    } else {
        let verdict = if has_only_ours == 0 { NOT_OURS } else { NOT_ONLY_OURS };
        format!("{verdict} {allowed}, and {kept_off}. No taint keeps it off {}.", counted(open_nodes, "node"))
    }
}

impl Answer for PodExplanation {
    fn write(&self, page: &mut Page) {
        page.say(if self.held { BAD } else { GOOD }, &format!("Pod {}/{}: {}", self.namespace, self.pod, self.summary));
        let Obstacles { rules, unowned_taints, other_taints, .. } = &self.obstacles;
        rules.iter().for_each(|gate| gate.write(page));
        for (unowned, nodes) in unowned_taints.iter().map(|found| (&found.unowned, &found.nodes)) {
            page.gap();
            page.say(
                STRONG,
                &format!("{}, which no rule owns, keeps it off {}", unowned.taint, counted(nodes.len(), "node")),
            );
            Gate::write_nodes(page, nodes);
            unowned.write_advice(page, "NODE");
        }
        if !other_taints.is_empty() {
            page.gap();
            page.say(STRONG, "Other taints that it does not tolerate");
            other_taints
                .iter()
                .for_each(|(taint, nodes)| page.item(PLAIN, &format!("{nodes:>6} "), &format!("with {taint}")));
        }
        if let Some(message) = self.scheduler_message.as_ref().filter(|_| !self.held) {
            page.gap();
            page.item(PLAIN, "The scheduler says: ", message);
        }
        if !rules.is_empty() {
            self.lease.write(page, rules.iter().any(|gate| gate.pending > 0));
        }
        page.gap();
        match rules.first().and_then(|gate| gate.nodes.first()).filter(|_| self.held) {
            Some(node) => page.item(PLAIN, "Next: ", &format!("kubectl readiness explain {node}")),
            None => page.item(PLAIN, "More: ", &format!("kubectl describe pod -n {} {}", self.namespace, self.pod)),
        }
    }

    fn is_all_clear(&self) -> bool {
        !self.held
    }
}
