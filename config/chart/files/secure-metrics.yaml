apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: nrr-metrics-certs
  namespace: nrr-system
spec:
  secretName: metrics-server-cert
  subject: {organizations: [node-readiness-controller]}
  dnsNames:
    - nrr-metrics-service.$(NRR_METRICS_NAMESPACE).svc
    - nrr-metrics-service.$(NRR_METRICS_NAMESPACE).svc.cluster.local
  issuerRef: {kind: Issuer, name: nrr-selfsigned-issuer}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nrr-metrics-auth-role
rules:
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nrr-metrics-auth-rolebinding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nrr-metrics-auth-role}
subjects:
  - {kind: ServiceAccount, name: nrr-controller-manager, namespace: nrr-system}
