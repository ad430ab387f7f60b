//! Events that wait to be published.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Mutex,
    time::{Duration, Instant},
};

use tokio::{sync::watch, time::sleep_until};

use super::{Posted, Reason, Subject};
use crate::{
    policy::text::{Text, shorten},
    process::lock,
    telemetry::metrics::METRICS,
};

/// This is enough for one rule's wave over the largest cluster.
const NORMAL_CAPACITY: usize = 5000;
const WARNING_CAPACITY: usize = 1000;
/// The API server takes no longer note.
const NOTE_BYTES: usize = 1024;
/// A rule's summaries come further apart for as long as the trouble lasts.
const FIRST_DIGEST_GAP: Duration = Duration::from_secs(1);
const LONGEST_DIGEST_GAP: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Outbox {
    queues: Mutex<Queues>,
    /// Whether anything has been posted since the publisher last found nothing to send.
    has_work: watch::Sender<bool>,
}

#[derive(Default)]
struct Queues {
    warnings: VecDeque<Posted>,
    normal: VecDeque<Posted>,
    digests: HashMap<(Subject, Reason), Digest>,
}

/// The nodes that gave one rule one kind of Warning since it was last told.
struct Digest {
    nodes: BTreeSet<Text>,
    /// The note of the first of `nodes`.
    example: String,
    due: Instant,
    gap: Duration,
}

impl Outbox {
    pub fn post(&self, subject: impl Into<Subject>, reason: Reason, note: &str) {
        let mut queues = lock(&self.queues);
        let subject = subject.into();
        // Events on rules are few and say the most, so they go first and are the last to be dropped.
        let (queue, capacity) = match reason.is_warning {
            true => (&mut queues.warnings, WARNING_CAPACITY),
            false => (&mut queues.normal, NORMAL_CAPACITY),
        };
        let posted = Posted { subject, reason, note: shorten(note, NOTE_BYTES).as_str().into() };
        if posted.subject.is_node {
            queue.push_back(posted);
        } else {
            queue.push_front(posted);
        }
        if queue.len() > capacity {
            queue.pop_back();
            METRICS.events_dropped.inc();
        }
        self.has_work.send_replace(true);
    }

    /// Tells the rule about a node's Warning, in one event for all the nodes that have had it lately.
    pub fn summarize(&self, rule: impl Into<Subject>, reason: Reason, node: &Text, note: &str) {
        let mut queues = lock(&self.queues);
        let new =
            || Digest { nodes: BTreeSet::new(), example: String::new(), due: Instant::now(), gap: FIRST_DIGEST_GAP };
        let digest = queues.digests.entry((rule.into(), reason)).or_insert_with(new);
        digest.nodes.insert(node.clone());
        if digest.nodes.first() == Some(node) {
            note.clone_into(&mut digest.example);
        }
        self.has_work.send_replace(true);
    }

    pub(super) fn take(&self, now: Instant) -> Option<Posted> {
        let mut queues = lock(&self.queues);
        queues.digests.retain(|_, digest| !digest.nodes.is_empty() || now < digest.due + 2 * digest.gap);
        let due = queues.digests.iter_mut().find(|(_, digest)| !digest.nodes.is_empty() && digest.due <= now);
        if let Some(((subject, reason), digest)) = due {
            let nodes = std::mem::take(&mut digest.nodes);
            let note = match (nodes.first()?, nodes.len()) {
                (node, 1) => format!("Node '{node}': {}", digest.example),
                (node, count) => format!("{count} nodes, such as '{node}': {}", digest.example),
            };
            digest.due = now + digest.gap;
            digest.gap = (digest.gap * 2).min(LONGEST_DIGEST_GAP);
            let note = shorten(&note, NOTE_BYTES).as_str().into();
            return Some(Posted { subject: subject.clone(), reason: *reason, note });
        }
        let posted = queues.warnings.pop_front().or_else(|| queues.normal.pop_front());
        self.has_work.send_replace(posted.is_some());
        posted
    }

    /// Waits until something is posted or a summary falls due.
    pub(super) async fn until_there_is_work(&self) {
        let due = lock(&self.queues).digests.values().filter(|digest| !digest.nodes.is_empty()).map(|d| d.due).min();
        tokio::select! {
            () = self.until_has_work_is(true) => {}
            () = sleep_until(due.unwrap_or_else(Instant::now).into()), if due.is_some() => {}
        }
    }

    /// Waits until the publisher has sent everything but the summaries that are not due yet.
    pub async fn until_idle(&self) {
        self.until_has_work_is(false).await;
    }

    async fn until_has_work_is(&self, wanted: bool) {
        // This fails only when the sender is gone, and the sender is a field of `self`.
        drop(self.has_work.subscribe().wait_for(|has_work| *has_work == wanted).await);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn subject(is_node: bool, name: &str) -> Subject {
        Subject { is_node, name: name.into(), uid: name.into() }
    }

    fn drain(outbox: &Outbox, now: Instant) -> Vec<String> {
        std::iter::from_fn(|| outbox.take(now)).map(|posted| posted.note.to_string()).collect()
    }

    #[test]
    fn the_queue_is_bounded_counts_what_it_drops_and_puts_warnings_first() {
        let (outbox, dropped) = (Outbox::default(), METRICS.events_dropped.get());
        (0..NORMAL_CAPACITY + 7).for_each(|_| outbox.post(subject(true, "n"), Reason::TAINT_ADDED, "added"));
        outbox.post(subject(true, "n"), Reason::HOLD_TIMED_OUT, &"é".repeat(2000));
        let notes = drain(&outbox, Instant::now());
        assert_eq!((notes.len(), METRICS.events_dropped.get() - dropped), (NORMAL_CAPACITY + 1, 7));
        assert!(notes[0].starts_with('é') && notes[0].len() <= NOTE_BYTES);
    }

    #[test]
    fn a_rule_gets_one_summary_for_many_nodes_and_the_next_one_later() {
        let outbox = Outbox::default();
        let fail = |node: &str| outbox.summarize(subject(false, "r"), Reason::HOLD_TIMED_OUT, &node.into(), node);
        (0..5000).rev().for_each(|n| fail(&format!("n{n:04}")));
        let now = Instant::now();
        assert_eq!(drain(&outbox, now), ["5000 nodes, such as 'n0000': n0000"]);
        fail("late");
        assert!(drain(&outbox, now).is_empty());
        assert_eq!(drain(&outbox, now + FIRST_DIGEST_GAP), ["Node 'late': late"]);
    }
}
