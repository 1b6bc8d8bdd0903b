{{- include "registry-gate.fillValues" . -}}
{{- $name := printf "%s-http" (include "registry-gate.fullname" .) }}
{{- $live := (lookup "v1" "Secret" .Release.Namespace $name).data }}
{{- /* Once made it stays, for the old pods and for a rollback. */}}
{{- if or $live (include "registry-gate.generatesHTTPSecret" .) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "registry-gate.labels" (list . "registry") | nindent 4 }}
data:
  REGISTRY_HTTP_SECRET: {{ default (randAlphaNum 48 | b64enc) ($live).REGISTRY_HTTP_SECRET }}
{{- end }}
