//! The sources that the leader follows, and for how long one that has failed is still relied on.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{Effect, timers::Later};
use crate::policy::{
    requirements::{
        pods::Pod,
        sources::{Affected, SourceId, SourceUpdate, Sources},
    },
    rule::{Rule, RuleSet},
};

/// What was last known of a source stands for this long after the source has failed.
const GRACE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Followed {
    pub sources: Sources,
    grace_ends: BTreeMap<SourceId, Later>,
}

impl Followed {
    pub fn follow_for(&mut self, rules: &RuleSet) -> Effect {
        let mut needed = rules.sources();
        // The pods of a check that has been taken out of its rule must still be seen, so that they can be deleted.
        let is_a_rules = |pod: &Pod| pod.run.as_ref().and_then(|run| rules.by_uid(run.rule_uid.as_ref()?)).is_some();
        let in_use = self.sources.check_pods().filter(|(.., pods)| pods.iter().any(|(_, pod)| is_a_rules(pod)));
        needed.extend(in_use.map(|(source, ..)| source.clone()));
        self.sources.checks.keep_only(|uid| rules.by_uid(uid).is_some(), |key| rules.may_have_check(key));
        self.sources.keep_only(&needed);
        self.sources.keep_inquiries(|uid, topic| {
            rules.by_uid(uid).and_then(Rule::valid).is_some_and(|spec| spec.topics().any(|own| own == topic))
        });
        self.grace_ends.retain(|source, _| needed.contains(source));
        Effect::FollowSources(needed)
    }

    pub fn apply(&mut self, update: SourceUpdate, now: Instant) -> Affected {
        let (source, affected) = (update.source.clone(), self.sources.apply(update));
        let grace_ends = self.grace_ends.remove(&source).or(Later::after(GRACE, now));
        if let Some(at) = grace_ends
            && self.sources.is_outdated(&source)
        {
            self.grace_ends.insert(source, at);
        }
        affected
    }

    /// Gives up on the sources whose grace has ended, and returns them.
    pub fn wake(&mut self, now: Instant) -> Vec<SourceId> {
        let lost = Vec::from_iter(self.grace_ends.extract_if(.., |_, at| at.has_come(now)).map(|(source, _)| source));
        lost.iter().for_each(|source| self.sources.give_up_on(source));
        lost
    }

    pub fn wake_at(&self) -> Option<Later> {
        self.grace_ends.values().min().copied()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::policy::{
        fixtures::{news_of, tolerating},
        requirements::sources::State,
    };

    #[test]
    fn the_grace_runs_from_the_first_failure_and_ends_with_a_recovery() {
        let (mut followed, start) = (Followed::default(), Instant::now());
        let (works, fails) =
            (news_of("agent", tolerating(json!([]))), news_of("agent", State::Unreadable("down".into())));
        for (update, seconds) in [(&works, 0), (&fails, 1), (&works, 2)] {
            followed.apply(update.clone(), start + Duration::from_secs(seconds));
        }
        assert_eq!(followed.wake_at(), None);
        followed.apply(fails.clone(), start + GRACE);
        followed.apply(fails.clone(), start + GRACE * 3 / 2);
        assert_eq!(followed.wake(start + GRACE * 3 / 2), []);
        assert_eq!((followed.wake(start + GRACE * 2), followed.wake_at()), (vec![fails.source.clone()], None));
        assert!(!followed.sources.is_known(&fails.source));
    }
}
