//! What the model cluster stores.

use std::{collections::BTreeMap, rc::Rc};

/// Microseconds since the simulation began.
pub type Time = u64;
pub const MILLISECOND: Time = 1000;
pub const SECOND: Time = 1000 * MILLISECOND;

/// This is when the replicas start, so that they see the DaemonSet while it is new.
pub const DAEMON_SET_CREATED: Time = 100 * SECOND;

pub const NODE_NAMES: [&str; 6] = ["n0", "n1", "n2", "n3", "n4", "n5"];
pub const SHARED_KEY: &str = "readiness.k8s.io/shared";
pub const KEYS: [&str; 2] = ["readiness.k8s.io/alone", SHARED_KEY];
/// No rule has either of these, though one is under a managed prefix.
pub const FOREIGN_KEYS: [&str; 2] = ["example.com/foreign", "readiness.k8s.io/foreign"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: &'static str,
    pub uid: String,
    pub version: u64,
    pub created: Time,
    pub pool: &'static str,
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
    /// Whether the reporter dates its heartbeats a year ahead.
    pub has_fast_clock: bool,
    /// The keys of the taints.
    pub taints: Vec<String>,
    /// By rule UID.
    pub records: BTreeMap<String, Record>,
    /// The UIDs of the rules that the node has completed.
    pub markers: Vec<String>,
}

/// A condition or a pod's readiness.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Signal {
    pub is_good: bool,
    pub since: Time,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub rule: String,
    pub key: String,
    pub since: Time,
    pub began: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rule {
    pub name: &'static str,
    pub uid: String,
    /// This is the version at which the rule was last edited, so no two specs share one.
    pub generation: u64,
    pub is_being_deleted: bool,
    pub key: &'static str,
    pub pool: &'static str,
    pub needs: Need,
    pub is_bootstrap_only: bool,
    pub is_dry_run: bool,
    pub is_suspended: bool,
    pub has_unknown_field: bool,
    pub join_window: Time,
    pub hold_after: Time,
    pub release_after: Time,
    pub max_age: Option<Time>,
    pub budget: Option<Budget>,
    pub hold_timeout: Option<Time>,
    pub releases_on_timeout: bool,
}

/// A rule's one requirement.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Need {
    #[default]
    Condition,
    Device,
    Label,
    Driver,
    Pod,
    PodWhereScheduled,
    PodBySelector,
}

/// What a replica follows besides nodes and rules. The model has one DaemonSet, which the first two both find.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    DaemonSetByName,
    DaemonSetsBySelector,
    CsiNodes,
}

impl Need {
    pub fn source(self) -> Option<Source> {
        match self {
            Self::Condition | Self::Device | Self::Label => None,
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
}

impl Store {
    /// Versions are even until a restore, and odd after it. The controller cannot tell two states of a node apart if
    /// they have one version, which in a real cluster takes a rare coincidence, and in a small model would not.
    pub fn next_version(&mut self) -> u64 {
        self.revision += 2;
        self.revision
    }
}

impl Node {
    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint == key)
    }

    pub fn set_taint(&mut self, key: &str, is_wanted: bool) {
        if self.has_taint(key) != is_wanted {
            self.taints.retain(|taint| taint != key);
            self.taints.extend(is_wanted.then(|| key.to_owned()));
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

    pub fn selects(&self, node: &Node) -> bool {
        self.pool == node.pool
    }

    /// Whether the rule has a say in whether the node is tainted.
    pub fn gates(&self, node: &Node) -> bool {
        self.is_live() && self.selects(node) && !node.is_exempt
    }

    pub fn limit(&self, matched: usize) -> Option<usize> {
        self.budget.map(|budget| match budget {
            Budget::Count(count) => count,
            Budget::Percent(percent) => (matched * percent).div_ceil(100),
        })
    }
}
