//! One look at every node that a rule holds for a check: how its pod is doing, or whether it is in line for one.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    Launcher, Launches, Order, Step, Templates, cleanup,
    node_pools::{LargeTests, hides_room},
    stuck::{self, Cause, Suspect},
    tries::{self, Fate, Tries},
};
use crate::policy::{
    node::{
        Disposal, Node,
        check_result::{CheckResult, CheckState},
    },
    plan::{
        Context, Evidence,
        checks::{Case, gates, notes::has_witness, trial::LASTING},
    },
    requirements::{
        Trouble, Verdict,
        check_pod::{Attempt, name_parts},
        pod_outcome::Stage,
    },
    rule::{Check, Rule},
    text::Text,
    time::{Moment, sooner},
};

/// A pod that has not started after this long gives up its slot, if another node is waiting for one.
const GIVES_WAY_AFTER: Duration = Duration::from_secs(60);

pub(super) struct Survey<'a> {
    rule: &'a Rule,
    templates: &'a Templates,
    context: Context<'a>,
    /// What is remembered of the nodes that have not been visited yet. What is left at the end is of no more use.
    earlier: Launcher,
    kept: Launcher,
    /// By the key of the check.
    lines: BTreeMap<&'a Text, Line<'a>>,
    /// The names of the pods that have not started, and are not to.
    withdrawn: BTreeSet<Text>,
    /// This is worked out when the first node needs it.
    large_tests: Option<LargeTests<'a>>,
    launches: Launches,
}

/// Who has one of a check's `parallelism` slots, and who waits for one.
#[derive(Default)]
struct Line<'a> {
    /// The names of the next pods of all the nodes that are pausing or waiting.
    due: BTreeSet<Text>,
    /// The nodes that keep their slot between two pods.
    pausing: usize,
    /// The pods that would give way, each with what is wrong with it, if something is.
    stuck: Vec<(Text, Option<String>)>,
    /// Each node with the name of its pod, after what decides its place: how often it has tried, and since when it is held.
    waiting: Vec<((u32, Moment), &'a Node, Text)>,
}

/// The check that the node is to pass next under the rule, if it owes that one and has not failed it.
pub(super) fn next_debt<'a>(rule: &'a Rule, node: &'a Node, context: &Context<'a>) -> Option<(&'a Check, CheckResult)> {
    let mut results = Case::all(rule, node, context).filter_map(|case| Some((case.check, case.current()?.result)));
    let (check, result) = results.find(|(_, result)| result.state != CheckState::Passed)?;
    (result.state == CheckState::Owed).then(|| (check, result.into_owned()))
}

/// Whether the rule holds the node now and is not about to let go of it, and nothing but this check stands in the way.
pub(super) fn may_start(rule: &Rule, check: &Check, node: &Node, context: &Context) -> bool {
    rule.enforced_on(node, context.now.wall).is_some()
        && rule.hold_on(node).is_some()
        && node.disposal != Disposal::UnderWay
        && Evidence::of_requirements(rule, node, context).actionable() == Verdict::Met
        && next_debt(rule, node, context).is_some_and(|(next, _)| next.key == check.key)
}

impl<'a> Survey<'a> {
    pub fn new(rule: &'a Rule, templates: &'a Templates, earlier: Launcher, context: Context<'a>) -> Self {
        let (kept, lines, withdrawn, launches) = Default::default();
        Self { rule, templates, context, earlier, kept, lines, withdrawn, large_tests: None, launches }
    }

    /// `peers` are all the nodes.
    pub fn visit(&mut self, node: &'a Node, peers: impl Iterator<Item = &'a Node> + Clone) {
        let (rule, context) = (self.rule, self.context);
        if rule.terminating || rule.record_on(node).is_none() {
            return;
        }
        let Some((check, result)) = next_debt(rule, node, &context) else { return };
        let open = check.open_attempt(&result, node, context.sources).map(|(_, attempt)| attempt);
        let pod = open.map_or_else(|| check.next_pod_name(&result), |attempt| attempt.pod.name.clone());
        self.kept.tries.extend(self.earlier.tries.remove_entry(&pod));
        match open {
            Some(attempt) if cleanup::looks_after(rule, attempt, &context) => {
                self.under_way(check, node, &result, attempt, peers)
            }
            Some(_) => {}
            // Of several rules with this check, the first that can makes the pod.
            None if context
                .rules
                .iter()
                .find(|rule| may_start(rule, check, node, &context))
                .is_some_and(|first| first.uid == rule.uid) =>
            {
                if self.waits_for_its_pool(check, node, peers) {
                    self.wake(LASTING / 4);
                } else {
                    self.due(check, node, &result, pod);
                }
            }
            None => {}
        }
    }

    fn under_way(
        &mut self,
        check: &'a Check,
        node: &'a Node,
        result: &CheckResult,
        attempt @ Attempt { pod, run }: Attempt<'a>,
        peers: impl Iterator<Item = &'a Node> + Clone,
    ) {
        let (now, template) = (self.context.now, self.templates.get(&check.key));
        if let Some(Tries { fate: fate @ (Fate::Awaited | Fate::Refused(_)), .. }) = self.kept.tries.get_mut(&pod.name)
        {
            *fate = Fate::Seen;
        }
        let has_got_going = matches!(run.stage, Stage::Running { started, .. } if now.wall.since(started) >= LASTING);
        if !has_got_going {
            self.note_wasted_pods(check, node, result);
        }
        let Stage::Pending(obstacle) = &run.stage else { return };
        self.wake(LASTING / 4);
        let is_outdated =
            obstacle.is_some() && template.is_some_and(|template| Some(template.made_from) != run.made_from);
        let requirements = Evidence::of_requirements(self.rule, node, &self.context).actionable();
        if is_outdated || matches!(requirements, Verdict::Unmet | Verdict::Excused) {
            return self.withdraw(pod.name.clone(), None);
        }
        let age = now.wall.since(pod.created);
        let fault = match obstacle.as_ref().zip(template) {
            Some((obstacle, template)) => {
                let has_witness = || has_witness(check, run.template, node, peers.clone());
                match stuck::cause(obstacle, template, node, has_witness, &self.context) {
                    Cause::Waiting => None,
                    Cause::NotTheMachine(words) => (age >= LASTING).then_some(words),
                    // With a witness the pod is about to cost an attempt, and the rule is not at fault.
                    cause => {
                        (self.has_lasted(cause, node, attempt) && !has_witness()).then(|| obstacle.words.to_string())
                    }
                }
            }
            None => (age >= check.timeout.max(GIVES_WAY_AFTER)).then(|| "its pod has not started".to_owned()),
        };
        self.note_obstacle(check, node, fault.as_deref());
        if age >= GIVES_WAY_AFTER && (obstacle.is_some() || fault.is_some()) {
            self.lines.entry(&check.key).or_default().stuck.push((pod.name.clone(), fault));
        }
    }

    /// Whether the pod has been stuck in this way for long, with no work on the node to explain it.
    fn has_lasted(&mut self, cause: Cause, node: &Node, Attempt { pod, run }: Attempt) -> bool {
        let known = self.earlier.suspects.remove(&pod.name).filter(|suspect| suspect.pod_uid == run.uid);
        let (mut suspect, now) = (known.unwrap_or_else(|| Suspect::new(run.uid.clone())), self.context.now);
        if cause == Cause::CannotStart {
            suspect.note_work(false, now);
        } else if suspect.wants_a_look(now) {
            self.launches.ask_for_work.push((node.name.clone(), pod.name.clone()));
        }
        let has_lasted = suspect.has_lasted();
        if has_lasted {
            self.launches.stuck.insert((node.name.clone(), pod.name.clone()));
        }
        self.kept.suspects.insert(pod.name.clone(), suspect);
        has_lasted
    }

    fn waits_for_its_pool(&mut self, check: &Check, node: &Node, peers: impl Iterator<Item = &'a Node>) -> bool {
        let (rule, context) = (self.rule, self.context);
        self.templates.get(&check.key).is_some_and(|template| hides_room(&template.claims, node))
            && self.large_tests.get_or_insert_with(|| LargeTests::among(peers, rule, &context)).ahead_of(node).is_some()
    }

    fn due(&mut self, check: &'a Check, node: &'a Node, result: &CheckResult, pod: Text) {
        let (context, tries) = (self.context, self.kept.tries.get(&pod).cloned());
        self.note_wasted_pods(check, node, result);
        self.note_obstacle(check, node, tries.as_ref().and_then(Tries::lasting_cause));
        let gate = result.last.as_ref().and_then(|last| last.gate.as_ref());
        let has_opened = gate
            .is_some_and(|name| context.rules.by_name(name).is_none_or(|gate| !gates::is_closed(gate, node, &context)));
        let after_last_pod = if has_opened { Duration::ZERO } else { tries::pause_left(result, context.now) };
        let wait = after_last_pod.max(tries.as_ref().map(|tries| tries.pause_left(context.now)).unwrap_or_default());
        let line = self.lines.entry(&check.key).or_default();
        line.due.insert(pod.clone());
        if wait.is_zero() {
            // A pod that the watch has yet to show may be running, so its node is the first to get a slot.
            let held_since = self.rule.record_on(node).map(|record| node.held_since(record)).unwrap_or_default();
            let place = match tries {
                Some(Tries { fate: Fate::Awaited, .. }) => Default::default(),
                tries => (result.wasted.saturating_add(tries.map_or(0, |tries| tries.count)), held_since),
            };
            line.waiting.push((place, node, pod));
        } else {
            // A node keeps its slot through the pause, which bounds how fast pods are made that come to nothing.
            line.pausing += usize::from(tries.is_some() || (result.wasted > 0 && gate.is_none()));
            self.wake(wait);
        }
    }

    /// One pod that comes to nothing can be bad luck, and one that another rule's hold explains is no fault of this rule.
    fn note_wasted_pods(&mut self, check: &Check, node: &Node, result: &CheckResult) {
        if let Some(last) = result.last.as_ref().filter(|last| result.wasted > 1 && last.gate.is_none()) {
            self.note_obstacle(check, node, Some(&format!("its pod {}", last.describe())));
        }
    }

    /// No pod can run on a node that is not Ready, and that says nothing about the rule.
    fn note_obstacle(&mut self, check: &Check, node: &Node, cause: Option<&str>) {
        if let Some(cause) = cause
            && node.is_ready()
            && self.launches.obstacle.is_none()
        {
            self.launches.obstacle = Some(Trouble::words_for_node(&check.title, &node.name, cause));
        }
    }

    fn withdraw(&mut self, pod: Text, fault: Option<String>) {
        if let Some(tries) = self.kept.tries.get_mut(&pod) {
            tries.fate = Fate::Withdrawn(fault);
        }
        self.withdrawn.insert(pod);
    }

    fn wake(&mut self, wait: Duration) {
        self.launches.wake_in = sooner(self.launches.wake_in, Some(wait));
    }

    /// The pods that have been made, and that the watch has yet to show. Each has a slot, whatever has become of its node.
    fn keep_unseen_pods(&mut self) -> BTreeSet<Text> {
        let context = self.context;
        let all = self.kept.tries.iter().chain(&self.earlier.tries);
        let mut unseen =
            BTreeSet::from_iter(all.filter(|(_, tries)| tries.is_awaited(context.now)).map(|(pod, _)| pod.clone()));
        for (_, pod) in context.sources.check_pods().flat_map(|(.., pods)| pods.iter()) {
            unseen.remove(&pod.name);
        }
        self.kept.tries.extend(self.earlier.tries.extract_if(|pod, _| unseen.contains(pod)));
        unseen
    }

    /// Gives each free slot to the next node in line. Returns what to remember, what to do, and which pods to withdraw.
    pub fn finish(mut self) -> (Launcher, Launches, BTreeSet<Text>) {
        let (rule, templates, context) = (self.rule, self.templates, self.context);
        let unseen = self.keep_unseen_pods();
        for check in rule.checks().iter().filter(|check| templates.contains_key(&check.key)) {
            let Line { due, pausing, stuck, mut waiting } = self.lines.remove(&check.key).unwrap_or_default();
            // A pod that is no longer needed has its slot until it has been deleted.
            let is_active = |attempt: &Attempt| {
                matches!(attempt.run.stage, Stage::Pending(_) | Stage::Running { .. })
                    && !attempt.has_outstayed(context.now.wall)
                    && check.has_made(*attempt)
            };
            let active = cleanup::pods_of(rule, &context).map(|(.., attempt)| attempt).filter(is_active).count();
            let is_its = |pod: &&Text| name_parts(pod).is_some_and(|(name, ..)| name == &*check.name);
            let unseen = unseen.difference(&due).filter(is_its).count();
            let free = check.parallelism.saturating_sub(pausing + active + unseen);
            for (pod, fault) in stuck.into_iter().take(waiting.len().saturating_sub(free)) {
                self.withdraw(pod, fault);
            }
            waiting.sort_by_key(|(place, ..)| *place);
            self.launches.orders.extend(waiting.into_iter().take(free).map(|(_, node, pod)| Order {
                node_name: node.name.clone(),
                node: Some(node.clone()),
                namespace: check.namespace.clone(),
                pod,
                step: Step::Make(check.key.clone()),
            }));
        }
        (self.kept, self.launches, self.withdrawn)
    }
}
