# The default install, with the rights to run checks in the namespace node-checks and to replace nodes. See docs/gpu-pool.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../default
components:
  - ../components/checks
  - ../components/timeout-replace
