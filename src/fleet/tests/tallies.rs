//! Whatever happens, the running counts agree with a scan, and no node that needs a write is forgotten.

use proptest::{
    collection::vec,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed},
};

use super::rig::*;
use crate::policy::{
    rule::{Rule, ValidSpec},
    status::Tally,
    tests::properties::{nodes, scenes},
};

const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

#[derive(Clone, Debug)]
enum Happening {
    Put(&'static str, Box<Node>),
    Report(&'static str, bool),
    Delete(&'static str),
    SetRules(Vec<Rule>),
    /// Gives the first rule the spec of the first of these, but not its taint, which cannot be edited.
    Edit(Vec<Rule>),
    /// Answers the first patch with this code.
    Answer(u16),
    Wait(f64),
    List,
}

fn happenings() -> impl Strategy<Value = Happening> {
    prop_oneof![
        4 => (select(&NAMES[..]), nodes()).prop_map(|(name, node)| Happening::Put(name, node.into())),
        4 => (select(&NAMES[..]), any::<bool>()).prop_map(|(name, up)| Happening::Report(name, up)),
        1 => select(&NAMES[..]).prop_map(Happening::Delete),
        1 => scenes().prop_map(Happening::SetRules),
        2 => scenes().prop_map(Happening::Edit),
        8 => select(&[200, 200, 200, 403, 422, 429, 504][..]).prop_map(Happening::Answer),
        2 => select(&[0.5, 9.0, 70.0][..]).prop_map(Happening::Wait),
        1 => Just(Happening::List),
    ]
}

fn let_happen(rig: &mut Rig, happening: Happening) {
    match happening {
        Happening::Put(name, node) => {
            let uid = format!("{name} of {:?}", node.created).as_str().into();
            rig.put(Node { name: name.into(), uid, ..*node });
        }
        Happening::Report(name, _) | Happening::Delete(name) if !rig.stored.contains_key(name) => {}
        Happening::Report(name, up) => rig.report(name, up),
        Happening::Delete(name) => rig.delete(name),
        Happening::SetRules(rules) => rig.set_rules(rules),
        Happening::Edit(others) => {
            let mut rules = Vec::from_iter(rig.rules.iter().cloned());
            if let Some((rule, other)) = rules.first_mut().zip(others.first())
                && let (Ok(old), Ok(new)) = (&mut rule.spec, &other.spec)
            {
                *old = ValidSpec { taint: old.taint.clone(), whole_taint: old.whole_taint.clone(), ..new.clone() };
                rule.terminating = other.terminating;
            }
            rig.set_rules(rules);
        }
        Happening::Answer(code) => {
            let Some((name, version)) = rig.patches.values().map(|(node, _)| (node.name.clone(), node.version)).next()
            else {
                return;
            };
            match rig.stored.get(&name) {
                None => rig.refuse(&name, refusal(404)),
                Some(stored) if stored.version != version => rig.refuse(&name, refusal(409)),
                Some(_) if code == 200 => rig.accept(&name),
                Some(_) => rig.refuse(&name, refusal(code)),
            }
        }
        Happening::Wait(seconds) => rig.wait(seconds),
        Happening::List => rig.list(),
    }
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn tallies_agree_with_a_scan_and_the_fleet_comes_to_rest(rules in scenes(), script in vec(happenings(), 0..50)) {
        let mut rig = Rig::leader(rules, []);
        for happening in script {
            let_happen(&mut rig, happening);
            let fleet = rig.overview();
            for (rule, tally) in fleet.tallies() {
                let states = fleet.nodes().map(|node| fleet.state(&node.name).unwrap());
                prop_assert_eq!(tally, &Tally::of(rule, states, &fleet.context));
            }
        }
        for _ in 0..100 {
            let happening = if rig.patches.is_empty() { Happening::Wait(10.0) } else { Happening::Answer(200) };
            let_happen(&mut rig, happening);
        }
        prop_assert_eq!(rig.fleet.next_deadline(), None);
        for node in rig.stored.values() {
            let state = rig.overview().state(&node.name).unwrap();
            prop_assert_eq!(crate::policy::plan::plan(state.node, state.memory, &rig.overview().context), []);
        }
        prop_assert!(rig.overview().tallies().all(|(rule, tally)| tally.next_in_budget(rule, tally.usages(rule).map(|(group, _)| group)).is_empty()));
    }
}
