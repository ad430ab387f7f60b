//! Pretend machines for the walk-throughs, in their tests and in `make sandbox`.
//!
//! Kubernetes's own DaemonSet controller and scheduler decide which pods reach a node, so a missing toleration has its
//! real effect. Only the kubelets, the GPU Operator and Karpenter are stand-ins.

mod karpenter;
mod kubelets;

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread::JoinHandle,
    time::Duration,
};

use super::*;

const ROUND: Duration = Duration::from_millis(400);

/// The stand-ins act until this is dropped.
pub struct PretendMachines {
    running: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
    _controllers: Daemon,
}

/// What the stand-ins see in one round.
struct Seen {
    nodes: Vec<Value>,
    pods: Vec<Value>,
}

impl PretendMachines {
    /// Plays the kubelet of every node. The caller runs the scheduler.
    pub fn start(cluster: &Cluster) -> Self {
        let (api, (stop, stopped)) = (cluster.api.clone(), mpsc::channel());
        let thread = std::thread::spawn(move || {
            let mut bought = 0;
            while stopped.recv_timeout(ROUND) == Err(RecvTimeoutError::Timeout) {
                let seen = Seen { nodes: api.list(NODES), pods: api.list("/api/v1/pods") };
                seen.nodes.iter().for_each(|node| kubelets::act(&api, node, &seen));
                karpenter::act(&api, &seen, &mut bought);
            }
        });
        Self { running: Some((stop, thread)), _controllers: cluster.daemon_set_controller() }
    }

    /// The same, with the GPU Operator installed and an empty NodePool `gpu`.
    pub fn with_a_gpu_pool(cluster: &Cluster) -> Self {
        // Helm looks for a chart in the working directory before it asks a repository.
        cluster.link("tests/fixtures/gpu-operator", "nvidia/gpu-operator");
        cluster.helm("install gpu-operator tests/fixtures/gpu-operator -n gpu-operator --create-namespace").ok();
        karpenter::install(cluster);
        Self::start(cluster)
    }
}

impl Drop for PretendMachines {
    fn drop(&mut self) {
        let (stop, thread) = self.running.take().unwrap();
        drop(stop);
        assert!(thread.join().is_ok() || std::thread::panicking(), "a stand-in has failed");
    }
}

impl Seen {
    fn pods_on<'a>(&'a self, node: &'a Value) -> impl Iterator<Item = &'a Value> {
        self.pods.iter().filter(|pod| pod["spec"]["nodeName"] == node.name())
    }
}

fn pod_path(pod: &Value) -> String {
    format!("/api/v1/namespaces/{}/pods/{}", pod["metadata"]["namespace"].text(), pod.name())
}

fn remove_pod(api: &Api, pod: &Value) {
    api.delete(&format!("{}?gracePeriodSeconds=0", pod_path(pod)));
}

fn is_being_deleted(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}
