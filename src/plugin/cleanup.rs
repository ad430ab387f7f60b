//! `cleanup`: doing, after an uninstall, what deleting each rule would have done.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use serde::Serialize;

use super::{
    Answer,
    facts::{Facts, all_nodes, cannot},
    layout::{CAUTION, GOOD, PLAIN, Page, some_of},
};
use crate::{
    api::FINALIZER,
    cluster::{
        client::Client,
        error::{ApiError, optional},
        join_gate, lease, nodes,
        rules::{self, StoredRule},
    },
    policy::{
        Forecast,
        change::TaintEdit,
        node::Node,
        preview::erase,
        rule::Rule,
        text::{Text, counted, printable},
    },
    process::Fatal,
};

const CONCURRENT_WRITES: usize = 16;
const TRIES: u32 = 10;

#[derive(Serialize)]
pub struct Cleanup {
    nodes: Vec<Leftovers>,
    /// The rules that lose their finalizer.
    finalizers: Vec<Text>,
    #[serde(skip)]
    facts: Facts,
    #[serde(skip)]
    is_confirmed: bool,
}

#[derive(Serialize)]
struct Leftovers {
    name: Text,
    taints: Vec<String>,
    annotations: usize,
    #[serde(skip)]
    node: Node,
}

pub async fn prepare(client: &Client, is_confirmed: bool) -> Result<Cleanup, Fatal> {
    refuse_while_installed(client).await?;
    let stored =
        optional(rules::collection().list::<StoredRule>(client).await).map_err(|e| cannot("list rules", &e))?;
    let stored = stored.unwrap_or_default();
    let facts =
        Facts::about(client, stored.iter().map(|rule| Rule { terminating: true, ..rule.compile() }).collect()).await;
    let leftovers = all_nodes(client).await?.into_iter().filter_map(|node| {
        let changes = erase(&node, &facts.context(Forecast::Now));
        let taints = changes.iter().filter_map(|change| match &change.taint {
            Some(TaintEdit::Remove(taint)) => Some(taint.to_string()),
            _ => None,
        });
        let (name, annotations) = (node.name.clone(), node.records.len() + node.markers.len());
        (!changes.is_empty()).then(|| Leftovers { name, taints: taints.collect(), annotations, node })
    });
    let finalized =
        stored.iter().filter(|rule| rule.metadata.finalizers.iter().any(|finalizer| finalizer == FINALIZER));
    let finalizers = finalized.map(|rule| rule.metadata.name.clone()).collect();
    Ok(Cleanup { nodes: leftovers.collect(), finalizers, facts, is_confirmed })
}

async fn refuse_while_installed(client: &Client) -> Result<(), Fatal> {
    if let Some(binding) =
        join_gate::binding(client).await.map_err(|error| cannot("check for the join gate", &error))?
    {
        return Err(format!(
            "the join gate is bound, and would taint each new node with nothing to release it. \
             First run `kubectl delete mutatingadmissionpolicybinding {binding}`"
        )
        .into());
    }
    let announce = |wait: Duration| {
        eprintln!("Watching the Lease for up to {}s, in case a controller is running...", wait.as_secs())
    };
    match lease::renewed_in(client, announce).await.map_err(|error| cannot("check for a running controller", &error))? {
        None => Ok(()),
        Some(namespace) => Err(format!(
            "a controller is renewing its Lease in namespace {namespace}, and would put the taints back. \
             Delete the rules while it runs, or remove it first"
        )
        .into()),
    }
}

impl Cleanup {
    pub async fn carry_out(&self, client: &Client) -> Result<(), Fatal> {
        let writes = self.nodes.iter().map(async |left| (&left.name, self.clean(client, left.node.clone()).await));
        let mut results = stream::iter(writes).buffer_unordered(CONCURRENT_WRITES);
        let (mut cleaned, mut failures, mut shown_at) = (0, BTreeMap::new(), Instant::now());
        while let Some((name, result)) = results.next().await {
            match result {
                Ok(()) => cleaned += 1,
                Err(error) => drop(failures.insert(name, error)),
            }
            if shown_at.elapsed() > Duration::from_secs(1) || cleaned + failures.len() == self.nodes.len() {
                eprintln!("Cleaned {cleaned} of {}.", counted(self.nodes.len(), "node"));
                shown_at = Instant::now();
            }
        }
        if let Some((name, error)) = failures.first_key_value() {
            let (count, cause) = (counted(failures.len(), "node"), printable(&error.with_advice()));
            return Err(format!("{count} could not be cleaned, so the finalizers stay. {name}: {cause}").into());
        }
        for name in &self.finalizers {
            let_go(client, name)
                .await
                .map_err(|error| cannot(&format!("remove the finalizer of rule {name}"), &error))?;
            eprintln!("Removed the finalizer of rule {name}.");
        }
        Ok(())
    }

    async fn clean(&self, client: &Client, mut node: Node) -> Result<(), ApiError> {
        let mut tries = 1;
        loop {
            let changes = erase(&node, &self.facts.context(Forecast::Now));
            match optional(nodes::write(client, &node, &changes).await) {
                Ok(Some(written)) if !changes.iter().all(|change| change.is_applied_to(&written)) => {
                    return Err(ApiError::Undone);
                }
                Err(error) if matches!(error.code(), Some(409 | 429)) && tries < TRIES => {
                    tokio::time::sleep(error.retry_after().unwrap_or_default()).await;
                    let Some(fetched) = nodes::get(client, &node.name).await? else { return Ok(()) };
                    (node, tries) = (fetched, tries + 1);
                }
                result => return result.map(drop),
            }
        }
    }
}

async fn let_go(client: &Client, name: &str) -> Result<(), ApiError> {
    let Some(rule) = rules::get(client, name).await? else { return Ok(()) };
    rules::set_finalizer(client, &rule.metadata, false).await.map(drop)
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
        if !self.finalizers.is_empty() {
            page.gap();
            page.item(PLAIN, "Finalizers to remove: ", &some_of(&self.finalizers));
        }
        if !self.is_confirmed {
            page.gap();
            page.say(PLAIN, "Nothing has been changed. Run it again with --yes to do this.");
        }
    }

    fn is_all_clear(&self) -> bool {
        self.nodes.is_empty() && self.finalizers.is_empty()
    }
}
