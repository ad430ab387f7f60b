# Asks for every GPU node to be tested again each Sunday. See docs/tasks.md.
# The rule's disruptionBudget must be above 0, or only cordoned nodes are tested.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: recheck-gpus
  namespace: nrr-system
spec:
  schedule: 0 3 * * 0
  jobTemplate:
    spec:
      template:
        spec:
          serviceAccountName: recheck-gpus
          restartPolicy: OnFailure
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: recheck
              # Put an image of your own here that has kubectl.
              image: YOUR-KUBECTL-IMAGE
              # Each run has a pod with another name, which makes the value new.
              command: [kubectl, annotate, nodes, --selector=pool=gpu, --overwrite, readiness.k8s.io/recheck=$(POD_NAME)]
              env:
                - name: POD_NAME
                  valueFrom:
                    fieldRef: {fieldPath: metadata.name}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: recheck-gpus
  namespace: nrr-system
---
# RBAC cannot limit this to one annotation, so the account can change any node's labels and taints too.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: recheck-gpus
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: recheck-gpus
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: recheck-gpus}
subjects:
  - {kind: ServiceAccount, name: recheck-gpus, namespace: nrr-system}
