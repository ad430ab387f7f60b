{{- /* What stops a release. */}}

{{- if .Values.validatingWebhook.enabled }}
{{- if not .Values.webhook.enabled }}
{{- fail "validatingWebhook.enabled has the API server call a server that these values do not run. Set webhook.enabled to true, or validatingWebhook.enabled to false." }}
{{- end }}
{{- if not (or .Values.certManager.enabled .Values.validatingWebhook.caBundle (eq (toString .Values.validatingWebhook.failurePolicy) "Ignore")) }}
{{- fail "The API server would have no CA for the webhook's certificate, and so would refuse every edit of a rule. Set certManager.enabled to true, or put the CA in validatingWebhook.caBundle." }}
{{- end }}
{{- end }}

{{- /* The rest reads the cluster. `lookup` finds nothing under `helm template`, so there it is skipped. */}}

{{- if and .Values.metrics.enabled (include "nrr.value" (list . "metrics.secure" "") | empty) }}
{{- $running := lookup "apps/v1" "Deployment" (include "nrr.namespace" .) (print (include "nrr.fullname" .) "-manager") }}
{{- $secure := `(?i)"--?metrics-secure(=(1|t|true))?"` }}
{{- if and (dig "spec" dict $running | toJson | regexMatch $secure) (not (toJson .Values.extraArgs | regexMatch $secure)) }}
{{- fail "The running controller serves metrics over HTTPS, and these values would serve them over plain HTTP to anyone. Set metrics.secure to true, or to false if that is what you want." }}
{{- end }}
{{- end }}

{{- /* The chart does not make these namespaces, because its uninstall would then delete all that is in them. */}}
{{- $namespaces := (.Values.checks | default dict).namespaces | default list }}
{{- range .Values.podTemplates }}
{{- $namespaces = append $namespaces .namespace }}
{{- end }}
{{- range without (compact $namespaces | uniq) .Release.Namespace }}
{{- if and (lookup "v1" "Namespace" "" "kube-system") (not (lookup "v1" "Namespace" "" .)) }}
{{- fail (printf "checks.namespaces or podTemplates names the namespace %s, which does not exist. Run `kubectl create namespace %s`, and try again." . .) }}
{{- end }}
{{- end }}

{{- if .Values.nodeReadinessRules }}
{{- $crd := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "nodereadinessrules.readiness.node.x-k8s.io" }}
{{- range $version := dig "spec" "versions" list $crd }}
{{- range $rule := eq $version.name "v1alpha1" | ternary $.Values.nodeReadinessRules list }}
{{- $schema := dig "schema" "openAPIV3Schema" "properties" "spec" dict $version }}
{{- with include "nrr.lackingFields" (list $schema (omit $rule "name" "metadata") "spec") }}
{{- fail (printf "The installed CRD lacks these fields of rule %s, and would drop them:%s. Helm does not upgrade CRDs. Unless they are misspelt, run `kubectl apply -f crds` in the chart's directory, and try again." $rule.name .) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- /* The paths in a value that a schema has no place for, each after a space. Takes the schema, the value and its path. */}}
{{- define "nrr.lackingFields" }}
{{- $schema := first . }}
{{- $value := index . 1 }}
{{- $path := last . }}
{{- if and (kindIs "slice" $value) $schema.items }}
{{- range $index, $item := $value }}
{{- include "nrr.lackingFields" (list $schema.items $item (printf "%s[%d]" $path $index)) }}
{{- end }}
{{- else if and (kindIs "map" $value) $schema.properties }}
{{- range $key, $item := $value }}
{{- if hasKey $schema.properties $key }}
{{- include "nrr.lackingFields" (list (get $schema.properties $key) $item (print $path "." $key)) }}
{{- else if not (or (kindIs "invalid" $item) (get $schema "x-kubernetes-preserve-unknown-fields")) }}
{{- print " " $path "." $key }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
