//! Which of our taints keep a pod off the nodes that it could run on.

mod obstacles;
mod room;
mod verdict;

use std::{cmp::Reverse, collections::BTreeMap};

use anyhow::Context as _;
use k8s_openapi::api::core::v1::Pod;
use kube::Client;
use obstacles::{Gate, Obstacles};
use room::Room;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use verdict::Verdict;

use super::waiting::Waiting;
use crate::{
    api::syntax,
    cluster::cannot,
    plugin::{
        Answer,
        facts::Facts,
        layout::{BAD, CAUTION, GOOD, PLAIN, Page, STRONG},
        leader::Leader,
        requests::get_plain,
    },
    policy::{
        node::Placement,
        plan::Forecast,
        preview::NodeCopy,
        text::{counted, printable, shorten},
    },
};

const MESSAGE_BYTES: usize = 1000;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodExplanation {
    pod: String,
    namespace: String,
    /// Whether no node is open to the pod and some would be without our taints, as far as the plugin judges that.
    held: bool,
    verdict: Verdict,
    summary: String,
    not_judged: Vec<String>,
    /// The node that the pod is bound to.
    node: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting: Option<Waiting>,
    nodes: usize,
    #[serde(flatten)]
    obstacles: Obstacles,
    scheduler_message: Option<String>,
    lease: Leader,
}

pub async fn ask(client: &Client, name: &str) -> anyhow::Result<PodExplanation> {
    let namespace = client.default_namespace();
    let is_valid = syntax::is_dns_subdomain(name) && syntax::is_dns_label(namespace);
    let pod =
        if is_valid { get_plain::<Pod>(client, namespace, name).await.map_err(cannot("read the pod"))? } else { None };
    let pod =
        pod.with_context(|| format!("there is no pod named {name:?} in namespace {namespace:?}. -n names another"))?;
    let text_at = |path| pod.pointer(path).and_then(Value::as_str).filter(|text| !text.is_empty());
    let named = PodExplanation { pod: name.to_owned(), namespace: namespace.to_owned(), ..PodExplanation::default() };
    let summarize = |verdict: Verdict, grounds: String| printable(&format!("{} {grounds}", verdict.headline()));
    if let Some(node) = text_at("/spec/nodeName") {
        let (phase, waiting) = (text_at("/status/phase").unwrap_or("Pending"), Waiting::of(&pod));
        let why = waiting.as_ref().map(|waiting| format!(" A container is waiting: {waiting}.")).unwrap_or_default();
        let grounds = format!("The pod is already bound to node {node}, and is {phase}.{why}");
        let summary = summarize(Verdict::NotTheCause, grounds);
        return Ok(PodExplanation { summary, node: Some(node.to_owned()), waiting, ..named });
    }

    let placement = Placement::deserialize(pod.get("spec").context("the pod has no spec")?)?;
    let room = Room::read(client, room::Pod::deserialize(&pod)?);
    let ((facts, fleet), room) = tokio::try_join!(Facts::read_with_fleet(client, None), async { Ok(room.await) })?;
    let obstacles = Obstacles::find(&placement, &room, &fleet, &facts.context(Forecast::Now));
    let gates: Vec<_> = items(&pod, "/spec/schedulingGates").filter_map(|gate| gate.get("name")?.as_str()).collect();
    let scheduler_message = scheduler_message(&pod);
    let (verdict, grounds) = if !gates.is_empty() {
        (Verdict::NotTheCause, format!("The scheduler leaves the pod alone until its gates go: {}.", gates.join(", ")))
    } else if obstacles.allowed_nodes == 0 {
        (Verdict::NotTheCause, why_none_is_allowed(&placement, &fleet))
    } else {
        let verdict = Verdict::of(&obstacles, &room.not_judged, scheduler_message.is_some());
        (verdict, verdict.grounds(&obstacles, &room.not_judged, fleet.len()))
    };
    Ok(PodExplanation {
        held: gates.is_empty() && obstacles.are_ours(),
        verdict,
        summary: summarize(verdict, grounds),
        not_judged: room.not_judged.iter().map(|text| printable(text)).collect(),
        nodes: fleet.len(),
        scheduler_message,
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

impl Answer for PodExplanation {
    fn write(&self, page: &mut Page) {
        let style = match self.verdict {
            Verdict::Cause => BAD,
            Verdict::NotTheOnlyCause | Verdict::CannotTell => CAUTION,
            Verdict::NotTheCause => GOOD,
        };
        page.say(style, &format!("Pod {}/{}: {}", self.namespace, self.pod, self.summary));
        let Obstacles { rules, unowned_taints, gated_nodes, .. } = &self.obstacles;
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
        self.obstacles.write_others(page);
        if let Some(message) = &self.scheduler_message
            && self.verdict != Verdict::Cause
        {
            page.gap();
            page.item(PLAIN, "The scheduler says: ", message);
        }
        if !rules.is_empty() {
            self.lease.write(page, rules.iter().any(|gate| gate.pending > 0));
        }
        page.gap();
        let held_node = gated_nodes.first().or_else(|| rules.first()?.nodes.first());
        match held_node {
            Some(node) if self.verdict != Verdict::NotTheCause => {
                page.item(PLAIN, "Next: ", &format!("kubectl readiness explain {node}"))
            }
            _ => page.item(PLAIN, "More: ", &format!("kubectl describe pod -n {} {}", self.namespace, self.pod)),
        }
    }

    fn is_all_clear(&self) -> bool {
        !self.held
    }
}
