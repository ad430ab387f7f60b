{{- $isCritical := has .Values.priorityClassName (list "system-cluster-critical" "system-node-critical") }}
{{- $isWanted := include "nrr.value" (list . "resourceQuota.enabled" true) | eq "true" }}
{{- if and $isCritical $isWanted (include "nrr.namespace" . | ne "kube-system") }}
# GKE refuses a critical pod outside kube-system unless a quota covers it. The number is meant to limit nothing.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ include "nrr.fullname" . }}-critical-pods
  namespace: {{ include "nrr.namespace" . }}
  labels: {{ include "nrr.labels" . }}
spec:
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ .Values.priorityClassName }}]}
{{- end }}
