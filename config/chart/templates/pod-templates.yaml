{{- range .Values.podTemplates }}
---
apiVersion: v1
kind: PodTemplate
metadata:
  name: {{ required "each item of podTemplates needs a name" .name | quote }}
  namespace: {{ required "each item of podTemplates needs a namespace" .namespace | quote }}
  labels: {{ include "nrr.labels" $ }}
template: {{ required "each item of podTemplates needs a template" .template | toJson }}
{{- end }}
