{{- include "registry-gate.fillValues" . -}}
{{- $persistence := .Values.persistence }}
{{- if and $persistence.enabled (not $persistence.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "registry-gate.claimName" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "registry-gate.labels" (list . "registry") | nindent 4 }}
  {{- with merge (deepCopy $persistence.annotations) (ternary (dict "helm.sh/resource-policy" "keep") (dict) $persistence.keep) }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  accessModes: {{- toYaml $persistence.accessModes | nindent 4 }}
  {{- with $persistence.storageClass }}
  storageClassName: {{ ternary "" . (eq . "-") | quote }}
  {{- end }}
  resources:
    requests:
      storage: {{ include "registry-gate.text" $persistence.size | quote }}
{{- end }}
