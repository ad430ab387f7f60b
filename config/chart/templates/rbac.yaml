{{- $name := include "nrr.fullname" . }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "nrr.serviceAccount" . }}
  namespace: {{ include "nrr.namespace" . }}
  labels: {{ include "nrr.labels" . }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- if include "nrr.automounts" . | ne "true" }}
automountServiceAccountToken: false
{{- end }}
{{- end }}

{{- /* The roles are kustomize's, under this release's names. */}}
{{- $account := dict "kind" "ServiceAccount" "name" (include "nrr.serviceAccount" .) "namespace" (include "nrr.namespace" .) }}
{{- $files := list "controller.yaml" "users.yaml" }}
{{- if and .Values.metrics.enabled .Values.metrics.secure }}
{{- $files = append $files "secure-metrics.yaml" }}
{{- end }}
{{- range $action := list "condition" "replace" }}
{{- if include "nrr.value" (list $ (print "timeoutActions." $action) "false") | eq "true" }}
{{- $files = append $files (printf "timeout-%s.yaml" $action) }}
{{- end }}
{{- end }}
{{- range $file := .Values.rbac.create | ternary $files list }}
{{- range $.Files.Get (print "files/" $file) | splitList "\n---\n" }}
{{- $object := replace "name: nrr-" (printf "name: %s-" $name) . | fromYaml }}
{{- $isForElection := $object.metadata.namespace }}
{{- if and (contains "Role" $object.kind) (or $.Values.leaderElection.enabled (not $isForElection)) }}
{{- $_ := set $object.metadata "labels" (include "nrr.labels" $ | fromJson) }}
{{- if $isForElection }}
{{- $_ = set $object.metadata "namespace" ($.Values.leaderElection.namespace | default $account.namespace) }}
{{- end }}
{{- if $object.subjects }}
{{- $_ = set $object "subjects" (list $account) }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
{{- end }}

{{- range $namespace := .Values.rbac.create | ternary ((.Values.checks | default dict).namespaces | default list | uniq) list }}
{{ include "nrr.roleIn" (list $ "checks.yaml" $namespace) }}
{{- end }}
