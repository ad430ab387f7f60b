//! Working out where a node stands with each rule, after anything that can have changed that.

use super::Leader;
use crate::{
    fleet::{Effect, Seen, queue::Lane, timers::Later},
    policy::{
        node::boot::Sight,
        plan::{checks, timeout_condition, timeout_label},
        rule::Rule,
        status::Standing,
        text::Text,
        time::sooner,
        waits::Decisive,
    },
};

/// What counting a node under some rules has found.
#[derive(Default)]
struct Count {
    /// Whether a rule has something to write, or a hold has just timed out.
    needs_evaluation: bool,
    is_timed_out: bool,
    wake_at: Option<Later>,
}

impl Leader {
    /// Counts every node again under the rules that have changed, and under those that depend on them. It queues the nodes
    /// that may need an evaluation, or with `queues_all` every node, behind those that have changed.
    pub(super) fn sweep(&mut self, has_changed: impl Fn(&Rule) -> bool, queues_all: bool, seen: &mut Seen) {
        let (rules, now) = (seen.view.rules.clone(), seen.view.now.instant);
        let affected = self.circles.update(has_changed, &rules, &seen.view.context(&self.followed.sources));
        let is_partial = affected.len() < rules.iter().len();
        for name in Vec::from_iter(seen.inventory.nodes().map(|node| node.name.clone())) {
            self.watch_attempts(&name, seen);
            let Some(entry) = seen.inventory.get_mut(&name) else { continue };
            let context = seen.view.context(&self.followed.sources);
            match is_partial {
                true => affected.iter().for_each(|rule| entry.streaks.track_rule(rule, &entry.node, &context)),
                false => entry.streaks.track(&entry.node, &context),
            }
            entry.track_faults(false, &context);
            let is_flagged = timeout_label::is_on(&entry.node) || timeout_condition::on(&entry.node).is_some();
            self.review_places(&name, seen);
            let count = self.count(&name, affected.iter().copied(), seen);
            // The rules that were not counted may have set the timer too.
            let set_by_others = if is_partial { self.timers.get(&name) } else { None };
            self.timers.set(&name, sooner(count.wake_at, set_by_others));
            let may_need_write = count.needs_evaluation || count.is_timed_out || is_flagged;
            if queues_all || may_need_write || !self.work.get(&name).is_empty() {
                self.queue.push(&name, Lane::Sweep, now);
            }
        }
        affected.iter().for_each(|rule| self.announcer.announce_sweep(&rule.name, now));
        self.announcer.note_news_of_all_nodes();
    }

    /// Queues and counts a node to which something has happened, whether or not it seems to need a write.
    pub(super) fn changed(&mut self, name: &Text, lane: Lane, seen: &mut Seen) {
        if seen.inventory.node(name).is_some() {
            self.enqueue_for_fresh_rules(name, lane, seen);
            self.recount(name, seen);
        }
    }

    /// Counts a node, and queues it only if it turns out to need a write. That is why a heartbeat mostly costs no request.
    pub(super) fn review(&mut self, name: &Text, seen: &mut Seen) {
        let count = self.recount(name, seen);
        if count.needs_evaluation && !self.queue.has(name) && !self.work.get(name).must_wait(seen.view.now.instant) {
            self.enqueue_for_fresh_rules(name, Lane::Changed, seen);
        }
        if self.announcer.announces_nodes() {
            self.announce_node(name, seen);
        }
    }

    /// A joining node is announced at once, and any other when no wave is in its way.
    fn announce_node(&mut self, name: &Text, seen: &mut Seen) {
        match self.overview(seen).precedence(name) {
            Some(precedence) if precedence.is_joining => {
                seen.effects.push(Effect::ReconcileNodes([name.clone()].into()))
            }
            Some(_) => self.announcer.note_news_of_node(name),
            // The node is queued, and is reviewed again at the end of its turn.
            None => {}
        }
    }

    /// Works out again where the node stands with every rule, and sets its timer. This follows everything that can change
    /// a standing. It never queues the node, and its only request is the read in [`Self::review_places`].
    fn recount(&mut self, name: &Text, seen: &mut Seen) -> Count {
        self.watch_attempts(name, seen);
        seen.inventory.track(name, Sight::Consecutive, &seen.view.context(&self.followed.sources));
        self.review_places(name, seen);
        let count = self.count(name, seen.view.rules.iter(), seen);
        self.timers.set(name, count.wake_at);
        count
    }

    /// Frees the places that the node will not use. If the doubt about a write has run out, this asks for a read of the node.
    fn review_places(&mut self, name: &Text, seen: &mut Seen) {
        if self.ledgers.with_place_for(name).next().is_none() {
            return;
        }
        let (Some(node), now) = (seen.inventory.node(name), seen.view.now.instant) else { return };
        let to_check = self.ledgers.with_place_for(name).filter_map(|ledger| ledger.review_doubt(node, now));
        seen.effects.extend(to_check.last().map(Effect::CheckNode));
        if self.work.get(name).attempt().is_none() {
            let needed = self.overview(seen).rules_where(name, |state, rule, context| state.needs_place(rule, context));
            self.ledgers.with_place_for(name).for_each(|ledger| ledger.free_place(name, &needed));
        }
    }

    /// Enters the node's standing in the ledger of each of these rules. It only reads `seen`, so it can make no request.
    fn count<'a>(&mut self, name: &Text, rules: impl Iterator<Item = &'a Rule>, seen: &Seen) -> Count {
        let (now, unrelated, overview) = (seen.view.now.instant, Standing::default(), self.overview(seen));
        let Some(state) = overview.state(name) else { return Count::default() };
        let mut count = Count { wake_at: self.ledgers.wake_at(name, now), ..Count::default() };
        let standings =
            Vec::from_iter(rules.map(|rule| (rule, Standing::of(rule, state, &self.circles, &overview.context))));
        for (rule, (new, changes_in)) in standings {
            let Some(ledger) = self.ledgers.get_mut(rule) else { continue };
            let old = ledger.tally().get(name).unwrap_or(&unrelated);
            count.needs_evaluation |= new.has_work || (new.is_timed_out && !old.is_timed_out);
            count.is_timed_out |= new.is_timed_out;
            count.wake_at = sooner(count.wake_at, changes_in.and_then(|wait| Later::after(wait, now)));
            if new != *old {
                if let Some(positions) = rule.valid().and_then(|spec| Decisive::between(spec, old, &new)) {
                    self.work.update(name, |work| work.decisive.set(rule, positions));
                }
                if new.has_failed_check
                    && let Some(node) = seen.inventory.node(name)
                {
                    ledger.note_failed_checks(node, seen.view.now.wall);
                }
                ledger.set_standing(name, new);
                self.announcer.announce(&rule.name, now);
            }
        }
        Count { wake_at: sooner(count.wake_at, self.work.get(name).wake_at(now)), ..count }
    }

    /// Notes what the node's pods cannot show later: that a requirement went while one ran, and whether it has a witness.
    fn watch_attempts(&mut self, name: &Text, seen: &Seen) {
        let Some(node) = seen.inventory.node(name) else { return };
        let context = seen.view.context(&self.followed.sources);
        let notes = checks::notes::of_pods(node, || seen.inventory.nodes(), &context);
        self.followed.sources.checks.set_notes(name, notes);
    }

    pub(super) fn share_budgets(&mut self, seen: &mut Seen) {
        if !seen.view.rules.iter().any(Rule::has_live_budget) {
            return;
        }
        let taken_back = self.ledgers.take_back_excess(|name| self.work.get(name).attempt().is_some());
        taken_back.iter().for_each(|name| self.review(name, seen));
        // A watch can lag, so only a list shows for certain what the last leader spent.
        seen.effects.extend(seen.inventory.catch_up_with(self.alone_since, &seen.view));
        if seen.inventory.listed_since() >= Some(self.alone_since) {
            self.ledgers.give_places().iter().for_each(|name| self.changed(name, self.usual_lane(name), seen));
        }
    }
}
