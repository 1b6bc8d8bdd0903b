{{- include "registry-gate.fillValues" . -}}
{{- /*
Each config is a Secret named by its hash, so an old pod can never load a new config.

Earlier configs stay in the release for as long as they exist. An old pod needs its own to be
replaced in mid-upgrade, and after a failed hook Helm 3 cannot roll back to an object that the
failed revision lacks. Those that no pod uses are removed once an upgrade has succeeded.
*/ -}}
{{- $current := include "registry-gate.configName" . }}
{{- $configs := dict $current (dict "config.yml" (include "registry-gate.config" . | b64enc)) }}
{{- $unused := list }}
{{- if .Release.IsUpgrade }}
  {{- $selector := include "registry-gate.selectorLabels" (list . "config") | fromYaml }}
  {{- range (lookup "v1" "Secret" .Release.Namespace "").items }}
    {{- $labels := default (dict) .metadata.labels }}
    {{- if and (ne .metadata.name $current) (deepEqual $labels (merge (deepCopy $selector) $labels)) }}
      {{- $_ := set $configs .metadata.name .data }}
      {{- $unused = append $unused .metadata.name }}
    {{- end }}
  {{- end }}
  {{- if $unused }}
    {{- range (lookup "v1" "Pod" .Release.Namespace "").items }}
      {{- range .spec.volumes }}
        {{- with .secret }}{{ $unused = without $unused .secretName }}{{ end }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range $name, $data := $configs }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "registry-gate.labels" (list $ "config") | nindent 4 }}
  annotations:
    argocd.argoproj.io/sync-options: PruneLast=true
immutable: true
data: {{- toYaml $data | nindent 2 }}
{{- end }}
{{- range $unused }}
---
# Helm deletes a hook's namesake, and then the hook: a removal that needs no pod and no rights.
apiVersion: v1
kind: Secret
metadata:
  name: {{ . }}
  namespace: {{ $.Release.Namespace | quote }}
  annotations:
    helm.sh/hook: post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
