{{- range .Values.nodeReadinessRules }}
---
apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: {{ required "each item of nodeReadinessRules needs a name" .name | quote }}
  {{- $metadata := .metadata | default dict }}
  labels: {{ merge (include "nrr.labels" $ | fromJson) ($metadata.labels | default dict) | toJson }}
  {{- range $field, $value := omit $metadata "name" "labels" }}
  {{ $field }}: {{ toJson $value }}
  {{- end }}
spec: {{- omit . "name" "metadata" | toYaml | nindent 2 }}
{{- end }}
