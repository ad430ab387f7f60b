//! The kube `Controller` that makes and deletes the pods of checks. It reconciles rules, and is built anew whenever their
//! checks are in other namespaces.

mod pod;
mod reconcile;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{Stream, StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    api::PartialObjectMeta,
    runtime::{
        Controller,
        controller::{self, Action},
        reflector::ObjectRef,
        watcher,
    },
};
pub use reconcile::template_digest;
use tokio::sync::broadcast::error::RecvError;

use super::Operator;
use crate::{
    api::KIND,
    cluster::{
        Error, RequestError,
        client::WATCH_SECONDS,
        rules::{self, RuleMetadata},
    },
    policy::{
        launches::Launcher,
        requirements::{Topic, check_pod::CHECK_LABEL},
        rule::RuleSet,
        text::Text,
    },
    process::lock,
};

const RETRY: Duration = Duration::from_secs(5);

/// For each rule by UID, the namespaces in which it may have pods.
type Namespaces = BTreeMap<Text, BTreeSet<Text>>;

/// What every call of `reconcile` shares.
struct Context {
    operator: Arc<Operator>,
    namespaces: Namespaces,
    /// By the rule's UID.
    launchers: Arc<Mutex<HashMap<Text, Launcher>>>,
}

/// Nothing is watched until a rule has checks. A `Controller` is given its watches when it is built, so it is built anew
/// whenever the checks are in other namespaces.
pub async fn run(operator: Arc<Operator>) {
    let (mut namespaces, launchers) = (Namespaces::new(), Arc::<Mutex<HashMap<_, _>>>::default());
    loop {
        let context =
            Context { operator: operator.clone(), namespaces: namespaces.clone(), launchers: launchers.clone() };
        let snapshot = tokio::select! {
            () = run_controller(context.into()), if !namespaces.is_empty() => return,
            snapshot = operator.rules.published(|next| updated(&namespaces, &next.rules) != namespaces) => snapshot,
        };
        namespaces = updated(&namespaces, &snapshot.rules);
        lock(&launchers).retain(|uid, _| namespaces.contains_key(uid));
    }
}

async fn run_controller(context: Arc<Context>) {
    let (client, watch) = (&context.operator.watch_client, watcher::Config::default().timeout(WATCH_SECONDS));
    // A rule is reconciled whenever it changes,
    let mut controller = Controller::new(Api::<RuleMetadata>::all(client.clone()), watch.clone());
    // and whenever one of its pods changes,
    for namespace in BTreeSet::from_iter(context.namespaces.values().flatten()) {
        let pods = Api::<PartialObjectMeta<Pod>>::namespaced(client.clone(), namespace);
        controller = controller.watches(pods, watch.clone().labels(CHECK_LABEL), rule_of);
    }
    controller
        // and whenever the fleet has news of its nodes.
        .reconcile_on(news_of_nodes(&context.operator))
        .run(reconcile::reconcile, error_policy, context.clone())
        .for_each(async |result| {
            if let Err(controller::Error::QueueError(error)) = result {
                tracing::debug!("a watch of rules or of the pods of checks has failed, and is tried again: {error}");
            }
        })
        .await;
}

/// `owns` would look for the owner in the pod's namespace, and a rule has none.
fn rule_of(pod: PartialObjectMeta<Pod>) -> Option<ObjectRef<RuleMetadata>> {
    pod.owner_references().iter().find(|owner| owner.kind == KIND).map(|owner| ObjectRef::new(&owner.name))
}

/// kube calls this when `reconcile` has failed, and it says when to try again.
fn error_policy(rule: Arc<RuleMetadata>, error: &Error, context: Arc<Context>) -> Action {
    tracing::warn!(rule = rule.name_any(), "{error}");
    if !error.cause.stops_any_write() {
        context.operator.note_inquiry(&rules::uid(&rule.metadata), Topic::Checks, Some(format!("The checks {error}")));
    }
    Action::requeue(error.cause.retry_after().unwrap_or_default().max(RETRY))
}

/// A namespace stays for as long as its rule does, so that the pods of a check that has been removed are deleted too.
fn updated(known: &Namespaces, rules: &RuleSet) -> Namespaces {
    let all = rules.iter().map(|rule| {
        let named = rule.checks().iter().map(|check| &check.namespace);
        (rule.uid.clone(), BTreeSet::from_iter(named.chain(known.get(&rule.uid).into_iter().flatten()).cloned()))
    });
    all.filter(|(_, namespaces)| !namespaces.is_empty()).collect()
}

fn news_of_nodes(operator: &Operator) -> impl Stream<Item = ObjectRef<RuleMetadata>> + use<> {
    stream::unfold(operator.news.subscribe(), async |mut news| {
        loop {
            match news.recv().await {
                Ok(name) => return Some((ObjectRef::new(&name), news)),
                // What has been missed is made up for, because every reconcile asks for another.
                Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return None,
            }
        }
    })
}
