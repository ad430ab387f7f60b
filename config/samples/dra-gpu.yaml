# Holds a GPU node until NVIDIA's DRA driver has published all eight of its GPUs. See docs/recipes.md.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: dra-gpu
spec:
  devices:
    - driver: gpu.nvidia.com
      atLeast: 8
      # A GPU's partitions are devices too, and must not stand in for a GPU that is missing.
      attributes:
        type: gpu
  enforcementMode: continuous
  taint:
    key: readiness.k8s.io/dra-gpu
    effect: NoSchedule
  # Use a label that these nodes register with.
  nodeSelector:
    matchLabels:
      pool: dra-gpu
  joinWindow: 10m
  disruptionBudget: 10%
  holdTimeout: 20m
