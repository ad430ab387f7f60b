//! A Node, cut down to what decisions read.

pub mod boot;
pub mod check_result;
pub mod claims;
mod id;
mod kind;
mod labels;
mod marker;
pub mod passes;
mod placement;
pub mod record;
mod selector;
mod shared;
pub mod success;
mod taint;

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use boot::{BOOT_PREFIX, Boot, Boots, NamedBoot};
use check_result::{CheckResult, RECHECK_KEY, RECHECK_SEEN_KEY, RESULT_PREFIX};
pub use id::Id;
pub use labels::Labels;
pub use marker::{Marker, MarkerKind};
use passes::{PASSES_PREFIX, Passes};
pub use placement::Placement;
pub use record::{Began, Record};
use record::{EXEMPT_KEY, RECORD_PREFIX};
pub use selector::{Expression, Selector};
use shared::SharedList;
use success::{SUCCESS_PREFIX, Success};
pub use taint::{Taint, TaintId};

use super::{
    digest::Digest,
    text::Text,
    time::{Moment, Now, Tick},
};
use crate::api::{ConditionStatus, syntax};

/// A heartbeat that is ahead by no more than this is taken at its word, because no two clocks agree exactly.
pub const CLOCK_SKEW: Duration = Duration::from_secs(5);
/// A kubelet that has started has corrected the state of its pods, devices and drivers within this long.
pub const KUBELET_SETTLES: Duration = Duration::from_secs(20);
/// The API server allows 256 KiB of annotations. Within 32 KiB of that, the largest of ours might not fit.
const FULL_ANNOTATION_BYTES: usize = 224 << 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: Text,
    pub uid: Id,
    pub version: u64,
    pub created: Moment,
    pub labels: Labels,
    /// Nodes of one kind share this.
    pub resources: Arc<Resources>,
    /// Every taint is kept, in order, because a write replaces the whole list.
    pub taints: SharedList<Taint>,
    pub conditions: Box<[Condition]>,
    /// The `held-by` annotations, each with its rule's UID. The record is `None` if the annotation is malformed.
    pub records: SharedList<(Text, Option<Record>)>,
    pub markers: SharedList<Marker>,
    /// The `check` annotations, each with its check's key. The result is `None` if the annotation is malformed.
    pub results: SharedList<(Text, Option<CheckResult>)>,
    /// The request to test the node again, and the last such request that has been acted on.
    pub recheck: Option<Digest>,
    pub recheck_seen: Option<Digest>,
    /// The digest of the `systemUUID`, which tells one machine from another.
    pub machine: Option<Digest>,
    /// The `checked` annotations, each with its rule's UID. The passes are `None` if the annotation is malformed.
    pub passes: SharedList<(Text, Option<Passes>)>,
    /// The `succeeded` annotations, each with its requirement's key. The success is `None` if the annotation is malformed.
    pub successes: SharedList<(Text, Option<Success>)>,
    pub disposal: Disposal,
    /// The name by which a cloud or a vendor knows the machine.
    pub provider_id: Option<Box<str>>,
    /// The taints of rules that this process has seen go from the node, whether or not they have come back.
    pub lifted: SharedList<TaintId>,
    pub is_cordoned: bool,
    /// Whether the annotations are so near the API server's limit that it might refuse one more of ours.
    pub has_full_annotations: bool,
    pub exempt_from: Option<Text>,
    pub boot_id: Option<Id>,
    pub boots: Boots,
    /// When the node will have been Ready for [`KUBELET_SETTLES`], or first had been in this boot.
    /// The epoch stands for neither.
    pub settles_at: Moment,
}

#[derive(Debug, Default, PartialEq)]
pub struct Resources {
    /// The quantity of each resource.
    pub allocatable: BTreeMap<Text, Text>,
    /// The capacity of each extended resource whose allocatable amount is another, as when a device is unhealthy.
    pub unequal_capacity: BTreeMap<Text, Text>,
}

/// What deleting the Node would do to its machine.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Disposal {
    /// The Node lacks Karpenter's finalizer, so the machine would go on running.
    #[default]
    Unmanaged,
    /// Karpenter would terminate the machine.
    Terminates,
    /// It would too, but someone has asked it not to disrupt this node.
    Protected,
    UnderWay,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub type_: Text,
    /// This is `None` for anything but the three valid values.
    pub status: Option<ConditionStatus>,
    /// A missing time is the epoch, here and in `transition`.
    pub heartbeat: Moment,
    pub transition: Moment,
    pub boot: NamedBoot,
    /// When this process last saw the condition change, which stands in for a reporter's wrong clock.
    pub seen_changing: Option<Tick>,
    /// Whether the condition was dated in the future when it was first listed, and has not changed since. Then
    /// `seen_changing` is when it was listed, and nothing shows whether its reporter is alive.
    pub is_unproven: bool,
}

impl Condition {
    /// A number that changes whenever the condition is written anew. It is stored, so the formula must stay as it is.
    pub fn stamp(&self) -> i64 {
        let status = match self.status {
            None => 0,
            Some(ConditionStatus::True) => 1,
            Some(ConditionStatus::False) => 2,
            Some(ConditionStatus::Unknown) => 3,
        };
        let times = (self.heartbeat.0 / 1000).wrapping_mul(1_000_003).wrapping_add(self.transition.0 / 1000);
        times.wrapping_mul(4).wrapping_add(status)
    }
}

impl Node {
    /// A node that has nothing but what we have stored in these annotations. Other people's are not kept.
    pub fn from_annotations(annotations: &BTreeMap<String, String>) -> Self {
        let under =
            |prefix| annotations.iter().filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value)));
        let mut boots = Boots::default();
        for (uid, value) in under(BOOT_PREFIX).filter(|(uid, _)| !uid.is_empty()) {
            boots.insert(uid.into(), Boot::parse(value));
        }
        let bytes: usize = annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
        Self {
            records: under(RECORD_PREFIX).map(|(uid, value)| (uid.into(), Record::parse(value))).collect(),
            markers: annotations.keys().filter_map(|key| Marker::from_key(key)).collect(),
            results: under(RESULT_PREFIX).map(|(key, value)| (key.into(), CheckResult::parse(value))).collect(),
            recheck: annotations.get(RECHECK_KEY).and_then(|request| Digest::unless_empty(request)),
            recheck_seen: annotations.get(RECHECK_SEEN_KEY).and_then(|digits| digits.parse().ok()),
            passes: under(PASSES_PREFIX).map(|(uid, value)| (uid.into(), Passes::parse(value))).collect(),
            successes: under(SUCCESS_PREFIX).map(|(key, value)| (key.into(), Success::parse(value))).collect(),
            has_full_annotations: bytes > FULL_ANNOTATION_BYTES,
            exempt_from: annotations.get(EXEMPT_KEY).map(|rules| rules.as_str().into()),
            boots,
            ..Self::default()
        }
    }

    pub fn has_taint(&self, id: &TaintId) -> bool {
        self.taints.iter().any(|taint| taint.is(id))
    }

    /// The first condition of this type. The API server lets duplicates through.
    pub fn condition(&self, type_: &Text) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == *type_)
    }

    pub fn has_record_annotation(&self, rule_uid: &Text) -> bool {
        self.records.iter().any(|(uid, _)| uid == rule_uid)
    }

    pub fn record(&self, rule_uid: &Text) -> Option<&Record> {
        self.records.iter().find(|(uid, _)| uid == rule_uid)?.1.as_ref()
    }

    /// The records of all rules, without the malformed ones.
    pub fn holds(&self) -> impl Iterator<Item = &Record> {
        self.records.iter().filter_map(|(_, record)| record.as_ref())
    }

    /// Whether any rule's record on the node names this taint.
    pub fn has_record_for(&self, taint: &TaintId) -> bool {
        self.holds().any(|record| record.taint == *taint)
    }

    /// Whether the node has this taint, and no rule's record names it.
    pub fn lacks_record_for(&self, taint: &TaintId) -> bool {
        self.has_taint(taint) && !self.has_record_for(taint)
    }

    pub fn held_since(&self, record: &Record) -> Moment {
        record.since.unwrap_or(self.created)
    }

    pub fn is_exempt_from(&self, rule_name: &str) -> bool {
        self.exempt_from.as_ref().is_some_and(|list| list.split(',').map(str::trim).any(|n| n == "*" || n == rule_name))
    }

    /// Whether the two differ by no more than heartbeats and other people's taints. `rule_keys` has the keys of all
    /// rules' taints.
    pub fn reads_the_same_as(&self, other: &Self, rule_keys: &[Text]) -> bool {
        fn statuses(node: &Node) -> impl Iterator<Item = (&Text, Option<ConditionStatus>)> {
            node.conditions.iter().map(|condition| (&condition.type_, condition.status))
        }
        let is_ours = |taint: &&Taint| syntax::is_managed_key(&taint.key) || rule_keys.contains(&taint.key);
        self.uid == other.uid
            && self.labels == other.labels
            && self.resources == other.resources
            && self.taints.iter().filter(is_ours).eq(other.taints.iter().filter(is_ours))
            && self.records == other.records
            && self.markers == other.markers
            && self.passes == other.passes
            && self.results == other.results
            && self.successes == other.successes
            && (self.recheck, self.recheck_seen) == (other.recheck, other.recheck_seen)
            && self.machine == other.machine
            && self.is_cordoned == other.is_cordoned
            && self.disposal == other.disposal
            && self.boot_id == other.boot_id
            && self.boots.annotations() == other.boots.annotations()
            && self.exempt_from == other.exempt_from
            && statuses(self).eq(statuses(other))
    }

    pub fn ready_condition(&self) -> Option<&Condition> {
        self.conditions.iter().find(|condition| &*condition.type_ == "Ready")
    }

    pub fn is_ready(&self) -> bool {
        self.ready_condition().is_some_and(|ready| ready.status == Some(ConditionStatus::True))
    }

    /// Whether Kubernetes has stopped hearing from the node's kubelet.
    pub fn is_dead(&self) -> bool {
        self.ready_condition().is_some_and(|ready| ready.status == Some(ConditionStatus::Unknown))
    }

    /// Works out `settles_at` from the node's own dates, for a node of which no earlier state is known.
    pub fn date_settling(&mut self) {
        let ready = self.ready_condition().filter(|ready| ready.status == Some(ConditionStatus::True));
        self.settles_at =
            ready.map(|ready| ready.transition.max(self.created).plus(KUBELET_SETTLES)).unwrap_or_default();
    }

    /// Corrects `settles_at` by what has been seen, because a node's clock can be wrong. A node settles once in each boot.
    pub fn note_settling(&mut self, earlier: Option<&Self>, now: Moment) {
        let (never, if_ready_from_now) = (Moment::default(), now.plus(KUBELET_SETTLES));
        let in_this_boot = |earlier: &Self| if earlier.boot_id == self.boot_id { earlier.settles_at } else { never };
        self.settles_at = match earlier.map(in_this_boot) {
            None => self.settles_at.min(if_ready_from_now),
            Some(before) if before != never && (before <= now || self.settles_at != never) => before,
            Some(_) if self.settles_at == never => never,
            Some(_) => if_ready_from_now,
        };
    }

    /// How long until the node has settled, or `None` if it is not Ready and never has been for long enough.
    pub fn settles_in(&self, now: Moment) -> Option<Duration> {
        (self.settles_at != Moment::default()).then(|| self.settles_at.since(now))
    }

    /// Notes which taints are gone that a record names, or that `earlier`, the same node as last seen, had for a rule.
    pub fn note_lifted<'a>(&mut self, earlier: Option<&'a Self>, of_rules: impl Iterator<Item = &'a TaintId>) {
        let mut lifted = earlier.map_or(&self.lifted, |earlier| &earlier.lifted).clone();
        let had = of_rules.filter(|taint| earlier.is_some_and(|earlier| earlier.has_taint(taint))).cloned();
        for taint in had.chain(self.holds().map(|record| record.taint.clone())) {
            if !self.has_taint(&taint) && !lifted.contains(&taint) {
                lifted.push(taint);
            }
        }
        self.lifted = lifted;
    }

    /// Lets go of what one of the other nodes has too, and shares that node's copy.
    pub fn share_with<'a>(&mut self, mut others: impl Iterator<Item = &'a Self> + Clone) {
        self.labels.share_keys(others.clone().map(|other| &other.labels));
        self.taints.share_with(others.clone().map(|other| &other.taints));
        self.lifted.share_with(others.clone().map(|other| &other.lifted));
        self.records.share_with(others.clone().map(|other| &other.records));
        self.results.share_with(others.clone().map(|other| &other.results));
        self.passes.share_with(others.clone().map(|other| &other.passes));
        self.successes.share_with(others.clone().map(|other| &other.successes));
        self.markers.share_with(others.clone().map(|other| &other.markers));
        if let Some(other) = others.find(|other| other.resources == self.resources) {
            self.resources = other.resources.clone();
        }
    }

    /// Notes which conditions have changed since `earlier`, the same node as last seen.
    pub fn note_changes_since(&mut self, earlier: &Self, now: Instant) {
        let content = |condition: &Condition| (condition.status, condition.heartbeat, condition.transition);
        for condition in &mut self.conditions {
            (condition.seen_changing, condition.is_unproven) = match earlier.condition(&condition.type_) {
                Some(before) if content(before) == content(condition) => (before.seen_changing, before.is_unproven),
                _ => (Some(now.into()), false),
            };
        }
    }

    /// Starts our own clock on each heartbeat that is dated in the future, for a node that is seen for the first time.
    /// `is_new` says whether the node has just been created, which shows that the heartbeat is fresh.
    pub fn note_future_heartbeats(&mut self, is_new: bool, now: Now) {
        for condition in self.conditions.iter_mut().filter(|condition| condition.heartbeat.since(now.wall) > CLOCK_SKEW)
        {
            (condition.seen_changing, condition.is_unproven) = (Some(now.instant.into()), !is_new);
        }
    }
}
