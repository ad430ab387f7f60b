//! `make demo` and `make sandbox`: the real controller and scheduler on a throwaway control plane.
#![allow(clippy::indexing_slicing)]

#[path = "../tests/support/mod.rs"]
mod support;

use support::*;

const CONDITION: &str = "example.com/CNIReady";

fn show(cluster: &Cluster, arguments: &str) -> String {
    println!("\n$ kubectl {arguments}");
    let output = cluster.kubectl(arguments).ok();
    print!("{output}");
    output
}

fn show_events(cluster: &Cluster) {
    println!("\n$ kubectl describe node worker-1 | sed -n '/^Taints/p; /^Events/,$p'");
    let description = cluster.kubectl("describe node worker-1").ok();
    let taints = description.lines().filter(|line| line.starts_with("Taints"));
    taints
        .chain(description.lines().skip_while(|line| !line.starts_with("Events")))
        .for_each(|line| println!("{line}"));
}

/// Shows the nodes' objects, once one of them has these words.
fn show_evaluations(cluster: &Cluster, words: &str) {
    wait_until(words, || cluster.api.fetch(EVALUATIONS).text.contains(words));
    assert_has(&show(cluster, "get nre"), &[words]);
}

fn main() {
    println!("Starting etcd, kube-apiserver and kube-scheduler on loopback, with crds/ and config/default applied...");
    let cluster = Cluster::disposable();
    let _scheduler = cluster.scheduler();
    println!("Starting the controller under its own ServiceAccount...");
    // The flag lets the sample for a vendor's taint work in the sandbox.
    let vendors_key = "--extra-taint-keys=ebs.csi.aws.com/agent-not-ready";
    let flags = [vendors_key, "--enable-node-readiness-evaluation", "--leader-elect"];
    let _controller = cluster.controller_at(&cluster.api.url, &flags);
    show(&cluster, "apply -f config/samples/cni-bootstrap.yaml");

    println!("\n== A node joins. It is Ready, but its CNI is not.");
    let not_ready =
        condition(CONDITION, "False").with(json!({"reason": "EndpointNotReady", "message": "BGP has no peers yet"}));
    cluster.add_node(
        node("worker-1", "").with(json!({"status": {"conditions": [condition("Ready", "True"), not_ready]}})),
    );
    cluster.wait_event("worker-1", "TaintAdded");
    show(&cluster, "run web --image=web");
    let pod = || cluster.api.get("/api/v1/namespaces/default/pods/web");
    wait_eq(|| pod().condition("PodScheduled")["reason"].clone(), "Unschedulable");
    cluster.wait_status("cni", json!({"summary": {"held": 1}}));
    wait_until("a hold that is long enough to show", || {
        let status: Value = serde_json::from_str(&cluster.kubectl("readiness status -o json").ok()).unwrap_or_default();
        status["rules"][0]["oldestHoldSeconds"].as_u64() >= Some(3)
    });
    show(&cluster, "get nrr");
    show_evaluations(&cluster, "Held by cni for example.com/CNIReady (False).");
    show(
        &cluster,
        "get pod web -o custom-columns=NAME:.metadata.name,PHASE:.status.phase,WHY:.status.conditions[0].reason",
    );
    assert_has(&show(&cluster, "readiness explain pod/web"), &["Rule cni keeps it off 1 node", CONDITION]);
    show(&cluster, "readiness explain worker-1");

    if std::env::args().any(|argument| argument == "--sandbox") {
        stay_up(&cluster);
    }

    println!("\n== The CNI comes up, and its reporter sets {CONDITION} to True.");
    cluster.report("worker-1", condition(CONDITION, "True").with(json!({"reason": "EndpointOK", "message": "up"})));
    wait_eq(|| pod()["spec"]["nodeName"].clone(), "worker-1");
    cluster.wait_status("cni", json!({"summary": {"held": 0}}));
    cluster.wait_event("worker-1", "TaintRemoved");
    show(&cluster, "get nrr");
    show_evaluations(&cluster, "No rule holds the node.");
    show(&cluster, "get pod web -o custom-columns=NAME:.metadata.name,NODE:.spec.nodeName");
    show_events(&cluster);
    show(&cluster, "readiness startup");
    println!("\nThe pod is bound. It does not start, because this node has no kubelet.");
    show_a_check(&cluster);
    println!("\nCleaning up.");
}

fn stay_up(cluster: &Cluster) -> ! {
    let _machines = PretendMachines::with_a_gpu_pool(cluster);
    println!("\n== The cluster stays up until Ctrl-C. To use it, paste this into another shell:\n");
    println!("export KUBECONFIG={} REGISTRY=sandbox", cluster.kubeconfig);
    println!("export PATH={}:$PATH", path_to_tools());
    println!("cd {}", cluster.checkout());
    println!("\nThere you can follow docs/gpu-pool.md or docs/runbook.md. This lets worker-1 pass:\n");
    let patch = json!({"status": {"conditions": [{"type": CONDITION, "status": "True"}]}});
    println!("kubectl patch node worker-1 --subresource=status -p '{patch}'");
    loop {
        std::thread::park();
    }
}

fn show_a_check(cluster: &Cluster) {
    println!("\n== Two GPU nodes join, under a rule with a check. The demo plays their kubelets.");
    cluster.add_components(&["checks"]);
    show(cluster, "apply -f config/samples/burn-in.yaml");
    let gpus = json!({"allocatable": {"nvidia.com/gpu": "8"}, "capacity": {"nvidia.com/gpu": "8"}});
    for name in ["gpu-1", "gpu-2"] {
        let status =
            gpus.clone().with(json!({"conditions": [condition("Ready", "True"), condition(CONDITION, "True")]}));
        cluster.add_node(node(name, "").in_pool("gpu").with(json!({"status": status})));
        cluster.next_check_pod(name);
    }
    show(cluster, "get pods -n node-checks -o custom-columns=NAME:.metadata.name,NODE:.spec.nodeName");

    println!("\n== The check succeeds on gpu-1, and fails twice on gpu-2.");
    for (name, code) in [("gpu-1", 0), ("gpu-2", 3), ("gpu-2", 3)] {
        cluster.run_check(name, code);
    }
    cluster.wait_status("burn-in", json!({"summary": {"held": 1, "timedOut": 1}}));
    show(cluster, "get nrr burn-in");
    show_evaluations(cluster, "check/burn-in (failed)");
    assert_has(&show(cluster, "readiness explain gpu-2"), &["exit code 3", "kubectl logs"]);
}
