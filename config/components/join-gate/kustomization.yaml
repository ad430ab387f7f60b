# Taints a node inside the API server, as it registers. For Kubernetes 1.36 and later.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - join-gate.yaml
