//! A replica's requests, and how the model API server answers them.

use std::{collections::BTreeMap, rc::Rc, sync::Arc, time::Instant};

use serde_json::Value;

use super::{
    faults::Fault,
    model::{Node, Rule, SECOND, Time},
    oracle::{Evidence, Status, Term, Write},
    replica::Id,
    translate::{self, no_answer, refusal},
    world::World,
};
use crate::{
    api::RuleStatus,
    cluster::NotLeader,
    fleet::{Input, Refusal, RulesRead},
    policy::{
        self,
        plan::{
            change::{self, TaintChange},
            timeout_condition,
        },
        rule::RuleSet,
        text::Text,
    },
};

/// The client gives up on a request after this long.
const DEADLINE: Time = 15 * SECOND;

#[derive(Default)]
pub struct RuleReads {
    pub began: Option<Instant>,
    is_under_way: bool,
    is_wanted: bool,
    /// Whether the next read takes in the statuses, even if no spec has changed.
    pub wants_statuses: bool,
    count: u32,
    last: (Vec<Rule>, Arc<RuleSet>),
    /// Since when the fleet has had each rule's status held back, by name.
    held_back_since: BTreeMap<Text, Time>,
}

impl World {
    /// Gives a replica an answer, unless it has stopped leading. One from before a restore is cut off on its way.
    pub fn answer<T: 'static>(
        &mut self,
        term @ (id, _): Term,
        result: Result<T, Refusal>,
        input: impl FnOnce(Result<T, Refusal>) -> Input + 'static,
    ) {
        let (latency, was_restored) = (self.latency(), self.was_restored);
        self.on_replica(id, latency, move |world| {
            if world.replicas[id].term == term {
                world.feed(id, input(if world.was_restored == was_restored { result } else { Err(no_answer()) }));
            }
        });
    }

    /// The code and the `Retry-After` with which a gateway refuses a request, if it does.
    fn gateway_refusal(&mut self) -> Option<(u16, u32)> {
        let gateway = self.faults.iter().find_map(|fault| match *fault {
            Fault::Gateway(code, retry_after) => Some((code, retry_after)),
            _ => None,
        });
        gateway.filter(|_| self.random.bool())
    }

    /// Fails if a request about a node does not get as far as the API server.
    fn reach_server(&mut self, gateway_refusal: Option<(u16, u32)>) -> Result<(), Refusal> {
        match gateway_refusal {
            _ if self.has(Fault::Outage) => Err(no_answer()),
            Some((code, retry_after)) => Err(refusal(code, "refused by a gateway", retry_after)),
            None => Ok(()),
        }
    }

    pub fn get_node(
        &mut self,
        id: Id,
        name: Text,
        input: fn(Text, Result<Option<policy::node::Node>, Refusal>) -> Input,
    ) {
        let (term, latency) = (self.replicas[id].term, self.latency());
        self.at(self.now + latency, move |world| {
            let refused = world.gateway_refusal();
            let result =
                world.reach_server(refused).map(|()| world.store.nodes.get(&*name).map(|node| translate::node(node)));
            world.answer(term, result, move |result| input(name, result));
        });
    }

    /// What the replica had been told when it began the node's write, which is now if none is under way.
    pub fn evidence_for(&mut self, id: Id, name: &Text) -> &mut Evidence {
        let replica = &mut self.replicas[id];
        let told = || Evidence { planned_at: self.now, sources: replica.watches.sources.clone(), read_afresh: None };
        replica.evidence.entry(name.clone()).or_insert_with(told)
    }

    pub fn patch_node(&mut self, id: Id, node: &policy::node::Node, changes: &[TaintChange]) {
        let (name, term) = (node.name.clone(), self.replicas[id].term);
        let patch = match changes {
            [TaintChange { removes_condition: true, .. }] => timeout_condition::removal_patch(node),
            _ => change::patch(node, changes),
        };
        let input = {
            let name = name.clone();
            |result| Input::Patched { name, result }
        };
        self.oracle.check_not_throttled(term, &node.uid.to_string(), self.now);
        if !self.may_write(id) {
            return self.answer(term, Err(Refusal::from(&kube::Error::Service(NotLeader.into()))), input);
        }
        let evidence = self.evidence_for(id, &name).clone();

        let took = if self.has(Fault::SlowWrites) { self.random.u64(..34 * SECOND) } else { self.latency() };
        let is_answered = took < DEADLINE && !(self.has(Fault::LostAnswers) && self.chance(2));
        let (was_restored, uid) = (self.was_restored, node.uid.to_string());
        let land = move |world: &mut Self| {
            if world.was_restored != was_restored {
                return Err(no_answer());
            }
            let refused = world.gateway_refusal();
            if let Some((429, seconds @ 1..)) = refused.filter(|_| is_answered && !world.has(Fault::Outage)) {
                world.trace.count("Retry-After");
                world.oracle.note_throttled(term, &uid, world.now + Time::from(seconds) * SECOND);
            }
            world.reach_server(refused)?;
            world.land(&name, &patch, term, is_answered, evidence)
        };
        if is_answered {
            self.at(self.now + took, move |world| {
                let result = land(world).map(|node| translate::node(&node));
                world.answer(term, result, input);
            });
        } else {
            self.at(self.now + took, |world| drop(land(world)));
            self.at(self.now + took.min(DEADLINE), move |world| world.answer(term, Err(no_answer()), input));
        }
    }

    fn land(
        &mut self,
        name: &str,
        patch: &Value,
        term @ (id, _): Term,
        is_answered: bool,
        evidence: Evidence,
    ) -> Result<Rc<Node>, Refusal> {
        if self.has(Fault::NoPermission) {
            return Err(refusal(403, r#"cannot patch resource "nodes" in API group """#, 0));
        }
        let before = self.store.nodes.get(name).ok_or_else(|| refusal(404, "not found", 0))?.clone();
        let asked = translate::patched(&before, patch).ok_or_else(|| refusal(409, "the node has changed", 0))?;
        let admitted = self.admit(&before, asked.clone()).map_err(|code| refusal(code, "denied by a policy", 0))?;
        if !self.takes_writes() {
            return Err(refusal(500, "etcd is full", 0));
        }
        let is_late = !(self.replicas[id].is_running && self.replicas[id].term == term && self.may_write(id));
        self.tell(format_args!("a write of {term:?} lands: {patch}"));
        if self.pool.is_some() {
            return Ok(self.land_in_pool(&before, &asked, admitted));
        }
        let after = self.put_node(admitted);
        let write = Write { before: &before, asked: &asked, after: &after, evidence, term, is_late, is_answered };
        for what in self.oracle.check_write(&write, self.now) {
            self.trace.count(what);
        }
        Ok(after)
    }

    pub fn want_rules(&mut self, id: Id) {
        self.replicas[id].rule_reads.is_wanted = true;
        self.want_probe(id);
    }

    /// A read that is under way will do as a probe.
    pub fn want_probe(&mut self, id: Id) {
        if !std::mem::replace(&mut self.replicas[id].rule_reads.is_under_way, true) {
            self.on_replica(id, 0, move |world| world.read_rules(id));
        }
    }

    fn read_rules(&mut self, id: Id) {
        let (as_of, took, rules) = (self.instant(), 2 * self.latency(), self.store.rules.clone());
        let observed = self.store.observed.clone();
        let reads = &mut self.replicas[id].rule_reads;
        let is_probe = !std::mem::take(&mut reads.is_wanted);
        (reads.began, reads.count) = (if is_probe { reads.began } else { Some(as_of) }, reads.count + 1);
        let was_refused = reads.count.is_multiple_of(3) && self.has(Fault::ThrottledReads);
        let is_away = self.has(Fault::Outage);
        self.on_replica(id, took, move |world| {
            if is_away || was_refused {
                world.feed(id, Input::RuleReadFailed { was_refused: !is_away });
                world.replicas[id].rule_reads.is_wanted = true;
                return world.on_replica(id, SECOND, move |world| world.read_rules(id));
            }
            let reads = &mut world.replicas[id].rule_reads;
            if !is_probe && (std::mem::take(&mut reads.wants_statuses) || reads.last.0 != rules) {
                let compile = |rule: &Rule| policy::rule::Rule {
                    has_unobserved_edit: observed.get(&rule.uid).is_some_and(|observed| *observed < rule.generation),
                    ..translate::rule(rule)
                };
                reads.last.1 = Arc::new(RuleSet::new(rules.iter().map(compile).collect()));
                reads.last.0 = rules;
            }
            reads.is_under_way = false;
            let (rules, is_wanted) = (reads.last.1.clone(), reads.is_wanted);
            let read = Input::RulesRead(RulesRead { rules, as_of, statuses_as_of: as_of });
            world.feed(id, if is_probe { Input::Probed { began: as_of } } else { read });
            if is_wanted {
                world.want_rules(id);
            }
        });
    }

    /// Does what `controller::rule_reconciler` does, but only when the fleet asks. So news that is not sent is missed.
    pub fn reconcile_rule(&mut self, id: Id, name: Text, delay: Time) {
        self.on_replica(id, delay, move |world| {
            let replica = &world.replicas[id];
            let Some(rule) = replica.rule_reads.last.1.by_name(&name).filter(|_| world.may_write(id)) else { return };
            let is_this =
                |stored: &&Rule| *stored.uid == *rule.uid && stored.generation.cast_signed() == rule.generation;
            let Some(stored) = world.store.rules.iter().find(is_this) else { return };
            let Some(fleet) = replica.fleet.overview() else { return };
            let observed = world
                .store
                .observed
                .get(&stored.uid)
                .filter(|_| stored.has_check)
                .map(|observed| observed.cast_signed());
            let previous =
                RuleStatus { observed_generation: observed.or(Some(rule.generation)), ..RuleStatus::default() };
            let since = replica.rule_reads.held_back_since.get(&name).copied().unwrap_or(world.now);
            let patience = Time::try_from(fleet.status_patience(rule, &previous).as_micros()).unwrap();
            let patience_left = (since + patience).checked_sub(world.now).filter(|left| *left > 0);
            let summary = if patience_left.is_none() { fleet.status(rule, &previous, 0) } else { None };
            let (observed, summary) =
                summary.map(|(status, _)| (status.observed_generation, status.summary)).unwrap_or_default();
            // Only a status that has changed is sent. What becomes of it tells the fleet whether there is an outage.
            let sent = summary.map(|summary| serde_json::to_string(&summary).unwrap());
            let sent = sent.filter(|sent| world.store.summaries.get(&stored.uid) != Some(sent));
            if !world.takes_writes() {
                world.reconcile_rule(id, name, 2 * SECOND);
                if sent.is_some() {
                    world.feed(id, Input::WriteFailed);
                }
            } else if rule.terminating && fleet.is_done_with(rule) {
                world.oracle.check_finalizer_may_go(id, stored, &world.store);
                world.trace.count("finalizer removed");
                world.put_rule(&name, None);
            } else if let Some(left) = patience_left {
                world.replicas[id].rule_reads.held_back_since.insert(name.clone(), since);
                world.trace.count("status held back");
                world.reconcile_rule(id, name, left);
            } else if let Some(summary) = summary {
                world.replicas[id].rule_reads.held_back_since.remove(&name);
                let status = Status { matched: summary.matched, held: summary.held, failed: summary.failed };
                world.oracle.note_status(stored, status);
                world.store.observed.extend(observed.map(|observed| (stored.uid.clone(), observed.cast_unsigned())));
                if let Some(sent) = sent {
                    world.store.summaries.insert(stored.uid.clone(), sent);
                    world.feed(id, Input::WriteLanded);
                }
            }
        });
    }
}
