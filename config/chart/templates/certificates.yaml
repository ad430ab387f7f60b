{{- $name := include "nrr.fullname" . }}
{{- $namespace := include "nrr.namespace" . }}
{{- if .Values.certManager.enabled }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-selfsigned-issuer
  namespace: {{ $namespace }}
  labels: {{ include "nrr.labels" . }}
spec:
  selfSigned: {}
{{- $wanted := dict "webhook" .Values.webhook.enabled "metrics" (and .Values.metrics.enabled .Values.metrics.secure) }}
{{- range $server, $suffix := dict "webhook" "serving-cert" "metrics" "metrics-certs" }}
{{- $secret := (get $.Values $server).certSecretName }}
{{- $host := printf "%s.%s.svc" (include "nrr.service" (list $ $server)) $namespace }}
{{- if and (get $wanted $server) $secret }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-{{ $suffix }}
  namespace: {{ $namespace }}
  labels: {{ include "nrr.labels" $ }}
spec:
  secretName: {{ quote $secret }}
  dnsNames: [{{ $host }}, {{ $host }}.cluster.local]
  issuerRef: {kind: Issuer, name: {{ $name }}-selfsigned-issuer}
{{- end }}
{{- end }}
{{- end }}
