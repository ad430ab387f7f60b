# Holds a new node until Spegel is Ready on it, so that its first pods pull from the mirror. See docs/recipes.md.
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: registry-mirror
spec:
  # Any Ready pod with this label will do, so the mirror can also be a static pod.
  pods:
    - name: mirror
      namespace: spegel
      selector:
        matchLabels:
          app.kubernetes.io/name: spegel
  enforcementMode: bootstrap-only
  taint:
    key: readiness.k8s.io/registry-mirror
    effect: NoSchedule
  nodeSelector:
    matchLabels:
      kubernetes.io/os: linux
  # Nodes that are already in service are left alone.
  disruptionBudget: 0
  # A node works without the mirror too, only more slowly.
  holdTimeout: 3m
  timeoutAction: Release
