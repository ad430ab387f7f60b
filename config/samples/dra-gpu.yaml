# Holds a GPU node until NVIDIA's DRA driver has published all eight of its GPUs. See docs/recipes.md.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: dra-gpu
spec:
  devices:
    - driver: gpu.nvidia.com
      atLeast: 8
  enforcementMode: continuous
  taint:
    key: readiness.k8s.io/dra-gpu
    effect: NoSchedule
  # Use a label that these nodes register with.
  nodeSelector:
    matchLabels:
      pool: dra-gpu
  joinWindow: 10m
  # A kubelet deletes its node's ResourceSlices each time that it starts, and the driver then publishes them again.
  holdAfter: 1m
  disruptionBudget: 10%
  holdTimeout: 20m
