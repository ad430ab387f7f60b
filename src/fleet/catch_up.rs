//! Catching up with a watch that may lag, before a budget is spent by a new leader or a finalizer is removed.
//!
//! The nodes are listed while the watch goes on, so that a joining node need not wait for the list of a large fleet.
//! The list only brings newer states. Deletions are left to the watch.

use std::{collections::HashSet, time::Instant};

use super::{Effect, Fleet, contact::Contact, observe::Versions};
use crate::policy::{node::Node, text::Text};

pub struct CatchUp {
    began: Instant,
    /// The UIDs of the nodes that have gone since then. A later page may still have them.
    gone: HashSet<Text>,
}

impl CatchUp {
    pub fn note_gone(&mut self, node: &Node) {
        self.gone.insert(node.uid.clone());
    }
}

impl Fleet {
    /// Asks for a list of the nodes, unless one has begun since `after`. Callers ask again for as long as they need it.
    pub(super) fn catch_up_with(&mut self, after: Instant) {
        let under_way = self.catch_up.as_ref().map(|catch_up| catch_up.began);
        // Without a watch, nothing would tell of a node that is deleted during the list.
        if self.is_watching_nodes() && self.nodes.listed_since.max(under_way) < Some(after) {
            self.catch_up = Some(CatchUp { began: self.now.instant, gone: HashSet::new() });
            self.effects.push(Effect::CatchUp);
        }
    }

    pub(super) fn catch_up_for_deleted_rules(&mut self) {
        let seems_done = |uid| self.view.rules.by_uid(uid).is_some_and(|rule| self.knows_of_no_trace(rule));
        let newest = self.work.deletions.iter().filter(|(uid, _)| seems_done(uid)).map(|(_, seen)| *seen).max();
        newest.into_iter().for_each(|seen| self.catch_up_with(seen));
    }

    pub(super) fn catch_up_listed(&mut self, page: Vec<Node>) {
        let is_lost = |node| self.catch_up.as_ref().is_some_and(|list| self.nodes.was_newer_before(node, list.began));
        if page.iter().any(is_lost) {
            // Only a restore of etcd takes a version back, so nothing that is known can be trusted.
            self.abandon_catch_up();
            self.update_contact(Contact::watch_broke);
            return self.effects.push(Effect::WatchAfresh);
        }
        for node in page {
            let is_there = self.catch_up.as_ref().is_some_and(|catch_up| !catch_up.gone.contains(&node.uid));
            if is_there && !self.nodes.is_outdated(&node) {
                self.store(node, Versions::MayBeSkipped);
            }
        }
    }

    pub(super) fn catch_up_ended(&mut self) {
        if let Some(catch_up) = self.catch_up.take() {
            self.nodes.listed_since = self.nodes.listed_since.max(Some(catch_up.began));
            self.announce_all_rules();
        }
    }

    /// The watch's own list does all that a catch-up would, and may be of a cluster that has been restored since.
    pub(super) fn abandon_catch_up(&mut self) {
        self.effects.extend(self.catch_up.take().map(|_| Effect::AbandonCatchUp));
    }
}
