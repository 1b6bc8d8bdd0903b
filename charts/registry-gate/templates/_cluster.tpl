{{/* Takes (list $ COMPONENT). A name for an object outside any namespace, which two releases cannot share. */}}
{{- define "registry-gate.clusterName" -}}
{{- $root := first . -}}
{{- printf "%s:%s:%s" $root.Release.Namespace (include "registry-gate.fullname" $root) (last .) | quote -}}
{{- end -}}

{{/* The service account's token, for the one container that mounts it. */}}
{{- define "registry-gate.apiVolume" -}}
- name: gate-api
  projected:
    sources:
      - serviceAccountToken: {path: token, expirationSeconds: 3600}
      - configMap:
          name: kube-root-ca.crt
          items: [{key: ca.crt, path: ca.crt}]
      - downwardAPI:
          items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]
{{- end -}}

{{- define "registry-gate.apiMount" -}}
{name: gate-api, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
{{- end -}}

{{- define "registry-gate.constraintsArgs" -}}
- --constraints
- --namespace={{ .Release.Namespace }}
- --workload={{ lower .Values.kind }}/{{ include "registry-gate.fullname" . }}
{{- range .Values.constraints.registryHosts }}
- {{ printf "--registry-host=%s" . | quote }}
{{- end }}
{{- end -}}

{{/* A map of labels as kubectl's --selector. */}}
{{- define "registry-gate.selectorText" -}}
{{- $terms := list -}}
{{- range $key, $value := . }}{{ $terms = append $terms (printf "%s=%s" $key $value) }}{{ end -}}
{{- join "," $terms -}}
{{- end -}}

{{- define "registry-gate.markArgs" -}}
- label-nodes
- --label={{ required "nodeLabels.label is required: a key such as example.com/registry-ready" .Values.nodeLabels.label }}
{{- with .Values.nodeLabels.taint }}
- --taint={{ . }}
{{- end }}
{{- end -}}

{{/* Takes (list $ COMPONENT VERBS ANNOTATIONS). Gives the service account <fullname>-COMPONENT, with those verbs on nodes. */}}
{{- define "registry-gate.nodeAccount" -}}
{{- $root := first . -}}
{{- $component := index . 1 -}}
{{- $name := printf "%s-%s" (include "registry-gate.fullname" $root) $component -}}
{{- $clusterName := include "registry-gate.clusterName" (list $root $component) -}}
{{- $shared := dict "labels" (include "registry-gate.labels" (list $root $component) | fromYaml) -}}
{{- with last . }}{{ $_ := set $shared "annotations" . }}{{ end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ $root.Release.Namespace | quote }}
  {{- toYaml $shared | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}
  {{- toYaml $shared | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: {{ index . 2 | toJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}
  {{- toYaml $shared | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $root.Release.Namespace | quote }}}
{{- end -}}
