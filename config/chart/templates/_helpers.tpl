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
