//! Whether our taints are why a pod is Pending, and the sentences that say so.

use serde::Serialize;

use super::obstacles::Obstacles;
use crate::policy::text::counted;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub enum Verdict {
    /// The pod would be scheduled if our taints went.
    Cause,
    NotTheOnlyCause,
    #[default]
    NotTheCause,
    CannotTell,
}

impl Verdict {
    /// `was_refused` says whether the scheduler has tried the pod and found no node for it.
    pub fn of(obstacles: &Obstacles, not_judged: &[String], was_refused: bool) -> Self {
        let Obstacles { allowed_nodes, kept_off_nodes, otherwise_tainted_nodes, open_nodes, untainted_nodes, .. } =
            *obstacles;
        let with_only_our_taints = allowed_nodes - untainted_nodes - otherwise_tainted_nodes;
        if obstacles.gated_nodes.is_empty() {
            let are_irrelevant =
                kept_off_nodes == 0 || open_nodes > 0 || (untainted_nodes > 0 && with_only_our_taints == 0);
            if are_irrelevant { Self::NotTheCause } else { Self::NotTheOnlyCause }
        } else if !not_judged.is_empty() || (open_nodes > 0 && was_refused) {
            // Whatever keeps the pod off a node that seems open could keep it off a held one too.
            Self::CannotTell
        } else if open_nodes > 0 {
            Self::NotTheCause
        } else {
            Self::Cause
        }
    }

    pub fn headline(self) -> &'static str {
        match self {
            Self::Cause => "Readiness taints keep the pod Pending.",
            Self::NotTheOnlyCause => "Readiness taints are not the only cause.",
            Self::NotTheCause => "Readiness taints are not the cause.",
            Self::CannotTell => "The plugin cannot tell whether the pod would be scheduled without readiness taints.",
        }
    }

    /// The sentences that follow the headline.
    pub fn grounds(self, obstacles: &Obstacles, not_judged: &[String], nodes: usize) -> String {
        let Obstacles { allowed_nodes, kept_off_nodes, open_nodes, untainted_nodes, .. } = *obstacles;
        let allowed = format!("The pod's selector and affinity allow {allowed_nodes} of {}", counted(nodes, "node"));
        if kept_off_nodes == 0 {
            return format!("{allowed}, and none has a readiness taint that it does not tolerate.");
        }
        let gated = obstacles.gated_nodes.len();
        let sentences = [
            Some(format!("{allowed}, and readiness taints keep it off {kept_off_nodes} of those.")),
            (gated == 0).then(|| "Each of these also has something else in its way.".to_owned()),
            (open_nodes == 0 && untainted_nodes > 0).then(|| {
                format!(
                    "No taint keeps it off {}, but a cordon or a lack of room does.",
                    counted(untainted_nodes, "node")
                )
            }),
            (open_nodes > 0)
                .then(|| format!("No taint, cordon or lack of room keeps it off {}.", counted(open_nodes, "node"))),
            (gated > 0 && gated < allowed_nodes && open_nodes == 0)
                .then(|| format!("It would have room on {} if the taints went.", counted(gated, "held node"))),
            (self == Self::CannotTell).then(|| match not_judged {
                [] => "The scheduler has refused the pod all the same, or has yet to try it again.".to_owned(),
                _ => format!("The plugin does not judge {}.", not_judged.join(", or ")),
            }),
        ];
        Vec::from_iter(sentences.into_iter().flatten()).join(" ")
    }
}
