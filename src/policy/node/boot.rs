//! A node's boots: the present one, what each rule has stored of it, and what this process has seen of the last reboot.

use serde::{Deserialize, Serialize};

use super::{Id, Node};
use crate::policy::{text::Text, time::Moment};

/// The key of a rule's [`Boot`] is this and the rule's UID.
pub const BOOT_PREFIX: &str = "readiness.k8s.io/boot-";
const MENTION: &str = "boot ID ";

/// What one rule knows of one boot of a node. This is a stored format, and later versions must read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Boot {
    pub id: Id,
    /// When a controller first saw the ID.
    pub seen: Moment,
    #[serde(default)]
    pub rejoined: Rejoined,
    /// Whether the node has yet to be Ready for long enough that its kubelet has corrected its pods and devices.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub settling: bool,
    #[serde(default)]
    pub reports: Vec<StoredReport>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rejoined {
    /// The boot was recent, so the node counts as joining.
    Joining,
    /// The boot was found late, so the node is still in service.
    InService,
    /// This is the first boot that the rule has met, or one that the node was over by the time that it was found.
    #[default]
    #[serde(other)]
    No,
}

/// A report as it was when the boot was stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredReport {
    pub name: Text,
    /// This changes when the report is made again. A resource, a driver or a label has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamp: Option<i64>,
    /// Whether the report is from before the boot.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub void: bool,
}

/// The boot that a condition's message says it was written in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NamedBoot {
    None,
    Present,
    Earlier,
}

impl NamedBoot {
    /// What the reporter puts at the end of its message.
    pub fn suffix(boot_id: &str) -> String {
        format!(" ({MENTION}{boot_id})")
    }

    pub fn in_message(message: &str, present_id: &str) -> Self {
        match message.rsplit_once(MENTION).and_then(|(_, rest)| rest.strip_suffix(')')) {
            Some(id) if id == present_id => Self::Present,
            Some(_) => Self::Earlier,
            None => Self::None,
        }
    }
}

/// A change of the boot ID between two states of a node that this process has had.
#[derive(Clone, Debug, PartialEq)]
pub struct SeenReboot {
    pub at: Moment,
    pub sight: Sight,
    /// The stamp of each condition in the earlier state.
    pub conditions: Vec<(Text, i64)>,
}

/// How closely a state of a node follows the one that was seen before it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sight {
    /// The state comes from the watch, or is the answer to our own write, so no state was skipped.
    Consecutive,
    /// The state was read while the watch was open. Any states that were skipped are therefore recent.
    BesideWatch,
    /// The state was read while no watch was open.
    AfterGap,
}

/// Most nodes have none of this, and then it costs one pointer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Boots(Option<Box<Known>>);

#[derive(Clone, Debug, Default, PartialEq)]
struct Known {
    /// By rule UID. A malformed annotation is `None`.
    stored: Vec<(Text, Option<Boot>)>,
    seen_reboot: Option<SeenReboot>,
}

impl Boots {
    pub fn annotations(&self) -> &[(Text, Option<Boot>)] {
        self.0.as_ref().map_or(&[], |known| &known.stored)
    }

    pub fn has_annotation(&self, rule_uid: &Text) -> bool {
        self.annotations().iter().any(|(uid, _)| uid == rule_uid)
    }

    pub fn stored(&self, rule_uid: &Text) -> Option<&Boot> {
        self.annotations().iter().find(|(uid, _)| uid == rule_uid)?.1.as_ref()
    }

    pub fn insert(&mut self, rule_uid: Text, boot: Option<Boot>) {
        self.remove(&rule_uid);
        let stored = &mut self.0.get_or_insert_default().stored;
        stored.reserve_exact(1);
        stored.push((rule_uid, boot));
    }

    pub fn remove(&mut self, rule_uid: &Text) {
        if let Some(known) = &mut self.0 {
            known.stored.retain(|(uid, _)| uid != rule_uid);
        }
        self.0.take_if(|known| known.stored.is_empty());
    }

    pub fn seen_reboot(&self) -> Option<&SeenReboot> {
        self.0.as_ref()?.seen_reboot.as_ref()
    }
}

impl Node {
    /// Remembers a reboot since `earlier`, the same node as last seen, for as long as some rule has yet to store it.
    pub fn note_reboot_since(&mut self, earlier: &Self, sight: Sight, now: Moment) {
        let Some((known, id)) = self.boots.0.as_mut().zip(self.boot_id.as_ref()) else { return };
        if known.stored.iter().filter_map(|(_, boot)| boot.as_ref()).all(|boot| boot.id == *id) {
            return;
        }
        known.seen_reboot = match &earlier.boot_id {
            Some(old) if old != id => {
                let stamps = earlier.conditions.iter().map(|condition| (condition.type_.clone(), condition.stamp()));
                Some(SeenReboot { at: now, sight, conditions: stamps.collect() })
            }
            _ => earlier.boots.seen_reboot().cloned(),
        };
    }
}

impl Boot {
    pub fn parse(annotation: &str) -> Option<Self> {
        let mut boot: Self = serde_json::from_str(annotation).ok()?;
        boot.reports.shrink_to_fit();
        (boot.id != "".into()).then_some(boot)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::fixtures::condition;

    #[test]
    fn the_stored_form_is_fixed() {
        let stored = r#"{"id":"0f8fad5b-d9cb-469f-a165-70867728950e","seen":"2026-01-02T03:04:05.678Z","rejoined":"joining","reports":[{"name":"Up","stamp":14400057601,"void":true},{"name":"label/a"}]}"#;
        let boot = Boot::parse(stored).unwrap();
        assert_eq!(serde_json::to_string(&boot).unwrap(), stored);
        assert_eq!(boot.reports[0].stamp, Some(condition("Up", true).stamp()));
    }

    #[test]
    fn a_message_names_a_boot_only_at_its_end() {
        let named = |message: &str| NamedBoot::in_message(message, "b-1");
        assert_eq!(named(&format!("ok{}", NamedBoot::suffix("b-1"))), NamedBoot::Present);
        assert_eq!(named("it said (boot ID b-1) (boot ID b-10)"), NamedBoot::Earlier);
        assert_eq!(["", "b-1", "(boot ID b-1) and more"].map(named), [NamedBoot::None; 3]);
    }

    #[test]
    fn unknown_fields_and_values_are_ignored_and_a_malformed_one_is_none() {
        let boot = Boot::parse(r#"{"id":"b","seen":"soon","rejoined":"later","more":1}"#).unwrap();
        assert_eq!((boot.rejoined, boot.reports.len()), (Rejoined::No, 0));
        assert_eq!(["", "{}", r#"{"id":"","seen":""}"#].map(Boot::parse), [None, None, None]);
    }
}
