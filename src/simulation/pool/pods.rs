//! The pods of checks: what kubelets do with them, and how they look to the product.

use std::collections::BTreeMap;

use super::Success;
use crate::{
    api::PodState,
    policy::{
        digest::Digest,
        node::check_result::Ending,
        requirements::{
            check_pod::Run,
            pod_outcome::{Outcome, OutcomeKind, Stage},
            pods::{Pod, PodUpdate},
        },
    },
    simulation::{
        model::{CheckPod, Flaw, Node, Phase, SECOND, Time},
        translate::moment,
        world::{CALM, World},
    },
};

/// The check's timeout, and what the controller allows for clocks.
pub const OVERDUE_AFTER: Time = 20 * SECOND;

pub fn template_digest(template: u32) -> Digest {
    Digest::of(&template.to_string())
}

impl World {
    pub(super) fn run_kubelets(&mut self) {
        self.after(SECOND..3 * SECOND, Self::run_kubelets);
        for (name, pod) in self.store.reports.check_pods.clone() {
            let Some(node) = self.store.nodes.get(pod.node).filter(|node| node.uid == pod.node_uid).cloned() else {
                continue;
            };
            let has_rebooted = node.last_reboot.as_ref().is_some_and(|reboot| reboot.at > pod.since);
            // A sound machine ends its test well within the timeout.
            if !self.takes_writes() || node.is_dead || (self.now < pod.since + 5 * SECOND && self.chance(2)) {
                continue;
            }
            let is_faulty = node.is_faulty || (self.gives_machines_up() && pod.template % 2 == 1);
            let flaw = self.store.machines.get(&node.uid).and_then(|machine| machine.flaw);
            let phase = match pod.phase {
                Phase::Running if flaw == Some(Flaw::CannotTest) => Phase::Evicted,
                Phase::Pending if is_faulty && self.chance(4) => Phase::Refused,
                Phase::Pending => Phase::Running,
                Phase::Running if has_rebooted || (self.now < CALM && self.chance(8)) => Phase::Evicted,
                Phase::Running if is_faulty && self.chance(4) => Phase::Hanging,
                Phase::Running if is_faulty || !node.condition.is_good => Phase::Failed,
                Phase::Running => Phase::Succeeded,
                Phase::Succeeded | Phase::Failed | Phase::Hanging | Phase::Refused | Phase::Evicted => continue,
            };
            self.tell(format_args!("pod {name} on {} is {phase:?}", node.uid));
            if phase == Phase::Succeeded {
                let success =
                    Success { node_uid: node.uid.clone(), machine: node.machine, boot: node.boot, began: pod.created };
                self.pool().successes.push(success);
            } else if matches!(phase, Phase::Failed | Phase::Hanging | Phase::Refused) {
                self.pool().have_failed.insert(node.uid.clone());
            }
            let since = if phase == Phase::Hanging { pod.since } else { self.now };
            self.store.reports.check_pods.insert(name, CheckPod { phase, since, ..pod });
            self.notify_sources();
        }
    }

    /// This comes before each change of a node, with the node as it is about to be.
    pub fn note_interruption(&mut self, node: &Node) {
        let has_pod = self.store.reports.check_pods.values().any(|pod| pod.node_uid == node.uid);
        let has_rebooted = self.store.nodes.get(node.name).is_some_and(|before| before.boot != node.boot);
        if has_pod && (has_rebooted || !node.condition.is_good) {
            self.pool().were_interrupted.insert(node.uid.clone());
        }
    }
}

/// The watch events that lead from one set of pods to the other.
pub fn pod_news<'a>(
    before: &'a BTreeMap<String, CheckPod>,
    after: &'a BTreeMap<String, CheckPod>,
    now: Time,
) -> impl Iterator<Item = PodUpdate> + use<'a> {
    let gone = before.iter().filter(|(name, _)| !after.contains_key(*name)).map(|(name, pod)| (name, pod, true));
    let changed =
        after.iter().filter(|(name, pod)| before.get(*name) != Some(pod)).map(|(name, pod)| (name, pod, false));
    gone.chain(changed).map(move |(name, pod, is_gone)| {
        let (created, since) = (moment(pod.created), moment(pod.since));
        let outcome = |kind, exit_code, time| Outcome {
            kind,
            started: created,
            ending: Ending { exit_code, ..Ending::by("ended", time) },
        };
        let stage = match pod.phase {
            Phase::Pending => Stage::Pending(None),
            Phase::Running | Phase::Hanging => {
                let if_overdue = Some(outcome(OutcomeKind::Failed, None, moment(pod.since + OVERDUE_AFTER)));
                Stage::Running { started: since, if_overdue }
            }
            Phase::Succeeded => Stage::Ended(outcome(OutcomeKind::Passed, Some(0), since)),
            Phase::Failed => Stage::Ended(outcome(OutcomeKind::Failed, Some(1), since)),
            Phase::Refused => Stage::Ended(outcome(OutcomeKind::PerhapsTheMachine, None, since)),
            Phase::Evicted => Stage::Ended(outcome(OutcomeKind::NotTheMachine, None, since)),
        };
        let run = Run {
            uid: pod.uid.as_str().into(),
            node_uid: pod.node_uid.as_str().into(),
            rule_uid: Some(pod.rule_uid.as_str().into()),
            check_key: Some(pod.check_key.as_str().into()),
            template: Some(template_digest(pod.template)),
            made_from: Some(template_digest(pod.template)),
            hides_room: false,
            is_scheduled: true,
            is_alive: !matches!(stage, Stage::Ended(_)),
            stage,
        };
        let made = Pod {
            name: name.as_str().into(),
            state: (pod.phase == Phase::Succeeded).then_some(PodState::Succeeded),
            transition: since,
            created,
            since: created,
            run: Some(run.into()),
        };
        PodUpdate { node: pod.node.into(), name: made.name.clone(), pod: (!is_gone).then_some(made), seen: moment(now) }
    })
}
