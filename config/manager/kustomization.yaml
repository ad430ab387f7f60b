apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - strict-deployment.yaml
  - disruption-budget.yaml
  - resource-quota.yaml
  - metrics-service.yaml
  - flow-schema.yaml
configurations:
  - namespace-fields.yaml
labels:
  # A Deployment's selector cannot change, so these two are exactly upstream's.
  - includeSelectors: true
    pairs:
      app.kubernetes.io/name: nrrcontroller
      control-plane: controller-manager
