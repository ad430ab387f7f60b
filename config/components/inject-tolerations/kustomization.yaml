# Gives each DaemonSet the tolerations for the rules' taints, as it is written. For Kubernetes 1.36 and later.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - inject-tolerations.yaml
  - configmap-role.yaml
configurations:
  - namespace-fields.yaml
