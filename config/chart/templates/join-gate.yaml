{{- if dig "joinGate" "enabled" false .Values.AsMap }}
{{- $group := "admissionregistration.k8s.io" }}
{{- $served := .Capabilities.APIVersions.Has (print $group "/v1/MutatingAdmissionPolicy") | ternary "v1" "v1beta1" }}
{{- $version := .Values.joinGate.apiVersion | default $served }}
{{- /* Only a real cluster lists kinds. `helm template` lists none, and cannot tell what is served. */}}
{{- $knowsKinds := .Capabilities.APIVersions.Has (print $group "/v1/ValidatingWebhookConfiguration") }}
{{- if and $knowsKinds (not (.Capabilities.APIVersions.Has (print $group "/" $version "/MutatingAdmissionPolicy"))) }}
{{- fail (printf "joinGate.enabled needs MutatingAdmissionPolicy in %s/%s, which this cluster (%s) does not serve. Kubernetes 1.36 serves it as v1. On 1.34 and 1.35, start the API server with --feature-gates=MutatingAdmissionPolicy=true and --runtime-config=%s/v1beta1=true. Do not use those flags on an older version, which would not start: have the kubelet register with the taint instead. See docs/install.md." $group $version .Capabilities.KubeVersion.Version $group) }}
{{- end }}
{{ .Files.Get "files/join-gate.yaml" | replace "nrr-join-gate" (print (include "nrr.fullname" .) "-join-gate") | replace (print $group "/v1\n") (print $group "/" $version "\n") }}
{{- end }}
