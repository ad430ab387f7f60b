apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nrr-configmap-role
  namespace: nrr-system
rules:
  # RBAC can limit this create to one name, because the controller makes the ConfigMap with a server-side apply.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [readiness-taints]
    verbs: [list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nrr-configmap-rolebinding
  namespace: nrr-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nrr-configmap-role}
subjects:
  - {kind: ServiceAccount, name: nrr-controller-manager, namespace: nrr-system}
