{{- if (.Values.networkPolicy | default dict).enabled }}
{{- /* The addresses of the API server and the kubelets differ by cluster, so they are matched by port alone. */}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "nrr.fullname" . }}
  namespace: {{ include "nrr.namespace" . }}
  labels: {{ include "nrr.labels" . }}
spec:
  podSelector:
    {{- /* This covers the pod of the uninstall hook too. */}}
    matchLabels: {{ omit (include "nrr.selector" . | fromYaml) "control-plane" | toJson }}
  policyTypes: [Ingress, Egress]
  {{- with .Values.networkPolicy.apiServerPorts }}
  egress:
    - ports:
        {{- range . }}
        - port: {{ . }}
        {{- end }}
    {{- /* Some clusters give pods the API server's address as a name. */}}
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
  {{- else }}
  egress: [{}]
  {{- end }}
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
    {{- range .Values.networkPolicy.ingress }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
