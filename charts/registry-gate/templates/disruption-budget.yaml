{{- include "registry-gate.fillValues" . -}}
{{- /* A drain skips a DaemonSet's pods, and pods tied to one node can leave it only all together. */}}
{{- if and .Values.podDisruptionBudget.enabled (eq .Values.kind "Deployment") (not (include "registry-gate.boundToOneNode" .)) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "registry-gate.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "registry-gate.labels" (list . "registry") | nindent 4 }}
spec:
  maxUnavailable: {{ include "registry-gate.text" .Values.podDisruptionBudget.maxUnavailable }}
  # A store's outage makes every pod unready, which must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "registry-gate.selectorLabels" (list . "registry") | nindent 6 }}
{{- end }}
