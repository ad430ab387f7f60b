//! What the model cluster stores.

use std::{collections::BTreeMap, rc::Rc};

/// Microseconds since the simulation began.
pub type Time = u64;
pub const MILLISECOND: Time = 1000;
pub const SECOND: Time = 1000 * MILLISECOND;

/// This is when the replicas start, so that they see the DaemonSet while it is new.
pub const DAEMON_SET_CREATED: Time = 100 * SECOND;

pub const YEAR: i64 = 365 * 86_400 * SECOND.cast_signed();
pub const NODE_NAMES: [&str; 6] = ["n0", "n1", "n2", "n3", "n4", "n5"];
pub const SHARED_KEY: &str = "readiness.k8s.io/shared";
/// This taint has the effect NoExecute. Most have NoSchedule.
pub const EVICTING_KEY: &str = "readiness.k8s.io/evicts";
/// A vendor adds and removes this taint. A rule that has it has `removeOnly`.
pub const VENDOR_KEY: &str = "example.com/vendor";
/// This taint has the effect PreferNoSchedule, so it keeps no work away.
pub const SOFT_KEY: &str = "readiness.k8s.io/soft";
pub const KEYS: [&str; 4] = ["readiness.k8s.io/alone", EVICTING_KEY, SHARED_KEY, VENDOR_KEY];
/// The name of the rule in a record that a node has written on itself.
pub const FORGER: &str = "forged";
/// No rule has either of these, though one is under a managed prefix.
pub const FOREIGN_KEYS: [&str; 2] = ["example.com/foreign", "readiness.k8s.io/foreign"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: &'static str,
    pub uid: String,
    pub version: u64,
    pub created: Time,
    pub pool: &'static str,
    /// The instance type, unless this is empty.
    pub kind: &'static str,
    /// The value of a label that no rule reads.
    pub noise: u32,
    pub is_exempt: bool,
    /// Whether it has the label that some rules ask for, and that the DaemonSet is meant for.
    pub is_labelled: bool,
    pub has_device: bool,
    /// When something that rules read last changed, heartbeats aside.
    pub changed: Time,
    pub condition: Signal,
    pub heartbeat: Time,
    /// How far the machine's clock is off. It can be off in another way after each boot.
    pub clock_error: i64,
    /// The dates that the condition bears, by the clock that wrote them.
    pub heartbeat_date: i64,
    pub transition_date: i64,
    /// The date of the last transition of the condition `Ready`, which is true unless the node is dead.
    pub ready_date: i64,
    pub is_dead: bool,
    /// When the node last came back from the dead.
    pub revived: Time,
    /// How often the machine has rebooted, which serves as its boot ID.
    pub boot: u32,
    pub last_reboot: Option<Reboot>,
    pub has_timeout_label: bool,
    /// By rule UID.
    pub boots: BTreeMap<String, StoredBoot>,
    /// The keys of the taints.
    pub taints: Vec<String>,
    /// By rule UID.
    pub records: BTreeMap<String, Record>,
    /// The UIDs of the rules that the node has completed.
    pub markers: Vec<String>,
    /// The UIDs of the continuous rules that the node has met while it was joining.
    pub passes: Vec<String>,
    /// The annotations with the results of checks, and with the request for another test, by their whole keys.
    pub checked: BTreeMap<String, Rc<str>>,
    pub is_cordoned: bool,
    /// How often the machine behind the Node has been swapped, which serves as its `systemUUID`.
    pub machine: u32,
    /// The UIDs of the rules that have marked the node as having served.
    pub served: Vec<String>,
    pub has_timeout_condition: bool,
    pub is_karpenters: bool,
    pub is_protected: bool,
    /// The truth, which only the oracle reads: whether the machine is faulty, and whether it has had the rule's taint
    /// and has been open to pods.
    pub is_faulty: bool,
    pub was_tainted: bool,
    pub has_served: bool,
    /// Since when the machine has needed a test. Only one that began after this can show that it is sound.
    pub needs_test_since: Option<Time>,
    /// Whether anything has happened to the node for which it could come to owe a test.
    pub may_owe: bool,
}

/// The truth about one machine in a pool whose rule gives machines up.
#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub flaw: Option<Flaw>,
    pub network_at: Time,
    /// When its agent will be up, if that is starting.
    pub agent_at: Option<Time>,
    /// Whether its agent is down because all agents have been crashing.
    pub has_crashed_agent: bool,
    pub was_interrupted: bool,
    pub was_interrupted_twice: bool,
    pub has_passed: bool,
    pub was_held: bool,
    pub has_work: bool,
    pub has_lasting_work: bool,
    pub has_run_work: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    NoAgent,
    FailsTest,
    Dies,
    /// The machine is sound, and every pod of its check is evicted.
    CannotTest,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Agents {
    #[default]
    Sound,
    /// The DaemonSet does not tolerate the pool's taint, which a controller can see.
    Intolerant,
    /// The image is broken, which looks the same as a broken machine.
    Crashing,
}

/// The pod of a check.
#[derive(Clone, Debug, PartialEq)]
pub struct CheckPod {
    pub uid: String,
    pub node: &'static str,
    pub node_uid: String,
    pub rule_uid: String,
    pub check_key: String,
    pub template: u32,
    pub created: Time,
    pub phase: Phase,
    pub since: Time,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Pending,
    Running,
    Succeeded,
    Failed,
    /// The test runs on for ever.
    Hanging,
    /// The kubelet has refused the pod.
    Refused,
    Evicted,
}

/// The truth about a reboot, which only the oracle reads.
#[derive(Clone, Debug, PartialEq)]
pub struct Reboot {
    pub at: Time,
    /// Whether the node shows when it was, so that a controller which was not watching can tell.
    pub is_evident: bool,
    /// A watch can skip a report that comes just before a reboot, and then nothing shows on which side of it that was.
    pub came_after_a_pause: bool,
    /// The UIDs of the rules that have had a boot stored on the node from before this one until now.
    pub known_to: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredBoot {
    pub boot: u32,
    pub seen: Time,
    pub is_settling: bool,
    pub annotation: Rc<str>,
}

/// A condition or a pod's readiness.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Signal {
    pub is_good: bool,
    pub since: Time,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub rule: String,
    pub key: String,
    pub since: Time,
    pub began: String,
    pub is_cordoned: bool,
    pub is_never_open: bool,
    pub has_met: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rule {
    pub name: &'static str,
    pub uid: String,
    /// This is the version at which the rule was last edited, so no two specs share one.
    pub generation: u64,
    pub created: Time,
    pub is_being_deleted: bool,
    pub key: &'static str,
    pub pool: &'static str,
    pub needs: Vec<Need>,
    pub is_any_of: bool,
    pub is_bootstrap_only: bool,
    pub is_dry_run: bool,
    pub is_suspended: bool,
    pub has_unknown_field: bool,
    pub join_window: Time,
    pub bypass_until: Option<Time>,
    /// `None` stands for an omitted field, here and in `budget`.
    pub hold_after: Option<Time>,
    pub release_after: Time,
    pub max_age: Option<Time>,
    pub budget: Option<Budget>,
    pub hold_timeout: Option<Time>,
    pub releases_on_timeout: bool,
    pub labels_on_timeout: bool,
    /// This is `Condition` or `Replace`.
    pub action: Option<&'static str>,
    pub has_check: bool,
    pub has_budget_per_zone: bool,
    pub rejoins: bool,
}

/// A requirement.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    Condition,
    Device,
    HealthyDevice,
    DraDevice,
    Label,
    Driver,
    Pod,
    PodWhereScheduled,
    PodBySelector,
    PodInAnyNamespace,
    PodOfAnyOwner,
}

/// What a replica follows besides nodes and rules. The model has one pod on each node, which the first four all find.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    DaemonSetByName,
    DaemonSetsBySelector,
    AllDaemonSets,
    Pods,
    Slices,
    CsiNodes,
    CheckPods,
}

impl Need {
    /// Two rules ask for the same thing if this is the same.
    pub fn subject(self) -> Self {
        match self {
            Self::PodWhereScheduled => Self::Pod,
            Self::PodInAnyNamespace => Self::PodBySelector,
            Self::HealthyDevice => Self::Device,
            _ => self,
        }
    }

    pub fn source(self) -> Option<Source> {
        match self {
            Self::Condition | Self::Device | Self::HealthyDevice | Self::Label => None,
            Self::DraDevice => Some(Source::Slices),
            Self::PodInAnyNamespace => Some(Source::AllDaemonSets),
            Self::PodOfAnyOwner => Some(Source::Pods),
            Self::Driver => Some(Source::CsiNodes),
            Self::Pod | Self::PodWhereScheduled => Some(Source::DaemonSetByName),
            Self::PodBySelector => Some(Source::DaemonSetsBySelector),
        }
    }
}

/// What agents have reported, by node name. It outlives a node.
#[derive(Clone, Debug, Default)]
pub struct Reports {
    pub pods: BTreeMap<&'static str, Signal>,
    /// The UID of the Node that owns the CSINode, and whether that lists the driver.
    pub csi_nodes: BTreeMap<&'static str, (Rc<str>, bool)>,
    /// The UID of the Node that owns the ResourceSlice, and whether that has enough devices.
    pub slices: BTreeMap<&'static str, (Rc<str>, Signal)>,
    /// These are by their own names.
    pub check_pods: BTreeMap<String, CheckPod>,
    pub agents: Agents,
}

impl Reports {
    /// When the node's pod or slice in this source was last written.
    pub fn written(&self, source: Source, node: &str) -> Time {
        if source == Source::Slices { self.slices[node].1.since } else { self.pods[node].since }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Budget {
    Count(usize),
    Percent(usize),
}

/// All that a snapshot of etcd holds.
#[derive(Clone, Default)]
pub struct Store {
    pub revision: u64,
    pub nodes: BTreeMap<&'static str, Rc<Node>>,
    pub rules: Vec<Rule>,
    pub reports: Reports,
    /// How often the template of a pool's check has been edited. Where machines are given up, each odd one is broken.
    pub template: u32,
    /// The `observedGeneration` in each rule's status, by the rule's UID.
    pub observed: BTreeMap<String, u64>,
    /// The `replacements` in each rule's status, as JSON, by the rule's UID.
    pub replacements: BTreeMap<String, String>,
    /// By the UID of the Node.
    pub machines: BTreeMap<String, Machine>,
    /// The `summary` in each rule's status, as JSON, by the rule's UID.
    pub summaries: BTreeMap<String, String>,
}

impl Store {
    /// Versions are even until a restore, and odd after it. The controller cannot tell two states of a node apart if
    /// they have one version, which in a real cluster takes a rare coincidence, and in a small model would not.
    pub fn next_version(&mut self) -> u64 {
        self.revision += 2;
        self.revision
    }
}

/// The last node is in no zone.
pub fn zone_of(node: &str) -> Option<&'static str> {
    match node {
        "n0" | "n1" | "n2" => Some("east"),
        "n3" | "n4" => Some("west"),
        _ => None,
    }
}

pub fn effect_of(key: &str) -> &'static str {
    match key {
        EVICTING_KEY => "NoExecute",
        SOFT_KEY => "PreferNoSchedule",
        _ => "NoSchedule",
    }
}

impl Node {
    /// Writes the condition, by the machine's own clock.
    pub fn report(&mut self, is_good: bool, now: Time) {
        (self.heartbeat, self.heartbeat_date) = (now, now.cast_signed() + self.clock_error);
        if is_good != self.condition.is_good {
            (self.condition, self.transition_date) = (Signal { is_good, since: now }, self.heartbeat_date);
        }
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint == key)
    }

    pub fn set_taint(&mut self, key: &str, is_wanted: bool) {
        if self.has_taint(key) != is_wanted {
            self.taints.retain(|taint| taint != key);
            if is_wanted {
                self.taints.push(key.to_owned());
            }
        }
    }

    pub fn has_record_for(&self, key: &str) -> bool {
        self.records.values().any(|record| record.key == key)
    }
}

impl Rule {
    pub fn is_live(&self) -> bool {
        !self.is_being_deleted && !self.is_dry_run && !self.is_suspended
    }

    pub fn is_remove_only(&self) -> bool {
        self.key == VENDOR_KEY
    }

    pub fn selects(&self, node: &Node) -> bool {
        self.pool == node.pool
    }

    pub fn is_bypassed(&self, now: Time) -> bool {
        self.bypass_until > Some(now)
    }

    pub fn delay(&self) -> Time {
        let is_instant = self.needs.iter().all(|need| matches!(need, Need::Condition | Need::Label));
        let usual = if self.needs.contains(&Need::DraDevice) { 90 * SECOND } else { 30 * SECOND };
        let default = if self.key == EVICTING_KEY { 300 * SECOND } else { usual };
        self.hold_after.unwrap_or(if is_instant { 0 } else { default })
    }

    /// Whether the rule is met, if `is_met` says which of its requirements are.
    pub fn is_met(&self, is_met: impl FnMut(Need) -> bool) -> bool {
        let mut needs = self.needs.iter().copied();
        if self.is_any_of { needs.any(is_met) } else { needs.all(is_met) }
    }

    /// Whether the rule fails, if `fails` says which of its requirements do.
    pub fn fails(&self, mut fails: impl FnMut(Need) -> bool) -> bool {
        !self.is_met(|need| !fails(need))
    }

    pub fn sources(&self) -> impl Iterator<Item = Source> {
        self.needs.iter().filter_map(|need| need.source())
    }

    /// Whether the rule has a say in whether the node is tainted.
    pub fn gates(&self, node: &Node) -> bool {
        self.is_live() && self.selects(node) && !node.is_exempt
    }

    pub fn has_one_budget_for(&self, node: &str, other: &str) -> bool {
        !self.has_budget_per_zone || zone_of(node) == zone_of(other)
    }

    pub fn limit(&self, matched: usize) -> Option<usize> {
        match self.budget {
            Some(Budget::Count(count)) => Some(count),
            Some(Budget::Percent(100)) => None,
            Some(Budget::Percent(percent)) => Some((matched * percent).div_ceil(100)),
            None if self.key == EVICTING_KEY => Some(matched.div_ceil(10).max(1)),
            None => Some(matched.div_ceil(2).max(10)),
        }
    }
}
