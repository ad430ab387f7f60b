//! The disruption budget, which limits how many nodes in service a rule holds at once. All its arithmetic is here.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::{
    api::{RuleSpec, TaintEffect, syntax},
    policy::text::Text,
};

/// The value of the label in `disruptionBudgetPer`. It is `None` without that field, and for a node without that label.
pub type Group = Option<Text>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Budget {
    Count(usize),
    Percent(usize),
    /// What an omitted `disruptionBudget` means.
    Default {
        percent: usize,
        at_least: usize,
    },
}

impl Budget {
    /// This is `None` for 100%, which is no limit, so that no place has to be reserved for it.
    pub(super) fn of(spec: &RuleSpec) -> Option<Self> {
        match &spec.disruption_budget {
            Some(IntOrString::Int(count)) => usize::try_from(*count).ok().map(Self::Count),
            Some(IntOrString::String(text)) => {
                syntax::parse_percentage(text).filter(|percent| *percent < 100).map(Self::Percent)
            }
            None if spec.taint.effect == TaintEffect::NoExecute => Some(Self::Default { percent: 10, at_least: 1 }),
            None => Some(Self::Default { percent: 50, at_least: 10 }),
        }
    }

    pub fn limit(self, matched: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (matched * percent).div_ceil(100),
            Self::Default { percent, at_least } => Self::Percent(percent).limit(matched).max(at_least),
        }
    }

    pub fn gates_new_nodes_only(self) -> bool {
        matches!(self, Self::Count(0) | Self::Percent(0))
    }
}

/// What one node has to do with a rule's budget. A node goes through these from the top down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Claim {
    /// Only the budget keeps the rule from holding the node.
    Waiting,
    /// A place is set aside before the taint is written, so that concurrent writes cannot overspend.
    Reserved,
    /// The rule holds the node, and the hold began while the node was in service.
    Spent,
    /// The place is taken, and a write that is expected to free it is due.
    Returning,
}

/// How many nodes make each [`Claim`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Claims {
    pub waiting: usize,
    pub reserved: usize,
    pub spent: usize,
    pub returning: usize,
}

/// The claims on one budget.
///
/// A dead node takes no pods anyway, so it must never keep a live node from being held. Live nodes therefore share the
/// whole budget among themselves, and dead nodes share what the live ones leave.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub limit: usize,
    /// How many nodes the rule selects in the group.
    pub matched: usize,
    pub live: Claims,
    pub dead: Claims,
}

/// A number of places for live nodes, and one for dead nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Shares {
    pub live: usize,
    pub dead: usize,
}

impl Shares {
    /// Each of the two numbers, with whether it is for dead nodes. A number that is zero is left out.
    pub fn each(self) -> impl Iterator<Item = (usize, bool)> {
        [(self.live, false), (self.dead, true)].into_iter().filter(|(places, _)| *places > 0)
    }

    pub fn total(self) -> usize {
        self.live + self.dead
    }
}

impl Claims {
    fn taken(&self) -> usize {
        self.reserved + self.spent + self.returning
    }

    fn wanting(&self) -> usize {
        self.waiting + self.reserved
    }
}

impl Usage {
    pub fn claiming(&mut self, claim: Claim, is_dead: bool) -> &mut usize {
        let claims = if is_dead { &mut self.dead } else { &mut self.live };
        match claim {
            Claim::Waiting => &mut claims.waiting,
            Claim::Reserved => &mut claims.reserved,
            Claim::Spent => &mut claims.spent,
            Claim::Returning => &mut claims.returning,
        }
    }

    pub fn is_full(&self) -> bool {
        self.live.taken() + self.dead.taken() >= self.limit
    }

    pub fn has_waiting_nodes(&self) -> bool {
        self.live.waiting + self.dead.waiting > 0
    }

    /// How many of the waiting nodes may have a place now.
    pub fn places_to_give(&self) -> Shares {
        let free = self.limit.saturating_sub(self.live.taken());
        let live = free.min(self.live.waiting);
        Shares { live, dead: (free - live).saturating_sub(self.dead.taken()).min(self.dead.waiting) }
    }

    /// How many reserved places must be taken back, because the room has shrunk since they were given.
    pub fn places_to_take_back(&self) -> Shares {
        let over = |taken: usize| taken.saturating_sub(self.limit);
        Shares {
            live: over(self.live.taken()).min(self.live.reserved),
            dead: over(self.live.taken() + self.dead.taken()).min(self.dead.reserved),
        }
    }

    /// How many more nodes will be held once all writes are done.
    pub fn about_to_be_held(&self) -> Shares {
        let free = self.limit.saturating_sub(self.live.spent);
        let live = free.min(self.live.wanting());
        Shares { live, dead: (free - live).saturating_sub(self.dead.spent).min(self.dead.wanting()) }
    }

    /// How many failing nodes will be left untainted. A node that is on its way to a hold never shows as deferred.
    pub fn deferred(&self) -> usize {
        self.live.wanting() + self.dead.wanting() - self.about_to_be_held().total()
    }
}
