{{- $budget := .Values.podDisruptionBudget }}
{{- $unset := list "" "<nil>" }}
{{- if $budget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "nrr.fullname" . }}
  namespace: {{ include "nrr.namespace" . }}
  labels: {{ include "nrr.labels" . }}
spec:
  {{- if not (has (toString $budget.maxUnavailable) $unset) }}
  maxUnavailable: {{ $budget.maxUnavailable }}
  {{- else if not (has (toString $budget.minAvailable) $unset) }}
  minAvailable: {{ $budget.minAvailable }}
  {{- else }}
  maxUnavailable: 1
  {{- end }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "nrr.selector" . | nindent 6 }}
{{- end }}
