{{- if dig "joinGate" "enabled" false .Values.AsMap }}
{{- $group := "admissionregistration.k8s.io" }}
{{- $served := .Capabilities.APIVersions.Has (print $group "/v1/MutatingAdmissionPolicy") | ternary "v1" "v1beta1" }}
{{- $version := .Values.joinGate.apiVersion | default $served }}
{{ .Files.Get "files/join-gate.yaml" | replace "nrr-join-gate" (print (include "nrr.fullname" .) "-join-gate") | replace (print $group "/v1\n") (print $group "/" $version "\n") }}
{{- end }}
