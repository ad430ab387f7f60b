# GKE refuses a critical pod outside kube-system unless a quota covers it. The number is meant to limit nothing.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: nrr-critical-pods
  namespace: nrr-system
spec:
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}
