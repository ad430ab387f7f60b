# Holds each new Linux node until its CNI agent is healthy, once. It needs cni-reporter.yaml, which sets the condition.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: cni
spec:
  conditions:
    - type: example.com/CNIReady
      requiredStatus: "True"
  enforcementMode: bootstrap-only
  taint:
    key: readiness.k8s.io/cni
    effect: NoSchedule
  nodeSelector:
    matchLabels:
      kubernetes.io/os: linux
  # Nodes that are already in service are left alone.
  disruptionBudget: 0
  holdTimeout: 10m
