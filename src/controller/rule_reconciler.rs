//! One reconcile of one rule, which brings its finalizer and its status up to date, and takes its timeout action.

use std::{
    sync::{Arc, Once},
    time::{Duration, Instant},
};

use kube::core::ObjectMeta;

use super::{
    Operator,
    timeout_actions::{Actions, Right},
};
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
        condemn::{breaker::Breaker, history, turns::Turns},
        rule::{Rule, ValidSpec},
        status::Answer,
        takeover::OldCrd,
        time::sooner,
    },
};

/// A rule's status is written at most once in this time.
const WRITE_GAP: Duration = Duration::from_secs(1);
/// A status that is slow to write is written less often, so that it takes no more than one part in this many of the time.
const SHARE_OF_TIME: u32 = 15;
const LONGEST_WRITE_GAP: Duration = Duration::from_secs(5);

/// What is remembered of a rule from one reconcile to the next.
#[derive(Default)]
pub struct RuleState {
    /// The rule's metadata as last read or written. Without it, the next reconcile reads the rule.
    metadata: Option<ObjectMeta>,
    /// The status as it was sent, which is more than is stored if the CRD is upstream's.
    status: Arc<RuleStatus>,
    /// The digest of the stored status, which shows whether someone else has written it.
    status_digest: u64,
    /// Whether the stored history has an entry for an action that then failed, which `status` no longer has.
    has_false_entry: bool,
    status_not_before: Option<Instant>,
    /// How many writes of the status in a row have been refused for what they hold, or for want of a permission.
    status_refusals: u32,
    held_back_since: Option<Instant>,
    old_crd: OldCrd,
    right: Right,
    turns: Turns,
    /// The reason and the generation of the last Warning about `Ready=False`.
    warned: Option<(&'static str, i64)>,
    /// How many reconciles in a row have failed.
    pub failures: u32,
    pub retry_at: Option<Instant>,
}

impl RuleState {
    pub fn count_failure(&mut self) {
        (self.metadata, self.failures) = (None, self.failures.saturating_add(1));
    }

    fn remember(&mut self, stored: StoredRule) {
        if stored.status_digest() != self.status_digest {
            (self.status, self.status_digest) = (Arc::new(stored.status()), stored.status_digest());
        }
        self.metadata = Some(stored.metadata);
    }
}

pub struct Reconciler<'a> {
    pub operator: &'a Operator,
    pub rule: &'a Rule,
    pub state: &'a mut RuleState,
}

/// The step at which a reconcile has failed. The error policy treats each in its own way.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Read(Error),
    #[error(transparent)]
    WriteFinalizer(Error),
    #[error(transparent)]
    WriteStatus(Error),
}

impl Failure {
    pub fn cause(&self) -> &kube::Error {
        let (Self::Read(error) | Self::WriteFinalizer(error) | Self::WriteStatus(error)) = self;
        &error.cause
    }
}

/// When to reconcile again, if nothing triggers that sooner.
type AgainAt = Option<Instant>;

impl Reconciler<'_> {
    /// `version` is the rule's `resourceVersion` in the rule cache.
    pub async fn reconcile(mut self, version: u64) -> Result<AgainAt, Failure> {
        let timestamp = &self.operator.recorder.metrics.of(self.rule).last_reconciliation;
        timestamp.set(cluster::now().wall.timestamp().as_duration().as_secs_f64());
        let Some(metadata) = self.current_metadata(version).await? else {
            // The cache is behind the API server. Its next snapshot triggers this rule again.
            self.operator.rules.request(Instant::now());
            return Ok(None);
        };
        match self.keep_finalizer(&metadata).await.map_err(Failure::WriteFinalizer) {
            Ok(Finalizer::Removed) => Ok(None),
            Ok(Finalizer::InPlace) => {
                let again_at = self.take_timeout_action().await?;
                Ok(sooner(again_at, self.keep_status().await?))
            }
            Err(error) if error.cause().is_conflict_or_gone() => Err(error),
            // A finalizer that cannot be written must not keep the status from saying how the nodes are.
            Err(error) => match self.keep_status().await {
                Ok(_) => Err(error),
                Err(status_error) => {
                    tracing::warn!(rule = &*self.rule.name, "{error}");
                    Err(status_error)
                }
            },
        }
    }

    /// The stored rule's metadata, unless that rule is gone or has another spec by now.
    async fn current_metadata(&mut self, version: u64) -> Result<Option<ObjectMeta>, Failure> {
        let is_this_rule = |metadata: &ObjectMeta| rules::describes(metadata, self.rule);
        self.state.metadata.take_if(|known| metadata::version(known) < version || !is_this_rule(known));
        if self.state.metadata.is_none()
            && let Some(stored) = rules::get(&self.operator.client, &self.rule.name).await.map_err(Failure::Read)?
        {
            self.state.remember(stored);
        }
        Ok(self.state.metadata.clone().filter(is_this_rule))
    }

    async fn keep_finalizer(&mut self, metadata: &ObjectMeta) -> Result<Finalizer, Error> {
        let (client, rule) = (&self.operator.client, self.rule.clone());
        match (rule.terminating, rules::has_our_finalizer(metadata)) {
            (false, false) => self.state.remember(rules::set_finalizer(client, metadata, true).await?),
            (true, true)
                if self
                    .operator
                    .ask(move |fleet| fleet.overview().is_some_and(|fleet| fleet.is_done_with(&rule)))
                    .await =>
            {
                rules::set_finalizer(client, metadata, false).await?;
                tracing::info!(rule = &*self.rule.name, "the rule is deleted, and its nodes are released");
                self.state.metadata = None;
                return Ok(Finalizer::Removed);
            }
            _ => {}
        }
        Ok(Finalizer::InPlace)
    }

    async fn take_timeout_action(&mut self) -> Result<AgainAt, Failure> {
        let ask_at = self.state.right.inquire(self.operator, self.rule).await;
        let previous = self.state.status.clone();
        if self.rule.live().is_some_and(ValidSpec::condemns_on_timeout)
            && let Some((condemned, status)) = self.actions().next(&previous).await
        {
            // This write fails if the rule has changed at all, so it also shows that the rule still calls for the action.
            let (written, entry) = (self.write_status(status).await, condemned.entry().clone());
            let stored = written.inspect_err(|_| self.state.turns.try_again_first(condemned.node()))?;
            let is_taken = if stored.replacements.is_some() {
                self.actions().take(condemned).await
            } else {
                self.actions().warn(condemned.node(), "the CRD drops status.replacements. Apply the new one");
                false
            };
            if !is_taken {
                history::remove(&mut Arc::make_mut(&mut self.state.status).history, &entry);
                self.state.has_false_entry = true;
            }
        }
        Ok(sooner(ask_at, self.state.turns.wake_at(Instant::now())))
    }

    fn actions(&mut self) -> Actions<'_> {
        Actions { operator: self.operator, rule: self.rule, turns: &mut self.state.turns }
    }

    async fn keep_status(&mut self) -> Result<AgainAt, Failure> {
        if let Some(until) = self.wait_before_status().await {
            return Ok(Some(until));
        }
        let (rule, previous, limit) =
            (self.rule.clone(), self.state.status.clone(), self.operator.settings.status_node_limit);
        // There is no answer if the rule has just been edited, and that edit triggers another reconcile.
        let Some((status, ready)) =
            self.operator.ask(move |fleet| fleet.overview()?.status(&rule, &previous, limit)).await
        else {
            return Ok(None);
        };
        self.warn_unless_ready(&ready);
        let is_paused = Breaker::as_stored(status.replacements.as_ref()).pause().is_some();
        self.operator.recorder.metrics.of(self.rule).replacements_paused.set(is_paused.into());
        if self.check_for_new_crd().await? || self.state.has_false_entry || status != *self.state.status {
            self.write_status(status).await?;
        }
        Ok(self.state.old_crd.next_check())
    }

    /// Whether upstream's CRD has been replaced since it pruned the status. That is checked only now and then.
    async fn check_for_new_crd(&mut self) -> Result<bool, Failure> {
        if self.state.old_crd.next_check().is_none_or(|at| at > Instant::now()) {
            return Ok(false);
        }
        self.state.old_crd.note(true, Instant::now());
        rules::keeps_whole_status(&self.operator.client).await.map_err(Failure::Read)
    }

    /// Until when the status should wait, if it should.
    async fn wait_before_status(&mut self) -> Option<Instant> {
        let now = Instant::now();
        if self.state.status_not_before > Some(now) {
            return self.state.status_not_before;
        }
        let (rule, previous) = (self.rule.clone(), self.state.status.clone());
        let patience = self
            .operator
            .ask(move |fleet| Some(fleet.overview()?.status_patience(&rule, &previous)))
            .await
            .unwrap_or_default();
        let since = self.state.held_back_since.unwrap_or(now);
        self.state.held_back_since = Some(since).filter(|since| *since + patience > now);
        self.state.held_back_since.map(|since| since + patience)
    }

    /// Returns the status as it has been stored.
    async fn write_status(&mut self, status: RuleStatus) -> Result<RuleStatus, Failure> {
        let Some(metadata) = &self.state.metadata else { return Ok(RuleStatus::default()) };
        let began = Instant::now();
        let written = rules::set_status(&self.operator.client, metadata, &status).await;
        let mut gap = (began.elapsed() * SHARE_OF_TIME).clamp(WRITE_GAP, LONGEST_WRITE_GAP);
        // The error policy cannot slow these tries down, because a reconcile that waits out the gap counts as a success.
        if written.as_ref().is_err_and(|error| error.cause.objects_to_content() || error.cause.lacks_permission()) {
            self.state.status_refusals = self.state.status_refusals.saturating_add(1);
            gap = gap.max(backoff(self.state.status_refusals, LONGEST_RETRY, fastrand::u64(..)));
        } else {
            self.state.status_refusals = 0;
        }
        self.state.status_not_before = Some(Instant::now() + gap);
        let written = written.map_err(Failure::WriteStatus)?;
        self.operator.note_write(true);
        let stored = written.status();
        let is_pruned = stored.conditions.is_none();
        self.state.old_crd.note(is_pruned, Instant::now());
        if is_pruned {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| tracing::warn!("{}", OldCrd::WARNING));
        }
        (self.state.status, self.state.status_digest) = (Arc::new(status), written.status_digest());
        (self.state.metadata, self.state.has_false_entry) = (Some(written.metadata), false);
        Ok(stored)
    }

    fn warn_unless_ready(&mut self, ready: &Answer) {
        let trouble = (!ready.is_true).then_some((ready.reason, self.rule.generation));
        if std::mem::replace(&mut self.state.warned, trouble) != trouble && ready.calls_for_warning() {
            self.operator.recorder.warn_about(self.rule, Reason::not_ready(ready.reason), &ready.message);
        }
    }
}

enum Finalizer {
    /// The finalizer is as it should be for a rule that is still there.
    InPlace,
    Removed,
}
