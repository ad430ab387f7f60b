# The same for Kubernetes 1.34 and 1.35, whose API server needs
#   --feature-gates=MutatingAdmissionPolicy=true --runtime-config=admissionregistration.k8s.io/v1beta1=true
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
  - ../inject-tolerations
patches:
  - target: {group: admissionregistration.k8s.io, name: "inject-daemonset-readiness-tolerations(-binding)?"}
    patch: |
      - {op: replace, path: /apiVersion, value: admissionregistration.k8s.io/v1beta1}
