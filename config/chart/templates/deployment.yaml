{{- /* Without an election, two replicas would both write. */}}
{{- $total := .Values.leaderElection.enabled | ternary (int .Values.replicaCount) (min 1 .Values.replicaCount) | int }}
{{- $ownLabels := include "nrr.selector" . | fromYaml }}

{{- /* A toleration with no key is left out: the tolerant replica has one, and the strict ones must not. */}}
{{- /* The first toleration that matches a taint decides about eviction, so the order is what makes a pod leave a dead node. */}}
{{- $tolerations := include "nrr.keyedTolerations" . | fromJsonArray }}
{{- range list "not-ready" "unreachable" }}
{{- $leave := dict "key" (print "node.kubernetes.io/" .) "operator" "Exists" "effect" "NoExecute" "tolerationSeconds" (float64 120) }}
{{- $tolerations = append $tolerations $leave | uniq }}
{{- end }}

{{- $tolerant := dict "suffix" "" "replicas" (min 1 $total) "labels" dict "tolerations" (list (dict "operator" "Exists")) }}
{{- $forSystemPods := list (dict "key" "node-role.kubernetes.io/control-plane" "operator" "Exists") (dict "key" "CriticalAddonsOnly" "operator" "Exists") }}
{{- $strict := dict "suffix" "-strict" "replicas" (sub $total 1) "labels" (dict "readiness.k8s.io/placement" "strict") "tolerations" $forSystemPods }}
{{- range gt $total 1 | ternary (list $tolerant $strict) (list $tolerant) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "nrr.fullname" $ }}-manager{{ .suffix }}
  namespace: {{ include "nrr.namespace" $ }}
  labels: {{ include "nrr.labels" $ }}
spec:
  replicas: {{ .replicas }}
  {{- /* On the host's network, a new pod may need the ports of the old one. */}}
  {{- if or $.Values.hostNetwork (not $.Values.leaderElection.enabled) }}
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  {{- end }}
  selector:
    matchLabels: {{ merge dict $ownLabels .labels | toJson }}
  template:
    metadata:
      labels: {{ merge (include "nrr.labels" $ | fromJson) .labels ($.Values.podLabels | default dict) | toJson }}
      {{- with $.Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      tolerations: {{ concat $tolerations .tolerations | uniq | toJson }}
      {{- $affinity := deepCopy ($.Values.affinity | default dict) }}
      {{- if and (gt $total 1) (not $affinity.podAntiAffinity) }}
      {{- /* A pod stays Terminating on a dead node, and this keeps its successor from going back there. */}}
      {{- $term := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" $ownLabels) }}
      {{- $_ := set $affinity "podAntiAffinity" (dict "preferredDuringSchedulingIgnoredDuringExecution" (list (dict "weight" 100 "podAffinityTerm" $term))) }}
      {{- end }}
      {{- with $affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      {{- $spread := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" "labelSelector" (dict "matchLabels" $ownLabels) }}
      topologySpreadConstraints: {{ $.Values.topologySpreadConstraints | default (list $spread) | toJson }}
      {{- include "nrr.pod" $ | nindent 6 }}
{{- end }}
