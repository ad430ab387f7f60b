# Lets the controller run checks in the namespace node-checks. For another namespace, copy checks.yaml.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - namespace.yaml
  - checks.yaml
