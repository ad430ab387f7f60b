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
    - {name: {{ $scheme }}, port: {{ $metrics.service.port }}, targetPort: {{ $metrics.service.targetPort | default (include "nrr.port" $metrics.bindAddress) }}}
{{- end }}
