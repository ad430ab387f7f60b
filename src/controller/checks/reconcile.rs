//! One reconcile of one rule's checks: read, decide, act. The deciding is a pure function in `policy::launches`.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{Pod, PodTemplate};
use kube::{
    Api, Resource,
    api::{ApiResource, DeleteParams, DynamicObject, PostParams, Preconditions},
    runtime::controller::Action,
};

use super::{Context, pod::Mould};
use crate::{
    cluster::{
        self, Error, RequestError, cannot, nodes,
        rules::{self, RuleMetadata},
        sources::pods,
    },
    policy::{
        launches::{Deed, Launches, Order, Stock},
        requirements::{
            Topic,
            check::{Check, RULE_LABEL},
        },
        rule::Rule,
        text::Text,
    },
    process::lock,
};

/// PodTemplates are not watched, so this is how soon a new or mended one is found.
const LOOK_AGAIN: Duration = Duration::from_secs(10);
/// A wave of pods is a wave of triggers. The ones that come during this pause are served by one reconcile.
const GATHER: Duration = Duration::from_millis(100);
const REQUESTS_AT_ONCE: usize = 8;

pub async fn reconcile(object: Arc<RuleMetadata>, context: Arc<Context>) -> Result<Action, Error> {
    let (uid, operator) = (rules::uid(&object.metadata), &context.operator);
    let Some(namespaces) = context.namespaces.get(&uid) else { return Ok(Action::await_change()) };
    tokio::time::sleep(GATHER).await;
    // The rule cache has the compiled spec. If it is not at this version, one of the two watches is about to bring more.
    let rule = operator.rules.current().and_then(|snapshot| snapshot.rules.by_uid(&uid).cloned());
    let Some(rule) = rule.filter(|rule| rules::describes(&object.metadata, rule)) else {
        return Ok(Action::requeue(GATHER * 5));
    };

    // The pods are listed, and not taken from a cache, because a cache would lack those that have just been made.
    let (mut stock, selector) = (Stock::default(), format!("{RULE_LABEL}={uid}"));
    for namespace in namespaces {
        let listed = pods::read(&operator.client, Some(namespace), &selector, None).await;
        stock.pods.insert(namespace.clone(), listed.map_err(cannot("list their pods"))?);
    }
    let (mut moulds, mut missing) = (BTreeMap::new(), None);
    for check in rule.valid().filter(|_| !rule.terminating).into_iter().flat_map(|spec| &spec.checks) {
        match read_mould(check, &context).await? {
            Ok(mould) => drop(moulds.insert(check.id.clone(), mould)),
            Err(why) => missing = missing.or(Some(format!("check/{} cannot run: {why}", check.id))),
        }
    }
    stock.digests = moulds.iter().map(|(name, mould)| (name.clone(), mould.digest())).collect();

    let Some(launches) = decide(rule.clone(), stock, &context).await else { return Ok(Action::requeue(GATHER * 5)) };
    if launches.awaits_rules {
        operator.rules.request(Instant::now());
    }
    operator.recorder.checked(&rule, &launches);
    operator.note_inquiry(&uid, Topic::Checks, missing.or(launches.obstacle));

    let orders = stream::iter(launches.orders).map(Ok);
    orders.try_for_each_concurrent(REQUESTS_AT_ONCE, |order| carry_out(order, &rule, &moulds, &context)).await?;
    Ok(Action::requeue(launches.wake_in.unwrap_or(LOOK_AGAIN).min(LOOK_AGAIN)))
}

/// The fleet has the nodes. It gives no answer unless it has the same version of the rule.
async fn decide(rule: Rule, stock: Stock, context: &Context) -> Option<Launches> {
    let launchers = context.launchers.clone();
    let answer = context.operator.ask(move |fleet| {
        fleet.overview()?.launches(&rule, &stock, lock(&launchers).entry(rule.uid.clone()).or_default())
    });
    answer.await
}

/// An `Api` for any kind, whose objects are plain JSON.
fn json_api<K: Resource<DynamicType = ()>>(context: &Context, namespace: &str) -> Api<DynamicObject> {
    Api::namespaced_with(context.operator.client.clone(), namespace, &ApiResource::erase::<K>(&()))
}

/// The inner error is a cause that only a person can mend, with its remedy.
async fn read_mould(
    Check { namespace, template, .. }: &Check,
    context: &Context,
) -> Result<Result<Mould, String>, Error> {
    match json_api::<PodTemplate>(context, namespace).get(template).await {
        Ok(found) => {
            let mut tolerated =
                context.operator.rules.current().map(|now| now.rules.taint_keys().to_vec()).unwrap_or_default();
            tolerated.sort();
            tolerated.dedup();
            Ok(Ok(Mould { template: found.data.get("template").cloned().unwrap_or_default(), tolerated }))
        }
        Err(error) if error.is_not_found() => Ok(Err(format!("there is no PodTemplate {namespace}/{template}"))),
        Err(error) if error.lacks_permission() => Ok(Err(format!(
            "the controller has no Role in namespace {namespace}. Add that to the chart's checks.namespaces, or use \
             the kustomize component checks"
        ))),
        Err(error) => Err(cannot("read their PodTemplate")(error)),
    }
}

async fn carry_out(order: Order, rule: &Rule, moulds: &BTreeMap<Text, Mould>, context: &Context) -> Result<(), Error> {
    // The watch of nodes may lag. Without this read, a pod that is still needed could be deleted, or one made a second time.
    let (fresh, pods) =
        (nodes::get(&context.operator.client, &order.node_name).await?, json_api::<Pod>(context, &order.namespace));
    match order.deed {
        _ if !order.stands_for(fresh.as_ref()) => Ok(()),
        Deed::Make(check) => {
            let Some((mould, node)) = moulds.get(&check.id).zip(fresh) else { return Ok(()) };
            let made = match serde_json::from_value(mould.pod(&order.pod, &check, rule, &node)) {
                Ok(pod) => pods.create(&PostParams::default(), &pod).await.map(drop),
                Err(error) => Err(kube::Error::SerdeError(error)),
            };
            // A name that is taken means that an earlier request has landed after all.
            let refusal = made.err().filter(|error| error.code() != Some(409)).map(|error| error.describe());
            tracing::info!(
                node = &*node.name,
                rule = &*rule.name,
                pod = &*order.pod,
                refusal,
                "making the pod of a check"
            );
            lock(&context.launchers).entry(rule.uid.clone()).or_default().note_try(&order.pod, refusal, cluster::now());
            Ok(())
        }
        Deed::Delete(uid) => {
            let only_this = Preconditions { uid: Some(uid.to_string()), resource_version: None };
            match pods.delete(&order.pod, &DeleteParams::default().preconditions(only_this)).await {
                Err(error) if !error.is_conflict_or_gone() => Err(cannot("delete a pod")(error)),
                _ => Ok(()),
            }
        }
    }
}
