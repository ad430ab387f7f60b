{{- if (.Values.networkPolicy | default dict).enabled }}
{{- /* The addresses of the API server and the kubelets differ by cluster, so egress and those two callers stay open. */}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "nrr.fullname" . }}
  namespace: {{ include "nrr.namespace" . }}
  labels: {{ include "nrr.labels" . }}
spec:
  podSelector:
    matchLabels: {{- include "nrr.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress: [{}]
  ingress:
    - ports:
        - port: {{ include "nrr.port" .Values.healthProbeBindAddress }}
        {{- if .Values.webhook.enabled }}
        - port: {{ .Values.webhook.port }}
        {{- end }}
    {{- if .Values.metrics.enabled }}
    - ports:
        - port: {{ include "nrr.port" .Values.metrics.bindAddress }}
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
    {{- end }}
{{- end }}
