{{/* What the controller's pod and the uninstall hooks' have in common. */}}
{{- define "nrr.podBasics" -}}
{{- $mounts := include "nrr.mounts" . | fromYaml -}}
serviceAccountName: {{ include "nrr.serviceAccount" . }}
{{- if include "nrr.automounts" . | ne "true" }}
automountServiceAccountToken: false
{{- end }}
terminationGracePeriodSeconds: {{ include "nrr.value" (list . "terminationGracePeriodSeconds" 10) }}
{{- range $field, $value := dict "priorityClassName" .Values.priorityClassName "imagePullSecrets" .Values.imagePullSecrets "nodeSelector" .Values.nodeSelector "hostNetwork" .Values.hostNetwork "securityContext" .Values.podSecurityContext "volumes" $mounts.volumes }}
{{- with $value }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* Without the label control-plane, no Service sends requests to a hook's pod. */}}
{{- define "nrr.hookPodMetadata" -}}
labels: {{ omit (merge (include "nrr.labels" . | fromJson) (.Values.podLabels | default dict)) "control-plane" | toJson }}
{{- with .Values.podAnnotations }}
annotations: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "nrr.containerBasics" -}}
{{- $mounts := include "nrr.mounts" . | fromYaml }}
{{- $env := .Values.extraEnv | default list }}
{{- if and (include "nrr.value" (list . "mutatingAdmissionPolicy.enabled" false) | eq "true") (not (toJson $env | contains `"POD_NAMESPACE"`)) }}
{{- $env = append $env (dict "name" "POD_NAMESPACE" "value" (include "nrr.namespace" .)) }}
{{- end -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
command: [/manager]
{{- range $field, $value := dict "env" $env "resources" .Values.resources "securityContext" .Values.securityContext "volumeMounts" $mounts.volumeMounts }}
{{- with $value }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* All of the controller's pod that does not depend on where it is placed. */}}
{{- define "nrr.pod" -}}
{{ include "nrr.podBasics" . }}
containers:
  - name: manager
    {{- include "nrr.containerBasics" . | nindent 4 }}
    args: {{- include "nrr.args" . | nindent 6 }}
    ports:
      - {name: http, containerPort: {{ include "nrr.port" .Values.healthProbeBindAddress }}, protocol: TCP}
      {{- if .Values.metrics.enabled }}
      - {name: metrics, containerPort: {{ include "nrr.port" .Values.metrics.bindAddress }}, protocol: TCP}
      {{- end }}
      {{- if .Values.webhook.enabled }}
      - {name: webhook-server, containerPort: {{ .Values.webhook.port }}, protocol: TCP}
      {{- end }}
    {{- range $probe, $usual := dict "livenessProbe" (list "/healthz" 20) "readinessProbe" (list "/readyz" 5) }}
    {{ $probe }}:
      httpGet: {path: {{ include "nrr.value" (list $ (print $probe ".path") (first $usual)) | quote }}, port: http}
      {{- with (get $.Values $probe | default dict).initialDelaySeconds }}
      initialDelaySeconds: {{ . }}
      {{- end }}
      periodSeconds: {{ include "nrr.value" (list $ (print $probe ".periodSeconds") (last $usual)) }}
      timeoutSeconds: 5
    {{- end }}
{{- end }}

{{- define "nrr.args" -}}
{{- $metrics := .Values.metrics -}}
- "--health-probe-bind-address={{ .Values.healthProbeBindAddress }}"
- --enable-node-readiness-evaluation={{ include "nrr.keepsEvaluations" . }}
- --zap-devel={{ include "nrr.value" (list . "controller.logging.development" false) }}
{{- if .Values.leaderElection.enabled }}
- --leader-elect
- --leader-election-namespace={{ .Values.leaderElection.namespace | default (include "nrr.namespace" .) }}
{{- end }}
{{- range $value, $flag := dict "kubeAPIQPS" "kube-api-qps" "kubeAPIBurst" "kube-api-burst" "statusNodeLimit" "status-node-limit" "nodeConcurrentReconciles" "node-concurrent-reconciles" "ruleConcurrentReconciles" "rule-concurrent-reconciles" }}
{{- with include "nrr.value" (list $ (print "controller." $value) "") }}
- --{{ $flag }}={{ . }}
{{- end }}
{{- end }}
{{- with (.Values.controller | default dict).extraTaintKeys }}
- {{ print "--extra-taint-keys=" (join "," .) | quote }}
{{- end }}
{{- if $metrics.enabled }}
- "--metrics-bind-address={{ $metrics.bindAddress }}"
- --metrics-secure={{ $metrics.secure | default false }}
{{- if and $metrics.secure $metrics.certSecretName }}
- --metrics-cert-dir={{ $metrics.certDir }}
{{- end }}
{{- end }}
{{- if .Values.webhook.enabled }}
- --enable-webhook
- --webhook-bind-address=:{{ .Values.webhook.port }}
- --webhook-cert-dir={{ .Values.webhook.certDir }}
{{- end }}
{{- range .Values.extraArgs }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{- define "nrr.automounts" -}}
{{ include "nrr.value" (list . "serviceAccount.automountServiceAccountToken" true) }}
{{- end }}

{{/* The pod's volumes and the container's volumeMounts. */}}
{{- define "nrr.mounts" -}}
{{- $metrics := .Values.metrics }}
{{- $mountsMetricsCert := and $metrics.enabled $metrics.secure $metrics.certSecretName }}
{{- /* The controller is useless without a token, so it gets one by name unless the user mounts their own. */}}
{{- $mountsToken := and (include "nrr.automounts" . | ne "true") (not (toJson .Values.extraVolumeMounts | contains "/run/secrets/kubernetes.io/serviceaccount")) -}}
volumes:
  {{- if .Values.webhook.enabled }}
  - {name: cert, secret: {secretName: {{ quote .Values.webhook.certSecretName }}}}
  {{- end }}
  {{- if $mountsMetricsCert }}
  - {name: metrics-certs, secret: {secretName: {{ quote $metrics.certSecretName }}, optional: true}}
  {{- end }}
  {{- if $mountsToken }}
  - name: api-access
    projected:
      sources:
        - serviceAccountToken: {path: token}
        - configMap: {name: kube-root-ca.crt}
        - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
  {{- end }}
  {{- range .Values.extraVolumes }}
  - {{ toJson . }}
  {{- end }}
volumeMounts:
  {{- if .Values.webhook.enabled }}
  - {name: cert, mountPath: {{ quote .Values.webhook.certDir }}, readOnly: true}
  {{- end }}
  {{- if $mountsMetricsCert }}
  - {name: metrics-certs, mountPath: {{ quote $metrics.certDir }}, readOnly: true}
  {{- end }}
  {{- if $mountsToken }}
  - {name: api-access, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
  {{- end }}
  {{- range .Values.extraVolumeMounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
