# A pair of rules for Cluster Autoscaler, which needs no flag for them. Give both the same requirements and the same
# selector. See docs/reference/autoscalers.md.
#
# The first tells the autoscaler that a new node is still starting, so that it adds no second one for the same pod.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: agent-starting
spec:
  conditions:
    - type: example.com/AgentReady
      requiredStatus: "True"
  enforcementMode: bootstrap-only
  taint:
    key: startup-taint.cluster-autoscaler.kubernetes.io/agent
    effect: NoSchedule
  nodeSelector:
    matchLabels:
      pool: autoscaled
  # After 15 minutes with a start-up taint a node counts as unready, and enough of those stop all scaling.
  holdTimeout: 13m
  timeoutAction: Release
---
# The second keeps work off the node for as long as it fails, also once the first has let go.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: agent
spec:
  conditions:
    - type: example.com/AgentReady
      requiredStatus: "True"
  enforcementMode: continuous
  taint:
    key: status-taint.cluster-autoscaler.kubernetes.io/agent
    effect: NoSchedule
  nodeSelector:
    matchLabels:
      pool: autoscaled
