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
{{- if and $daemonSet .Values.persistence.enabled (include "registry-gate.boundToOneNode" .) -}}
  {{- fail "a DaemonSet's pods cannot share a ReadWriteOnce claim: set persistence.accessModes to ReadWriteMany, or use a hostPath in extraVolumes" -}}
{{- end -}}
{{- if and .Values.persistence.existingClaim (not .Values.persistence.enabled) -}}
  {{- fail "persistence.existingClaim needs persistence.enabled: without it the images would be lost with the pod" -}}
{{- end -}}
{{- if and .Values.persistence.enabled (not (include "registry-gate.dataVolume" .)) -}}
  {{- fail "extraVolumeMounts has a mount at persistence.mountPath: remove it, or turn persistence off" -}}
{{- end -}}
{{- $onDisk := eq (include "registry-gate.driver" .) "filesystem" -}}
{{- if and .Values.persistence.enabled $onDisk (eq (include "registry-gate.storeScope" .) "local") -}}
  {{- fail (printf "the filesystem driver's rootdirectory is not on the claim: put it under %s, or change persistence.mountPath" .Values.persistence.mountPath) -}}
{{- end -}}
{{- range $name, $tag := dict "registry" .Values.registry.image.tag "gate" .Values.gate.image.tag -}}
  {{- if and (kindIs "float64" $tag) (or (contains "." (toJson $tag)) (and (eq $name "registry") (eq $tag 3.0))) -}}
    {{- fail (printf "put %s.image.tag in quotes: YAML reads 3.0 as 3, and 1.10 as 1.1" $name) -}}
  {{- end -}}
{{- end -}}
{{- if and .Values.ingress.enabled (not .Values.ingress.hosts) -}}
  {{- fail "ingress.enabled needs at least one name in ingress.hosts" -}}
{{- end -}}
{{- $env := (include "registry-gate.userEnv" . | fromJson).byName -}}
{{- if or (.Values.registry.config.http).tls (hasKey $env "REGISTRY_HTTP_TLS_CERTIFICATE") (hasKey $env "REGISTRY_HTTP_TLS") -}}
  {{- fail "the registry's own http.tls would reach no client, since the gate is in front of it: set tls.existingSecret or ingress.tls" -}}
{{- end -}}
{{- range $name, $value := dict "GATE_REQUIRE" "gate.require" "GATE_REGISTRY" "gate.registry" "GATE_RUNNING" "gate.runningURL"
  "GATE_STARTUP_TIMEOUT" "hook.startupTimeoutSeconds" "GATE_SHUTDOWN_DELAY" "gate.shutdownDelaySeconds"
  "GATE_SHUTDOWN_TIMEOUT" "gate.shutdownTimeoutSeconds" "GATE_LISTEN" "service.probePort" "GATE_FRONT" "service.port"
  "GATE_LINGER" "gate.extraArgs" "GATE_UPSTREAM" "gate.extraArgs" "GATE_ADMIN_SOCKET" "gate.extraArgs" -}}
  {{- if hasKey $env $name }}{{ fail (printf "remove %s from registry.env: the chart sets that flag; see %s" $name $value) }}{{ end -}}
{{- end -}}
{{- range list "REGISTRY_HTTP" "REGISTRY_HTTP_ADDR" "REGISTRY_HTTP_NET" -}}
  {{- if hasKey $env . -}}
    {{- fail (printf "remove %s from registry.env: the registry must listen on loopback, behind the gate; service.port sets the port for clients" .) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
