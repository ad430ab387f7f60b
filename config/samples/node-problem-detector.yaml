# Keeps new pods off a node while node-problem-detector reports a problem. A node that it has not reported on passes.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: node-problems
spec:
  conditions:
    - {type: KernelDeadlock, requiredStatus: "False", defaultStatus: "False"}
    - {type: ReadonlyFilesystem, requiredStatus: "False", defaultStatus: "False"}
  enforcementMode: continuous
  taint:
    key: readiness.k8s.io/node-problem
    effect: NoSchedule
  nodeSelector:
    matchLabels:
      kubernetes.io/os: linux
  holdAfter: 30s
  releaseAfter: 2m
  disruptionBudget: 5%
