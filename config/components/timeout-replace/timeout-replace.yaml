apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nrr-timeout-replace-role
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nrr-timeout-replace-rolebinding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nrr-timeout-replace-role}
subjects:
  - {kind: ServiceAccount, name: nrr-controller-manager, namespace: nrr-system}
