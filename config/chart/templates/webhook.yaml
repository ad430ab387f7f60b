{{- $service := include "nrr.service" (list . "webhook") }}
{{- $port := include "nrr.value" (list . "webhook.service.port" 443) | int }}
{{- if .Values.webhook.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $service }}
  namespace: {{ include "nrr.namespace" . }}
  labels: {{ include "nrr.labels" . }}
spec:
  selector: {{- include "nrr.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: {{ $port }}, targetPort: {{ include "nrr.value" (list . "webhook.service.targetPort" .Values.webhook.port) }}}
{{- if .Values.validatingWebhook.enabled }}
{{- $webhook := (.Files.Get "files/webhook.yaml" | splitList "\n---\n" | last | fromYaml).webhooks | first }}
{{- $_ := set $webhook "failurePolicy" .Values.validatingWebhook.failurePolicy }}
{{- $_ = set $webhook.clientConfig.service "name" $service }}
{{- $_ = set $webhook.clientConfig.service "namespace" (include "nrr.namespace" .) }}
{{- $_ = set $webhook "name" (.Values.validatingWebhook.webhookName | default $webhook.name) }}
{{- if ne $port 443 }}
{{- $_ = set $webhook.clientConfig.service "port" $port }}
{{- end }}
{{- with .Values.validatingWebhook.caBundle }}
{{- $_ = set $webhook.clientConfig "caBundle" . }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "nrr.fullname" . }}-{{ .Values.validatingWebhook.name | default "validating-webhook-configuration" }}
  labels: {{ include "nrr.labels" . }}
  {{- if .Values.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ include "nrr.namespace" . }}/{{ include "nrr.certManagerName" (list . "webhookCertificate") }}
  {{- end }}
webhooks: {{- list $webhook | toYaml | nindent 2 }}
{{- end }}
{{- end }}
