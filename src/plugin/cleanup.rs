//! `cleanup`: doing, after an uninstall, what deleting each rule would have done.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};
use futures::{StreamExt, stream};
use kube::Client;
use serde::Serialize;

use super::{
    Answer,
    facts::Facts,
    layout::{CAUTION, GOOD, PLAIN, Page, some_of},
    requests::{join_gate, lease, list_nodes},
};
use crate::{
    api::TIMED_OUT_CONDITION,
    cluster::{RequestError, evaluations, nodes, rules},
    policy::{
        node::Node,
        plan::{
            Forecast,
            change::{TaintEdit, UNDONE},
            timeout_condition, timeout_label,
        },
        preview::erase,
        rule::Rule,
        text::{Text, counted, printable},
    },
    process::note,
};

const CONCURRENT_WRITES: usize = 16;
const TRIES: u32 = 10;

#[derive(Serialize)]
pub struct Cleanup {
    nodes: Vec<Leftovers>,
    /// The rules that lose their finalizer.
    finalizers: Vec<Text>,
    /// The NodeReadinessEvaluations to delete. Nothing keeps them true any more.
    evaluations: Vec<String>,
    #[serde(skip)]
    facts: Facts,
    #[serde(skip)]
    is_confirmed: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Leftovers {
    name: Text,
    taints: Vec<String>,
    annotations: usize,
    timed_out_label: bool,
    timed_out_condition: bool,
    #[serde(skip)]
    node: Node,
}

pub async fn prepare(client: &Client, is_confirmed: bool) -> anyhow::Result<Cleanup> {
    refuse_while_installed(client).await?;
    let stored =
        match rules::list(client, |stored| (stored.compile_with_status(), rules::has_our_finalizer(&stored.metadata)))
            .await
        {
            // The CRD may have been uninstalled too.
            Err(error) if error.cause.is_not_served() => Vec::new(),
            listed => listed?,
        };
    let finalizers = stored.iter().filter(|(_, has_ours)| *has_ours).map(|((rule, _), _)| rule.name.clone()).collect();
    let as_deleted = stored.into_iter().map(|((rule, status), _)| (Rule { terminating: true, ..rule }, status));
    let facts = Facts::about(client, as_deleted.collect()).await;
    let leftovers = list_nodes(client).await?.into_iter().filter_map(|node| {
        let changes = erase(&node, &facts.context(Forecast::Now));
        let taints = changes.iter().filter_map(|change| match &change.taint {
            Some(TaintEdit::Remove(taint)) => Some(taint.to_string()),
            _ => None,
        });
        let of_checks = node.results.len() + node.passes.len() + node.recheck.iter().chain(&node.recheck_seen).count();
        let of_rules = node.records.len() + node.markers.len() + node.boots.annotations().len();
        let annotations = of_rules + node.successes.len() + of_checks;
        let (timed_out_label, timed_out_condition) =
            (timeout_label::is_on(&node), timeout_condition::on(&node).is_some());
        (!changes.is_empty()).then(|| Leftovers {
            name: node.name.clone(),
            taints: taints.collect(),
            annotations,
            timed_out_label,
            timed_out_condition,
            node,
        })
    });
    let evaluations = match evaluations::names(client).await {
        // The taints matter more, and can be removed without this right.
        Err(error) if error.cause.lacks_permission() => {
            note("You may not list NodeReadinessEvaluations. Have them deleted with `kubectl delete nre --all`.");
            Vec::new()
        }
        listed => listed?,
    };
    Ok(Cleanup { nodes: leftovers.collect(), finalizers, evaluations, facts, is_confirmed })
}

async fn refuse_while_installed(client: &Client) -> anyhow::Result<()> {
    if let Some(binding) = join_gate::binding(client).await? {
        bail!(
            "the join gate is bound, and would taint each new node with nothing to release it. \
             First run `kubectl delete mutatingadmissionpolicybinding {binding}`"
        );
    }
    let announce = |wait: Duration| {
        note(&format!("Watching the Lease for up to {}s, in case a controller is running...", wait.as_secs()))
    };
    match lease::renewed_in(client, announce).await? {
        None => Ok(()),
        Some(namespace) => bail!(
            "a controller is renewing its Lease in namespace {namespace}, and would put the taints back. \
             Delete the rules while it runs, or remove it first"
        ),
    }
}

impl Cleanup {
    pub async fn carry_out(&self, client: &Client) -> anyhow::Result<()> {
        let writes = self.nodes.iter().map(async |left| (&left.name, self.clean(client, left.node.clone()).await));
        let mut results = stream::iter(writes).buffer_unordered(CONCURRENT_WRITES);
        let (mut cleaned, mut failures, mut shown_at) = (0, BTreeMap::new(), Instant::now());
        while let Some((name, result)) = results.next().await {
            match result {
                Ok(()) => cleaned += 1,
                Err(error) => drop(failures.insert(name, error)),
            }
            if shown_at.elapsed() > Duration::from_secs(1) || cleaned + failures.len() == self.nodes.len() {
                note(&format!("Cleaned {cleaned} of {}.", counted(self.nodes.len(), "node")));
                shown_at = Instant::now();
            }
        }
        if let Some((name, error)) = failures.first_key_value() {
            let (count, cause) = (counted(failures.len(), "node"), printable(&error.to_string()));
            bail!("{count} could not be cleaned, so the finalizers stay. {name}: {cause}");
        }
        for name in &self.finalizers {
            let_go(client, name).await.with_context(|| format!("rule {name}"))?;
            note(&format!("Removed the finalizer of rule {name}."));
        }
        if !self.evaluations.is_empty() {
            evaluations::delete_each(client, &self.evaluations).await?;
            note(&format!("Deleted {}.", counted(self.evaluations.len(), "NodeReadinessEvaluation")));
        }
        Ok(())
    }

    async fn clean(&self, client: &Client, mut node: Node) -> anyhow::Result<()> {
        let mut tries = 1;
        loop {
            let all = erase(&node, &self.facts.context(Forecast::Now));
            // The condition takes a request of its own.
            let (of_status, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|change| change.removes_condition);
            let changes = if of_status.is_empty() { &others } else { &of_status };
            match nodes::patch(client, &node, changes).await {
                Ok(written) => {
                    ensure!(changes.iter().all(|change| change.is_applied_to(&written)), UNDONE);
                    if of_status.is_empty() || others.is_empty() {
                        return Ok(());
                    }
                    node = written;
                }
                Err(error) if error.cause.is_not_found() => return Ok(()),
                Err(error) if matches!(error.cause.code(), Some(409 | 429)) && tries < TRIES => {
                    tokio::time::sleep(error.cause.retry_after().unwrap_or_default()).await;
                    let Some(fetched) = nodes::get(client, &node.name).await? else { return Ok(()) };
                    (node, tries) = (fetched, tries + 1);
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
}

async fn let_go(client: &Client, name: &str) -> anyhow::Result<()> {
    let Some(rule) = rules::get(client, name).await? else { return Ok(()) };
    rules::set_finalizer(client, &rule.metadata, false).await?;
    Ok(())
}

impl Answer for Cleanup {
    fn write(&self, page: &mut Page) {
        if self.is_all_clear() {
            return page.say(GOOD, "Nothing is left to clean up.");
        }
        page.say(
            CAUTION,
            &format!("To clean: {} and {}.", counted(self.nodes.len(), "node"), counted(self.finalizers.len(), "rule")),
        );
        if !self.nodes.is_empty() {
            page.gap();
            let row = |left: &Leftovers| [left.name.to_string(), left.annotations.to_string(), left.taints.join(", ")];
            page.table(["NODE", "ANNOTATIONS", "TAINTS TO REMOVE"], self.nodes.iter().map(row));
        }
        if let labelled @ 1.. = self.nodes.iter().filter(|left| left.timed_out_label).count() {
            page.gap();
            page.say(PLAIN, &format!("The label {} goes from {}.", timeout_label::KEY, counted(labelled, "node")));
        }
        if let flagged @ 1.. = self.nodes.iter().filter(|left| left.timed_out_condition).count() {
            page.gap();
            page.say(PLAIN, &format!("The condition {TIMED_OUT_CONDITION} goes from {}.", counted(flagged, "node")));
        }
        if !self.finalizers.is_empty() {
            page.gap();
            page.item(PLAIN, "Finalizers to remove: ", &some_of(&self.finalizers));
        }
        if !self.evaluations.is_empty() {
            page.gap();
            page.say(PLAIN, &format!("To delete: {}.", counted(self.evaluations.len(), "NodeReadinessEvaluation")));
        }
        if !self.is_confirmed {
            page.gap();
            page.say(PLAIN, "Nothing has been changed. Run it again with --yes to do this.");
        }
    }

    fn is_all_clear(&self) -> bool {
        self.nodes.is_empty() && self.finalizers.is_empty() && self.evaluations.is_empty()
    }
}
