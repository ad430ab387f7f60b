# Lets rules with timeoutAction: Replace delete Nodes.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - timeout-replace.yaml
