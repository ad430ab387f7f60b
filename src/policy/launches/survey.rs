//! One look at every node that a rule's checks are for: which pods it needs, and whether it is in line for a new one.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::{Deed, Order, Stock, tries::Tries};
use crate::policy::{
    node::{Id, Node},
    plan::{Context, checks::is_newcomer},
    requirements::{
        Verdict,
        check::{Attempt, BETWEEN_ATTEMPTS, Check, Progress},
        pod_status::Stage,
    },
    rule::{Rule, ValidSpec},
    text::{Text, counted},
    time::{Moment, sooner},
};

/// A pod that has been stuck for this long makes its rule `Ready=False`.
const LASTING: Duration = Duration::from_secs(20);
/// After this long it also gives up its slot, if another node is waiting for one.
const GIVES_WAY_AFTER: Duration = Duration::from_secs(60);

pub(super) struct Survey<'a> {
    rule: &'a Rule,
    stock: &'a Stock,
    context: Context<'a>,
    /// The tries of nodes that have not been visited yet. Those that are left at the end are of no more use.
    earlier_tries: BTreeMap<String, Tries>,
    /// By the name of the check.
    lines: BTreeMap<&'a Text, Line<'a>>,
    pub tries: BTreeMap<String, Tries>,
    /// The names of the pods that are still needed, and of those that have failed but do not count.
    pub needed: BTreeSet<Text>,
    pub void: BTreeSet<Text>,
    pub orders: Vec<Order>,
    pub obstacle: Option<String>,
    pub wake_in: Option<Duration>,
    /// Each with the UID of the last pod.
    pub failures: Vec<(Id, (Node, String))>,
}

/// Who has one of a check's `parallelism` slots, and who waits for one.
#[derive(Default)]
struct Line<'a> {
    /// The nodes that keep their slot between two pods.
    pausing: usize,
    /// The pods that would give way.
    stuck: Vec<Text>,
    /// Each node with the name of its pod, after what decides its place: how often it has tried, and since when it is held.
    waiting: Vec<((u32, Moment), &'a Node, Text)>,
}

/// What the requirements that are no checks say.
#[derive(Clone, Copy, PartialEq)]
enum Others {
    Met,
    NotKnown,
    /// The time is when the first of them stopped being met, if it has one.
    Unmet(Option<Moment>),
}

impl<'a> Survey<'a> {
    pub fn new(rule: &'a Rule, stock: &'a Stock, earlier_tries: BTreeMap<String, Tries>, context: Context<'a>) -> Self {
        let (lines, tries, needed, void, orders, obstacle, wake_in, failures) = Default::default();
        Self { rule, stock, context, earlier_tries, lines, tries, needed, void, orders, obstacle, wake_in, failures }
    }

    pub fn visit(&mut self, node: &'a Node) {
        let (rule, now) = (self.rule, self.context.now.wall);
        let Some(spec) = rule.valid() else { return };
        if rule.terminating || rule.record_on(node).is_none() || !is_newcomer((rule, spec), node, &self.context) {
            return;
        }
        let others = self.others(spec, node);
        for check in spec.checks.iter().filter(|check| node.pass(&rule.uid, &check.id).is_none()) {
            let Some(pods) = self.stock.pods.get(&check.namespace) else { return };
            let attempts = check.attempts_on(&rule.uid, node, pods);
            self.needed.extend(attempts.iter().map(|attempt| attempt.pod.name.clone()));
            let prefix = check.pod_prefix(&rule.uid, node);
            let tries = self.earlier_tries.remove(&prefix);
            let tries = match (check.progress(&rule.uid, node, pods, now), others) {
                (Progress::Passed(_), _) => continue,
                (progress, Others::Unmet(since)) if !matches!(progress, Progress::Failed(last) if self.stands(last, since)) =>
                {
                    self.call_off(&attempts, since);
                    // The pause stays, so that a requirement that flaps makes no storm of pods.
                    tries.map(|tries| Tries { count: 0, cause: None, ..tries })
                }
                (Progress::Failed(last), _) => {
                    self.note_failure(check, node, last, attempts.len());
                    None
                }
                (Progress::UnderWay(attempt), _) => self.under_way(check, node, attempt, tries),
                (Progress::Due { pod, wait }, _) => {
                    let tries = tries.filter(|tries| tries.pod == pod);
                    let may_start = others == Others::Met && self.gates(spec, node);
                    self.due(check, node, may_start.then_some((pod, wait)), tries)
                }
            };
            self.tries.extend(tries.map(|tries| (prefix, tries)));
            return;
        }
    }

    fn others(&self, spec: &'a ValidSpec, node: &'a Node) -> Others {
        let findings =
            self.context.findings(self.rule, node).take(spec.requirements.len().saturating_sub(spec.checks.len()));
        let unmet = Vec::from_iter(findings.map(|(_, finding)| finding).filter(|finding| !finding.is_met()));
        let failing = unmet.iter().filter(|finding| matches!(finding.verdict, Verdict::Unmet | Verdict::Excused));
        if !self.context.is_current(spec) {
            Others::NotKnown
        } else if unmet.is_empty() {
            Others::Met
        } else if failing.clone().next().is_some() {
            Others::Unmet(failing.filter_map(|finding| finding.transition).min())
        } else {
            Others::NotKnown
        }
    }

    /// Whether the rule holds the node now, and is not about to let go of it.
    fn gates(&self, spec: &ValidSpec, node: &Node) -> bool {
        spec.is_enforced()
            && spec.bypassed_for(self.context.now.wall).is_none()
            && spec.selector.matches(node)
            && !node.is_exempt_from(&self.rule.name)
            && self.rule.hold_on(node).is_some()
    }

    /// Whether the attempt had failed well before another requirement did. A driver that dies takes the check down with it,
    /// and the check is often the first to show that.
    fn stands(&self, attempt: Attempt, unmet_since: Option<Moment>) -> bool {
        let now = self.context.now.wall;
        attempt.failure(now).is_some_and(|(failed_at, _)| match unmet_since {
            Some(since) => failed_at.plus(BETWEEN_ATTEMPTS) <= since,
            None => attempt.left_since_failure(BETWEEN_ATTEMPTS, now).is_zero(),
        })
    }

    fn call_off(&mut self, attempts: &[Attempt], unmet_since: Option<Moment>) {
        for attempt in attempts {
            if !self.stands(*attempt, unmet_since) {
                self.needed.remove(&attempt.pod.name);
                self.void.insert(attempt.pod.name.clone());
            }
        }
    }

    fn note_failure(&mut self, check: &Check, node: &Node, last: Attempt, attempts: usize) {
        let Some((_, exit)) = last.failure(self.context.now.wall) else { return };
        let note = format!(
            "The node has failed check '{}' of rule '{}' in {}. Pod {}/{} {}",
            check.id,
            self.rule.name,
            counted(attempts, "attempt"),
            check.namespace,
            last.pod.name,
            check.describe(exit)
        );
        self.failures.push((last.run.uid.clone(), (node.clone(), note)));
    }

    fn under_way(&mut self, check: &'a Check, node: &Node, attempt: Attempt, tries: Option<Tries>) -> Option<Tries> {
        let (now, name) = (self.context.now, &attempt.pod.name);
        let mut tries = tries.filter(|tries| tries.pod == *name);
        let age = now.wall.since(attempt.pod.created);
        let is_forgotten = attempt.run.stage == Stage::Pending(None) && age >= check.timeout.max(GIVES_WAY_AFTER);
        let obstacle = attempt.obstacle().or(is_forgotten.then_some("its pod has not started"));
        if let Some(tries) = &mut tries {
            let is_running = matches!(attempt.run.stage, Stage::Running { .. });
            tries.cause = if is_running { None } else { obstacle.map(str::to_owned).or(tries.cause.take()) };
        }
        let is_pending = matches!(attempt.run.stage, Stage::Pending(_));
        let lasting = if is_pending && age >= LASTING { obstacle } else { None };
        self.note_obstacle(check, node, lasting.or(tries.as_ref().and_then(Tries::lasting_cause)));

        let pause_left = tries.as_ref().map(|tries| tries.pause_left(now)).unwrap_or_default();
        let is_outdated = self.stock.digests.get(&check.id).is_some_and(|digest| *digest != attempt.run.made_from);
        let line = self.lines.entry(&check.id).or_default();
        line.pausing += usize::from(matches!(attempt.run.stage, Stage::Aborted(_)));
        match attempt.run.stage {
            // The pod stays until the next is due, so that people can see what became of it.
            Stage::Aborted(_) if pause_left.is_zero() => drop(self.needed.remove(name)),
            Stage::Aborted(_) => self.wake(pause_left),
            Stage::Pending(Some(_)) if is_outdated => drop(self.needed.remove(name)),
            Stage::Pending(_) => {
                if obstacle.is_some() && age >= GIVES_WAY_AFTER {
                    line.stuck.push(name.clone());
                }
                self.wake(LASTING / 4);
            }
            _ => self.wake_in = sooner(self.wake_in, attempt.overdue_in(now.wall)),
        }
        tries
    }

    /// `next` has the name of the next pod and the wait for it, unless no pod may start on the node now.
    fn due(
        &mut self,
        check: &'a Check,
        node: &'a Node,
        next: Option<(Text, Duration)>,
        tries: Option<Tries>,
    ) -> Option<Tries> {
        let Some((pod, wait)) = next else { return tries };
        let tries = tries.map(|tries| {
            let vanished = (tries.count > 0).then(|| "its pod was deleted before it ended".to_owned());
            Tries { cause: tries.cause.or(vanished), ..tries }
        });
        self.note_obstacle(check, node, tries.as_ref().and_then(Tries::lasting_cause));
        let pause_left = tries.as_ref().map(|tries| tries.pause_left(self.context.now)).unwrap_or_default();
        let line = self.lines.entry(&check.id).or_default();
        // A node keeps its slot through the pause, which bounds how fast pods are made that come to nothing.
        line.pausing += usize::from(!pause_left.is_zero());
        if pause_left.max(wait).is_zero() {
            let held_since = self.rule.record_on(node).map(|record| node.held_since(record)).unwrap_or_default();
            line.waiting.push(((tries.as_ref().map_or(0, |tries| tries.count), held_since), node, pod));
        } else {
            self.wake(pause_left.max(wait));
        }
        tries
    }

    /// No pod can run on a node that is not Ready, and that says nothing about the rule.
    fn note_obstacle(&mut self, check: &Check, node: &Node, cause: Option<&str>) {
        if let Some(cause) = cause
            && node.is_ready()
            && self.obstacle.is_none()
        {
            self.obstacle = Some(format!("check/{} cannot run on {}: {cause}", check.id, node.name));
        }
    }

    fn wake(&mut self, wait: Duration) {
        self.wake_in = sooner(self.wake_in, Some(wait));
    }

    /// Gives each free slot to the next node in line. This comes after all the visits.
    pub fn fill_slots(&mut self) {
        let checks = self.rule.valid().into_iter().flat_map(|spec| &spec.checks);
        for check in checks.filter(|check| self.stock.digests.contains_key(&check.id)) {
            let Line { pausing, stuck, mut waiting } = self.lines.remove(&check.id).unwrap_or_default();
            // A pod that is no longer needed has its slot until it has been deleted.
            let is_active = |(_, (_, attempt)): &(_, (_, Attempt))| {
                matches!(attempt.run.stage, Stage::Pending(_) | Stage::Running { .. })
                    && attempt.failure(self.context.now.wall).is_none()
                    && Check::id_in(&attempt.pod.name).as_ref() == Some(&check.id)
            };
            let free = check.parallelism.saturating_sub(pausing + self.stock.attempts().filter(is_active).count());
            for pod in stuck.iter().take(waiting.len().saturating_sub(free)) {
                self.needed.remove(pod);
            }
            waiting.sort_by_key(|(place, ..)| *place);
            self.orders.extend(waiting.into_iter().take(free).map(|(_, node, pod)| Order {
                node_name: node.name.clone(),
                node: Some(node.clone()),
                namespace: check.namespace.clone(),
                pod,
                deed: Deed::Make(Arc::clone(check)),
            }));
        }
    }
}
