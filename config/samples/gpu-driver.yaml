# Holds an NVIDIA GPU node until its driver's pod is Ready and all its GPUs are allocatable. See docs/gpu-pool.md.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: gpu-driver
spec:
  resources:
    - name: nvidia.com/gpu
      allHealthy: true
  # The GPU Operator can make a driver DaemonSet, with a generated name, for each operating system or kernel.
  daemonSetSelectors:
    - name: nvidia-driver
      namespace: gpu-operator
      selector:
        matchLabels:
          app.kubernetes.io/component: nvidia-driver
  enforcementMode: continuous
  taint:
    key: readiness.k8s.io/gpu-driver
    effect: NoSchedule
  nodeSelector:
    # Any value will do, because the GPU Operator sets this to "false" on a node that has lost its last GPU.
    matchExpressions:
      - {key: nvidia.com/gpu.present, operator: Exists}
  # The label can come a while after the node does.
  joinWindow: 10m
  holdAfter: 1m
  disruptionBudget: 10%
  holdTimeout: 20m
