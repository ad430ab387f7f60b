//! Churn under every fault, judged by an independent oracle. A seed fixes the choices, though not their timing.

mod churn;
mod guard_rails;
mod oracle;
mod oracle_tests;
mod replicas;

use std::{
    panic::catch_unwind,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    time::Duration,
};

use fastrand::Rng;

use crate::{
    daemon_sets::{DAEMON_SETS, PODS},
    support::*,
};
use churn::{Churn, beat, rival_step};
use guard_rails::stamped;
use oracle::Sighting;
use replicas::Replicas;

const STEPS_PER_FAULT: usize = 40;
const SEEDS_AT_ONCE: usize = 4;

#[derive(Clone, Copy, Debug)]
enum Trouble {
    /// The leader gets this signal.
    Signal(&'static str),
    ServerRestart,
    ExpiredWatch,
    SilentWatch,
    Answer(Fault),
    RevokedPermission,
}

struct Recorder {
    watch: Watch,
    sightings: Arc<Mutex<Vec<Sighting>>>,
}

impl Recorder {
    fn start(api: &Api, sightings: Arc<Mutex<Vec<Sighting>>>) -> Self {
        let (list, sink) = (api.get(NODES), sightings.clone());
        sightings.lock().unwrap().push(Sighting::All(list["items"].items().iter().cloned().map(stamped).collect()));
        let watch = Watch::start(api, NODES, list.version(), move |line| {
            let mut event: Value = serde_json::from_str(line).unwrap();
            let node = event["object"].take();
            sink.lock().unwrap().push(if event["type"] == "DELETED" {
                Sighting::Gone(node.name().to_owned())
            } else {
                Sighting::State(stamped(node))
            });
        });
        Self { watch, sightings }
    }

    fn stop(self, api: &Api) -> Arc<Mutex<Vec<Sighting>>> {
        self.watch.catch_up(api);
        self.sightings
    }
}

/// Runs `work`, while another thread takes a `step` after each `gap`.
fn while_repeating<T>(gap: Duration, mut step: impl FnMut() + Send, work: impl FnOnce() -> T) -> T {
    let (is_working, work_ends) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        // Dropping the sender ends the thread, also when the test fails.
        let _is_working = is_working;
        scope.spawn(move || {
            while work_ends.recv_timeout(gap) == Err(RecvTimeoutError::Timeout) {
                step();
            }
        });
        work()
    })
}

fn run_seed(seed: u64) {
    let cluster = Cluster::new();
    while_repeating(Duration::from_secs(1), || beat(&cluster.api), || churn_and_judge(&cluster, seed));
}

/// Each rule that holds a node must be in its object as a holder, and no rule whose taint the node lacks.
fn nodes_with_a_wrong_evaluation(cluster: &Cluster) -> Vec<String> {
    let objects = cluster.api.list(EVALUATIONS);
    let is_right = |node: &Value| {
        let Some(object) = objects.iter().find(|object| object.name() == node.name()) else { return false };
        let entries = object["status"]["rules"].items();
        let holders = Vec::from_iter(entries.iter().filter(|entry| entry["taintStatus"] == "Present"));
        let holds = |uid: &&str| node.record(uid).is_some_and(|record| node.has_taint(record["key"].text()));
        node.annotated(RECORD).into_iter().filter(holds).all(|uid| holders.iter().any(|entry| entry["ruleUID"] == uid))
            && holders.iter().all(|entry| node.has_taint(entry["taintKey"].text()))
            && object["status"]["state"] == if holders.is_empty() { "Available" } else { "NotAvailable" }
            && object["metadata"]["ownerReferences"].each("uid") == [node.uid()]
    };
    cluster.api.list(NODES).iter().filter(|node| !is_right(node)).map(|node| node.name().to_owned()).collect()
}

fn churn_and_judge(cluster: &Cluster, seed: u64) {
    let (proxy, mut random) = (Proxy::to(cluster), Rng::with_seed(seed));
    proxy.shrink_pages(7);
    let mut churn = Churn::new(cluster, random.u64(..));
    // One seed in three has a lone controller with no Lease.
    let has_election = !seed.is_multiple_of(3);
    let mut troubles = vec![
        // Each of these takes a whole Lease to get over, so a seed has only one of them.
        Trouble::Signal(if seed % 3 == 1 { "STOP" } else { "KILL" }),
        Trouble::Signal("TERM"),
        Trouble::ServerRestart,
        Trouble::ExpiredWatch,
        Trouble::SilentWatch,
        Trouble::RevokedPermission,
    ];
    troubles.extend([Fault::None, Fault::Refuse(429), Fault::Refuse(500), Fault::LoseReply].map(Trouble::Answer));
    random.shuffle(&mut troubles);
    println!("seed {seed}: {troubles:?}");

    let (api, mut rivals) = (&cluster.api, random.fork());
    let meddle = || rival_step(api, &mut rivals);
    let (replicas, recorder) = while_repeating(Duration::from_millis(30), meddle, || {
        let (mut replicas, mut recorder) =
            (Replicas::start(cluster, &proxy.url, has_election), Recorder::start(api, Arc::default()));
        for trouble in troubles {
            replicas.leader();
            match trouble {
                Trouble::Signal(signal) => {
                    churn.wave();
                    replicas.signal_leader(signal);
                }
                Trouble::ServerRestart => {
                    churn.wave();
                    // The controller can be back before the recorder is, and the oracle must see each of its steps.
                    proxy.inject(Fault::Refuse(503), Call::writes_node);
                    let sightings = recorder.stop(api);
                    cluster.restart_server();
                    wait_until("rules to be served", || api.fetch(RULES).is_ok());
                    recorder = Recorder::start(api, sightings);
                    proxy.heal();
                }
                Trouble::ExpiredWatch => proxy.expire_watches(),
                Trouble::SilentWatch => proxy.silence_watches(),
                Trouble::Answer(fault) => {
                    let dice = Mutex::new(random.fork());
                    proxy.inject(fault, move |call| {
                        (fault != Fault::LoseReply || call.writes()) && dice.lock().unwrap().bool()
                    });
                }
                Trouble::RevokedPermission => {
                    let choices = [
                        ("patch", "nodes"),
                        ("list", "nodereadinessrules"),
                        ("patch", "nodereadinessrules/status"),
                        ("get", "daemonsets"),
                    ];
                    let (verb, resource) = choices[random.usize(..choices.len())];
                    cluster.revoke(verb, resource);
                }
            }
            for _ in 0..STEPS_PER_FAULT {
                churn.step();
                std::thread::sleep(Duration::from_millis(random.u64(..60)));
            }
            proxy.heal();
            match trouble {
                Trouble::Signal(_) => replicas.recover(),
                Trouble::RevokedPermission => cluster.restore_permissions(),
                _ => {}
            }
        }
        (replicas, recorder)
    });

    let sightings = recorder.sightings.clone();
    let check_history = || {
        churn.ledger.check_history(&sightings.lock().unwrap()).unwrap_or_else(|wrong| panic!("seed {seed}: {wrong}"))
    };
    check_history();
    let check_at_rest = || churn.ledger.check_at_rest(&cluster.api.list(NODES), &cluster.api.list(RULES));
    // A silent watch takes half a minute, and the other seeds need the processor meanwhile.
    wait_eq(|| check_at_rest().inspect_err(|_| std::thread::sleep(Duration::from_millis(500))), Ok(()));
    wait_eq(|| nodes_with_a_wrong_evaluation(cluster), [""; 0]);
    recorder.stop(&cluster.api);
    check_history();
    assert!(replicas.are_healthy());
    assert!(!proxy.calls(|call| call.path == NODES && !call.parameter("continue").is_empty()).is_empty());
    [PODS, DAEMON_SETS].iter().for_each(|path| drop(cluster.api.delete(path).ok()));
    println!("seed {seed} passed, over {} states of nodes", sightings.lock().unwrap().len());
}

#[test]
fn one_seed() {
    run_seed(1);
}

#[test]
#[ignore = "takes half an hour; `make chaos` runs it"]
fn many_seeds() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let (first, last) = number("CHAOS_SEED").map_or((1, number("CHAOS_SEEDS").unwrap_or(50)), |seed| (seed, seed));
    let (next, failed) = (AtomicU64::new(first), Mutex::new(Vec::new()));
    let work = || {
        while let Some(seed) = Some(next.fetch_add(1, Ordering::SeqCst)).filter(|seed| *seed <= last) {
            if catch_unwind(|| run_seed(seed)).is_err() {
                println!("seed {seed} FAILED. Run it again with `make chaos SEED={seed}`");
                failed.lock().unwrap().push(seed);
            }
        }
    };
    std::thread::scope(|scope| (0..SEEDS_AT_ONCE).for_each(|_| drop(scope.spawn(work))));
    assert_eq!(*failed.lock().unwrap(), [0; 0], "these seeds failed");
}
