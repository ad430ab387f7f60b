# Changes no node. `kubectl describe nrr security-agent` shows what it would do.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: security-agent
spec:
  dryRun: true
  conditions:
    - type: example.com/SecurityAgentReady
      requiredStatus: "True"
  enforcementMode: continuous
  taint:
    key: readiness.k8s.io/security-agent
    effect: NoSchedule
  nodeSelector:
    matchExpressions:
      - {key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}
  maxConditionAge: 15m
