{{- $metrics := .Values.metrics }}
{{- $service := include "nrr.service" (list . "metrics") }}
{{- $scheme := $metrics.secure | default false | ternary "https" "http" }}
{{- if $metrics.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $service }}
  namespace: {{ include "nrr.namespace" . }}
  labels: {{ include "nrr.labels" . }}
spec:
  selector: {{- include "nrr.selector" . | nindent 4 }}
  ports:
    - {name: {{ $scheme }}, port: {{ $metrics.service.port }}, targetPort: {{ include "nrr.port" $metrics.bindAddress }}}
{{- if dig "monitoring" "enabled" false .Values.AsMap }}
{{- $labels := merge (include "nrr.labels" . | fromJson) (.Values.monitoring.labels | default dict) | toJson }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "nrr.fullname" . }}-metrics-monitor
  namespace: {{ include "nrr.namespace" . }}
  labels: {{ $labels }}
spec:
  selector:
    matchLabels: {{- include "nrr.selector" . | nindent 6 }}
  endpoints:
    - port: {{ $scheme }}
      {{- if $metrics.secure }}
      scheme: https
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig:
        {{- if $metrics.certSecretName }}
        serverName: {{ $service }}.{{ include "nrr.namespace" . }}.svc
        ca: {secret: {name: {{ quote $metrics.certSecretName }}, key: ca.crt}}
        {{- else }}
        insecureSkipVerify: true
        {{- end }}
      {{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "nrr.fullname" . }}-alerts
  namespace: {{ include "nrr.namespace" . }}
  labels: {{ $labels }}
spec: {{- (.Files.Get "files/alerts.yaml" | fromYaml).spec | toYaml | nindent 2 }}
{{- end }}
{{- end }}
