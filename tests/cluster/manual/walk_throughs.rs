//! The two walk-throughs, each from a cluster with nothing installed to a node that passes.

use super::*;

const IMAGE: &str = concat!("registry.test/node-readiness-controller:", env!("CARGO_PKG_VERSION"));

/// Builds and installs. The image that is pushed must be the one that the Deployments name.
fn install(guide: &mut Guide, deployment: &str) -> Controller {
    let built = [&format!("--tag {IMAGE} ."), &format!("docker push {IMAGE}"), "cargo install --locked --path ."];
    assert_has(&guide.run_next(), &built);
    guide.run_next();
    let images = guide.cluster.kubectl("get deployments -n nrr-system -o jsonpath={..image}").ok();
    assert_eq!(images, [IMAGE; 2].join(" "));
    run_as_deployed(guide.cluster, NAMESPACE, deployment)
}

#[test]
fn a_general_pool() {
    let cluster = Cluster::bare();
    let (mut guide, _scheduler) = (Guide::open(&cluster, "general-pool"), cluster.scheduler());
    add_agent(&cluster, ("kube-system", "security-agent"), "example.com/other");
    let _controller = install(&mut guide, "nrr-node-readiness-controller-manager");
    assert_has(&guide.run_next(), &["condition met"]);
    assert_has(&guide.run_next(), &["kubectl patch daemonset -n kube-system security-agent"]);
    guide.run_next();
    assert_has(&guide.run_next(), &["No node's taints would change", "every-daemonset configured"]);

    let flag = page("general-pool").split_once("--register-with-taints=").unwrap().1.to_owned();
    cluster.add_node(node("new", "").tainted(&[flag.split_once(":NoSchedule").unwrap().0]));
    cluster.kubectl("run web --image=web").ok();
    wait_until("the node's object", || cluster.api.fetch(EVALUATIONS).text.contains("Held by every-daemonset"));
    assert_has(&guide.run_next(), &["NotAvailable", "new is held by 1 rule", "kube-system/security-agent"]);
    let _machines = PretendMachines::start(&cluster);
    cluster.wait_event("new", "TaintRemoved");
    assert_has(&guide.run_next(), &["1 node ready", "TaintAdopted", "the requirements are met"]);
    wait_eq(|| cluster.api.get("/api/v1/namespaces/default/pods/web")["spec"]["nodeName"].clone(), "new");
}

#[test]
fn a_gpu_pool_whose_labels_come_late_and_whose_first_machine_is_broken() {
    let cluster = Cluster::bare();
    let (mut guide, _scheduler) = (Guide::open(&cluster, "gpu-pool"), cluster.scheduler());
    let _machines = PretendMachines::with_a_gpu_pool(&cluster);
    let _controller = install(&mut guide, ACCOUNT);
    let history = History::start(&cluster.api);
    assert_has(&guide.run_next(), &["has been upgraded"]);
    assert_has(&guide.run_next(), &["burn-in condition met"]);
    assert_has(&guide.run_next(), &["No DaemonSet is kept off"]);
    (0..3).for_each(|_| drop(guide.run_next()));

    wait_until("the node's object", || cluster.api.fetch(EVALUATIONS).text.contains("Held by"));
    assert_has(&guide.run_next(), &["gpu-1", "Readiness taints keep the pod Pending"]);
    assert_has(&guide.run_next(), &["condition met", "No node is held by burn-in", "gpu-1 Replaced"]);
    assert_has(&guide.run_next(), &["GPU 3 has fallen off the bus"]);
    assert_eq!(cluster.api.get("/api/v1/namespaces/default/pods/first-job")["spec"]["nodeName"], "gpu-2");
    assert_eq!(cluster.result("gpu-2")["state"], "passed");

    let states = history.states();
    let of = |name| states.iter().filter(move |state| state.name() == name);
    assert!(of("gpu-1").all(|state| state.has_taint("readiness.k8s.io/burn-in")));
    let first = of("gpu-2").next().unwrap();
    assert!(first["metadata"]["labels"]["nvidia.com/gpu.present"].is_null() && first.taint_keys().len() == 3);
}

#[test]
fn the_values_for_the_gpu_operator_cover_every_sample_and_its_own_values_do_not() {
    let cluster = Cluster::new();
    let rules = std::fs::read_dir(format!("{ROOT}/config/samples")).unwrap();
    let rules = rules.flat_map(|file| objects_in(&format!("config/samples/{}", file.unwrap().file_name().display())));
    // The vendor's taint evicts, and its own driver lifts it whatever the GPU Operator does.
    let is_a_gate = |rule: &Value| rule["spec"]["taint"]["effect"] == "NoSchedule";
    cluster.apply(&Vec::from_iter(rules.filter(is_a_gate)));
    let kept_off = |values: &str| {
        cluster.apply(&objects(&cluster.helm(&format!("template tests/fixtures/gpu-operator {values}")).ok()));
        cluster.kubectl("readiness tolerations").ok()
    };
    assert_has(&kept_off(""), &["Rule burn-in keeps off 3 DaemonSets", "Rule dra-gpu keeps off 3 DaemonSets"]);
    assert_has(&kept_off("-f config/gpu/gpu-operator-values.yaml"), &["No DaemonSet is kept off"]);

    let values = &objects_in("config/gpu/gpu-operator-values.yaml")[0];
    for sample in ["gpu-driver", "burn-in", "dra-gpu", "every-daemonset"] {
        let key = objects_in(&format!("config/samples/{sample}.yaml")).pop().unwrap()["spec"]["taint"]["key"].take();
        for deployment in [&values["operator"], &values["node-feature-discovery"]["master"]] {
            assert!(deployment["tolerations"].each("key").contains(&key.text().to_owned()), "{key}");
        }
    }
}
