# Runs a test on each new GPU node once its GPUs are allocatable, and lets work in only if that succeeds. See docs/gpu-pool.md.
# The controller needs the kustomize component checks, or node-checks in the chart's checks.namespaces.
apiVersion: v1
kind: PodTemplate
metadata:
  name: gpu-burn
  namespace: node-checks
template:
  spec:
    automountServiceAccountToken: false
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists}
    containers:
      # This only shows that the GPUs answer. Put your own burn-in here, and ask for all of a node's GPUs.
      # Only the exit code counts. Some burn-in tools, gpu-burn among them, exit with 0 on a faulty GPU, so run such a
      # tool from a script that reads its output.
      - name: burn
        image: ubuntu:24.04
        command: [nvidia-smi]
        resources:
          limits: {nvidia.com/gpu: 1}
---
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: burn-in
spec:
  resources:
    - name: nvidia.com/gpu
      allHealthy: true
  checks:
    - name: burn-in
      namespace: node-checks
      podTemplate: gpu-burn
  enforcementMode: bootstrap-only
  taint:
    key: readiness.k8s.io/burn-in
    effect: NoSchedule
  # Use a label that these nodes register with.
  nodeSelector:
    matchLabels:
      pool: gpu
  # Nodes that are already in service are left alone, unless you cordon one and ask for it to be tested.
  disruptionBudget: 0
  holdTimeout: 30m
