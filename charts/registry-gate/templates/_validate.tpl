{{/* Refuses combinations that values.schema.json cannot explain. */}}
{{- define "registry-gate.validate" -}}
{{- $daemonSet := eq .Values.kind "DaemonSet" -}}
{{- if and (not $daemonSet) (lt (int .Values.replicaCount) 1) -}}
  {{- fail "replicaCount must be at least 1: with no pod, Helm would report success for any config" -}}
{{- end -}}
{{- if not (regexMatch `^[1-9][0-9]*%?$` (include "registry-gate.text" .Values.maxSurge)) -}}
  {{- fail "maxSurge must be a number or percentage above 0: an old pod stops only once a new one is ready" -}}
{{- end -}}
{{- if and (not $daemonSet) (gt (int .Values.replicaCount) 1) (eq (include "registry-gate.storeScope" .) "local") (not (include "registry-gate.isCache" .)) -}}
  {{- fail "replicaCount above 1 needs a store that the replicas share: name an object store in registry.config.storage, or set persistence.enabled" -}}
{{- end -}}
{{- if and $daemonSet (include "registry-gate.boundToOneNode" .) -}}
  {{- fail "a DaemonSet's pods cannot share a ReadWriteOnce claim: set persistence.accessModes to ReadWriteMany, or use a hostPath in extraVolumes" -}}
{{- end -}}
{{- if and .Values.persistence.existingClaim (not .Values.persistence.enabled) -}}
  {{- fail "persistence.existingClaim needs persistence.enabled: without it the images would be lost with the pod" -}}
{{- end -}}
{{- if and .Values.persistence.enabled (not (include "registry-gate.dataVolume" .)) -}}
  {{- fail "extraVolumeMounts has a mount at persistence.mountPath: remove it, or turn persistence off" -}}
{{- end -}}
{{- if and .Values.ingress.enabled (not .Values.ingress.hosts) -}}
  {{- fail "ingress.enabled needs at least one name in ingress.hosts" -}}
{{- end -}}
{{- $env := (include "registry-gate.userEnv" . | fromJson).byName -}}
{{- if or (.Values.registry.config.http).tls (hasKey $env "REGISTRY_HTTP_TLS_CERTIFICATE") (hasKey $env "REGISTRY_HTTP_TLS") -}}
  {{- fail "the registry's own http.tls would reach no client, since the gate is in front of it: set tls.existingSecret or ingress.tls" -}}
{{- end -}}
{{- range list "REGISTRY_HTTP" "REGISTRY_HTTP_ADDR" "REGISTRY_HTTP_NET" -}}
  {{- if hasKey $env . -}}
    {{- fail (printf "remove %s from registry.env: the registry must listen on loopback, behind the gate; service.port sets the port for clients" .) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
