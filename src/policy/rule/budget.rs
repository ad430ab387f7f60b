//! The disruption budget, which limits how many nodes in service a rule holds at once. All its arithmetic is here.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::{api::syntax, policy::text::Text};

/// The value of the label in `disruptionBudgetPer`. It is `None` without that field, and for a node without that label.
pub type Group = Option<Text>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Budget {
    Count(usize),
    Percent(usize),
}

impl Budget {
    pub(super) fn parse(budget: &IntOrString) -> Option<Self> {
        match budget {
            IntOrString::Int(count) => usize::try_from(*count).ok().map(Self::Count),
            IntOrString::String(text) => syntax::parse_percentage(text).map(Self::Percent),
        }
    }

    pub fn limit(self, matched: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (matched * percent).div_ceil(100),
        }
    }

    pub fn gates_new_nodes_only(self) -> bool {
        matches!(self, Self::Count(0) | Self::Percent(0))
    }
}

/// What one node has to do with a rule's budget. A node goes through these from the top down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Claim {
    /// Only the budget keeps the rule from tainting the node.
    Waiting,
    /// A place is set aside before the taint is written, so that concurrent writes cannot overspend.
    Reserved,
    /// The rule holds the node, and the hold began while the node was in service.
    Spent,
    /// The place is taken, and a write that is expected to free it is due.
    Returning,
}

/// How many nodes make each [`Claim`] on one budget.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub limit: usize,
    /// How many nodes the rule selects in the group.
    pub matched: usize,
    pub waiting: usize,
    pub reserved: usize,
    pub spent: usize,
    pub returning: usize,
}

impl Usage {
    pub fn claiming(&mut self, claim: Claim) -> &mut usize {
        match claim {
            Claim::Waiting => &mut self.waiting,
            Claim::Reserved => &mut self.reserved,
            Claim::Spent => &mut self.spent,
            Claim::Returning => &mut self.returning,
        }
    }

    fn taken(&self) -> usize {
        self.reserved + self.spent + self.returning
    }

    pub fn is_full(&self) -> bool {
        self.taken() >= self.limit
    }

    /// How many of the waiting nodes may have a place now.
    pub fn places_to_give(&self) -> usize {
        self.limit.saturating_sub(self.taken()).min(self.waiting)
    }

    /// How many reserved places must be taken back, because the limit has shrunk since they were given.
    pub fn places_to_take_back(&self) -> usize {
        self.taken().saturating_sub(self.limit).min(self.reserved)
    }

    /// How many more nodes will be held once all writes are done.
    pub fn about_to_be_held(&self) -> usize {
        (self.waiting + self.reserved).min(self.limit.saturating_sub(self.spent))
    }

    /// How many failing nodes will be left untainted. A node that is on its way to a hold never shows as deferred.
    pub fn deferred(&self) -> usize {
        self.waiting + self.reserved - self.about_to_be_held()
    }
}
