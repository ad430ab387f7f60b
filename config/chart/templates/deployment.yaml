{{- $metrics := .Values.metrics }}
{{- $mountsMetricsCert := and $metrics.enabled $metrics.secure $metrics.certSecretName }}
{{- $elects := .Values.leaderElection.enabled }}
{{- $probePort := include "nrr.port" .Values.healthProbeBindAddress }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "nrr.fullname" . }}-manager
  namespace: {{ include "nrr.namespace" . }}
  labels: {{ include "nrr.labels" . }}
spec:
  {{- if $elects }}
  replicas: {{ .Values.replicaCount }}
  {{- else }}
  # Without an election, two replicas would both write.
  replicas: {{ min 1 .Values.replicaCount }}
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  selector:
    matchLabels: {{- include "nrr.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "nrr.labels" . | fromJson) (.Values.podLabels | default dict) | toJson }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "nrr.serviceAccount" . }}
      terminationGracePeriodSeconds: 10
      {{- range $field := list "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext: {{ toJson . }}
      {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints: {{ toJson . }}
      {{- else }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "nrr.selector" . | nindent 14 }}
      {{- end }}
      containers:
        - name: manager
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/manager]
          args:
            - "--health-probe-bind-address={{ .Values.healthProbeBindAddress }}"
            {{- if $elects }}
            - --leader-elect
            - --leader-election-namespace={{ .Values.leaderElection.namespace | default (include "nrr.namespace" .) }}
            {{- end }}
            {{- $flags := dict "kubeAPIQPS" "kube-api-qps" "kubeAPIBurst" "kube-api-burst" "statusNodeLimit" "status-node-limit" "nodeConcurrentReconciles" "node-concurrent-reconciles" "ruleConcurrentReconciles" "rule-concurrent-reconciles" }}
            {{- range $value, $flag := $flags }}
            {{- $given := dig "controller" $value "" $.Values.AsMap | toString }}
            {{- if not (has $given (list "" "<nil>")) }}
            - --{{ $flag }}={{ $given }}
            {{- end }}
            {{- end }}
            {{- if $metrics.enabled }}
            - "--metrics-bind-address={{ $metrics.bindAddress }}"
            - --metrics-secure={{ $metrics.secure | default false }}
            {{- end }}
            {{- if $mountsMetricsCert }}
            - --metrics-cert-dir={{ $metrics.certDir }}
            {{- end }}
            {{- if .Values.webhook.enabled }}
            - --enable-webhook
            - --webhook-bind-address=:{{ .Values.webhook.port }}
            - --webhook-cert-dir={{ .Values.webhook.certDir }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ $probePort }}, protocol: TCP}
            {{- if $metrics.enabled }}
            - {name: metrics, containerPort: {{ include "nrr.port" $metrics.bindAddress }}, protocol: TCP}
            {{- end }}
            {{- if .Values.webhook.enabled }}
            - {name: webhook-server, containerPort: {{ .Values.webhook.port }}, protocol: TCP}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- range $field := list "resources" "securityContext" }}
          {{- with get $.Values $field }}
          {{ $field }}: {{ toJson . }}
          {{- end }}
          {{- end }}
      {{- if or $mountsMetricsCert .Values.webhook.enabled }}
          volumeMounts:
            {{- if .Values.webhook.enabled }}
            - {name: cert, mountPath: {{ quote .Values.webhook.certDir }}, readOnly: true}
            {{- end }}
            {{- if $mountsMetricsCert }}
            - {name: metrics-certs, mountPath: {{ quote $metrics.certDir }}, readOnly: true}
            {{- end }}
      volumes:
        {{- if .Values.webhook.enabled }}
        - name: cert
          secret: {secretName: {{ quote .Values.webhook.certSecretName }}}
        {{- end }}
        {{- if $mountsMetricsCert }}
        - name: metrics-certs
          secret: {secretName: {{ quote $metrics.certSecretName }}}
        {{- end }}
      {{- end }}
