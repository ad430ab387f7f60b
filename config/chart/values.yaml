image:
  # A placeholder: no image is published. Build and push one with `make image`.
  repository: node-readiness-controller
  # The chart's appVersion when empty.
  tag: ""
  # Such as sha256:0123..., which then decides in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Each item is a name, and optionally metadata, beside the fields of a rule's spec.
# Removing an item deletes the rule and releases its nodes.
#   - name: cni
#     metadata: {labels: {team: network}, annotations: {}}
#     conditions: [{type: example.com/CNIReady, requiredStatus: "True"}]
#     enforcementMode: bootstrap-only
#     taint: {key: readiness.k8s.io/cni, effect: NoSchedule}
#     nodeSelector: {matchLabels: {kubernetes.io/os: linux}}
nodeReadinessRules: []
# The PodTemplates that the rules' checks run. List each namespace in checks.namespaces too.
#   - name: gpu-burn
#     namespace: node-checks
#     template: {spec: {containers: [{name: burn, image: your-test}]}}
podTemplates: []
# Before `helm uninstall` removes the controller, a Job deletes those rules and waits until their nodes are released.
# It refuses while there is any other rule. Afterwards a second Job deletes the NodeReadinessEvaluations.
uninstallHook:
  enabled: true
  # Keep this below Helm's own --timeout, which is 5 minutes.
  timeoutSeconds: 280

nameOverride: ""
fullnameOverride: ""
namespaceOverride: ""
commonLabels: {}
podLabels: {}
podAnnotations: {}

# The total. One replica tolerates every taint, and the others run only on healthy nodes.
# Without leaderElection, one replica runs whatever this says.
replicaCount: 2
leaderElection:
  enabled: true
  # The release's namespace when empty.
  namespace: ""
# Gives the Lease's requests the API server's priority level leader-election.
flowSchema:
  enabled: true
podDisruptionBudget:
  enabled: true
  # With neither set, maxUnavailable is 1. With both, maxUnavailable wins.
  minAvailable: null
  maxUnavailable: null

priorityClassName: system-cluster-critical
# GKE admits a critical pod outside kube-system only under a quota.
resourceQuota:
  enabled: true
terminationGracePeriodSeconds: 10
resources:
  requests: {cpu: 50m, memory: 48Mi}
  limits: {memory: 256Mi}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
nodeSelector:
  kubernetes.io/os: linux
# These add to the chart's own. One with no key is ignored, because it would put every replica on dead nodes.
tolerations: []
# Without a podAntiAffinity here, replicas keep away from each other and from their predecessors.
affinity: {}
# When empty, replicas prefer different nodes.
topologySpreadConstraints: []
# For a rule that waits for the CNI. Each replica then needs a node of its own.
hostNetwork: false
# Admits traffic to the controller's ports only.
networkPolicy:
  enabled: false
  # Who may scrape, as a NetworkPolicy's peers. Anyone when empty.
  metricsFrom: []
  # More ingress rules, which are added to the chart's own.
  ingress: []
  # The controller may reach only these TCP ports, and DNS. It may reach anything when this is empty. Most network plugins
  # see the port behind the Service, so list that too: `kubectl get endpointslice kubernetes` shows it.
  apiServerPorts: []

extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

rbac:
  create: true
serviceAccount:
  create: true
  name: ""
  annotations: {}
  # With false, the token is mounted as a projected volume, unless extraVolumeMounts has its path.
  automountServiceAccountToken: true

healthProbeBindAddress: ":8081"
livenessProbe: {path: /healthz, initialDelaySeconds: 0, periodSeconds: 20}
readinessProbe: {path: /readyz, initialDelaySeconds: 0, periodSeconds: 5}
# null leaves the program's default.
controller:
  kubeAPIQPS: null
  kubeAPIBurst: null
  nodeConcurrentReconciles: null
  ruleConcurrentReconciles: null
  statusNodeLimit: null
  # Other people's taint keys that a rule with removeOnly may lift, such as ebs.csi.aws.com/agent-not-ready.
  extraTaintKeys: []
  logging:
    # With false the log is JSON, and with true it is plain lines.
    development: false
# Keeps an object for each node, so that `kubectl get nre` says why it is held.
nodeReadinessEvaluation:
  enabled: true

metrics:
  enabled: true
  # null is false, except that it stops an upgrade which would turn HTTPS into plain HTTP.
  secure: null
  bindAddress: ":8443"
  service:
    port: 8443
    # The port of bindAddress when null.
    targetPort: null
  # A ServiceMonitor alone. monitoring.enabled adds the alerts too.
  serviceMonitor:
    enabled: false
    labels: {}
    # These go into the ServiceMonitor's endpoint, whichever value turned it on. Empty ones are left out.
    interval: ""
    scrapeTimeout: ""
    relabelings: []
    metricRelabelings: []
    # This takes the place of the chart's own.
    tlsConfig: {}
  certDir: /tmp/k8s-metrics-server/metrics-certs
  # Mounted when secure. With "", or until the Secret exists, the controller signs a certificate itself.
  certSecretName: metrics-server-cert
# A ServiceMonitor and alerts, for the Prometheus Operator.
monitoring:
  enabled: false
  # What your Prometheus selects them by.
  labels: {}
  # Where your copy of this project's docs folder is served, for the runbook_url of each alert.
  docsUrl: ""

# webhook runs the server, and validatingWebhook has the API server call it. That takes certManager or a caBundle.
webhook:
  enabled: false
  port: 9443
  service:
    port: 443
    # webhook.port when null.
    targetPort: null
  certDir: /tmp/k8s-webhook-server/serving-certs
  certSecretName: webhook-server-certs
validatingWebhook:
  enabled: false
  # This is written after the release's full name, as are the names under certManager.
  name: validating-webhook-configuration
  webhookName: vnodereadinessrule.readiness.node.x-k8s.io
  failurePolicy: Fail
  # Base64 PEM. Needed only without certManager.
  caBundle: ""
certManager:
  enabled: false
  # The subject of both Certificates. When empty, the organization is the chart's name.
  certificateSubject: {}
  issuer: {create: true, name: selfsigned-issuer}
  metricsCertificate: {create: true, name: metrics-certs}
  webhookCertificate: {create: true, name: serving-cert}

joinGate:
  enabled: false
  # v1 or v1beta1. When empty, v1 if the cluster has it.
  apiVersion: ""

# Gives each DaemonSet the tolerations for the rules' taints, as it is written. Read docs/tolerations.md first.
mutatingAdmissionPolicy:
  enabled: false
  # The controller keeps only the ConfigMap of this name. Name another to list the keys yourself.
  configMapName: readiness-taints
  reinvocationPolicy: Never

checks:
  # The controller may read PodTemplates, and make and delete pods, in these namespaces. They must exist.
  namespaces: []

timeoutActions:
  # Lets rules with timeoutAction: Condition write the status of nodes.
  condition: false
  # Lets rules with timeoutAction: Replace delete Nodes.
  replace: false
