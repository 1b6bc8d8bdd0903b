{{/* Helpers that answer yes or no give "true" or nothing. */}}

{{/* registry.env as {"list": [Kubernetes variables], "byName": {name: its value, if written out}}. */}}
{{- define "registry-gate.userEnv" -}}
{{- $list := list -}}
{{- $byName := dict -}}
{{- range $key, $item := .Values.registry.env -}}
  {{- $variable := ternary (dict "name" $key "value" $item) $item (kindIs "string" $key) | deepCopy -}}
  {{- if hasKey $variable "value" -}}
    {{- $_ := set $variable "value" (include "registry-gate.text" $variable.value) -}}
  {{- end -}}
  {{- $list = append $list $variable -}}
  {{- $_ := set $byName $variable.name (default "" $variable.value) -}}
{{- end -}}
{{- dict "list" $list "byName" $byName | toJson -}}
{{- end -}}

{{/*
The config's storage section, as JSON. The default driver is added here and not in values.yaml,
where Helm would merge it with the user's.
*/}}
{{- define "registry-gate.storage" -}}
{{- $storage := default (dict) .Values.registry.config.storage | deepCopy -}}
{{- if kindIs "string" $storage }}{{ $storage = dict $storage (dict) }}{{ end -}}
{{- $drivers := omit $storage "maintenance" "cache" "delete" "redirect" "tag" -}}
{{- $filled := list -}}
{{- range $name, $parameters := $drivers -}}
  {{- if not (kindIs "invalid" $parameters) }}{{ $filled = append $filled $name }}{{ end -}}
{{- end -}}
{{- /* Null is both Helm's way to remove a driver and YAML's way to name one without parameters. */ -}}
{{- range $name := keys $drivers -}}
  {{- if not $filled }}{{ $_ := set $storage $name (dict) }}
  {{- else if not (has $name $filled) }}{{ $_ := unset $storage $name }}{{ end -}}
{{- end -}}
{{- if not $drivers -}}
  {{- $_ := set $storage (default "filesystem" (include "registry-gate.driverInEnv" .)) (dict) -}}
{{- end -}}
{{- if and (kindIs "map" $storage.filesystem) (not (get $storage.filesystem "rootdirectory")) -}}
  {{- $_ := set $storage.filesystem "rootdirectory" .Values.persistence.mountPath -}}
{{- end -}}
{{- toJson $storage -}}
{{- end -}}

{{- define "registry-gate.driverInEnv" -}}
{{- $env := (include "registry-gate.userEnv" . | fromJson).byName -}}
{{- $drivers := "filesystem|inmemory|s3_v2|s3aws|s3|gcs|azure_v2|azure|swift|oss" -}}
{{- $driver := regexFind $drivers (get $env "REGISTRY_STORAGE") -}}
{{- range $name := keys $env | sortAlpha -}}
  {{- if regexMatch (printf "^REGISTRY_STORAGE_(%s)(_|$)" (upper $drivers)) $name -}}
    {{- $driver = default (regexFind $drivers (lower $name)) $driver -}}
  {{- end -}}
{{- end -}}
{{- $driver -}}
{{- end -}}

{{- define "registry-gate.driver" -}}
{{- $named := omit (include "registry-gate.storage" . | fromJson) "maintenance" "cache" "delete" "redirect" "tag" -}}
{{- default (keys $named | sortAlpha | first) (include "registry-gate.driverInEnv" .) -}}
{{- end -}}

{{/* The text of config.yml. */}}
{{- define "registry-gate.config" -}}
{{- $config := deepCopy .Values.registry.config -}}
{{- $_ := set $config "storage" (include "registry-gate.storage" . | fromJson) -}}
{{- /* On loopback, the gate's front is the only way in. */ -}}
{{- $_ := set $config "http" (set (omit (default (dict) $config.http) "net") "addr" "127.0.0.1:5003") -}}
{{- toYaml $config }}
{{ end -}}

{{- define "registry-gate.configName" -}}
{{- include "registry-gate.fullname" . }}-config-{{ include "registry-gate.config" . | sha256sum | trunc 10 -}}
{{- end -}}

{{- define "registry-gate.generatesHTTPSecret" -}}
{{- $env := (include "registry-gate.userEnv" . | fromJson).byName -}}
{{- if not (or .Values.httpSecret.existingSecret (.Values.registry.config.http).secret (hasKey $env "REGISTRY_HTTP_SECRET")) }}true{{ end -}}
{{- end -}}

{{- define "registry-gate.isCache" -}}
{{- $env := (include "registry-gate.userEnv" . | fromJson).byName -}}
{{- if or (.Values.registry.config.proxy).remoteurl (hasKey $env "REGISTRY_PROXY_REMOTEURL") (hasKey $env "REGISTRY_PROXY") }}true{{ end -}}
{{- end -}}

{{/* The volume that holds the filesystem driver's root, as JSON; {} if there is none. */}}
{{- define "registry-gate.rootVolume" -}}
{{- $env := (include "registry-gate.userEnv" . | fromJson).byName -}}
{{- $written := ((include "registry-gate.storage" . | fromJson).filesystem).rootdirectory -}}
{{- $root := coalesce $env.REGISTRY_STORAGE_FILESYSTEM_ROOTDIRECTORY $written "/var/lib/registry" | toString | clean -}}
{{- $deepest := dict "mountPath" "" "name" "" -}}
{{- range include "registry-gate.volumeMounts" . | fromYamlArray -}}
  {{- if and (hasPrefix (print (clean .mountPath) "/") (print $root "/")) (gt (len .mountPath) (len $deepest.mountPath)) -}}
    {{- $deepest = . -}}
  {{- end -}}
{{- end -}}
{{- $volume := dict -}}
{{- range concat (include "registry-gate.dataVolume" . | fromYamlArray) .Values.extraVolumes -}}
  {{- if eq .name $deepest.name }}{{ $volume = . }}{{ end -}}
{{- end -}}
{{- toJson $volume -}}
{{- end -}}

{{/* "shared" if every pod sees the same images, else "local". */}}
{{- define "registry-gate.storeScope" -}}
{{- $driver := include "registry-gate.driver" . -}}
{{- $local := eq $driver "inmemory" -}}
{{- if eq $driver "filesystem" -}}
  {{- $volume := include "registry-gate.rootVolume" . | fromJson -}}
  {{- $perNode := and (hasKey $volume "hostPath") (eq .Values.kind "DaemonSet") -}}
  {{- $local = or (not $volume) (hasKey $volume "emptyDir") (hasKey $volume "ephemeral") $perNode -}}
{{- end -}}
{{- ternary "local" "shared" $local -}}
{{- end -}}

{{/* True if the pods have a volume that only one node can see. */}}
{{- define "registry-gate.boundToOneNode" -}}
{{- $bound := and .Values.persistence.enabled (not (has "ReadWriteMany" .Values.persistence.accessModes)) -}}
{{- if eq .Values.kind "Deployment" -}}
  {{- $onDisk := eq (include "registry-gate.driver" .) "filesystem" -}}
  {{- if and $onDisk (hasKey (include "registry-gate.rootVolume" . | fromJson) "hostPath") }}{{ $bound = true }}{{ end -}}
  {{- range .Values.extraVolumes -}}
    {{- with .persistentVolumeClaim -}}
      {{- $claim := lookup "v1" "PersistentVolumeClaim" $.Release.Namespace .claimName -}}
      {{- if deepEqual (dig "spec" "accessModes" (list) $claim) (list "ReadWriteOnce") }}{{ $bound = true }}{{ end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if $bound }}true{{ end -}}
{{- end -}}

{{/* gate.registry, else what the image says. If it says nothing, the gate goes by the config's keys. */}}
{{- define "registry-gate.dialect" -}}
{{- $tag := include "registry-gate.text" .Values.registry.image.tag | trimPrefix "v" -}}
{{- if .Values.gate.registry }}{{ .Values.gate.registry }}
{{- else if or (contains "gitlab" $tag) (hasSuffix "gitlab-container-registry" .Values.registry.image.repository) }}gitlab
{{- else if regexMatch `^2($|\.)` $tag }}distribution:2.8
{{- else if regexMatch `^3\.0($|[.-])` $tag }}distribution:3.0
{{- else if regexMatch `^3($|\.)` $tag }}distribution:3.1
{{- end -}}
{{- end -}}
