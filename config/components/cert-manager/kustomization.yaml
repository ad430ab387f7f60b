# The Issuer that the webhook and secure-metrics components get their certificates from.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - issuer.yaml
