apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nrr-checks-role
  namespace: node-checks
rules:
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nrr-checks-rolebinding
  namespace: node-checks
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nrr-checks-role}
subjects:
  - {kind: ServiceAccount, name: nrr-controller-manager, namespace: nrr-system}
