# Reports the health of Calico's agent as example.com/CNIReady. Set the image to the one that you pushed, and for
# another CNI change CHECK_ENDPOINT.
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
