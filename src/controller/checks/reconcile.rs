//! One reconcile of one rule's checks: read, decide, act. The deciding is a pure function in `policy::launches`.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{Pod, PodTemplate};
use kube::{
    Api, Client, Resource,
    api::{ApiResource, DeleteParams, DynamicObject, PostParams, Preconditions},
    runtime::controller::Action,
};
use serde_json::Value;

use super::{
    Context,
    pod::{PodMaker, digest_of},
};
use crate::{
    cluster::{
        self, Error, RequestError, cannot, nodes, optional,
        rules::{self, RuleMetadata},
    },
    fleet::Input,
    policy::{
        digest::Digest,
        launches::{Creation, Launcher, Launches, Order, Step, Templates},
        requirements::{
            Topic,
            check_facts::{CheckReport, NodeAndPod},
        },
        rule::{Check, Rule},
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
    if !context.namespaces.contains_key(&uid) {
        return Ok(Action::await_change());
    }
    tokio::time::sleep(GATHER).await;
    // The rule cache has the compiled spec. If it is not at this version, one of the two watches is about to bring more.
    let rule = operator.rules.current().and_then(|snapshot| snapshot.rules.by_uid(&uid).cloned());
    let Some(rule) = rule.filter(|rule| rules::describes(&object.metadata, rule)) else {
        return Ok(Action::requeue(GATHER * 5));
    };

    // No pod is listed here. The fleet follows them, so a reconcile costs the same however many failed ones are kept.
    let (mut makers, mut missing) = (BTreeMap::new(), None);
    for check in rule.checks().iter().filter(|_| !rule.terminating) {
        operator.recorder.metrics.of(&rule).declare_check(&check.name);
        match read_template(check, &context).await? {
            Ok(maker) => drop(makers.insert(check.key.clone(), maker)),
            Err(why) => missing = missing.or(Some(format!("{} cannot run: {why}", check.title))),
        }
    }
    let templates = Templates::from_iter(makers.iter().map(|(key, maker)| (key.clone(), maker.summary())));
    let digests = templates.iter().map(|(key, template)| (key.clone(), template.digest)).collect();

    let Some(launches) = decide(rule.clone(), templates, &context).await else {
        return Ok(Action::requeue(GATHER * 5));
    };
    if launches.awaits_rules {
        operator.rules.request(Instant::now());
    }
    operator.tell(Input::ChecksReported {
        rule_uid: uid.clone(),
        report: CheckReport { templates: digests, stuck: launches.stuck },
    });
    operator.note_inquiry(&uid, Topic::Checks, missing.or(launches.obstacle));

    let orders = stream::iter(launches.orders).map(Ok);
    orders.try_for_each_concurrent(REQUESTS_AT_ONCE, |order| carry_out(order, &rule, &makers, &context)).await?;
    let questions = stream::iter(launches.ask_for_work).map(Ok);
    questions.try_for_each_concurrent(REQUESTS_AT_ONCE, |pod| look_for_work(pod, &rule, &context)).await?;
    Ok(Action::requeue(launches.wake_in.unwrap_or(LOOK_AGAIN).min(LOOK_AGAIN)))
}

/// The fleet has the nodes and the pods. It gives no answer unless it has the same version of the rule.
async fn decide(rule: Rule, templates: Templates, context: &Context) -> Option<Launches> {
    let launchers = context.launchers.clone();
    let answer = context.operator.ask(move |fleet| {
        fleet.overview()?.launches(&rule, &templates, lock(&launchers).entry(rule.uid.clone()).or_default())
    });
    answer.await
}

/// An `Api` for any kind, whose objects are plain JSON.
fn json_api<K: Resource<DynamicType = ()>>(client: &Client, namespace: &str) -> Api<DynamicObject> {
    Api::namespaced_with(client.clone(), namespace, &ApiResource::erase::<K>(&()))
}

async fn get_template(client: &Client, check: &Check) -> kube::Result<Value> {
    let found = json_api::<PodTemplate>(client, &check.namespace).get(&check.template).await?;
    Ok(found.data.get("template").cloned().unwrap_or_default())
}

/// The digest of the check's template as it is now, if there is one.
pub async fn template_digest(client: &Client, check: &Check) -> Result<Option<Digest>, Error> {
    let template = optional(get_template(client, check).await).map_err(cannot("read the check's PodTemplate"))?;
    Ok(template.as_ref().map(digest_of))
}

/// The inner error is a cause that only a person can mend, with its remedy.
async fn read_template(
    check @ Check { namespace, template, .. }: &Check,
    context: &Context,
) -> Result<Result<PodMaker, String>, Error> {
    match get_template(&context.operator.client, check).await {
        Ok(template) => {
            let mut tolerated =
                context.operator.rules.current().map(|now| now.rules.taint_keys().to_vec()).unwrap_or_default();
            tolerated.sort();
            tolerated.dedup();
            Ok(Ok(PodMaker::new(template, tolerated)))
        }
        Err(error) if error.is_not_found() => Ok(Err(format!("there is no PodTemplate {namespace}/{template}"))),
        Err(error) if error.lacks_permission() => Ok(Err(format!(
            "the controller has no Role in namespace {namespace}. Add that to the chart's checks.namespaces, or use \
             the kustomize component checks"
        ))),
        Err(error) => Err(cannot("read their PodTemplate")(error)),
    }
}

async fn carry_out(
    order: Order,
    rule: &Rule,
    makers: &BTreeMap<Text, PodMaker>,
    context: &Context,
) -> Result<(), Error> {
    // The watch of nodes may lag. Without this read, a pod that is still needed could be deleted, or one made a second time.
    let (fresh, pods) = (
        nodes::get(&context.operator.client, &order.node_name).await?,
        json_api::<Pod>(&context.operator.client, &order.namespace),
    );
    match order.step {
        _ if !order.stands_for(fresh.as_ref()) => Ok(()),
        Step::Make(key) => {
            let check = rule.valid().and_then(|spec| spec.check(&key));
            let (Some(check), Some(maker), Some(node)) = (check, makers.get(&key), fresh) else { return Ok(()) };
            let made = match serde_json::from_value(maker.pod(&order.pod, check, rule, &node)) {
                Ok(pod) => pods.create(&PostParams::default(), &pod).await.map(drop),
                Err(error) => Err(kube::Error::SerdeError(error)),
            };
            let creation = match made {
                Ok(()) => Creation::Made,
                Err(error) if error.code() == Some(409) => Creation::NameTaken,
                Err(error) => Creation::Refused(error.describe()),
            };
            tracing::info!(
                node = &*node.name,
                rule = &*rule.name,
                pod = &*order.pod,
                ?creation,
                "making the pod of a check"
            );
            remember(rule, context, |launcher| launcher.note_try(&order.pod, creation, cluster::now()));
            Ok(())
        }
        Step::Delete(uid) => {
            let only_this = Preconditions { uid: Some(uid.to_string()), resource_version: None };
            match pods.delete(&order.pod, &DeleteParams::default().preconditions(only_this)).await {
                Err(error) if !error.is_conflict_or_gone() => Err(cannot("delete a pod")(error)),
                _ => Ok(()),
            }
        }
    }
}

/// A pod that does not fit says something about its machine only if no work is in its way.
async fn look_for_work((node, pod): NodeAndPod, rule: &Rule, context: &Context) -> Result<(), Error> {
    let has_work = nodes::workload_on(&context.operator.client, &node).await?.is_some();
    remember(rule, context, |launcher| launcher.note_work(&pod, has_work, cluster::now()));
    Ok(())
}

fn remember(rule: &Rule, context: &Context, note: impl FnOnce(&mut Launcher)) {
    note(lock(&context.launchers).entry(rule.uid.clone()).or_default());
}
