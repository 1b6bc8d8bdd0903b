{{- include "registry-gate.fillValues" . -}}
{{- include "registry-gate.validate" . -}}
apiVersion: apps/v1
kind: {{ .Values.kind }}
metadata:
  name: {{ include "registry-gate.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "registry-gate.labels" (list . "registry") | nindent 4 }}
  annotations:
    # Read by the next upgrade, to see whether it would leave a shared store behind.
    registry-gate/store: {{ include "registry-gate.storeScope" . }}
spec:
  {{- if eq .Values.kind "Deployment" }}
  replicas: {{ int .Values.replicaCount }}
  strategy:
  {{- else }}
  updateStrategy:
  {{- end }}
    type: RollingUpdate
    rollingUpdate:
      maxSurge: {{ include "registry-gate.text" .Values.maxSurge }}
      maxUnavailable: 0
  selector:
    matchLabels: {{- include "registry-gate.selectorLabels" (list . "registry") | nindent 6 }}
  template: {{- include "registry-gate.pod" . | nindent 4 }}
