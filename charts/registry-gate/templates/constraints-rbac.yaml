{{- include "registry-gate.fillValues" . -}}
{{- if .Values.constraints.enabled }}
{{- $account := include "registry-gate.serviceAccountName" . }}
{{- if eq $account "default" }}
  {{- fail "constraints.enabled would give rights to every pod of the default service account: set serviceAccount.create or serviceAccount.name" }}
{{- end }}
{{- $name := printf "%s-constraints" (include "registry-gate.fullname" .) }}
{{- $clusterName := include "registry-gate.clusterName" (list . "constraints") }}
{{- $labels := include "registry-gate.labels" (list . "registry") }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
rules:
  - apiGroups: [apps]
    resources: [{{ lower .Values.kind }}s]
    resourceNames: [{{ include "registry-gate.fullname" . }}]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  # In a Role, this reaches its own namespace alone.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}
  labels: {{- $labels | nindent 4 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list]
  {{- if .Values.constraints.registryHosts }}
  # To see which images a webhook's own pods pull, wherever they run.
  - apiGroups: [""]
    resources: [services]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments, daemonsets, statefulsets]
    verbs: [list]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
