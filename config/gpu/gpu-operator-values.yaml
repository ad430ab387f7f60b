# Values for the chart of NVIDIA's GPU Operator, which let its pods onto a held node. See docs/gpu-pool.md.
# Each list replaces the one that you have, so add any entry that you rely on.

# These DaemonSets tolerate every NoSchedule taint, so that no gate which you add later can lock them out.
daemonsets:
  tolerations: &every-gate
    - {operator: Exists, effect: NoSchedule}

# A Deployment that did the same could be put on a dead node, so these name their keys. They matter only if all your
# workers are gated. Then add the key of each other gate that waits for a GPU.
operator:
  tolerations: &gpu-gates
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
    - {key: readiness.k8s.io/gpu-driver, operator: Exists}
    - {key: readiness.k8s.io/burn-in, operator: Exists}
    - {key: readiness.k8s.io/dra-gpu, operator: Exists}
    - {key: readiness.k8s.io/daemonsets, operator: Exists}

node-feature-discovery:
  worker:
    tolerations: *every-gate
  master:
    tolerations: *gpu-gates
