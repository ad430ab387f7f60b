//! The DaemonSets that our taints keep off one node. Any of them may be the agent that the node is waiting for.

use kube::Client;
use serde::Serialize;

use crate::{
    cluster::sources,
    plugin::layout::{CAUTION, PLAIN, Page, STRONG, some_of},
    policy::{
        node::Node,
        plan::Context,
        requirements::{
            Agent,
            known_daemon_set::{DaemonSet, Filter, Query},
            sources::{SourceId, State},
        },
        status::our_taints,
        text::Text,
        tolerations::gates,
    },
};

/// In JSON this is the list, or null if the DaemonSets cannot be read.
#[derive(Serialize)]
#[serde(transparent)]
pub struct KeptOff(Option<Vec<Outsider>>);

#[derive(Serialize)]
struct Outsider {
    namespace: Text,
    name: Text,
    taints: Vec<String>,
}

impl KeptOff {
    /// The list is empty unless the node has a taint of ours, and lacks something that an unnamed agent would bring.
    pub async fn read(client: &Client, node: &Node, context: &Context<'_>) -> Self {
        let lacks_something = |rule| {
            context.requirement_findings(rule, node).any(|(one, found)| one.has_unnamed_agent() && !found.is_met())
        };
        let waiting = gates(context).find(|(rule, _)| rule.selects(node) && lacks_something(rule));
        let taints = Vec::from_iter(our_taints(node, context));
        let Some((_, spec)) = waiting else { return Self(Some(Vec::new())) };
        if taints.is_empty() || node.is_dead() {
            return Self(Some(Vec::new()));
        }
        let everywhere = Query { namespace: None, filter: Filter::Labels(Text::default()), except: [].into() };
        let State::DaemonSets(all) = sources::read(client, &SourceId::DaemonSets(everywhere), Some(&node.name)).await
        else {
            return Self(None);
        };
        let outsider = |daemon_set: &DaemonSet| {
            let in_its_way = taints.iter().filter(|taint| daemon_set.waits_behind(taint, node));
            let taints = Vec::from_iter(in_its_way.map(ToString::to_string));
            let (namespace, name) = (daemon_set.namespace.clone(), daemon_set.name.clone());
            (!taints.is_empty()).then_some(Outsider { namespace, name, taints })
        };
        let meant = all.iter().filter(|daemon_set| daemon_set.is_meant_for(node, &context.setting(spec)));
        Self(Some(meant.filter_map(outsider).collect()))
    }

    pub fn write(&self, page: &mut Page) {
        match self.0.as_deref() {
            Some([]) => {}
            Some(outsiders) => {
                page.gap();
                page.say(STRONG, "Readiness taints keep these DaemonSets off the node");
                for Outsider { namespace, name, taints } in outsiders {
                    page.item(CAUTION, "  ", &format!("{namespace}/{name} does not tolerate {}", some_of(taints)));
                }
                let advice = "If the node needs one of them to pass, run: kubectl readiness tolerations";
                page.item(PLAIN, "  Next:   ", advice);
            }
            None => {
                page.gap();
                page.say(PLAIN, "A taint may be keeping an agent off the node. To tell, you must be able to list DaemonSets and pods in all namespaces.");
            }
        }
    }
}
