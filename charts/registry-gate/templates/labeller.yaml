{{- include "registry-gate.fillValues" . -}}
{{- if .Values.nodeLabels.enabled }}
{{- if and .Values.nodeLabels.taint (ne .Values.kind "DaemonSet") }}
  {{- fail "nodeLabels.taint needs kind: DaemonSet: a Deployment would leave every node without one of its pods tainted for good" }}
{{- end }}
{{- $name := printf "%s-labeller" (include "registry-gate.fullname" .) }}
{{- $labels := include "registry-gate.labels" (list . "labeller") }}
{{- $selector := include "registry-gate.selectorLabels" (list . "labeller") }}
{{ include "registry-gate.nodeAccount" (list . "labeller" (list "list" "watch" "patch") (dict)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ int .Values.nodeLabels.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- include "registry-gate.podLabels" (list . "labeller") | nindent 8 }}
      # These keep a mesh's sidecar out: it talks to the API server alone.
      annotations: {{- include "registry-gate.oneOffAnnotations" . | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: false
      {{- include "registry-gate.podBasics" . | nindent 6 }}
      affinity:
        {{- with .Values.affinity.nodeAffinity }}
        nodeAffinity: {{- toYaml . | nindent 10 }}
        {{- end }}
        # While no replica runs, every node's marks are frozen.
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- $selector | nindent 20 }}
      containers:
        - name: labeller
          {{- include "registry-gate.gateImage" . | nindent 10 }}
          args:
            {{- include "registry-gate.markArgs" . | nindent 12 }}
            - --namespace={{ .Release.Namespace }}
            - --selector={{ include "registry-gate.selectorText" (include "registry-gate.selectorLabels" (list . "registry") | fromYaml) }}
            {{- with default (include "registry-gate.selectorText" .Values.nodeSelector) .Values.nodeLabels.nodeSelector }}
            - {{ printf "--node-selector=%s" . | quote }}
            {{- end }}
          ports:
            - {name: probes, containerPort: 5002}
          readinessProbe:
            httpGet: {path: /ready, port: probes}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /live, port: probes}
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {{ include "registry-gate.apiMount" . }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          resources: {{- toYaml .Values.nodeLabels.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
      volumes: {{- include "registry-gate.apiVolume" . | nindent 8 }}
{{- end }}
