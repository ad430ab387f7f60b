//! Keeping the ConfigMap from which an admission policy gives each DaemonSet its tolerations.
//!
//! Nothing else waits for this, so a controller that may not write the ConfigMap works as usual.

use std::{convert::Infallible, pin::pin, time::Duration};

use futures::StreamExt;
use kube::runtime::watcher::Event;

use super::Operator;
use crate::{
    cluster::{Error, RequestError, cannot, taint_keys, watch::Watched},
    pacing::{ProblemLog, Retry},
    policy::tolerations::keys_to_tolerate,
};

/// Most installs do not grant the right, so it is asked for rarely.
const ASK_AGAIN: Duration = Duration::from_secs(60);

pub async fn run(operator: &Operator) -> ! {
    let (mut retry, mut log, mut was_refused) = (Retry::default(), ProblemLog::default(), false);
    loop {
        let Err(error) = keep(operator).await;
        // A controller that runs outside the cluster may have every right, and no namespace of its own.
        let pause = if error.cause.lacks_permission() || error.cause.is_not_found() {
            if !std::mem::replace(&mut was_refused, true) {
                tracing::debug!("the ConfigMap {} is not kept: {}", taint_keys::NAME, error.cause.describe());
            }
            ASK_AGAIN
        } else {
            log.will_retry(&error);
            if error.cause.stops_any_write() { retry.failed(error.cause.retry_after()) } else { ASK_AGAIN }
        };
        tokio::time::sleep(pause).await;
    }
}

/// Writes the keys whenever they differ from those that are stored, until a request is refused.
async fn keep(operator: &Operator) -> Result<Infallible, Error> {
    let namespace = &operator.settings.own_namespace;
    let (mut changes, mut listed) = (pin!(taint_keys::watch(&operator.watch_client, namespace)), None);
    let mut wanted = keys_to_tolerate(&operator.rules.published(|_| true).await.rules);
    // This is `None` until the ConfigMap has been looked for, and `Some(None)` if it or its key is missing.
    let mut stored = None;
    loop {
        tokio::select! {
            snapshot = operator.rules.published(|next| keys_to_tolerate(&next.rules) != wanted) => {
                wanted = keys_to_tolerate(&snapshot.rules);
            }
            Some(watched) = changes.next() => match watched {
                Watched::Event(Event::Init) => listed = None,
                Watched::Event(Event::InitApply(found)) => listed = taint_keys::stored_in(found),
                Watched::Event(Event::InitDone) => stored = Some(listed.take()),
                Watched::Event(Event::Apply(found)) => stored = Some(taint_keys::stored_in(found)),
                Watched::Event(Event::Delete(_)) => stored = Some(None),
                Watched::Interrupted(cause) if cause.lacks_permission() => return Err(cannot("watch ConfigMaps")(cause)),
                Watched::Opened | Watched::Interrupted(_) => {}
            },
        }
        if stored.as_ref().is_some_and(|stored| stored.as_ref() != Some(&wanted)) {
            taint_keys::write(&operator.client, namespace, &wanted).await?;
            tracing::info!(keys = wanted, "the ConfigMap {namespace}/{} is up to date", taint_keys::NAME);
            stored = Some(Some(wanted.clone()));
            // Another writer that keeps undoing this must not be answered as fast as it can write.
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}
