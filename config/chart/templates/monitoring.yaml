{{- $metrics := .Values.metrics }}
{{- $monitoring := .Values.monitoring | default dict }}
{{- $monitor := $metrics.serviceMonitor | default dict }}
{{- $name := include "nrr.fullname" . }}
{{- $namespace := include "nrr.namespace" . }}
{{- $labels := merge (include "nrr.labels" . | fromJson) ($monitoring.labels | default dict) }}
{{- if and $metrics.enabled (or $monitoring.enabled $monitor.enabled) }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}-metrics-monitor
  namespace: {{ $namespace }}
  labels: {{ merge dict $labels ($monitor.labels | default dict) | toJson }}
spec:
  selector:
    matchLabels: {{- include "nrr.selector" . | nindent 6 }}
  endpoints:
    - port: {{ $metrics.secure | default false | ternary "https" "http" }}
      {{- range $field, $value := pick $monitor "interval" "scrapeTimeout" "tlsConfig" "relabelings" "metricRelabelings" }}
      {{- with $value }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
    {{- if $metrics.secure }}
      scheme: https
      authorization:
        credentials: {name: {{ $name }}-metrics-scraper-token, key: token}
      {{- if not $monitor.tlsConfig }}
      tlsConfig:
        {{- if $metrics.certSecretName }}
        serverName: {{ include "nrr.service" (list . "metrics") }}.{{ $namespace }}.svc
        ca: {secret: {name: {{ quote $metrics.certSecretName }}, key: ca.crt}}
        {{- else }}
        insecureSkipVerify: true
        {{- end }}
      {{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-metrics-scraper
  namespace: {{ $namespace }}
  labels: {{ include "nrr.labels" . }}
---
# Kubernetes deletes such a Secret if it comes before its ServiceAccount, and Helm makes ServiceAccounts first.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: {{ $name }}-metrics-scraper-token
  namespace: {{ $namespace }}
  labels: {{ include "nrr.labels" . }}
  annotations:
    kubernetes.io/service-account.name: {{ $name }}-metrics-scraper
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-metrics-scraper
  labels: {{ include "nrr.labels" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-metrics-reader}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-metrics-scraper, namespace: {{ $namespace }}}
{{- end }}
    {{- end }}
{{- if $monitoring.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}-alerts
  namespace: {{ $namespace }}
  labels: {{ toJson $labels }}
{{- $docs := $monitoring.docsUrl | default "docs" | trimSuffix "/" }}
spec: {{- (.Files.Get "files/alerts.yaml" | replace "runbook_url: docs" (print "runbook_url: " $docs) | fromYaml).spec | toYaml | nindent 2 }}
{{- end }}
{{- end }}
