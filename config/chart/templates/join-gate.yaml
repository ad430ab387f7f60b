{{- if dig "joinGate" "enabled" false .Values.AsMap }}
{{- $version := include "nrr.policyVersion" (list . "joinGate.enabled" .Values.joinGate.apiVersion "have the kubelet register with the taint instead. See docs/install.md.") }}
{{ .Files.Get "files/join-gate.yaml" | replace "nrr-join-gate" (print (include "nrr.fullname" .) "-join-gate") | replace "admissionregistration.k8s.io/v1\n" (print $version "\n") }}
{{- end }}
