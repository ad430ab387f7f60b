{{- if include "nrr.value" (list . "mutatingAdmissionPolicy.enabled" false) | eq "true" }}
{{- $version := include "nrr.policyVersion" (list . "mutatingAdmissionPolicy.enabled" "" "add the tolerations yourself. See docs/tolerations.md.") }}
{{- $namespace := include "nrr.namespace" . }}
{{- range .Files.Get "files/inject-tolerations.yaml" | splitList "\n---\n" }}
{{- $object := set (fromYaml .) "apiVersion" $version }}
{{- $_ := set $object.metadata "labels" (include "nrr.labels" $ | fromJson) }}
{{- with $object.spec.paramRef }}
{{- $_ = set . "name" (include "nrr.value" (list $ "mutatingAdmissionPolicy.configMapName" .name)) }}
{{- $_ = set . "namespace" $namespace }}
{{- else }}
{{- $_ = set $object.spec "reinvocationPolicy" (include "nrr.value" (list $ "mutatingAdmissionPolicy.reinvocationPolicy" "Never")) }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}
{{- if .Values.rbac.create }}
{{ include "nrr.roleIn" (list . "configmap-role.yaml" $namespace) }}
{{- end }}
{{- end }}
