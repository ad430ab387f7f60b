{{- /* Helm leaves CRDs behind, and objects that nothing keeps up to date could call a held node available. This Job deletes
them. It runs after the controller has lost its rights, or that would make them again. So it has an account of its own. */}}
{{- $isWanted := and (include "nrr.keepsEvaluations" . | eq "true") (include "nrr.value" (list . "uninstallHook.enabled" true) | eq "true") }}
{{- if and $isWanted .Values.rbac.create }}
{{- $name := printf "%s-delete-evaluations" (include "nrr.fullname" . | trunc 44 | trimSuffix "-") }}
{{- $asHook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ include "nrr.namespace" . }}
  labels: {{ include "nrr.labels" . }}
  annotations: {{ toJson $asHook }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{ include "nrr.labels" . }}
  annotations: {{ toJson $asHook }}
rules:
  - apiGroups: [readiness.node.x-k8s.io]
    resources: [nodereadinessevaluations]
    verbs: [list, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{ include "nrr.labels" . }}
  annotations: {{ toJson $asHook }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ include "nrr.namespace" . }}}
---
{{- /* With no replica left to stay beside, tolerating everything could put the pod on a dead node. */}}
{{- $tolerations := include "nrr.keyedTolerations" . | fromJsonArray }}
{{- $keys := list "node-role.kubernetes.io/control-plane" "CriticalAddonsOnly" }}
{{- range .Values.nodeReadinessRules }}
{{- $keys = append $keys (.taint | default dict).key }}
{{- end }}
{{- range $keys | compact | uniq }}
{{- $tolerations = append $tolerations (dict "key" . "operator" "Exists") }}
{{- end }}
{{- /* The quota for a critical pod is gone by now, and so may the Secrets of the servers be. */}}
{{- $pod := omit (include "nrr.podBasics" . | fromYaml) "priorityClassName" "automountServiceAccountToken" "volumes" }}
{{- $container := omit (include "nrr.containerBasics" . | fromYaml) "volumeMounts" }}
{{- $_ := set $pod "volumes" (.Values.extraVolumes | default list) }}
{{- $container = merge (dict "name" "delete-evaluations" "args" (list "delete-evaluations") "volumeMounts" (.Values.extraVolumeMounts | default list)) $container }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ include "nrr.namespace" . }}
  labels: {{ include "nrr.labels" . }}
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  activeDeadlineSeconds: {{ include "nrr.value" (list . "uninstallHook.timeoutSeconds" 280) }}
  backoffLimit: 3
  template:
    metadata: {{- include "nrr.hookPodMetadata" . | nindent 6 }}
    spec: {{ merge (dict "restartPolicy" "Never" "serviceAccountName" $name "tolerations" $tolerations "containers" (list $container)) $pod | toJson }}
{{- end }}
