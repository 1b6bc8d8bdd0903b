{{/*
A hook runs before the release changes anything, so it can use only what is there already.
Without a cluster to ask (helm template, Argo CD), `lookup` finds nothing.
*/}}

{{/* True if the hook can run under the pod's service account, as the new pods will find it. */}}
{{- define "registry-gate.hookHasAccount" -}}
{{- $account := .Values.serviceAccount -}}
{{- $live := dict -}}
{{- if $account.create -}}
  {{- $live = lookup "v1" "ServiceAccount" .Release.Namespace (include "registry-gate.serviceAccountName" .) -}}
{{- end -}}
{{- if not $account.create -}}
  true
{{- else if $live -}}
  {{- $applied := dig "metadata" "annotations" "registry-gate/identity" "" $live -}}
  {{- if eq $applied (include "registry-gate.identity" .) }}true{{ end -}}
{{- else if and .Release.IsUpgrade (not $account.annotations) (not (include "registry-gate.connected" .)) -}}
  true
{{- end -}}
{{- end -}}

{{/* Tells the next upgrade whether it changes the account's annotations. */}}
{{- define "registry-gate.identity" -}}
{{- toJson .Values.serviceAccount.annotations | sha256sum | trunc 10 -}}
{{- end -}}

{{/* True with a cluster to ask: even an empty list has a kind. */}}
{{- define "registry-gate.connected" -}}
{{- if lookup "v1" "Service" .Release.Namespace "" }}true{{ end -}}
{{- end -}}

{{- define "registry-gate.liveWorkload" -}}
{{- $name := include "registry-gate.fullname" . -}}
{{- or (lookup "apps/v1" "Deployment" .Release.Namespace $name) (lookup "apps/v1" "DaemonSet" .Release.Namespace $name) | toJson -}}
{{- end -}}

{{/* True if the store needs no credentials, or gets keys that do not depend on the service account. */}}
{{- define "registry-gate.needsNoAccount" -}}
{{- $driver := include "registry-gate.driver" . -}}
{{- $given := keys (include "registry-gate.userEnv" . | fromJson).byName -}}
{{- range $source := .Values.registry.envFrom -}}
  {{- with $source.secretRef -}}
    {{- range keys (default (dict) (lookup "v1" "Secret" $.Release.Namespace .name).data) -}}
      {{- $given = append $given (print (default "" $source.prefix) .) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- with get (include "registry-gate.storage" . | fromJson) $driver -}}
  {{- range $name, $value := . -}}
    {{- if $value }}{{ $given = append $given (printf "REGISTRY_STORAGE_%s_%s" $driver $name | upper) }}{{ end -}}
    {{- if and (kindIs "map" $value) (hasKey $value "secret") }}{{ $given = append $given "REGISTRY_STORAGE_AZURE_CREDENTIALS_SECRET" }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- $keyed := has $driver (list "filesystem" "inmemory") -}}
{{- range $given -}}
  {{- if regexMatch "^(AWS_ACCESS_KEY_ID|GOOGLE_APPLICATION_CREDENTIALS|REGISTRY_STORAGE_.*_(ACCESSKEY|ACCOUNTKEY|KEYFILE|SECRET)|REGISTRY_STORAGE_GCS_CREDENTIALS)$" . -}}
    {{- $keyed = true -}}
  {{- end -}}
{{- end -}}
{{- /* These volumes may hold a token of the account, or a secret fetched with one. */ -}}
{{- range .Values.extraVolumes -}}
  {{- if or .csi (contains "serviceAccountToken" (toJson .projected)) }}{{ $keyed = false }}{{ end -}}
{{- end -}}
{{- if and $keyed (not .Values.serviceAccount.annotations) }}true{{ end -}}
{{- end -}}

{{/* The hook's volumes, but for its config. It has no use for a claim that holds no images. */}}
{{- define "registry-gate.hookVolumes" -}}
{{- $volumes := include "registry-gate.dataVolume" . | fromYamlArray -}}
{{- if and $volumes (ne (include "registry-gate.driver" .) "filesystem") -}}
  {{- $volumes = list (dict "name" "registry-data" "emptyDir" (dict)) -}}
{{- end -}}
{{- concat $volumes .Values.extraVolumes | toYaml -}}
{{- end -}}

{{/* Why the hook is left out; nothing if it runs. */}}
{{- define "registry-gate.hookObstacle" -}}
{{- $why := "" -}}
{{- if eq .Values.hook.mode "never" -}}
  {{- $why = "hook.mode is never" -}}
{{- else if eq .Values.hook.mode "auto" -}}
  {{- if not (or (include "registry-gate.hookHasAccount" .) (include "registry-gate.needsNoAccount" .)) -}}
    {{- $why = "the store's credentials may depend on a service account that this release creates or changes" -}}
  {{- end -}}
  {{- $onDisk := eq (include "registry-gate.driver" .) "filesystem" -}}
  {{- if and $onDisk (hasKey (include "registry-gate.rootVolume" . | fromJson) "hostPath") -}}
    {{- $why = "the images are in a hostPath, and the hook may run on another node" -}}
  {{- end -}}
  {{- range include "registry-gate.hookVolumes" . | fromYamlArray -}}
    {{- with .persistentVolumeClaim -}}
      {{- $modes := dig "spec" "accessModes" (list) (lookup "v1" "PersistentVolumeClaim" $.Release.Namespace .claimName) -}}
      {{- if and (not $modes) (eq .claimName $.Values.persistence.existingClaim) }}{{ $modes = $.Values.persistence.accessModes }}{{ end -}}
      {{- if not (or (has "ReadWriteMany" $modes) (has "ReadOnlyMany" $modes)) -}}
        {{- $why = printf "claim %s does not exist yet, or serves only one node" .claimName -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $why -}}
{{- end -}}

{{/* True if the hook should hold the new store against the images of the release in service. */}}
{{- define "registry-gate.hookComparesImages" -}}
{{- $live := include "registry-gate.liveWorkload" . | fromJson -}}
{{- if .Values.gate.allowEmpty -}}
{{- else if eq (include "registry-gate.storeScope" .) "local" -}}
  {{- /* Local stores begin empty by design, but falling back to one would hide a real store. */ -}}
  {{- if eq (dig "metadata" "annotations" "registry-gate/store" "" $live) "shared" }}true{{ end -}}
{{- else if or $live .Values.gate.runningURL (not (include "registry-gate.connected" .)) -}}
  true
{{- end -}}
{{- end -}}
