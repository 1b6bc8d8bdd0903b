{{- include "registry-gate.fillValues" . -}}
{{- /*
Runs after the release's objects are deleted, under an account of its own. The labeller may still be
stopping then, but it has lost its rights, and so cannot put a mark back.
*/}}
{{- if .Values.nodeLabels.enabled }}
{{- $name := printf "%s-cleanup" (include "registry-gate.fullname" .) }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{ include "registry-gate.nodeAccount" (list . "cleanup" (list "list" "patch") (merge (dict "helm.sh/hook-weight" "-10") $hook)) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "registry-gate.labels" (list . "cleanup") | nindent 4 }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 3
  activeDeadlineSeconds: {{ int .Values.hook.activeDeadlineSeconds }}
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels: {{- include "registry-gate.podLabels" (list . "cleanup") | nindent 8 }}
      annotations: {{- include "registry-gate.oneOffAnnotations" . | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "registry-gate.oneOffPod" . | nindent 6 }}
      containers:
        - name: cleanup
          {{- include "registry-gate.gateImage" . | nindent 10 }}
          # On every node: one may have left the selection while no labeller was running.
          args:
            {{- include "registry-gate.markArgs" . | nindent 12 }}
            - --cleanup
          volumeMounts:
            - {{ include "registry-gate.apiMount" . }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          resources: {{- toYaml .Values.nodeLabels.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
      volumes: {{- include "registry-gate.apiVolume" . | nindent 8 }}
{{- end }}
