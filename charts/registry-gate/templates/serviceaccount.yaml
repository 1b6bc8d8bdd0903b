{{- include "registry-gate.fillValues" . -}}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "registry-gate.serviceAccountName" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "registry-gate.labels" (list . "registry") | nindent 4 }}
  annotations:
    registry-gate/identity: {{ include "registry-gate.identity" . | quote }}
    {{- with .Values.serviceAccount.annotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
automountServiceAccountToken: false
{{- end }}
