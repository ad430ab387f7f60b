//! Stand-ins for the DaemonSets that the samples name, and for what each tells the cluster about its node.

use crate::{
    daemon_sets::daemon_set,
    kinds::{CSI_NODES, csi_node},
    support::*,
};

/// A pod with this image never turns Ready.
pub const BROKEN: &str = "broken";
pub const GPU_LABEL: &str = "nvidia.com/gpu.present";
pub const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
pub const EVICTING_KEY: &str = "readiness.k8s.io/evicting";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Agent {
    Reporter,
    Cilium,
    Ebs,
    Istio,
    GpuDriver,
    Mirror,
    PrePull,
}

impl Agent {
    pub const ALL: [Self; 7] =
        [Self::Reporter, Self::Cilium, Self::Ebs, Self::Istio, Self::GpuDriver, Self::Mirror, Self::PrePull];

    pub fn namespace_and_name(self) -> (&'static str, &'static str) {
        match self {
            Self::Reporter => ("kube-system", "cni-reporter"),
            Self::Cilium => ("kube-system", "cilium"),
            Self::Ebs => ("kube-system", "ebs-csi-node"),
            Self::Istio => ("istio-system", "istio-cni-node"),
            Self::GpuDriver => ("gpu-operator", "nvidia-driver-ubuntu"),
            Self::Mirror => ("spegel", "spegel"),
            Self::PrePull => ("kube-system", "pre-pull"),
        }
    }

    pub fn of(pod: &Value) -> Option<Self> {
        let owner = &pod["metadata"]["ownerReferences"][0]["name"];
        Self::ALL.into_iter().find(|agent| owner == agent.namespace_and_name().1)
    }

    pub fn path(self) -> String {
        let (namespace, name) = self.namespace_and_name();
        format!("/apis/apps/v1/namespaces/{namespace}/daemonsets/{name}")
    }

    pub fn runs_on(self, node: &Value) -> bool {
        match self {
            Self::GpuDriver => node["metadata"]["labels"][GPU_LABEL] == "true",
            Self::Istio => !node.has_taint(CONTROL_PLANE),
            _ => true,
        }
    }

    pub fn install(self, cluster: &Cluster) {
        let (namespace, name) = self.namespace_and_name();
        cluster.kubectl(&format!("create namespace {namespace}"));
        if self == Self::Reporter {
            cluster.kubectl("apply -f config/samples/cni-reporter.yaml").ok();
        } else if self == Self::PrePull {
            cluster.apply(&objects_in("config/samples/pre-pull.yaml")[..1]);
        } else {
            let labels = json!({"app": name, "app.kubernetes.io/name": name});
            let template = json!({"metadata": {"labels": labels}, "spec": self.pod_spec()});
            let component = if self == Self::GpuDriver { "nvidia-driver" } else { name };
            let metadata = json!({"name": name, "labels": {"app.kubernetes.io/component": component}});
            let own =
                json!({"metadata": metadata, "spec": {"selector": {"matchLabels": labels}, "template": template}});
            let wanted = daemon_set(json!([{"operator": "Exists"}])).with(own);
            cluster.api.create(&format!("/apis/apps/v1/namespaces/{namespace}/daemonsets"), &wanted);
        }
        cluster.api.patch(&self.path(), &json!({"spec": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": 8}}}}));
    }

    fn pod_spec(self) -> Value {
        let gates = ["cni", "cilium", "ebs-csi", "gpu-driver", "istio-cni", "node-problem", "evicting"];
        let only_gates = gates.map(|gate| json!({"key": format!("readiness.k8s.io/{gate}"), "operator": "Exists"}));
        match self {
            Self::Istio => json!({"tolerations": only_gates}),
            Self::GpuDriver => json!({"nodeSelector": {GPU_LABEL: "true"}}),
            _ => json!({}),
        }
    }

    pub fn roll_out(self, cluster: &Cluster, image: &str) {
        let (namespace, name) = self.namespace_and_name();
        cluster.kubectl(&format!("set image -n {namespace} daemonset/{name} *={image}")).ok();
    }

    pub fn is_rolled_out(self, cluster: &Cluster) -> bool {
        let stored = cluster.api.get(&self.path());
        let (status, wanted) = (&stored["status"], &stored["status"]["desiredNumberScheduled"]);
        status["observedGeneration"] == stored["metadata"]["generation"]
            && [&status["updatedNumberScheduled"], &status["numberReady"]] == [wanted; 2]
    }

    /// Tells the cluster what the agent would when it starts to work, or stops. The reply is that of the write, if any.
    pub fn announce(self, api: &Api, node: &Value, works: bool) -> Option<Reply> {
        let name = node.name();
        match self {
            Self::Reporter => {
                Some(api.report(name, condition("example.com/CNIReady", if works { "True" } else { "False" })))
            }
            Self::GpuDriver => {
                let gpus = |count| json!({"nvidia.com/gpu": count});
                let status =
                    json!({"status": {"allocatable": gpus(if works { "8" } else { "0" }), "capacity": gpus("8")}});
                Some(api.send("PATCH", &format!("{}/status", node_path(name)), MERGE, &status))
            }
            Self::Ebs => works.then(|| api.send("POST", CSI_NODES, JSON, &csi_node(node, &["ebs.csi.aws.com"]))),
            Self::Cilium | Self::Istio | Self::Mirror | Self::PrePull => None,
        }
    }
}
