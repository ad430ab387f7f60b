# Holds a new node until Cilium's agent is Ready on it. See docs/recipes.md.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: cilium
spec:
  daemonSets:
    - namespace: kube-system
      name: cilium
  enforcementMode: bootstrap-only
  taint:
    key: readiness.k8s.io/cilium
    effect: NoSchedule
  nodeSelector:
    matchLabels:
      kubernetes.io/os: linux
  # Nodes that are already in service are left alone.
  disruptionBudget: 0
  holdTimeout: 10m
