# Holds a node while Istio's CNI agent is meant for it and is not Ready. See docs/recipes.md.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: istio-cni
spec:
  daemonSets:
    - namespace: istio-system
      name: istio-cni-node
      whereScheduled: true
  enforcementMode: continuous
  taint:
    key: readiness.k8s.io/istio-cni
    effect: NoSchedule
  nodeSelector:
    matchLabels:
      kubernetes.io/os: linux
  disruptionBudget: 10%
  holdTimeout: 10m
