{{- include "registry-gate.fillValues" . -}}
{{- $probes := include "registry-gate.runningURL" . }}
{{- $env := (include "registry-gate.userEnv" . | fromJson).byName }}
{{- $readOnly := (((include "registry-gate.storage" . | fromJson).maintenance).readonly).enabled }}
{{- with $env.REGISTRY_STORAGE_MAINTENANCE_READONLY }}{{ $readOnly = (fromYaml .).enabled }}{{ end }}
{{- $pullOnly := or (eq .Values.gate.require "pull") $readOnly (include "registry-gate.isCache" .) }}
{{- $urls := dict "ready" (print $probes (ternary "/ready" "/ready/push" (not (empty $pullOnly)))) }}
{{- /* The certificate need not name the Service, so HTTPS is left to /ready. */}}
{{- if not .Values.tls.existingSecret }}
  {{- $host := regexReplaceAll `:[0-9]+$` (urlParse $probes).host "" }}
  {{- $_ := set $urls "front" (printf "http://%s:%d/" $host (int .Values.service.port)) }}
{{- end }}
{{- range $name, $url := $urls }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "registry-gate.fullname" $ }}-test-{{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "registry-gate.podLabels" (list $ "test") | nindent 4 }}
  annotations:
    helm.sh/hook: test
    # Kept, or `helm test --logs` would find no pod.
    helm.sh/hook-delete-policy: before-hook-creation
    {{- with include "registry-gate.oneOffAnnotations" $ | fromYaml }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  activeDeadlineSeconds: {{ int $.Values.hook.activeDeadlineSeconds }}
  {{- include "registry-gate.oneOffPod" $ | nindent 2 }}
  containers:
    - name: probe
      {{- include "registry-gate.gateImage" $ | nindent 6 }}
      args: [probe, {{ quote $url }}]
      securityContext: {{- toYaml $.Values.securityContext | nindent 8 }}
      resources: {{- toYaml $.Values.gate.resources | nindent 8 }}
{{- end }}
