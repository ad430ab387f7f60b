{{- $namespace := include "nrr.namespace" . }}
{{- $issuer := include "nrr.certManagerName" (list . "issuer") }}
{{- if .Values.certManager.enabled }}
{{- if include "nrr.value" (list . "certManager.issuer.create" true) | eq "true" }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $issuer }}
  namespace: {{ $namespace }}
  labels: {{ include "nrr.labels" . }}
spec:
  selfSigned: {}
{{- end }}
{{- range $server, $isOn := dict "webhook" .Values.webhook.enabled "metrics" (and .Values.metrics.enabled .Values.metrics.secure) }}
{{- $secret := (get $.Values $server).certSecretName }}
{{- $host := printf "%s.%s.svc" (include "nrr.service" (list $ $server)) $namespace }}
{{- if and $isOn $secret (include "nrr.value" (list $ (printf "certManager.%sCertificate.create" $server) true) | eq "true") }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ include "nrr.certManagerName" (list $ (print $server "Certificate")) }}
  namespace: {{ $namespace }}
  labels: {{ include "nrr.labels" $ }}
spec:
  secretName: {{ quote $secret }}
  subject: {{ $.Values.certManager.certificateSubject | default (dict "organizations" (list $.Chart.Name)) | toJson }}
  dnsNames: [{{ $host }}, {{ $host }}.cluster.local]
  issuerRef: {kind: Issuer, name: {{ $issuer }}}
{{- end }}
{{- end }}
{{- end }}
