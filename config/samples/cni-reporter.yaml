# Reports the health of Calico's agent as example.com/CNIReady. Set the image to the one that you pushed, and for
# another CNI change CHECK_ENDPOINT. If you change CONDITION_TYPE or the account, change the policy too.
#
# RBAC cannot limit the reporter to one node or one condition, and a write to nodes/status also stores labels. This does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: cni-reporter
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes/status], operations: [UPDATE]}
  matchConditions:
    - name: is-the-reporter
      expression: request.userInfo.username == 'system:serviceaccount:kube-system:cni-reporter'
  variables:
    - name: conditionType
      expression: "'example.com/CNIReady'"
    # A pod's token names the node that the pod runs on.
    - name: ownNodes
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
    - name: versions
      expression: "[dyn(oldObject), dyn(object)]"
    # Each of these has the part that must not change, as it is before the write and after it.
    - name: metadata
      expression: >-
        variables.versions.map(node, node.metadata.filter(field, field != 'managedFields').map(field, [field, node.metadata[field]]))
    - name: status
      expression: >-
        variables.versions.map(node, node.status.filter(field, field != 'conditions').map(field, [field, node.status[field]]))
    - name: otherConditions
      expression: >-
        variables.versions.map(node, node.status.?conditions.orValue([]).filter(c, c.type != variables.conditionType))
  validations:
    - expression: object.metadata.name in variables.ownNodes
      message: the reporter may write only to the node that its pod runs on
    - expression: >-
        [variables.metadata, variables.status].all(part, sets.equivalent(part[0], part[1]))
        && variables.otherConditions[0] == variables.otherConditions[1]
      messageExpression: "'the reporter may change nothing but the condition ' + variables.conditionType"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: cni-reporter
spec:
  policyName: cni-reporter
  validationActions: [Deny]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cni-reporter
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: readiness-condition-reporter
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: cni-reporter
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: readiness-condition-reporter}
subjects:
  - {kind: ServiceAccount, name: cni-reporter, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cni-reporter
  namespace: kube-system
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: cni-reporter}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cni-reporter}
    spec:
      serviceAccountName: cni-reporter
      priorityClassName: system-node-critical
      # The agent listens on the host, and there is no pod network yet.
      hostNetwork: true
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      containers:
        - name: reporter
          image: readiness-condition-reporter:latest
          imagePullPolicy: IfNotPresent
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - {name: CONDITION_TYPE, value: example.com/CNIReady}
            - {name: CHECK_ENDPOINT, value: "http://localhost:9099/readiness"}
            - {name: CHECK_INTERVAL, value: 10s}
          resources:
            requests: {cpu: 5m, memory: 16Mi}
            limits: {memory: 32Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
