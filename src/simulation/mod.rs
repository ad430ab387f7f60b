//! The real [`crate::fleet`] against a model cluster, on a virtual clock. A seed decides everything, and repeats exactly.
//!
//! The [`model`], the [`people`], the [`faults`] and the [`oracle`] share no code with the product. The other files are
//! the shell round each [`replica`].

mod election;
mod evaluations;
mod faults;
mod model;
mod oracle;
mod people;
mod pool;
mod replica;
mod requests;
mod sources;
mod translate;
mod watches;
mod world;

use std::{
    collections::BTreeMap,
    num::NonZero,
    panic::catch_unwind,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use world::{Script, Trace, World};

/// The seeds up to this one are run twice. That is enough for many of every kind, pools with checks included.
const LAST_REPEATED: u64 = 300;

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect(variable))
}

/// Every third seed has a second story, about giving machines up.
fn scripts(seed: u64) -> &'static [Script] {
    if seed.is_multiple_of(3) { &[Script::Machines, Script::Usual] } else { &[Script::Usual] }
}

fn run_and_repeat(seed: u64) -> Vec<Trace> {
    let run = |script: &Script| {
        let trace = World::run(seed, *script, false);
        let repeats = || World::run(seed, *script, false).digest() == trace.digest();
        assert!(seed > LAST_REPEATED || repeats(), "seed {seed} does not repeat");
        trace
    };
    scripts(seed).iter().map(run).collect()
}

#[test]
#[ignore = "needs an optimized build; `make simulate` runs it, and `make test` runs that"]
fn many_seeds() {
    if let Some(seed) = number("SIMULATION_SEED") {
        return scripts(seed).iter().for_each(|script| drop(World::run(seed, *script, true)));
    }
    let (next, last) = (AtomicU64::new(1), number("SIMULATION_SEEDS").unwrap_or(1000));
    let (failed, happened) = (Mutex::new(Vec::new()), Mutex::new(BTreeMap::<_, u64>::new()));
    let work = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for seed in seeds.take_while(|seed| *seed <= last && failed.lock().unwrap().len() < 10) {
            match catch_unwind(|| run_and_repeat(seed)) {
                Ok(traces) => traces.into_iter().flat_map(|trace| trace.counts).for_each(|(what, count)| {
                    *happened.lock().unwrap().entry(what).or_default() += count;
                }),
                Err(_) => failed.lock().unwrap().push(seed),
            }
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get);
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    let (failed, happened) = (failed.into_inner().unwrap(), happened.into_inner().unwrap());
    assert!(failed.is_empty(), "seeds {failed:?} failed. `make simulate SEED=...` tells the story of one");
    println!("{last} seeds passed: {happened:?}");
    // A script that no longer reaches these would pass for the wrong reason.
    for what in [
        "hold",
        "release",
        "completion",
        "place spent",
        "late write",
        "finalizer removed",
        "election",
        "rejoining",
        "watched reboot",
        "reboot in a gap",
        "timeout label",
        "taint put back",
        "hold passed on",
        "young node marked",
        "place beside a dead node's",
        "place in a default budget",
        "release under a bypass",
        "fresh read",
        "eviction",
        "hold for several requirements",
        "release under anyOf",
        "delayed hold under maxConditionAge",
        "delayed hold after a reboot",
        "place in a percentage",
        "vendor's taint lifted",
        "vendor's taint left",
        "hold ended by the vendor",
        "hold for DRA devices",
        "hold for an unhealthy device",
        "hold for a pod of any owner",
        "release beside a skipped DaemonSet",
        "Retry-After",
        "status held back",
        "release on a pass",
        "check run again after a reboot",
        "check on a copied Node",
        "check on a swapped machine",
        "check asked for",
        "check on a cordoned node",
        "check run again for a new template",
        "attempt spent on a witness's word",
        "debt held in service",
        "debt spared an eviction",
        "debt through a rename",
        "node spared by a wider joinWindow",
        "timeout condition",
        "replacement",
        "machine given up by a later leader",
        "dead machine given up",
        "machine given up after a rename",
        "machine given up for a broken agent",
        "machine given up for a broken template",
        "machine spared for its work",
        "replacement after a reset",
        "served node spared",
    ] {
        assert!(last < 1000 || happened.contains_key(what), "no seed had a {what}");
    }
}

#[test]
fn a_seed_repeats_exactly() {
    let digests = || [1, 2, 3].map(|seed| World::run(seed, scripts(seed)[0], false).digest());
    let first = digests();
    assert!(first == digests() && first[0] != first[1]);
}
