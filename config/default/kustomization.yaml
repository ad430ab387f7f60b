# The CRDs are left out, so that `kubectl delete -k` cannot take the rules with it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - ../rbac
  - ../manager
