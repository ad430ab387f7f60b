//! Where a node stands with one check. This is a stored format, and later versions must read it.

use serde::{Deserialize, Serialize};

use super::{Id, Node};
use crate::{
    api::{MOST_ATTEMPTS, syntax},
    policy::{
        digest::Digest,
        text::{Text, printable},
        time::Moment,
    },
};

/// The key of a [`CheckResult`] is this and the check's key.
pub const RESULT_PREFIX: &str = "readiness.k8s.io/check-";
/// Anyone may set this. Each new value asks for the node to be tested again.
pub const RECHECK_KEY: &str = "readiness.k8s.io/recheck";
/// The digest of the last value of [`RECHECK_KEY`] that has been acted on.
pub const RECHECK_SEEN_KEY: &str = "readiness.k8s.io/recheck-seen";

/// A container's last words can be 4 KB, and every node's are kept in memory.
const MESSAGE_BYTES: usize = 500;

/// A node with no result for a check is untested.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckResult {
    /// The name of the check, for people who read the annotation.
    pub check: Text,
    pub state: CheckState,
    /// The UID of the Node, because a restored or copied Node brings its annotations to another machine.
    pub node: Id,
    /// The digest of the node's `systemUUID`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub boot: Option<Id>,
    /// The value of [`RECHECK_KEY`] when the round began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recheck: Option<Digest>,
    /// When the round began, unless it is the one with which the node joined.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Moment>,
    /// This is in the name of each pod. It changes with each round and each boot, so that no old pod is taken for a new one.
    pub series: Digest,
    /// The number of the last pod of the series whose outcome has been written down.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub pods: u32,
    /// The names of the pods that have cost an attempt in this round.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spent: Vec<Text>,
    /// How many pods in a row have come to no verdict.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub wasted: u32,
    /// The digest of the template of the last pod that passed or cost an attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<Digest>,
    /// When the first pod of this round was made that could make Karpenter take the node for full.
    #[serde(default, rename = "largeSince", skip_serializing_if = "Option::is_none")]
    pub large_since: Option<Moment>,
    /// How the last pod of this round ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<Ending>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckState {
    Owed,
    Failed,
    Passed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ending {
    pub time: Moment,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i64>,
    /// The beginning of the container's termination message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<Box<str>>,
    /// What happened, where the exit code does not say it all. The words follow the name of the pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Box<str>>,
    /// The name of another rule that held the node, which is why the pod's failure did not count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<Text>,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

/// The beginning of a text from a pod or a node, on one line. This is `None` if nothing is left of it.
pub fn excerpt(text: &str) -> Option<Box<str>> {
    let mut text = printable(text);
    text.truncate(text.floor_char_boundary(MESSAGE_BYTES));
    (!text.is_empty()).then(|| text.trim_end().into())
}

impl CheckResult {
    /// A node can write its own annotations, so all that can reach an event or a suggested command is checked first.
    pub fn parse(annotation: &str) -> Option<Self> {
        let mut result: Self = serde_json::from_str(annotation).ok()?;
        result.spent.retain(|pod| syntax::is_dns_subdomain(pod));
        result.spent.truncate(MOST_ATTEMPTS);
        result.spent.shrink_to_fit();
        if let Some(last) = &mut result.last {
            last.message = last.message.as_deref().and_then(excerpt);
            last.cause = last.cause.as_deref().and_then(excerpt);
            last.gate.take_if(|rule| !syntax::is_dns_subdomain(rule));
        }
        syntax::is_dns_subdomain(&result.check).then_some(result)
    }

    /// When the last pod ended.
    pub fn time(&self) -> Option<Moment> {
        self.last.as_ref().map(|last| last.time)
    }
}

impl Ending {
    pub fn by(cause: &str, time: Moment) -> Self {
        Self { time, cause: excerpt(cause), ..Self::default() }
    }

    /// How the pod ended, in words that follow its name.
    pub fn describe(&self) -> String {
        let exit = self.exit_code.map(|code| format!("ended with exit code {code}"));
        let parts = Vec::from_iter(self.cause.as_deref().into_iter().chain(exit.as_deref()));
        let gate = self.gate.as_ref().map(|rule| format!(" while rule {rule} held the node")).unwrap_or_default();
        let message = self.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
        format!("{}{gate}{message}", parts.join(", and "))
    }
}

impl Node {
    pub fn has_result_annotation(&self, check_key: &Text) -> bool {
        self.results.iter().any(|(key, _)| key == check_key)
    }

    /// The stored result of the check with this key, unless it has been copied from another Node.
    pub fn stored_result(&self, check_key: &Text) -> Option<&CheckResult> {
        let (_, result) = self.results.iter().find(|(key, _)| key == check_key)?;
        result.as_ref().filter(|result| result.node == self.uid)
    }

    /// The request to test the node again, if it has yet to be acted on.
    pub fn open_recheck(&self) -> Option<Digest> {
        self.recheck.filter(|request| Some(*request) != self.recheck_seen)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::fixtures::node;

    const FAILED: &str = r#"{"check":"burn-in","state":"failed","node":"uid-n","machine":"00000000000000a1","boot":"b-1","recheck":"00000000000000a2","since":"2026-01-02T03:00:00Z","series":"00000000000000a3","pods":3,"spent":["burn-in-00000000000000a3-3"],"wasted":1,"template":"00000000000000a4","largeSince":"2026-01-02T03:01:00Z","last":{"time":"2026-01-02T03:04:05Z","exitCode":7,"message":"GPU 3","cause":"why","gate":"cni"}}"#;

    #[test]
    fn the_stored_form_is_fixed_and_counts_only_on_its_own_node() {
        let owed = r#"{"check":"burn-in","state":"owed","node":"uid-n","series":"00000000000000a3"}"#;
        for stored in [FAILED, owed] {
            let result = CheckResult::parse(stored);
            assert_eq!(serde_json::to_string(result.as_ref().unwrap()).unwrap(), stored);
            let on = |name| Node { results: vec![("k".into(), result.clone())].into(), ..node(name, "a", None) };
            assert!(on("n").stored_result(&"k".into()).is_some() && on("copy").stored_result(&"k".into()).is_none());
        }
    }

    #[test]
    fn what_a_node_has_written_on_itself_stays_text() {
        let forged = FAILED.replace("a3-3", "a3; reboot").replace("GPU 3", &format!("\\u001b[2J{}", "é".repeat(999)));
        let result = CheckResult::parse(&forged.replace("cni", "c\\nni")).unwrap();
        let last = result.last.unwrap();
        assert_eq!((result.spent.len(), last.gate), (0, None));
        // What is written must read back the same, or the write would seem to have been undone.
        assert_eq!(excerpt("\u{7} a \u{7} b").as_deref(), Some("a b"));
        assert_eq!(last.message.unwrap().into_string(), format!("[2J{}", "é".repeat(248)));
    }
}
