# Lets rules with timeoutAction: Condition write the status of nodes.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - timeout-condition.yaml
