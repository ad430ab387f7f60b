//! The rules at one instant, and what has to be read to bring them up to date.

use std::{collections::HashMap, sync::Arc, time::Instant};

use kube::core::ObjectMeta;

use crate::{
    cluster::{metadata::version, rules},
    policy::{
        rule::{Rule, RuleSet},
        text::Text,
    },
};

#[derive(Clone)]
pub struct Snapshot {
    /// This is the same allocation for as long as no rule changes.
    pub rules: Arc<RuleSet>,
    /// Each rule's `resourceVersion`, by UID.
    pub versions: HashMap<Text, u64>,
    /// When the read began. The rules reflect every edit that had finished by then.
    pub as_of: Instant,
    /// When the last read began that took in every rule's status.
    pub statuses_as_of: Instant,
}

impl Snapshot {
    fn described_by(&self, metadata: &ObjectMeta) -> Option<&Rule> {
        self.rules.iter().find(|rule| rules::describes(metadata, rule))
    }

    /// Only a restore of etcd takes a version back.
    pub fn is_ahead_of(&self, uid: &Text, version: u64) -> bool {
        self.versions.get(uid) > Some(&version)
    }

    /// The listed rules that are new or edited. After a restore of etcd a generation may have come to mean another spec,
    /// and then the answer is `None`.
    pub(super) fn changed_among<'a>(&self, listed: &'a [ObjectMeta]) -> Option<Vec<&'a ObjectMeta>> {
        let is_restored = listed.iter().any(|rule| self.is_ahead_of(&rules::uid(rule), version(rule)));
        (!is_restored).then(|| listed.iter().filter(|rule| self.described_by(rule).is_none()).collect())
    }

    /// The rules as they were listed, given those that had changed. This is `None` if one has changed again since the list.
    /// A mix of two instants will not do, because a taint that passes from one rule to another could be seen with neither.
    pub(super) fn updated(&self, listed: &[ObjectMeta], changed: &[Rule], as_of: Instant) -> Option<Self> {
        let find =
            |listed| self.described_by(listed).or_else(|| changed.iter().find(|rule| rules::describes(listed, rule)));
        let all: Vec<_> = listed.iter().map(find).collect::<Option<_>>()?;
        let rules = match changed.is_empty() && all.len() == self.versions.len() {
            true => self.rules.clone(),
            false => RuleSet::new(all.into_iter().cloned().collect()).into(),
        };
        let versions = listed.iter().map(|rule| (rules::uid(rule), version(rule))).collect();
        Some(Self { rules, versions, as_of, statuses_as_of: self.statuses_as_of })
    }

    /// Takes in a watch event that leaves the rule's spec as it is, as a write of its status does. Any other event needs a
    /// read, and then the answer is `None`.
    pub(super) fn with_version_of(&self, rule: &ObjectMeta) -> Option<Self> {
        let (uid, mut snapshot) = (&self.described_by(rule)?.uid, self.clone());
        snapshot.versions.entry(uid.clone()).and_modify(|known| *known = version(rule).max(*known));
        Some(snapshot)
    }

    /// Keeps the versions that the watch has brought during the read, which began at `before` and ended at `after`.
    pub(super) fn keep_versions_watched(&mut self, before: &Self, after: &Self) {
        for (uid, version) in self.versions.iter_mut().filter(|(uid, version)| !before.is_ahead_of(uid, **version)) {
            *version = after.versions.get(uid).map_or(*version, |watched| *watched.max(version));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::policy::fixtures::rule;

    fn listed(name: &str, generation: i64, version: u64) -> ObjectMeta {
        let (uid, resource_version) = (Some(format!("uid-{name}")), Some(version.to_string()));
        ObjectMeta { uid, resource_version, generation: Some(generation), ..ObjectMeta::default() }
    }

    fn compiled(name: &str, generation: i64) -> Rule {
        Rule { generation, ..rule(name, json!({})) }
    }

    /// The rules `a` and `b`, at generation 1 and version 10.
    fn known() -> Snapshot {
        let rules = RuleSet::new(vec![compiled("a", 1), compiled("b", 1)]).into();
        let versions = [("uid-a".into(), 10), ("uid-b".into(), 10)].into();
        Snapshot { rules, versions, as_of: Instant::now(), statuses_as_of: Instant::now() }
    }

    #[test]
    fn a_new_status_changes_only_a_version() {
        let (known, list) = (known(), [listed("a", 1, 11), listed("b", 1, 10)]);
        assert_eq!(known.changed_among(&list), Some(vec![]));
        for next in [known.updated(&list, &[], Instant::now()), known.with_version_of(&list[0])].map(Option::unwrap) {
            assert!(Arc::ptr_eq(&next.rules, &known.rules) && next.versions["uid-a"] == 11);
        }
        assert_eq!(known.with_version_of(&listed("a", 1, 9)).unwrap().versions["uid-a"], 10, "a late event");
        assert!(
            known.with_version_of(&listed("a", 2, 11)).is_none()
                && known.with_version_of(&listed("c", 1, 11)).is_none()
        );
    }

    #[test]
    fn only_changed_rules_are_read_and_they_must_be_as_listed() {
        let (known, list) = (known(), [listed("a", 2, 11), listed("c", 1, 12)]);
        assert_eq!(known.changed_among(&list), Some(vec![&list[0], &list[1]]));
        let names = |changed: &[Rule], list| {
            Some(Vec::from_iter(
                known.updated(list, changed, Instant::now())?.rules.iter().map(|rule| rule.name.to_string()),
            ))
        };
        assert_eq!(names(&[compiled("a", 2), compiled("c", 1)], &list).unwrap(), ["a", "c"]);
        assert_eq!(names(&[compiled("a", 3), compiled("c", 1)], &list), None);
        assert_eq!(names(&[], &[listed("b", 1, 10)]).unwrap(), ["b"]);
    }

    #[test]
    fn only_a_restore_takes_a_version_back() {
        let before = known();
        assert_eq!(before.changed_among(&[listed("a", 1, 9), listed("b", 1, 10)]), None);
        let after = before.with_version_of(&listed("b", 1, 20)).unwrap();
        let mut read = Snapshot { versions: [("uid-a".into(), 9), ("uid-b".into(), 15)].into(), ..known() };
        read.keep_versions_watched(&before, &after);
        assert_eq!((read.versions["uid-a"], read.versions["uid-b"]), (9, 20));
    }
}
