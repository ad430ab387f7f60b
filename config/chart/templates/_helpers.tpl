{{/* `helm upgrade --reuse-values` leaves new values unset, so templates read those with `nrr.value` or `default`. */}}

{{- define "nrr.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "nrr.fullname" -}}
{{- $name := .Values.nameOverride | default .Chart.Name }}
{{- $usual := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $usual | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "nrr.namespace" -}}
{{ .Values.namespaceOverride | default .Release.Namespace }}
{{- end }}

{{- define "nrr.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (.Values.serviceAccount.create | ternary (include "nrr.fullname" .) "default") }}
{{- end }}

{{/* A Service's name is a DNS label. Takes the root and "metrics" or "webhook". */}}
{{- define "nrr.service" -}}
{{ printf "%s-%s-service" (include "nrr.fullname" (first .) | trunc 47 | trimSuffix "-") (last .) }}
{{- end }}

{{- define "nrr.selector" -}}
app.kubernetes.io/name: {{ include "nrr.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
control-plane: controller-manager
{{- end }}

{{- define "nrr.labels" -}}
{{- $own := dict "app.kubernetes.io/managed-by" .Release.Service "app.kubernetes.io/version" .Chart.AppVersion }}
{{- merge (include "nrr.selector" . | fromYaml) $own (.Values.commonLabels | default dict) | toJson }}
{{- end }}

{{/* The port of an address such as ":8081". */}}
{{- define "nrr.port" -}}
{{ toString . | splitList ":" | last }}
{{- end }}

{{/* A value as text, or a default if it is unset or null. Takes the root, a path such as "a.b", and the default. */}}
{{- define "nrr.value" -}}
{{- $found := (first .).Values.AsMap }}
{{- range splitList "." (index . 1) }}
{{- $found = get ($found | default dict) . }}
{{- end }}
{{- has (toString $found) (list "" "<nil>") | ternary (last .) $found }}
{{- end }}

{{/* The full name of one of cert-manager's objects. Takes the root and its key under certManager. */}}
{{- define "nrr.certManagerName" -}}
{{- $usual := dict "issuer" "selfsigned-issuer" "metricsCertificate" "metrics-certs" "webhookCertificate" "serving-cert" }}
{{- include "nrr.fullname" (first .) }}-{{ include "nrr.value" (list (first .) (printf "certManager.%s.name" (last .)) (get $usual (last .))) }}
{{- end }}

{{/* The apiVersion of MutatingAdmissionPolicy. Takes the root, the value that needs it, a version or "", and what to do without it. */}}
{{- define "nrr.policyVersion" -}}
{{- $cluster := (first .).Capabilities }}
{{- $group := "admissionregistration.k8s.io" }}
{{- $served := $cluster.APIVersions.Has (print $group "/v1/MutatingAdmissionPolicy") | ternary "v1" "v1beta1" }}
{{- $version := print $group "/" (index . 2 | default $served) }}
{{- /* Only a real cluster lists kinds. `helm template` lists none, and cannot tell what is served. */}}
{{- $knowsKinds := $cluster.APIVersions.Has (print $group "/v1/ValidatingWebhookConfiguration") }}
{{- if and $knowsKinds (not ($cluster.APIVersions.Has (print $version "/MutatingAdmissionPolicy"))) }}
{{- fail (printf "%s needs MutatingAdmissionPolicy in %s, which this cluster (%s) does not serve. Kubernetes 1.36 serves it as v1. On 1.34 and 1.35, start the API server with --feature-gates=MutatingAdmissionPolicy=true and --runtime-config=%s/v1beta1=true. Do not use those flags on an older version, which would not start: %s" (index . 1) $version $cluster.KubeVersion.Version $group (last .)) }}
{{- end }}
{{- $version }}
{{- end }}

{{/* One of kustomize's Roles and its binding, for this release. Takes the root, the file and the namespace. */}}
{{- define "nrr.roleIn" -}}
{{- $root := first . }}
{{- $namespace := last . }}
{{- range $root.Files.Get (print "files/" (index . 1)) | splitList "\n---\n" }}
{{- $object := replace "name: nrr-" (printf "name: %s-" (include "nrr.fullname" $root)) . | fromYaml }}
{{- $_ := set $object.metadata "labels" (include "nrr.labels" $root | fromJson) }}
{{- $_ = set $object.metadata "namespace" $namespace }}
{{- if $object.subjects }}
{{- $_ = set $object "subjects" (list (dict "kind" "ServiceAccount" "name" (include "nrr.serviceAccount" $root) "namespace" (include "nrr.namespace" $root))) }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}

{{/* The user's tolerations as JSON, without one that has no key and so tolerates everything. */}}
{{- define "nrr.keyedTolerations" -}}
{{- $keyed := list }}
{{- range .Values.tolerations }}
{{- if .key }}
{{- $keyed = append $keyed . }}
{{- end }}
{{- end }}
{{- toJson $keyed }}
{{- end }}

{{- define "nrr.keepsEvaluations" -}}
{{ include "nrr.value" (list . "nodeReadinessEvaluation.enabled" true) }}
{{- end }}
