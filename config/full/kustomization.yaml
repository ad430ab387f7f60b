# The default install with the webhook and secure metrics. It needs cert-manager.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../default
components:
  - ../components/cert-manager
  - ../components/webhook
  - ../components/secure-metrics
