{{- /* Helm deletes the controller before the rules, which would strand their taints. This Job deletes the rules first.
It also runs for a release that has none, because it refuses while a rule from elsewhere would be left behind. */}}
{{- $rules := list }}
{{- range .Values.nodeReadinessRules }}
{{- if get ((.metadata | default dict).annotations | default dict) "helm.sh/resource-policy" | ne "keep" }}
{{- $rules = append $rules (toString .name) }}
{{- end }}
{{- end }}
{{- if include "nrr.value" (list . "uninstallHook.enabled" true) | eq "true" }}
{{- $name := printf "%s-delete-rules" (include "nrr.fullname" . | trunc 50 | trimSuffix "-") }}
{{- if and $rules .Values.rbac.create }}
{{- /* The controller's account has this right only while the hook runs. */}}
{{- $asHook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{ include "nrr.labels" . }}
  annotations: {{ toJson $asHook }}
rules:
  - apiGroups: [readiness.node.x-k8s.io]
    resources: [nodereadinessrules]
    resourceNames: {{ toJson $rules }}
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{ include "nrr.labels" . }}
  annotations: {{ toJson $asHook }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "nrr.serviceAccount" . }}, namespace: {{ include "nrr.namespace" . }}}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ include "nrr.namespace" . }}
  labels: {{ include "nrr.labels" . }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-output-log-policy: hook-failed
    # A Job that has failed stays, for its events and its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  activeDeadlineSeconds: {{ include "nrr.value" (list . "uninstallHook.timeoutSeconds" 280) }}
  backoffLimit: 3
  # The command exits with 3 when it refuses, and another try would only keep the user waiting.
  podFailurePolicy:
    rules:
      - {action: FailJob, onExitCodes: {operator: In, values: [3]}}
  template:
    metadata: {{- include "nrr.hookPodMetadata" . | nindent 6 }}
    spec:
      restartPolicy: Never
      {{- /* It must run when every node is held. Staying beside a replica, at best a strict one, keeps it off dead nodes. */}}
      tolerations: [{operator: Exists}]
      {{- $replica := include "nrr.selector" . | fromYaml }}
      {{- $strict := merge (dict "readiness.k8s.io/placement" "strict") $replica }}
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {{ toJson $replica }}}}
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {{ toJson $strict }}}}
      {{- include "nrr.podBasics" . | nindent 6 }}
      containers:
        - name: delete-rules
          args: {{ prepend $rules "delete-rules" | toJson }}
          {{- include "nrr.containerBasics" . | nindent 10 }}
{{- end }}
