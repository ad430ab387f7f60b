# Holds a GPU node while the driver's pod is not Ready. No reporter is needed, but the DaemonSet must tolerate the
# taint; `kubectl describe nrr gpu-driver` says so if it does not.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: gpu-driver
spec:
  daemonSets:
    - namespace: gpu-operator
      name: nvidia-driver-daemonset
  enforcementMode: continuous
  taint:
    key: readiness.k8s.io/gpu-driver
    effect: NoSchedule
  nodeSelector:
    matchLabels:
      nvidia.com/gpu.present: "true"
  # The label can come a while after the node does.
  joinWindow: 10m
  holdAfter: 1m
  disruptionBudget: 10%
  holdTimeout: 20m
