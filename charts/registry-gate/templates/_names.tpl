{{- define "registry-gate.name" -}}
{{- default .Chart.Name .Values.nameOverride | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* Short enough to leave room for a suffix. */}}
{{- define "registry-gate.fullname" -}}
{{- $name := include "registry-gate.name" . -}}
{{- $joined := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) -}}
{{- $full := default $joined .Values.fullnameOverride -}}
{{- if gt (len $full) 45 -}}
{{- $full = printf "%s-%s" ($full | trunc 38 | trimSuffix "-") ($full | sha256sum | trunc 6) -}}
{{- end -}}
{{- $full -}}
{{- end -}}

{{/* Takes (list $ COMPONENT). Only the component "registry" is behind the Service. */}}
{{- define "registry-gate.selectorLabels" -}}
{{- $root := first . -}}
app.kubernetes.io/name: {{ include "registry-gate.name" $root | quote }}
app.kubernetes.io/instance: {{ $root.Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* Takes (list $ COMPONENT). */}}
{{- define "registry-gate.labels" -}}
{{- $root := first . -}}
{{ include "registry-gate.selectorLabels" . }}
app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* Takes (list $ COMPONENT). Without the chart's version, so that a new one alone replaces no pod. */}}
{{- define "registry-gate.podLabels" -}}
{{- merge (include "registry-gate.selectorLabels" . | fromYaml) (first .).Values.podLabels | toYaml -}}
{{- end -}}

{{- define "registry-gate.serviceAccountName" -}}
{{- default (ternary (include "registry-gate.fullname" .) "default" .Values.serviceAccount.create) .Values.serviceAccount.name -}}
{{- end -}}

{{/* A scalar as text. Helm reads numbers as floats, and would print 10485760 as 1.048576e+07. */}}
{{- define "registry-gate.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else if not (kindIs "invalid" .) }}{{ toJson . }}{{ end -}}
{{- end -}}

{{/* Takes an image's values; gives a container's image and imagePullPolicy. */}}
{{- define "registry-gate.image" -}}
{{- $tag := include "registry-gate.text" .tag -}}
image: {{ print .repository (ternary "" ":" (empty $tag)) $tag (ternary "" "@" (empty .digest)) .digest | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end -}}

{{- define "registry-gate.gateImage" -}}
{{- $image := deepCopy .Values.gate.image -}}
{{- $_ := required "gate.image.repository is required: no image is published, so build the Dockerfile and push it" $image.repository -}}
{{- include "registry-gate.image" (set $image "tag" (default .Chart.AppVersion $image.tag)) -}}
{{- end -}}

{{- define "registry-gate.runningURL" -}}
{{- $service := printf "http://%s.%s.svc:%d" (include "registry-gate.fullname" .) .Release.Namespace (int .Values.service.probePort) -}}
{{- default $service .Values.gate.runningURL | trimSuffix "/" -}}
{{- end -}}
