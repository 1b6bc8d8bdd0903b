{{- include "registry-gate.fillValues" . -}}
{{- if not (include "registry-gate.hookObstacle" .) }}
{{- $name := printf "%s-check" (include "registry-gate.fullname" .) }}
{{- $config := printf "%s-%s" $name (include "registry-gate.config" . | sha256sum | trunc 10) }}
# The hook's own copy of the new config: the release's is applied only after the check has passed.
# With the hash in its name, no kubelet can serve an earlier one from its cache.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $config }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "registry-gate.labels" (list . "check") | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-10"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  config.yml: {{ include "registry-gate.config" . | b64enc }}
{{- if include "registry-gate.generatesHTTPSecret" . }}
---
# Stands in for the generated http.secret, which may not exist yet. The check signs nothing.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-http
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "registry-gate.labels" (list . "check") | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-10"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  REGISTRY_HTTP_SECRET: {{ b64enc "stand-in-for-the-generated-secret" }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "registry-gate.labels" (list . "check") | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "0"
    # A failed Job stays, as evidence.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: {{ int .Values.hook.activeDeadlineSeconds }}
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels: {{- include "registry-gate.podLabels" (list . "check") | nindent 8 }}
      annotations: {{- include "registry-gate.oneOffAnnotations" . | nindent 8 }}
    spec:
      {{- if include "registry-gate.hookHasAccount" . }}
      serviceAccountName: {{ include "registry-gate.serviceAccountName" . }}
      {{- end }}
      {{- include "registry-gate.oneOffPod" . | nindent 6 }}
      containers:
        - name: check
          {{- include "registry-gate.gateImage" . | nindent 10 }}
          args:
            - check
            {{- include "registry-gate.verifyArgs" . | nindent 12 }}
            - --startup-timeout={{ int .Values.hook.startupTimeoutSeconds }}s
            {{- if include "registry-gate.hookComparesImages" . }}
            - {{ printf "--running=%s" (include "registry-gate.runningURL" .) | quote }}
            {{- end }}
          env: {{- include "registry-gate.env" . | nindent 12 }}
          envFrom: {{- include "registry-gate.envFrom" (list . (printf "%s-http" $name)) | nindent 12 }}
          volumeMounts: {{- include "registry-gate.volumeMounts" . | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          resources: {{- toYaml .Values.gate.resources | nindent 12 }}
      volumes:
        - name: registry-config
          secret:
            secretName: {{ $config }}
        {{- with include "registry-gate.hookVolumes" . | fromYamlArray }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
