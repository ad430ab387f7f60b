//! The only writer of nodes: plan with fresh rules, write once, and note how it went.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    Leadership, entry::Entry, fleet::Fleet, queue::Lane, refusal::Refusal, report::failure_reason, schedule::wake_at,
};
use crate::{
    cluster::nodes,
    pacing::{LONGEST_RETRY, backoff},
    policy::{
        Context,
        change::TaintChange,
        counts::Failure,
        node::Node,
        plan::plan,
        requirement::sooner,
        rule::RuleSet,
        text::{Text, shorten},
    },
    telemetry::metrics::METRICS,
};

/// This many conflicts or throttled writes in a row are a failure.
const SETBACK_LIMIT: u32 = 10;
/// With 5,000 failing nodes this makes 200 retries a second, which a struggling API server can bear.
const RETRY_SPACING: Duration = Duration::from_millis(5);
/// So that 250 failures fit in a status many times over.
const MESSAGE_BYTES: usize = 1024;

/// A planned write.
struct Job {
    node: Node,
    changes: Vec<TaintChange>,
    rules: Arc<RuleSet>,
    /// The versions up to this one hold no change but those that the plan knew or made.
    known_through: u64,
}

type Refusals = Vec<(TaintChange, Refusal)>;

pub async fn work(leadership: Arc<Leadership>) {
    loop {
        let next = leadership.controller.fleet().queue.as_mut().and_then(|queue| queue.pop());
        let Some(name) = next else {
            leadership.has_work.notified().await;
            continue;
        };
        let began = Instant::now();
        let result = leadership.evaluate(&name).await;
        METRICS.nodes.finished(result, began.elapsed());
        leadership.finish(&name, began);
        // Most evaluations in a sweep need no request, and would otherwise keep the thread.
        tokio::task::coop::consume_budget().await;
    }
}

impl Leadership {
    /// Returns the result, as `controller_runtime_reconcile_total` names it.
    async fn evaluate(&self, name: &Text) -> &'static str {
        let Some(changed_at) = self.controller.fleet().nodes.get(name).map(|entry| entry.changed_at) else {
            return "success";
        };
        self.controller.rules.newer_than(changed_at).await;
        let Some(mut job) = self.prepare(name) else { return "success" };
        let refusals = self.write_parts(&mut job).await;
        let is_setback = |error: &Refusal| matches!(error.code, Some(409 | 429));
        let setback = refusals.iter().map(|(_, error)| error).find(|error| is_setback(error));
        if let Some(throttled) = setback.filter(|error| error.code == Some(429)) {
            // Holding on to the worker is what slows the whole wave down.
            tokio::time::sleep(throttled.retry_after.unwrap_or(Duration::from_secs(1))).await;
        }
        self.conclude(&job, &refusals, setback.is_some())
    }

    fn prepare(&self, name: &Text) -> Option<Job> {
        let fleet = &mut *self.controller.fleet();
        let entry = fleet.nodes.get_mut(name)?;
        if Some(entry.changed_at) >= fleet.view.rules_as_of {
            // It changed again while the rules were read, and is queued for that.
            return None;
        }
        let context = fleet.view.context();
        entry.memory.track(&entry.node, &context);
        let plan = plan(&entry.node, &entry.memory, &context);
        entry.wake_at = wake_at(context.tick, plan.wake_in);
        if plan.changes.is_empty() {
            fleet.revision += u64::from(entry.is_failing() || !entry.memory.inherited.is_empty());
            note_failures(entry, &[], &context);
            self.controller.report.timeouts(entry, &context);
            return None;
        }
        entry.attempts.in_flight =
            plan.changes.iter().flat_map(|change| &change.rules).map(|s| s.uid.clone()).collect();
        let node = entry.node.clone();
        Some(Job { known_through: node.version, node, changes: plan.changes, rules: fleet.view.rules.clone() })
    }

    async fn write_parts(&self, job: &mut Job) -> Refusals {
        let changes = std::mem::take(&mut job.changes);
        match self.write(job, &changes).await {
            Ok(()) => Vec::new(),
            Err(error) if error.objects_to_content && changes.len() > 1 => {
                let mut refusals = Vec::new();
                for change in changes {
                    let result = self.write(job, std::slice::from_ref(&change)).await;
                    refusals.extend(result.err().map(|error| (change, error)));
                }
                refusals
            }
            Err(error) => changes.into_iter().map(|change| (change, error.clone())).collect(),
        }
    }

    async fn write(&self, job: &mut Job, changes: &[TaintChange]) -> Result<(), Refusal> {
        let (now, refusal) = match nodes::patch(&self.client, &job.node, changes).await.map_err(Refusal::from) {
            Ok(written) => {
                job.known_through = written.version;
                (written, Refusal::undone())
            }
            Err(error) if error.leaves_doubt || matches!(error.code, Some(404 | 409)) => {
                if let Some(entry) =
                    self.controller.fleet().nodes.get_mut(&job.node.name).filter(|_| error.leaves_doubt)
                {
                    entry.attempts.in_doubt = Some((job.node.version, Instant::now()));
                }
                match nodes::get(&self.client, &job.node.name).await {
                    Ok(Some(fetched)) if error.leaves_doubt => (fetched, error),
                    Ok(Some(fetched)) => {
                        self.controller.fleet().observe_fetched(fetched);
                        return Err(error);
                    }
                    Ok(None) => {
                        self.controller.fleet().forget(&job.node);
                        return Ok(());
                    }
                    Err(_) => return Err(error),
                }
            }
            Err(error) => return Err(error),
        };
        let (done, undone): (Vec<_>, Vec<_>) =
            changes.iter().partition(|change| now.uid == job.node.uid && change.is_applied_to(&now));
        let mut fleet = self.controller.fleet();
        self.controller.report.written(&job.node, &done, &Context { rules: &job.rules, ..fleet.view.context() });
        if job.known_through == now.version {
            job.node = now.clone();
        }
        fleet.observe_fetched(now);
        if undone.is_empty() { Ok(()) } else { Err(refusal) }
    }

    fn conclude(&self, job: &Job, refusals: &[(TaintChange, Refusal)], is_setback: bool) -> &'static str {
        let (fleet, report, name) = (&mut *self.controller.fleet(), &self.controller.report, &job.node.name);
        let spacing = retry_spacing(fleet, refusals);
        let Some(entry) = fleet.nodes.get_mut(name).filter(|entry| entry.node.uid == job.node.uid) else {
            return "success";
        };
        let context = fleet.view.context();
        entry.attempts.in_flight = Vec::new();
        if !Arc::ptr_eq(&job.rules, &fleet.view.rules) {
            entry.give_up_admission();
        }
        entry.attempts.setbacks += u32::from(is_setback);
        report.conflicts(refusals, &context);
        let (result, lane) = if is_setback && entry.attempts.setbacks < SETBACK_LIMIT {
            ("requeue", Some(Lane::Urgent))
        } else {
            note_failures(entry, refusals, &context);
            report.refused(entry, refusals, &context);
            report.timeouts(entry, &context);
            if refusals.is_empty() {
                // The hold that has just begun may have a timeout.
                let next = plan(&entry.node, &entry.memory, &context);
                entry.wake_at =
                    wake_at(context.tick, if next.changes.is_empty() { next.wake_in } else { Some(Duration::ZERO) });
                ("success", None)
            } else {
                let delay = backoff(entry.attempts.failed_in_a_row, LONGEST_RETRY, fastrand::u64(..)).max(spacing);
                entry.wake_at = sooner(entry.wake_at, wake_at(context.tick, Some(delay)));
                ("error", None)
            }
        };
        fleet.revision += 1;
        if entry.changed_in > job.known_through {
            fleet.changed(name, Lane::Changed);
        }
        lane.into_iter().for_each(|lane| fleet.enqueue(name, lane));
        result
    }

    fn finish(&self, name: &Text, began: Instant) {
        let fleet = &mut *self.controller.fleet();
        fleet.queue.iter_mut().for_each(|queue| queue.done(name));
        if let Some(entry) = fleet.nodes.get(name) {
            self.controller.report.evaluated(&entry.node, began.elapsed(), &fleet.view.context());
        }
    }
}

/// The least wait before a retry: what the server asked for, and longer the more nodes are failing.
fn retry_spacing(fleet: &Fleet, refusals: &[(TaintChange, Refusal)]) -> Duration {
    let Some((_, error)) = refusals.first() else { return Duration::ZERO };
    let failing = fleet.backlog() + fleet.nodes.values().filter(|entry| entry.is_failing()).count();
    let spread = RETRY_SPACING
        .saturating_mul(failing.try_into().unwrap_or(u32::MAX))
        .min(LONGEST_RETRY)
        .mul_f64(1.0 - fastrand::f64() / 5.0);
    spread.max(error.retry_after.unwrap_or_default())
}

/// Replaces the node's failures with these, and forgets the evidence that has done its job.
fn note_failures(entry: &mut Entry, refusals: &[(TaintChange, Refusal)], context: &Context) {
    let attempts = &mut entry.attempts;
    let rules = refusals.iter().flat_map(|(change, error)| change.rules.iter().map(move |step| (step, error)));
    let failures = rules.map(|(step, error)| {
        let (reason, message) = (failure_reason(step).name, shorten(&error.to_string(), MESSAGE_BYTES).as_str().into());
        let same = |old: &&Failure| old.rule_uid == step.uid && old.reason == reason && old.message == message;
        let since = attempts.failures.iter().find(same).map_or(context.now, |old| old.since);
        Failure { rule_uid: step.uid.clone(), reason, message, since }
    });
    attempts.failures = failures.collect();
    attempts.failures.shrink_to_fit();
    attempts.setbacks = 0;
    attempts.failed_in_a_row = if refusals.is_empty() { 0 } else { attempts.failed_in_a_row.saturating_add(1) };
    entry.memory.forget_spent_evidence(&entry.node, &attempts.failures, context.rules);
}
