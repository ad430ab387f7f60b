image:
  # A placeholder: no image is published. Build and push one with `make image`.
  repository: node-readiness-controller
  # The chart's appVersion when empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Each item is a name beside the fields of a rule's spec. Removing an item deletes the rule and releases its nodes.
#   - name: cni
#     conditions: [{type: example.com/CNIReady, requiredStatus: "True"}]
#     enforcementMode: bootstrap-only
#     taint: {key: readiness.k8s.io/cni, effect: NoSchedule}
#     nodeSelector: {matchLabels: {kubernetes.io/os: linux}}
nodeReadinessRules: []

nameOverride: ""
fullnameOverride: ""
namespaceOverride: ""
commonLabels: {}
podLabels: {}
podAnnotations: {}

# Without leaderElection, one replica runs whatever this says.
replicaCount: 2
leaderElection:
  enabled: true
  # The release's namespace when empty.
  namespace: ""
podDisruptionBudget:
  enabled: true
  # With neither set, maxUnavailable is 1. With both, maxUnavailable wins.
  minAvailable: null
  maxUnavailable: null

priorityClassName: system-cluster-critical
resources:
  requests: {cpu: 50m, memory: 48Mi}
  limits: {memory: 128Mi}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
nodeSelector:
  kubernetes.io/os: linux
# It must run on the nodes that it holds. The order is what makes it leave a dead node.
tolerations:
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 120}
  - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 120}
  - {operator: Exists}
affinity: {}
# When empty, replicas prefer different nodes.
topologySpreadConstraints: []

rbac:
  create: true
serviceAccount:
  create: true
  name: ""
  annotations: {}

healthProbeBindAddress: ":8081"
# null leaves the program's default.
controller:
  kubeAPIQPS: null
  kubeAPIBurst: null
  nodeConcurrentReconciles: null
  ruleConcurrentReconciles: null
  statusNodeLimit: null

metrics:
  enabled: true
  secure: false
  bindAddress: ":8443"
  service:
    port: 8443
  certDir: /tmp/k8s-metrics-server/metrics-certs
  # Mounted when secure. With "", the controller signs a certificate itself.
  certSecretName: metrics-server-cert
# A ServiceMonitor and alerts, for the Prometheus Operator.
monitoring:
  enabled: false
  # What your Prometheus selects them by.
  labels: {}

# webhook runs the server, and validatingWebhook has the API server call it.
webhook:
  enabled: false
  port: 9443
  certDir: /tmp/k8s-webhook-server/serving-certs
  certSecretName: webhook-server-certs
validatingWebhook:
  enabled: false
  failurePolicy: Fail
  # Base64 PEM. Needed only without certManager.
  caBundle: ""
certManager:
  enabled: false

joinGate:
  enabled: false
  # v1 or v1beta1. When empty, v1 if the cluster has it.
  apiVersion: ""
