apiVersion: v1
kind: ServiceAccount
metadata:
  name: nrr-controller-manager
  namespace: nrr-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nrr-manager-role
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [readiness.node.x-k8s.io]
    resources: [nodereadinessrules]
    verbs: [get, list, watch, patch]
  - apiGroups: [readiness.node.x-k8s.io]
    resources: [nodereadinessrules/status]
    verbs: [patch]
  # Only --enable-node-readiness-evaluation needs these two.
  - apiGroups: [readiness.node.x-k8s.io]
    resources: [nodereadinessevaluations]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [readiness.node.x-k8s.io]
    resources: [nodereadinessevaluations/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # Only rules with csiDrivers need this.
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [list, watch]
  # Only rules with devices need this.
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list, watch]
  # Only rules with daemonSets or daemonSetSelectors need the last two. Rules with pods need the last one.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nrr-manager-rolebinding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nrr-manager-role}
subjects:
  - {kind: ServiceAccount, name: nrr-controller-manager, namespace: nrr-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nrr-leader-election-role
  namespace: nrr-system
rules:
  # RBAC cannot limit a create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [ba65f13e.readiness.node.x-k8s.io]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nrr-leader-election-rolebinding
  namespace: nrr-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nrr-leader-election-role}
subjects:
  - {kind: ServiceAccount, name: nrr-controller-manager, namespace: nrr-system}
