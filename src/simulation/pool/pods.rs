//! The pods of checks: what kubelets do with them, and how they look to the product.

use std::collections::BTreeMap;

use crate::{
    api::PodState,
    policy::requirements::{
        pod_status::{Exit, Span, Stage},
        pods::{Pod, PodUpdate, Run},
    },
    simulation::{
        model::{CheckPod, Phase, SECOND, Time},
        translate::moment,
        world::{CALM, World},
    },
};

impl World {
    pub(super) fn run_kubelets(&mut self) {
        self.after(SECOND..3 * SECOND, Self::run_kubelets);
        self.note_who_passes();
        for (name, pod) in self.store.reports.check_pods.clone() {
            let node = self.store.nodes.get(pod.node).filter(|node| node.uid == pod.node_uid).cloned();
            let Some(node) = node.filter(|_| self.takes_writes() && self.chance(2)) else { continue };
            let has_rebooted = node.last_reboot.as_ref().is_some_and(|reboot| reboot.at > pod.since);
            let phase = match pod.phase {
                Phase::Pending => Phase::Running,
                Phase::Running if has_rebooted || (self.now < CALM && self.chance(8)) => Phase::Evicted,
                Phase::Running if node.is_faulty || !node.condition.is_good => Phase::Failed,
                Phase::Running => Phase::Succeeded,
                Phase::Succeeded | Phase::Failed | Phase::Evicted => continue,
            };
            self.tell(format_args!("pod {name} on {} is {phase:?}", node.uid));
            if phase == Phase::Succeeded {
                self.pool().successes.insert((node.uid.clone(), node.boot));
            } else if phase == Phase::Failed {
                self.pool().have_failed.insert(node.uid.clone());
            }
            self.store.reports.check_pods.insert(name, CheckPod { phase, since: self.now, ..pod });
            self.notify_sources();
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
        let span = Span { started: moment(pod.created), ended: moment(pod.since) };
        let stage = match pod.phase {
            Phase::Pending => Stage::Pending(None),
            Phase::Running => Stage::Running { started: span.ended, overdue_at: None },
            Phase::Succeeded => Stage::Succeeded(span),
            Phase::Failed => Stage::Failed(span, Exit::Code { code: 1, message: String::new() }),
            Phase::Evicted => Stage::Aborted("Evicted".to_owned()),
        };
        let (uid, node_uid) = (pod.uid.as_str().into(), pod.node_uid.as_str().into());
        let made = Pod {
            name: name.as_str().into(),
            state: (pod.phase == Phase::Succeeded).then_some(PodState::Succeeded),
            transition: span.ended,
            created: span.started,
            since: span.started,
            run: Some(Run { uid, node_uid, is_scheduled: true, made_from: "t".into(), stage }.into()),
        };
        PodUpdate { node: pod.node.into(), name: made.name.clone(), pod: (!is_gone).then_some(made), seen: moment(now) }
    })
}
