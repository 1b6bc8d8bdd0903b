{{- include "registry-gate.fillValues" . -}}
{{- $ingress := .Values.ingress }}
{{- if $ingress.enabled }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "registry-gate.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "registry-gate.labels" (list . "registry") | nindent 4 }}
  {{- with $ingress.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tls }}
  tls: {{- toYaml . | nindent 4 }}
  {{- end }}
  rules:
    {{- range $ingress.hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: {{ quote $ingress.path }}
            pathType: Prefix
            backend:
              service:
                name: {{ include "registry-gate.fullname" $ }}
                port: {name: registry}
    {{- end }}
{{- end }}
