# A Flux Kustomization for a folder of rules. Set sourceRef and path to your own. See docs/gitops.md.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: node-readiness-rules
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./node-readiness-rules
  interval: 10m
  prune: true
  wait: true
  healthCheckExprs:
    - apiVersion: readiness.node.x-k8s.io/v1alpha1
      kind: NodeReadinessRule
      inProgress: status.observedGeneration != metadata.generation || !has(status.conditions)
      failed: status.conditions.exists(c, c.type == 'Ready' && c.status == 'False')
      current: status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
