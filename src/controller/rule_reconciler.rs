//! The only writer of rules: their finalizer and their status.

use std::{
    sync::Once,
    time::{Duration, Instant},
};

use kube::core::ObjectMeta;

use super::{Leadership, fleet::Fleet};
use crate::{
    api::RuleStatus,
    cluster::{
        self, Error, RequestError,
        events::Reason,
        metadata,
        rules::{self, StoredRule},
    },
    pacing::{LONGEST_RETRY, backoff},
    policy::{
        plan::has_work,
        rule::{Rule, ValidSpec},
        status::status,
        text::Text,
    },
};

const WRITE_GAP: Duration = Duration::from_secs(1);
const SOON: Duration = Duration::from_millis(100);
/// With nothing to prompt it, a rule is still looked at this often, for its timestamp metric.
const IDLE: Duration = Duration::from_secs(60);
const CRD_CHECK_GAP: Duration = Duration::from_secs(10);
/// With more nodes than this waiting, status gives way: one write of it costs the API server as much as 70 taints.
const WAVE: usize = 250;

#[derive(Default)]
pub struct LastWritten {
    metadata: Option<ObjectMeta>,
    /// As it was sent, which is more than is stored if the CRD is upstream's.
    status: RuleStatus,
    /// Of the stored status, to tell whether someone else has written it.
    status_digest: u64,
    /// While the CRD prunes the status: when to see whether it has been updated.
    check_crd_at: Option<Instant>,
    status_not_before: Option<Instant>,
    postponed_since: Option<Instant>,
    retry_at: Option<Instant>,
    failures: u32,
    /// The reason and generation of the last Warning about `Ready=False`.
    warned: Option<(String, i64)>,
}

/// What to report it as, and the error.
type Trouble = (Reason, Error);

impl LastWritten {
    fn remember(&mut self, stored: StoredRule) {
        if stored.status_digest() != self.status_digest {
            (self.status, self.status_digest) = (stored.status(), stored.status_digest());
        }
        self.metadata = Some(stored.metadata);
    }
}

fn left_until(instant: Option<Instant>) -> Option<Duration> {
    instant?.checked_duration_since(Instant::now())
}

impl Leadership {
    /// Returns the result, as `controller_runtime_reconcile_total` names it, and when to come again unprompted.
    pub(super) async fn reconcile_rule(&self, uid: &Text, last: &mut LastWritten) -> (&'static str, Duration) {
        let Some(snapshot) = self.controller.rules.current() else { return ("requeue_after", SOON) };
        let Some((rule, version)) = snapshot.rules.by_uid(uid).zip(snapshot.versions.get(uid)) else {
            return ("success", IDLE);
        };
        if let Some(left) = left_until(last.retry_at) {
            return ("requeue_after", left);
        }
        let metrics = self.controller.report.metrics.of(rule);
        metrics.last_reconciliation.set(cluster::now().0 as f64 / 1000.0);
        match self.reconcile(rule, *version, last).await {
            Ok(again_in) => {
                last.failures = 0;
                ("success", again_in)
            }
            Err((reason, error)) if matches!(error.code(), Some(404 | 409)) && last.failures < 10 => {
                let operation = if reason == Reason::FINALIZER_ERROR { "update_finalizer" } else { "update_status" };
                metrics.conflicts.with_label_values(&[operation]).inc();
                (last.metadata, last.failures) = (None, last.failures + 1);
                ("requeue", SOON)
            }
            Err((reason, error)) => {
                let what = if reason == Reason::FINALIZER_ERROR { "finalizer" } else { "status" };
                self.controller.report.rule_trouble(
                    rule,
                    reason,
                    &format!("Cannot update the {what}: {}", error.cause().with_advice()),
                );
                (last.metadata, last.failures) = (None, last.failures.saturating_add(1));
                let delay = backoff(last.failures, LONGEST_RETRY, fastrand::u64(..))
                    .max(error.cause().retry_after().unwrap_or_default());
                last.retry_at = Some(Instant::now() + delay);
                ("error", delay)
            }
        }
    }

    async fn reconcile(&self, rule: &Rule, version: u64, last: &mut LastWritten) -> Result<Duration, Trouble> {
        if last.metadata.as_ref().is_none_or(|known| metadata::version(known) < version) {
            let stored = rules::get(&self.client, &rule.name).await.map_err(|e| (Reason::STATUS_UPDATE_ERROR, e))?;
            stored.into_iter().for_each(|stored| last.remember(stored));
        }
        let Some(metadata) = last.metadata.clone().filter(|metadata| rules::describes(metadata, rule)) else {
            last.metadata = None;
            self.controller.rules.newer_than(Instant::now()).await;
            return Ok(SOON);
        };
        // A finalizer that cannot be written must not keep the status from saying how the nodes are.
        let finalized = self.keep_finalizer(rule, metadata, last).await;
        let again_in = match &finalized {
            Ok(true) => IDLE,
            Err(error) if matches!(error.code(), Some(404 | 409)) => SOON,
            Ok(false) | Err(_) => self.keep_status(rule, last).await.map_err(|e| (Reason::STATUS_UPDATE_ERROR, e))?,
        };
        finalized.map(|_| again_in).map_err(|error| (Reason::FINALIZER_ERROR, error))
    }

    /// Returns whether the rule has been let go.
    async fn keep_finalizer(&self, rule: &Rule, metadata: ObjectMeta, last: &mut LastWritten) -> Result<bool, Error> {
        let has_ours = rules::has_our_finalizer(&metadata);
        let wanted = !rule.terminating || (has_ours && !is_done_with(&self.controller.fleet(), rule));
        if wanted != has_ours {
            last.remember(rules::set_finalizer(&self.client, &metadata, wanted).await?);
            if !wanted {
                tracing::info!(rule = &*rule.name, "the rule is deleted, and its nodes are released");
                last.metadata = None;
            }
        }
        Ok(has_ours && !wanted)
    }

    async fn keep_status(&self, rule: &Rule, last: &mut LastWritten) -> Result<Duration, Error> {
        if let Some(left) = left_until(last.status_not_before) {
            return Ok(left);
        }
        let Some(status) = self.current_status(rule, last) else { return Ok(2 * SOON) };
        self.warn_unless_ready(rule, &status, last);
        let mut has_new_crd = false;
        if last.check_crd_at.is_some_and(|at| at <= Instant::now()) {
            last.check_crd_at = Some(Instant::now() + CRD_CHECK_GAP);
            has_new_crd = rules::keeps_whole_status(&self.client, &rule.name).await?;
        }
        if let Some(metadata) = last.metadata.as_ref().filter(|_| has_new_crd || status != last.status) {
            let written = rules::set_status(&self.client, metadata, &status).await;
            last.status_not_before = Some(Instant::now() + WRITE_GAP);
            let written = written?;
            last.check_crd_at = written.status().conditions.is_none().then(|| Instant::now() + CRD_CHECK_GAP);
            last.remember(written);
            if last.check_crd_at.is_some() {
                static PRUNED: Once = Once::new();
                PRUNED.call_once(|| {
                    tracing::warn!(
                        "the installed CRD is upstream's, which prunes status.summary and status.conditions. \
                         Rules work; run `kubectl apply -f crds` to see those too"
                    );
                });
            }
            last.status = status;
        }
        let depends_on_time = rule.valid().is_some_and(ValidSpec::depends_on_time);
        Ok(if depends_on_time { WRITE_GAP } else { last.check_crd_at.map_or(IDLE, |_| CRD_CHECK_GAP) })
    }

    /// `None` while it is better to wait.
    fn current_status(&self, rule: &Rule, last: &mut LastWritten) -> Option<RuleStatus> {
        let fleet = self.controller.fleet();
        let is_loading = |spec: &ValidSpec| spec.daemon_sets().any(|id| !fleet.view.daemon_sets.contains_key(id));
        let is_inheriting = rule.live().is_some()
            && last.status.summary.is_none()
            && fleet.members().any(|member| member.memory.inherited_from(rule).is_some() && member.failures.is_empty());
        let patience = match fleet.backlog() {
            _ if is_inheriting || (!rule.terminating && rule.valid().is_some_and(is_loading)) => LONGEST_RETRY,
            WAVE.. => 10 * WRITE_GAP * fleet.view.rules.iter().len().min(3) as u32,
            // `kubectl wait` should not see a new rule holding no node just before it holds them all.
            _ if last.status.observed_generation != Some(rule.generation)
                && fleet.queue.as_ref().is_some_and(|queue| queue.is_busy() || queue.backlog() > 0) =>
            {
                WRITE_GAP
            }
            _ => Duration::ZERO,
        };
        if last.postponed_since.get_or_insert_with(Instant::now).elapsed() < patience {
            return None;
        }
        last.postponed_since = None;
        let limit = self.controller.settings.status_node_limit;
        Some(status(rule, fleet.members(), &last.status, limit, &fleet.view.context()))
    }

    fn warn_unless_ready(&self, rule: &Rule, status: &RuleStatus, last: &mut LastWritten) {
        let not_ready = status.conditions.iter().flatten().find(|c| c.type_ == "Ready" && c.status == "False");
        let trouble = not_ready.map(|condition| (condition.reason.clone(), rule.generation));
        if trouble != last.warned
            && let Some((condition, reason)) = not_ready.and_then(|c| Some((c, Reason::for_not_ready(&c.reason)?)))
        {
            self.controller.report.rule_trouble(rule, reason, &condition.message);
        }
        last.warned = trouble;
    }
}

/// Whether a deleted rule has left nothing on any node. Backwards, because a sweep reaches the last node last.
fn is_done_with(fleet: &Fleet, rule: &Rule) -> bool {
    let context = fleet.view.context();
    fleet.view.watching_since.is_some()
        && !fleet.nodes.values().rev().any(|entry| {
            entry.attempts.in_flight.contains(&rule.uid) || has_work(rule, &entry.node, &entry.memory, &context)
        })
}
