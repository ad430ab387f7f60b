//! The kube `Controller` that keeps a NodeReadinessEvaluation for each node. Start here to see kube at work.
//!
//! A `Controller` calls [`reconcile`] for each object that may need attention, and never twice at once for one object. Here
//! those objects are the Nodes. `reconcile` is not told what has changed. It compares what is stored with what should be, and
//! writes the difference. So a new node, a restart and an object that someone has deleted all take the same path.

mod access;
mod index;
mod nodes;
mod turns;

use std::{future::ready, sync::Arc, time::Duration};

use futures::StreamExt;
use index::Index;
use kube::{
    Client, ResourceExt,
    runtime::{
        Controller, WatchStreamExt,
        controller::{Action, Config},
        reflector,
    },
};
use nodes::NamedNode;
use tokio::sync::Notify;
use turns::Turns;

use super::Operator;
use crate::{
    api::EvaluationStatus,
    cluster::{Error, RequestError, evaluations, metadata},
    policy::{evaluation::Draft, text::Text},
};

/// This is more than [`Turns`] lets other nodes use, which leaves room for those that are joining.
const RECONCILES_AT_ONCE: u16 = 8;
const PAUSE_BEFORE_RESTART: Duration = Duration::from_secs(1);

/// What every call of `reconcile` shares.
struct Context {
    operator: Arc<Operator>,
    client: Client,
    index: Index,
    turns: Turns,
    /// This is told when the CRD or a permission has gone.
    access_lost: Notify,
}

/// Runs the `Controller` for as long as it has its CRD and its permissions, and starts it again when it gets them back.
pub async fn run(operator: Arc<Operator>, client: Client) -> ! {
    loop {
        access::wait_until_granted(&client).await;
        let context = Arc::new(Context {
            operator: operator.clone(),
            client: client.clone(),
            index: Index::default(),
            turns: Turns::new(),
            access_lost: Notify::new(),
        });
        tokio::select! {
            () = run_controller(context.clone()) => {}
            () = context.access_lost.notified() => {}
        }
        tokio::time::sleep(PAUSE_BEFORE_RESTART).await;
    }
}

async fn run_controller(context: Arc<Context>) {
    // `Controller::new` would make a store and fill it from a watch. This process watches Nodes already, so the store is
    // filled from the fleet.
    let (store, writer) = reflector::store();
    let nodes = nodes::events(context.operator.clone()).reflect(writer).applied_objects();
    // A node is reconciled whenever the fleet has news of it,
    Controller::for_stream(nodes, store)
        // and whenever its object changes. `owns` would do this too, but would miss an object that has lost its owner.
        .reconcile_on(index::follow(context.clone()))
        .with_config(Config::default().concurrency(RECONCILES_AT_ONCE))
        .run(reconcile, error_policy, context)
        // Nothing happens unless this stream is read. Its errors have been through `error_policy`, or are about a Node that
        // has gone.
        .for_each(|_| ready(()))
        .await;
}

/// The `Action` says when to be called again if nothing changes.
async fn reconcile(node: Arc<NamedNode>, context: Arc<Context>) -> Result<Action, Error> {
    let (name, operator) = (Text::from(node.name_any().as_str()), &context.operator);
    let asked = name.clone();
    let Some(precedence) = operator.ask(move |fleet| fleet.overview()?.precedence(&asked)).await else {
        // The node is about to be written, and the fleet will have news of it then.
        return Ok(Action::await_change());
    };
    if let Some(wait) = context.turns.wait_for(precedence) {
        return Ok(Action::requeue(wait));
    }
    if let Some(draft) = operator.ask(move |fleet| fleet.overview()?.draft(&name)).await
        && context.index.differs_from(&draft)
    {
        let _turn = context.turns.take(precedence);
        store(&draft, &context).await?;
    }
    Ok(Action::await_change())
}

/// Each step does nothing if it has been done already, so it is safe to fail at any point and begin again.
async fn store(draft @ Draft { node_name, node_uid, .. }: &Draft, context: &Context) -> Result<(), Error> {
    let client = &context.client;
    let mut stored = match evaluations::get(client, node_name).await? {
        Some(stored) => stored,
        None => evaluations::create(client, node_name, node_uid).await?,
    };
    let owner = metadata::owning_node(&stored.metadata);
    if owner.as_ref() != Some(node_uid) {
        match evaluations::set_owner(client, &stored.metadata, node_uid).await {
            Ok(owned) => {
                stored.metadata = owned.metadata;
                // The dates are those of an earlier Node with this name.
                if owner.is_some() {
                    stored.status = EvaluationStatus::default();
                }
            }
            // Upstream's role does not allow this. Kubernetes deletes an object whose owner has gone, and it is then made anew.
            Err(error) if error.cause.code() == Some(403) => context.index.overlook_owner(draft),
            Err(error) => return Err(error),
        }
    }
    let status = draft.status(&stored.status);
    if status != stored.status {
        evaluations::set_status(client, &stored.metadata, &status).await?;
    }
    Ok(())
}

/// kube calls this when `reconcile` has failed, and it says when to try again.
fn error_policy(node: Arc<NamedNode>, error: &Error, context: Arc<Context>) -> Action {
    if error.cause.lacks_permission() {
        context.access_lost.notify_one();
    } else if !error.cause.is_conflict_or_gone() && context.turns.may_warn() {
        tracing::warn!(node = node.name_any(), "{error} (will keep trying)");
    }
    tracing::debug!(node = node.name_any(), "{error}");
    Action::requeue(context.turns.wait_after_failure().max(error.cause.retry_after().unwrap_or_default()))
}
