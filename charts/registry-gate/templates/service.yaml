{{- include "registry-gate.fillValues" . -}}
{{- $service := .Values.service }}
{{- $external := ne $service.type "ClusterIP" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "registry-gate.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "registry-gate.labels" (list . "registry") | nindent 4 }}
  {{- if and $service.annotations (not $external) }}
  annotations: {{- toYaml $service.annotations | nindent 4 }}
  {{- end }}
spec:
  type: ClusterIP
  {{- with $service.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  internalTrafficPolicy: {{ $service.internalTrafficPolicy }}
  selector: {{- include "registry-gate.selectorLabels" (list . "registry") | nindent 4 }}
  ports:
    - {name: registry, port: {{ int $service.port }}, targetPort: registry}
    - {name: probes, port: {{ int $service.probePort }}, targetPort: probes}
{{- if $external }}
---
# Without the probe port, which has no authentication and names buckets and endpoints.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "registry-gate.fullname" . }}-external
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "registry-gate.labels" (list . "external") | nindent 4 }}
  {{- with $service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $service.type }}
  internalTrafficPolicy: {{ $service.internalTrafficPolicy }}
  externalTrafficPolicy: {{ $service.externalTrafficPolicy }}
  {{- with $service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{- toYaml . | nindent 4 }}
  {{- end }}
  selector: {{- include "registry-gate.selectorLabels" (list . "registry") | nindent 4 }}
  ports:
    - name: registry
      port: {{ int $service.port }}
      targetPort: registry
      {{- with $service.nodePort }}
      nodePort: {{ int . }}
      {{- end }}
{{- end }}
