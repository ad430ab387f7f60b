# Flux Kustomizations for the rules, the controller and the CRD. Set each sourceRef and path to your own. See docs/install.md.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: node-readiness-rules
  namespace: flux-system
spec:
  # Never make the rules wait for the controller. Where nodes register with a taint, its strict replica waits for the rules.
  dependsOn: [{name: node-readiness-crd}]
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./node-readiness-rules
  interval: 10m
  # With the webhook, rules are refused until a replica runs.
  retryInterval: 30s
  prune: true
  wait: true
  healthCheckExprs:
    - apiVersion: readiness.node.x-k8s.io/v1alpha1
      kind: NodeReadinessRule
      inProgress: status.observedGeneration != metadata.generation || !has(status.conditions)
      failed: status.conditions.exists(c, c.type == 'Ready' && c.status == 'False')
      current: status.conditions.exists(c, c.type == 'Ready' && c.status == 'True')
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: node-readiness-controller
  namespace: flux-system
spec:
  dependsOn: [{name: node-readiness-crd}]
  sourceRef: {kind: GitRepository, name: flux-system}
  # Name your image in an overlay on this, or in `images` here.
  path: ./config/default
  interval: 10m
  prune: true
  wait: true
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: node-readiness-crd
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./crds
  interval: 10m
  # Deleting the CRD would delete every rule.
  prune: false
  wait: true
