{{- if and .Values.leaderElection.enabled (include "nrr.value" (list . "flowSchema.enabled" true) | eq "true") }}
{{- $schema := .Files.Get "files/flow-schema.yaml" | fromYaml }}
{{- $_ := set $schema "metadata" (dict "name" (print (include "nrr.fullname" .) "-leader-election") "labels" (include "nrr.labels" . | fromJson)) }}
{{- $account := dict "name" (include "nrr.serviceAccount" .) "namespace" (include "nrr.namespace" .) }}
{{- $_ = set (first (first $schema.spec.rules).subjects) "serviceAccount" $account }}
{{ toYaml $schema }}
{{- end }}
