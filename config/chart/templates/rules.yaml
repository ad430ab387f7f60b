{{- range .Values.nodeReadinessRules }}
---
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: {{ required "each item of nodeReadinessRules needs a name" .name | quote }}
  labels: {{ include "nrr.labels" $ }}
spec: {{- omit . "name" | toYaml | nindent 2 }}
{{- end }}
