use std::time::{Duration, Instant};

use crate::support::*;

fn replica(cluster: &Cluster, url: &str) -> Controller {
    cluster.controller_at(url, &["--leader-elect"])
}

fn leader(cluster: &Cluster, url: &str) -> Controller {
    let leader = replica(cluster, url);
    wait_until("a leader", || leader.leads());
    leader
}

#[test]
fn only_the_leader_writes_and_a_standby_follows_sigterm_within_3s_and_sigkill_within_20s() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let mut first = leader(&cluster, &cluster.api.url);
    let mut second = replica(&cluster, &proxy.url);
    cluster.add_rule("r", json!({}));
    cluster.add_node(node("n", "False"));
    cluster.wait_status("r", json!({"summary": {"held": 1}}));
    assert!(proxy.calls(Call::writes).is_empty());
    assert!(!second.leads() && !second.scrape().contains("rule=\"r\""));
    assert_eq!(cluster.api.get(LEASE)["spec"]["leaseDurationSeconds"], 15);

    let stopped = Instant::now();
    assert!(first.terminate().success());
    second.wait_for_log("now the leader");
    assert!(stopped.elapsed() < Duration::from_secs(3));
    cluster.set("n", "Up", "True");
    cluster.wait_tainted(&[]);

    let third = replica(&cluster, &cluster.api.url);
    let killed = Instant::now();
    second.kill();
    cluster.set("n", "Up", "False");
    third.wait_for_log("now the leader");
    assert!(killed.elapsed() < Duration::from_secs(20));
    cluster.wait_tainted(&["n"]);
}

#[test]
fn a_leader_that_is_cut_off_has_stopped_before_the_other_starts() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let first = leader(&cluster, &proxy.url);
    let mut second = replica(&cluster, &cluster.api.url);
    cluster.add_rule("r", json!({}));
    cluster.wait_ready("r", "True", "Enforcing");
    proxy.inject(Fault::Hold, |_| true);
    second.wait_for_log("now the leader");
    assert!(first.log().contains("stopped writing") && !first.leads());

    proxy.forget_calls();
    proxy.heal();
    cluster.add_node(node("n", "False"));
    cluster.wait_status("r", json!({"summary": {"held": 1}}));
    assert!(proxy.calls(Call::writes).is_empty());

    second.terminate();
    cluster.set("n", "Up", "True");
    cluster.wait_status("r", json!({"summary": {"held": 0}}));
}

#[test]
fn a_live_holder_whose_clock_is_years_off_is_respected() {
    let cluster = Cluster::new();
    let proxy = Proxy::to(&cluster);
    let spec = |beat: usize| json!({"spec": {"holderIdentity": "upstream", "leaseDurationSeconds": 15, "renewTime": format!("2001-01-01T00:00:00.{beat:06}Z")}});
    let (leases, name) = LEASE.rsplit_once('/').unwrap();
    cluster.api.create(leases, &spec(0).with(json!({"metadata": {"name": name}})));
    let standby = replica(&cluster, &proxy.url);
    let mut beats = 1..;
    wait_until("more tries than fit in a lease", || {
        cluster.api.patch(LEASE, &spec(beats.next().unwrap()));
        proxy.calls(|call| call.path == LEASE).len() > 18
    });
    assert!(proxy.calls(Call::writes).is_empty());
    cluster.api.patch(LEASE, &json!({"spec": {"renewTime": "2999-01-01T00:00:00.000000Z"}}));
    standby.wait_for_log("now the leader");
}
