{{- include "registry-gate.fillValues" . -}}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "registry-gate.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "registry-gate.labels" (list . "registry") | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "registry-gate.selectorLabels" (list . "registry") | nindent 6 }}
  endpoints:
    - port: probes
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "registry-gate.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "registry-gate.labels" (list . "registry") | fromYaml) .Values.prometheusRule.labels | toYaml | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
