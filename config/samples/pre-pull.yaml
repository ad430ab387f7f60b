# Holds a new node until a large image is on it. See docs/recipes.md.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: pre-pull
  namespace: kube-system
spec:
  selector:
    matchLabels: {app: pre-pull}
  template:
    metadata:
      labels: {app: pre-pull}
    spec:
      # The pod turns Ready only once each of these has been pulled, and has run a command that ends at once.
      initContainers:
        - name: python
          image: python:3.13
          command: ["true"]
          resources:
            requests: {cpu: 1m, memory: 8Mi}
      containers:
        - name: idle
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 1m, memory: 8Mi}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 0
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
---
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: pre-pull
spec:
  daemonSets:
    - namespace: kube-system
      name: pre-pull
  enforcementMode: bootstrap-only
  taint:
    key: readiness.k8s.io/pre-pull
    effect: NoSchedule
  nodeSelector:
    matchLabels:
      kubernetes.io/os: linux
  # Nodes that are already in service are left alone.
  disruptionBudget: 0
  # A pod can still pull the image for itself.
  holdTimeout: 15m
  timeoutAction: Release
